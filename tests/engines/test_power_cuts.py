"""What a commit relies on is on the disk before it."""

import os
import sqlite3
import sys
from itertools import takewhile
from pathlib import Path

import pytest
from deltalake import DeltaTable


@pytest.mark.skipif(sys.platform != "linux", reason="Only /proc names a descriptor's file.")
def test_the_intent_the_files_and_their_folders_are_flushed_before_the_commit(home, monkeypatch):
    flushed, statements, fsync, connect = set(), [], os.fsync, sqlite3.connect

    def note_flush(descriptor):
        if home.version() is None:
            flushed.add(Path(f"/proc/self/fd/{descriptor}").resolve())
        fsync(descriptor)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    home.file("a.csv", "id,day\n1,a\n2,b\n")
    home.ingestion(target={"partition_columns": "day"})
    monkeypatch.setattr(os, "fsync", note_flush)
    monkeypatch.setattr(sqlite3, "connect", traced)
    home.run()
    files = set(map(Path, DeltaTable(home.path()).file_uris()))
    assert len(files) == 2
    assert flushed == {*files, *(file.parent for file in files), home.path()}
    before_intent = takewhile(lambda sql: not sql.startswith("INSERT INTO load_file"), statements)
    assert [sql for sql in before_intent if "synchronous" in sql][-1] == "PRAGMA synchronous = FULL"
