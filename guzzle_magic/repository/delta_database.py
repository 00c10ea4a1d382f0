"""The repository's rows in Delta, through Spark.

Every write is one append to one journal: it is atomic across the repository's tables, and conflicts
with no other writer. A table is the latest revision of each of its keys in that journal.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar

from guzzle_magic.config.rendering import Dialect
from guzzle_magic.repository.backend import Put, Row
from guzzle_magic.repository.records import new_id
from guzzle_magic.repository.spark_schema import JOURNAL_COLUMNS, SparkSchema
from guzzle_magic.repository.tables import VERSION, VERSIONS, RepositoryTable, tables
from guzzle_magic.sql.quoting import literal, quote

_SPARK_TYPES = {"INTEGER": "bigint", "BIGINT": "bigint", "TIMESTAMP": "timestamp_ntz", "BOOLEAN": "boolean"}


class DeltaDatabase:
    dialect: Dialect = "spark"
    poll_seconds = 10.0
    decoders: ClassVar[Mapping[str, Callable[[Any], Any]]] = {"JSON": json.loads}

    def __init__(self, schema: SparkSchema) -> None:
        self._schema, self.location = schema, schema.name

    def read(self, query: str, values: Sequence[object] = ()) -> list[Row]:
        sql = self._tables_of(query) + query.replace("?", "{}").format(*map(literal, values))
        return [row.asDict() for row in self._schema.run(sql)]

    def write(self, changes: Sequence[Put]) -> None:
        revision = new_id()
        entries = [_entry(tables()[put.table], row) | {"revision": revision} for put in changes for row in put.rows]
        rows = f"inline(from_json({literal(json.dumps(entries))}, 'array<struct<{JOURNAL_COLUMNS}>>'))"
        self._schema.run(f"INSERT INTO {self._schema.journal} SELECT {rows}")

    def delete(self, table_names: Sequence[str], id_lists: Sequence[Sequence[int]]) -> None:
        ids = ", ".join(f"'{id_:d}'" for some in id_lists for id_ in some)
        self._schema.run(
            f"DELETE FROM {self._schema.journal} WHERE table_name IN ({', '.join(map(literal, table_names))})"
            f" AND get_json_object(row_key, '$[0]') IN ({ids})"
        )

    def ask(self, query: str) -> Sequence[Sequence[Any]]:
        return self._schema.run(f"{self._tables_of(query)}SELECT * FROM ({query})", is_users=True)

    def literal(self, value: str) -> str:
        return literal(value)

    def identifier(self, name: str) -> str:
        return quote(name)

    def json_field(self, column: str, key: str) -> str:
        return f"try_element_at(from_json({column}, 'map<string, string>'), {literal(key)})"

    def stored_version(self) -> int:
        return self.read(f"SELECT max(version) AS version FROM {VERSIONS}")[0]["version"] or 0

    def upgrade(self, stored_version: int) -> None:
        self.write([Put(VERSIONS, [{"version": VERSION}])])

    def _tables_of(self, query: str) -> str:
        """A WITH clause for the tables that the query names."""
        used = (name for name in tables() if re.search(rf"\b{name}\b", query, re.IGNORECASE))
        return f"WITH {', '.join(f'{name} AS ({_latest_rows(self._schema, name)})' for name in used)} "


def view_statements(schema: SparkSchema) -> list[str]:
    """Views for users' own queries, under the names that the SQL stores' tables have."""
    return [
        f"CREATE VIEW IF NOT EXISTS {schema.name_of(table)} AS {_latest_rows(schema, table)}"
        for table in ("job_info", "job_info_param", "batch_info")
    ]


def _latest_rows(schema: SparkSchema, table: str) -> str:
    types = tables()[table].types
    fields = ", ".join(f"{quote(column)} {_SPARK_TYPES.get(type_, 'string')}" for column, type_ in types.items())
    return (
        f"SELECT latest.* FROM (SELECT from_json(max_by(content, revision), '{fields}') AS latest"
        f" FROM {schema.journal} WHERE table_name = '{table}' GROUP BY row_key)"
    )


def _entry(table: RepositoryTable, row: Row) -> dict[str, Any]:
    content = json.dumps(dict(zip(table.types, table.stored(row), strict=True)), default=datetime.isoformat)
    return {"table_name": table.name, "row_key": json.dumps([row[name] for name in table.key]), "content": content}
