"""Decides which columns the table has after a load, and brings the source's rows to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from functools import cached_property

from guzzle_magic.errors import DataError, listing, nearest
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.conversions import convert_or_fail
from guzzle_magic.loading.sections import Framework, Operation, TargetSection
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.formats import ColumnFinder, column_key
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql import types
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.parsing import columns_in, parse_type
from guzzle_magic.sql.quoting import all_of, literal, quote
from guzzle_magic.sql.struct_evolution import grown
from guzzle_magic.sql.types import BIGINT, INT, INTERNAL_PREFIX, STRING, TIMESTAMP, VOID, Column, Schema, Type

IS_DELETE = "_guzzle_is_delete"
_FRAMEWORK_TYPES = {Framework.CURRENT: STRING, Framework.SEQUENCE: BIGINT, Framework.VERSION: INT}
_WIDENING = (VOID, types.TINYINT, types.SMALLINT, INT)


@dataclass(frozen=True)
class TableShape:
    """The table's columns, and the roles that the job gives them. All names are the table's."""

    section: TargetSection
    schema: Schema
    partition_by: tuple[str, ...]
    supplied: Mapping[str, Column]
    """Table column to the source column that fills it."""
    framework: Mapping[Framework, Column]

    def named(self, names: Sequence[str], option: str) -> list[str]:
        """The supplied columns that an option lists."""
        known = {column_key(name): name for name in self.supplied}
        for name in names:
            if column_key(name) not in known:
                what = f"{option} names '{name}', which is not a column of both the source and the table."
                raise DataError(what, cure=nearest(name, self.supplied))
        return [known[column_key(name)] for name in names]

    @cached_property
    def keys(self) -> list[str]:
        return self.named(self.section.primary_key_columns, "primary_key_columns")

    def type_of(self, name: str) -> Type:
        return self._columns[name].type

    def as_stored(self, name: str, value: str) -> str:
        form = self._columns[name].as_stored
        return about_column(form, f"({value})") if form else value

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {column.name: column for column in self.schema}

    def truncated(self, alias: str = "") -> str:
        """The condition for the rows that truncate_partition_columns names."""
        pairs = self.section.truncate_partition_columns
        names = self.named([pair.name for pair in pairs], "truncate_partition_columns")
        return all_of(
            f"{alias}{quote(name)} <=> {self.as_stored(name, f'CAST({literal(pair.value)} AS {self.type_of(name)})')}"
            for name, pair in zip(names, pairs, strict=True)
        )


def order_column(number: int) -> str:
    return f"_guzzle_order_{number}"


def given_value(kind: Framework) -> str:
    """The column of conformed rows that holds a framework column's configured value."""
    return f"{INTERNAL_PREFIX}{kind}"


def with_job_columns(context: RunContext, section: TargetSection, rows: Relation) -> Relation:
    """Adds the columns whose values the job gives, and what its change-feed options need."""
    added = {
        given_value(column.framework_column) if column.framework_column else column.name: column.sql
        for column in section.additional_columns
        if column.sql
    }
    for pair in section.truncate_partition_columns:
        if not ColumnFinder([*rows.schema, *(Column(name, STRING) for name in added)])(pair.name):
            added[pair.name] = f"CAST({literal(pair.value)} AS {parse_type(pair.data_type or 'string')})"
    if section.delete_when:
        added[IS_DELETE] = f"coalesce(({section.delete_when}\n), false)"
    overridden = {column_key(column.name) for column in section.additional_columns}
    kept = [quote(name) for name in rows.names if column_key(name) not in overridden]
    if not added and len(kept) == len(rows.schema):
        return rows
    items = [*kept, *(f"{sql} AS {quote(name)}" for name, sql in added.items())]
    return context.engine.view(f"SELECT {', '.join(items)} FROM {rows}", context.catalog(section.endpoint))


