"""The repository's rows in Delta, through Spark.

Every write is one append to one journal: it is atomic across the repository's tables, and conflicts
with no other writer. A table is the latest revision of each of its keys in that journal.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Boolean, DateTime, Integer, Table, func, select
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import IdentifierPreparer, SQLCompiler

from guzzle_magic.config.rendering import Dialect
from guzzle_magic.repository import tables
from guzzle_magic.repository.backend import Put, Row
from guzzle_magic.repository.records import new_id
from guzzle_magic.repository.spark_schema import JOURNAL_COLUMNS, SparkSchema
from guzzle_magic.sql.quoting import literal, quote


class DeltaDatabase:
    dialect: Dialect = "spark"
    poll_seconds = 10.0

    def __init__(self, schema: SparkSchema) -> None:
        self._schema, self.location = schema, schema.name

    def read(self, query: Any) -> Sequence[Row]:
        sql = str(query.compile(dialect=_Spark(), compile_kwargs={"literal_binds": True}))
        columns = query.selected_columns.items()
        return [
            {name: json.loads(v) if isinstance(c.type, JSON) else v for (name, c), v in zip(columns, row, strict=True)}
            for row in self._schema.run(self._with_tables(sql))
        ]

    def write(self, changes: Sequence[Put]) -> None:
        revision = new_id()
        entries = [_entry(change.table, row) | {"revision": revision} for change in changes for row in change.rows]
        rows = f"inline(from_json({literal(json.dumps(entries))}, 'array<struct<{JOURNAL_COLUMNS}>>'))"
        self._schema.run(f"INSERT INTO {self._schema.journal} SELECT {rows}")

    def ask(self, query: str) -> Sequence[Sequence[Any]]:
        return self._schema.run(self._with_tables(f"SELECT * FROM ({query})"), is_users=True)

    def literal(self, value: str) -> str:
        return literal(value)

    def identifier(self, name: str) -> str:
        return quote(name)

    def json_field(self, column: str, key: str) -> str:
        return f"try_element_at(from_json({column}, 'map<string, string>'), {literal(key)})"

    def stored_version(self) -> int:
        return self.read(select(func.max(tables.schema_version.c.version).label("version")))[0]["version"] or 0

    def upgrade(self, stored_version: int) -> None:
        self.write([Put(tables.schema_version, [{"version": tables.VERSION}])])

    def _with_tables(self, sql: str) -> str:
        used = (table for table in tables.metadata.sorted_tables if re.search(rf"\b{table.name}\b", sql, re.IGNORECASE))
        return f"WITH {', '.join(f'{table.name} AS ({latest_rows(self._schema, table)})' for table in used)} {sql}"


def view_statements(schema: SparkSchema) -> list[str]:
    """Views for users' own queries, under the names that the SQL stores' tables have."""
    return [
        f"CREATE VIEW IF NOT EXISTS {schema.name_of(table.name)} AS {latest_rows(schema, table)}"
        for table in (tables.job_info, tables.job_info_param, tables.batch_info)
    ]


def latest_rows(schema: SparkSchema, table: Table) -> str:
    fields = ", ".join(f"{quote(column.name)} {_spark_type(column.type)}" for column in table.columns)
    return (
        f"SELECT latest.* FROM (SELECT from_json(max_by(content, revision), '{fields}') AS latest"
        f" FROM {schema.journal} WHERE table_name = '{table.name}' GROUP BY row_key)"
    )


def _spark_type(kind: object) -> str:
    names = {Integer: "bigint", DateTime: "timestamp_ntz", Boolean: "boolean"}
    return next((name for known, name in names.items() if isinstance(kind, known)), "string")


def _entry(table: Table, row: Row) -> dict[str, Any]:
    content = {c.name: json.dumps(row[c.name]) if isinstance(c.type, JSON) else row[c.name] for c in table.columns}
    key = json.dumps([row[column.name] for column in table.primary_key])
    return {"table_name": table.name, "row_key": key, "content": json.dumps(content, default=datetime.isoformat)}


class _Compiler(SQLCompiler):
    def render_literal_value(self, value: Any, type_: Any) -> str:
        return literal(value)

    def visit_empty_set_expr(self, element_types: Any, **options: Any) -> str:
        return "NULL"


class _Preparer(IdentifierPreparer):
    def quote(self, ident: str, force: Any = None) -> str:
        return quote(ident)


class _Spark(DefaultDialect):
    statement_compiler = _Compiler
    preparer = _Preparer
    supports_native_boolean = True
