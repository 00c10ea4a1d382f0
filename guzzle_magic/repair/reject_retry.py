"""Validates one run's open rejects again, and loads those that now pass, exactly once.

The rows are first marked in the reject table with the id of the coming load. A mark counts only while that load is in
the target. So a crash between the two commits, or a restore, opens the rows again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from guzzle_magic.errors import DataError, listing
from guzzle_magic.ingest.format_detection import redetect_formats
from guzzle_magic.ingest.rule_planning import plan_rules
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import recording_rejects
from guzzle_magic.loading.destination import Destination, locking
from guzzle_magic.loading.ledger import MARKER
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.rejects import DELIVERY_ID, LONE_KEY, REJECT_ID, RETRY_ID, RowOrigin, by_file, stored_name
from guzzle_magic.loading.row_rules import RowRules, key_text
from guzzle_magic.loading.source import Validator
from guzzle_magic.loading.value_formats import FileColumn
from guzzle_magic.plugins.datastores import HoldsTables
from guzzle_magic.plugins.engines import FILE, KEEP, POSITION, PROBLEM, RECORD, Relation, count_rows, fetch
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.plugins.targets import Write, commit_change
from guzzle_magic.repair.stored_rejects import LATE_COLUMNS, OPEN, STATUS, StoredRejects
from guzzle_magic.repository.records import Load
from guzzle_magic.sql.conversions import ValueFormat, bytes_from_kept
from guzzle_magic.sql.quoting import all_of, literal, quote, quote_all
from guzzle_magic.sql.types import Column, find

MOST_SHOWN = 10
_ISO = ("yyyy-MM-dd", "yyyy-MM-dd HH:mm:ss")
_SUPERSEDED = "the table may hold newer values: correct the file and replay instead"
_DUPLICATE_KEY = "its run may have loaded another row with this key: correct the file and replay instead"


class RejectRetry:
    """`job` and `destination` have the parameters of the run that rejected the rows."""

    def __init__(
        self, job: IngestionJob, destination: Destination, stored: StoredRejects, rows: Relation, origin: Load
    ) -> None:
        """`rows` comes from `StoredRejects.rows`. `origin` is the load whose rejects are retried."""
        self._job, self._destination, self._stored, self._origin = job, destination, stored, origin
        self._context, self._engine = destination.context, destination.context.engine
        self._all = self._engine.view(f"SELECT * FROM {rows} WHERE _job_instance_id = {origin.job_instance_id}")
        self._keys: Sequence[Column] = ()
        self.still_invalid: list[tuple[Any, ...]] = []
        """A sample of the rows that failed again: file, position and reason."""

    def run(self, corrections: Relation | None, *, is_superseded: bool) -> None:
        engine, report = self._engine, self._context.report
        candidates = self._candidates(corrections)
        if not (total := count_rows(engine, candidates)):
            return
        checked = self._checked(candidates, are_corrected=corrections is not None)
        section = self._job.full_target
        # In a change feed, a newer row for the key may have been in the same file.
        is_superseded |= bool(section.keep_latest_by or section.delete_when)
        if is_superseded and not section.only_adds:
            checked = self._without_superseded(checked)
        elif section.operation.needs_keys:
            checked = self._without_duplicate_keys(checked, candidates)
        invalid = f"{PROBLEM.name} IS NOT NULL AND NOT {KEEP.name}"
        judged = f"{candidates} r JOIN {checked} c ON r.{POSITION.name} = c.{POSITION.name}"
        self.still_invalid = fetch(
            engine,
            f"SELECT r._source_file, r._position, c.{PROBLEM.name} FROM {judged} WHERE c.{invalid}"
            f" ORDER BY 1, 2, 3 LIMIT {MOST_SHOWN}",
        )
        if (rejected := count_rows(engine, checked, invalid)) < total:
            settled = engine.view(f"SELECT r.{REJECT_ID} FROM {judged} WHERE NOT (c.{invalid})")
            self._load(checked, settled)
        report.rows_read, report.rows_rejected = total, rejected

    def _candidates(self, corrections: Relation | None) -> Relation:
        """The open rows with their corrected values, numbered by POSITION."""

        def value(name: str) -> str:
            is_corrected = corrections is not None and find(corrections.schema, name)
            return f"CAST({'c' if is_corrected else 'r'}.{quote(name)} AS string) AS {quote(name)}"

        about = f"r.{REJECT_ID}, r.{DELIVERY_ID}, r._source_file, r._position, r._raw_record, r._validation_error"
        about += f", {f'r.{LONE_KEY}' if find(self._all.schema, LONE_KEY) else 'CAST(NULL AS string)'} AS {LONE_KEY}"
        chosen = f"JOIN {corrections} c ON c.{REJECT_ID} = r.{REJECT_ID}" if corrections else ""
        query = f"""SELECT {", ".join(map(value, self._stored.columns))}, {about},
                           CAST(row_number() OVER (ORDER BY r.{REJECT_ID}) AS bigint) AS {POSITION.name}
                    FROM {self._all} r {chosen} WHERE r.{STATUS} = {literal(OPEN)}"""
        return self._engine.stage(self._engine.view(query))

    def _checked(self, candidates: Relation, *, are_corrected: bool) -> Relation:
        """Validates the rows as the job does, with each file's own date and number formats."""
        engine, job = self._engine, self._job
        files = fetch(engine, f"SELECT DISTINCT _source_file, {DELIVERY_ID} FROM {candidates} ORDER BY 1, 2")
        origins = [RowOrigin(*file) for file in files]
        columns = self._source_columns()
        is_blank = all_of(f"{quote(stored_name(name))} IS NULL" for name in columns)
        numbers = " ".join(f"WHEN {literal(origin.delivery_id)} THEN {n}" for n, origin in enumerate(origins))
        rows = engine.view(
            f"""SELECT {", ".join(map(self._source_value, columns))},
                       CASE {DELIVERY_ID} {numbers} END AS {FILE.name}, {POSITION.name}, _raw_record AS {RECORD.name},
                       CASE WHEN _raw_record IS NOT NULL AND {is_blank} THEN _validation_error END AS {PROBLEM.name}
                FROM {candidates}"""
        )
        added = self._file_columns(origins, rows)
        loaded = job.source.properties.wanted_columns(self._context, columns)
        plan = plan_rules(job.row_settings, self._context, rows, loaded, self._destination.target, added)
        rules = RowRules(engine, rows, plan)
        self._keys = rules.keys
        if known := self._value_formats(origins):
            return engine.stage(rules.apply(known))
        checked = engine.stage(rules.apply({}))
        invalid = engine.view(f"SELECT * FROM {checked} WHERE {PROBLEM.name} IS NOT NULL")
        try:
            spellings = redetect_formats(engine, rules, invalid, origins, {})
        except DataError as doubt:
            if not are_corrected:
                raise
            cure = "Write dates as 2024-03-01 and numbers as 1234.5. A spreadsheet may have changed them in a CSV."
            raise DataError(doubt.what, where="The corrections", cure=cure) from doubt
        return engine.stage(rules.apply(spellings)) if spellings else checked

    def _source_value(self, name: str) -> str:
        kept, binary = quote(stored_name(name)), cast(list[str], self._origin.state.get("bytes", []))
        return f"{bytes_from_kept(kept) if name in binary else kept} AS {quote(name)}"

    def _value_formats(self, origins: list[RowOrigin]) -> dict[FileColumn, ValueFormat]:
        """The date and number formats that the load detected. A corrected date may also be in ISO format."""
        numbers = {origin.delivery_id: number for number, origin in enumerate(origins)}
        kept: Any = self._origin.state.get("spellings", ())
        return {
            (numbers[delivery], name): ValueFormat((*patterns, *_ISO) if patterns else (), separator)
            for delivery, name, patterns, separator in kept
            if delivery in numbers
        }

    def _source_columns(self) -> list[str]:
        """The columns that the run loaded, and those that it read only for its rules."""
        stored, loaded = {name.lower() for name in self._stored.columns}, list(self._origin.source_columns)
        if missing := [name for name in loaded if stored_name(name).lower() not in stored]:
            raise DataError(
                f"The reject table has no column for {listing(missing)}, so its rows are not whole.",
                where=self._stored.table.name,
                cure="Correct the file, and undo or replay its load.",
            )
        properties, keys = self._job.source.properties, {column_key(name) for name in loaded}
        others = [name for name in self._stored.columns if column_key(name) not in keys]
        excluded = {column_key(name) for name in properties.exclude_columns}
        return loaded + [name for name in others if column_key(name) in excluded or properties.include_columns]

    def _file_columns(self, origins: list[RowOrigin], rows: Relation) -> dict[str, str]:
        deliveries = [self._stored.deliveries.get(origin.delivery_id) for origin in origins]
        if not (files := [delivery for delivery in deliveries if delivery]):
            return {}
        root = self._context.home.root
        texts = {
            "src_filename": [origin.name.rpartition("/")[2] for origin in origins],
            "src_fullfilepath": [file.path if "://" in file.path else str(root / file.path) for file in files],
        }
        texts = {name: values for name, values in texts.items() if not find(rows.schema, name)}
        # The marker lets a corrected file replace this row too.
        texts |= {MARKER: [str(file.marker) for file in files]} if all(file.marker for file in files) else {}
        return {name: by_file(values) for name, values in texts.items()}

    def _without_superseded(self, checked: Relation) -> Relation:
        """Keeps an old row from overwriting a newer one.

        The row loads only if the job never deletes keys and the table does not have its key.
        """
        target = self._job.full_target
        only_gains_keys = target.operation.is_merge and not (target.is_full_merge or target.delete_when)
        return self._leaving_open(checked, self._destination.target.rows() if only_gains_keys else None, _SUPERSEDED)

    def _without_duplicate_keys(self, checked: Relation, candidates: Relation) -> Relation:
        """Leaves a reject open if its run may have loaded another row with the same key."""
        marked = self._engine.view(
            f"SELECT c.*, r.{LONE_KEY} AS _guzzle_lone_key FROM {checked} c"
            f" JOIN {candidates} r ON r.{POSITION.name} = c.{POSITION.name}"
        )
        came_alone = f"(_guzzle_lone_key <=> {key_text(self._keys)})" if self._keys else "false"
        return self._leaving_open(marked, self._destination.target.rows(), _DUPLICATE_KEY, unless=came_alone)

    def _leaving_open(self, checked: Relation, others: Relation | None, reason: str, unless: str = "false") -> Relation:
        """Leaves open the rows whose key is in `others`, or all rows if the keys cannot be compared."""
        wanted = [column_key(name) for name in self._destination.section.primary_key_columns]
        keys = [name for name in checked.names if column_key(name) in wanted and others and find(others.schema, name)]
        known, is_held = "", "true"
        if others and len(keys) == len(wanted):
            aliases = ", ".join(f"{quote(key)} AS _guzzle_key_{n}" for n, key in enumerate(keys))
            same = all_of(f"{quote(key)} <=> _guzzle_key_{n}" for n, key in enumerate(keys))
            known = f"LEFT JOIN (SELECT DISTINCT {aliases}, true AS _guzzle_known FROM {others}) k ON {same}"
            is_held = "_guzzle_known IS NOT NULL"
        held = f"({KEEP.name} AND {is_held} AND NOT {unless})"
        query = f"""SELECT {quote_all(column.name for column in checked.data)}, {POSITION.name},
                           CASE WHEN {held} THEN {literal(reason)} ELSE {PROBLEM.name} END AS {PROBLEM.name},
                           {KEEP.name} AND NOT {held} AS {KEEP.name} FROM {checked} {known}"""
        return self._engine.stage(self._engine.view(query))

    def _load(self, checked: Relation, settled: Relation) -> None:
        destination, names = self._destination, [column.name for column in checked.data]
        destination.pending_pre_sql = ()
        rows = self._engine.view(f"SELECT {quote_all(names)} FROM {checked} WHERE {KEEP.name}")
        validator = _Marking(partial(self._mark, settled))
        load(
            destination,
            Source(
                rows,
                (),
                validator=validator,
                state={"origin": self._origin.load_id},
                overwrites_by_partition=True,
                own_columns=[MARKER],
                only_adds=True,
            ),
        )

    def _mark(self, settled: Relation) -> None:
        context, stored = self._context, self._stored
        if context.is_preview:
            return
        with locking(context, stored.endpoint, stored.table_name):
            table = context.datastore(stored.endpoint).require(HoldsTables).table(self._engine, stored.table_name)
            table.define(
                (*table.schema, *(c for c in LATE_COLUMNS if not find(table.schema, c.name))), table.partition_by
            )
            mark = (
                f"CASE WHEN s.{REJECT_ID} IS NULL THEN r.{RETRY_ID} ELSE {self._destination.ledger.stamp.load_id} END"
            )
            values = {c.name: f"r.{quote(c.name)}" for c in self._all.schema} | {RETRY_ID: mark}
            items = ", ".join(
                f"CAST({values.get(c.name, 'NULL')} AS {c.type}) AS {quote(c.name)}" for c in table.schema
            )
            rows = self._engine.view(
                f"SELECT {items} FROM {self._all} r LEFT JOIN {settled} s ON s.{REJECT_ID} = r.{REJECT_ID}"
            )
            with recording_rejects(context, stored.endpoint, stored.table_name, table) as stamp:
                commit_change(table, Write(rows, f"_job_instance_id = {self._origin.job_instance_id}"), stamp)
            stored.table = table


class _Marking(Validator):
    """Where a job's run stores new rejects, a retry marks the old ones."""

    def __init__(self, mark: Callable[[], None]) -> None:
        super().__init__()
        self._mark = mark

    def store_rejects(self, loaded: Relation | None) -> None:
        self._mark()
