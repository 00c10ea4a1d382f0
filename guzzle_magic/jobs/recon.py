"""Recon: the same metrics on two sides, compared per group and, on request, per key."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import KeyPath, Model, Names, Sql, ignored
from guzzle_magic.errors import DataError, counted
from guzzle_magic.jobs.base import ColumnFlow, Dataset, Job, SqlText
from guzzle_magic.jobs.checks.checked_rows import CheckedRows, Results
from guzzle_magic.jobs.checks.findings import ResultTable, columns_of, group_by, numbered, select_list
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.sql.parsing import columns_in
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote_all

SIDES = ("source", "target")
FIELDS = ("metric", "source_value", "target_value", "difference", "outcome")
_MISMATCH = "outcome <> 'match'"


class Metric(Model):
    shorthand = "aggregation"

    aggregation: Sql | None = Field(None, description="An aggregate for both sides, such as sum(amount).")
    source_aggregation: Sql | None = Field(None, description="The source's aggregate, where it differs.")
    target_aggregation: Sql | None = Field(None, description="The target's aggregate, where it differs.")
    detail_check_enabled: bool = Field(False, description="Also compare each primary key, and list those that differ.")
    tolerance: Decimal = Field(Decimal(0), ge=0, description="The greatest difference that still matches.")

    def key_for(self, side: str) -> str:
        return f"{side}_aggregation" if getattr(self, f"{side}_aggregation") else "aggregation"

    def sql_for(self, side: str) -> str:
        return f"({getattr(self, self.key_for(side))}\n)"

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if not self.aggregation and not (self.source_aggregation and self.target_aggregation):
            yield (), "Give an `aggregation`, or both `source_aggregation` and `target_aggregation`."
        for key in dict.fromkeys(map(self.key_for, SIDES)):
            if (sql := getattr(self, key)) and sql.isidentifier():
                yield (key,), f"'{sql}' is not an aggregate. Write one, such as sum({sql})."


class ReconSection(Model):
    recon_metrics: dict[str, Metric] = Field(min_length=1, description="What to compare, by name.")
    grouping_columns: Names = Field((), description="Columns of both sides. Each group is compared on its own.")
    partial_match: bool = Field(False, description="End with WARNING, not FAILED, if some comparisons match.")
    execution_site: str | None = ignored(None)

    asks: ClassVar = {
        "recon_metrics": Ask("Totals"),
        "grouping_columns": Ask("Group by", picks="column"),
        "partial_match": Ask("Allow a partial match"),
    }


class ReconJob(Job):
    """Compares totals between two tables or queries, and names the groups and keys that differ."""

    source: CheckedRows = Field(description="One side.")
    target: CheckedRows = Field(description="The other side.")
    recon: ReconSection = Field(description="The comparison.")
    results: Results | None = Field(None, description="Also append every result to recon_summary and recon_detail.")

    @property
    def sides(self) -> dict[str, CheckedRows]:
        return {"source": self.source, "target": self.target}

    @property
    def detailed_metrics(self) -> dict[str, Metric]:
        return {name: metric for name, metric in self.recon.recon_metrics.items() if metric.detail_check_enabled}

    def keys_of(self, side: str) -> tuple[str, ...]:
        """The columns of a side that the detail uses."""
        keys = self.sides[side].primary_keys or self.source.primary_keys or self.target.primary_keys
        return keys if self.detailed_metrics else ()

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.detailed_metrics and not self.keys_of("source"):
            yield ("source",), "detail_check_enabled needs `primary_keys`."
        if len(self.keys_of("source")) != len(self.keys_of("target")):
            yield ("target", "primary_keys"), "List as many keys as the source does: they are paired in order."

    def reads(self) -> Iterator[Dataset]:
        for side in self.sides.values():
            yield from side.properties.tables(side.endpoint)

    def writes(self) -> Iterator[Dataset]:
        yield from self.results.tables("recon") if self.results else ()

    def column_flows(self) -> list[ColumnFlow]:
        metrics, groups = self.recon.recon_metrics.values(), self.recon.grouping_columns
        return [
            rows.column_flow([metric.sql_for(side) for metric in metrics], [*groups, *self.keys_of(side)])
            for side, rows in self.sides.items()
        ]

    def sql_texts(self) -> Iterator[SqlText]:
        for side, section in self.sides.items():
            yield from section.properties.sql_texts(side, section.endpoint)
            for name, metric in self.recon.recon_metrics.items():
                yield SqlText(("recon", "recon_metrics", name, metric.key_for(side)), metric.sql_for(side))

    def run(self, context: RunContext) -> None:
        engine, groups = context.engine, self.recon.grouping_columns
        sides = [self._read(context, side) for side in SIDES]
        context.progress("comparing")
        by_group = _Comparison(engine, [side.by_group() for side in sides], self.recon.recon_metrics)
        totals = engine.stage(by_group.joined())
        summary = by_group.by_metric(totals)
        findings = [ResultTable("Summary", "recon_summary", summary, FIELDS, groups, first=_MISMATCH)]
        differing_keys = 0
        if self.detailed_metrics:
            by_key = _Comparison(engine, [side.by_key() for side in sides], self.detailed_metrics)
            mismatches = engine.stage(by_key.joined(only_mismatches=True))
            differing_keys = count_rows(engine, mismatches)
            detail = engine.view(f"SELECT * FROM {by_key.by_metric(mismatches)} WHERE {_MISMATCH}")
            findings.append(ResultTable("Detail", "recon_detail", detail, FIELDS, groups, self.keys_of("source")))
        context.report.rows_read, compared, differing = by_group.score(totals)
        for found in findings:
            found.publish(context, self.results.endpoint if self.results else None)
        self._judge(context, compared, differing, differing_keys, by_group.is_inexact)
        for side in self.sides.values():
            context.run_script(side.endpoint, side.properties.post_sql)

    def _read(self, context: RunContext, side: str) -> _Side:
        section, groups, keys = self.sides[side], self.recon.grouping_columns, self.keys_of(side)
        rows = section.read(context)
        group_columns = numbered("group", columns_of(rows, groups, f"For the {side}, grouping_columns"))
        key_columns = numbered("key", columns_of(rows, keys, f"For the {side}, primary_keys"))
        if keys:
            # Summary and detail then come from one reading of the side.
            used = {name.lower() for name in (*groups, *keys)}
            used = used.union(*(columns_in(metric.sql_for(side)) for metric in self.recon.recon_metrics.values()))
            wanted = [
                name for name in rows.names if name.lower() in used or not used <= set(map(str.lower, rows.names))
            ]
            rows = context.engine.stage(context.engine.view(f"SELECT {quote_all(wanted)} FROM {rows}"))
        return _Side(side, f"{rows} AS {section.alias}", group_columns, key_columns)

    def _judge(self, context: RunContext, compared: int, differing: int, differing_keys: int, is_inexact: bool) -> None:
        if not differing and not differing_keys:
            if context.report.rows_read:
                context.report.notes.append(f"No mismatch in {counted(compared, 'comparison')}.")
            else:
                context.report.warnings.append("Both sides are empty.")
            return
        message = f"Mismatches: {differing:,} of {counted(compared, 'comparison')}"
        message += f", and {counted(differing_keys, 'key')}." if self.detailed_metrics else "."
        if is_inexact:
            message += " Floating-point totals vary with row order: cast to decimal, or give the metric a tolerance."
        if not self.recon.partial_match or differing == compared:
            raise DataError(message)
        context.report.warnings.append(message)


@dataclass(frozen=True)
class _Grain:
    """A side's rows, and the columns by which they are totalled."""

    side: str
    rows: str
    columns: Mapping[str, str]


