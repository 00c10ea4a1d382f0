"""Reads a source from its watermark on. A cursor is one watermark column with its type and stored value."""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from guzzle_magic.config.clock_changes import after_elapsed, time_into_change
from guzzle_magic.config.parameters import Layer
from guzzle_magic.config.rendering import render_sql
from guzzle_magic.errors import DataError, GuzzleError, nearest
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.ingestion.source_reader import open_service
from guzzle_magic.jobs.ingestion.watermark_section import Watermark, WatermarkColumn
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.column_origins import Tracer
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote
from guzzle_magic.sql.types import STRING, TIMESTAMP, VOID, Column, Type

_PLACEHOLDER = re.compile(r"@\d\b")
_SELECT_LIST = re.compile(r"\bSELECT\b.*?\bFROM\b", re.IGNORECASE | re.DOTALL)
_DAY = r"(?<!\w)(?:19|20)\d\d-?[01]\d-?[0-3]\d"
_DATE_AS_A_BOUND = re.compile(
    rf"(?:[<>]=?|\bBETWEEN|\bAND)[\s(]*(?:[a-z_]+[\s(]+)?'?{_DAY}(?:[ T][\d:.]+)?", re.IGNORECASE
)
_VOLATILE = re.compile(
    rf"{_DAY}|\d{{15}}|\b(?:current_date|current_timestamp|localtimestamp|sysdate)\b|\b(?:now|getdate|uuid)\s*\(",
    re.IGNORECASE,
)
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Cursor:
    key: str
    sql: str
    type: Type
    stored: Any
    """None while the column has had no value."""
    floor: Any
    """The lowest value that a new row may have. It is the stored one, except while the clocks change."""

    def compared(self, operator: str, value: Any) -> str:
        return (
            f"{self.sql} IS NOT NULL" if value is None else f"coalesce({self.sql} {operator} {literal(value)}, false)"
        )

    @property
    def is_at_edge(self) -> str:
        if self.floor == self.stored:
            return self.compared("=", self.stored)
        return all_of([self.compared(">=", self.floor), self.compared("<=", self.stored)])


