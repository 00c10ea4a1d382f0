"""Splits the line after `%guzzle` into words, and joins words into such a line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from guzzle_magic.errors import UsageError

_QUOTED = r""""([^"]*)"|'([^']*)'"""
_WORD = re.compile(rf"""#.*|(?:[^\s"']|{_QUOTED})+|(?P<unclosed>["'])""", re.DOTALL)
_VARIABLE = re.compile(r"((?:[\w.-]+=)?)\{\{\s*([A-Za-z_]\w*)\s*\}\}")


def split_words(line: str, variables: Mapping[str, Any]) -> list[str]:
    """Splits as a shell would, except that backslashes are kept, for Windows paths and regexes."""
    words = []
    for match in _WORD.finditer(line.strip().removesuffix(";")):
        if match["unclosed"]:
            raise UsageError(
                f"A {match['unclosed']} is never closed.", cure="Close it, or use the other kind around it."
            )
        if variable := _VARIABLE.fullmatch(match[0]):
            if variable[2] not in variables:
                raise UsageError(f"There is no Python variable '{variable[2]}'.", cure="Run the cell that sets it.")
            value = variables[variable[2]]
            words.append(match[0] if _is_frame(value) else f"{variable[1]}{value}")
        elif not match[0].startswith("#"):
            words.append(re.sub(_QUOTED, lambda quoted: quoted[0][1:-1], match[0]))
    return words


def _is_frame(value: object) -> bool:
    """A DataFrame stays as `{{name}}`, for its command to look up."""
    if isinstance(value, str | int):  # Spares importing Arrow.
        return False
    from guzzle_magic.loading.frames import is_frame

    return is_frame(value)


def join_words(words: Iterable[str]) -> str:
    """The line that splits into these words."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./\\*-]*[\w@%+=:,./*-]", word):
        return word
    parts = re.findall(r'"+|[^"]+', word) if "'" in word else [word]
    return "".join(f"'{part}'" if '"' in part else f'"{part}"' for part in parts)
