"""Lines of text, whole or cut up by a regular expression or a grok pattern."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from guzzle_connectors.formats.grok import as_regex
from guzzle_connectors.formats.text import empty_as_null, matching_lines, read_lines
from guzzle_magic.config.model import AnyCase, KeyPath, Model
from guzzle_magic.plugins.formats import Batch, Expectations, Format, OpenedFile, SourceFile
from guzzle_magic.sql.types import STRING, Column

_GROUP_OR_LITERAL = re.compile(
    r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|(?P<group>\((?!\?)|\(\?P?<(?P<name>[^=!>][^>]*)>)"
)


@dataclass(frozen=True)
class _Expression:
    regex: str
    """With one group for each column, and no others."""
    names: list[str]


class Parser(Model):
    type: Annotated[Literal["regex", "grok"], AnyCase] = Field("regex", description="The pattern's language.")
    pattern: str = Field(description="Its named groups are the columns; without any, its groups are col1, col2...")
    definitions: dict[str, str] = Field({}, description="Further grok patterns, by name.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        import pyarrow as pa
        import pyarrow.compute as pc

        if "${" in self.pattern:
            return
        try:
            if not (expression := self.expression()).names:
                yield ("pattern",), "It names no column. Use (?<name>...), or %{WORD:name} in grok."
            pc.extract_regex(pa.nulls(1, pa.string()), expression.regex)
        except pa.ArrowInvalid as error:
            yield ("pattern",), f"{error}. Patterns are RE2's, which has no look-around or back-references."
        except ValueError as error:
            yield ("pattern",), str(error)

    def expression(self) -> _Expression:
        regex = as_regex(self.pattern, self.definitions) if self.type == "grok" else self.pattern
        has_names = self.type == "grok" or any(token["name"] for token in _GROUP_OR_LITERAL.finditer(regex))
        names: list[str] = []

        def numbered(token: re.Match[str]) -> str:
            if not token["group"]:
                return token[0]
            if has_names and not token["name"]:
                return "(?:"
            names.append(token["name"] or f"col{len(names) + 1}")
            return f"(?P<g{len(names)}>"

        return _Expression(_GROUP_OR_LITERAL.sub(numbered, regex), names)


class PatternedText(Format):
    """One row per line. A line that misses the pattern is an invalid row."""

    parser: Parser | None = Field(None, description="Without one, each line is the column `raw`.")
    contains_header: bool = Field(False, description="The first line holds no data.")
    skip_lines: int = Field(0, ge=0, description="Lines above the header, or above the data.")

    def header_lines(self, file: SourceFile, expected: Expectations) -> int:
        return self.skip_lines + self.contains_header

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        expression = self.parser.expression() if self.parser else None
        schema = tuple(Column(name, STRING) for name in (expression.names if expression else ["raw"]))
        return OpenedFile(file, schema, partial(self._batches, file, expected.charset, expression))

    def _batches(self, file: SourceFile, charset: str, expression: _Expression | None) -> Iterator[Batch]:
        import pyarrow.compute as pc

        for lines, numbers in read_lines(file, charset, self.skip_lines + self.contains_header):
            if expression is None:
                yield Batch([lines], numbers, file_bytes=lines.nbytes)
                continue
            groups = pc.extract_regex(lines, expression.regex)
            if groups.null_count:  # Spaces at a line's end cannot be seen, so they should not make it miss.
                groups = pc.coalesce(groups, pc.extract_regex(pc.ascii_rtrim_whitespace(lines), expression.regex))
            _, numbers, malformed = matching_lines(lines, numbers, groups.is_valid(), "the line misses the pattern")
            columns = list(map(empty_as_null, groups.drop_null().flatten()))
            yield Batch(columns, numbers, malformed, lines.nbytes)
