"""Decides which columns the table has after a load, and brings the source's rows to them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from functools import cached_property, lru_cache

from guzzle_magic.errors import DataError, listing, nearest
from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.sections import Operation, TargetSection, as_comments
from guzzle_magic.loading.source import Source
from guzzle_magic.loading.type_widening import TypeWidening
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.formats import ColumnFinder, column_key
from guzzle_magic.sql.coercion import holding_both
from guzzle_magic.sql.conversions import can_misfit, convert_or_fail
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.parsing import columns_in, parse_type
from guzzle_magic.sql.quoting import all_of, literal, quote, quote_all
from guzzle_magic.sql.struct_evolution import grown
from guzzle_magic.sql.types import (
    BIGINT,
    INT,
    INTERNAL_PREFIX,
    STRING,
    TIMESTAMP,
    VOID,
    Column,
    Schema,
    Type,
    array,
    find,
)

IS_DELETE = "_guzzle_is_delete"
_FRAMEWORK_TYPES = {Framework.CURRENT: STRING, Framework.SEQUENCE: BIGINT, Framework.VERSION: INT}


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

    @cached_property
    def keeps_every_change(self) -> bool:
        """Whether this is a change feed into a history. The table must store the sequence, to know a change again."""
        section, stored = self.section, set(map(column_key, self.supplied))
        is_feed = section.operation is Operation.SCD2 and bool(section.keep_latest_by) and not section.is_full_merge
        return is_feed and stored.issuperset(map(column_key, section.keep_latest_by))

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


def decide_shape(destination: Destination, source: Source, rows: Relation, widening: TypeWidening) -> TableShape:
    """`rows` are the source's, with the job's own columns."""
    section, target = destination.section, destination.target
    properties, operation = section.properties, section.operation
    if target.state is None and not (
        properties.auto_create_table and operation not in (Operation.DELETE, Operation.UPDATE_ONLY)
    ):
        raise DataError("The table does not exist.", where=target.name, cure="Create or load it first.")
    is_new = target.state is None or properties.overwrite_schema
    schema = [] if is_new else list(target.schema)
    framework_columns = {c.framework_column: c for c in section.additional_columns if c.framework_column}
    incoming = list(rows.data)
    incoming += [Column(c.name, _FRAMEWORK_TYPES.get(kind, TIMESTAMP)) for kind, c in framework_columns.items()]
    if operation is Operation.DELETE:
        used = {column_key(name) for name in (*section.primary_key_columns, *section.keep_latest_by)}
        used |= {column_key(column.name) for column in section.additional_columns}
        used |= {column_key(pair.name) for pair in section.truncate_partition_columns}
        incoming = [column for column in incoming if column_key(column.name) in used]

    control_columns = {name.lower() for name in section.keep_latest_by} | columns_in(section.delete_when or "NULL")
    configured = {column.name for column in framework_columns.values()}
    supplied: dict[str, Column] = {}
    unmatched = []
    # A column keeps its comment when the table's columns are replaced, and a new one needs no commit for it.
    comments = {name.lower(): text for name, text in as_comments(section.column_descriptions).items()}
    comments |= {column.name.lower(): column.comment for column in target.schema if column.comment}
    in_table = ColumnFinder(schema)
    for column in incoming:
        if existing := in_table(column.name):
            if existing.name in supplied:
                raise DataError(f"The source has two columns for '{existing.name}'.", cure="Rename or leave out one.")
            if existing.type != column.type and column.name not in configured:
                stored = with_new_fields(existing, column) if section.evolves else existing
                values, is_inferred = (
                    None if source.is_typed_for_table else rows,
                    column.name in source.inferred_columns,
                )
                type_ = widening.type_for(stored, column, values, is_inferred=is_inferred)
                schema[schema.index(existing)] = replace(existing, type=type_)
            supplied[existing.name] = column
        elif is_new or section.evolves or column.name in source.own_columns:
            schema.append(new := Column(column.name, _storable(column.type), comment=comments.get(column.name.lower())))
            in_table.add(new)
            supplied[column.name] = column
        elif column.name in configured or not (section.columns_to_be_loaded or column.name.lower() in control_columns):
            unmatched.append(column)
    if unmatched:
        definitions = ", ".join(f"{quote(column.name)} {_storable(column.type)}" for column in unmatched)
        adding = destination.or_alter(f"ADD COLUMNS ({definitions})")
        raise DataError(
            f"The table has no column for the source's {listing(repr(column.name) for column in unmatched)}.",
            where=target.name,
            cure=nearest(
                unmatched[0].name, (c.name for c in schema if c.name not in supplied), otherwise="Nothing was loaded."
            )
            + " To leave it out, list it in source.properties.exclude_columns or set target.columns_to_be_loaded:"
            f" common. To add it, set target.on_schema_change: evolve{adding}",
        )
    in_table = ColumnFinder(schema)
    framework = {kind: found for kind, c in framework_columns.items() if (found := in_table(c.name))}
    for column in framework.values():
        del supplied[column.name]
    if not supplied:
        raise DataError("The source has no column in common with the table.", where=target.name)
    # New columns may leave out one that the table was partitioned by. It is then no longer partitioned.
    partition_by = target.partition_by if {column.name for column in schema} > set(target.partition_by) else ()
    shape = TableShape(section, tuple(schema), partition_by if is_new else target.partition_by, supplied, framework)
    for child in section.child_tables:
        _refuse_unfit_parent(destination, shape, child.column)
    if is_new and (section.partition_columns or target.state is None):
        return replace(shape, partition_by=tuple(shape.named(section.partition_columns, "partition_columns")))
    return shape


def _refuse_unfit_parent(destination: Destination, shape: TableShape, name: str) -> None:
    if not destination.is_delta:
        raise DataError("child_tables needs a Delta table as its parent.", where=destination.target.name)
    if (column := ColumnFinder(shape.schema)(name)) is None:
        what = f"child_tables names '{name}', which is not a column of the source or the table."
        raise DataError(what, cure=nearest(name, (column.name for column in shape.schema)))
    given = shape.supplied.get(column.name)
    is_unknown = given and given.type in (VOID, array(VOID)) and not find(destination.stored_schema, column.name)
    if is_unknown or column.type.kind != "array":
        fault = "has no elements yet, to tell their type from" if is_unknown else f"is a {column.type}"
        cure = "Give it a type such as array<struct<sku: string>>, with data_type or CAST."
        raise DataError(f"child_tables names '{name}', which {fault}.", cure=cure)
    shape.named(shape.section.primary_key_columns, "primary_key_columns")


def conform(destination: Destination, shape: TableShape, rows: Relation, unrounded: Collection[str]) -> Relation:
    """The supplied columns under the table's names and types, and the internal ones that steer the load."""
    # The job itself gives these their values, such as 01 for a month.
    fixed = {column_key(pair.name) for pair in shape.section.truncate_partition_columns}

    def converted(name: str, column: Column) -> str:
        x, type_ = quote(column.name), shape.type_of(name)
        cure = f"Cast it{retyping(destination, name, type_, column.type)}" if can_misfit(column.type, type_) else ""
        rounds, is_declared = column.name not in unrounded, column_key(name) in fixed
        return convert_or_fail(name, x, column.type, type_, cure, rounds=rounds, is_declared=is_declared)

    values = {name: shape.as_stored(name, converted(name, column)) for name, column in shape.supplied.items()}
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
    return destination.context.engine.view(f"SELECT {', '.join(items)} FROM {rows}")


