"""A rule's `$` expressions. A value taken from a file's name is escaped for wherever it is put."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from guzzle_magic.errors import DataError
from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.quoting import escape
from guzzle_magic.tail.rules import Rule

_MOD = re.compile(r"\$Mod\(([1-9]\d*)\)")
_PLAIN = re.compile(r"\w+|-?\d+(\.\d+)?")
_FNV_OFFSET, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


@dataclass(frozen=True)
class RuleVariables:
    values: Mapping[str, str]
    trusted: frozenset[str] = frozenset()
    """The names whose values the rule's author wrote, and which may therefore be SQL."""
    url: str = field(default="", compare=False)
    """What `$Mod` hashes."""

    @classmethod
    def of_file(cls, rule: Rule, url: str, path: str, modified_ns: int, group: str = "") -> RuleVariables:
        found = re.search(rule.dest.pattern, path)
        return cls._of(rule, found.groups("") if found else (), url, modified_ns, group)

    @classmethod
    def example(cls, rule: Rule) -> RuleVariables:
        """Stand-ins, with which a rule is checked before there is any file."""
        groups = ("x",) * re.compile(rule.dest.pattern).groups
        return cls._of(rule, groups, "", 0).with_names(EventID="x", ProjectID="x", DestTable="x.x")

    @classmethod
    def _of(cls, rule: Rule, groups: tuple[str, ...], url: str, modified_ns: int, group: str = "") -> RuleVariables:
        moment = time.gmtime(modified_ns // 10**9)
        values = {str(number): group for number, group in enumerate(groups, 1)}
        values |= {"Date": time.strftime("%Y%m%d", moment), "Hour": f"{moment.tm_hour:02}"}
        if rule.group:  # A file has its group only once it is about to be loaded.
            values["GroupID"] = group or "0"
        from_file = cls(values, url=url)
        parameters = {one.name: from_file.in_text(one.expression) for one in rule.dest.parameters}
        constants = frozenset(one.name for one in rule.dest.parameters if "$" not in one.expression)
        return cls(parameters | values, constants, url)

    def with_names(self, **names: str) -> RuleVariables:
        """Adds names of tables, projects and events, which have been checked."""
        return RuleVariables({**self.values, **names}, self.trusted | names.keys(), self.url)

    def with_values(self, **values: str) -> RuleVariables:
        return RuleVariables({**self.values, **values}, self.trusted - values.keys(), self.url)

    def in_text(self, text: str) -> str:
        return self._expand(text, lambda value: value)

    def in_sql(self, sql: str) -> str:
        return "".join(
            part if kind == "comment" else self._expand(part, _as_literal if part[:1] in "'\"" else _as_name)
            for kind, part in regions(sql)
        )

    def in_url(self, url: str) -> str:
        return self._expand(url, lambda value: quote(value, safe=""))

    def in_json(self, text: str) -> str:
        return self._expand(text, lambda value: json.dumps(value)[1:-1])

    def in_path(self, path: str) -> str:
        return self._expand(path, _as_folders)

    def in_data(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self.in_data(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.in_data(value) for value in data]
        return self.in_text(data) if isinstance(data, str) else data

    def _expand(self, text: str, guard: Callable[[str], str]) -> str:
        if "$" not in text:
            return text

        def value_of(reference: re.Match[str]) -> str:
            name = reference[1] or reference[2]
            return self.values[name] if name in self.trusted else guard(self.values[name])

        text = _MOD.sub(lambda call: str(abs(_fnv1(self.url)) % int(call[1])), text)
        # The longest name wins, so `$Date_old` is $Date and a suffix, and `$10` is the tenth group if there is one.
        names = "|".join(sorted(self.values, key=len, reverse=True))
        return re.sub(rf"\$(?:\{{({names})\}}|(?!\d{{4}})({names}))", value_of, text)


def _as_literal(value: str) -> str:
    return escape(value).replace("\n", "\\n").replace("\r", "\\r")


def _as_name(value: str) -> str:
    if not _PLAIN.fullmatch(value):
        raise DataError(f"'{value}' is neither a name nor a number.", cure="In SQL, put its $ expression in quotes.")
    return value


def _as_folders(value: str) -> str:
    if ".." in value.split("/"):
        raise DataError(f"'{value}' would lead out of the folder that the rule names.")
    return value


def _fnv1(text: str) -> int:
    """As a signed 64-bit number."""
    digest = _FNV_OFFSET
    for byte in text.encode():
        digest = (digest * _FNV_PRIME % 2**64) ^ byte
    return digest - 2**64 * (digest >> 63)
