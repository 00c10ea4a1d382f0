"""Writes YAML. PyYAML's dumper takes seconds on a long table list, and escapes SQL that has a tab in it."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

WIDEST_FLOW = 100
_SYNTAX = re.compile(r"""^([ ,\[\]{}#&*!|>'"%@`]|[-?:]( |$)|---|\.\.\.|(~|null|<<)?$)|: | #|[: ]$""")
_SYNTAX_IN_FLOW = re.compile(r"[,\[\]{}?:]")
# Only words go unquoted, so that no reader, of YAML 1.1 or 1.2, can take text for a number or a date.
_WORD = re.compile(r"(?!_*\d)[\w$/][\w${}./-]*(?::/[\w./-]+)?")
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"}


def as_yaml(value: Any, *, flow: bool = False) -> str:
    """In the style of the manual's examples, for our own reader, which takes every scalar as text."""
    return f"{_in_flow(value)}\n" if flow else _YamlWriter(is_portable=False).written(value)


def as_portable_yaml(value: Any) -> str:
    """One value to a line, and quoted so that any program's reader finds the same types."""
    return _YamlWriter(is_portable=True).written(value)


def fits_a_line(value: Any) -> bool:
    return len(text := repr(value)) <= WIDEST_FLOW and "\\n" not in text


class _YamlWriter:
    def __init__(self, *, is_portable: bool) -> None:
        self._is_portable = is_portable
        self._lines: list[str] = []

    def written(self, value: Any) -> str:
        self._add(value, "", "")
        return "\n".join(self._lines) + "\n"

    def _add(self, value: Any, lead: str, indent: str, *, is_under_key: bool = False) -> None:
        """`lead` starts the value's first line, and `indent` its others."""
        lines, is_portable = self._lines, self._is_portable
        if isinstance(value, str):
            if "\n" in value and _suits_a_block(value):
                lines.append(f"{lead}|" if value.endswith("\n") else f"{lead}|-")
                lines += (line and f"{indent or '  '}{line}" for line in value.splitlines())
            else:
                lines.append(lead + _scalar(value, is_portable))
            return
        if not (value and isinstance(value, dict | list)) or (not is_portable and _is_short_list_of_words(value)):
            lines.append(lead + _in_flow(value))
            return
        if is_under_key:
            lines.append(lead[:-1])
            lead = indent
        if isinstance(value, dict):
            for key, item in value.items():
                if type(item) is str and "\n" not in item:  # Nearly every line of a bundle, so spared the call.
                    lines.append(f"{lead}{_scalar(key, is_portable)}: {_scalar(item, is_portable)}")
                else:
                    self._add(item, f"{lead}{_scalar(key, is_portable)}: ", f"{indent}  ", is_under_key=True)
                lead = indent
        else:
            for item in value:
                if not is_portable and not isinstance(item, str) and fits_a_line(item):
                    lines.append(f"{lead}- {_in_flow(item)}")
                else:
                    self._add(item, f"{lead}- ", f"{indent}  ")
                lead = indent


def _is_short_list_of_words(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(v, str) and " " not in v for v in value) and fits_a_line(value)


def _suits_a_block(text: str) -> bool:
    return text.removesuffix("\n") == text.strip() != "" and re.sub("[\n\t]", "", text).isprintable()


def _in_flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_in_flow(key)}: {_in_flow(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_in_flow, value))}]"
    if isinstance(value, str):
        return _quoted(value) if _SYNTAX_IN_FLOW.search(value) else _scalar(value, False)
    return json.dumps(value)


@lru_cache(maxsize=1024)
def _scalar(text: str, is_portable: bool) -> str:
    if is_portable:
        return text if _WORD.fullmatch(text) and text.lower() not in _KEYWORDS else _escaped(text)
    return text if text.isprintable() and not _SYNTAX.search(text) else _quoted(text)


def _quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''")) if text.isprintable() else _escaped(text)


def _escaped(text: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"{}"'.format("".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in escaped))
