"""A file format."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, Expectations, Format, OpenedFile, SourceFile
from guzzle_magic.sql.arrow import spark_schema


class Feather(Format):
    """Feather files, also known as Arrow IPC files."""

    position_unit: ClassVar[str] = "row"
    file_ending: ClassVar[str] = "feather"

    compression: Literal["lz4", "zstd"] = Field("lz4", description="Used when writing.")

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        with file.open() as stream:
            return OpenedFile(file, spark_schema(_reader(file, stream).schema), partial(_batches, file))

    def write(self, rows: pa.RecordBatchReader, path: Path) -> None:
        options = pa.ipc.IpcWriteOptions(compression=self.compression)
        with pa.ipc.new_file(str(path), rows.schema, options=options) as writer:
            for batch in rows:
                writer.write_batch(batch)


def _batches(file: SourceFile) -> Iterator[Batch]:
    with file.open() as stream:
        reader, first = _reader(file, stream), 1
        for batch in map(reader.get_batch, range(reader.num_record_batches)):
            yield Batch(batch.columns, positions=np.arange(first, first + batch.num_rows))
            first += batch.num_rows


def _reader(file: SourceFile, stream: pa.NativeFile) -> pa.ipc.RecordBatchFileReader:
    try:
        # A packed file is a stream, and Feather's index stands at the end.
        return pa.ipc.open_file(stream if stream.seekable() else stream.read_buffer())
    except pa.ArrowInvalid as error:
        raise DataError("This is not a Feather file.", where=file.name, cure="Check the job's format.") from error
