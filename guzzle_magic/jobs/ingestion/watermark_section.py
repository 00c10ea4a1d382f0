"""The `incremental_load` section of an ingestion job, and the watermark that is stored for it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import KeyPath, Model, OneOrMany, ignored
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.settings import Unrendered
from guzzle_magic.loading.ledger import Ledger
from guzzle_magic.loading.sections import TypeName

WATERMARKS = "watermarks"
"""The key under which a load's state holds its watermarks."""


class WatermarkColumn(Model):
    shorthand = "name"

    name: str = Field(description="A timestamp, date or integer column that grows.")
    value: str | None = Field(None, description="The first run reads only the rows above this.")
    data_type: TypeName | None = Field(None, description="Needed where the source holds the values as text.")

    asks: ClassVar = {
        "name": Ask("Column", picks="column"),
        "value": Ask("Start above"),
        "data_type": Ask("Type", picks="type"),
    }


class WatermarkKey(Model):
    shorthand = "name"

    name: str = Field(description="A parameter, or any name if `value` is given.")
    value: str | None = Field(None, description="By default, the parameter's value.")
    data_type: TypeName | None = ignored(None)


class IncrementalLoad(Model):
    shorthand = "watermarking_columns"

    watermarking_columns: Annotated[tuple[WatermarkColumn, ...], OneOrMany] = Field(
        min_length=1, description="A row is new if any of these has reached its stored value."
    )
    watermarking_key_columns: Annotated[tuple[WatermarkKey, ...], OneOrMany] = Field(
        (), description="Each combination of these values has a watermark of its own."
    )
    filter: Unrendered | None = Field(None, description="Your own condition, with @1, @2 for the stored values.")
    lookback: str | None = Field(
        None,
        pattern=r"^\d{1,9} ?[dhms]?$",
        description="Read this far back again: 2d, 6h, 15m, 30s or a number of ids.",
    )

    asks: ClassVar = {
        "watermarking_columns": Ask("Watermark"),
        "watermarking_key_columns": rare("One watermark for each"),
        "lookback": rare("Look back"),
    }

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.filter and "@1" not in self.filter:
            yield ("filter",), "It must use @1, the first column's stored value."

    def key(self, parameters: Parameters) -> str:
        return ", ".join(
            f"{key.name}={parameters.substitute(f'${{{key.name}}}') if key.value is None else key.value}"
            for key in self.watermarking_key_columns
        )

    def could_have_key(self, key: str) -> bool:
        """Whether a stored key was made of the present watermarking_key_columns."""
        return re.findall(r"(?:^|, )([^=,]+)=", key) == [column.name for column in self.watermarking_key_columns]


@dataclass(frozen=True)
class Watermark:
    values: Mapping[str, str] = field(default_factory=dict)
    """Each column's highest value so far, by `column_key`."""
    seen: Mapping[str, int] | None = None
    """Counts the loaded rows that are at those values or have none, by fingerprint. None means all such rows."""
    fingerprinted: Sequence[str] = ()
    cursors: Sequence[str] = ()
    """The watermark columns at the time, including those that have had no value."""
    selections: Sequence[str] = ()
    """The digests of the tables and conditions that the job has read under it, the latest last."""
    floors: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Where `seen` starts counting, for a column whose value lies in an hour that the clocks repeat."""
    reader_version: int = field(default=0, repr=False)
    """The source endpoint's `reader_version` when this was stored."""


def stored_watermarks(ledger: Ledger) -> dict[str, Watermark]:
    last = ledger.last_load()
    stored: Any = last.state.get(WATERMARKS, {}) if last else {}
    return {key: Watermark(**mark) for key, mark in stored.items()}


def as_state(marks: Mapping[str, Watermark]) -> dict[str, object]:
    return {WATERMARKS: {key: asdict(mark) for key, mark in marks.items()}} if marks else {}