def decide_shape(
    section: TargetSection, target: Target, rows: Relation, always_added: Sequence[str] = ()
) -> TableShape:
    properties, operation = section.properties, section.operation
    if target.state is None and not (
        properties.auto_create_table and operation not in (Operation.DELETE, Operation.UPDATE_ONLY)
    ):
        raise DataError("The table does not exist.", where=target.name, cure="Create or load it first.")
    is_new = target.state is None or properties.overwrite_schema
    schema = [] if is_new else list(target.schema)
    framework_columns = {c.framework_column: c for c in section.additional_columns if c.framework_column}
    source = list(rows.data)
    source += [Column(c.name, _FRAMEWORK_TYPES.get(kind, TIMESTAMP)) for kind, c in framework_columns.items()]
    if operation is Operation.DELETE:
        used = {column_key(name) for name in (*section.primary_key_columns, *section.keep_latest_by)}
        used |= {column_key(column.name) for column in section.additional_columns}
        used |= {column_key(pair.name) for pair in section.truncate_partition_columns}
        source = [column for column in source if column_key(column.name) in used]

    control_columns = {name.lower() for name in section.keep_latest_by} | columns_in(section.delete_when or "NULL")
    configured = {column.name for column in framework_columns.values()}
    supplied: dict[str, Column] = {}
    unmatched = []
    in_table = ColumnFinder(schema)
    for column in source:
        if existing := in_table(column.name):
            if existing.name in supplied:
                raise DataError(f"The source has two columns for '{existing.name}'.", cure="Rename or leave out one.")
            if properties.merge_schema and (wider := widened(existing.type, column.type)) != existing.type:
                schema[schema.index(existing)] = replace(existing, type=wider)
            supplied[existing.name] = column
        elif is_new or properties.merge_schema or column.name in always_added:
            schema.append(new := Column(column.name, _storable(column.type)))
            in_table.add(new)
            supplied[column.name] = column
        elif column.name in configured or not (section.columns_to_be_loaded or column.name.lower() in control_columns):
            unmatched.append(column.name)
    if unmatched:
        raise DataError(
            f"The table has no column for the source's {listing(repr(name) for name in unmatched)}.",
            where=target.name,
            cure=nearest(
                unmatched[0], (c.name for c in schema if c.name not in supplied), otherwise="Nothing was loaded."
            )
            + " To add it, set target.properties.merge_schema: true. To leave it out, list it in"
            " source.properties.exclude_columns or set target.columns_to_be_loaded: common.",
        )
    in_table = ColumnFinder(schema)
    framework = {kind: found for kind, c in framework_columns.items() if (found := in_table(c.name))}
    for column in framework.values():
        del supplied[column.name]
    if not supplied:
        raise DataError("The source has no column in common with the table.", where=target.name)
    shape = TableShape(section, tuple(schema), target.partition_by, supplied, framework)
    if is_new and (section.partition_columns or target.state is None):
        return replace(shape, partition_by=tuple(shape.named(section.partition_columns, "partition_columns")))
    return shape


def conform(context: RunContext, shape: TableShape, rows: Relation) -> Relation:
    """The supplied columns under the table's names and types, and the internal ones that steer the load."""
    # The job itself gives these their values, such as 01 for a month.
    fixed = {column_key(pair.name) for pair in shape.section.truncate_partition_columns}
    values = {
        name: convert_or_fail(
            name, quote(column.name), column.type, shape.type_of(name), is_declared=column_key(name) in fixed
        )
        for name, column in shape.supplied.items()
    }
    values = {name: shape.as_stored(name, sql) for name, sql in values.items()}
    for name in values.keys() & set(shape.partition_by):
        # Delta stores these partition values as NULL. A key must be compared as it will be stored.
        if shape.type_of(name) == STRING:
            values[name] = f"nullif(nullif({values[name]}, ''), '__HIVE_DEFAULT_PARTITION__')"
    values |= {name: name for name in rows.names if name.startswith(INTERNAL_PREFIX)}
    for number, name in enumerate(shape.section.keep_latest_by):
        stored = ColumnFinder(shape.schema)(name)
        if (column := ColumnFinder(rows.schema)(name)) is None:
            raise DataError(f"keep_latest_by names '{name}', which the source lacks.", cure=nearest(name, rows.names))
        values[order_column(number)] = values[stored.name] if stored else quote(column.name)
    items = (f"{sql} AS {quote(name)}" for name, sql in values.items())
    return context.engine.view(f"SELECT {', '.join(items)} FROM {rows}")


def now(context: RunContext) -> str:
    """One moment for the whole run, however many statements it takes."""
    return literal(context.run.start_time.replace(tzinfo=UTC))


def widened(stored: Type, incoming: Type) -> Type:
    """What `merge_schema` makes of a stored type."""
    if stored.is_nested:
        return grown(stored, _storable(incoming))
    is_wider = stored in _WIDENING and incoming in _WIDENING[_WIDENING.index(stored) + 1 :]
    return incoming if is_wider or stored == VOID else stored


def _storable(type_: Type) -> Type:
    if type_.kind.startswith("interval"):
        raise DataError(f"Delta tables cannot hold an {type_}.", cure="Cast it to a number or a string.")
    children = tuple(Column(child.name, _storable(child.type)) for child in type_.children)
    return STRING if type_ == VOID else replace(type_, children=children, max_length=None)
