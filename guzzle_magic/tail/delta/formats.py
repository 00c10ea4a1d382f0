"""A rule's load options, as the options of ingestion's readers."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from guzzle_magic.config.model import KeyPath
from guzzle_magic.config.validation import explain
from guzzle_magic.plugins.registry import FORMATS
from guzzle_magic.tail.files import CSV, JSON
from guzzle_magic.tail.rules import Dest, SourceFormat

READERS = {CSV: "delimited", JSON: "json", "AVRO": "avro", "PARQUET": "parquet", "ORC": "orc"}


def format_properties(dest: Dest, format_: SourceFormat) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    if format_ == CSV:
        properties = {
            "infer_schema": dest.detects_schema,
            "null_values": [*dest.null_markers, *filter(None, [dest.null_marker])],
            "column_delimiter": "\t" if dest.field_delimiter == "tab" else dest.field_delimiter,
            "quote_delimiter": '"' if dest.quote is None else dest.quote,
        }
        if (leading := dest.skip_leading_rows) is not None:
            properties |= {"contains_header": leading > 0, "skip_lines": max(leading - 1, 0)}
    known = FORMATS.load(READERS[format_]).model_fields
    return properties | {key: value for key, value in dest.format_properties.items() if key in known}


def charset(dest: Dest) -> str:
    return codecs.lookup(dest.encoding or "utf-8").name


def format_mistakes(dest: Dest) -> Iterator[tuple[KeyPath, str]]:
    try:
        charset(dest)
    except LookupError:
        yield ("Encoding",), f"'{dest.encoding}' is not a known charset. Examples: UTF-8, UTF-16, ISO-8859-1."
    reader = FORMATS.load(READERS[dest.source_format or CSV])
    try:
        reader.model_validate(format_properties(dest, dest.source_format or CSV) | dest.format_properties)
    except ValidationError as error:
        own_keys = {"column_delimiter": "FieldDelimiter", "quote_delimiter": "Quote"}
        for path, message in explain(error.errors()):
            yield (
                ("FormatProperties", *path) if path[0] in dest.format_properties else (own_keys[str(path[0])],),
                message,
            )
