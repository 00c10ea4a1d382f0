"""Delimited text: its options, and the layout that a file's first lines reveal."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import AfterValidator, Field

from guzzle_connectors.formats.delimited_reader import Layout, read_batches
from guzzle_connectors.formats.header_detection import (
    HeadedFormat,
    Header,
    Row,
    filled,
    find_header,
    is_blank,
    used_width,
)
from guzzle_connectors.formats.text import MAX_RECORD_BYTES, open_text, too_long
from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import KeyPath, ignored
from guzzle_magic.errors import DataError, LoadRefused
from guzzle_magic.plugins.formats import NEEDS_OWN_READER, Expectations, NativeRead, OpenedFile, SourceFile
from guzzle_magic.sql.quoting import all_of, literal
from guzzle_magic.sql.types import STRING, Column, Type
from guzzle_magic.storage.joined_files import THOUSANDS_OR_FRACTION

if TYPE_CHECKING:
    import pyarrow as pa

DELIMITERS = ",;\t|\x01"
HEAD_LINES = 100
_DECLARED_DELIMITER = re.compile(r'"?sep=([\x01-\x09\x0e-\x7f])"?[,;\s]*', re.IGNORECASE)
# A header such as <TICKER>,<DATE> has no closing tag.
_MARKUP = re.compile(r"\s*<(?:!doctype|!--|\?xml|html|([\w:.-]+)(?:[\s>].*</\1\s*>|\s[^<>]*/>))", re.I | re.DOTALL)
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')

_HeadReading = tuple[str, list[Row], list[int], Header | None]
"""A delimiter, the rows that it gives, the line on which each ends, and the header among them."""


def _one_character(text: str) -> str:
    if len(text) > 1 and text.startswith("\\"):  # Guzzle's files write \t, \\ and \u0001.
        text = text.encode().decode("unicode_escape")
    if len(text) > 1 or not text.isascii() or text in ("\n", "\r"):
        raise ValueError(f"'{text}' is not one ASCII character.")
    return text


Character = Annotated[str, AfterValidator(_one_character)]


class Delimited(HeadedFormat):
    """CSV and its relatives."""

    file_ending: ClassVar[str] = "csv"
    writes_nested: ClassVar[bool] = False

    column_delimiter: Character | None = Field(None, description="If unset, found per file: , ; | tab or Ctrl-A.")
    quote_delimiter: Character = Field('"', description="Empty for files that have no quoting.")
    escape_char: Character = Field("", description="Precedes a quote inside quotes. By default quotes are doubled.")
    multiline: bool = ignored(True, "quoted line breaks always work.")

    asks: ClassVar = {
        "column_delimiter": Ask("Separator"),
        "quote_delimiter": rare("Quote"),
        "escape_char": rare("Escape"),
    }

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        yield from super().mistakes()
        if self.column_delimiter and self.column_delimiter in (self.quote_delimiter, self.escape_char):
            yield ("column_delimiter",), "It must differ from the quote and escape characters."

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        return self._opened(file, expected)[0]

    def header_lines(self, file: SourceFile, expected: Expectations) -> int:
        _, layout, _ = self._opened(file, expected)
        return layout.skip_lines if layout else 0

    def open_all(self, files: Iterable[SourceFile], expected: Expectations) -> list[OpenedFile]:
        if len(files := list(files)) == 1:
            return [self.open(files[0], expected)]
        from guzzle_connectors.formats.delimited_small_files import Siblings, first_line

        families: dict[bytes, Siblings] = {}
        found = []
        for file in files:
            header = first_line(file) if self.contains_header and expected.charset == "utf-8" else b""
            if header in families:
                found.append(families[header].open(file))
                continue
            opened, layout, is_plain = self._opened(file, expected)
            found.append(opened)
            if header and layout and is_plain:
                families[header] = Siblings(opened, layout, header)
        return found

    def _opened(self, file: SourceFile, expected: Expectations) -> tuple[OpenedFile, Layout | None, bool]:
        """With the layout, and whether the first line alone settles it."""
        lines = self._head(file, expected.charset)
        self._refuse_other_formats(file, "".join(lines))
        skipped, delimiters = self.skip_lines or 0, self.column_delimiter or DELIMITERS
        if declared := _DECLARED_DELIMITER.fullmatch("".join(lines[:1])):  # Excel's way to name it.
            skipped, delimiters = max(skipped, 1), self.column_delimiter or declared[1]
        head = "".join(lines[skipped:])
        if not (readings := self._readings(head, delimiters, expected)):
            return OpenedFile(file, (), lambda: iter(())), None, False
        delimiter, rows, line_ends, header = max(readings, key=self._fit)
        assert header
        later_names = rows[header.index][1 : used_width(rows[header.index])] if self.contains_header else []
        if is_spaced := bool(later_names) and all(name.startswith(" ") for name in later_names):
            _, rows, line_ends, header = self._read_head(head, delimiter, expected, is_spaced=True)
            assert header
        first = header.index + self.contains_header
        body = [row for row in rows[first:] if not is_blank(row)]
        naming = _without_spills(rows[header.index], body, expected) if self.contains_header else body
        names = self.column_names(file, [*rows[:first], *naming], header)
        if len(names) == 1 < len(delimiters) and self.contains_header and not header.known_names:
            _refuse_other_delimiter(file, rows[header.index][0], body)
        columns = self.selected(file, names)
        padded = [len(row) for row in body if len(row) >= len(names) >= used_width(row)]
        layout = Layout(
            *(expected.charset, delimiter, self.quote_delimiter, self._escape, is_spaced),
            skip_lines=skipped + (line_ends[first - 1] if first else 0),
            width=max(set(padded), key=padded.count, default=len(names)),
            named=tuple(index for index, name in enumerate(names) if name),
            selected=tuple(index for _, index in columns),
            header=tuple(rows[header.index][: len(names)]) if self.contains_header and len(names) > 1 else (),
        )
        if delimiter == ";" and self.decimal_separator is None:
            _refuse_doubtful_points(
                file, body, [i for name, i in columns if self._has_fractions(expected.type_of(name))]
            )
        schema = tuple(Column(name, STRING) for name, _ in columns)
        native = native_read(layout, lines[: layout.skip_lines])
        opened = OpenedFile(file, schema, partial(read_batches, file, layout), native)
        # Whether a cell without a name is a column or padding depends on the lines below it.
        is_plain = layout.skip_lines == 1 and not declared and 1 < filled(rows[0]) == len(rows[0]) == layout.width
        return opened, layout, is_plain

    def write(self, rows: pa.RecordBatchReader, path: Path) -> None:
        from guzzle_connectors.formats.text_writer import copy_to

        delimiter = self.column_delimiter or ("\t" if ".tsv" in map(str.lower, path.suffixes) else ",")
        options = {"FORMAT": "csv", "DELIMITER": delimiter, "HEADER": str(self.contains_header)}
        quote = self.quote_delimiter or '"'
        copy_to(path, rows, self, options | {"QUOTE": quote, "ESCAPE": self.escape_char or quote})

    @property
    def _escape(self) -> str:
        return "" if self.escape_char == self.quote_delimiter else self.escape_char

    def _head(self, file: SourceFile, charset: str) -> list[str]:
        lines: list[str] = []
        with open_text(file, charset) as text:
            while len(lines) < HEAD_LINES + (self.skip_lines or 0) and (line := text.readline(MAX_RECORD_BYTES)):
                if len(line) == MAX_RECORD_BYTES:
                    raise too_long(file)
                lines.append(line)
        if "\0" in "".join(lines[:1]):
            raise DataError("The file is not delimited text.", where=file.name, cure="Check `format` and `charset`.")
        return lines

    def _refuse_other_formats(self, file: SourceFile, head: str) -> None:
        if _MARKUP.match(head) or (self.contains_header and _JSON.match(head)):
            kind = "HTML or XML" if head.lstrip().startswith("<") else "JSON"
            raise DataError(
                f"The file holds {kind}, not delimited text. It starts with: {' '.join(head[:400].split())[:100]}",
                where=file.name,
                cure="If it is a server's error page, download the file again. Otherwise, check `format`.",
            )

    def _readings(self, head: str, delimiters: str, expected: Expectations) -> list[_HeadReading]:
        readings, has_names = [], False
        for delimiter in delimiters:
            # A delimiter that is absent gives one column, which cannot beat two known names.
            if len(delimiters) == 1 or delimiter in head or (delimiter in ",;" and not has_names):
                reading = self._read_head(head, delimiter, expected)
                if header := reading[3]:
                    readings.append(reading)
                    has_names |= header.known_names > 1
        return readings

    def _read_head(self, head: str, delimiter: str, expected: Expectations, *, is_spaced: bool = False) -> _HeadReading:
        layout = Layout(expected.charset, delimiter, self.quote_delimiter, self._escape, is_spaced)
        reader = csv.reader(io.StringIO(layout.as_rfc_4180(head), newline=""), **layout.dialect)
        numbered = [(row, reader.line_num) for row in reader]
        rows: list[Row] = [row for row, _ in numbered]
        header = find_header(rows, expected.columns)
        if header and (self.skip_lines is not None or not self.contains_header):
            first = next(index for index, row in enumerate(rows) if filled(row))
            same_width = sum(len(row) == len(rows[first]) for row in rows) / len(rows)
            header = Header(first, header.known_names if header.index == first else 0, same_width)
        return delimiter, rows, [line for _, line in numbered], header

    def _fit(self, reading: _HeadReading) -> tuple[float, ...]:
        """How well a delimiter explains the head."""
        _, rows, _, header = reading
        assert header
        splits, width = len(rows[header.index]) > 1, used_width(rows[header.index])
        splits_names = width > 1 and self.contains_header
        return header.known_names, header.agreement * splits, splits_names, header.agreement, -header.index, width

    def _has_fractions(self, type_: Type | None) -> bool:
        return self.infer_schema if type_ is None else type_.is_decimal or type_.is_floating


def _without_spills(header: Row, body: list[Row], expected: Expectations) -> list[Row]:
    """A few values beyond the last name come from separators inside values, and make no new nameless column."""
    width = used_width(header)
    fitting = [row for row in body if used_width(row) <= width]
    return body if len(fitting) * 2 < len(body) or f"col{width + 1}" in expected.columns else fitting


def _refuse_other_delimiter(file: SourceFile, name: str, body: list[Row]) -> None:
    """A file of one column, in which every line has the same mark equally often, was probably not split."""
    for mark in dict.fromkeys(re.findall(r"[^\w .()/'\"-]", name.strip()[1:-1])):
        if body and all("".join(row).count(mark) == name.count(mark) for row in body):
            raise DataError(
                f"The file reads as one column, but {mark!r} may be what separates its values.",
                where=file.name,
                cure="Set column_delimiter in format_properties: to that character, or to ',' for one column.",
            )


def _refuse_doubtful_points(file: SourceFile, body: list[Row], indexes: list[int]) -> None:
    """Semicolons are how spreadsheets save where 1.500 is fifteen hundred."""
    cells = (row[n].strip() for row in body for n in indexes if n < len(row))
    numbers = [cell for cell in cells if re.fullmatch(r"[-+]?[\d ']*([.,]\d{3})*[.,]\d+", cell)]
    if numbers and all(re.fullmatch(f"[-+]?{THOUSANDS_OR_FRACTION}", number) for number in numbers):
        raise LoadRefused(
            f"'{numbers[0]}' could have a decimal point or a thousands separator.",
            where=file.name,
            cure="Set decimal_separator in format_properties to '.' or ','.",
        )


def native_read(layout: Layout, lines_above: Sequence[str]) -> NativeRead | None:
    """Lets Spark split the file by lines, and cut each into the fields that Arrow would find."""
    # Those lines are known by their text, which in a single column could be a value's too.
    if layout.charset != "utf-8" or layout.needs_rewriting or (lines_above and len(layout.named) == 1):
        return None
    d, q = (f"\\x{ord(character):02x}" for character in (layout.delimiter, layout.quote or "\0"))
    # Java splits without a regex where the pattern is one plain or escaped character.
    cells = f"split(value, {literal(re.sub(r'[^A-Za-z0-9]', _escaped, layout.delimiter))}, -1)"
    if layout.quote:
        inside, bare = f"(?:[^{q}]++|{q}{q})*+", f"(?!{q})(?:[^{d}{q}]++|{q}(?!{q}))*+"
        field = f"{d}(?:{q}({inside}){q}|({bare}))"
        well_formed = rf"^(?:{field})++\z"
        line, quote = f"concat({literal(layout.delimiter)}, value)", literal(layout.quote)
        # One field to a line. A lambda over the fields would be interpreted for every line.
        fields = f"substring(regexp_replace({line}, {literal(field)}, '\\n$1$2'), 2)"
        cells = f"""CASE WHEN NOT contains(value, {quote}) THEN {cells}
                         WHEN {line} RLIKE {literal(well_formed)}
                              THEN split(replace({fields}, {literal(layout.quote * 2)}, {quote}), '\\n', -1)
                         ELSE raise_error('{NEEDS_OWN_READER}') END"""
    cells = f"CASE WHEN is_valid_utf8(value) THEN {cells} ELSE raise_error('{NEEDS_OWN_READER}') END"
    width = layout.named[-1] + 1
    nameless = [f"trim(cells[{index}]) = ''" for index in range(width) if index not in layout.named]
    no_surplus = f"size(cells) = {width} OR trim(concat_ws('', slice(cells, {width + 1}, size(cells)))) = ''"
    problem = f"""CASE WHEN size(cells) < {width} OR NOT ({no_surplus})
                            THEN concat('expected {width} fields, found ', size(cells))
                       WHEN NOT {all_of(nameless)} THEN 'a value stands in a column that has no header' END"""
    above = ", ".join(literal(line.rstrip("\r\n")) for line in lines_above) or "NULL"
    headers = [mark + lines_above[-1].rstrip("\r\n") for mark in ("", "\ufeff")] if layout.header else []
    is_above = f"(is_at_start AND value IN ({above})) OR value IN ({', '.join(map(literal, headers)) or 'NULL'})"
    is_blank = f"ascii(value) IN (0, 9, 32, {ord(layout.delimiter)}, {ord(layout.quote or ' ')}) AND value RLIKE "
    is_blank += literal(f"^(?:[\\s{d}]|{q}\\s*{q}(?!{q}))*+$")
    return NativeRead(
        "text",
        tuple(f"CASE WHEN problem IS NULL THEN nullif(cells[{index}], '') END" for index in layout.selected),
        steps=(("_metadata.file_block_start = 0 AS is_at_start", f"{cells} AS cells"), (f"{problem} AS problem",)),
        is_row=f"NOT coalesce({is_above}, false) AND NOT ({is_blank})",
        problem="problem",
        # Spark generates no code across a lambda. This one parts cutting from checking, which keeps each
        # method short enough for the JVM to compile.
        record="CASE WHEN problem IS NOT NULL THEN transform(array(value), line -> line)[0] END",
    )


def _escaped(character: re.Match[str]) -> str:
    return f"\\{character[0]}"
