"""Sends the engine's rows to a database's table, within a transaction."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from guzzle_connectors.datastores.database.vendors.base import Vendor
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import TIMESTAMP, TIMESTAMP_NTZ, Schema

FEWEST_BULK_CHANGES = 200


@dataclass(frozen=True)
class RowWriter:
    engine: Engine
    connection: sa.Connection
    vendor: Vendor
    name: TableName
    columns: Schema
    generated: Collection[str]
    """The columns, such as a serial key, that are left to the database where the source gives no value."""

    def delete_all(self) -> int:
        return self.connection.execute(self._table().delete()).rowcount

    def insert(self, rows: Relation, condition: str, unfilled: Collection[str]) -> None:
        table, filled = self._table(), [column.name for column in self.columns if column.name not in unfilled]
        for batch in self._batches(rows, filled, condition):
            batch = batch.select([n for n in filled if n not in self.generated or batch[n].null_count < len(batch)])
            if not self.vendor.bulk_insert(self.connection, self.name, batch):
                values = zip(map(self.vendor.identifier, batch.schema.names), self._parameters(batch), strict=True)
                self.connection.execute(table.insert().values(dict(values)), _numbered(batch).to_pylist())

    def change(self, rows: Relation, condition: str, identity: Mapping[str, str], updated: Sequence[str]) -> None:
        """Updates the columns, or deletes the rows where none is given. `identity` has each key's SQL by its alias."""
        places, keys = [*identity.values(), *map(self.vendor.quoted, updated)], len(identity)
        for batch in map(_numbered, self._batches(rows, [*identity, *updated], condition)):
            changed = None
            if len(batch) >= FEWEST_BULK_CHANGES:
                names = dict(zip(batch.schema.names, places, strict=True))
                changed = self.vendor.bulk_change(self.connection, self.name, names, keys, batch)
            if changed is None:
                table, parameters = self._table(), self._parameters(batch)
                new = dict(zip(map(self.vendor.identifier, updated), parameters[keys:], strict=True))
                statement: Any = table.update().values(new) if new else table.delete()
                same_row = (
                    sa.literal_column(place) == value for place, value in zip(places[:keys], parameters, strict=False)
                )
                changed = self.connection.execute(statement.where(*same_row), batch.to_pylist()).rowcount
            if self.vendor.dialect.supports_sane_multi_rowcount and changed != len(batch):
                what = f"The database changed {changed:,} rows in place of {len(batch):,}. Nothing was written."
                raise DataError(what, where=str(self.name), cure="Look for other writers, triggers and row security.")

    def _table(self) -> sa.Table:
        return self.vendor.table(self.name, (sa.Column(self.vendor.identifier(c.name)) for c in self.columns))

    def _parameters(self, batch: pa.RecordBatch) -> list[Any]:
        return [sa.bindparam(f.name, type_=self.vendor.bound_type(f.type)) for f in _numbered(batch).schema]

    def _batches(self, rows: Relation, names: Sequence[str], condition: str) -> Iterator[pa.RecordBatch]:
        given = {column.name: column.type for column in rows.schema}
        stored = given | {column.name: column.type for column in self.columns}

        def sent(name: str) -> str:
            is_losing_zone = (given[name], stored[name]) == (TIMESTAMP, TIMESTAMP_NTZ)
            value = _local_time(name) if is_losing_zone else quote(name)
            return f"{self.vendor.sent(value, stored[name])} AS {quote(name)}"

        view = self.engine.view(f"SELECT {', '.join(map(sent, names))} FROM {rows} WHERE {condition}")
        for batch in filter(len, self.engine.batches(view)):
            yield pa.RecordBatch.from_arrays(list(map(self._storable, names, batch.columns)), names)

    def _storable(self, name: str, values: pa.Array) -> pa.Array:
        if value := self.vendor.unstorable(values):
            what = f"The column '{name}' has {value}, which this database cannot hold. Nothing was written."
            raise DataError(what, where=str(self.name), cure="Replace it with a transform, or filter the row out.")
        is_in_utc = pa.types.is_timestamp(values.type) and not self.vendor.takes_zoned_values
        return values.cast(pa.timestamp("us")) if is_in_utc else values


def _local_time(name: str) -> str:
    """When the clocks go back, two instants have one local time. It is read as the first."""
    local = f"CAST({quote(name)} AS timestamp_ntz)"
    why = literal(
        f"'{name}' has a time in the hour that the clocks repeat, and its column has no zone. Store it in UTC."
    )
    return f"CASE WHEN CAST({local} AS timestamp) <> {quote(name)} THEN raise_error({why}) ELSE {local} END"


def _numbered(batch: pa.RecordBatch) -> pa.RecordBatch:
    """With names that can stand for parameters, as a column's own may not."""
    return pa.RecordBatch.from_arrays(batch.columns, [f"guzzle_{number}" for number in range(batch.num_columns)])
