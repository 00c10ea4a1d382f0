"""ORC."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from guzzle_connectors.formats.unpacking import seekable
from guzzle_magic.plugins.formats import Batch, Expectations, Format, OpenedFile, SourceFile

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 122_880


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
    import numpy as np
    from pyarrow import orc

    with seekable(file, "ORC") as stream:
        reader, first = orc.ORCFile(stream), 1
        for stripe in map(reader.read_stripe, range(reader.nstripes)):
            for start in range(0, stripe.num_rows, BATCH_ROWS):
                batch = stripe.slice(start, BATCH_ROWS)
                share = batch.num_rows * file.size // reader.nrows
                yield Batch(batch.columns, np.arange(first, first + batch.num_rows), file_bytes=share)
                first += batch.num_rows
