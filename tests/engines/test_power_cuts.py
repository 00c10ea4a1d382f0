"""What a commit relies on is on the disk before it."""

import os
import sys
from pathlib import Path

import pytest
from deltalake import DeltaTable
from sqlalchemy import Engine, event


@pytest.mark.skipif(sys.platform != "linux", reason="Only /proc names a descriptor's file.")
def test_the_intent_the_files_and_their_folders_are_flushed_before_the_commit(home, monkeypatch):
    flushed, levels, fsync = set(), [], os.fsync

    def note_flush(descriptor):
        if home.version() is None:
            flushed.add(Path(f"/proc/self/fd/{descriptor}").resolve())
        fsync(descriptor)

    def note_level(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO load_file"):
            levels.append(cursor.connection.execute("PRAGMA synchronous").fetchone())

    home.file("a.csv", "id,day\n1,a\n2,b\n")
    home.ingestion(target={"partition_columns": "day"})
    monkeypatch.setattr(os, "fsync", note_flush)
    event.listen(Engine, "before_cursor_execute", note_level)
    try:
        home.run()
    finally:
        event.remove(Engine, "before_cursor_execute", note_level)
    files = set(map(Path, DeltaTable(home.path()).file_uris()))
    assert len(files) == 2
    assert flushed == {*files, *(file.parent for file in files), home.path()}
    assert levels == [(2,)]  # FULL
