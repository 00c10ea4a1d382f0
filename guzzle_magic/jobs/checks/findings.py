"""Shows and stores the summary and detail tables of recon and constraint checks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.display.blocks import Grid
from guzzle_magic.errors import DataError, nearest
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.engines import Relation, count_rows, fetch
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import find

MOST_ROWS_SHOWN = 1000


def alias_of(table: str | None) -> str:
    """Lets expressions write `orders.id` for a column of the table `shop.orders`."""
    return quote(TableName.parse(table).parts[-1] if table and "${" not in table else "source")


def columns_of(rows: Relation, names: Sequence[str], option: str) -> list[str]:
    """The named columns, quoted."""
    for name in names:
        if find(rows.schema, name) is None:
            raise DataError(f"{option} names '{name}', which the rows lack.", cure=nearest(name, rows.names))
    return [quote(name) for name in names]


def numbered(prefix: str, expressions: Sequence[str]) -> dict[str, str]:
    """Gives expressions names that cannot clash with the user's."""
    return {f"_guzzle_{prefix}{number}": sql for number, sql in enumerate(expressions)}


def select_list(items: Mapping[str, str]) -> str:
    return ", ".join(f"{sql} AS {name}" for name, sql in items.items())


def group_by(expressions: Sequence[str]) -> str:
    return f" GROUP BY {', '.join(expressions)}" if expressions else ""


@dataclass(frozen=True)
class ResultTable:
    """A summary or a detail. Besides `fields`, its rows have numbered `group` and `key` columns."""

    caption: str
    table: str
    rows: Relation
    fields: Sequence[str]
    groups: Sequence[str]
    keys: Sequence[str] = ()
    first: str = ""
    """A condition for the rows that are shown before the others."""

    def publish(self, context: RunContext, endpoint: str | None) -> None:
        """Shows the rows in the run's result. With an endpoint, also appends them to their table there."""
        self._show(context)
        if endpoint and not context.is_preview:
            self._store(context, endpoint)

    def _show(self, context: RunContext) -> None:
        columns = [*numbered("group", self.groups), *numbered("key", self.keys), *map(quote, self.fields)]
        order = ", ".join([f"{self.first} DESC", *columns] if self.first else columns)
        query = f"SELECT {', '.join(columns)} FROM {self.rows} ORDER BY {order} LIMIT {MOST_ROWS_SHOWN}"
        if rows := fetch(context.engine, query):
            total = count_rows(context.engine, self.rows) if len(rows) == MOST_ROWS_SHOWN else len(rows)
            context.report.artifacts.append(Grid([*self.groups, *self.keys, *self.fields], rows, self.caption, total))

    def _store(self, context: RunContext, endpoint: str) -> None:
        run = context.run
        items = {
            "job_instance_id": f"CAST({run.job_instance_id} AS bigint)",
            "job": literal(run.name),
            "business_date": f"CAST('{date_text(run.business_date)}' AS timestamp)",
            "group_values": _as_json("group", self.groups),
            **({"key_values": _as_json("key", self.keys)} if self.keys else {}),
            **{quote(name): quote(name) for name in self.fields},
        }
        rows = context.engine.view(f"SELECT {select_list(items)} FROM {self.rows}")
        section = TargetSection.model_validate({"endpoint": endpoint, "properties": {"table": self.table}})
        # A report of its own, since the run's counts are about the rows that were checked.
        with Destination.open(replace(context, report=Report(), stage_key=None, stage_name=""), section) as destination:
            earlier_try = f"job_instance_id = {run.job_instance_id}" if destination.ledger.last_load() else None
            load(destination, Source(rows, rows.names, replacing=earlier_try))
        context.report.has_side_effects = True


def _as_json(prefix: str, names: Sequence[str]) -> str:
    pairs = (f"{literal(name)}, CAST({column} AS string)" for column, name in numbered(prefix, names).items())
    return f"to_json(named_struct({', '.join(pairs)}))" if names else "'{}'"
