"""Works out which rows no strategy keeps.

The table is cut into cells: one for each day and each value of the columns that the strategies
name. A cell stays or goes as a whole. Only the list of days comes back to Python.
"""

from __future__ import annotations

from datetime import date

import pyarrow as pa

from guzzle_magic.display.blocks import Grid
from guzzle_magic.errors import DataError, nearest
from guzzle_magic.jobs.checks.findings import MOST_ROWS_SHOWN, group_by, numbered, select_list
from guzzle_magic.jobs.housekeeping.retention import Retention, parse_terms
from guzzle_magic.jobs.housekeeping.section import HousekeepingSection, Strategy
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote
from guzzle_magic.sql.types import STRING, Column, find


class RetentionPlan:
    def __init__(self, engine: Engine, section: HousekeepingSection, table: Target) -> None:
        self._engine, self._section, self._table = engine, section, table
        dated = self._column(section.housekeeping_column)
        if not dated.type.is_temporal:
            raise DataError(
                f"The housekeeping_column '{dated.name}' is of type {dated.type}.",
                where=table.name,
                cure="Name a date or timestamp column.",
            )
        named = (
            self._column(name).name
            for strategy in section.retention_strategies
            for names in (strategy.strict_retention_grain, *strategy.partitions)
            for name in names
        )
        self._cell_columns = {name: alias for alias, name in numbered("cell", list(dict.fromkeys(named))).items()}
        self._cell_values = {"day": f"CAST(t.{quote(dated.name)} AS date)"}
        self._cell_values |= {alias: f"t.{quote(name)}" for name, alias in self._cell_columns.items()}

        items, by = select_list(self._cell_values), group_by(list(self._cell_values.values()))
        cells = engine.stage(engine.view(f"SELECT {items}, count(*) AS size FROM {table.rows()} t{by}"))
        self._refuse_misspelt_partitions(cells)
        days = [day for (day,) in fetch(engine, f"SELECT DISTINCT day FROM {cells} WHERE day IS NOT NULL")]
        self.reference = self._reference(days)
        self._judged = engine.stage(self._judge(cells, days))
        self.expired = engine.view(f"SELECT * FROM {self._judged} WHERE is_expired")
        totals = f"SELECT sum(size), sum(if(is_expired, size, 0)) FROM {self._judged}"
        self.rows, self.expired_rows = (total or 0 for total in fetch(engine, totals)[0])

    @property
    def is_in_cell(self) -> str:
        """The condition that joins the table, as `t`, to its cells, as `s`."""
        return all_of(f"{value} <=> s.{alias}" for alias, value in self._cell_values.items())

    def by_day(self) -> Grid:
        days = fetch(
            self._engine,
            "SELECT day, sum(if(is_expired, 0, size)), sum(if(is_expired, size, 0))"
            f" FROM {self._judged} GROUP BY day ORDER BY day DESC",
        )
        columns = [self._section.housekeeping_column, "kept", f"{self._section.operation}d"]
        return Grid(columns, days[:MOST_ROWS_SHOWN], f"Rows by date, counted back from {self.reference}", len(days))

    def _column(self, name: str) -> Column:
        if column := find(self._table.schema, name):
            return column
        cure = nearest(name, (column.name for column in self._table.schema))
        raise DataError(f"The table has no column '{name}'.", where=self._table.name, cure=cure)

    def _refuse_misspelt_partitions(self, cells: Relation) -> None:
        """A strategy that misses its rows would leave them to the others, which keep less."""
        strategies = self._section.retention_strategies
        for name, value in {
            pair for strategy in strategies for values in strategy.partitions for pair in values.items()
        }:
            if self._column(name).type == STRING:
                cell, wanted = self._alias(name), literal(value)
                alike = f"SELECT DISTINCT {cell} FROM {cells} WHERE lower(trim({cell})) = lower(trim({wanted}))"
                if (found := fetch(self._engine, alike)) and (value,) not in found:
                    what = f"No row has {name} '{value}', but some have '{found[0][0]}'. Nothing was removed."
                    raise DataError(what, where=self._table.name, cure="Spell it so in `partitions`.")

    def _reference(self, days: list[date]) -> date:
        point = self._section.reference_point
        if point.value:
            return point.value
        [(today,)] = fetch(self._engine, "SELECT current_date()")
        if point.reference_type == "current_time":
            return today
        # One row dated 9999-12-31 would otherwise make all the others old.
        return max((day for day in days if day <= today), default=today)

    def _judge(self, cells: Relation, days: list[date]) -> Relation:
        calendar = {"calendar_day": pa.array(days, pa.date32())}
        covers, keeps, joins = [], [], []
        for number, strategy in enumerate(self._section.retention_strategies):
            terms = parse_terms(strategy.retention_strategy, strategy.day_of_week)
            retention = Retention(terms, strategy.strict_retention_period_end, self.reference)
            calendar[f"stands_for{number}"] = pa.array([retention.stands_for(day) for day in days], pa.date32())
            covers.append(is_covered := self._covers(strategy, "c"))
            grain = list(dict.fromkeys(self._alias(name) for name in strategy.strict_retention_grain))
            window = f"{'PARTITION BY ' if grain else ''}{', '.join(grain)} ORDER BY day"
            by = ", ".join([*grain, "day"])
            filled = f"SELECT DISTINCT {by} FROM {cells} c WHERE {is_covered} AND day IS NOT NULL"
            following = f"SELECT {by}, lead(day) OVER ({window}) AS next_day FROM ({filled}) filled"
            on = all_of(f"c.{name} <=> n{number}.{name}" for name in [*grain, "day"])
            joins.append(f"LEFT JOIN ({following}) n{number} ON {on}")
            is_latest = f"coalesce(n{number}.next_day > stands_for{number}, true)"
            keeps.append(all_of([is_covered, f"stands_for{number} IS NOT NULL", is_latest]))
        is_expired = all_of(["c.day IS NOT NULL", any_of(covers), f"NOT {any_of(keeps)}"])
        return self._engine.view(
            f"SELECT c.*, {is_expired} AS is_expired FROM {cells} c"
            f" LEFT JOIN {self._engine.from_arrow(pa.table(calendar))} k ON c.day = k.calendar_day {' '.join(joins)}"
        )

    def _alias(self, name: str) -> str:
        return self._cell_columns[self._column(name).name]

    def _covers(self, strategy: Strategy, cells: str) -> str:
        def equals(name: str, value: str) -> str:
            return f"{cells}.{self._alias(name)} <=> CAST({literal(value)} AS {self._column(name).type})"

        return any_of(all_of(equals(*pair) for pair in values.items()) for values in strategy.partitions or ({},))
