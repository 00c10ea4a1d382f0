"""Evaluates a job's `checks`, as constraint checks on the table that its commit would leave."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.functions import is_aggregate
from guzzle_magic.errors import DataError, UnsupportedSql, counted
from guzzle_magic.jobs.checks.findings import alias_of, columns_of
from guzzle_magic.jobs.checks.section import Check, ForeignKey
from guzzle_magic.jobs.checks.violations import Constraint, ViolationCounts, list_broken
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import open_table
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.datastores import HasAddresses, visible_rows, without_invalid_rows
from guzzle_magic.plugins.engines import Relation, count_rows
from guzzle_magic.sql.conversions import as_text
from guzzle_magic.sql.parsing import columns_in, parse
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote
from guzzle_magic.sql.types import BINARY, find


def before_commit(context: RunContext, checks: Sequence[Check], target: TargetSection) -> RunContext:
    def check(stored: Relation, outcome: Relation) -> None:
        keys = [name for name in target.primary_key_columns if find(outcome.schema, name)]
        table = _CheckedTable(context, target.endpoint, target.properties.table, outcome, keys)
        table.judge(checks, _counts(context, checks, stored), f"{target.properties.place} was left as it was.")

    return replace(context, check_outcome=check)


@contextmanager
def afterwards(context: RunContext, checks: Sequence[Check]) -> Iterator[None]:
    """Runs the checks after the block, for a job that has no commit to stop. Each check names its table."""
    by_table: dict[tuple[str, str], list[Check]] = {}
    for check in checks:
        by_table.setdefault((str(check.endpoint), str(check.table)), []).append(check)
    before = {}
    for place, own in by_table.items():
        stored = open_table(context, *place)
        rows = visible_rows(context.engine, context.datastore(place[0]), place[1], stored) if stored.state else None
        before[place] = _counts(context, own, rows) if rows else [0] * len(own)
    yield
    for (endpoint, name), own in by_table.items():
        rows = _read_table(context, endpoint, name)
        _CheckedTable(context, endpoint, name, rows).judge(
            own, before[endpoint, name], f"The job has run; look at {name}."
        )


def _read_table(context: RunContext, endpoint: str, table: str) -> Relation:
    rows = context.datastore(endpoint).extract(context.engine, f"SELECT * FROM {table}", table, lambda names: names)
    return without_invalid_rows(context.engine, rows)


def _counts(context: RunContext, checks: Sequence[Check], rows: Relation) -> list[int]:
    """For each check, the rows that it counts."""
    return [
        count_rows(context.engine, rows, f"({check.where or 'true'}\n)") if check.row_count_change else 0
        for check in checks
    ]


@dataclass(frozen=True)
class _Scan:
    """One scan of the table. All conditions on single rows share one."""

    where: str | None = None
    is_total: bool = False
    """Its conditions are about all the rows together, as `sum(amount) > 0` is."""

    @classmethod
    def of(cls, check: Check) -> _Scan:
        if not check.sql:
            return cls()
        condition = parse(f"SELECT {check.sql}\n").expressions[0]
        nodes = list(condition.walk(prune=lambda node: isinstance(node, exp.Query | exp.Window)))
        if any(isinstance(node, exp.Anonymous) and _is_known_aggregate(node.name) for node in nodes):
            return cls(check.where, is_total=True)
        return cls(check.where if any(isinstance(node, exp.Window) for node in nodes) else None)


def _is_known_aggregate(name: str) -> bool:
    with suppress(UnsupportedSql):  # Spark has more functions than are known here.
        return is_aggregate(name.lower())
    return False


@dataclass(frozen=True)
class _CheckedTable:
    context: RunContext
    endpoint: str
    name: str
    rows: Relation
    keys: Sequence[str] = ()

    def judge(self, checks: Sequence[Check], counts_before: Sequence[int], consequence: str) -> None:
        names: list[str] = []
        scans: dict[_Scan, dict[str, Constraint]] = {}
        broken: dict[str, str] = {}
        fatal = set()
        for check, before, after in zip(checks, counts_before, _counts(self.context, checks, self.rows), strict=True):
            for title, rule in self._rules(check):
                names.append(name := _unused(check.name or title, names))
                fatal |= {name} if check.on_violation == "fail" else set()
                if rule:
                    scans.setdefault(_Scan.of(check), {})[name] = rule
                elif check.row_count_change and not check.row_count_change.allows(before, after):
                    broken[name] = f"from {before:,} to {counted(after, 'row')}"
        broken |= self._broken(scans)
        if fatal & broken.keys():
            raise DataError(f"Checks failed: {list_broken(broken)}.", cure=consequence)
        if broken:
            self.context.report.warnings.append(f"Checks failed: {list_broken(broken)}.")
        else:
            self.context.report.notes.append(f"{counted(len(names), 'check')} passed.")

    def _broken(self, scans: dict[_Scan, dict[str, Constraint]]) -> dict[str, str]:
        context, alias = self.context, alias_of(self.name)
        broken: dict[str, str] = {}
        details = []
        for each, rules in scans.items():
            keys = () if each.is_total else self.keys
            tally = ViolationCounts(
                context, rules, self.rows, endpoint=self.endpoint, alias=alias, keys=keys, where=each.where
            )
            if each.is_total:
                broken |= dict.fromkeys(tally.broken, "not true")
            elif tally.broken:
                broken |= tally.broken
                details.append(tally.detail())
        if details:
            rows = context.engine.view(" UNION ALL ".join(f"SELECT * FROM {detail.rows}" for detail in details))
            replace(details[0], caption="Violations", rows=rows).publish(context, None)
        return broken

    def _rules(self, check: Check) -> Iterator[tuple[str, Constraint | None]]:
        """The check's constraints, each with a name. `row_count_change` has None, since it is about no single row."""
        scan = _Scan.of(check)
        is_checked = f"coalesce(({check.where}\n), false)" if check.where and not scan.where else None

        def rule(sql: str, columns: Sequence[str]) -> Constraint:
            sql = f"NOT {is_checked} OR ({sql}\n)" if is_checked else sql
            # Built unvalidated, since its parameters are filled in already.
            return Constraint.model_construct(sql=sql, constraint_data=self._values(columns), detail_check_enabled=True)

        if check.unique:
            partition = ", ".join([*columns_of(self.rows, check.unique, "unique"), *filter(None, [is_checked])])
            yield (
                f"unique {', '.join(check.unique)}",
                rule(f"count(*) OVER (PARTITION BY {partition}) = 1", check.unique),
            )
        for name, column in zip(check.not_null, columns_of(self.rows, check.not_null, "not_null"), strict=True):
            yield f"not_null {name}", rule(f"{column} IS NOT NULL", [name])
        if accepted := check.accepted_values:
            yield (
                f"accepted_values {accepted.column}",
                rule(self._is_among(accepted.column, accepted.values), [accepted.column]),
            )
        if wanted := check.references:
            yield (
                f"{', '.join(wanted.columns)} references {wanted.table}",
                rule(self._has_partner(wanted), wanted.columns),
            )
        if check.sql:
            shown = [] if scan.is_total else sorted(columns_in(check.sql))
            yield " ".join(check.sql.split()), rule(check.sql, shown)
        if check.row_count_change:
            yield "row_count_change", None

    def _is_among(self, name: str, values: Sequence[str]) -> str:
        (column,) = columns_of(self.rows, [name], "accepted_values")
        type_ = next(found.type for found in self.rows.schema if found.name.lower() == name.lower())
        return f"{column} IS NULL OR {column} IN ({', '.join(f'CAST({literal(v)} AS {type_})' for v in values)})"

    def _has_partner(self, wanted: ForeignKey) -> str:
        """The condition that a row has a match in the other table. As for a foreign key, a NULL needs none."""
        own = [f"{alias_of(self.name)}.{column}" for column in columns_of(self.rows, wanted.columns, "references")]
        endpoint, names = wanted.endpoint or self.endpoint, wanted.to or wanted.columns
        address = self.context.datastore(endpoint).require(HasAddresses).address(wanted.table)
        is_itself = self.name and address == self.context.datastore(self.endpoint).require(HasAddresses).address(
            self.name
        )
        other = self.rows if is_itself else _read_table(self.context, endpoint, wanted.table)
        theirs = columns_of(other, names, f"references, in {wanted.table},")
        is_partner = all_of(f"_guzzle_other.{partner} = {column}" for column, partner in zip(own, theirs, strict=True))
        exists = f"EXISTS (SELECT 1 FROM {other} _guzzle_other WHERE {is_partner})"
        return any_of([*(f"{column} IS NULL" for column in own), exists])

    def _values(self, names: Sequence[str]) -> str:
        found = (column for name in names if (column := find(self.rows.schema, name)) and column.type != BINARY)
        pairs = [f"concat({literal(f'{c.name}=')}, coalesce({as_text(quote(c.name), c.type)}, 'NULL'))" for c in found]
        return f"concat_ws(', ', {', '.join(pairs)})" if pairs else "NULL"


def _unused(name: str, taken: Sequence[str]) -> str:
    return f"{name} #{len(taken) + 1}" if name in taken else name
