"""Transforms, types and checks a source's rows in one query."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from guzzle_magic.errors import SqlError
from guzzle_magic.loading.value_formats import FileColumn
from guzzle_magic.plugins.engines import (
    FILE,
    KEEP,
    POSITION,
    PROBLEM,
    RAW,
    READ_COLUMNS,
    RECORD,
    Catalog,
    Engine,
    Relation,
    fetch,
    preparsed,
)
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.conversions import (
    STANDARD,
    ValueFormat,
    as_kept,
    as_text,
    can_misfit,
    complaint,
    convert,
    misfits,
)
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.quoting import any_of, literal, quote
from guzzle_magic.sql.types import INTERNAL_PREFIX, STRING, Column, Type, find


@dataclass(frozen=True)
class ColumnPlan:
    """One loaded column. A rule's flag says whether the rows that break it are discarded."""

    name: str
    type: Type | None = None
    """None keeps the type that the source or the transform gives."""
    transform: str | None = None
    value_format: ValueFormat | None = None
    """None means that each file's format is detected."""
    is_declared: bool = False
    """Whether the job names the type. Only then is text such as 007 taken for a number."""
    is_inferred: bool = False
    """Whether nothing but the column's values gives it a type."""
    discard_misfit: bool = True
    discard_null: bool | None = None
    """None where there is no such rule."""
    discard_duplicate: bool | None = None
    rule: str | None = None
    discard_rule_breaker: bool = True


@dataclass(frozen=True)
class RulePlan:
    columns: Sequence[ColumnPlan]
    filter: str | None = None
    offered: Mapping[str, str] = field(default_factory=dict)
    """SQL by column name, for cleaned source values and for added columns such as the file's name."""
    catalog: Catalog | None = None
    """Where the rules' subqueries find their tables."""
    partition: Mapping[str, str | None] = field(default_factory=dict)
    """The truncated partition's value for each of its columns. A row with another value is invalid."""
    keys: Collection[str] = ()
    """A merge's key columns, by `column_key`. An invalid row's RAW ends with their `key_text`."""


@dataclass(frozen=True)
class _Rule:
    broken: str
    message: str
    discards: bool


def key_text(keys: Sequence[Column], name: Callable[[str], str] = quote) -> str:
    """One text for a row's key, in the types that the rules gave it."""
    texts = (as_text(f"CAST({name(key.name)} AS {key.type})", key.type) for key in keys)
    return f"to_json(array({', '.join(texts)}))"


