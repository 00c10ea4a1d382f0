"""Constraint checks: conditions that every row must meet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field

from guzzle_magic.config.model import AnyCase, KeyPath, Model, Names, Sql
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.errors import DataError, GuzzleError, counted, listing
from guzzle_magic.jobs.base import Dataset, Job, SqlText
from guzzle_magic.jobs.checking import CheckedRows, Findings, Results, columns_of, group_by, numbered, select_list
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.sql.parsing import tables_in
from guzzle_magic.sql.quoting import any_of, literal

TABLE_PREFIX = "constraint_check"


class ConstrainedRows(CheckedRows):
    grouping_columns: Names = Field((), description="The summary counts each group on its own.")


class Rule(Model):
    shorthand = "sql"

    sql: Sql = Field(description="True for a good row. False and NULL are violations.")
    constraint_data: Sql | None = Field(None, description="An expression to show beside each violation in the detail.")
    detail_check_enabled: bool = Field(False, description="List the primary keys of the rows that break the rule.")
    on_violation: Annotated[Literal["fail", "warn"], AnyCase] = Field(
        "fail", description="Whether a violation makes the run FAILED or WARNING."
    )


class ConstraintChecksJob(Job):
    """Counts the rows of a table or query that break each rule, and lists them."""

    source: ConstrainedRows = Field(description="The rows to check.")
    validation_rules: dict[str, Rule] = Field(min_length=1, description="The rules, by name.")
    results: Results | None = Field(
        None, description="Also append every result to constraint_check_summary and constraint_check_detail."
    )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self._has_detail and not self.source.primary_keys:
            yield ("source",), "detail_check_enabled needs `primary_keys`."

    def reads(self) -> Iterator[Dataset]:
        endpoint = self.source.endpoint
        found = list(self.source.properties.tables(endpoint))
        for text in self.expressions():
            with suppress(GuzzleError):  # SQL that cannot be parsed relies on table_dependency.
                found += (Dataset(endpoint, str(name)) for name in tables_in(f"SELECT {REFERENCE.sub('_', text.sql)}"))
        return iter(dict.fromkeys(found))

    def writes(self) -> Iterator[Dataset]:
        yield from self.results.tables(TABLE_PREFIX) if self.results else ()

    def sql_texts(self) -> Iterator[SqlText]:
        yield from self.source.properties.sql_texts("source", self.source.endpoint)
        yield from self.expressions()

    def expressions(self) -> Iterator[SqlText]:
        for name, rule in self.validation_rules.items():
            for key, sql in (("sql", rule.sql), ("constraint_data", rule.constraint_data)):
                if sql:
                    yield SqlText(("validation_rules", name, key), f"({sql}\n)")

    def run(self, context: RunContext) -> None:
        engine, source = context.engine, self.source
        flagged = self._flagged(context)
        context.progress("checking")
        tally = engine.stage(self._tally(engine, flagged))
        groups, keys = source.grouping_columns, source.primary_keys
        summary, fields = self._summary(engine, tally), ("rule", "rows_checked", "violations")
        findings = [Findings("Summary", f"{TABLE_PREFIX}_summary", summary, fields, groups, first="violations > 0")]
        if self._has_detail:
            detail, fields = self._detail(engine, tally), ("rule", "constraint_data", "violations")
            findings.append(Findings("Detail", f"{TABLE_PREFIX}_detail", detail, fields, groups, keys))
        for found in findings:
            found.publish(context, self.results)
        self._judge(context, tally)
        context.run_script(source.endpoint, source.properties.post_sql)

    @property
    def _has_detail(self) -> bool:
        return any(rule.detail_check_enabled for rule in self.validation_rules.values())

    @property
    def _numbered_rules(self) -> list[tuple[int, str, Rule]]:
        return [(number, name, rule) for number, (name, rule) in enumerate(self.validation_rules.items())]

    @property
    def _groups(self) -> list[str]:
        return list(numbered("group", self.source.grouping_columns))

    @property
    def _keys(self) -> list[str]:
        return list(numbered("key", self.source.primary_keys)) if self._has_detail else []

    def _flagged(self, context: RunContext) -> Relation:
        """Each row's verdicts. They get a query of their own so that rules may use windows and subqueries."""
        source = self.source
        rows = source.read(context)
        items = numbered("group", columns_of(rows, source.grouping_columns, "grouping_columns"))
        items |= numbered("key", columns_of(rows, source.primary_keys, "primary_keys"))
        for number, _, rule in self._numbered_rules:
            items[f"_guzzle_breaks{number}"] = f"NOT coalesce(({rule.sql}\n), false)"
            items[f"_guzzle_data{number}"] = f"({(rule.detail_check_enabled and rule.constraint_data) or 'NULL'}\n)"
        query = f"SELECT {select_list(items)} FROM {rows} AS {source.alias}"
        datastore = context.datastore(source.endpoint)
        return datastore.query(context.engine, query) if datastore.speaks_spark_sql else context.engine.view(query)

    def _tally(self, engine: Engine, flagged: Relation) -> Relation:
        """One pass serves summary and detail: the rows to be listed keep their keys, and the others fall together."""
        detailed = [number for number, _, rule in self._numbered_rules if rule.detail_check_enabled]
        is_listed = any_of(f"_guzzle_breaks{number}" for number in detailed)
        by = {name: name for name in self._groups}
        by |= {name: f"CASE WHEN {is_listed} THEN {name} END" for name in self._keys}
        by |= {f"data{n}": f"CAST(CASE WHEN _guzzle_breaks{n} THEN _guzzle_data{n} END AS string)" for n in detailed}
        verdicts = [f"_guzzle_breaks{number}" for number, _, _ in self._numbered_rules]
        rows = f"SELECT {select_list(by | {name: name for name in verdicts})} FROM {flagged}"
        counts = (f"count_if({name}) AS violations{number}" for number, name in enumerate(verdicts))
        items = ", ".join([*by, "count(*) AS checked", *counts])
        return engine.view(f"SELECT {items} FROM ({rows}) verdicts{group_by(list(by))}")

    def _summary(self, engine: Engine, tally: Relation) -> Relation:
        selects = (
            f"SELECT {', '.join([*self._groups, literal(name)])} AS rule, sum(checked) AS rows_checked,"
            f" sum(violations{number}) AS violations FROM {tally}{group_by(self._groups)}"
            for number, name, _ in self._numbered_rules
        )
        return engine.view(" UNION ALL ".join(selects))

    def _detail(self, engine: Engine, tally: Relation) -> Relation:
        selects = (
            f"SELECT {', '.join([*self._groups, *self._keys, literal(name)])} AS rule, data{number} AS constraint_data,"
            f" violations{number} AS violations FROM {tally} WHERE violations{number} > 0"
            for number, name, rule in self._numbered_rules
            if rule.detail_check_enabled
        )
        return engine.view(" UNION ALL ".join(selects))

    def _judge(self, context: RunContext, tally: Relation) -> None:
        report, rules = context.report, self.validation_rules
        sums = ", ".join(f"sum(violations{number})" for number in range(len(rules)))
        [(checked, *violations)] = fetch(context.engine, f"SELECT sum(checked), {sums} FROM {tally}")
        report.rows_read = checked or 0
        broken = {name: rows for name, rows in zip(rules, violations, strict=True) if rows}
        named = listing(f"{name} ({counted(rows, 'row')})" for name, rows in broken.items())
        message = f"Broken: {named}."
        if any(rules[name].on_violation == "fail" for name in broken):
            raise DataError(message)
        if broken or not checked:
            report.warnings.append(message if broken else "There are no rows to check.")
        else:
            report.notes.append(f"No violation of {counted(len(rules), 'rule')}.")
