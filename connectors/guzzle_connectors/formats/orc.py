"""ORC."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from guzzle_connectors.formats.numbering import BATCH_ROWS, numbered
from guzzle_connectors.formats.unpacking import seekable
from guzzle_magic.plugins.formats import Batch, Expectations, Format, OpenedFile, SourceFile

if TYPE_CHECKING:
    import pyarrow as pa


class Orc(Format):
    """ORC files, read a stripe at a time."""

    position_unit: ClassVar[str] = "row"
    file_ending: ClassVar[str] = "orc"

    compression: str = Field("snappy", description="Used when writing.")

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

    with seekable(file, "ORC") as stream:
        reader = orc.ORCFile(stream)
        stripes = map(reader.read_stripe, range(reader.nstripes))
        parts = (stripe.slice(start, BATCH_ROWS) for stripe in stripes for start in range(0, len(stripe), BATCH_ROWS))
        yield from numbered((part.columns for part in parts), file.size / max(reader.nrows, 1))
