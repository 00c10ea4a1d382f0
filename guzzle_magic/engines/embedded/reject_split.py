"""Sets invalid rows aside while the kept ones stream past, so that no file is staged or read twice."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Iterator

import pyarrow as pa

from guzzle_magic.engines.embedded.connection import Connection, as_table
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.plugins.engines import FINDING_COLUMNS, KEEP, PROBLEM
from guzzle_magic.sql.duckdb_quoting import duckdb_type
from guzzle_magic.sql.types import struct
from guzzle_magic.storage.scratch import scratch_folder


class RejectSplitter:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._path = scratch_folder() / f"invalid-{uuid.uuid4().hex}.arrow"
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._writing = threading.Lock()

    def kept(self, checked: Query, names: list[str]) -> Query:
        column = {c.name: f"c{n}" for n, c in enumerate(checked.schema)}
        sink = self._connection.sink(self._set_aside, duckdb_type(struct(FINDING_COLUMNS)))
        finding = ", ".join(f"{c.name} := {column[c.name]}" for c in FINDING_COLUMNS)
        keep = column[KEEP.name]
        return Query(
            f"SELECT {', '.join(column[name] for name in names)} FROM {as_table(checked)}"
            f" WHERE CASE WHEN {column[PROBLEM.name]} IS NULL THEN {keep}"
            f" ELSE coalesce({sink}(struct_pack({finding})), {keep}) END",
            tuple(c for c in checked.schema if c.name in names),
        )

    def invalid(self) -> Query | None:
        if self._writer is None:
            return None
        self._writer.close()
        return Query(f"SELECT * FROM {self._connection.stream(self._schema, self._batches)}", FINDING_COLUMNS)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _set_aside(self, findings: pa.ChunkedArray) -> None:
        with self._writing:
            for chunk in findings.chunks:
                batch = pa.RecordBatch.from_struct_array(chunk)
                if self._writer is None:
                    self._schema = batch.schema
                    self._writer = pa.ipc.new_stream(str(self._path), batch.schema)
                self._writer.write_batch(batch)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(self._path)) as file:
            yield from pa.ipc.open_stream(file)