def now(context: RunContext) -> str:
    """One moment for the whole run, however many statements it takes."""
    return literal(context.run.start_time.replace(tzinfo=UTC))


def with_new_fields(stored: Column, incoming: Column) -> Column:
    return replace(stored, type=grown(stored.type, _storable(incoming.type))) if stored.type.is_nested else stored


def retyping(destination: Destination, name: str, stored: Type, incoming: Type) -> str:
    """The end of a cure for values that do not fit their column: the statement that makes room for them."""
    both = holding_both(stored, incoming)
    is_unfit = both == stored or both.scale < stored.scale
    if stored.is_integer and both.is_floating:  # Where the load could have widened it, a stored value is too long.
        is_unfit = destination.section.evolves or TypeWidening(destination).was_inferred(name)
    return destination.or_alter(f"ALTER COLUMN {quote(name)} TYPE {STRING if is_unfit else both}")


def missing_columns(destination: Destination, source: Source) -> list[str]:
    """The table's columns that have stopped coming with this load. Raises unless the job lets its schema evolve."""
    section, last = destination.section, destination.ledger.last_load()
    if last is None or section.operation is Operation.DELETE:
        return []
    expected = {column_key(column.name): column.name for column in destination.stored_schema}
    for name in (*source.columns, *source.optional_columns):
        expected.pop(column_key(name), None)
    missing = [expected[key] for name in last.source_columns if (key := column_key(name)) in expected]
    if missing and not section.evolves:
        dropping = destination.or_alter(f"DROP COLUMNS ({quote_all(missing)})")
        raise DataError(
            f"The source used to supply {listing(map(repr, missing))} and no longer does. Nothing was written.",
            where=destination.target.name,
            cure=f"Restore the column, {source.optional_hint}, or set target.on_schema_change: evolve{dropping}",
        )
    return missing


def report_changes(destination: Destination, schema: Schema, unnamed: Collection[str], missing: Sequence[str]) -> None:
    """Says in the run's result how `schema` differs from the one that the table had."""
    if before := destination.stored_schema:
        changes = _describe_changes(before, tuple(column for column in schema if column.name not in unnamed))
        if changes := changes + [f"kept {name}, which no longer comes" for name in missing]:
            destination.context.report.notes.append(f"Schema of {destination.target.name}: {'; '.join(changes)}.")


def _describe_changes(before: Schema, after: Schema) -> list[str]:
    """The columns and nested fields that were added or widened."""
    changes = []
    for column in after:
        if (old := find(before, column.name)) is None:
            changes.append(f"added {column.name} ({column.type})")
        elif old.type != column.type and column.type.is_nested:
            inner = ([replace(c, name=f"{column.name}.{c.name}") for c in side.type.children] for side in (old, column))
            changes += _describe_changes(*map(tuple, inner))
        elif old.type != column.type:
            changes.append(f"widened {column.name} from {old.type} to {column.type}")
    return changes


@lru_cache(maxsize=256)
def _storable(type_: Type) -> Type:
    if type_.kind.startswith("interval"):
        raise DataError(f"Delta tables cannot hold an {type_}.", cure="Cast it to a number or a string.")
    children = tuple(Column(child.name, _storable(child.type)) for child in type_.children)
    return STRING if type_ == VOID else replace(type_, children=children, max_length=None)
