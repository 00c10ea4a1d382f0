"""Plays random deliveries against a model of what their sender meant. `python -m support.senders FOLDER SEED...`

Every row has an id of its own, so the model is a count for each id. Each command runs in a fork, which may be killed.
"""

import gzip
import json
import os
import random
import shutil
import sys
from collections import Counter
from functools import partial
from itertools import count
from pathlib import Path

from guzzle_magic import GuzzleError
from guzzle_magic.repository.records import new_id
from guzzle_magic.tail.history import History
from support.crashes import fork, was_killed
from support.home import Home
from support.repairs import die_after
from support.tailing import Tail

ROUNDS = 7


class Sender:
    """`meaning` is what a file with other bytes means, and `resends` what known bytes under a new name mean."""

    def __init__(self, chance, meaning, resends, has_one_name):
        self.chance, self.meaning, self.resends, self.has_one_name = chance, meaning, resends, has_one_name
        self.meant, self.files, self.copies, self.acts = Counter(), {}, set(), Counter()
        self._numbers = count(1)

    def act(self, home):
        """Does something to some files, each at most once. Tells whether anything new was sent."""
        self.inbox, before = home.root / "data/inbox", +self.meant
        if self.has_one_name:
            choices = [self.change, self.change, self.wait] if self.files else [self.send]
            self._do(self.chance.choice(choices), "f0.csv")
        else:
            for name in self.chance.sample(sorted(self.files), min(len(self.files), 2)):
                moves = [] if self.resends == "load" else [self.rename, self.pack]
                changes = [] if name in self.copies or name.endswith("gz") else [self.change, self.change]
                resend = [] if (self.meaning, self.resends) == ("grow", "load") else [self.resend]
                # Known bytes that are written again for a new date would be a duplicate to load.
                touch = self.wait if (self.meaning, self.resends) == ("append", "load") else self.touch
                self._do(self.chance.choice([touch, *resend, *moves, *changes]), name)
            for _ in range(self.chance.randrange(not self.files, 3)):
                self._do(self.send, self._name())
        return self.meant != before

    def _do(self, action, name):
        self.acts[action.__name__] += 1
        action(name)

    def send(self, name):
        self._write(name, self._new_rows())

    def wait(self, name):
        pass

    def touch(self, name):
        self._write(name, self.files[name])

    def resend(self, name):
        self._write(copy := self._name(), self.files[name])
        self.copies.add(copy)
        self.meant.update(self.files[name] if self.resends == "load" else ())

    def rename(self, name):
        self._move(name, self._name() + ".gz" * name.endswith("gz"))

    def pack(self, name):
        if not name.endswith("gz"):
            (self.inbox / name).unlink()
            self._write(f"{name}.gz", self.files.pop(name))

    def change(self, name):
        old = self.files[name]
        if self.meaning == "replace":
            kept = self.chance.sample(old, self.chance.randrange(len(old)))
            self.meant.subtract(set(old) - set(kept))
            self._write(name, kept + self._new_rows())
        elif self.meaning == "grow":
            self._write(name, old + self._new_rows(least=0))
            if not self.has_one_name and self.chance.random() < 0.5:
                self._do(self.rotate, name)
        else:
            self.send(name)

    def rotate(self, name):
        self._move(name, self._name())
        self.send(name)

    def _move(self, name, new_name):
        (self.inbox / name).rename(self.inbox / new_name)
        self.files[new_name] = self.files.pop(name)
        self.copies |= {new_name} if name in self.copies else set()

    def _name(self):
        return f"f{next(self._numbers)}.csv"

    def _new_rows(self, least=1):
        rows = [next(self._numbers) for _ in range(self.chance.randint(least, 3))]
        self.meant.update(rows)
        return rows

    def _write(self, name, rows):
        self.files[name], text = rows, "".join(f"{line}\n" for line in ["id", *rows]).encode()
        (self.inbox / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
        moment = 10**18 + next(self._numbers) * 1001 * 10**6
        os.utime(self.inbox / name, ns=(moment, moment))


class Story:
    def __init__(self, folder, seed):
        self.folder, self.chance = Path(folder, str(seed)), random.Random(seed)
        chance, self.is_tail = self.chance, seed % 3 == 0
        meaning = chance.choice(["append", "grow"] if self.is_tail else ["append", "grow", "replace"])
        self.resends = chance.choice([None, "skip", "load"])
        self.sender = Sender(chance, meaning, self.resends, not self.is_tail and chance.random() < 0.25)
        self.setting = chance.choice([None, meaning])
        self.home, self.job, self.day = Home(self.folder / "0"), "job", 0

    def play(self):
        for self.day in range(1, ROUNDS + 1):
            has_news, self._began = self.sender.act(self.home), new_id()
            self._disturb()
            self._configure()
            if self.chance.random() < 0.4:
                self.sender.acts["kill"] += was_killed(fork(partial(self._run_until, self.chance.randrange(12))))
            if not self._settle(has_news):
                break
            if self.chance.random() < 0.25 and self._call(self._undo_last_load) == "undone":
                self.sender.acts["undo"] += 1
                if not self._settle(has_news):
                    break
        return self.sender.acts

    def _disturb(self):
        chance, home = self.chance.random(), self.home
        if chance < 0.15:
            self.sender.acts["copy home"] += 1
            # A sender's file under one name that gets a new time has been written again, and so may count twice.
            copy = shutil.copy2 if self.resends == "load" or self.sender.has_one_name else shutil.copy
            self.home = Home(shutil.copytree(home.root, self.folder / str(self.day), copy_function=copy))
        elif chance < 0.3 and self.is_tail:
            self.sender.acts["lose history"] += 1
            shutil.rmtree(home.root / ".guzzle/tail", ignore_errors=True)
        elif chance < 0.3:
            self.sender.acts["rename job"] += 1
            (home.root / f"conf/default/jobs/{self.job}.yml").unlink(missing_ok=True)
            self.job = f"job{self.day}"

    def _configure(self):
        if self.is_tail:
            # Without a word on duplicates, OnChangedFile: append loads them too.
            resends = self.resends or ("skip" if self.setting == "append" else None)
            keys = {"OnChangedFile": self.setting, "OnDuplicateFile": resends}
            self.tail = Tail(self.home, "--endpoint", "lake").rule(**{k: v for k, v in keys.items() if v})
        else:
            source = {"on_changed_file": self.setting, "on_duplicate_file": self.resends}
            self.home.ingestion(name=self.job, pattern="f0.csv" if self.sender.has_one_name else "f*", source=source)

    def _settle(self, has_news):
        """Runs, and answers what the run asks. False where it has rightly given up."""
        told = self._call(self._run)
        if "on_changed_file: append if" in told or "Set OnChangedFile" in told:
            assert self.setting is None and ".csv" in told, told
            self.setting = self.sender.meaning
            self._configure()
            told = self._call(self._run)
        if "cannot be told from the others" in told:
            return False
        is_late = "has not come" in told
        assert is_late == (self.sender.has_one_name and not has_news), told
        assert is_late or "FAILED" not in told or "OnDuplicateFile" in told, told
        found = Counter(json.loads(self._call(lambda: json.dumps([int(n) for (n,) in self.home.rows("id")]))))
        assert found == +self.sender.meant, (
            self.folder,
            self.day,
            found - self.sender.meant,
            self.sender.meant - found,
        )
        if "Held back" in told:
            assert self.resends is None and "on_duplicate_file" in told, told
            assert "Marked" in self._call(lambda: repr(self.home.guzzle.command("state", "mark-loaded", self.job)))
        elif "OnDuplicateFile" in told:
            self.resends = "skip"
            self._configure()
            assert "FAILED" not in self._call(self._run)
        return True

    def _run(self):
        if self.is_tail:
            return repr(self.tail())
        return repr(self.home.run(self.job, business_date=f"2024-03-{self.day:02}"))

    def _run_until(self, steps):
        die_after(steps, (History, "begin"), (History, "finish"), (History, "pass_over"))
        self._answer(self._run)

    def _undo_last_load(self):
        last = self.home.guzzle.command("runs").runs[0]
        if last.job_instance_id < self._began or not last.inserted:
            return "left"
        self.home.guzzle.command("undo", str(last.job_instance_id), "--yes")
        return "undone"

    def _answer(self, work):
        try:
            return work()
        except GuzzleError as error:
            return f"FAILED {error}"

    def _call(self, work):
        answer = self.folder / "answer"
        assert not was_killed(fork(lambda: answer.write_text(self._answer(work))))
        return answer.read_text()


if __name__ == "__main__":
    folder, *seeds = sys.argv[1:]
    (warm := Home(Path(folder, "warm"))).ingestion()
    warm.guzzle.command("validate")  # Builds the models once, for all forks.
    import guzzle_magic.jobs.ingestion.run
    import guzzle_magic.tail.delta.batch_writer  # noqa: F401

    print(json.dumps(sum((Story(folder, int(seed)).play() for seed in seeds), Counter())))
