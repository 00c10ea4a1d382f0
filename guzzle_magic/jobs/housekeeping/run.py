"""Removes expired rows, after copying them if they are to be moved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from guzzle_magic.errors import ConfigError, DataError, counted
from guzzle_magic.jobs.housekeeping.plan import RetentionPlan
from guzzle_magic.jobs.housekeeping.section import HousekeepingSection
from guzzle_magic.loading.context import Report, RunContext, address_of
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.preview import after_merge
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.datastores import RunsQueries
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.targets import commit_change
from guzzle_magic.sql.conversions import cast_or_null, comparable
from guzzle_magic.sql.merge import Clause, Merge
from guzzle_magic.sql.quoting import all_of, quote
from guzzle_magic.sql.types import Schema


def run_housekeeping(section: HousekeepingSection, context: RunContext) -> None:
    context, report = replace(context, stage_key=None, stage_name=""), context.report
    with Destination.open(context, section.target) as primary:
        table = primary.target
        if table.state is None:
            raise DataError("The table does not exist.", where=table.name, cure="Create or load it first.")
        context.progress("finding expired rows")
        plan = RetentionPlan(context.engine, section, table)
        report.rows_read = plan.rows
        report.artifacts.append(plan.by_day())
        if not plan.expired_rows:
            report.notes.append("No row has expired.")
            return
        removal = Merge(plan.expired.name, plan.is_in_cell, [Clause("matched", "delete")])
        if check := context.check_outcome:
            check(table.rows(), after_merge(context.engine, table.rows(), removal))
        move = _copy(section, primary, plan) if section.operation == "move" else {}
        context.progress("deleting")
        stamp = primary.ledger.record_intent(table, state=move)
        report.counts = replace(report.counts, deleted=commit_change(table, removal, stamp).deleted)
        report.is_committed = report.has_side_effects = not context.is_preview
        primary.ledger.confirm(table)


def _copy(section: HousekeepingSection, primary: Destination, plan: RetentionPlan) -> Mapping[str, object]:
    """Appends the expired rows to the secondary table, and returns the record that both commits carry.

    Two tables cannot change in one commit. The copy comes first, so a crash loses nothing; a copy
    whose record the primary table lacks was never followed by its delete, and is not made twice.
    """
    context, table, name = primary.context, primary.target, str(section.properties.secondary_table)
    if address_of(context, section.endpoint, name) == address_of(context, section.endpoint, section.properties.table):
        raise ConfigError("secondary_table is the table itself.", cure="Name another table.")
    rows = context.engine.view(f"SELECT t.* FROM {table.rows()} t JOIN {plan.expired} s ON {plan.is_in_cell}")
    properties = {"table": name, "merge_schema": True}
    archive = {"endpoint": section.endpoint, "properties": properties, "partition_columns": table.partition_by}
    copying = replace(context, report=Report(), check_outcome=None)
    with Destination.open(copying, TargetSection.model_validate(archive)) as secondary:
        last_copy, last_delete = secondary.ledger.last_load(), primary.ledger.last_load()
        table_id = table.state and table.state.id
        since = secondary.target.state.version if secondary.target.state else -1
        is_unfinished = last_copy and not (last_delete and last_delete.state == last_copy.state)
        if last_copy and is_unfinished and last_copy.state.get("from") == table_id:
            since = int(str(last_copy.state["since"]))
            rows = _not_yet_copied(secondary, rows, since)
        move = {"from": table_id, "since": since}
        load(secondary, Source(rows, (), state=move))
    copied = copying.report.counts.inserted
    context.report.counts = replace(context.report.counts, inserted=copied)
    if earlier := plan.expired_rows - copied:
        context.report.notes.append(f"An interrupted run had already copied {counted(earlier, 'row')}.")
    return move


def _not_yet_copied(secondary: Destination, rows: Relation, since: int) -> Relation:
    context, section = secondary.context, secondary.section
    copied = compared_values(rows.schema, secondary.target.rows())
    if since >= 0:
        as_it_was = f"SELECT * FROM {section.properties.table} VERSION AS OF {since}"
        before = context.datastore(section.endpoint).require(RunsQueries).query(context.engine, as_it_was)
        copied += f" EXCEPT ALL {compared_values(rows.schema, before)}"
    return context.engine.view(without_copies(rows, rows.schema, copied))


def compared_values(compared: Schema, rows: Relation) -> str:
    """A query for the compared columns of the rows, to pass to `without_copies` as `copies`."""
    values = (comparable(cast_or_null(column, rows.schema), column.type) for column in compared)
    return f"SELECT {', '.join(f'{value} AS c{number}' for number, value in enumerate(values))} FROM {rows}"


def without_copies(rows: Relation, compared: Schema, copies: str) -> str:
    """A query for the rows that remain after each row of `copies` has removed one equal row."""
    values = [comparable(f"s.{quote(column.name)}", column.type) for column in compared]
    places = ", ".join(f"c{number}" for number in range(len(values)))
    number = f"row_number() OVER (PARTITION BY {', '.join(values)} ORDER BY {values[0]})"
    return f"""SELECT {", ".join(f"s.{quote(name)}" for name in rows.names)}
               FROM (SELECT *, {number} AS _guzzle_copy FROM {rows} s) s
               LEFT JOIN (SELECT {places}, count(*) AS copies FROM ({copies}) GROUP BY {places}) t
               ON {all_of(f"{value} <=> t.c{number}" for number, value in enumerate(values))}
               WHERE s._guzzle_copy > coalesce(t.copies, 0)"""
