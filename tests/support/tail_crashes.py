"""Kills loaders while files arrive. `python -m support.tail_crashes HOME SEED KILLS LOADERS WORDS...` prints a tally.

Loaders and the writer are forked from a process that has imported the libraries, and has started no threads.
"""

import json
import os
import random
import signal
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

from guzzle_magic import Guzzle
from guzzle_magic.events import Progress
from support.crashes import fork, was_killed
from support.tailing import lines

ROWS_PER_FILE = 6
MOST_FILES_PER_KILL = 8


def rows_of(number):
    return [(number * 100 + row, f"file {number}") for row in range(ROWS_PER_FILE)]


def is_corrupt(number):
    return number % 7 == 3


def name_of(number):
    return f"{number}.{'csv' if number % 2 else 'json'}"


def write_file(inbox, number, chance, may_grow):
    """Some writers stall in mid-line with the file open, and some come back to add lines."""
    rows = rows_of(number)
    text = "id,name\n" + "".join(f"{n},{name}\n" for n, name in rows) if number % 2 else lines(*rows)
    text += "oops,1,2\n" * is_corrupt(number)
    cut, path = chance.randrange(len(text)), inbox / name_of(number)
    if number % 5 == 0 and may_grow and not is_corrupt(number):
        for line in text.splitlines(keepends=True):
            with path.open("a") as file:
                file.write(line)
            time.sleep(chance.uniform(0, 0.1))
        return
    with path.open("w") as file:
        file.write(text[:cut])
        file.flush()
        time.sleep(chance.uniform(0, 0.3 if number % 3 == 0 else 0.01))
        file.write(text[cut:])


def write_files(root, chance, may_grow):
    """Keeps a little ahead of the kills, however slow the loaders are."""
    for number in count():
        while number >= int((root / "quota").read_text() or 0) and not (root / "enough").exists():
            time.sleep(0.02)
        if (root / "enough").exists():
            (root / "written").write_text(str(number))
            return
        write_file(root / "data/inbox", number, chance, may_grow)


class Loader:
    def __init__(self, root, words):
        reading, writing = os.pipe()

        def tell(event):
            if isinstance(event, Progress) and event.run_id == 0:
                os.write(writing, f"{event.activity}\n".encode())

        self.pid = fork(partial(Guzzle(root, listener=tell).command, *words, "-X"))
        os.close(writing)
        self._activities = open(reading)  # noqa: SIM115

    def wait_for(self, *activities):
        assert any(line.startswith(activities) for line in self._activities), "The loader ended by itself."

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        assert was_killed(self.pid)
        self._activities.close()


def main(root, chance, kills, at_once, words):
    def allow_more_files():
        (root / "quota").write_text(str(next(quota)))

    quota, tally = count(MOST_FILES_PER_KILL, MOST_FILES_PER_KILL), Counter()
    allow_more_files()
    rule = (root / "rule.json").read_text()
    writer = fork(partial(write_files, root, random.Random(chance.random()), "OnSuccess" not in rule))
    loaders = []
    try:
        loaders.append(Loader(root, words))
        loaders[0].wait_for("loading")
        started = time.monotonic()
        loaders[0].wait_for("watching")
        busy_seconds = time.monotonic() - started
        for _ in range(kills):
            loaders += [Loader(root, words) for _ in range(at_once - len(loaders))]
            allow_more_files()
            loaders[-1].wait_for("loading", "waiting", "watching")
            time.sleep(chance.uniform(0, busy_seconds) * chance.random())
            loaders.pop(chance.randrange(len(loaders))).kill()
            with closing(sqlite3.connect(root / ".guzzle/tail/history.sqlite")) as history:
                stages = [json.loads(state)["stage"] for (state,) in history.execute("SELECT state FROM batch")]
            tally[stages[0] if stages else "between batches"] += 1
    finally:
        (root / "enough").touch()
        assert not was_killed(writer)
        for loader in loaders:
            loader.kill()
    return tally


if __name__ == "__main__":
    root, seed, kills, at_once, *words = sys.argv[1:]
    Guzzle(root).command(*words, "-V")  # Builds the models.
    __import__(f"guzzle_magic.tail.{'delta' if '--endpoint' in words else 'bigquery'}.writing")
    print(json.dumps(main(Path(root), random.Random(seed), int(kills), int(at_once), words)))
