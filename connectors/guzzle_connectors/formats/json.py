"""JSON: one object per line, or one object or array per file."""

from __future__ import annotations

import re
from typing import ClassVar

from pydantic import Field

from guzzle_connectors.formats.text import open_text
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import NEEDS_OWN_READER, Expectations, Format, NativeRead, OpenedFile, SourceFile
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import Schema, array, struct

# An array, or an object whose first line stops short and is not followed by another object.
_SPANS_LINES = re.compile(r"\[|\{(?:[^\n]*[^}\s])?[ \t\r]*\n\s*[^{\s]|\{[^\n]*\[\s*\n")


class Json(Format):
    """JSON objects, plain or gzipped. Each key is a column, and nested values keep their structure."""

    position_unit: ClassVar[str] = "record"

    multiline: bool | None = Field(None, description="One object or array per file, not one per line. Found if unset.")

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        from guzzle_connectors.formats.json_reading import JsonReading

        with open_text(file, expected.charset) as text:
            start = text.read(2**16).lstrip()
        spans_lines = bool(_SPANS_LINES.match(start))
        if spans_lines and self.multiline is False:
            cure = "Set multiline: true in format_properties, or leave it out."
            raise DataError("The JSON is not one object per line.", where=file.name, cure=cure)
        reading = JsonReading(file, expected, is_document=bool(start) and (spans_lines or bool(self.multiline)))
        schema = reading.find_schema()
        is_splittable = schema and not reading.is_document and expected.charset == "utf-8"
        return OpenedFile(
            file, schema, lambda: reading.batches(schema), _native_read(schema) if is_splittable else None
        )


def _native_read(schema: Schema) -> NativeRead | None:
    if "void" in str(struct(schema)):
        return None
    # In brackets, a line with anything after its object does not parse.
    options = "map('allowSingleQuotes', 'false', 'allowNonNumericNumbers', 'false', 'mode', 'PERMISSIVE')"
    parsed = f"from_json(concat('[', value, ']'), {literal(str(array(struct(schema))))}, {options})"
    one = f"coalesce(if(size(parsed) = 1, parsed[0], NULL), raise_error('{NEEDS_OWN_READER}'))"
    columns = tuple(f"object.{quote(column.name)}" for column in schema)
    return NativeRead("text", columns, ((f"{parsed} AS parsed",), (f"{one} AS object",)), is_row="value RLIKE '\\\\S'")
