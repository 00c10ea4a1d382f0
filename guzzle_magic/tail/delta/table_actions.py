"""A rule's actions on Delta tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from guzzle_magic.errors import GuzzleError
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.plugins.targets import Target, Write, commit_change
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import DATE
from guzzle_magic.tail.delta.endpoint import DeltaEndpoint
from guzzle_magic.tail.destinations import BatchLoad
from guzzle_magic.tail.partition_copies import (
    NULL_PARTITION,
    partition_copies,
    partition_ids,
    partition_query,
    source_table,
)
from guzzle_magic.tail.rules import Action, ActionRequest
from guzzle_magic.tail.tables import TableId


def act(delta: DeltaEndpoint, work: BatchLoad, action: Action, sql: str, context: RunContext) -> None:
    request = action.request
    if request.multi_partition:
        _copy_partitions(delta, work, request, context)
        return
    if dropped := work.named(request.table):
        sql = f"DROP TABLE IF EXISTS {delta.name_of(dropped)}"
    if (table := work.named(request.dest)) is None:
        context.run_script(delta.endpoint, (sql,))
        return
    template = delta.template(context, work.named(request.template))
    appends = request.append or action.action == "insert"
    section = delta.section(
        table,
        {"overwrite_schema": not appends and not template},
        operation="append" if appends else "overwrite",
        partition_columns=template.partition_by if template else (),
        allow_empty_source=True,
    )
    _write(context, section, template, lambda: Source(_rows(delta, work, action, sql, context), ()))


def _write(context: RunContext, section: TargetSection, template: Target | None, source: Callable[[], Source]) -> None:
    with Destination.open(context, section) as destination:
        if template and destination.target.state is None:
            destination.target.define(template.schema, template.partition_by)
            commit_change(destination.target, Write(destination.target.rows()))
            destination.start_over()
        if not destination.has_appended_in_stage():
            load(destination, source())


def _copy_partitions(delta: DeltaEndpoint, work: BatchLoad, request: ActionRequest, context: RunContext) -> None:
    """The partitions that go to one table arrive in one commit."""
    engine, whole = context.engine, source_table(work, request)
    stored = delta.open(context, whole)
    if len(stored.partition_by) != 1:
        raise GuzzleError("MultiPartition needs a table that is partitioned by one column.", where=stored.name)
    (column,) = (column for column in stored.schema if column.name in stored.partition_by)
    text = f"date_format({quote(column.name)}, 'yyyyMMdd')" if column.type == DATE else quote(column.name)
    id_of_row = f"coalesce(CAST({text} AS string), '{NULL_PARTITION}')"
    sql = partition_query(work, request, whole)
    found = delta.datastore.query(
        engine, sql or f"SELECT DISTINCT {id_of_row} AS partition_id FROM {delta.name_of(whole)}"
    )
    ids = partition_ids(dict(zip(found.names, row, strict=True)) for row in fetch(engine, f"SELECT * FROM {found}"))
    ids_by_table: dict[TableId, list[str]] = defaultdict(list)
    for id_, source, table in partition_copies(work, request, ids):
        if source.partition != id_ or table.partition not in ("", id_):
            raise GuzzleError(f"On Delta, {source} cannot be copied to {table}.", cure="Name the tables alone.")
        ids_by_table[table.whole].append(id_)
    template = delta.template(context, work.named(request.template))
    for table, ids in ids_by_table.items():
        is_copied = f"{id_of_row} IN ({', '.join(map(literal, ids))})"
        rows = engine.view(f"SELECT * FROM {stored.rows()} WHERE {is_copied}")
        section = delta.section(table, partition_columns=(template or stored).partition_by)
        _write(context, section, template, partial(Source, rows, (), replacing=None if request.append else is_copied))


def _rows(delta: DeltaEndpoint, work: BatchLoad, action: Action, sql: str, context: RunContext) -> Relation:
    if source := work.named(action.request.source):
        sql = f"SELECT * FROM {delta.name_of(source)}"
    elif not sql:
        records = work.variables.in_data(action.request.records)
        names = dict.fromkeys(name for record in records for name in record)
        rows = (", ".join(f"{literal(record.get(name))} AS {quote(name)}" for name in names) for record in records)
        sql = " UNION ALL ".join(f"SELECT {row}" for row in rows)
    return delta.datastore.query(context.engine, sql)
