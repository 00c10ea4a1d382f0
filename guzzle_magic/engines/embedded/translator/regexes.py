"""Java's regular expressions in RE2, which DuckDB runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from string import ascii_letters

from guzzle_magic.errors import UnsupportedSql

_ESCAPE = r"\\(?:[pP]\{\w+\}|u[\da-fA-F]{4}|x[\da-fA-F]{2}|.)"
_TOKEN = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?:?|(?:[*+?]|\{{\d+,?\d*\}})[?+]?|.", re.DOTALL)
_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_POSIX = ("Alpha", "Digit", "Alnum", "Upper", "Lower", "Punct", "Space", "ASCII", "Print", "Cntrl", "XDigit")
_MOST_GROUPS = 8  # DuckDB numbers nine, and our rules add one.
# Java's $ also matches before a last line break. RE2 cannot look ahead, so the break is taken in.
LAST_BREAK = rf"(?:\r\n|[{_LINE_ENDS}])?"


@dataclass(frozen=True)
class Regex:
    source: str
    body: str
    """Without a final `$`."""
    ends_anchored: bool
    is_only_for_testing: bool
    """RE2 agrees with Java on whether it matches, but maybe not on what."""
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
    last_breaks = list(_breaks_before_the_end(tokens, "s" in flags)) if "$" in tokens else []
    if ends_anchored := tokens[-1:] == ["$"]:
        tokens.pop()
    pieces = [_in_re2(token, "s" in flags) for token in tokens]
    is_anchor_misplaced = any(t == "$" and after not in "|)" for t, after in pairwise(tokens))
    splits_a_break = any(taken == {"\r"} for taken, _ in last_breaks)  # Java's $ is never inside \r\n.
    folds_unicode = "i" in flags and re.search(r"[^\0-~]|\\[upPx]", source)
    if None in pieces or is_anchor_misplaced or splits_a_break or folds_unicode:
        raise refusal
    # With every character as x, Python can tell whether the pattern is sound and matches nothing.
    skeleton = "".join(token if token[0] in "()|*+?{^$" else "" if token in (r"\A", r"\z") else "x" for token in tokens)
    try:
        compiled = re.compile(skeleton)
        if "i" in flags:  # RE2's own flag would also take the long s and the kelvin sign for s and k.
            pieces = [_in_both_cases(token, str(piece)) for token, piece in zip(tokens, pieces, strict=True)]
    except re.error as error:
        raise refusal from error
    outermost, repeats_nothing = _without_groups(skeleton)
    may_leave_a_break = any(taken and not is_greedy_run for taken, is_greedy_run in last_breaks)
    return Regex(
        source,
        body="(?s)" * ("s" in flags) + "".join(filter(None, pieces)),
        ends_anchored=ends_anchored,
        is_only_for_testing="$" in tokens or may_leave_a_break or repeats_nothing or compiled.groups > _MOST_GROUPS,
        has_alternatives="|" in outermost,
        groups=compiled.groups,
        may_be_empty=bool(compiled.match("")),
    )


def _without_groups(skeleton: str) -> tuple[str, bool]:
    """The skeleton with a letter for each group, and whether a repeated group may match nothing."""
    repeats_nothing = False
    while group := re.search(r"\((?:\?:)?([^()]*)\)(?=([*+{]?))", skeleton):
        may_be_empty = re.match(group[1].replace("e", "(?:)"), "")
        repeats_nothing |= bool(may_be_empty and group[2])
        skeleton = skeleton[: group.start()] + ("e" if may_be_empty else "x") + skeleton[group.end() :]
    return skeleton, repeats_nothing


def _breaks_before_the_end(tokens: list[str], dot_takes_all: bool) -> Iterator[tuple[set[str], bool]]:
    """For each character that may be a match's last: which of \\r and \\n it takes, and whether it takes them all."""
    for token, after, next_after in zip(tokens, tokens[1:], [*tokens[2:], ""], strict=False):
        is_repeated = after[0] in "*+?{"
        if token[0] in "()|*+?{^$" or (next_after if is_repeated else after) not in (")", "|", "$"):
            continue
        breaks = set() if token == "." and not dot_takes_all else {"\r", "\n"}
        with suppress(re.error):  # Python has no \p.
            breaks = {end for end in breaks if re.match(token, end, re.DOTALL)}
        yield breaks, after in ("*", "+")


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


def _in_both_cases(token: str, piece: str) -> str:
    if token[0] != "[":
        # RE2 would turn a bare [sS] back into its own flag. No text holds the surrogate.
        return rf"[{token}{token.swapcase()}\x{{d800}}]" if token in ascii_letters else piece
    start = "[^" if token.startswith("[^") else "["
    listed = (letter for letter in ascii_letters if bool(re.match(token, letter, re.ASCII)) == (start == "["))
    # As ranges, so that a hyphen after them stays a hyphen.
    added = "".join(f"{letter}-{letter}" for letter in map(str.swapcase, listed))
    return start + added + re.sub(r"^]", r"\\]", piece[len(start) :])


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
