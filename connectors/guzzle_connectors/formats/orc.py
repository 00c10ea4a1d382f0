"""ORC."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from guzzle_connectors.formats.row_numbers import BATCH_ROWS, numbered
from guzzle_connectors.formats.unpacking import seekable
from guzzle_magic.config.asks import rare
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, Expectations, Format, OpenedFile, SourceFile

if TYPE_CHECKING:
    import pyarrow as pa


class Orc(Format):
    """ORC files, read a stripe at a time."""

    position_unit: ClassVar[str] = "row"
    file_ending: ClassVar[str] = "orc"

    compression: str = Field("snappy", description="Used when writing.")

    asks: ClassVar = {"date_format": rare()}

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        from pyarrow import orc

        from guzzle_magic.sql.arrow import spark_schema

        with seekable(file, "ORC") as stream:
            return OpenedFile(file, spark_schema(orc.ORCFile(stream).schema), partial(_batches, file))

    def write(self, rows: pa.RecordBatchReader, path: Path) -> None:
        import pyarrow as pa
        from pyarrow import orc

        with orc.ORCWriter(str(path), compression=self.compression) as writer:
            writer.write(rows.schema.empty_table())
            for batch in rows:
                writer.write(pa.Table.from_batches([batch]))


def _batches(file: SourceFile) -> Iterator[Batch]:
    from pyarrow import orc

    from guzzle_connectors.formats.calendars import SPARK_VERSION, Calendar

    with seekable(file, "ORC") as stream:
        reader = orc.ORCFile(stream)
        # Whatever its version, Spark writes ORC in the legacy calendar.
        calendar = Calendar(has_julian_dates=SPARK_VERSION.encode() in reader.metadata)
        stripes = (_stripe(file, reader, number) for number in range(reader.nstripes))
        parts = (stripe.slice(start, BATCH_ROWS) for stripe in stripes for start in range(0, len(stripe), BATCH_ROWS))
        chunks = (calendar.corrected(file, part.schema.names, part.columns) for part in parts)
        yield from numbered(chunks, file.size / max(reader.nrows, 1))


def _stripe(file: SourceFile, reader: Any, number: int, name: str | None = None) -> pa.RecordBatch:
    """Reads one stripe: all its columns, or the named one."""
    import pyarrow as pa

    try:
        return reader.read_stripe(number, name and [reader.schema.names.index(name)])
    except pa.ArrowInvalid as error:
        if "out of range" not in str(error):
            raise
        if name:
            what = f"The column '{name}' has a timestamp before 1678 or after 2261, which cannot be read from ORC."
            raise DataError(what, where=file.name, cure="Write the file as Parquet.") from error
        for column in reader.schema.names:
            _stripe(file, reader, number, column)
        raise
