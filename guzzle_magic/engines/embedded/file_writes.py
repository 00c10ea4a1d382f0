"""Changes a local table by adding and removing files, or by deletion vectors, which is faster than deltalake's merge.

It serves tables without constraints, a change feed or other writer features. The rest go to `library_writes`.
"""

from __future__ import annotations

import time
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from deltalake import Schema
from deltalake.transaction import RemoveAction, create_table_with_add_actions

from guzzle_magic.engines.embedded.change_set import ChangeSet, ambiguous_match
from guzzle_magic.engines.embedded.connection import as_table
from guzzle_magic.engines.embedded.data_files import DataFiles
from guzzle_magic.engines.embedded.deletion_vectors import DeletionVector
from guzzle_magic.engines.embedded.library_writes import add_new_columns
from guzzle_magic.engines.embedded.log_entries import LogEntry
from guzzle_magic.engines.embedded.open_table import OpenTable
from guzzle_magic.engines.embedded.snapshot import FILE_INDEX, ROW_INDEX, DataFile, no_rows, reshaped, row_id
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.plugins.engines import fetch
from guzzle_magic.plugins.targets import Prepared, Stamp, Write
from guzzle_magic.sql.arrow import commented_arrow_schema
from guzzle_magic.sql.key_ranges import KeyRange, KeyRanges
from guzzle_magic.sql.merge import Counts, Merge
from guzzle_magic.sql.quoting import quote_all


@contextmanager
def prepare_write(target: OpenTable, write: Write) -> Iterator[Prepared]:
    with DataFiles(target.engine.connection, target.path, target.partition_by) as files:
        inserted = files.write(target.checked(Query(target.engine.query_of(write.rows).sql, target.schema)))
        removed, deleted = _delete(target, files, write.replacing) if write.replacing else ([], 0)
        yield Prepared(partial(_swap, target, files, removed, (), Counts(inserted, 0, deleted)), lambda: not inserted)


@contextmanager
def prepare_merge(target: OpenTable, merge: Merge) -> Iterator[Prepared]:
    only_active = [KeyRange(end, None, None, has_null=True) for end in target.schema if end.name == merge.closed_by]
    connection, existing = target.engine.connection, _files(target, [*merge.key_ranges, *only_active])
    changes = ChangeSet.compute(target, merge, _numbered(target, existing), (FILE_INDEX, ROW_INDEX))
    file, row = changes.identity
    gone = f"SELECT {file} AS file, {row} AS row FROM ({changes.sql}) WHERE {changes.does('update', 'delete')}"
    touched = connection.rows(f"SELECT file, count(*), count(DISTINCT row) FROM ({gone}) GROUP BY 1 ORDER BY 1")
    if any(matches > rows for _, matches, rows in touched):
        raise ambiguous_match(target.name)
    if changes.counts == Counts() and target.snapshot and target.schema == target.snapshot.schema:
        yield Prepared(lambda stamp: Counts())
        return

    marked = {index: existing[index] for index, _, rows in touched if _takes_vector(target, existing[index], rows)}
    rewritten = {index: existing[index] for index, _, _ in touched if index not in marked}
    values, removed = ", ".join(changes.values), list(rewritten.values())
    new_rows = f"SELECT {values} FROM ({changes.sql}) WHERE {changes.does('insert', 'update')}"
    if removed:
        old_file, old_row = (f"old.c{len(target.schema) + n}" for n in (0, 1))
        old_id = row_id(f"{list(rewritten)}[{old_file} + 1]", old_row)
        new_rows += (
            f" UNION ALL SELECT {values} FROM {as_table(_numbered(target, removed), 'old')}"
            f" ANTI JOIN ({gone}) AS gone ON {old_id} = {row_id('gone.file', 'gone.row')}"
        )
    with DataFiles(connection, target.path, target.partition_by) as files:
        files.write_apart(target.checked(Query(new_rows, target.schema)), merge.closed_by)
        new_vectors = _mark_deleted(target, files, marked, gone) if marked else []
        yield Prepared(partial(_swap, target, files, removed, new_vectors, changes.counts))


