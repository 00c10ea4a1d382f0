"""Tells what a script does to tables from its words alone, since it may be in any database's SQL."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.parsing import first_word, split_statements

_WRITTEN = re.compile(
    r"""\b(?: INSERT\s+(?:INTO|OVERWRITE) | MERGE\s+(?:WITH\s+SCHEMA\s+EVOLUTION\s+)?INTO | COPY\s+INTO | DELETE\s+FROM
            | UPDATE | RESTORE | (?:CREATE|REPLACE|DROP|ALTER|TRUNCATE)(?=\s+TABLE) )
        \s+(?:TABLE\s+)?+(?:IF\s+(?:NOT\s+)?EXISTS\s+)?+(?:ONLY\s+)?+(?!SET\b)((?:\w+|`[^`]+`)(?:\.(?:\w+|`[^`]+`)){0,2})""",
    re.IGNORECASE | re.VERBOSE,
)
_MAINTAINED = re.compile(
    r"""\b(?: OPTIMIZE | VACUUM | TRUNCATE | (?:REPLACE|CREATE|DROP|ALTER)\s+VIEW )
        \s+(?:TABLE\s+)?+(?:IF\s+(?:NOT\s+)?EXISTS\s+)?+((?:\w+|`[^`]+`)(?:\.(?:\w+|`[^`]+`)){0,2})""",
    re.IGNORECASE | re.VERBOSE,
)
_RESHAPING = re.compile(r"\b(?:CREATE|ALTER|DROP|RESTORE|REPLACE\s+TABLE)\b", re.IGNORECASE)
_REMOVING = re.compile(
    r"\A\s*(?:TRUNCATE|DELETE|DROP|REPLACE)\b|\b(?:INSERT\s+OVERWRITE|CREATE\s+OR\s+REPLACE)\b", re.IGNORECASE
)


def tables_written(script: str) -> list[str]:
    return list({name.replace("`", "").lower(): name for name in _WRITTEN.findall(_code(script))}.values())


def tables_touched(script: str) -> list[str]:
    """Also views, and tables whose files it rewrites or deletes though their rows stay the same."""
    return [*tables_written(script), *_MAINTAINED.findall(_code(script))]


def changes_rows(script: str) -> bool:
    """Whether it is one INSERT, UPDATE, DELETE or MERGE."""
    return first_word(script) in ("INSERT", "UPDATE", "DELETE", "MERGE") and len(split_statements(script)) == 1


def removes_rows(statement: str) -> bool:
    return bool(_REMOVING.search(_code(statement)))


def may_reshape(scripts: Iterable[str], table: str) -> bool:
    """Whether the table may have other columns afterwards."""
    return any(
        _RESHAPING.search(sql if first_word(sql) in ("DO", "EXEC", "EXECUTE") else _code(sql))
        and not _defines_others(sql, table)
        for sql in _statements(scripts)
    )


def _defines_others(statement: str, table: str) -> bool:
    """The table may be spelt in several ways, so its last name alone counts. CREATE only reads any further tables."""
    written = tables_written(statement)
    searched = " ".join(written) if first_word(statement) == "CREATE" else statement
    return bool(written) and not re.search(rf"(?<!\w){re.escape(bare_name(table))}(?!\w)", searched, re.IGNORECASE)


def bare_name(table: str) -> str:
    """A table's name in lower case, without its database or quotes."""
    return table.rpartition(".")[2].strip('`"[]').lower()


def _statements(scripts: Iterable[str]) -> Iterator[str]:
    return (statement for script in scripts for statement in split_statements(script))


def _code(sql: str) -> str:
    return "".join(text if kind in ("code", "identifier") else " " for kind, text in regions(sql))
