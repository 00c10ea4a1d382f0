"""Takes tail's history from format 1, which knew a file by the CRC-32 of its stored bytes, to format 2.

Each loaded file that is still there is read once, for its digest. The others stay known by size and time alone.
"""

from __future__ import annotations

import json
import os
import sqlite3
import zlib
from contextlib import suppress

from guzzle_magic.errors import GuzzleError
from guzzle_magic.ingest.file_content import CHUNK_BYTES, read_content
from guzzle_magic.tail.deliveries import DELIVERY_TABLE, Deliveries
from guzzle_magic.tail.disk import local_source_file
from guzzle_magic.tail.files import FileVersion

_CHANGES = (
    "DROP TABLE growth",
    "DROP INDEX file_by_time",
    "ALTER TABLE file DROP COLUMN checksum",
    "ALTER TABLE file DROP COLUMN tables",
    "PRAGMA user_version = 2",
)


def to_format_2(database: sqlite3.Connection) -> None:
    database.executescript(f"BEGIN; {DELIVERY_TABLE}")
    deliveries = Deliveries(database)
    lengths = """SELECT scope, folder, name, g.size AS size, -1, g.checksum, tables, 0
                 FROM growth g JOIN file USING (scope, folder, name)
                 UNION ALL SELECT scope, folder, name, loaded_size, iif(size = loaded_size, modified_ns, -1), checksum,
                                  tables, is_gone FROM file WHERE loaded_size IS NOT NULL ORDER BY size"""
    for scope, folder, name, size, modified_ns, checksum, tables, is_gone in database.execute(lengths).fetchall():
        file = FileVersion(f"{folder}/{name}", name, size, modified_ns, checksum, is_archived=bool(is_gone))
        deliveries.add(scope, [_with_digest(file)], json.loads(tables))
    for batch, listed in database.execute("SELECT id, files FROM batch_files").fetchall():
        files = [_with_digest(FileVersion(*file)) for file in json.loads(listed)]
        database.execute("UPDATE batch_files SET files = ? WHERE id = ?", (json.dumps(files), batch))
    for change in _CHANGES:
        database.execute(change)
    database.commit()


def _with_digest(file: FileVersion) -> FileVersion:
    if file.url.startswith("gs://"):
        return file._replace(checksum=f"{file.checksum} {file.size}", length=file.size)
    with suppress(OSError, GuzzleError):
        if url := _file_with_loaded_bytes(file):
            content = read_content(local_source_file(file._replace(url=url)))
            return file._replace(checksum=content.digest, length=content.length, head=content.head)
    return file._replace(checksum="")


def _file_with_loaded_bytes(file: FileVersion) -> str | None:
    """The file that starts with the loaded bytes: the one at their path, or a neighbour after log rotation."""
    if _begins_with(file.url, file):
        return file.url
    beside = (entry for entry in os.scandir(os.path.dirname(file.url)) if entry.is_file())
    return next((one.path for one in beside if one.stat().st_size >= file.size and _begins_with(one.path, file)), None)


def _begins_with(path: str, file: FileVersion) -> bool:
    crc, left = 0, file.size
    with open(path, "rb") as content:
        while left and (chunk := content.read(min(left, CHUNK_BYTES))):
            crc, left = zlib.crc32(chunk, crc), left - len(chunk)
    return not left and f"{crc:08x}" == file.checksum
