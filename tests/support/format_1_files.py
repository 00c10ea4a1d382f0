"""Writes tests/repository/formats/1-files.tar.gz: `python -m support.format_1_files`, with version 0.1.0 installed."""

import os
import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from guzzle_magic import GuzzleError
from support.format_fixture import WHOLE_SECOND, anonymous
from support.home import Home
from support.tailing import Tail, lines

ARCHIVE = Path(__file__).parents[1] / "repository/formats/1-files.tar.gz"
ROOT = "/HOME"
"""Stands for the home's folder in tail's history, which holds absolute paths."""
_PLACES = {"file": ("scope", "folder"), "growth": ("scope", "folder"), "rule": ("scope", "command"), "mark": ("scope",)}
_PLACES |= {"batch": ("scope", "state"), "batch_files": ("files",)}


def move_history(root, old, new):
    with closing(sqlite3.connect(root / ".guzzle/tail/history.sqlite")) as history, history:
        for table, columns in _PLACES.items():
            for column in columns:
                history.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (str(old), str(new)))


def write_home(home):
    def send(name, text, day):
        os.utime(home.file(name, text), (WHOLE_SECOND + day * 86400,) * 2)

    def job(name, pattern, **sections):
        home.ingestion({"id": "int"}, name=name, pattern=pattern, target={"properties": {"table": name}}, **sections)

    job("daily", "daily.csv")
    job("by_date", "by_date.csv", source={"on_changed_file": "replace"})
    job("dated", "dated_*.csv", source={"on_changed_file": "replace"})
    job("forgotten", "dated_1.csv")
    tail = Tail(home, "--endpoint", "lake")
    tail.source = tail.inbox / "logs"
    for day in (1, 2):
        for name in ("daily.csv", "by_date.csv", f"dated_{day}.csv"):
            send(name, f"id\n{day}\n", day)
        for name in ("daily", "by_date", "dated"):
            home.run(name, business_date=f"2024-03-0{day}")
        send("logs/app.json", lines(*[(number, "a") for number in range(1, day + 1)]), day)
        send(f"logs/part{day}.json", lines((10 + day, "b")), day)
        tail()
    home.run("forgotten")
    home.guzzle.command("state", "reset", "forgotten", "--yes")
    send("logs/unfinished.json", lines((20, "c")), 3)
    with suppress(GuzzleError):
        tail.rule({"Transform": {"name": "nothing"}})()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOGNAME"] = "etl"
        write_home(Home(root := Path(folder)))
        move_history(root, root, ROOT)
        for name in (".guzzle/repository.db", ".guzzle/tail/history.sqlite"):
            with closing(sqlite3.connect(root / name)) as database:
                database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        with tarfile.open(ARCHIVE, "w:gz") as archive:
            for name in ("conf", "data", ".guzzle/repository.db", ".guzzle/tail/history.sqlite"):
                archive.add(root / name, name, filter=anonymous)
