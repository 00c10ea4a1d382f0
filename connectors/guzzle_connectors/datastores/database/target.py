"""A database's table as a Target. The engine works out the changes, and one transaction applies them."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from datetime import date
from functools import partial

import sqlalchemy as sa

from guzzle_connectors.datastores.database import ledger
from guzzle_connectors.datastores.database.catalog import DatabaseCatalog
from guzzle_connectors.datastores.database.query_reader import read_query
from guzzle_connectors.datastores.database.row_writer import RowWriter
from guzzle_connectors.datastores.database.server import DatabaseServer
from guzzle_connectors.datastores.database.vendors.base import ROW_KEY, Vendor, run
from guzzle_magic.errors import DataError, listing
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.plugins.targets import Change, Prepared, Restore, Stamp, TableState, Write
from guzzle_magic.sql.key_ranges import KeyRange, KeyRanges
from guzzle_magic.sql.merge import CLAUSE, Counts, Merge
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import any_of, quote
from guzzle_magic.sql.types import DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Column, Schema, find

_IDENTITY = "_guzzle_identity_"


class DatabaseTarget:
    partition_by: tuple[str, ...] = ()
    state: TableState | None
    schema: Schema

    def __init__(self, engine: Engine, server: DatabaseServer, name: TableName) -> None:
        self._engine, self._server, self._vendor, self._name = engine, server, server.vendor, name
        self.name = str(name).lower()
        self._reflect()

    def define(self, schema: Schema, partition_by: Sequence[str]) -> None:
        if schema[: len(self._stored)] != self._stored:
            what = "A database's table can gain columns, but not lose or retype them."
            raise DataError(what, where=self.name, cure="Change it with ALTER TABLE, or drop it.")
        self.schema = schema

    def rows(self, key_ranges: KeyRanges = ()) -> Relation:
        return self._read({}, key_ranges)

    def count_rows(self) -> int:
        with self._server.connection() as connection:
            return int(run(connection, f"SELECT count(*) FROM {self._vendor.table_sql(self._name)}").scalar_one())

    def prepare(self, change: Change) -> AbstractContextManager[Prepared]:
        """The rows wait in the engine, so that the transaction is as short as it can be."""
        if self._table is not None:
            self._vendor.refuse_unsafe(self._table)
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
            writer = self._writer(connection)
            deleted = writer.delete_all() if replacing else 0
            writer.insert(rows, "true", write.unfilled)
        return Counts(inserted=inserted, deleted=deleted)

    def _merge(self, merge: Merge, stamp: Stamp | None) -> Counts:
        engine, key_ranges = self._engine, [self._with_source_values(key, merge.source) for key in merge.key_ranges]
        identity, keys = self._identity(), merge.keys
        with self._committing(stamp, keys) as connection, self._refusing_cascades(connection, merge.on == "false"):
            if self._table is not None:
                self._vendor.lock(connection, self._name)
            carried = {alias: f"{quote(merge.target_alias)}.{alias}" for alias in identity}
            stored = self._read(identity, key_ranges)
            changes = engine.stage(engine.view(merge.changes(stored.name, self.schema, carried), merge.catalog))
            rows_by_clause = dict(fetch(engine, f"SELECT {CLAUSE}, count(*) FROM {changes} GROUP BY 1"))
            writer = self._writer(connection, keys)
            # Inserts come last, so that a unique index never meets a row that is about to go or change.
            for number in sorted(
                rows_by_clause, key=lambda n: ["delete", "update", "insert"].index(merge.clauses[n].action)
            ):
                clause, condition = merge.clauses[number], f"{CLAUSE} = {number}"
                if clause.action == "insert":
                    writer.insert(changes, condition, merge.unfilled)
                else:
                    writer.change(changes, condition, identity, list(clause.values))
        return merge.count(rows_by_clause)

    def _reflect(self) -> None:
        self._table: sa.Table | None = None
        self._stored: Schema = ()
        latest, creation_id, qualifiers = TableState("", 0), "", self._name.parts[:-1]
        if not self._server.is_missing:
            with self._server.connection() as connection:
                catalog, latest = DatabaseCatalog(connection, self._vendor), ledger.latest(connection, self.name)
                self._table, qualifiers = catalog.table(self._name), catalog.qualifiers(self._name)
                if self._table is not None:
                    self._name, self._stored = TableName((*qualifiers, self._table.name)), catalog.columns(self._table)
                    creation_id = self._vendor.creation_id(connection, self._name)
        if self._table is None:
            self._name = TableName((*qualifiers, self._name.parts[-1].lower()))
        self.schema = self._stored
        self.state = None if self._table is None else replace(latest, id=latest.id + creation_id)
        self._next_state = TableState(latest.id if self.state else uuid.uuid4().hex, latest.version + 1)

    @contextmanager
    def _refusing_cascades(self, connection: sa.Connection, replaces: bool) -> Iterator[None]:
        """Rows that are deleted only to be written again must not take other tables' rows along."""
        if not replaces or self._table is None:
            yield
            return
        before = self._vendor.dependent_rows(connection, self._name)
        yield
        after = self._vendor.dependent_rows(connection, self._name)
        if changed := [table for table, rows in after.items() if rows != before.get(table)]:
            raise DataError(
                f"Replacing its rows would delete or change those of {listing(changed)}, by a foreign key."
                " Nothing was written.",
                where=self.name,
                cure="Use operation: merge. If that is intended, delete those rows in pre_sql.",
            )

    @contextmanager
    def _committing(self, stamp: Stamp | None, keys: Sequence[str] = ()) -> Iterator[sa.Connection]:
        if not self._vendor.has_transactional_ddl:
            self._change_shape_first(keys)
        in_utc = not self._vendor.takes_zoned_values and any(c.type == TIMESTAMP for c in self._columns())
        with self._server.transaction(self._engine.timezone, in_utc=in_utc) as connection:
            if self._vendor.has_transactional_ddl:
                ledger.create(connection, self._vendor)
            ledger.claim(connection, self.name, self._next_state, stamp)
            yield connection
        self._reflect()

    def _change_shape_first(self, keys: Sequence[str]) -> None:
        """For a database where DDL commits. Run after the ledger's row, it would record a load that may yet fail."""
        with self._server.transaction(self._engine.timezone) as connection:
            ledger.create(connection, self._vendor)
            if self._table is None:
                # The new table must not pass for one that was dropped, even if its first load fails.
                ledger.claim(connection, self.name, self._next_state, None)
                self._next_state = replace(self._next_state, version=self._next_state.version + 1)
            self._change_shape(connection, keys)

    def _change_shape(self, connection: sa.Connection, keys: Sequence[str]) -> None:
        """Creates the table or its new columns."""
        vendor, added = self._vendor, self.schema[len(self._stored) :]
        for name in (column.name for column in added if len(column.name.encode()) > vendor.most_name_bytes):
            what = (
                f"The column name '{name}' is longer than the {vendor.most_name_bytes} bytes that the database keeps."
            )
            raise DataError(what, where=self.name, cure="Rename it with column_mapping.")
        new = [sa.Column(vendor.identifier(column.name), vendor.database_type(column.type)) for column in added]
        if self._table is None:
            vendor.create(connection, vendor.table(self._name, new), keys)
            return
        for column in new:
            definition = f"{vendor.quoted(column.name)} {column.type.compile(vendor.dialect)}"
            run(connection, f"ALTER TABLE {vendor.table_sql(self._name)} ADD {definition}")

    def _writer(self, connection: sa.Connection, keys: Sequence[str] = ()) -> RowWriter:
        if self._vendor.has_transactional_ddl:
            self._change_shape(connection, keys)
        generated = {
            column.name
            for column in (() if self._table is None else self._table.columns)
            if column.computed is not None or (not column.nullable and (column.server_default or column.primary_key))
        }
        return RowWriter(self._engine, connection, self._vendor, self._name, self._columns(), generated)

    def _columns(self) -> Schema:
        """As the database has them, once the new ones are added."""
        zoneless = (
            Column(column.name, TIMESTAMP_NTZ) if column.type == TIMESTAMP else column
            for column in self.schema[len(self._stored) :]
        )
        return self.schema if self._vendor.creates_instants else (*self._stored, *zoneless)

    def _identity(self) -> dict[str, str]:
        """SQL for what identifies a stored row, by alias."""
        if self._table is None:
            return {}
        if not (values := self._vendor.row_identity(self._table)):
            vendor, cure = self._vendor, "Add one."
            if definition := vendor.row_key_definition:
                cure = f"Add one, such as: ALTER TABLE {vendor.table_sql(self._name)} ADD {ROW_KEY} {definition}"
            raise DataError("Rows can be changed only in a table with a primary key.", where=self.name, cure=cure)
        return {f"{_IDENTITY}{number}": value for number, value in enumerate(values)}

    def _with_source_values(self, key: KeyRange, source: str) -> KeyRange:
        """Lists the source's key values in the range, if the database takes an IN list that long."""
        name, most = quote(key.column.name), self._vendor.most_listed
        values = f"SELECT DISTINCT CAST({name} AS string) FROM {source} WHERE {name} IS NOT NULL LIMIT {most + 1}"
        found = [value for (value,) in fetch(self._engine, values)]
        return replace(key, listed=found) if len(found) <= most else key

    def _read(self, identity: Mapping[str, str], key_ranges: KeyRanges) -> Relation:
        """The stored rows under the defined schema. A time without a zone is in the session's."""
        vendor = self._vendor
        values = ", ".join(
            f"CAST({quote(c.name) if find(self._stored, c.name) else 'NULL'} AS {c.type}) AS {quote(c.name)}"
            for c in self.schema
        )
        if self._table is None:
            return self._engine.view(f"SELECT {values or '0 AS _guzzle_nothing'} LIMIT 0")
        columns = [vendor.quoted(column.name) for column in self._stored]
        columns += (f"{value} AS {vendor.quoted(alias)}" for alias, value in identity.items())
        where = " AND ".join(_key_conditions(vendor, self._table, key_ranges)) or "1 = 1"
        sql = f"SELECT {', '.join(columns)} FROM {vendor.table_sql(self._name)} WHERE {where}"
        rows = read_query(self._engine, self._server, sql, table=self._name)
        return self._engine.view(f"SELECT {', '.join([values, *identity])} FROM {rows}")


