"""Writes the present format's home into tests/repository/formats: `python -m support.format_fixture`, from tests/."""

import os
import signal
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from deltalake import DeltaTable

from guzzle_magic import Guzzle
from guzzle_magic.repository.tables import VERSION
from support.crashes import days_done, write_backfill
from support.home import Home

WHOLE_SECOND = 1_709_251_200
"""A file is known by its time, which an archive does not keep to the nanosecond."""


def run_until_killed(root):
    commit = DeltaTable.create_write_transaction

    def deadly(table, *arguments, **options):
        commit(table, *arguments, **options)
        if Path(table.table_uri).name == "journal" and days_done(root) == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    DeltaTable.create_write_transaction = deadly
    Guzzle(root).run_stage()


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def write_fixture(root):
    write_backfill(Home(root), 3)
    for file in (root / "data/inbox").iterdir():
        os.utime(file, (WHOLE_SECOND, WHOLE_SECOND))
    attempt = subprocess.run([sys.executable, "-m", __spec__.name, root], env=os.environ | {"LOGNAME": "etl"})
    assert attempt.returncode == -signal.SIGKILL
    with closing(sqlite3.connect(root / ".guzzle/repository.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with tarfile.open(Path(__file__).parents[1] / f"repository/formats/{VERSION}.tar.gz", "w:gz") as archive:
        for name in ("conf", "data", ".guzzle/repository.db"):
            archive.add(root / name, name, filter=anonymous)


if __name__ == "__main__":
    if sys.argv[1:]:
        run_until_killed(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            write_fixture(Path(folder))
