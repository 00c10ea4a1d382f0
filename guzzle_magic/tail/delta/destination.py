"""Delta tables as tail's destination."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from guzzle_magic.loading import destination as tables
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.deliveries import loaded_versions
from guzzle_magic.loading.load import Source, load
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.targets import Commit
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.tail.batches import Batch
from guzzle_magic.tail.delta.formats import charset
from guzzle_magic.tail.delta.lake import LOADS, Lake, mark_of
from guzzle_magic.tail.destinations import Destination, Surroundings, Work
from guzzle_magic.tail.files import File
from guzzle_magic.tail.rules import Action, Rule
from guzzle_magic.tail.tables import Table
from guzzle_magic.tail.versions import takes_new_versions


class DeltaDestination(Destination):
    def __init__(self, around: Surroundings, lake: Lake) -> None:
        self._around, self._lake = around, lake
        self._endpoint = lake.datastore.address("_").removesuffix("_")

    def scope(self, rule: Rule) -> str:
        return f"delta {self._endpoint} {rule.dest.table.lower()}"

    def names(self, rule: Rule, batch: Batch) -> dict[str, str]:
        table = Table.parse(batch.table)
        return {"DestTable": self._lake.name_of(table).replace("`", ""), "ProjectID": table.project}

    def load(self, work: Work) -> None:
        from guzzle_magic.tail.delta.writing import BatchWriter

        takes_new = takes_new_versions(work.rule, self)
        self._lake.run(
            LOADS,
            f"tail {work.rule.info.workflow}",
            lambda context: BatchWriter(self._around, self._lake, context, work, takes_new).run(),
        )

    def can_continue(self, rule: Rule, file: File) -> bool:
        return not charset(rule.dest).startswith(("utf-16", "utf-32"))

    def has_table(self, table: Table) -> bool:
        return self._lake.look(lambda context: self._lake.open(context, table).state is not None)

    def mark(self, table: str) -> str:
        def look(context: RunContext) -> str:
            with tables.Destination.open(context, self._lake.section(Table.parse(table))) as destination:
                return mark_of(destination)

        return self._lake.look(look)

    def holdings(self, table: str) -> Callable[[str, int], bool]:
        def look(context: RunContext) -> Callable[[str, int], bool]:
            with tables.Destination.open(context, self._lake.section(Table.parse(table))) as destination:
                held = loaded_versions(destination.ledger.deliveries())
            return lambda url, size: any(one.size == size for one in held.get(context.home.relative(url), ()))

        return self._lake.look(look)

    def act(self, work: Work, action: Action, sql: str, step: str) -> None:
        label = f"tail {work.rule.info.workflow}: {action.action}"
        self._lake.run("tail action", label, partial(self._act, work, action, sql), f"{work.batch.id} {step}")

    def _act(self, work: Work, action: Action, sql: str, context: RunContext) -> None:
        lake, request = self._lake, action.request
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
        with tables.Destination.open(context, section) as destination:
            if template and destination.target.state is None:
                destination.target.define(template.schema, template.partition_by)
                destination.target.write(destination.target.rows(), Commit())
                destination.start_over()
            if not destination.has_appended_in_stage():
                load(destination, Source(self._rows(work, action, sql, context), ()))

    def _rows(self, work: Work, action: Action, sql: str, context: RunContext) -> Relation:
        if source := work.named(action.request.source):
            sql = f"SELECT * FROM {self._lake.name_of(source)}"
        elif not sql:
            records = work.variables.in_data(action.request.records)
            names = dict.fromkeys(name for record in records for name in record)
            rows = (", ".join(f"{literal(record.get(name))} AS {quote(name)}" for name in names) for record in records)
            sql = " UNION ALL ".join(f"SELECT {row}" for row in rows)
        return self._lake.datastore.query(context.engine, sql)
