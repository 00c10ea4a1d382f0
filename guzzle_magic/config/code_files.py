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
from guzzle_magic.sql.lexing import masked
from guzzle_magic.sql.temporary_views import leading_view, with_views


@dataclass(frozen=True)
class Language:
    job_type: str
    comment: str
    """This and the next two are patterns. Comments may precede the header."""
    opening: str
    closing: str
    code_key: tuple[str, ...]
    short_keys: Mapping[str, tuple[str, ...]]
    """Keys that the header may have at its top level, and where each belongs."""
    new_header: str
    """What stands around the YAML of a header that is added."""


LANGUAGES = {
    ".sql": Language(
        "processing",
        r"--[^\n]*\n|/\*(?s:.*?)\*/",
        r"/\*\s*---[ \t]*(?=\r?\n|\w+:)",
        r"---\s*\*/",
        ("source", "properties", "sql"),
        {"reads": ("source", "properties", "table_dependency")},
        "/*---\n{}---*/\n",
    ),
    ".py": Language(
        "python",
        r"#[^\n]*\n",
        r"""[rR]?(?:"{3}|'{3})\s*---[ \t]*(?=\r?\n|\w+:)""",
        r"""---\s*(?:"{3}|'{3})""",
        ("source", "code"),
        {"reads": ("source", "reads"), "parameters": ("source", "parameters")},
        '"""---\n{}---"""\n',
    ),
}
CODE_SUFFIXES = tuple(LANGUAGES)
_SHORT_KEYS = {
    "description": ("job", "description"),
    "tags": ("job", "tags"),
    "columns": ("target", "column_descriptions"),
}


def is_code(document: Section) -> bool:
    return document.place.file.endswith(CODE_SUFFIXES)


def parse_code(text: str, file: str) -> Section:
    """The header's keys, with the code under `source`."""
    language = LANGUAGES[PurePosixPath(file).suffix]
    header_text, start = header_of(text, file)
    header, code = parse_document(header_text, file), text[start:].lstrip()
    position = FilePosition(file, text.count("\n", 0, len(text) - len(code)) + 1)
    # Python is kept whole, so that a traceback's lines are the file's.
    value = text if language.job_type == "python" else _query(code, position)
    document = _holding(("job", "type"), language.job_type, FilePosition(file))
    document = overlay(document, _holding(language.code_key, value, position))
    if isinstance(header.get("job"), str):
        header["job"] = _holding(("type",), header["job"], header.places["job"])
    if _value_at(header, language.code_key) is not None:
        raise problem_at(header, language.code_key, "The code stands below the header. Remove this key.")
    short_keys = {**_SHORT_KEYS, **language.short_keys}
    for key in [key for key in short_keys if key in header]:
        document = overlay(document, _holding(short_keys[key], header.pop(key), header.places[key]))
    document = overlay(document, header)
    document.place = FilePosition(file)
    return document


def header_of(text: str, file: str) -> tuple[str, int]:
    """The header's YAML, at the position that it has in the file, and where the text after it starts."""
    language = LANGUAGES[PurePosixPath(file).suffix]
    opening = re.match(rf"(?:\s|(?!{language.opening})(?:{language.comment}))*+{language.opening}", text)
    if opening is None:
        # Taken for a comment, it would turn an append into an overwrite.
        if late := re.search(rf"(?m)^[ \t]*{language.opening}\s*\w+:", text):
            where = str(FilePosition(file, text.count("\n", 0, late.start()) + 1))
            raise ConfigError("The header stands below code.", where=where, cure="Move it to the top of the file.")
        return "", 0
    if (closing := re.compile(language.closing).search(text, opening.end())) is None:
        where = str(FilePosition(file, opening[0].count("\n") + 1))
        raise ConfigError("The header is never closed.", where=where, cure="End it with --- before its closing mark.")
    return re.sub(".", " ", opening[0]) + text[opening.end() : closing.start()], closing.end()


def with_header(text: str, file: str, change: Callable[[str], str]) -> str:
    """The file's text, with its header's YAML changed. A file without a header gets one."""
    language = LANGUAGES[PurePosixPath(file).suffix]
    header, end = header_of(text, file)
    if not end:
        return language.new_header.format(change("")) + text
    start = len(header) - len(header.lstrip())
    if header[:start].rpartition("\n")[2].strip(" ") == text[:start].rpartition("\n")[2].strip(" "):
        start = header.rfind("\n", 0, start) + 1  # The first key has a line of its own, and keeps its indent.
    return text[:start] + change(text[start : len(header)]) + text[len(header) :]


def _query(sql: str, position: FilePosition) -> str:
    views = []
    while (found := leading_view(sql))[0]:
        views.append(found[0])
        sql = found[1]
    sql = sql[: len(masked(sql).rstrip("; \t\r\n"))]  # A filter would wrap its last semicolon in brackets.
    code = masked(with_views(views, sql))
    if "{{" in code or "{%" in code:
        cure = "Name tables directly, write parameters as ${name}, and share expressions as SQL functions."
        raise ConfigError("There is no template language.", where=str(position), cure=cure)
    if not re.match(r"(?i)\s*(?:(?:SELECT|WITH|VALUES|FROM|TABLE)\b|\(|\$\{)", masked(sql)):
        cure = "Write only the SELECT. The job makes the table, and `pre_sql` in its header takes other statements."
        raise ConfigError("The file does not start with a query.", where=str(position), cure=cure)
    sql = with_views(views, sql)
    return Template(sql) if "$" in sql else sql


def with_code_defaults(document: Section, default_endpoint: Callable[[], str]) -> Section:
    """Fills in what a code file need not say: it replaces the table that has the file's name."""
    file = PurePosixPath(document.place.file)
    defaults: dict[tuple[str, ...], str] = {}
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


def _holding(keys: tuple[str, ...], value: Any, place: FilePosition) -> Section:
    section = Section(place)
    section.put(keys[0], _holding(keys[1:], value, place) if keys[1:] else value, place)
    return section


def _value_at(document: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document
