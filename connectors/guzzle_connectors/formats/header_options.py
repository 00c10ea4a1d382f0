"""What the formats with a header row share: delimited text and workbooks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from guzzle_connectors.formats.header_detection import Header, Row, filled, used_width
from guzzle_magic.config.model import KeyPath, ListOrMap
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Format, SourceFile

MAX_COLUMNS = 10_000


class HeadedFormat(Format):
    contains_header: bool = Field(True, description="Without a header, the columns are col1, col2 and so on.")
    skip_lines: int | None = Field(None, ge=0, description="Lines above the header. Found per file if unset.")
    columns: Annotated[dict[str, int], ListOrMap] = Field(
        {}, description="Selects and names columns by position, counted from 1."
    )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if any(position < 1 for position in self.columns.values()):
            yield ("columns",), "Positions are counted from 1."

    def column_names(self, file: SourceFile, rows: Sequence[Row], header: Header) -> list[str]:
        """A column with neither a name nor a value is padding, and stays nameless."""
        if header.is_doubtful:
            raise DataError(
                "Its start may be a title or the header, or the header may have several rows.",
                where=file.name,
                cure="In format_properties, set skip_lines to the number of lines above the header, which may be 0.",
            )
        if header.may_be_a_row and "contains_header" not in self.model_fields_set:
            raise DataError(
                f"Its first line starts with {rows[header.index][0].strip()}, so it may be a row and not a header.",
                where=file.name,
                cure="In format_properties, set contains_header: false for a row, or true for a header.",
            )
        body = [row for row in rows[header.index + self.contains_header :] if filled(row)]
        if self.contains_header:
            names = [
                " ".join(cell.split()) or (f"col{n + 1}" if any(filled(row[n : n + 1]) for row in body) else "")
                for n, cell in enumerate(rows[header.index])
            ]
            names = names[: used_width(names)]
        else:
            width = max({len(row) for row in body}, key=lambda width: (sum(len(row) == width for row in body), width))
            names = [f"col{number}" for number in range(1, width + 1)]
        if len(names) > MAX_COLUMNS:
            what = f"The file has more than {MAX_COLUMNS:,} columns."
            raise DataError(what, where=file.name, cure="Check its format.")
        return names

    def selected(self, file: SourceFile, names: Sequence[str]) -> list[tuple[str, int]]:
        """The name and index of each column to read."""
        if self.columns and (last := max(self.columns.values())) > len(names):
            raise DataError(f"`columns` asks for position {last} of {len(names)}.", where=file.name)
        by_position = [(name, position - 1) for name, position in self.columns.items()]
        return by_position or [(name, index) for index, name in enumerate(names) if name]
