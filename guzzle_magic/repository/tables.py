"""The repository's tables, as `schema.sql` declares them, and their migrations."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

SCHEMA = Path(__file__).with_name("schema.sql").read_text()
MIGRATIONS = [Path(__file__).with_name("to_format_2.sql").read_text()]
"""Script n takes a SQL repository from version n + 1 to n + 2. None may drop history."""
VERSION = len(MIGRATIONS) + 1
VERSIONS = "guzzle_schema_version"


class RepositoryTable(NamedTuple):
    name: str
    types: Mapping[str, str]
    """Each column's SQL type."""
    key: Sequence[str]

    def stored(self, row: Mapping[str, Any]) -> list[Any]:
        """The row's values in column order, with JSON as text."""
        return [json.dumps(row[name]) if type_ == "JSON" else row[name] for name, type_ in self.types.items()]


@cache
def tables() -> dict[str, RepositoryTable]:
    with closing(sqlite3.connect(":memory:")) as parser:
        parser.executescript(SCHEMA)
        found = {}
        for (table,) in parser.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            columns = parser.execute("SELECT name, type, pk FROM pragma_table_info(?)", [table]).fetchall()
            types = {name: type_ for name, type_, _ in columns}
            found[table] = RepositoryTable(table, types, [name for name, _, is_key in columns if is_key])
        return found


def script_from(stored_version: int) -> str:
    """The SQL that brings a repository up to date. Version zero means that there is none yet."""
    changes = MIGRATIONS[stored_version - 1 :] if stored_version else [SCHEMA]
    return "\n".join([*changes, f"INSERT INTO {VERSIONS} VALUES ({VERSION});"])
