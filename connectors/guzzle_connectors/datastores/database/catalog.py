"""What a database says of its own tables."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import SAWarning

from guzzle_connectors.datastores.database.ledger import LEDGER
from guzzle_connectors.datastores.database.vendors.base import ROW_KEY, Vendor
from guzzle_magic.errors import DataError, listing
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.types import Schema


class DatabaseCatalog:
    def __init__(self, connection: sa.Connection, vendor: Vendor) -> None:
        self._connection, self._vendor = connection, vendor
        self._inspector = sa.inspect(connection)

    @property
    def default_schema(self) -> str | None:
        return self._inspector.default_schema_name

    def tables(self, *, with_views: bool = True) -> list[TableName]:
        """The tables of all users' schemas. Those of the default schema come first, and have names of one part."""
        found = (
            TableName((name,) if schema == self.default_schema else (schema, name))
            for schema in self._vendor.user_schemas(self._connection)
            for name in self._names_in(schema, with_views)
            if name != LEDGER.name
        )
        return sorted(found, key=lambda name: (len(name.parts), name.parts))

    def find(self, name: TableName) -> TableName | None:
        """The table or view as the catalog spells it. Letter case matters only where two names differ by it alone."""
        qualifiers = self.qualifiers(name)
        if len(qualifiers) == 1 and qualifiers[0] not in self._inspector.get_schema_names():
            return None
        if not qualifiers and self.default_schema is None:
            return None
        found = _spelled(name.parts[-1], self._names_in(".".join(qualifiers) or None, with_views=True))
        return None if found is None else TableName((*qualifiers, found))

    def qualifiers(self, name: TableName) -> tuple[str, ...]:
        """A name's schema as the catalog spells it. Another database, which only SQL Server takes, stays before it."""
        qualifiers = name.parts[:-1]
        if len(qualifiers) == 2 and qualifiers[0].lower() != (self._connection.engine.url.database or "").lower():
            return qualifiers
        return tuple(_spelled(part, self._inspector.get_schema_names()) or part.lower() for part in qualifiers[-1:])

    def table(self, name: TableName) -> sa.Table | None:
        """As SQLAlchemy reflects it."""
        if (found := self.find(name)) is None:
            return None

        def correct(inspector: sa.Inspector, table: sa.Table, column: Any) -> None:
            column["name"] = self._vendor.reflected_name(column["name"])

        options: Any = {"schema": ".".join(found.parts[:-1]) or None, "listeners": [("column_reflect", correct)]}
        with warnings.catch_warnings(action="ignore", category=SAWarning):  # A type that it does not know is text.
            return sa.Table(
                found.parts[-1], sa.MetaData(), autoload_with=self._connection, resolve_fks=False, **options
            )

    def columns(self, table: sa.Table) -> Schema:
        return tuple(self._vendor.column(column) for column in table.columns if column.name != ROW_KEY)

    def primary_key(self, table: sa.Table) -> list[str]:
        return [column.name for column in table.primary_key if column.name != ROW_KEY]

    def primary_keys(self, tables: Iterable[TableName]) -> dict[tuple[str, ...], tuple[str, ...]]:
        """By each name's parts. It takes one query for a whole schema, where the database allows that."""
        by_schema: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for table in tables:
            by_schema[table.parts[:-1]].append(table.parts[-1])
        keys = {}
        with warnings.catch_warnings(action="ignore", category=SAWarning):
            for schema, names in by_schema.items():
                found = self._inspector.get_multi_pk_constraint(".".join(schema) or None, filter_names=names)
                for (_, name), key in found.items():
                    keys[*schema, name] = tuple(map(self._vendor.reflected_name, key["constrained_columns"]))
        return keys

    def _names_in(self, schema: str | None, with_views: bool) -> list[str]:
        names = list(self._inspector.get_table_names(schema))
        if with_views:
            names += self._inspector.get_view_names(schema)
            with suppress(NotImplementedError):
                names += self._inspector.get_materialized_view_names(schema)
        return names


def _spelled(wanted: str, known: Iterable[str]) -> str | None:
    matches = sorted({name for name in known if name.lower() == wanted.lower()})
    if wanted in matches:
        return matches[matches.index(wanted)]
    if len(matches) > 1:
        raise DataError(f"'{wanted}' could be any of {listing(matches)}.", cure="Write it in the same letter case.")
    return matches[0] if matches else None
