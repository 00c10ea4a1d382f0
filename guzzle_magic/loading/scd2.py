"""The change set of effective_date_merge, which keeps a row's history as dated versions.

Each source row is first given its case, by a join with the key's active row:

    new       no active row                      insert the next version
    version   a history column changed           close the active row, insert the next
    correct   the same, on the row's own date    rewrite the active row
    update    another column changed             update in place
    close     a delete                           close the active row
    same      nothing changed                    refresh
    ignore    a stale row, or a pointless delete nothing

A change feed may bring several versions of a key. The first gets its case as above, and the later ones are new. All but
the last end in the same run.
"""

from __future__ import annotations

from datetime import date, datetime, timedelta

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.errors import DataError
from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.cdc_versions import versions_of
from guzzle_magic.loading.duplicate_keys import CHANGE_NUMBER, describe_key
from guzzle_magic.loading.row_values import SEQUENCE, RowValues
from guzzle_magic.loading.surrogate_keys import new_keys
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.key_ranges import KeyRange, KeyRanges
from guzzle_magic.sql.merge import Clause, Merge, Side
from guzzle_magic.sql.quoting import all_of, literal, quote, quote_all
from guzzle_magic.sql.types import DATE, TIMESTAMP

START, END, VERSION, CREATED = Framework.START, Framework.END, Framework.VERSION, Framework.CREATED
_PRECEDES_ACTIVE = "s._guzzle_start < s._guzzle_active_start AND s._guzzle_case NOT IN ('same', 'ignore')"


def plan_scd2(values: RowValues, source: Relation, target: Target, table: Relation, *, marks_absent: bool) -> Merge:
    """`table` holds those of the target's rows that the source can touch."""
    return _History(values, target, table, has_several=CHANGE_NUMBER in source.names).plan(source, marks_absent)


def end_dates_needed(values: RowValues, source: Relation) -> KeyRanges:
    """Lets the target pass over the rows that were closed before this run's date, where they decide nothing."""
    end = values.shape.framework[END]
    looks_back = values.order_columns or values.has(VERSION) or values.time(START) or CHANGE_NUMBER in source.names
    if looks_back or end.type not in (DATE, TIMESTAMP):
        return ()
    # Two days cover every time zone.
    since = values.context.business_date.date() - timedelta(days=2)
    return [KeyRange(end, str(since), str(date.max if end.type == DATE else datetime.max), has_null=True)]


