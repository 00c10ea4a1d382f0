"""Files as a Target. They have no history, so to a load they are always a new table."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa

from guzzle_connectors.datastores.folders import Bucket, LocalFolder, below
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.datastores import OUTPUT_FILE
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.plugins.formats import Format
from guzzle_magic.plugins.targets import Change, Prepared, Restore, Stamp, TableState
from guzzle_magic.sql.arrow import arrow_schema
from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.merge import Counts, Merge
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import Schema
from guzzle_magic.storage.scratch import scratch_folder


class FileTarget:
    state: TableState | None = None
    schema: Schema = ()
    partition_by: tuple[str, ...] = ()

    def __init__(self, engine: Engine, folder: LocalFolder | Bucket, path: str, format_: Format) -> None:
        self._engine, self._folder, self._format = engine, folder, format_
        self.name = path

    def define(self, schema: Schema, partition_by: Sequence[str]) -> None:
        self.schema = schema

    def rows(self, key_ranges: KeyRanges = ()) -> Relation:
        return self._engine.from_arrow(arrow_schema(self.schema).empty_table())

    @contextmanager
    def prepare(self, change: Change) -> Iterator[Prepared]:
        if isinstance(change, Merge):
            raise DataError("Files cannot be merged into.", where=self.name, cure="Use overwrite.")
        rows = self._engine.stage(change.rows)
        total = count_rows(self._engine, rows)
        conditions = {self.name: "true"}
        if OUTPUT_FILE in rows.names:
            names = (name for (name,) in fetch(self._engine, f"SELECT DISTINCT {OUTPUT_FILE} FROM {rows}"))
            conditions = {below(f"{self.name}/{name}"): f"{OUTPUT_FILE} = {literal(name)}" for name in names}
        for name in conditions if change.replacing is None else ():
            if self._folder.has(name):
                cure = (
                    "To replace it, set `operation: overwrite`. To keep each run's, put ${job_instance_id} in the path."
                )
                raise DataError("The file exists, and rows cannot be appended to a file.", where=name, cure=cure)
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
            # All are written before any is put in place, so that a value that cannot be written changes nothing.
            drafts = {
                name: Path(scratch, f"{n}{''.join(Path(name).suffixes[-2:])}") for n, name in enumerate(conditions)
            }
            for name, draft in drafts.items():
                self._write_file(rows, conditions[name], draft, name)

            def commit(stamp: Stamp | None) -> Counts:
                for name, draft in drafts.items():
                    self._folder.put(draft, name)
                return Counts(inserted=total)

            yield Prepared(commit, lambda: not total)

    def landed(self, stamp: Stamp, after_version: int) -> int | None:
        return None

    def stamps(self, after_version: int) -> dict[int, Stamp]:
        return {}

    def restores(self, after_version: int) -> list[Restore]:
        return []

    def tidy(self) -> None:
        """Each file is whole."""

    def _write_file(self, rows: Relation, condition: str, draft: Path, name: str) -> None:
        def stored(column_name: str, is_nested: bool) -> str:
            value = quote(column_name)
            return f"to_json({value}) AS {value}" if is_nested and not self._format.writes_nested else value

        columns = ", ".join(stored(c.name, c.type.is_nested) for c in rows.schema if c.name != OUTPUT_FILE)
        part = self._engine.view(f"SELECT {columns} FROM {rows} WHERE {condition}")
        batches = self._engine.batches(part)
        first = next(batches, None)
        schema = arrow_schema(part.schema) if first is None else first.schema
        try:
            self._format.write(
                pa.RecordBatchReader.from_batches(schema, chain([first], batches) if first else []), draft
            )
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"The file cannot be written: {error}", where=name) from error
