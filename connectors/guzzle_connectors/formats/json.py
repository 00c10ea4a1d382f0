"""JSON: one object per line, or one object or array per file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from guzzle_connectors.formats.text import MAX_RECORD_BYTES, open_text, with_line_feeds
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import NEEDS_OWN_READER, Expectations, Format, NativeRead, OpenedFile, SourceFile
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import Schema, array, struct

if TYPE_CHECKING:
    import pyarrow as pa

    from guzzle_connectors.formats.json_records import JsonRecords

HEAD_CHARACTERS = 2**16
# An array, or an object whose first line stops short and is not followed by another object.
_SPANS_LINES = re.compile(r"\[|\{(?:[^\n]*[^}\s])?[ \t\r]*\n\s*[^{\s]|\{[^\n]*\[\s*\n")


class Json(Format):
    """JSON objects. Each key is a column, and nested values keep their structure."""

    position_unit: ClassVar[str] = "record"
    file_ending: ClassVar[str] = "json"
    may_be_empty: ClassVar[bool] = True
    infers_types: ClassVar[bool] = True
    omits_nulls: ClassVar[bool] = True

    multiline: bool | None = Field(None, description="One object or array per file, not one per line. Found if unset.")
    root_path: str | None = Field(None, description="Where the records are in each document, such as data.items.")

    @property
    def part(self) -> str:
        return self.root_path or ""

    def header_lines(self, file: SourceFile, expected: Expectations) -> int | None:
        return None if self.records(file, expected).is_document else 0

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        from guzzle_connectors.formats.json_reader import JsonReader

        reading = JsonReader(records := self.records(file, expected))
        is_splittable = reading.schema and not (records.is_document or self.root_path) and expected.charset == "utf-8"
        return OpenedFile(
            file, reading.schema, reading.batches, _native_read(reading.schema) if is_splittable else None
        )

    def records(self, file: SourceFile, expected: Expectations) -> JsonRecords:
        from guzzle_connectors.formats.json_records import SIDE_BY_SIDE, JsonRecords

        with open_text(file, expected.charset) as text:
            start = with_line_feeds(text.read(HEAD_CHARACTERS)).lstrip()
        spans_lines = bool(_SPANS_LINES.match(start))
        if spans_lines and self.multiline is False:
            cure = "Set multiline: true in format_properties, or leave it out."
            raise DataError("The JSON is not one object per line.", where=file.name, cure=cure)
        # A document on one line may be far longer than a record.
        is_stream = len(start) > HEAD_CHARACTERS // 2 and "\n" not in start and re.search(SIDE_BY_SIDE, start)
        is_long = self.root_path and file.size > MAX_RECORD_BYTES and "\n" not in start
        is_one_line = self.multiline is None and (is_long or is_stream)
        return JsonRecords(
            file, expected, bool(start and (spans_lines or self.multiline or is_one_line)), self.root_path
        )

    def write(self, rows: pa.RecordBatchReader, path: Path) -> None:
        from guzzle_connectors.formats.text_writer import copy_to

        copy_to(path, rows, self, {"FORMAT": "json", "ARRAY": str(bool(self.multiline))})


def _native_read(schema: Schema) -> NativeRead | None:
    if "void" in str(struct(schema)):
        return None
    # In brackets, a line with anything after its object does not parse.
    options = "map('allowSingleQuotes', 'false', 'allowNonNumericNumbers', 'false', 'mode', 'PERMISSIVE')"
    parsed = f"from_json(concat('[', value, ']'), {literal(str(array(struct(schema))))}, {options})"
    one = f"coalesce(if(size(parsed) = 1, parsed[0], NULL), raise_error('{NEEDS_OWN_READER}'))"
    columns = tuple(f"object.{quote(column.name)}" for column in schema)
    return NativeRead("text", columns, ((f"{parsed} AS parsed",), (f"{one} AS object",)), is_row="value RLIKE '\\\\S'")