def _takes_vector(target: OpenTable, file: DataFile, leaving: int) -> bool:
    """A file that would be left with half of its rows, or fewer, is better rewritten."""
    return target.uses_vectors and file.rows is not None and file.rows - leaving > file.deleted_rows + leaving


def _mark_deleted(
    target: OpenTable, files: DataFiles, marked: Mapping[int, DataFile], gone: str
) -> list[tuple[DataFile, DeletionVector]]:
    """Writes a vector for each of these files, which holds its rows among `gone` and those of its earlier vector."""
    from pyroaring import BitMap64

    query = f"SELECT list(row) AS rows FROM ({gone}) WHERE file IN {list(marked)} GROUP BY file ORDER BY file"
    bitmaps = []
    for file, rows in zip(marked.values(), target.engine.connection.arrow(query)["rows"], strict=True):
        bitmap = BitMap64(array("Q", rows.values.to_numpy().tobytes()))
        bitmaps.append(bitmap | file.vector.read(Path(target.path)) if file.vector else bitmap)
    return list(zip(marked.values(), files.write_vectors(bitmaps), strict=True))


def _delete(target: OpenTable, files: DataFiles, condition: str) -> tuple[list[DataFile], int]:
    """Gives the files that hold rows to delete, and the number of those rows. Their other rows are written anew."""
    engine = target.engine
    existing = _files(target)
    if not existing or (condition == "true" and all(file.rows is not None for file in existing)):
        return existing, sum(file.rows or 0 for file in existing)  # An overwrite need not open the old files.
    stored = engine.relation(_numbered(target, existing))
    hits = fetch(engine, f"SELECT {FILE_INDEX.name}, count(*) FROM {stored} WHERE {condition} GROUP BY 1")
    if partly := [existing[index] for index, count in hits if count != existing[index].rows]:
        names, mixed = quote_all(column.name for column in target.schema), engine.relation(_numbered(target, partly))
        files.write(engine.query_of(engine.view(f"SELECT {names} FROM {mixed} WHERE NOT coalesce({condition}, false)")))
    return [existing[index] for index, _ in hits], sum(count for _, count in hits)


def _files(target: OpenTable, key_ranges: KeyRanges = ()) -> list[DataFile]:
    return target.snapshot.files_within(key_ranges) if target.snapshot else []


def _numbered(target: OpenTable, files: Sequence[DataFile]) -> Query:
    schema = (*target.schema, FILE_INDEX, ROW_INDEX)
    if target.snapshot is None:
        return no_rows(schema)
    return reshaped(target.snapshot.read_files(target.engine.connection, files, numbered=True), schema)


def _swap(
    target: OpenTable,
    files: DataFiles,
    removed: Sequence[DataFile],
    new_vectors: Sequence[tuple[DataFile, DeletionVector]],
    counts: Counts,
    stamp: Stamp | None,
) -> Counts:
    target.engine.connection.raise_if_cancelled()
    properties, partition_by = target.commit_properties(stamp), list(target.partition_by)
    if target.snapshot is None:
        schema = Schema.from_arrow(commented_arrow_schema(target.schema))
        create_table_with_add_actions(
            target.path,
            schema,
            files.move_in(),
            partition_by=partition_by,
            configuration=target.new_properties,
            commit_properties=properties,
        )
        return counts
    add_new_columns(target)
    if new_vectors or any(file.vector or not file.is_removable_by_deltalake for file in removed):
        LogEntry(target.snapshot, files.move_in(), removed, new_vectors, stamp=stamp).commit()
        return counts
    now, handle = int(time.time() * 1000), target.snapshot.handle
    removals = [RemoveAction(file.path, True, now, file.size) for file in removed]
    handle.create_write_transaction(
        [*files.move_in(), *removals], "append", handle.schema(), partition_by, commit_properties=properties
    )
    return counts
