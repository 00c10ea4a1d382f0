"""Counts and lists the rows that break rules, in one pass. Constraint checks and a job's `checks` both use it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from pydantic import Field

from guzzle_magic.config.model import Model, Sql
from guzzle_magic.errors import counted, listing
from guzzle_magic.jobs.checks.findings import ResultTable, columns_of, group_by, numbered, select_list
from guzzle_magic.jobs.checks.section import OnViolation
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.sql.quoting import any_of, literal

TABLE_PREFIX = "constraint_check"
# Spark fails where it pushes a correlated subquery down into a UNION ALL. It pushes none past this.
_FENCE = " LATERAL VIEW explode(array(1)) _guzzle_fence AS _guzzle_once"


class Constraint(Model):
    shorthand = "sql"

    sql: Sql = Field(description="True for a good row. False and NULL are violations.")
    constraint_data: Sql | None = Field(None, description="An expression to show beside each violation in the detail.")
    detail_check_enabled: bool = Field(False, description="List the primary keys of the rows that break the rule.")
    on_violation: OnViolation = Field("fail", description="Whether a violation makes the run FAILED or WARNING.")


class ViolationCounts:
    def __init__(
        self,
        context: RunContext,
        rules: Mapping[str, Constraint],
        rows: Relation,
        *,
        endpoint: str,
        alias: str,
        groups: Sequence[str] = (),
        keys: Sequence[str] = (),
        where: str | None = None,
    ) -> None:
        """The rules' subqueries find their tables at `endpoint`. Their windows see only the rows that pass `where`."""
        self._engine, self._groups, self._keys = context.engine, groups, keys
        self._rules = [(number, name, rule) for number, (name, rule) in enumerate(rules.items())]
        self._detailed = [(number, name) for number, name, rule in self._rules if rule.detail_check_enabled]
        self._group_columns = list(numbered("group", groups))
        self._key_columns = list(numbered("key", keys)) if self._detailed else []
        fence = (
            _FENCE if any("select" in f"{rule.sql} {rule.constraint_data}".lower() for rule in rules.values()) else ""
        )
        source = f"{rows} AS {alias}{fence}" + (f" WHERE ({where}\n)" if where else "")
        flagged = self._engine.view(f"{self._verdicts(rows)} FROM {source}", context.catalog(endpoint))
        context.progress("checking")
        self._counts = self._engine.stage(self._counted(flagged))

    @property
    def rows_checked(self) -> int:
        return self._totals[0]

    @property
    def broken(self) -> dict[str, str]:
        """Each broken rule, and how many rows break it."""
        violations = self._totals[1:]
        return {name: counted(violations[number], "row") for number, name, _ in self._rules if violations[number]}

    def summary(self) -> ResultTable:
        selects = (
            f"SELECT {', '.join([*self._group_columns, literal(name)])} AS rule, sum(checked) AS rows_checked,"
            f" sum(violations{number}) AS violations FROM {self._counts}{group_by(self._group_columns)}"
            for number, name, _ in self._rules
        )
        rows, fields = self._engine.view(" UNION ALL ".join(selects)), ("rule", "rows_checked", "violations")
        return ResultTable("Summary", f"{TABLE_PREFIX}_summary", rows, fields, self._groups, first="violations > 0")

    def detail(self) -> ResultTable:
        selects = (
            f"SELECT {', '.join([*self._group_columns, *self._key_columns, literal(name)])} AS rule,"
            f" data{number} AS constraint_data, violations{number} AS violations"
            f" FROM {self._counts} WHERE violations{number} > 0"
            for number, name in self._detailed
        )
        rows, fields = self._engine.view(" UNION ALL ".join(selects)), ("rule", "constraint_data", "violations")
        return ResultTable("Detail", f"{TABLE_PREFIX}_detail", rows, fields, self._groups, self._keys)

    def _verdicts(self, rows: Relation) -> str:
        """The select list that flags each row. It has a query of its own, so that rules may use windows."""
        items = numbered("group", columns_of(rows, self._groups, "grouping_columns"))
        items |= numbered("key", columns_of(rows, self._keys, "primary_keys"))
        for number, _, rule in self._rules:
            items[f"_guzzle_breaks{number}"] = f"({rule.sql}\n) IS DISTINCT FROM true"
            items[f"_guzzle_data{number}"] = f"({(rule.detail_check_enabled and rule.constraint_data) or 'NULL'}\n)"
        return f"SELECT {select_list(items)}"

    def _counted(self, flagged: Relation) -> Relation:
        """Counts for both summary and detail in one scan. Only the rows to be listed are grouped by their keys."""
        detailed = [number for number, _ in self._detailed]
        is_listed = any_of(f"_guzzle_breaks{number}" for number in detailed)
        by = {name: name for name in self._group_columns}
        by |= {name: f"CASE WHEN {is_listed} THEN {name} END" for name in self._key_columns}
        by |= {f"data{n}": f"CAST(CASE WHEN _guzzle_breaks{n} THEN _guzzle_data{n} END AS string)" for n in detailed}
        verdicts = [f"_guzzle_breaks{number}" for number, _, _ in self._rules]
        rows = f"SELECT {select_list(by | {name: name for name in verdicts})} FROM {flagged}"
        counts = (f"count_if({name}) AS violations{number}" for number, name in enumerate(verdicts))
        items = ", ".join([*by, "count(*) AS checked", *counts])
        return self._engine.view(f"SELECT {items} FROM ({rows}) verdicts{group_by(list(by))}")

    @cached_property
    def _totals(self) -> list[int]:
        sums = ", ".join(f"sum(violations{number})" for number, _, _ in self._rules)
        return [total or 0 for total in fetch(self._engine, f"SELECT sum(checked), {sums} FROM {self._counts}")[0]]


def list_broken(broken: Mapping[str, str]) -> str:
    return listing(f"{name} ({extent})" for name, extent in broken.items())
