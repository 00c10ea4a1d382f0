"""Parquet."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from guzzle_connectors.formats.row_numbers import BATCH_ROWS, numbered
from guzzle_connectors.formats.unpacking import seekable
from guzzle_magic.config.asks import rare
from guzzle_magic.plugins.formats import Batch, Expectations, Format, NativeRead, OpenedFile, SourceFile
from guzzle_magic.sql.quoting import quote

if TYPE_CHECKING:
    import pyarrow as pa

    from guzzle_connectors.formats.parquet_metadata import ParquetMetadata


class Parquet(Format):
    """Parquet files. Timestamps keep their microseconds."""

    position_unit: ClassVar[str] = "row"
    file_ending: ClassVar[str] = "parquet"

    compression: str = Field("snappy", description="Used when writing.")

    asks: ClassVar = {"date_format": rare()}

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        from guzzle_connectors.formats.parquet_metadata import ParquetMetadata

        with _opened(file) as parquet:
            metadata = ParquetMetadata(parquet)
            spark_reads_it = not metadata.ranges and not re.search(
                r"\[ns|\btime\d|duration|halffloat|extension|\bnull\b", str(parquet.schema_arrow.types)
            )
        metadata.refuse_encoded_columns(file, expected)
        schema = metadata.schema
        # The types are named so that only files with equal ones are read together.
        columns = tuple(f"CAST({quote(column.name)} AS {column.type})" for column in schema)
        native = NativeRead("parquet", columns, (("_metadata.row_index + 1 AS _guzzle_row",),), position="_guzzle_row")
        return OpenedFile(file, schema, partial(_batches, file, metadata), native if spark_reads_it else None)

    def write(self, rows: pa.RecordBatchReader, path: Path) -> None:
        import pyarrow.parquet as pq

        with pq.ParquetWriter(path, rows.schema, compression=self.compression) as writer:
            for batch in rows:
                writer.write_batch(batch)


@contextmanager
def _opened(file: SourceFile) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with seekable(file, "Parquet") as stream:
        yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")


def _batches(file: SourceFile, metadata: ParquetMetadata) -> Iterator[Batch]:
    with _opened(file) as parquet:
        chunks = metadata.columns(file, parquet.iter_batches(BATCH_ROWS))
        yield from numbered(chunks, file.size / max(parquet.metadata.num_rows, 1))
