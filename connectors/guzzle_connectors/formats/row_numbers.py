"""Gives rows their positions, for the sources that have no lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from guzzle_magic.plugins.formats import Batch

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 122_880


def numbered(chunks: Iterable[Sequence[pa.Array]], bytes_per_row: float = 0) -> Iterator[Batch]:
    import numpy as np

    first = 1
    for columns in chunks:
        rows = len(columns[0]) if columns else 0
        yield Batch(columns, np.arange(first, first + rows), file_bytes=int(rows * bytes_per_row))
        first += rows
