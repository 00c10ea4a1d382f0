"""A rule's actions on Delta tables."""

from __future__ import annotations

from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.targets import Write, commit_change
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.tail.delta.lake import Lake
from guzzle_magic.tail.destinations import Work
from guzzle_magic.tail.rules import Action


def act(lake: Lake, work: Work, action: Action, sql: str, context: RunContext) -> None:
    request = action.request
    if dropped := work.named(request.table):
        sql = f"DROP TABLE IF EXISTS {lake.name_of(dropped)}"
    if (table := work.named(request.dest)) is None:
        context.run_script(lake.endpoint, (sql,))
        return
    template = lake.template(context, work.named(request.template))
    appends = request.append or action.action == "insert"
    section = lake.section(
        table,
        {"overwrite_schema": not appends and not template},
        operation="append" if appends else "overwrite",
        partition_columns=template.partition_by if template else (),
        allow_empty_source=True,
    )
    with Destination.open(context, section) as destination:
        if template and destination.target.state is None:
            destination.target.define(template.schema, template.partition_by)
            commit_change(destination.target, Write(destination.target.rows()))
            destination.start_over()
        if not destination.has_appended_in_stage():
            load(destination, Source(_rows(lake, work, action, sql, context), ()))


def _rows(lake: Lake, work: Work, action: Action, sql: str, context: RunContext) -> Relation:
    if source := work.named(action.request.source):
        sql = f"SELECT * FROM {lake.name_of(source)}"
    elif not sql:
        records = work.variables.in_data(action.request.records)
        names = dict.fromkeys(name for record in records for name in record)
        rows = (", ".join(f"{literal(record.get(name))} AS {quote(name)}" for name in names) for record in records)
        sql = " UNION ALL ".join(f"SELECT {row}" for row in rows)
    return lake.datastore.query(context.engine, sql)
