"""A database's table as a Target. The engine works out the changes, and one transaction applies them."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from guzzle_connectors.datastores.database import ledger, narrowing, postgresql
from guzzle_connectors.datastores.database.column_types import column_of, database_type_of
from guzzle_connectors.datastores.database.reading import read_query
from guzzle_connectors.datastores.database.server import Server, reflect, schema_of
from guzzle_magic.errors import DataError, listing
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.plugins.targets import Change, Prepared, Restore, Stamp, TableState, Write
from guzzle_magic.sql.merge import CLAUSE, Counts, Merge
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.reach import KeyRange, Reach
from guzzle_magic.sql.types import TIMESTAMP, Schema, find

FEWEST_COPIED_CHANGES = 200
_ROW_ADDRESSES = {"sqlite": ("_rowid_",), "postgresql": ("tableoid", "ctid")}


class DatabaseTarget:
    partition_by: tuple[str, ...] = ()
    state: TableState | None
    schema: Schema

    def __init__(self, engine: Engine, server: Server, name: TableName) -> None:
        self._engine, self._server, self._name = engine, server, name
        self.name = str(name).lower()
        self._look()

    def define(self, schema: Schema, partition_by: Sequence[str]) -> None:
        if schema[: len(self._stored)] != self._stored:
            what = "A database's table can gain columns, but not lose or retype them."
            raise DataError(what, where=self.name, cure="Change it with ALTER TABLE, or drop it.")
        self.schema = schema

    def rows(self, reach: Reach = ()) -> Relation:
        return self._read({}, reach)

    def prepare(self, change: Change) -> AbstractContextManager[Prepared]:
        """The rows wait in the engine, so that the transaction is as short as it can be."""
        if isinstance(change, Merge):
            return nullcontext(Prepared(partial(self._merge, change)))
        rows = self._engine.stage(change.rows)
        inserted = count_rows(self._engine, rows)
        return nullcontext(Prepared(partial(self._write, replace(change, rows=rows), inserted), lambda: not inserted))

    def landed(self, stamp: Stamp, after_version: int) -> int | None:
        with self._server.connection() as connection:
            return ledger.version_of(connection, self.name, stamp)

    def stamps(self, after_version: int) -> dict[int, Stamp]:
        with self._server.connection() as connection:
            return ledger.stamps(connection, self.name, after_version)

    def restores(self, after_version: int) -> list[Restore]:
        return []

    def tidy(self) -> None:
        """The database looks after its own files."""

    def _write(self, write: Write, inserted: int, stamp: Stamp | None) -> Counts:
        rows, replacing = write.rows, write.replacing
        if replacing not in (None, "true") and self.state:
            merge = Merge.replacing(str(replacing), rows.name, rows.schema)
            return self._merge(replace(merge, unfilled=write.unfilled), stamp)
        with self._committing(stamp) as connection, self._refusing_cascades(connection, bool(replacing)):
            table = self._shaped(connection)
            deleted = connection.execute(table.delete()).rowcount if replacing else 0
            self._insert(connection, table, rows, "true", write.unfilled)
        return Counts(inserted=inserted, deleted=deleted)

    def _merge(self, merge: Merge, stamp: Stamp | None) -> Counts:
        engine, reach = self._engine, [self._listing(key, merge.source) for key in merge.reach]
        with self._committing(stamp) as connection, self._refusing_cascades(connection, merge.on == "false"):
            identity = self._lock(connection)
            carried = {alias: f"{quote(merge.target_alias)}.{alias}" for alias in identity}
            stored = self._read(identity, reach)
            changes = engine.stage(engine.view(merge.changes(stored.name, self.schema, carried), merge.catalog))
            rows_by_clause = dict(fetch(engine, f"SELECT {CLAUSE}, count(*) FROM {changes} GROUP BY 1"))
            table = self._shaped(connection)
            # Inserts come last, so that a unique index never meets a row that is about to go or change.
            for number in sorted(
                rows_by_clause, key=lambda n: ["delete", "update", "insert"].index(merge.clauses[n].action)
            ):
                clause, condition = merge.clauses[number], f"{CLAUSE} = {number}"
                if clause.action == "insert":
                    self._insert(connection, table, changes, condition, merge.unfilled)
                else:
                    self._change(connection, table, changes, condition, identity, list(clause.values))
        return merge.count(rows_by_clause)

    def _look(self) -> None:
        self._table: sa.Table | None = None
        latest, incarnation = TableState("", 0), ""
        if not self._server.is_missing:
            with self._server.connection() as connection:
                self._table, latest = reflect(connection, self._name), ledger.latest(connection, self.name)
                if self._table is not None and self._server.kind == "postgresql":
                    # It changes when someone else drops the table and creates it again.
                    oid = sa.text("SELECT CAST(CAST(:name AS regclass) AS oid)")
                    incarnation = f" {connection.scalar(oid, {'name': self._sql_name(self._table).replace('%%', '%')})}"
        columns = () if self._table is None else self._table.columns
        self.schema = self._stored = tuple(column_of(column, self._server.kind) for column in columns)
        self.state = None if self._table is None else replace(latest, id=latest.id + incarnation)
        self._next_state = TableState(latest.id if self.state else uuid.uuid4().hex, latest.version + 1)

    @contextmanager
    def _refusing_cascades(self, connection: sa.Connection, replaces: bool) -> Iterator[None]:
        """Rows that are deleted only to be written again must not take other tables' rows along."""
        if not replaces or self._table is None or self._server.kind != "postgresql":
            yield
            return
        name = self._sql_name(self._table).replace("%%", "%")
        before = postgresql.changes_to_dependents(connection, name)
        yield
        after = postgresql.changes_to_dependents(connection, name)
        if changed := [table for table, rows in after.items() if rows != before.get(table)]:
            raise DataError(
                f"Replacing its rows would delete or change those of {listing(changed)}, by a foreign key."
                " Nothing was written.",
                where=self.name,
                cure="Use operation: merge. If that is intended, delete those rows in pre_sql.",
            )

    @contextmanager
    def _committing(self, stamp: Stamp | None) -> Iterator[sa.Connection]:
        with self._server.transaction() as connection:
            ledger.claim(connection, self.name, self._next_state, stamp)
            yield connection
        self._look()

    def _lock(self, connection: sa.Connection) -> dict[str, str]:
        """Keeps other writers out, and gives the columns that identify a row until the commit, by alias."""
        if (table := self._table) is None:
            return {}
        kind, keys = self._server.kind, [self._server.quoted(column.name) for column in table.primary_key]
        if kind == "postgresql":
            connection.exec_driver_sql(f"LOCK TABLE {self._sql_name(table)} IN SHARE ROW EXCLUSIVE MODE")
        # SQLite's keys may be NULL, or come back in another spelling.
        has_row_ids = kind == "sqlite" and table.dialect_options["sqlite"]["with_rowid"]
        if not (names := (keys if not has_row_ids else ()) or _ROW_ADDRESSES.get(kind)):
            raise DataError("Rows can be changed only in a table with a primary key.", where=self.name, cure="Add one.")
        return {f"{postgresql.ROW}{number}": name for number, name in enumerate(names)}

    def _listing(self, key: KeyRange, source: str) -> KeyRange:
        """With the source's values, if the database can take that many."""
        name, most = quote(key.column.name), narrowing.most_listed(self._server)
        values = f"SELECT DISTINCT CAST({name} AS string) FROM {source} WHERE {name} IS NOT NULL LIMIT {most + 1}"
        found = [value for (value,) in fetch(self._engine, values)]
        return replace(key, listed=found) if len(found) <= most else key

    def _read(self, identity: Mapping[str, str], reach: Reach) -> Relation:
        """The stored rows in the defined shape. A time without a zone is in the session's."""
        values = [
            f"CAST({quote(c.name) if find(self._stored, c.name) else 'NULL'} AS {c.type}) AS {quote(c.name)}"
            for c in self.schema
        ]
        if self._table is None:
            return self._engine.view(f"SELECT {', '.join(values)} LIMIT 0")
        columns = ", ".join(["stored.*", *(f'{name} AS "{alias}"' for alias, name in identity.items())])
        where = " AND ".join(narrowing.conditions(self._server, self._table, reach)) or "1 = 1"
        sql = f"SELECT {columns} FROM {self._sql_name(self._table)} stored WHERE {where}"
        rows = read_query(self._engine, self._server, sql, self._name, lambda names: names)
        return self._engine.view(f"SELECT {', '.join([*values, *identity])} FROM {rows}")

    def _shaped(self, connection: sa.Connection) -> sa.Table:
        """Creates the table or its new columns. The result has no types, so values reach the driver as they are."""
        table, kind = self._table, self._server.kind
        new = [sa.Column(c.name, database_type_of(c.type, kind)) for c in self.schema[len(self._stored) :]]
        if table is None:
            table = sa.Table(self._name.parts[-1].lower(), sa.MetaData(), *new, schema=schema_of(self._name))
            table.create(connection)
        else:
            for column in new:
                definition = f"{self._server.quoted(column.name)} {column.type.compile(connection.dialect)}"
                statement = f"ALTER TABLE {self._sql_name(table)} ADD {definition}"
                connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return sa.Table(table.name, sa.MetaData(), *(sa.Column(c.name) for c in self.schema), schema=table.schema)

    def _insert(
        self, connection: sa.Connection, table: sa.Table, rows: Relation, condition: str, unfilled: Collection[str]
    ) -> None:
        generated = {
            column.name
            for column in (() if self._table is None else self._table.columns)
            if column.computed is not None or (not column.nullable and (column.server_default or column.primary_key))
        }
        for batch in self._batches(rows, {c.name: c.name for c in self.schema if c.name not in unfilled}, condition):
            # A serial key or the like is left to the database where the source gives none.
            batch = batch.select(
                [n for n in batch.schema.names if n not in generated or batch[n].null_count < len(batch)]
            )
            if self._can_copy(batch):
                postgresql.copy_in(connection, self._server, table, batch)
            else:
                connection.execute(table.insert(), batch.to_pylist())

    def _change(
        self,
        connection: sa.Connection,
        table: sa.Table,
        rows: Relation,
        condition: str,
        identity: Mapping[str, str],
        columns: Sequence[str],
    ) -> None:
        """Updates the columns, or deletes the rows where none is given."""
        aliases = {f"_guzzle_value_{number}": name for number, name in enumerate(columns)}
        statement: Any = (
            table.update().values({name: _parameter(alias) for alias, name in aliases.items()})
            if columns
            else table.delete()
        )
        statement = statement.where(*(sa.literal_column(name) == _parameter(alias) for alias, name in identity.items()))
        for batch in self._batches(rows, aliases | {alias: alias for alias in identity}, condition):
            changed = None
            if self._can_copy(batch) and len(batch) >= FEWEST_COPIED_CHANGES:
                names = {alias: self._server.quoted(name) for alias, name in aliases.items()} | dict(identity)
                changed = postgresql.change_from_copy(connection, self._server, table, names, batch)
            if changed is None:
                changed = connection.execute(statement, batch.to_pylist()).rowcount
            if connection.dialect.supports_sane_multi_rowcount and changed != len(batch):
                what = f"The database changed {changed:,} rows in place of {len(batch):,}. Nothing was written."
                raise DataError(what, where=self.name, cure="Look for other writers, triggers and row security.")

    def _batches(self, rows: Relation, columns: Mapping[str, str], condition: str) -> Iterator[pa.RecordBatch]:
        """`columns` gives the column of the rows for each name in the batches."""
        types = {column.name: column.type for column in rows.schema}

        def sent(name: str) -> str:
            value, type_ = quote(name), types[name]
            if self._server.kind != "postgresql" and type_ == TIMESTAMP:
                value = f"CAST({value} AS timestamp_ntz)"
            if self._server.kind == "sqlite" and (type_.is_temporal or type_.is_decimal):
                return f"CAST({value} AS string)"
            return f"to_json({value})" if type_.is_nested else value

        values = ", ".join(f"{sent(name)} AS {quote(alias)}" for alias, name in columns.items())
        return filter(len, self._engine.batches(self._engine.view(f"SELECT {values} FROM {rows} WHERE {condition}")))

    def _can_copy(self, batch: pa.RecordBatch) -> bool:
        return self._server.is_psycopg and pa.binary() not in batch.schema.types

    def _sql_name(self, table: sa.Table) -> str:
        return self._server.dialect.identifier_preparer.format_table(table)


def _parameter(name: str) -> Any:
    return sa.bindparam(name, type_=sa.types.NullType())
