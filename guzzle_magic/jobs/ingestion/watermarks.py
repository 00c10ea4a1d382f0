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
from guzzle_magic.jobs.ingestion.incremental import Mark, WatermarkColumn, as_state, stored_marks
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.conversions import as_text
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote, quote_all
from guzzle_magic.sql.types import BINARY, STRING, TIMESTAMP, VOID, Column, Type

MOST_FINGERPRINTS = 1_000_000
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

    def increment(self) -> Increment:
        mark = self._start()
        rows = self._read(mark)
        cursors = self._cursors(rows, mark)
        if mark.values and not self._options.filter:
            reached = (cursor.compared(">=", self._looking_back(cursor.stored)) for cursor in cursors)
            rows = self._engine.view(f"SELECT * FROM {rows} WHERE {any_of([*reached, _have_no_value(cursors)])}")
        advanced = self._advanced(rows, cursors, mark)
        wanted = self._job.source.properties.wanted_columns(self._context, rows.names)
        new = rows if self._options.lookback else self._unseen(rows, cursors, mark)
        return Increment(
            self._engine.view(f"SELECT {quote_all(wanted)} FROM {new}"),
            as_state(self._marks | {self._key: advanced}),
            hashlib.sha256(repr((self._key, mark)).encode()).hexdigest()[:16],
        )

    def state_at_present(self) -> Mapping[str, object]:
        """The state after loading all that the source holds now."""
        rows = self._read(Mark())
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
        mark = self._marks.get(self._key)
        # A column that the job has gained since would make every row look new.
        if mark and (not mark.cursors or set(self._cursor_keys) <= set(mark.cursors)):
            return mark
        target, name = self._destination.target, self._context.run.name
        is_unknown = (mark or not self._marks) and self._job.full_target.only_adds and target.state
        if is_unknown and fetch(self._engine, f"SELECT 1 FROM {target.rows()} LIMIT 1"):
            raise DataError(
                "The table has rows, but this job has no watermark for it, so it might add them again.",
                where=target.name,
                cure=f"Say what is loaded with `state set {name} COLUMN=VALUE` or `state mark-loaded {name}`,"
                f" or load everything after `state reset {name} --yes`. `state show {name}` shows the result.",
            )
        columns = self._options.watermarking_columns
        return Mark({column_key(column.name): column.value for column in columns if column.value is not None})

    def _read(self, mark: Mark) -> Relation:
        """The source's rows from about the mark on, with the cursor columns even where they are excluded."""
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

    def _probe(self) -> Relation:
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
        return _in_utc(fetch(self._engine, f"SELECT try_cast({literal(text)} AS {type_})")[0][0]) if text else None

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
        values = {cursor.key: str(cursor.stored) for cursor in moved if cursor.stored is not None}
        target = self._job.full_target
        # A merge takes a changed row again. To an append, a row with the same key and cursor is the same row.
        keys = () if target.operation.needs_keys else target.primary_key_columns
        identifying = {*map(column_key, keys), *(cursor.key for cursor in cursors)}
        is_keyed = keys and identifying <= set(map(column_key, rows.names))
        names = [name for name in rows.names if not is_keyed or column_key(name) in identifying]
        prints = f"SELECT {_fingerprint(rows, names)} FROM {rows} WHERE {_at_edge(moved)} LIMIT {MOST_FINGERPRINTS + 1}"
        seen = Counter(found for (found,) in ([] if self._options.lookback else fetch(self._engine, prints)))
        if seen.total() > MOST_FINGERPRINTS and not target.operation.needs_keys:
            raise DataError(
                f"More than {MOST_FINGERPRINTS:,} rows share the highest watermark value, or have none.",
                cure="Choose a finer column, add a second one for the rows without a value, or merge by key.",
            )
        if moved == cursors and mark.seen and not seen:
            return mark
        if moved == cursors and list(mark.fingerprinted) == names:
            seen |= Counter(mark.seen)
        return Mark(values, {} if seen.total() > MOST_FINGERPRINTS else dict(seen), names, self._cursor_keys)

    def _unseen(self, rows: Relation, cursors: list[_Cursor], mark: Mark) -> Relation:
        if mark.seen is None and mark.values:
            above = [cursor.compared(">", cursor.stored) for cursor in cursors]
            is_first_load = self._key not in self._marks
            condition = any_of([*above, _have_no_value(cursors)] if is_first_load else above)
            return self._engine.view(f"SELECT * FROM {rows} WHERE {condition}")
        if not mark.seen:
            return rows
        seen = self._engine.from_arrow(pa.table({"fingerprint": list(mark.seen), "copies": list(mark.seen.values())}))
        fingerprint = _fingerprint(rows, list(mark.fingerprinted))
        edge = f"SELECT *, {fingerprint} AS _guzzle_print FROM {rows} WHERE {_at_edge(cursors)}"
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


def _is_ordered(type_: Type) -> bool:
    return type_.is_integer or type_.is_decimal or type_.is_temporal


def _in_utc(value: Any) -> Any:
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value


def _have_no_value(cursors: list[_Cursor]) -> str:
    return all_of(f"{cursor.sql} IS NULL" for cursor in cursors)


def _at_edge(cursors: list[_Cursor]) -> str:
    """The rows that a read from these values would meet again."""
    return any_of([*(cursor.compared("=", cursor.stored) for cursor in cursors), _have_no_value(cursors)])


def _fingerprint(rows: Relation, names: list[str]) -> str:
    """The same on both engines, in any time zone, and for 5 and 5.0."""
    types, parts = {column.name.lower(): column.type for column in rows.schema}, []
    for name in names:
        if (type_ := types.get(name.lower())) is None:
            what = f"The source no longer has '{name}', so the rows at the watermark cannot be recognised."
            raise DataError(what, cure="Restore it, or confirm the stored value with `state set`.")
        text = as_text(x := quote(name), type_)
        if type_ == TIMESTAMP:
            text = f"CAST(unix_micros({x}) AS string)"
        elif type_ == BINARY:
            text = f"md5({x})"
        elif type_.is_floating or type_.is_decimal:
            whole = f"try_cast({x} AS bigint)"
            text = f"CASE WHEN {whole} = {x} THEN CAST({whole} AS string) ELSE {text} END"
        parts.append(f"coalesce(md5({text}), '-')")
    return f"left(md5(concat({', '.join(parts)})), 16)"