class _History:
    def __init__(self, values: RowValues, target: Target, table: Relation, *, has_several: bool) -> None:
        self.values, self.target, self.table, self.engine = values, target, table, values.context.engine
        self.has_several = has_several
        """Whether the source has several changes for some key."""
        shape = values.shape
        self.scope = shape.truncated("t.")
        self.is_active = all_of([f"{values.stored(END)} IS NULL", self.scope])
        self.keys = ", ".join(f"s.{quote(key)}" for key in shape.keys)
        # A column such as the batch id changes on every run without being history.
        incidental = {column_key(column.name) for column in shape.section.additional_columns}
        incidental |= {column_key(name) for name in shape.keys}
        self.tracked = shape.named(shape.section.properties.history_columns, "history_columns") or [
            name for name in shape.supplied if column_key(name) not in incidental
        ]
        self.untracked = [name for name in values.updated_columns if name not in self.tracked]

    def plan(self, source: Relation, marks_absent: bool) -> Merge:
        values = self.values
        cases = self.engine.stage(self._cases_of_versions(source) if self.has_several else self._cases(source))
        found = fetch(
            self.engine, f"SELECT _guzzle_case, count(*), bool_or({_PRECEDES_ACTIVE}) FROM {cases} s GROUP BY 1"
        )
        occurring = {case for case, _, _ in found}
        self._refuse_earlier_dates(cases, any(is_early for _, _, is_early in found), "new" in occurring, marks_absent)
        by_case = {case: clauses for case, clauses in self._clauses_by_case().items() if case in occurring}
        # Other rows meet the table only where that keeps their keys from counting as absent.
        meeting = ", ".join(map(literal, sorted(occurring - {"new"} if marks_absent else by_case))) or "NULL"
        sequence = "0"
        if values.has(Framework.SEQUENCE):
            inserts = sum(count for case, count, _ in found if case in ("new", "version"))
            sequence = new_keys(
                values, self.target, "s._guzzle_meets_active", inserts, [CHANGE_NUMBER] * self.has_several
            )
        # A new version needs two rows: one meets the active row and closes it, the other meets none.
        rows = self.engine.view(
            f"""SELECT s.*, {sequence} AS {SEQUENCE} FROM (
                    SELECT *, true AS _guzzle_meets_active FROM {cases} WHERE _guzzle_case IN ({meeting})
                    UNION ALL SELECT *, NULL FROM {cases} WHERE _guzzle_case IN ('new', 'version')) s"""
        )
        inserted = values.inserted() | values.setting(
            {START: "s._guzzle_start", VERSION: "s._guzzle_version", CREATED: "s._guzzle_created"}
        )
        inserted |= self._ending_in_this_run()
        clauses = [clause for clauses in by_case.values() for clause in clauses]
        clauses.append(Clause("source_only", "insert", "s._guzzle_meets_active IS NULL", inserted))
        if marks_absent:
            clauses += self._deletes("target_only", "true")
        on = f"{values.same_key} AND s._guzzle_meets_active = ({values.stored(END)} IS NULL)"
        return Merge(rows.name, on, clauses, self.is_active)

    def _clauses_by_case(self) -> dict[str, list[Clause]]:
        """What each case does to the active row."""
        values = self.values
        refreshed = values.refreshed(is_current=True)
        in_place = values.copied(self.untracked) | refreshed | self._ending_in_this_run()
        updates = {
            "version": self._closing("matched"),
            "correct": in_place | values.copied(self.tracked),
            "update": in_place,
        }
        if values.has(Framework.REFRESHED):
            updates["same"] = refreshed
        clauses = {
            case: [Clause("matched", "update", f"s._guzzle_case = '{case}'", new)] for case, new in updates.items()
        }
        for case in ("correct", "update") if self.has_several else ():
            is_deleted = f"s._guzzle_case = '{case}' AND s._guzzle_is_then_deleted"
            clauses[case].insert(0, Clause("matched", "update", is_deleted, updates[case], marks_deleted=True))
        return clauses | {"close": self._deletes("matched", "s._guzzle_case = 'close'")}

    def _ending_in_this_run(self) -> dict[str, str]:
        """Closes a row's version where the source already has the next one."""
        ending = {END: "s._guzzle_end", Framework.CURRENT: "if(s._guzzle_end IS NULL, 'Y', 'N')"}
        return self.values.setting(ending) if self.has_several else {}

    def _start(self, *, has_source_row: bool = True) -> str:
        business_date = f"'{date_text(self.values.context.business_date)}'"
        given = self.values.time(START, has_source_row=has_source_row)
        start = f"coalesce(CAST({given or 'NULL'} AS timestamp), CAST({business_date} AS timestamp))"
        return f"CAST({start} AS {self.values.shape.framework[START].type})"

    def _closing(self, side: Side) -> dict[str, str]:
        values, has_source_row = self.values, side == "matched"
        end = self._just_before(f"CAST({self._start(has_source_row=has_source_row)} AS timestamp)")
        if given := values.time(END, has_source_row=has_source_row):
            end = f"coalesce(CAST({given} AS timestamp), {end})"
        return values.refreshed(is_current=False, has_source_row=has_source_row) | values.setting({END: end})

    def _just_before(self, start: str) -> str:
        shape, second = self.values.shape, f"{start} - INTERVAL 1 SECOND"
        if shape.section.properties.version_gap == "second":
            return second
        if not (column := shape.framework[END]).as_stored:
            return f"{start} - INTERVAL 1 MICROSECOND"
        # A database's coarser column would round that up to the start. SQL Server's datetime has steps of 3 ms.
        ends = (f"{start} - INTERVAL {gap} MILLISECOND" for gap in (1, 3))
        choices = (f"WHEN {shape.as_stored(column.name, end)} < {start} THEN {end}" for end in ends)
        return f"CASE {' '.join(choices)} ELSE {second} END"

    def _deletes(self, side: Side, condition: str) -> list[Clause]:
        # A row deleted on the date that it began was never in force. Only a feed keeps such a version.
        began_now = f"{self.values.stored(START)} = {self._start(has_source_row=side == 'matched')}"
        closing = Clause(side, "update", condition, self._closing(side), marks_deleted=True)
        if self.values.shape.keeps_every_change:
            return [closing]
        return [Clause(side, "delete", all_of([condition, began_now])), closing]

    def _cases_of_versions(self, changes: Relation) -> Relation:
        values = self.values
        end_of_previous = self._closing("matched")[values.shape.framework[END].name]
        cases = self._cases(versions_of(values, changes, self.table, self.tracked, self._start(), end_of_previous))
        created = f"if(s._guzzle_follows_delete, {values.created()}, s._guzzle_created)" if values.has(CREATED) else "0"
        in_order = f"PARTITION BY {self.keys} ORDER BY {CHANGE_NUMBER}"
        return self.engine.view(
            f"""SELECT * EXCEPT (_guzzle_version, _guzzle_created), {created} AS _guzzle_created,
                       _guzzle_version - 1 + count_if(_guzzle_case IN ('new', 'version')) OVER ({in_order})
                           AS _guzzle_version
                FROM (SELECT * EXCEPT (_guzzle_case),
                             CASE WHEN NOT _guzzle_is_first THEN if({values.is_delete}, 'ignore', 'new')
                                  WHEN _guzzle_case = 'same' AND _guzzle_end IS NOT NULL THEN 'update'
                                  ELSE _guzzle_case END AS _guzzle_case
                      FROM {cases} s) s"""
        )

    def _cases(self, source: Relation) -> Relation:
        values, start = self.values, self._start()
        if values.order_columns:
            # Closed rows count too: a redelivered change must not bring a deleted key back.
            is_stale = values.is_stale(or_equal=bool(values.shape.section.delete_when))
            superseded = (
                f"EXISTS (SELECT 1 FROM {self.table} t WHERE {values.same_key} AND {self.scope} AND {is_stale})"
            )
        else:
            superseded = "false"
        version = "1"
        if values.has(VERSION):  # Closed rows count, for a key that was absent and returns.
            highest = f"""SELECT {quote_all(values.shape.keys)}, max({values.stored(VERSION)}) AS _guzzle_highest
                          FROM {self.table} t WHERE {self.scope} GROUP BY {quote_all(values.shape.keys)}"""
            source = self.engine.view(
                f"SELECT s.*, t._guzzle_highest FROM {source} s LEFT JOIN ({highest}) t ON {values.same_key}"
            )
            version = "coalesce(s._guzzle_highest + 1, 1)"
        is_correction = f"{values.stored(START)} = {start}"
        if values.shape.keeps_every_change:
            is_correction += f" AND {values.is_stale(or_equal=True)}"
        created = f"coalesce({values.stored(CREATED)}, {values.created()})" if values.has(CREATED) else "0"
        return self.engine.view(
            f"""SELECT s.*, {start} AS _guzzle_start, {values.stored(START)} AS _guzzle_active_start,
                       {version} AS _guzzle_version, {created} AS _guzzle_created,
                       CASE WHEN t._guzzle_active IS NULL
                                 THEN if({values.is_delete} OR s._guzzle_superseded, 'ignore', 'new')
                            WHEN {values.is_stale()} THEN 'ignore'
                            WHEN {values.is_delete} THEN 'close'
                            WHEN {values.differ(self.tracked)}
                                 THEN if({is_correction}, 'correct', 'version')
                            WHEN {values.differ(self.untracked)} THEN 'update'
                            ELSE 'same' END AS _guzzle_case
                FROM (SELECT *, {superseded} AS _guzzle_superseded FROM {source} s) s
                LEFT JOIN (SELECT *, true AS _guzzle_active FROM {self.table} t WHERE {self.is_active}) t
                ON {values.same_key}"""
        )

    def _refuse_earlier_dates(self, cases: Relation, precedes_active: bool, has_new: bool, marks_absent: bool) -> None:
        """A change dated before the history that it touches would make periods overlap."""
        values, start, end = self.values, self.values.stored(START), self.values.stored(END)
        clashes = []
        if precedes_active:
            clashes.append(
                f"SELECT {self.keys}, s._guzzle_start, s._guzzle_active_start FROM {cases} s WHERE {_PRECEDES_ACTIVE}"
            )
        if self.has_several:
            is_unordered = "s._guzzle_next_start < s._guzzle_start"
            clashes.append(
                f"SELECT {self.keys}, s._guzzle_next_start, s._guzzle_start FROM {cases} s WHERE {is_unordered}"
            )
        if has_new:
            clashes.append(
                f"""SELECT {self.keys}, s._guzzle_start, {end} FROM {cases} s JOIN {self.table} t ON {values.same_key}
                    WHERE s._guzzle_case = 'new' AND {end} > s._guzzle_start AND {end} IS NOT NULL AND {self.scope}"""
            )
        if marks_absent:
            today = self._start(has_source_row=False)
            clashes.append(
                f"""SELECT {quote_all(values.shape.keys)}, {today}, {start}
                    FROM (SELECT * FROM {self.table} t WHERE {self.is_active} AND {start} > {today}) t
                    LEFT ANTI JOIN {cases} s ON {values.same_key}"""
            )
        columns = ", ".join(f"k{n}" for n in range(len(values.shape.keys)))
        rows = f"({' UNION ALL '.join(clashes)}) AS clashes({columns}, given, stored) LIMIT 1"
        # Times as text take longer to plan than all the rest, and are seldom needed.
        if clashes and fetch(self.engine, f"SELECT 1 FROM {rows}"):
            [(*key, given, stored)] = fetch(
                self.engine, f"SELECT {columns}, CAST(given AS string), CAST(stored AS string) FROM {rows}"
            )
            raise DataError(
                f"The date {given} is earlier than the history of {describe_key(values.shape, key)},"
                f" which reaches {stored}. Nothing was written.",
                cure="Load business dates in order, or restore the table to before that date first.",
            )