def _key_conditions(vendor: Vendor, table: sa.Table, key_ranges: KeyRanges) -> Iterator[str]:
    """Conditions that leave out stored rows which a merge cannot touch. They may let others through."""
    for key in key_ranges:
        column = table.columns.get(key.column.name)
        if column is not None and (among := _among(vendor, column, key)):
            yield any_of([among, *[f"{vendor.quoted(column.name)} IS NULL"] * key.has_null])


def _among(vendor: Vendor, column: sa.Column[object], key: KeyRange) -> str | None:
    name, type_ = vendor.quoted(column.name), key.column.type
    if key.low is None or key.high is None:
        return "1 = 0"
    if type_.is_integer or (type_ == DATE and vendor.compares_dates):
        values = [(int if type_.is_integer else date.fromisoformat)(text) for text in key.listed or (key.low, key.high)]
        literals = list(map(vendor.literal, values))
        return _in(name, literals) if key.listed else f"{name} BETWEEN {' AND '.join(literals)}"
    # Databases sort text in their own ways, so only a list will do.
    if type_.kind != STRING.kind or not key.listed or not (text := vendor.as_listed_text(column)):
        return None
    return _in(text, list(map(vendor.literal, key.listed)))


def _in(name: str, literals: Sequence[str]) -> str:
    return f"{name} IN ({', '.join(literals)})"