class CursorSource:
    def __init__(self, job: IngestionSettings, destination: Destination) -> None:
        assert job.source.incremental_load
        self._job, self._options, self._destination = job, job.source.incremental_load, destination
        self._context, self._engine = destination.context, destination.context.engine
        self._store = self._context.datastore(job.source.endpoint)
        self._zone = ZoneInfo(self._context.home.environment(self._context.run.environment)[1].timezone)
        self.is_service = job.source.properties.uri is not None

    @cached_property
    def selection(self) -> str:
        """A digest of the tables and conditions that the job reads by, ignoring dates that bound a range."""
        source = self._job.source
        text = "" if self.is_service else _DATE_AS_A_BOUND.sub("", _SELECT_LIST.sub("", source.properties.full_query()))
        return hashlib.sha256(" ".join([source.endpoint, *text.split()]).encode()).hexdigest()[:12]

    def volatile_columns(self) -> set[str]:
        """The keys of a query's columns that may change from run to run, since they use the clock or a date."""
        if query := self._job.source.properties.own_query()[1]:
            with suppress(GuzzleError):  # Another database's dialect may not be understood.
                columns = Tracer(lambda table: None).query(query).columns
                return {column_key(c.name) for c in columns if c.sql != c.name and _VOLATILE.search(c.sql)}
        return set()

    def read(self, mark: Watermark) -> Relation | None:
        """The source's rows from about the mark on, with the cursor columns even where they are excluded."""
        if self.is_service:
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
        rows = properties.model_copy(update=changes).read_all(self._context, self._job.source.endpoint)
        self._context.report.notes[:] = notes  # What is wrong with the column lists is said once, later.
        return self._engine.stage(rows)

    def _download(self, mark: Watermark) -> Relation | None:
        """Calls the service with the stored values for @1 and @2. A parameter that has no value yet is left out."""
        properties, cursors = self._job.source.properties, self.cursors(self.probe(), mark)
        starts = {f"@{number}": self._looking_back(cursor.floor) for number, cursor in enumerate(cursors, 1)}
        query = {
            name: _PLACEHOLDER.sub(lambda found: _in_iso(starts.get(found[0], found[0])), text)
            for name, text in properties.parameters.items()
            if all(starts.get(found, found) is not None for found in _PLACEHOLDER.findall(text))
        }
        opened_source = open_service(self._job, self._destination, properties.model_copy(update={"parameters": query}))
        return self._engine.stage(opened_source.rows) if opened_source else None

    def probe(self) -> Relation:
        if self.is_service:
            columns = self._options.watermarking_columns
            values = (f"CAST(NULL AS {column.data_type or 'bigint'}) AS {quote(column.name)}" for column in columns)
            return self._engine.view(f"SELECT {', '.join(values)} LIMIT 0")
        nothing = self._job.source.properties.model_copy(update={"filter": "1 = 0"})
        return self._store.extract(self._engine, nothing.full_query(), nothing.plain_table, lambda names: names)

    def _condition(self, mark: Watermark) -> str | None:
        """A WHERE condition in the source's dialect. It may select more rows than are new, but never fewer."""
        if not mark.values:
            return None
        probe, columns = self.probe(), self._options.watermarking_columns
        found = [_column(probe, column) for column in columns]
        texts = [{**mark.values, **mark.floors}.get(column_key(column.name)) for column in columns]
        starts = [
            self._looking_back(self._typed(text, c.type)) if _is_ordered(c.type) else None
            for text, c in zip(texts, found, strict=True)
        ]
        if self._options.filter:
            given = [
                text if start is None else self._store.watermark_text(self._engine, start)
                for text, start in zip(texts, starts, strict=True)
            ]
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

    def cursors(self, rows: Relation, mark: Watermark) -> list[Cursor]:
        cursors = []
        for column in self._options.watermarking_columns:
            found, key = _column(rows, column), column_key(column.name)
            type_ = parse_type(column.data_type) if column.data_type and not _is_ordered(found.type) else found.type
            if not _is_ordered(type_) and type_ != VOID:
                raise DataError(
                    f"The watermark column '{column.name}' has values of type {type_}.",
                    cure="Choose a timestamp, date or integer column, or give this one such a data_type.",
                )
            type_, text = STRING if type_ == VOID else type_, mark.values.get(key)
            if (stored := self._typed(text, type_)) is None and text is not None:
                raise DataError(
                    f"The watermark '{text}' of '{column.name}' is not a valid {type_}.",
                    cure="Correct it with `state set`.",
                )
            floor = self._typed(mark.floors[key], type_) if key in mark.floors else stored
            cursors.append(Cursor(key, f"try_cast({quote(found.name)} AS {type_})", type_, stored, floor))
        return cursors

    def moved(self, cursor: Cursor, highest: Any) -> Cursor:
        """The cursor at a new highest value.

        When the clocks go back, 02:10 follows 02:40. So the floor of a time in that hour is the hour's start.
        """
        stored = floor = in_utc(highest)
        if _is_usual_time(stored):
            # An instant may have been read from a time without a zone, and so by the offset before the change.
            offset = (stored - timedelta(days=1)).astimezone(self._zone).utcoffset() if stored.tzinfo else timedelta()
            floor = stored - time_into_change(stored.replace(tzinfo=None) + offset, self._zone)
            floor = floor if cursor.floor is None else max(floor, cursor.floor)  # Lower rows were not read.
        return replace(cursor, stored=stored, floor=floor)

    def has_instants(self, rows: Relation) -> bool:
        return all(_column(rows, column).type == TIMESTAMP for column in self._options.watermarking_columns)

    def _typed(self, text: str | None, type_: Type) -> Any:
        if not text or (type_.is_temporal and text.strip().isdigit()):  # Spark would take digits for a year.
            return None
        return in_utc(fetch(self._engine, f"SELECT try_cast({literal(text)} AS {type_})")[0][0])

    def _looking_back(self, value: Any) -> Any:
        if not (lookback := self._options.lookback) or value is None or isinstance(value, str):
            return value
        amount, unit = int(lookback.rstrip(" dhms")), _SECONDS.get(lookback[-1])
        if not isinstance(value, date):
            return value if unit else value - amount
        if unit is None:
            raise DataError(f"lookback is {lookback}, which has no unit.", cure="Add d, h, m or s.")
        span = timedelta(seconds=amount * unit)
        if not isinstance(value, datetime):
            return value + timedelta(-span // timedelta(days=1))
        if value.tzinfo is None and _is_usual_time(value):  # The clocks may have skipped an hour since.
            return min(value - span, after_elapsed(value, -span, self._zone))
        return value - span

    def reached(self, cursors: list[Cursor]) -> str:
        reached = (cursor.compared(">=", self._looking_back(cursor.floor)) for cursor in cursors)
        return any_of([*reached, have_no_value(cursors)])


def _column(rows: Relation, wanted: WatermarkColumn) -> Column:
    for column in rows.schema:
        if column_key(column.name) == column_key(wanted.name):
            return column
    raise DataError(f"The source has no watermark column '{wanted.name}'.", cure=nearest(wanted.name, rows.names))


def _is_ordered(type_: Type) -> bool:
    return type_.is_integer or type_.is_decimal or type_.is_temporal


def _is_usual_time(value: Any) -> bool:
    """Not in the first or last year, where a change of zone may overflow."""
    return isinstance(value, datetime) and MINYEAR < value.year < MAXYEAR


def in_utc(value: Any) -> Any:
    return value.astimezone(UTC) if _is_usual_time(value) and value.tzinfo else value


def _in_iso(value: Any) -> str:
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date) else str(value)


def have_no_value(cursors: list[Cursor]) -> str:
    return all_of(f"{cursor.sql} IS NULL" for cursor in cursors)


def at_edge(cursors: list[Cursor]) -> str:
    """The condition for the rows that the next read would return again: those at the watermark, or with NULL."""
    return any_of([*(cursor.is_at_edge for cursor in cursors), have_no_value(cursors)])
