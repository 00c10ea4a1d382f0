"""Reads the rows that a source has gained since the last load.

The read starts at the stored value, not after it, so that a late row with that very value is not
missed. The rows at that edge are remembered by fingerprint, so that none is loaded twice.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime

import pyarrow as pa

from guzzle_magic.errors import DataError, UsageError, counted
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.ingestion.unrecorded_rows import (
    holds_all_of,
    holds_any_of,
    refuse_after_unrecorded_load,
    refuse_unless_empty,
)
from guzzle_magic.jobs.ingestion.watermark_columns import Cursor, CursorSource, at_edge, have_no_value
from guzzle_magic.jobs.ingestion.watermark_section import Watermark, as_state, stored_watermarks
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import READ_COLUMNS, Relation, fetch, has_rows
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.conversions import as_text
from guzzle_magic.sql.quoting import any_of, literal, quote, quote_all
from guzzle_magic.sql.types import BINARY, TIMESTAMP, find

MOST_FINGERPRINTS = 1_000_000
MOST_DAYS_AHEAD = 366
MOST_SELECTIONS = 200


@dataclass(frozen=True)
class Increment:
    rows: Relation
    state: Mapping[str, object]
    start: str
    """A digest of where the read began. It is the same for each attempt at this load."""
    is_idle: bool
    """Whether there are no rows, and the watermark stays as it is."""


class IncrementalReader:
    def __init__(self, job: IngestionSettings, destination: Destination) -> None:
        assert job.source.incremental_load
        self._job, self._options, self._destination = job, job.source.incremental_load, destination
        self._context, self._engine = destination.context, destination.context.engine
        self._source = CursorSource(job, destination)
        self._marks, self._key = stored_watermarks(destination.ledger), self._options.key(self._context.parameters)
        self._reader_version = self._context.datastore(job.source.endpoint).reader_version
        self._cursor_keys = [column_key(column.name) for column in self._options.watermarking_columns]
        # A service's records change their shape from call to call, so only their keys can be fingerprinted.
        self._rereads = self._options.lookback or (self._source.is_service and job.target.operation.needs_keys)

    def increment(self) -> Increment | None:
        """None where a service has no records."""
        mark = self._start()
        if (rows := self._source.read(mark)) is None:
            return None
        if mark.selections and mark.selections[-1] != self._source.selection and not self._source.is_service:
            self._refuse_passing_over_rows(rows, mark)
        cursors = self._source.cursors(rows, mark)
        if mark.selections and mark.reader_version != self._reader_version:
            self._refuse_outdated(rows, cursors, mark)
        if mark.values and not self._options.filter:
            rows = self._engine.view(f"SELECT * FROM {rows} WHERE {self._source.reached(cursors)}")
        advanced = self._advanced(rows, cursors, mark)
        names = [column.name for column in rows.data]
        wanted = self._job.source.properties.wanted_columns(self._context, names)
        wanted += [column.name for column in READ_COLUMNS if find(rows.schema, column.name)]
        new = rows if self._rereads else self._unseen(rows, cursors, mark)
        return Increment(
            self._engine.view(f"SELECT {quote_all(wanted)} FROM {new}"),
            as_state(self._marks | {self._key: advanced}),
            hashlib.sha256(repr((self._key, mark)).encode()).hexdigest()[:16],
            is_idle=advanced == self._marks.get(self._key) and not has_rows(self._engine, new),
        )

    def state_at_present(self) -> Mapping[str, object]:
        """The state after loading all that the source holds now."""
        rows = self._source.read(Watermark()) or self._source.probe()
        return as_state(
            self._marks | {self._key: self._advanced(rows, self._source.cursors(rows, Watermark()), Watermark())}
        )

    def state_at(self, values: Mapping[str, str]) -> Mapping[str, object]:
        """The state after loading the rows up to these values. Other columns keep theirs."""
        mark = Watermark({**self._marks.get(self._key, Watermark()).values, **values}, cursors=self._cursor_keys)
        for key in (key for key in self._cursor_keys if key not in mark.values):
            raise UsageError(
                f"'{key}' has no stored value, so all its rows would count as new.", cure=f"Add {key}=VALUE."
            )
        self._source.cursors(self._source.probe(), mark)
        return as_state(self._marks | {self._key: mark})

    def _start(self) -> Watermark:
        if self._destination.loads_again:
            return Watermark(seen={})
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
        return Watermark({column_key(column.name): column.value for column in columns if column.value is not None})

    def _refuse_passing_over_rows(self, reached: Relation, mark: Watermark) -> None:
        """Refuses to keep the watermark for a changed table or condition, if that would skip unloaded rows.

        If the target holds some of the rows, it is the same source under a new name. But if the job alternates between
        sources, the target must hold them all.
        """
        destination = self._destination
        compared = self._job.untransformed(reached.names) - self._source.volatile_columns()
        self._context.report.notes.append("The source's table or condition has changed, and the watermark stays.")
        takes_turns = self._source.selection in mark.selections
        if not takes_turns and holds_any_of(destination, reached, compared):
            return  # This spares reading the whole source.
        rows = self._source.read(Watermark())
        assert rows
        is_reached = self._source.reached(self._source.cursors(rows, mark))
        below = self._engine.view(f"SELECT * FROM {rows} WHERE NOT ({is_reached})")
        holds = holds_all_of if takes_turns else holds_any_of
        if has_rows(self._engine, below) and not holds(destination, below, compared):
            name = self._context.run.name
            raise DataError(
                "The watermark comes from another source table or condition, and would keep out rows of this one"
                " that lie below it. Nothing was loaded.",
                cure="If a parameter picks the rows, list it in watermarking_key_columns. Otherwise say where to go on"
                f" with `state set {name} COLUMN=VALUE`, or load everything after `state reset {name} --yes`.",
            )

    def _refuse_outdated(self, rows: Relation, cursors: list[Cursor], mark: Watermark) -> None:
        """Refuses a watermark of an earlier release that read this database's times or values differently."""
        instants = (mark.values.get(cursor.key) for cursor in cursors if cursor.type == TIMESTAMP)
        lacks_zone = any(text and not datetime.fromisoformat(text).tzinfo for text in instants)
        edge = set(mark.seen or ()) if self._job.full_target.only_adds else set()
        if lacks_zone or (edge and not edge <= set(self._fingerprints(rows, list(mark.fingerprinted), cursors))):
            values = " ".join(f"{key}='{text}'" for key, text in mark.values.items())
            raise DataError(
                "The watermark was stored by a release that read this database's values otherwise. Nothing was loaded.",
                cure=f"Confirm it with `state set {self._context.run.name} {values}`. A time there is in the"
                " database server's zone: add its offset, unless that is the environment's too.",
            )

    def _advanced(self, rows: Relation, cursors: list[Cursor], mark: Watermark) -> Watermark:
        highest = ", ".join(f"greatest(max({c.sql}), CAST({literal(c.stored)} AS {c.type}))" for c in cursors)
        ((without_value, met_again, *tops),) = fetch(
            self._engine,
            f"SELECT count_if({have_no_value(cursors)}), count_if({at_edge(cursors)}), {highest} FROM {rows}",
        )
        if without_value:
            self._context.report.notes.append(f"{counted(without_value, 'row')} of the source had no watermark value.")
        moved = [self._source.moved(cursor, top) for cursor, top in zip(cursors, tops, strict=True)]
        for cursor in (cursor for cursor in moved if cursor not in cursors):
            _refuse_far_future(cursor, self._context.run.start_time)
        values = {cursor.key: str(cursor.stored) for cursor in moved if cursor.stored is not None}
        target = self._job.full_target
        # A merge takes a changed row again. To an append, a row with the same key and cursor is the same row.
        keys = () if target.operation.needs_keys else target.primary_key_columns
        identifying = {*map(column_key, keys), *(cursor.key for cursor in cursors)}
        is_keyed = keys and identifying <= set(map(column_key, rows.names))
        if not is_keyed:
            identifying |= {column_key(column.name) for column in rows.data} - self._source.volatile_columns()
        names = [column.name for column in rows.data if column_key(column.name) in identifying]
        seen = self._fingerprints(rows, names, moved)
        if seen.total() > MOST_FINGERPRINTS and self._source.has_instants(rows):  # They need no lower floor.
            moved = [replace(cursor, floor=cursor.stored) for cursor in moved]
            seen = self._fingerprints(rows, names, moved)
        if seen.total() > MOST_FINGERPRINTS and not target.operation.needs_keys:
            raise DataError(
                f"More than {MOST_FINGERPRINTS:,} rows share the highest watermark value, or have none.",
                cure="Choose a finer column, add a second one for the rows without a value, or merge by key.",
            )
        if moved == cursors and mark.seen and not met_again:
            self._context.report.notes.append(
                "The source no longer has a row at the watermark. If its values have started again, see `state set`."
            )
            return mark
        if moved == cursors and list(mark.fingerprinted) == names:
            seen |= Counter(mark.seen)
        kept = {} if seen.total() > MOST_FINGERPRINTS else dict(seen)
        earlier = [selection for selection in mark.selections if selection != self._source.selection]
        selections = [*earlier, self._source.selection][-MOST_SELECTIONS:]
        floors = {cursor.key: str(cursor.floor) for cursor in moved if cursor.floor != cursor.stored}
        return Watermark(values, kept, names, self._cursor_keys, selections, floors, self._reader_version)

    def _fingerprints(self, rows: Relation, names: list[str], cursors: list[Cursor]) -> Counter[str]:
        prints = f"SELECT {fingerprint(rows, names)} FROM {rows} WHERE {at_edge(cursors)} LIMIT {MOST_FINGERPRINTS + 1}"
        return Counter(found for (found,) in ([] if self._rereads else fetch(self._engine, prints)))

    def _unseen(self, rows: Relation, cursors: list[Cursor], mark: Watermark) -> Relation:
        if mark.seen is None and mark.values:
            above = [cursor.compared(">", cursor.stored) for cursor in cursors]
            is_first_load = self._key not in self._marks
            condition = any_of([*above, have_no_value(cursors)] if is_first_load else above)
            return self._engine.view(f"SELECT * FROM {rows} WHERE {condition}")
        if not mark.seen:
            return rows
        seen = self._engine.from_arrow(pa.table({"fingerprint": list(mark.seen), "copies": list(mark.seen.values())}))
        print_ = fingerprint(rows, list(mark.fingerprinted))
        edge = f"SELECT *, {print_} AS _guzzle_print FROM {rows} WHERE {at_edge(cursors)}"
        numbered = "row_number() OVER (PARTITION BY _guzzle_print ORDER BY _guzzle_print) AS _guzzle_copy"
        return self._engine.view(
            f"""SELECT * FROM {rows} WHERE NOT {at_edge(cursors)}
                UNION ALL
                SELECT {", ".join(f"edge.{quote(name)}" for name in rows.names)}
                FROM (SELECT *, {numbered} FROM ({edge})) edge LEFT JOIN {seen} seen ON _guzzle_print = seen.fingerprint
                WHERE _guzzle_copy > coalesce(seen.copies, 0)"""
        )


def _refuse_far_future(cursor: Cursor, now: datetime) -> None:
    """A typing error, or 9999-12-31 for "never". Forecasts and due dates do run somewhat ahead."""
    if isinstance(cursor.stored, date) and cursor.stored.toordinal() > now.toordinal() + MOST_DAYS_AHEAD:
        raise DataError(
            f"A row's '{cursor.key}' is {cursor.stored}. As the watermark, it would keep out all new rows until then.",
            cure="Correct the row, or leave it out with a query or a filter. Nothing was loaded.",
        )


def fingerprint(rows: Relation, names: list[str]) -> str:
    """SQL for a row's checksum, which is the same on both engines, in any time zone, and for 5 and 5.0."""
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
            text = f"rtrim('0', {text})" if type_.is_decimal and type_.scale else text  # The scale may change.
            text = f"CASE WHEN {whole} = {x} THEN CAST({whole} AS string) ELSE {text} END"
        parts.append(f"coalesce(md5({text}), '-')")
    return f"left(md5(concat({', '.join(parts)})), 16)"
