"""Reads the rows that a source has gained since the last load.

The read starts at the stored value, not after it, so that a late row with that very value is not
missed. The rows at that edge are remembered by fingerprint, so that none is loaded twice.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pyarrow as pa

from guzzle_magic.config.parameters import Layer
from guzzle_magic.config.rendering import render_sql
from guzzle_magic.errors import DataError, UsageError, counted, nearest
from guzzle_magic.jobs.ingestion.fingerprints import fingerprint
from guzzle_magic.jobs.ingestion.incremental import Mark, WatermarkColumn, as_state, stored_marks
from guzzle_magic.jobs.ingestion.intake import open_service
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.unrecorded_rows import (
    comparable_columns,
    holds_any_of,
    refuse_after_unrecorded_load,
    refuse_unless_empty,
)
from guzzle_magic.jobs.tabular import tables_named
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import READ_COLUMNS, Relation, fetch, has_rows
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote, quote_all
from guzzle_magic.sql.types import STRING, VOID, Column, Type, find

MOST_FINGERPRINTS = 1_000_000
MOST_DAYS_AHEAD = 366
_PLACEHOLDER = re.compile(r"@\d\b")
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Increment:
    rows: Relation
    state: Mapping[str, object]
    start: str
    """Names where the read began, and so is the same for each attempt at it."""


@dataclass(frozen=True)
class _Cursor:
    key: str
    sql: str
    type: Type
    stored: Any
    """None while the column has had no value."""

    def compared(self, operator: str, value: Any) -> str:
        return (
            f"{self.sql} IS NOT NULL" if value is None else f"coalesce({self.sql} {operator} {literal(value)}, false)"
        )


class Watermarks:
    def __init__(self, job: IngestionJob, destination: Destination) -> None:
        assert job.source.incremental_load
        self._job, self._options, self._destination = job, job.source.incremental_load, destination
        self._context, self._engine = destination.context, destination.context.engine
        self._store = self._context.datastore(job.source.endpoint)
        self._marks, self._key = stored_marks(destination.ledger), self._options.key(self._context.parameters)
        self._cursor_keys = [column_key(column.name) for column in self._options.watermarking_columns]
        self._is_service = job.source.properties.uri is not None
        query, table = job.source.properties.own_query()[1], job.source.properties.table
        names = tables_named(query) if query else [table] if table else []
        self._tables = [f"{job.source.endpoint}.{name}".replace("`", "").lower() for name in names]
        # A service's records change their shape from call to call, so only their keys can be fingerprinted.
        self._rereads = self._options.lookback or (self._is_service and job.target.operation.needs_keys)

    def increment(self) -> Increment | None:
        """None where a service has no records."""
        mark = self._start()
        if mark.table and self._tables and mark.table not in self._tables:
            self._refuse_passing_over_rows(mark)
        if (rows := self._read(mark)) is None:
            return None
        cursors = self._cursors(rows, mark)
        if mark.values and not self._options.filter:
            rows = self._engine.view(f"SELECT * FROM {rows} WHERE {self._reached(cursors)}")
        advanced = self._advanced(rows, cursors, mark)
        names = [column.name for column in rows.data]
        wanted = self._job.source.properties.wanted_columns(self._context, names)
        wanted += [column.name for column in READ_COLUMNS if find(rows.schema, column.name)]
        new = rows if self._rereads else self._unseen(rows, cursors, mark)
        return Increment(
            self._engine.view(f"SELECT {quote_all(wanted)} FROM {new}"),
            as_state(self._marks | {self._key: advanced}),
            hashlib.sha256(repr((self._key, mark)).encode()).hexdigest()[:16],
        )

    def state_at_present(self) -> Mapping[str, object]:
        """The state after loading all that the source holds now."""
        rows = self._read(Mark()) or self._probe()
        return as_state(self._marks | {self._key: self._advanced(rows, self._cursors(rows, Mark()), Mark())})

    def state_at(self, values: Mapping[str, str]) -> Mapping[str, object]:
        """The state after loading the rows up to these values. Other columns keep theirs."""
        mark = Mark({**self._marks.get(self._key, Mark()).values, **values}, cursors=self._cursor_keys)
        for key in (key for key in self._cursor_keys if key not in mark.values):
            raise UsageError(
                f"'{key}' has no stored value, so all its rows would count as new.", cure=f"Add {key}=VALUE."
            )
        self._cursors(self._probe(), mark)
        return as_state(self._marks | {self._key: mark})

    def _start(self) -> Mark:
        if self._destination.loads_again:
            return Mark(seen={})
        cures = ["set {} COLUMN=VALUE", "mark-loaded {}"]
        refuse_after_unrecorded_load(self._destination, cures)
        mark = self._marks.get(self._key)
        # A column that the job has gained since would make every row look new.
        if mark and (not mark.cursors or set(self._cursor_keys) <= set(mark.cursors)):
            return mark
        is_new_key = self._marks and not mark and all(map(self._options.could_have_key, self._marks))
        if not is_new_key and self._job.full_target.only_adds:
            refuse_unless_empty(self._destination, "no watermark for it", cures)
        columns = self._options.watermarking_columns
        return Mark({column_key(column.name): column.value for column in columns if column.value is not None})

    def _reached(self, cursors: list[_Cursor]) -> str:
        reached = (cursor.compared(">=", self._looking_back(cursor.stored)) for cursor in cursors)
        return any_of([*reached, _have_no_value(cursors)])

    def _refuse_passing_over_rows(self, mark: Mark) -> None:
        """Another table's watermark will do if no row lies below it, or the target has such rows, as after a rename."""
        rows, destination = self._read(Mark()), self._destination
        assert rows
        below = self._engine.view(f"SELECT * FROM {rows} WHERE NOT ({self._reached(self._cursors(rows, mark))})")
        compared = comparable_columns(self._job, rows.names)
        if has_rows(self._engine, below) and not holds_any_of(destination, below, compared):
            name = self._context.run.name
            raise DataError(
                f"The watermark was taken from {mark.table}, and would keep out rows of {self._tables[0]}"
                " that lie below it. Nothing was loaded.",
                cure="If a parameter picks the table, list it in watermarking_key_columns. Otherwise say where to go on"
                f" with `state set {name} COLUMN=VALUE`, or load everything after `state reset {name} --yes`.",
            )

    def _read(self, mark: Mark) -> Relation | None:
        """The source's rows from about the mark on, with the cursor columns even where they are excluded."""
        if self._is_service:
            return self._download(mark)
        properties, cursors = self._job.source.properties, [c.name for c in self._options.watermarking_columns]
        conditions = [f"({condition}\n)" for condition in (properties.filter, self._condition(mark)) if condition]
        included = properties.include_columns
        changes = {
            "filter": " AND ".join(conditions) or None,
            "include_columns": (*included, *cursors) if included else (),
            "exclude_columns": [n for n in properties.exclude_columns if column_key(n) not in map(column_key, cursors)],
        }
        notes = list(self._context.report.notes)
        rows = properties.model_copy(update=changes).read(self._context, self._job.source.endpoint)
        self._context.report.notes[:] = notes  # What is wrong with the column lists is said once, later.
        return self._engine.stage(rows)

    def _download(self, mark: Mark) -> Relation | None:
        """With the stored values for @1 and @2 in the call's query. A parameter that lacks one is left out."""
        properties, cursors = self._job.source.properties, self._cursors(self._probe(), mark)
        starts = {f"@{number}": self._looking_back(cursor.stored) for number, cursor in enumerate(cursors, 1)}
        query = {
            name: _PLACEHOLDER.sub(lambda found: _in_iso(starts.get(found[0], found[0])), text)
            for name, text in properties.parameters.items()
            if all(starts.get(found, found) is not None for found in _PLACEHOLDER.findall(text))
        }
        intake = open_service(self._job, self._destination, properties.model_copy(update={"parameters": query}))
        return self._engine.stage(intake.rows) if intake else None

    def _probe(self) -> Relation:
        if self._is_service:
            columns = self._options.watermarking_columns
            values = (f"CAST(NULL AS {column.data_type or 'bigint'}) AS {quote(column.name)}" for column in columns)
            return self._engine.view(f"SELECT {', '.join(values)} LIMIT 0")
        nothing = self._job.source.properties.model_copy(update={"filter": "1 = 0"})
        return self._store.extract(self._engine, nothing.full_query(), nothing.plain_table, lambda names: names)

    def _condition(self, mark: Mark) -> str | None:
        """For the source, in its dialect. It may let more rows through than are new, but never fewer."""
        if not mark.values:
            return None
        probe, columns = self._probe(), self._options.watermarking_columns
        found = [_column(probe, column) for column in columns]
        texts = [mark.values.get(column_key(column.name)) for column in columns]
        starts = [
            self._looking_back(self._typed(text, c.type)) if _is_ordered(c.type) else None
            for text, c in zip(texts, found, strict=True)
        ]
        if self._options.filter:
            given = [text if start is None else str(start) for text, start in zip(texts, starts, strict=True)]
            return self._own_condition(self._options.filter, given)
        if None in starts:
            return None
        reached = [self._store.at_least(column.name, start) for column, start in zip(found, starts, strict=True)]
        return any_of([*reached, all_of(f"{self._store.quoted(column.name)} IS NULL" for column in found)])

    def _own_condition(self, template: str, values: list[str | None]) -> str | None:
        if None in values:
            return None
        names = {f"watermark_{number}": str(value) for number, value in enumerate(values, 1)}
        parameters = self._context.parameters
        parameters = replace(parameters, layers=[Layer("", names, is_trusted=False), *parameters.layers])
        return render_sql(re.sub(r"'@(\d+)'|@(\d+)", r"'${watermark_\1\2}'", template), parameters, self._store.dialect)

    def _cursors(self, rows: Relation, mark: Mark) -> list[_Cursor]:
        cursors = []
        for column in self._options.watermarking_columns:
            found, key = _column(rows, column), column_key(column.name)
            type_ = parse_type(column.data_type) if column.data_type and not _is_ordered(found.type) else found.type
            if not _is_ordered(type_) and type_ != VOID:
                raise DataError(
                    f"The watermark column '{column.name}' is a {type_}.",
                    cure="Choose a timestamp, date or integer column, or give this one such a data_type.",
                )
            type_, text = STRING if type_ == VOID else type_, mark.values.get(key)
            if (stored := self._typed(text, type_)) is None and text is not None:
                raise DataError(
                    f"The watermark '{text}' of '{column.name}' is not a valid {type_}.",
                    cure="Correct it with `state set`.",
                )
            cursors.append(_Cursor(key, f"try_cast({quote(found.name)} AS {type_})", type_, stored))
        return cursors

    def _typed(self, text: str | None, type_: Type) -> Any:
        if not text or (type_.is_temporal and text.strip().isdigit()):  # Spark would take digits for a year.
            return None
        return _in_utc(fetch(self._engine, f"SELECT try_cast({literal(text)} AS {type_})")[0][0])

    def _looking_back(self, value: Any) -> Any:
        if not (lookback := self._options.lookback) or value is None or isinstance(value, str):
            return value
        amount, unit = int(lookback.rstrip(" dhms")), _SECONDS.get(lookback[-1])
        if not isinstance(value, date):
            return value if unit else value - amount
        if unit is None:
            raise DataError(f"lookback is {lookback}, which has no unit.", cure="Add d, h, m or s.")
        seconds = amount * unit
        return value - (timedelta(seconds=seconds) if isinstance(value, datetime) else timedelta(-(-seconds // 86_400)))

    def _advanced(self, rows: Relation, cursors: list[_Cursor], mark: Mark) -> Mark:
        highest = ", ".join(f"greatest(max({c.sql}), CAST({literal(c.stored)} AS {c.type}))" for c in cursors)
        ((without_value, *tops),) = fetch(
            self._engine, f"SELECT count_if({_have_no_value(cursors)}), {highest} FROM {rows}"
        )
        if without_value:
            self._context.report.notes.append(f"{counted(without_value, 'row')} of the source had no watermark value.")
        moved = [replace(cursor, stored=_in_utc(top)) for cursor, top in zip(cursors, tops, strict=True)]
        for cursor in (cursor for cursor in moved if cursor not in cursors):
            _refuse_far_future(cursor, self._context.run.start_time)
        values = {cursor.key: str(cursor.stored) for cursor in moved if cursor.stored is not None}
        target = self._job.full_target
        # A merge takes a changed row again. To an append, a row with the same key and cursor is the same row.
        keys = () if target.operation.needs_keys else target.primary_key_columns
        identifying = {*map(column_key, keys), *(cursor.key for cursor in cursors)}
        is_keyed = keys and identifying <= set(map(column_key, rows.names))
        names = [c.name for c in rows.data if not is_keyed or column_key(c.name) in identifying]
        prints = f"SELECT {fingerprint(rows, names)} FROM {rows} WHERE {_at_edge(moved)} LIMIT {MOST_FINGERPRINTS + 1}"
        seen = Counter(found for (found,) in ([] if self._rereads else fetch(self._engine, prints)))
        if seen.total() > MOST_FINGERPRINTS and not target.operation.needs_keys:
            raise DataError(
                f"More than {MOST_FINGERPRINTS:,} rows share the highest watermark value, or have none.",
                cure="Choose a finer column, add a second one for the rows without a value, or merge by key.",
            )
        if moved == cursors and mark.seen and not seen:
            self._context.report.notes.append(
                "The source no longer has a row at the watermark. If its values have started again, see `state set`."
            )
            return mark
        if moved == cursors and list(mark.fingerprinted) == names:
            seen |= Counter(mark.seen)
        kept = {} if seen.total() > MOST_FINGERPRINTS else dict(seen)
        return Mark(values, kept, names, self._cursor_keys, next(iter(self._tables), None))

    def _unseen(self, rows: Relation, cursors: list[_Cursor], mark: Mark) -> Relation:
        if mark.seen is None and mark.values:
            above = [cursor.compared(">", cursor.stored) for cursor in cursors]
            is_first_load = self._key not in self._marks
            condition = any_of([*above, _have_no_value(cursors)] if is_first_load else above)
            return self._engine.view(f"SELECT * FROM {rows} WHERE {condition}")
        if not mark.seen:
            return rows
        seen = self._engine.from_arrow(pa.table({"fingerprint": list(mark.seen), "copies": list(mark.seen.values())}))
        print_ = fingerprint(rows, list(mark.fingerprinted))
        edge = f"SELECT *, {print_} AS _guzzle_print FROM {rows} WHERE {_at_edge(cursors)}"
        numbered = "row_number() OVER (PARTITION BY _guzzle_print ORDER BY _guzzle_print) AS _guzzle_copy"
        return self._engine.view(
            f"""SELECT * FROM {rows} WHERE NOT {_at_edge(cursors)}
                UNION ALL
                SELECT {", ".join(f"edge.{quote(name)}" for name in rows.names)}
                FROM (SELECT *, {numbered} FROM ({edge})) edge LEFT JOIN {seen} seen ON _guzzle_print = seen.fingerprint
                WHERE _guzzle_copy > coalesce(seen.copies, 0)"""
        )


def _column(rows: Relation, wanted: WatermarkColumn) -> Column:
    for column in rows.schema:
        if column_key(column.name) == column_key(wanted.name):
            return column
    raise DataError(f"The source has no watermark column '{wanted.name}'.", cure=nearest(wanted.name, rows.names))


def _refuse_far_future(cursor: _Cursor, now: datetime) -> None:
    """A typing error, or 9999-12-31 for "never". Forecasts and due dates do run somewhat ahead."""
    if isinstance(cursor.stored, date) and cursor.stored.toordinal() > now.toordinal() + MOST_DAYS_AHEAD:
        raise DataError(
            f"A row's '{cursor.key}' is {cursor.stored}. As the watermark, it would keep out all new rows until then.",
            cure="Correct the row, or leave it out with a query or a filter. Nothing was loaded.",
        )


def _is_ordered(type_: Type) -> bool:
    return type_.is_integer or type_.is_decimal or type_.is_temporal


def _in_utc(value: Any) -> Any:
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value


def _in_iso(value: Any) -> str:
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date) else str(value)


def _have_no_value(cursors: list[_Cursor]) -> str:
    return all_of(f"{cursor.sql} IS NULL" for cursor in cursors)


def _at_edge(cursors: list[_Cursor]) -> str:
    """The rows that a read from these values would meet again."""
    return any_of([*(cursor.compared("=", cursor.stored) for cursor in cursors), _have_no_value(cursors)])