class RowRules:
    def __init__(self, engine: Engine, source: Relation, plan: RulePlan) -> None:
        """`source` has the READ_COLUMNS."""
        self._engine, self._source, self.plan = engine, source, plan
        self.source_columns = source.data
        self._visible = {c.name: quote(c.name) for c in self.source_columns} | dict(plan.offered)
        self._preparsed = {column.name: column for column in source.schema if column.name.startswith(INTERNAL_PREFIX)}
        self._raw = {column.name: f"_guzzle_raw_{n}" for n, column in enumerate(self.source_columns)}
        changed = {name.lower() for name, sql in plan.offered.items() if sql != quote(name)}
        changed |= {column.name.lower() for column in plan.columns if column.transform}
        # Spark copies every column at each step, so a value that stays as it came is carried once.
        self._untouched = {name: column for name, column in self._raw.items() if name.lower() not in changed}
        self._takes_source_as_is = all(column.name in self._untouched for column in plan.columns)
        if self._takes_source_as_is:
            types = {self.input_of(column.name): column.type for column in self.source_columns}
        else:
            types = {column.name: column.type for column in self.inputs.schema}
        self.input_types = {c.name: types[self.input_of(c.name)] for c in plan.columns}
        keys = (column for column in plan.columns if column_key(column.name) in plan.keys)
        self.keys = [Column(key.name, key.type or self.input_types[key.name]) for key in keys]
        self.parsed = [
            Column(c.name, c.type)
            for c in plan.columns
            if c.type and c.value_format is None and self.input_types[c.name] == STRING
            if c.type.is_numeric or c.type.is_temporal
        ]
        """The columns whose format is left to each file. After the source's values, RAW holds their unread text."""

    @cached_property
    def inputs(self) -> Relation:
        """Each column's value before it is given its type, under `input_of`."""
        cleaned = [f"{sql} AS {quote(name)}" for name, sql in self._visible.items()]
        cleaned += [f"{quote(name)} AS {column}" for name, column in self._raw.items()]
        return self._engine.view(
            f"SELECT {', '.join(['*', *self._transforms()])}"
            f" FROM (SELECT {', '.join([*cleaned, *self._preparsed])} FROM {self._source})",
            self.plan.catalog,
        )

    @property
    def is_surely_standard(self) -> bool:
        """Whether the engine has already read every date and number in the standard format."""
        names = {column.name for column in self.parsed}
        return all(self._always_fits(column, {}) for column in self.plan.columns if column.name in names)

    def input_of(self, name: str) -> str:
        return self._untouched.get(name) or f"_guzzle_input_{name.encode().hex()}"

    def apply(self, formats: Mapping[FileColumn, ValueFormat]) -> Relation:
        """The loaded columns, followed by the FINDING_COLUMNS."""
        columns = self.plan.columns
        names = {column.name.lower() for column in columns}
        doubtful = (column for column in columns if not self._always_fits(column, formats))
        misfit_rules = [rule for column in doubtful if (rule := self._type_rule(column))]
        wanted = "true"
        if self.plan.filter:
            # A row that the filter cannot judge, because a value is unreadable, must not vanish.
            unreadable = any_of([f"{PROBLEM.name} IS NOT NULL", *(rule.broken for rule in misfit_rules)])
            wanted = f"coalesce(({self.plan.filter}\n), {unreadable})"
        rules = [*misfit_rules, *self._value_rules()]
        if not rules and not self.plan.filter:
            return self._without_rules(formats)
        typed = [f"{self._typed(column, formats)} AS {quote(column.name)}" for column in columns]
        typed += [quote(name) for name in self._visible if name.lower() not in names]
        carried = [*(column.name for column in READ_COLUMNS), *self._raw.values()]
        typed += dict.fromkeys([*(self.input_of(column.name) for column in columns), *carried])
        flags = [f"{rule.broken} AS _guzzle_broken_{n}" for n, rule in enumerate(rules)]
        broken = [f"_guzzle_broken_{n}" for n in range(len(rules))]
        messages = [f"CASE WHEN {flag} THEN {rule.message} END" for flag, rule in zip(broken, rules, strict=True)]
        discarded = any_of(flag for flag, rule in zip(broken, rules, strict=True) if rule.discards)
        raw = [as_kept(f"_guzzle_raw_{n}", column.type) for n, column in enumerate(self.source_columns)]
        parsed = ((self.input_of(column.name), quote(column.name)) for column in self.parsed)
        raw += [f"CASE WHEN {value} IS NULL THEN {text} END" for text, value in parsed]
        raw += [key_text(self.keys)] if self.keys else []
        is_invalid = f"_guzzle_wanted AND {any_of(broken)}"
        return self._engine.view(
            f"""SELECT {", ".join(quote(column.name) for column in columns)}, {FILE.name}, {POSITION.name},
                       CASE WHEN {PROBLEM.name} IS NOT NULL THEN {PROBLEM.name} WHEN {is_invalid}
                            THEN concat_ws(', ', {", ".join(messages) or "NULL"}) END AS {PROBLEM.name},
                       {RECORD.name},
                       CASE WHEN {is_invalid} THEN array({", ".join(raw)}) END AS {RAW.name},
                       _guzzle_wanted AND {PROBLEM.name} IS NULL AND NOT {discarded} AS {KEEP.name}
                FROM (SELECT {", ".join(["*", *flags])}
                      FROM (SELECT *, {wanted} AS _guzzle_wanted
                            FROM (SELECT {", ".join(typed)} FROM {self.inputs})))""",
            self.plan.catalog,
        )

    def _without_rules(self, formats: Mapping[FileColumn, ValueFormat]) -> Relation:
        """Only a line that could not be cut into columns is invalid."""
        # For a small file, planning a further view takes longer than the rows do.
        rows, value = (self._source, quote) if self._takes_source_as_is else (self.inputs, self.input_of)
        items = [f"{self._typed(c, formats, value(c.name))} AS {quote(c.name)}" for c in self.plan.columns]
        items += [column.name for column in READ_COLUMNS]
        findings = f"CAST(NULL AS {RAW.type}) AS {RAW.name}, {PROBLEM.name} IS NULL AS {KEEP.name}"
        return self._engine.view(f"SELECT {', '.join(items)}, {findings} FROM {rows}")

    def raise_if_a_transform_fails(self) -> None:
        """Tries each column's transform_sql alone, so that a failed load can name the one that caused it."""
        for column in (column for column in self.plan.columns if column.transform):
            value = as_kept(self.input_of(column.name), self.input_types[column.name])
            try:
                fetch(self._engine, f"SELECT max({value}) FROM {self.inputs}")
            except SqlError as own:
                cure = (
                    "To set such rows aside, let data_type (with date_format) convert the value, or use a try_"
                    " function with `nullable: false`."
                )
                raise SqlError(own.what, where=f"The transform_sql of '{column.name}'", cure=cure) from own

    def find_misfit(self, columns: Iterable[ColumnPlan], formats: Mapping[FileColumn, ValueFormat]) -> Column | None:
        """One of these columns that has a value that its type cannot hold, with the type that it came in."""
        tests = {
            Column(c.name, source): misfits(self.input_of(c.name), source, self._typed(c, formats))
            for c in columns
            if c.type and can_misfit(source := self.input_types[c.name], c.type)
        }
        if not tests:
            return None
        choices = " ".join(f"WHEN {test} THEN {number}" for number, test in enumerate(tests.values()))
        query = f"SELECT CASE {choices} END FROM {self.inputs} WHERE {any_of(tests.values())} LIMIT 1"
        return next((list(tests)[number] for (number,) in fetch(self._engine, query)), None)

    def _transforms(self) -> list[str]:
        known = [Column(name, STRING) for name in self._visible]
        items = []
        for column in (column for column in self.plan.columns if column.name not in self._untouched):
            name = quote(column.name)
            if column.transform and not find(known, column.name):
                # Under its own name too, so that later transforms can use it.
                items.append(f"{about_column(column.transform, name)} AS {name}")
            elif column.transform:
                name = about_column(column.transform, name)
            items.append(f"{name} AS {self.input_of(column.name)}")
        return items

    def _typed(self, column: ColumnPlan, formats: Mapping[FileColumn, ValueFormat], value: str = "") -> str:
        x, source = value or self.input_of(column.name), self.input_types[column.name]
        if column.type is None:
            return x
        files: dict[ValueFormat, list[str]] = {}
        for (file, name), value_format in formats.items():
            if name == column.name and value_format != STANDARD:
                files.setdefault(value_format, []).append(str(file))
        converted = partial(convert, x, source, column.type, is_declared=column.is_declared)
        usual = converted(column.value_format or STANDARD)
        if parsed_column := self._preparsed_column(column):
            ready = f"CAST({parsed_column.name} AS {column.type})"
            if column.name not in self._untouched:  # Cleaning may have made the value NULL.
                ready = f"CASE WHEN {x} IS NOT NULL THEN {ready} END"
            usual = f"coalesce({ready}, {usual})" if parsed_column.nullable else ready
        branches = " ".join(
            f"WHEN {FILE.name} IN ({', '.join(indexes)}) THEN {converted(value_format)}"
            for value_format, indexes in files.items()
        )
        return f"CASE {branches} ELSE {usual} END" if branches else usual

    def _preparsed_column(self, column: ColumnPlan) -> Column | None:
        return None if column.transform or column.value_format else self._preparsed.get(preparsed(column.name))

    def _always_fits(self, column: ColumnPlan, formats: Mapping[FileColumn, ValueFormat]) -> bool:
        parsed_column = self._preparsed_column(column)
        has_own_format = any(name == column.name and way != STANDARD for (_, name), way in formats.items())
        return parsed_column is not None and not parsed_column.nullable and not has_own_format

    def _type_rule(self, column: ColumnPlan) -> _Rule | None:
        x, source = self.input_of(column.name), self.input_types[column.name]
        if column.type is None or not can_misfit(source, column.type):
            return None
        message = complaint(column.name, x, source, column.type, is_declared=column.is_declared)
        return _Rule(misfits(x, source, quote(column.name)), message, column.discard_misfit)

    def _misfit(self, column: ColumnPlan) -> str:
        return rule.broken if (rule := self._type_rule(column)) else "false"

    def _value_rules(self) -> list[_Rule]:
        rules = []
        for column in self.plan.columns:
            name = quote(column.name)
            if column.discard_null is not None:
                # A misfit has its own message, unless that rule would let the NULL through.
                explained = self._misfit(column) if column.discard_misfit else "false"
                broken = f"CASE WHEN {name} IS NULL THEN NOT {explained} ELSE false END"
                rules.append(_Rule(broken, literal(f"{column.name}: a value is required"), column.discard_null))
            if column.rule:
                broken = f"coalesce(NOT {about_column(column.rule, name)}, false)"
                rules.append(_Rule(broken, literal(f"{column.name}: fails {column.rule}"), column.discard_rule_breaker))
            if column.name in self.plan.partition:
                value = literal(self.plan.partition[column.name])
                inside = f"{name} <=> CAST({value} AS {column.type or self.input_types[column.name]})"
                message = literal(f"{column.name}: outside the partition that this run replaces, which is {value}")
                rules.append(_Rule(f"(NOT {inside})", message, discards=True))
        if keys := [column for column in self.plan.columns if column.discard_duplicate is not None]:
            counts = f"_guzzle_wanted AND {PROBLEM.name} IS NULL AND NOT {any_of(map(self._misfit, keys))}"
            same_key = ", ".join([FILE.name, *(quote(key.name) for key in keys)])
            broken = f"({counts} AND count_if({counts}) OVER (PARTITION BY {same_key}) > 1)"
            message = literal(f"{' + '.join(key.name for key in keys)}: duplicate key in this file")
            rules.append(_Rule(broken, message, any(key.discard_duplicate for key in keys)))
        return rules
