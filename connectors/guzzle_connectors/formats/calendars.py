"""Dates from writers that count days in the Julian calendar before 1582: Spark 2, Hive, and Spark in LEGACY mode."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import SourceFile

SPARK_VERSION = "org.apache.spark.version"
# Days from 1970.
_FIRST_GREGORIAN_DAY = -141_427
_YEAR_1900 = -25_567
_JULIAN_MARCH_OF_YEAR_0 = -719_470
_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


@dataclass(frozen=True)
class Calendar:
    """What a file's metadata says of its early dates and timestamps."""

    has_julian_dates: bool = False
    has_julian_timestamps: bool = False
    is_utc: bool = False
    """Java's old calendar also has other offsets before 1900, so timestamps can be put right only in UTC."""

    @classmethod
    def of(cls, metadata: Mapping[str, str], *, has_int96: bool = False) -> Calendar:
        spark = metadata.get(SPARK_VERSION)
        is_hives = "false" in (metadata.get("writer.date.proleptic"), metadata.get("writer.proleptic"))
        is_julian = is_hives or "org.apache.spark.legacyDateTime" in metadata or (spark or "3") < "3"
        is_old_int96 = has_int96 and ("org.apache.spark.legacyINT96" in metadata or (spark or "3.1") < "3.1")
        is_utc = metadata.get("org.apache.spark.timeZone") in ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")
        return cls(is_julian, is_julian or is_old_int96, is_utc)

    def corrected(self, file: SourceFile, names: Sequence[str], columns: Sequence[pa.Array]) -> Sequence[pa.Array]:
        """The values as their writer meant them. Those that cannot be put right are refused."""
        if not (self.has_julian_dates or self.has_julian_timestamps):
            return columns
        return [self._column(file, name, values) for name, values in zip(names, columns, strict=True)]

    def _column(self, file: SourceFile, name: str, values: pa.Array) -> pa.Array:
        for leaf in _leaves(values):
            if pa.types.is_date32(leaf.type) and self.has_julian_dates:
                per_day, is_plain, storage = 1, True, pa.int32()
            elif pa.types.is_timestamp(leaf.type) and leaf.type.tz and self.has_julian_timestamps:
                per_day, is_plain, storage = _PER_DAY[leaf.type.unit], self.is_utc, pa.int64()
            else:
                continue
            numbers = leaf.view(storage).fill_null(0).to_numpy()
            days = numbers // per_day
            if not (days < (_FIRST_GREGORIAN_DAY if is_plain else _YEAR_1900)).any():
                continue
            if leaf is not values or not is_plain:
                raise DataError(
                    f"The column '{name}' has times before 1900 in the legacy calendar of Spark 2 and Hive.",
                    where=file.name,
                    cure="Write the file again with Spark 3 or later, as Parquet, with its rebase modes at CORRECTED.",
                )
            centuries = (days - _JULIAN_MARCH_OF_YEAR_0) // 36_525
            ahead = np.where(days < _FIRST_GREGORIAN_DAY, centuries - centuries // 4 - 2, 0)
            is_null = leaf.is_null().to_numpy(zero_copy_only=False)
            return pa.array(numbers - ahead * per_day, storage, mask=is_null).view(leaf.type)
        return values


def _leaves(values: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(values.type):
        for field in values.flatten():
            yield from _leaves(field)
    elif pa.types.is_nested(values.type) and hasattr(values, "values"):
        yield from _leaves(values.values)
    else:
        yield values
