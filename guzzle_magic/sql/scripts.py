"""Tells what a script does to tables from its words alone, since it may be in any database's SQL."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.parsing import first_word, split_statements

_WRITTEN = re.compile(
    r"""\b(?: INSERT\s+(?:INTO|OVERWRITE) | MERGE\s+(?:WITH\s+SCHEMA\s+EVOLUTION\s+)?INTO | COPY\s+INTO | DELETE\s+FROM
            | UPDATE | RESTORE | (?:CREATE|REPLACE|DROP|ALTER|TRUNCATE)(?=\s+TABLE) )
        \s+(?:TABLE\s+)?+(?:IF\s+(?:NOT\s+)?EXISTS\s+)?+(?!SET\b)((?:\w+|`[^`]+`)(?:\.(?:\w+|`[^`]+`)){0,2})""",
    re.IGNORECASE | re.VERBOSE,
)
_RESHAPING = re.compile(r"\b(?:CREATE|ALTER|DROP|RESTORE|REPLACE\s+TABLE)\b", re.IGNORECASE)
_REMOVING = re.compile(
    r"\A\s*(?:TRUNCATE|DELETE|DROP|REPLACE)\b|\b(?:INSERT\s+OVERWRITE|CREATE\s+OR\s+REPLACE)\b", re.IGNORECASE
)
_UPKEEP = {"OPTIMIZE", "VACUUM", "ANALYZE", "REFRESH", "COMMENT", "GRANT", "REVOKE", "SET", "USE"}
_MOVING_ROWS = re.compile(r"\b(?:DROP|TRUNCATE|RENAME|SWITCH|DETACH|EXCHANGE|LOCATION)\b", re.IGNORECASE)


def tables_written(script: str) -> list[str]:
    return list({name.replace("`", "").lower(): name for name in _WRITTEN.findall(_code(script))}.values())


def removes_rows(statement: str) -> bool:
    return bool(_REMOVING.search(_code(statement)))


def may_reshape(scripts: Iterable[str], table: str) -> bool:
    """Whether the table may have other columns afterwards."""
    return any(_RESHAPING.search(_code(sql)) and not _is_about_others(sql, table) for sql in _statements(scripts))


def keeps_rows(scripts: Iterable[str], table: str) -> bool:
    """Whether the table surely has the same rows afterwards. A procedure, or a delete that cascades, may take any."""

    def keeps(sql: str) -> bool:
        word = first_word(sql)
        if word in ("INSERT", "UPDATE"):
            return _is_about_others(sql, table) and not removes_rows(sql)
        if word in ("CREATE", "ALTER"):
            return not (removes_rows(sql) or _MOVING_ROWS.search(_code(sql))) or _is_about_others(sql, table)
        return word in _UPKEEP

    return all(map(keeps, _statements(scripts)))


def _is_about_others(statement: str, table: str) -> bool:
    """The table may be spelt in several ways, so its last name alone counts, also as the new name of another."""
    renamed = re.findall(r"\bRENAME\s+TO\s+(\S+)", statement, re.IGNORECASE)
    written = {_last_name(name) for name in (*tables_written(statement), *renamed)}
    is_plain = not re.search(r'["\[]', statement)  # Other databases' quoted names are not read.
    return is_plain and bool(written) and _last_name(table) not in written


def _last_name(table: str) -> str:
    return table.rpartition(".")[2].strip('`"[]').lower()


def _statements(scripts: Iterable[str]) -> Iterator[str]:
    return (statement for script in scripts for statement in split_statements(script))


def _code(sql: str) -> str:
    return "".join(text if kind in ("code", "identifier") else " " for kind, text in regions(sql))
