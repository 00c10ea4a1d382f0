"""Derives the loaded columns and their rules from the schema section, the source and the target."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from guzzle_magic.errors import DataError, LoadRefused, listing, nearest
from guzzle_magic.ingest.format_detection import ambiguity_message
from guzzle_magic.ingest.schema_section import ColumnRule, ColumnRules, RowSettings
from guzzle_magic.ingest.type_inference import infer_types
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.ledger import MARKER
from guzzle_magic.loading.row_rules import ColumnPlan, RulePlan
from guzzle_magic.loading.schema_evolution import with_new_fields
from guzzle_magic.loading.sections import Operation, TargetSection
from guzzle_magic.loading.type_widening import TypeWidening
from guzzle_magic.plugins.datastores import OUTPUT_FILE
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.plugins.formats import ColumnFinder, Format, column_key
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.conversions import ValueFormat
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import BIGINT, DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Column, Type

_TRIMS = {"none": "{}", "leading": "ltrim({})", "trailing": "rtrim({})", "both": "trim({})"}


def known_columns(settings: RowSettings, target: Target) -> dict[str, tuple[str, Type | None]]:
    """The name and any declared type of each column that the table or the job knows, by `column_key`."""
    known: dict[str, tuple[str, Type | None]] = {column_key(c.name): (c.name, c.type) for c in target.schema}
    for rules in settings.schema.columns:
        key = column_key(rules.name)
        known[key] = (rules.name, _declared_type(rules) or known.get(key, (None, None))[1])
    return known


def plan_rules(
    settings: RowSettings,
    context: RunContext,
    rows: Relation,
    loaded: Collection[str],
    target: Target,
    added: Mapping[str, str],
    widening: TypeWidening | None = None,
    inferred: Collection[str] = (),
) -> RulePlan:
    """`loaded` are the source columns that are not excluded.

    `added` is SQL for extra columns, such as the file's name.

    `inferred` are the columns that got their types from their values. Without `widening`, the table's types stay.
    """
    section, options = settings.schema, settings.format
    if section.strategy == "target" and target.state is None:
        raise DataError("The `target` strategy needs the table to exist.", where=target.name, cure="Create it first.")
    source = rows.data
    stored = {} if settings.target.properties.overwrite_schema else {column_key(c.name): c for c in target.schema}
    offered = {c.name: cleaned(c, options) for c in source if c.type == STRING} | dict(added)

    def for_table(plan: ColumnPlan, given: Column | None) -> ColumnPlan:
        """With the type of the table's column, as far as it must widen for the source's."""
        if given is None or plan.transform:
            return replace(plan, type=column.type) if (column := stored.get(column_key(plan.name))) else plan
        plan = replace(plan, is_inferred=given.name in inferred)
        if (column := stored.get(column_key(plan.name))) is None:
            return plan
        column = with_new_fields(column, given) if settings.target.evolves else column
        type_ = widening.type_for(column, given, rows, is_inferred=plan.is_inferred) if widening else column.type
        return replace(plan, type=type_)

    listed: dict[str, ColumnPlan] = {}
    available = ColumnFinder([*source, *(Column(name, STRING) for name in added)])
    for rules in section.columns:
        given = available(rules.name)
        plan = _listed_column(rules, discard_all=section.discard)
        if given is None and rules.optional:
            offered[rules.name] = "CAST(NULL AS string)"
        elif given is None and plan.transform is None:
            raise DataError(
                f"The source has no column '{rules.name}'. It has {listing((c.name for c in source), most=12)}.",
                cure=nearest(rules.name, (c.name for c in source), otherwise="Check the file's header.")
                + " If it may be missing, mark it `optional: true`.",
            )
        elif given and given.name.lower() != rules.name.lower():
            offered[rules.name] = offered.get(given.name, quote(given.name))
        default = STRING if section.strategy == "schema" and plan.transform is None else None
        plan = plan if plan.type else for_table(plan, given)
        listed[column_key(rules.name)] = plan if plan.type else replace(plan, type=default)

    columns = dict(listed)
    if section.strategy != "schema":
        unlisted = [c for c in source if column_key(c.name) not in listed and c.name in loaded]
        new = [c for c in unlisted if column_key(c.name) not in stored]
        if new and section.strategy == "target" and settings.target.evolves:
            raise DataError(
                f"The table has no column for the source's '{new[0].name}'.",
                where=target.name,
                cure="Under the `target` strategy, list a new column in schema.columns, or exclude it.",
            )
        natural = {c.name: TIMESTAMP for c in new if c.type == TIMESTAMP_NTZ}
        if options.infer_schema:
            texts = {c.name: offered[c.name] for c in new if c.type == STRING}
            found = infer_types(context.engine, rows, texts, lambda type_: configured_format(type_, options))
            for name, doubt in found.doubts.items():
                what, cure = ambiguity_message(name, doubt)
                raise LoadRefused(what, cure=f"{cure} If the column is text, give it that type.")
            natural |= found.types
        for column in unlisted:
            plan = for_table(ColumnPlan(column.name, natural.get(column.name)), column)
            is_inferred = plan.is_inferred or (options.infer_schema and column.type == STRING)
            columns[column_key(column.name)] = replace(plan, is_inferred=is_inferred)
        order = [column_key(column.name) for column in source]
        # Transforms keep their listed order, since one may use a column that an earlier one made.
        columns = {key: columns[key] for key in (*order, *columns) if key in columns}
    plans = [
        replace(plan, value_format=value_format) if (value_format := configured_format(plan.type, options)) else plan
        for plan in columns.values()
    ]
    if section.strategy == "target":  # The job takes the table's types for its own.
        plans = [replace(plan, is_declared=True) for plan in plans]
    keys = settings.target.primary_key_columns if settings.target.operation.needs_keys else ()
    partition = _truncated_partition(settings.target, plans)
    plans += [ColumnPlan(name) for name in (MARKER, OUTPUT_FILE) if name in added]
    catalog = context.catalog(settings.target.endpoint)
    return RulePlan(plans, section.filter_sql, offered, catalog, partition, set(map(column_key, keys)))


def _truncated_partition(target: TargetSection, plans: Sequence[ColumnPlan]) -> dict[str, str | None]:
    """The values that an append's rows must have.

    Another partition's row would be deleted by that partition's run, and doubled by a rerun of this one.
    """
    values = {column_key(pair.name): pair.value for pair in target.truncate_partition_columns}
    from_source = values.keys() - {column_key(column.name) for column in target.additional_columns}
    is_append = target.operation is Operation.APPEND
    return {plan.name: values[key] for plan in plans if is_append and (key := column_key(plan.name)) in from_source}


def types_not_kept(settings: RowSettings, target: Target) -> list[str]:
    """Notes on the columns that have a `data_type` but are text in the table, where 9 sorts after 10."""
    stored = ColumnFinder(() if settings.target.properties.overwrite_schema else target.schema)
    declared = ((stored(rules.name), _declared_type(rules)) for rules in settings.schema.columns)
    return [
        f"'{column.name}' is checked as {type_}, but the table keeps it as text. ALTER TABLE can change its type."
        for column, type_ in declared
        if column and type_ and column.type == STRING and type_.kind != STRING.kind
    ]


def widened_for_text(
    options: Format, engine: Engine, rows: Relation, plan: RulePlan, widening: TypeWidening
) -> RulePlan:
    """The plan after `infer_schema` has had another look at its whole numbers and dates. It reads all the rows."""
    from_text = (c for c in plan.columns if c.is_inferred and options.infer_schema and c.name in plan.offered)
    narrow = {c.name: c.type for c in from_text if c.type in (BIGINT, DATE) and widening.was_inferred(c.name)}
    texts = {name: plan.offered[name] for name in narrow}
    found = infer_types(engine, rows, texts, partial(configured_format, options=options)).types

    def widened(column: ColumnPlan) -> ColumnPlan:
        if column.type is None or column.name not in found:
            return column
        stored, incoming = Column(column.name, column.type), Column(column.name, found[column.name])
        type_ = widening.type_for(stored, incoming, None, is_inferred=True)
        return replace(column, type=type_, value_format=configured_format(type_, options))

    columns = list(map(widened, plan.columns))
    return plan if columns == list(plan.columns) else replace(plan, columns=columns)


def _declared_type(rules: ColumnRules) -> Type | None:
    return parse_type(rules.data_type.value) if rules.data_type and rules.data_type.value else None


def _listed_column(rules: ColumnRules, *, discard_all: bool) -> ColumnPlan:
    def discards(rule: ColumnRule | None) -> bool:
        return discard_all or rule is None or rule.discard

    return ColumnPlan(
        rules.name,
        _declared_type(rules),
        transform=rules.transform_sql.value or None if rules.transform_sql else None,
        is_declared=_declared_type(rules) is not None,
        discard_misfit=discards(rules.data_type),
        discard_null=discards(rules.nullable) if rules.nullable and rules.nullable.value is False else None,
        discard_duplicate=discards(rules.primary_key) if rules.primary_key and rules.primary_key.value else None,
        rule=rules.validate_sql.value if rules.validate_sql else None,
        discard_rule_breaker=discards(rules.validate_sql),
    )


def cleaned(column: Column, options: Format) -> str:
    text = _TRIMS[options.trim_whitespace].format(quote(column.name))
    nulls = [*options.null_values, *([""] if options.trim_whitespace != "none" else [])]
    return f"CASE WHEN {text} NOT IN ({', '.join(map(literal, nulls))}) THEN {text} END" if nulls else text


def configured_format(type_: Type | None, options: Format) -> ValueFormat | None:
    if type_ and type_.is_numeric and options.decimal_separator:
        return ValueFormat(decimal_separator=options.decimal_separator)
    pattern = options.date_format if type_ == DATE else options.timestamp_format
    return ValueFormat((pattern,)) if type_ and type_.is_temporal and pattern else None
