"""Kills loaders while files arrive. `python -m support.tail_crashes HOME SEED KILLS LOADERS WORDS...` prints a tally.

Loaders and the writer are forked from a process that has imported the libraries, and has started no threads.
"""

import json
import os
import random
import signal
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

from guzzle_magic import Guzzle
from guzzle_magic.engines.embedded import engine  # noqa: F401 - Imported once, for all loaders.
from guzzle_magic.engines.embedded.data_files import DataFiles
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.ledger import Ledger
from guzzle_magic.tail.bigquery.jobs import Jobs
from guzzle_magic.tail.history import History
from guzzle_magic.tail.scanner import Scanner
from guzzle_magic.tail.storage import Storage
from support.crashes import fork, was_killed
from support.tailing import lines

ROWS_PER_FILE = 6
FILES_PER_KILL = 4
MOST_STEPS = 12
STEPS = [(Scanner, "scan"), (History, "save"), (History, "finish"), (Ledger, "record_intent"), (Ledger, "confirm")]
STEPS += [(DataFiles, "move_in"), (Jobs, "_attempt"), (Storage, "keep")]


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


def doomed_loader(root, words, steps, delay):
    """Dies a moment after it begins its nth step, so that kills reach every stage on a machine of any speed."""
    steps_left = count(steps - 1, -1)

    def counting(method):
        def step(*arguments, **options):
            if next(steps_left) == 0:
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
            return method(*arguments, **options)

        return step

    for owner, name in STEPS:
        setattr(owner, name, counting(getattr(owner, name)))
    Guzzle(root).command(*words, "-X")


def main(root, chance, kills, at_once, words):
    def allow_more_files():
        (root / "quota").write_text(str(next(quota)))

    quota, tally, loaders = count(FILES_PER_KILL, FILES_PER_KILL), Counter(), set()
    allow_more_files()
    rule = (root / "rule.json").read_text()
    writer = fork(partial(write_files, root, random.Random(chance.random()), "OnSuccess" not in rule))
    try:
        for _ in range(kills):
            while len(loaders) < at_once:
                delay = chance.uniform(0, 0.03) * chance.random()
                loaders.add(fork(partial(doomed_loader, root, words, chance.randint(2, MOST_STEPS), delay)))
            allow_more_files()
            dead = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT).si_pid
            loaders.remove(dead)
            assert was_killed(dead)
            with closing(sqlite3.connect(root / ".guzzle/tail/history.sqlite", timeout=60)) as history:
                stages = [json.loads(state)["stage"] for (state,) in history.execute("SELECT state FROM batch")]
            tally[stages[0] if stages else "between batches"] += 1
    finally:
        (root / "enough").touch()
        for pid in loaders:
            os.kill(pid, signal.SIGKILL)
        assert all([*map(was_killed, loaders)]) and not was_killed(writer)
    return tally


if __name__ == "__main__":
    root, seed, kills, at_once, *words = sys.argv[1:]
    Guzzle(root).command(*words, "-V")  # Builds the models.
    IngestionJob.model_rebuild()
    __import__(f"guzzle_magic.tail.{'delta' if '--endpoint' in words else 'bigquery'}.batch_writer")
    print(json.dumps(main(Path(root), random.Random(seed), int(kills), int(at_once), words)))
