"""Changes a local table by adding and removing whole files, which is faster than deltalake's merge.

It serves tables without constraints, a change feed or other writer features. The rest go to `library_writes`.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from deltalake import Schema
from deltalake.transaction import RemoveAction, create_table_with_add_actions

from guzzle_magic.engines.embedded.change_set import ChangeSet, ambiguous_match
from guzzle_magic.engines.embedded.connection import as_table
from guzzle_magic.engines.embedded.data_files import DataFiles
from guzzle_magic.engines.embedded.library_writes import add_new_columns
from guzzle_magic.engines.embedded.open_table import OpenTable
from guzzle_magic.engines.embedded.snapshot import FILE_INDEX, ROW_INDEX, DataFile, no_rows, reshaped
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.verbatim_commit import commit_verbatim
from guzzle_magic.plugins.engines import fetch
from guzzle_magic.plugins.targets import Prepared, Stamp, Write
from guzzle_magic.sql.arrow import arrow_schema
from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.merge import Counts, Merge
from guzzle_magic.sql.quoting import quote_all


@contextmanager
def prepare_write(target: OpenTable, write: Write) -> Iterator[Prepared]:
    with DataFiles(target.engine.connection, target.path, target.partition_by) as files:
        inserted = files.write(target.checked(Query(target.engine.query_of(write.rows).sql, target.schema)))
        removed, deleted = _delete(target, files, write.replacing) if write.replacing else ([], 0)
        yield Prepared(partial(_swap, target, files, removed, Counts(inserted, 0, deleted)), lambda: not inserted)


@contextmanager
def prepare_merge(target: OpenTable, merge: Merge) -> Iterator[Prepared]:
    connection, existing = target.engine.connection, _files(target, merge.key_ranges)
    changes = ChangeSet.compute(target, merge, _numbered(target, existing), (FILE_INDEX, ROW_INDEX))
    file, row = changes.identity
    gone = f"SELECT {file} AS file, {row} AS row FROM ({changes.sql}) WHERE {changes.does('update', 'delete')}"
    touched = connection.rows(f"SELECT file, count(*) > count(DISTINCT row) FROM ({gone}) GROUP BY 1 ORDER BY 1")
    if any(is_ambiguous for _, is_ambiguous in touched):
        raise ambiguous_match(target.name)
    if changes.counts == Counts() and target.snapshot and target.schema == target.snapshot.schema:
        yield Prepared(lambda stamp: Counts())
        return

    values = ", ".join(changes.values)
    new_rows = f"SELECT {values} FROM ({changes.sql}) WHERE {changes.does('insert', 'update')}"
    removed = [existing[index] for index, _ in touched]
    if removed:
        old_file, old_row = (f"old.c{len(target.schema) + n}" for n in (0, 1))
        indexes = ", ".join(str(index) for index, _ in touched)
        new_rows += (
            f" UNION ALL SELECT {values} FROM {as_table(_numbered(target, removed), 'old')}"
            f" ANTI JOIN ({gone}) AS gone ON ([{indexes}][{old_file} + 1]::BIGINT << 40) + {old_row}"
            " = (gone.file << 40) + gone.row"
        )
    with DataFiles(connection, target.path, target.partition_by) as files:
        files.write(target.checked(Query(new_rows, target.schema)))
        yield Prepared(partial(_swap, target, files, removed, changes.counts))


def _delete(target: OpenTable, files: DataFiles, condition: str) -> tuple[list[DataFile], int]:
    """Gives the files that hold rows to delete, and the number of those rows. Their other rows are written anew."""
    engine = target.engine
    if not (existing := _files(target)):
        return [], 0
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
    return reshaped(target.snapshot.read_files(files, numbered=True), schema) if target.snapshot else no_rows(schema)


def _swap(
    target: OpenTable, files: DataFiles, removed: Sequence[DataFile], counts: Counts, stamp: Stamp | None
) -> Counts:
    target.engine.connection.raise_if_cancelled()
    properties, partition_by = target.commit_properties(stamp), list(target.partition_by)
    if target.snapshot is None:
        schema = Schema.from_arrow(arrow_schema(target.schema))
        create_table_with_add_actions(
            target.path, schema, files.move_in(), partition_by=partition_by, commit_properties=properties
        )
        return counts
    add_new_columns(target)
    if not all(file.is_removable_by_deltalake for file in removed):
        commit_verbatim(target.snapshot, files.move_in(), removed, stamp)
        return counts
    now, handle = int(time.time() * 1000), target.snapshot.handle
    removals = [RemoveAction(file.path, True, now, file.size) for file in removed]
    handle.create_write_transaction(
        [*files.move_in(), *removals], "append", handle.schema(), partition_by, commit_properties=properties
    )
    return counts
