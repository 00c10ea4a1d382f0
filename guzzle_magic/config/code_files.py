"""Reads a `.sql` or `.py` job as the document that a YAML job would be. No Python is run."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from guzzle_magic.config.documents import FilePosition, Section, Template, overlay, parse_document
from guzzle_magic.config.validation import problem_at
from guzzle_magic.errors import ConfigError


@dataclass(frozen=True)
class Language:
    job_type: str
    opening: str
    """A pattern for the start of a header, with the blank lines and comments that may precede it."""
    closing: str
    code_key: tuple[str, ...]
    short_keys: Mapping[str, tuple[str, ...]]
    """Keys that the header may have at its top level, and where each belongs."""


LANGUAGES = {
    ".sql": Language(
        "processing",
        r"(?:\s|--[^\n]*\n)*+/\*\s*---[ \t]*(?=\n|\w+:)",
        r"---\s*\*/",
        ("source", "properties", "sql"),
        {"reads": ("source", "properties", "table_dependency")},
    ),
    ".py": Language(
        "python",
        r"""(?:\s|\#[^\n]*\n)*+[rR]?(?:"{3}|'{3})\s*---[ \t]*(?=\n|\w+:)""",
        r"""---\s*(?:"{3}|'{3})""",
        ("source", "code"),
        {"reads": ("source", "reads"), "parameters": ("source", "parameters")},
    ),
}
CODE_SUFFIXES = tuple(LANGUAGES)


def is_code(document: Section) -> bool:
    return document.place.file.endswith(CODE_SUFFIXES)


def parse_code(text: str, file: str) -> Section:
    """The header's keys, with the code under `source`."""
    language = LANGUAGES[PurePosixPath(file).suffix]
    header, start = _header(text, file, language)
    code = text[start:].lstrip()
    place = FilePosition(file, text.count("\n", 0, len(text) - len(code)) + 1)
    if language.job_type == "python":
        code = text  # Whole, so that a traceback's lines are the file's.
    document = _holding(language.code_key, Template(code) if "$" in code else code, place)
    document.place = FilePosition(file)
    if isinstance(header.get("job"), str):
        header["job"] = _holding(("type",), header["job"], header.places["job"])
    short_keys = {"description": ("job", "description"), "tags": ("job", "tags"), **language.short_keys}
    for key in header.keys() & short_keys:
        document = overlay(_holding(short_keys[key], header.pop(key), header.places[key]), document)
    if _value_at(header, language.code_key) is not None:
        raise problem_at(header, language.code_key, "The code stands below the header. Remove this key.")
    combined = overlay(document, header)
    combined.place = FilePosition(file)
    return combined


def with_code_defaults(document: Section, default_endpoint: Callable[[], str]) -> Section:
    """Fills in what a code file need not say: it replaces the table that has the file's name."""
    file = PurePosixPath(document.place.file)
    defaults: dict[tuple[str, ...], str] = {("job", "type"): LANGUAGES[file.suffix].job_type}
    for section in ("source", "target"):
        if _value_at(document, (section, "endpoint")) is None:
            try:
                defaults[section, "endpoint"] = default_endpoint()
            except ConfigError as error:
                raise problem_at(document, (), str(error)) from error
    writes_files = _value_at(document, ("target", "properties", "path")) is not None
    if not writes_files:
        defaults["target", "properties", "table"] = file.stem
    operation = _value_at(document, ("target", "operation"))
    if operation is None and _value_at(document, ("target", "primary_key_columns")) is None:
        defaults["target", "operation"] = operation = "overwrite"
    if str(operation).lower() == "overwrite":
        defaults["target", "allow_empty_source"] = "true"
        if not writes_files and _value_at(document, ("target", "truncate_partition_columns")) is None:
            defaults["target", "properties", "overwrite_schema"] = "true"
    for key, value in defaults.items():
        document = overlay(_holding(key, value, document.place), document)
    return document


def _header(text: str, file: str, language: Language) -> tuple[Section, int]:
    """The header's keys, and where the text after it starts."""
    if (opening := re.match(language.opening, text)) is None:
        return Section(FilePosition(file)), 0
    lines_before = opening[0].count("\n")
    if (closing := re.compile(language.closing).search(text, opening.end())) is None:
        where = str(FilePosition(file, lines_before + 1))
        raise ConfigError("The header is never closed.", where=where, cure="End it with --- before its closing mark.")
    # The padding gives each key its line in the file.
    return parse_document("\n" * lines_before + text[opening.end() : closing.start()], file), closing.end()


def _holding(keys: tuple[str, ...], value: Any, place: FilePosition) -> Section:
    section = Section(place)
    section.put(keys[0], _holding(keys[1:], value, place) if keys[1:] else value, place)
    return section


def _value_at(document: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document