@dataclass(frozen=True)
class _Side:
    name: str
    rows: str
    groups: Mapping[str, str]
    keys: Mapping[str, str]

    def by_group(self) -> _Grain:
        return _Grain(self.name, self.rows, self.groups)

    def by_key(self) -> _Grain:
        return _Grain(self.name, self.rows, {**self.groups, **self.keys})


class _Comparison:
    def __init__(self, engine: Engine, grains: Sequence[_Grain], metrics: Mapping[str, Metric]) -> None:
        self._engine, self._metrics, self._by = engine, metrics, list(grains[0].columns)
        self._source, self._target = map(self._totals, grains)
        self._types = {column.name: column.type for column in (*self._source.schema, *self._target.schema)}

    @property
    def is_inexact(self) -> bool:
        exact = (number for number, metric in enumerate(self._metrics.values()) if not metric.tolerance)
        return any(self._types[f"{side}_{number}"].is_floating for number in exact for side in SIDES)

    def joined(self, *, only_mismatches: bool = False) -> Relation:
        """One row for each group of either side. NULL is a group like any other."""
        items = [f"coalesce(s.{name}, t.{name}) AS {name}" for name in self._by]
        items += [name for name in self._types if name not in self._by]
        on = all_of(f"s.{name} <=> t.{name}" for name in self._by)
        join = f"FULL JOIN {self._target} t ON {on}" if self._by else f"CROSS JOIN {self._target} t"
        where = any_of(self._mismatches()) if only_mismatches else "true"
        return self._engine.view(f"SELECT {', '.join(items)} FROM {self._source} s {join} WHERE {where}")

    def score(self, joined: Relation) -> tuple[int, int, int]:
        """How many rows were read, how many comparisons were made, and how many of those differ."""
        counts = ", ".join(f"count_if({mismatch})" for mismatch in self._mismatches())
        [(source, target, groups, *differing)] = fetch(
            self._engine, f"SELECT sum(source_rows), sum(target_rows), count(*), {counts} FROM {joined}"
        )
        return (source or 0) + (target or 0), groups * len(differing), sum(differing)

    def by_metric(self, joined: Relation) -> Relation:
        """One row for each group and metric, with the FIELDS."""
        selects = []
        for number, (name, metric) in enumerate(self._metrics.items()):
            values = (literal(name), f"source_{number}", f"target_{number}", self._difference(number) or "NULL")
            outcome = (
                "CASE WHEN source_rows IS NULL THEN 'missing in source' WHEN target_rows IS NULL"
                f" THEN 'missing in target' WHEN {self._agrees(number, metric)} THEN 'match' ELSE 'differs' END"
            )
            items = (f"CAST({sql} AS string) AS {field}" for field, sql in zip(FIELDS, (*values, outcome), strict=True))
            selects.append(f"SELECT {', '.join([*self._by, *items])} FROM {joined}")
        return self._engine.view(" UNION ALL ".join(selects))

    def _mismatches(self) -> Iterator[str]:
        for number, metric in enumerate(self._metrics.values()):
            yield f"source_rows IS NULL OR target_rows IS NULL OR NOT {self._agrees(number, metric)}"

    def _totals(self, grain: _Grain) -> Relation:
        side = grain.side
        metrics = {f"{side}_{number}": metric.sql_for(side) for number, metric in enumerate(self._metrics.values())}
        items = select_list({**grain.columns, f"{side}_rows": "count(*)", **metrics})
        return self._engine.view(f"SELECT {items} FROM {grain.rows}{group_by(list(grain.columns.values()))}")

    def _difference(self, number: int) -> str | None:
        types = [self._types[f"{side}_{number}"] for side in SIDES]
        if not all(type_.is_numeric for type_ in types):
            return None
        # Checksums span the whole range of their type, and so their difference may not fit it.
        widened = f"CAST(target_{number} AS decimal(20,0))" if types[1].is_integer else f"target_{number}"
        return f"({widened} - source_{number})"

    def _agrees(self, number: int, metric: Metric) -> str:
        is_same = f"(source_{number} <=> target_{number})"
        if metric.tolerance and (difference := self._difference(number)):
            return f"({is_same} OR coalesce(abs({difference}) <= {literal(metric.tolerance)}, false))"
        return is_same
