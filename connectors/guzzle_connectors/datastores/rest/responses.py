"""One answer of a web service: its records, the values beside them, and whether it is an error page."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from guzzle_connectors.datastores.rest.client import HttpPage
from guzzle_connectors.formats.json import Json
from guzzle_magic.config.secret_fields import shown_url
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import SourceFile, path_steps
from guzzle_magic.plugins.web import HEADER_PREFIX, Download

ABSENT: Any = object()
_FALSE = ("", "0", "false", "no", "none", "null")
_TWO_WORDS = re.compile(r"[^\W\d]{2} [^\W\d]{2}")
_HTML = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
# Every answer has dozens of headers, so unlike the values in its body, not all of them can count.
_PAGING_HEADER = re.compile(r"(?i)(^|-)(next|total)(?!js)|page|paging|pagination|cursor|continuation|offset|has-?more")
_FILTER = re.compile(r"""\[\??\(?(?:@\.)?(\w+) *==? *['"]?([\w:-]+)['"]?\)?\]""")
_CONTENT_RANGE = re.compile(r"(\d+)/(\d+|\*)$")


class ParsedPage:
    def __init__(self, page: HttpPage, download: Download, previous: ParsedPage | None = None) -> None:
        self.page, self._download = page, download
        self.where = shown_url(page.url)
        self._root = path_steps(getattr(download.format, "root_path", None) or "")
        self._earlier_values: dict[str, Any] | None = previous.metadata if previous else None
        self._follows_a_lone_object: bool = bool(previous and previous.is_lone_object)

    @property
    def file(self) -> SourceFile:
        content = self.page.content
        return SourceFile(self.where, self.where, len(content), 0, partial(pa.BufferReader, content))

    @cached_property
    def _document(self) -> Any:
        try:
            return json.loads(self.page.content.decode(self._download.expected.charset, "replace").lstrip("\ufeff"))
        except (ValueError, RecursionError):
            return ABSENT  # JSON lines, or a mistake that the format reports.

    @cached_property
    def is_lone_object(self) -> bool:
        """Whether the whole answer would be one record."""
        is_json_lines = getattr(self._download.format, "multiline", None) is False
        return not (self._root or is_json_lines or self._is_bare_list) and isinstance(self._document, dict)

    @property
    def _is_bare_list(self) -> bool:
        """Whether the answer is a JSON array. It then has no paging values, and need not be parsed here."""
        return not self._root and self.page.content[:100].lstrip().startswith(b"[")

    def value(self, path: str | None) -> Any:
        if not path:
            return ABSENT
        if path.startswith(HEADER_PREFIX):
            return self.page.response.headers.get(path.removeprefix(HEADER_PREFIX).strip(), ABSENT)
        if isinstance(self._document, dict) and path in self._document:  # As @odata.nextLink is, in spite of its dot.
            return self._document[path]
        return _value_at(self._document, _steps(path))

    def has_list_for(self, path: str | None) -> bool:
        """Whether a path such as `links[rel=next].href` is right as far as its list."""
        found = _FILTER.search(path or "")
        return bool(path and found and isinstance(self.value(path[: found.start()]), list))

    def flag(self, path: str | None) -> bool | None:
        value = self.value(path)
        return None if value in (ABSENT, None) else is_given(value)

    def number(self, path: str | None) -> int | None:
        if (value := self.value(path)) in (ABSENT, None):
            return None
        # A Content-Range header ends in the total: 0-24/3573.
        if not (digits := re.fullmatch(r"(?:.*/)?(\d+)(?:\.0)?", str(value).strip())):
            raise DataError(f"'{path}' is {str(value)[:80]}, which is not a count.", where=self.where)
        return int(digits[1])

    def is_in_a_record(self, path: str | None) -> bool:
        """Whether the path points into a record, as `data[-1].id` does."""
        steps, depth = path_steps(path or ""), len(self._root)
        return len(steps) > depth and steps[:depth] == self._root and _index(steps[depth]) is not None

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The answer's values other than its records, such as cursors and totals, by path. Empty ones are left out."""
        headers = self.page.response.headers
        values = {f"{HEADER_PREFIX}{name}": text for name, text in headers.items() if _PAGING_HEADER.search(name)}
        if (part := _CONTENT_RANGE.search(headers.get("Content-Range", ""))) and part[2] != str(int(part[1]) + 1):
            values[f"{HEADER_PREFIX}Content-Range"] = headers["Content-Range"]
        if self._root or self.is_lone_object:
            values |= dict(_leaves(self._document, self._root))
        if row_tag := getattr(self._download.format, "row_tag", None):
            values |= _outside_rows(self.page.content, row_tag)
        return {path: value for path, value in values.items() if value not in (ABSENT, None, "", [], {})}

    @cached_property
    def records(self) -> list[str]:
        """Each as JSON text. Raises for an error page."""
        assert isinstance(self._download.format, Json)
        self._refuse_reported_error()
        if self._root and _value_at(self._document, self._root) in (ABSENT, None) and self._document is not ABSENT:
            self._refuse_unless_an_empty_page()
            return []
        found = self._download.format.records(self.file, self._download.expected)
        texts = [line for chunk in found for text in chunk["text"].to_pylist() if (line := text.strip())]
        if texts and not found.is_document and not texts[0].startswith("{"):
            what = f"The answer is not JSON: {texts[0][:80]}"
            raise DataError(what, where=self.where, cure="Check the uri, the credentials and `format`.")
        if not texts:
            self._refuse_new_message()
        return texts

    def refuse_page_in_another_format(self) -> None:
        """For a format other than JSON, which would take the lines of an error page for rows."""
        content = self.page.content
        is_json_object = content[:100].lstrip().startswith(b"{") and isinstance(self._document, dict)
        if not self._knows_errors and (is_json_object or _HTML.match(content)):
            raise self._error_page("The answer is not in the job's format")

    @property
    def _knows_errors(self) -> bool:
        """Once the job says where errors are, nothing else is taken for one."""
        return "error_path" in self._download.request.model_fields_set

    def _refuse_reported_error(self) -> None:
        request = self._download.request
        for path in () if self._is_bare_list and not self._knows_errors else request.error_path:
            error = self.value(path)
            code = error.get("code", error) if isinstance(error, dict) else error
            if is_given(code) and str(code).lower() not in ("ok", "success"):
                raise self._error_page(f"The service answered with an error in '{path}'", str(error)[:300])
        is_expected = request.paging.type == "none" or self._follows_a_lone_object
        if self.is_lone_object and not is_expected and self.value(request.paging.next_path) is ABSENT:
            raise DataError(
                f"The answer is one object, not a list of records: {self.page.start}",
                where=self.where,
                cure="If its records are inside it, set root_path in format_properties. If it is the only record,"
                " set `paging: none`.",
            )

    def _refuse_unless_an_empty_page(self) -> None:
        """Many services leave an empty list out. An error page holds something that the other pages do not."""
        paging = self._download.request.paging
        known = [path_steps(path) for path in (*(self._earlier_values or ()), *paging.paths)]
        news = [value for path, value in self.metadata.items() if path_steps(path) not in known]
        holds_a_list = any(isinstance(value, list) for value in news)
        if holds_a_list or (not self._knows_errors and any(value is False or value != 0 for value in news)):
            root_path = getattr(self._download.format, "root_path", "")
            raise self._error_page(f"The answer has nothing at the root_path '{root_path}'")
        self._refuse_new_message()

    def _refuse_new_message(self) -> None:
        """An empty page that says something new, such as "Slow down", would pass for the last page."""
        if self._earlier_values is not None and not self._knows_errors:
            for path, value in self.metadata.items():
                if isinstance(value, str) and _TWO_WORDS.search(value) and value != self._earlier_values.get(path):
                    raise self._error_page(f"The answer has a message in '{path}', and no records")

    def _error_page(self, what: str, shown: str = "") -> DataError:
        cure = "Nothing was loaded. If that is no error, set `error_path` to where errors are, or to []."
        return DataError(f"{what}: {shown or self.page.start}", where=self.where, cure=cure)


def is_given(value: Any) -> bool:
    """False for each way of writing "none", also as text, which is all that a header can hold."""
    return value is not ABSENT and bool(value) and str(value).strip().lower() not in _FALSE


def _steps(path: str) -> list[str | int]:
    """`[rel=next]` picks from a list by a value. JSONPath writes it as [?(@.rel == 'next')]."""
    return path_steps(_FILTER.sub(r"[\1=\2]", path))


def _value_at(value: Any, steps: Sequence[str | int]) -> Any:
    try:
        for step in steps:
            if isinstance(value, list) and "=" in str(step):
                key, _, wanted = str(step).partition("=")
                value = next((item for item in value if str(_value_at(item, [key])) == wanted), ABSENT)
            else:
                value = ABSENT if isinstance(value, str) else value[_index(step) if isinstance(value, list) else step]
    except (LookupError, TypeError):
        return ABSENT
    return value


def _index(step: str | int) -> int | None:
    """JSONPath also writes the last element as [-1:]."""
    found = re.fullmatch(r"(-?\d+):?", str(step))
    return int(found[1]) if found else None


def _leaves(value: Any, skipped: Sequence[str | int] | None, path: str = "") -> Iterator[tuple[str, Any]]:
    """By path, all but what is at the `skipped` steps. A list is one value, unless those steps lead through it."""
    children: list[tuple[str | int, str, Any]]
    if isinstance(value, dict):
        children = [(key, f".{key if key.isidentifier() else json.dumps(key)}", inner) for key, inner in value.items()]
    elif isinstance(value, list) and skipped:
        children = [(index, f"[{index}]", inner) for index, inner in enumerate(value)]
    else:
        yield path.removeprefix("."), value
        return
    for step, text, inner in children:
        rest = skipped[1:] if skipped and skipped[0] == step else None
        if rest != []:
            yield from _leaves(inner, rest, path + text)


def _outside_rows(content: bytes, row_tag: str) -> dict[str, str]:
    """The texts and attributes of an XML answer that belong to no row."""
    values: dict[str, str] = {}
    try:
        elements = [ElementTree.fromstring(content)]
    except (ElementTree.ParseError, ValueError):
        return values
    for element in elements:
        if (name := element.tag.rpartition("}")[2]) != row_tag.rpartition(":")[2]:
            values |= {f"{name}.{key}": text for key, text in element.attrib.items() if not key.startswith("{")}
            values[name] = (element.text or "").strip()
            elements += element
    return values
