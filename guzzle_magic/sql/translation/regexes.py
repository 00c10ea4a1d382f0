"""Java's regular expressions in RE2, which DuckDB runs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from guzzle_magic.errors import UnsupportedSql

_ESCAPE = r"\\(?:[pP]\{\w+\}|u[\da-fA-F]{4}|x[\da-fA-F]{2}|.)"
_TOKEN = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?:?|(?:[*+?]|\{{\d+,?\d*\}})[?+]?|.", re.DOTALL)
_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_POSIX = ("Alpha", "Digit", "Alnum", "Upper", "Lower", "Punct", "Space", "ASCII", "Print", "Cntrl", "XDigit")
# Java's $ also matches before a last line break. RE2 cannot look ahead, so the break is taken in.
LAST_BREAK = rf"(?:\r\n|[{_LINE_ENDS}])?"


@dataclass(frozen=True)
class Regex:
    source: str
    body: str
    """Without a final `$`."""
    ends_anchored: bool
    has_inner_anchor: bool
    has_alternatives: bool
    groups: int
    may_be_empty: bool

    @property
    def for_testing(self) -> str:
        return rf"{self.body}{LAST_BREAK}\z" if self.ends_anchored else self.body

    def unsupported(self) -> UnsupportedSql:
        return UnsupportedSql(f"the regular expression '{self.source}' in this function")


@lru_cache(maxsize=256)
def java_regex(source: str) -> Regex:
    refusal = UnsupportedSql(f"the regular expression '{source}'")
    flags = match[0] if (match := re.match(r"\(\?[is]+\)", source)) else ""
    tokens = _TOKEN.findall(source[len(flags) :])
    if ends_anchored := tokens[-1:] == ["$"]:
        tokens.pop()
    pieces = [_in_re2(token, "s" in flags) for token in tokens]
    is_anchor_misplaced = any(t == "$" and after not in "|)" for t, after in pairwise(tokens))
    if None in pieces or is_anchor_misplaced or ("i" in flags and re.search(r"[^\0-~]|\\[upPx]", source)):
        raise refusal
    # With every character as x, Python can tell whether the pattern is sound and matches nothing.
    skeleton = "".join(token if token[0] in "()|*+?{^$" else "" if token in (r"\A", r"\z") else "x" for token in tokens)
    try:
        compiled = re.compile(skeleton)
    except re.error:
        raise refusal from None
    while (outer := re.sub(r"\([^()]*\)", "", skeleton)) != skeleton:
        skeleton = outer
    body = flags + "".join(filter(None, pieces))
    return Regex(source, body, ends_anchored, "$" in tokens, "|" in skeleton, compiled.groups, bool(compiled.match("")))


def _in_re2(token: str, dot_takes_all: bool) -> str | None:
    if token in ("(?", "[", "{", "\\") or (token[0] in "*+?{" and token[1:].endswith("+")):
        return None  # Look-around, named groups, possessive quantifiers and mistakes.
    if token == ".":
        return token if dot_takes_all else f"[^{_LINE_ENDS}]"
    if token == "$":
        return rf"{LAST_BREAK}\z"
    if token in (r"\A", r"\z"):
        return token
    if token[0] == "\\":
        return (inside := _in_class(token)) and f"[{inside}]"
    if token[0] != "[":
        return token
    parts = re.findall(f"{_ESCAPE}|&&|.", token[1:-1], re.DOTALL)
    members = [_in_class(part) if part[0] == "\\" else None if part in ("[", "&&") else part for part in parts]
    return None if None in members else f"[{''.join(filter(None, members))}]"


def _in_class(escape: str) -> str | None:
    letter, rest = escape[1], escape[2:]
    if letter in "sS":
        return "[:space:]" if letter == "s" else "[:^space:]"
    if letter in "pP" and rest[1:-1] in _POSIX:
        return f"[:{'^' * (letter == 'P')}{rest[1:-1].lower()}:]"
    if letter in "pP" and re.fullmatch(r"\{[LMNPSZ][a-z]?\}", rest):
        return escape
    if letter in "ux" and rest and not 0xD800 <= int(rest, 16) <= 0xDFFF:
        return rf"\x{{{rest}}}"
    if letter in "dDwWtnrf":
        return escape
    return None if letter.isalnum() else rf"\x{{{ord(letter):x}}}"
