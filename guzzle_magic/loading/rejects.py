"""Applies the failure threshold to a source's invalid rows, and writes them to the reject table or files."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from guzzle_magic.display.blocks import Grid
from guzzle_magic.errors import DataError, LoadRefused, counted
from guzzle_magic.loading.context import RunContext, recording_rejects
from guzzle_magic.loading.destination import locking, open_table
from guzzle_magic.loading.reject_section import RejectProperties, RejectSection
from guzzle_magic.loading.row_rules import key_text
from guzzle_magic.loading.schema_evolution import now
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.loading.value_formats import FileColumn
from guzzle_magic.plugins.datastores import OUTPUT_FILE, WritesFiles
from guzzle_magic.plugins.engines import (
    FILE,
    FINDING_COLUMNS,
    KEEP,
    POSITION,
    PROBLEM,
    RAW,
    RECORD,
    Findings,
    Relation,
    fetch,
)
from guzzle_magic.plugins.formats import ColumnFinder
from guzzle_magic.plugins.targets import Write, commit_change
from guzzle_magic.repository.records import Delivery
from guzzle_magic.sql.conversions import STANDARD, ValueFormat, aligned
from guzzle_magic.sql.quoting import literal, quote, with_suffix
from guzzle_magic.sql.types import BINARY, Column, Schema, find

EXAMPLES = 5
MOST_PREVIEWED = 100
DELIVERY_ID = "_delivery_id"
WAS_LOADED = "_was_loaded"
"""True for a row that broke only rules with `discard: false`."""
RETRY_ID = "_retry_id"
"""The load that retried the row. If that load is undone, the reject is open again."""
REJECT_ID = "_reject_id"
LONE_KEY = "_lone_key"
"""In a merge, the row's key, unless a valid row of its run had the same. Only then may a retry update that key."""
OWN_COLUMNS = (
    "_source_file",
    "_position",
    "_validation_error",
    "_raw_record",
    "_job_instance_id",
    "_rejected_at",
    DELIVERY_ID,
    WAS_LOADED,
    RETRY_ID,
    REJECT_ID,
    LONE_KEY,
)
LONGEST_STEM = 100


@dataclass(frozen=True)
class RowOrigin:
    """The file or query that rows came from."""

    name: str
    delivery_id: str
    """The same in every attempt to load it, so that a new attempt replaces the earlier one's rejects."""


def delivery_id(job: str, environment: str, delivery: Delivery) -> str:
    identity = (
        job,
        environment,
        delivery.path,
        delivery.size,
        delivery.modified_ns,
        *filter(None, [delivery.picked_by]),
    )
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


class Rejects:
    def __init__(
        self, context: RunContext, origins: Sequence[RowOrigin], columns: Sequence[str], findings: Findings, unit: str
    ) -> None:
        self._context, self._origins, self._unit = context, origins, unit
        self._columns = list(map(stored_name, columns))
        self._rows_by_file, self._invalid = findings.rows_by_file, findings.invalid
        counts = []
        if self._invalid:
            query = (
                f"SELECT {FILE.name}, count(*), count_if(NOT {KEEP.name}) FROM {self._invalid} GROUP BY 1 ORDER BY 1"
            )
            counts = fetch(context.engine, query)
        self._invalid_by_file: Mapping[int, int] = {file: invalid for file, invalid, _ in counts}
        self.discarded_by_file: Mapping[int, int] = {file: discarded for file, _, discarded in counts}
        self._lone_key = ""
        self.total = sum(self._invalid_by_file.values())

    def judge(self, section: RejectSection | None, table: str) -> None:
        """Reports the invalid rows, and raises if there are more than the job allows."""
        if not self.total:
            return
        report = self._context.report
        if self._context.is_preview:
            report.artifacts.append(self._with_values())
        if section is None:
            cure = "Correct them, or add `reject: {failure_threshold: 5}` to set such rows aside and load the rest."
            raise self._failure(f"{counted(self.total, 'invalid row')}, and the job has no reject section", None, cure)
        cure = f"All are in {table}. Correct the file, or the job's rules or reject.failure_threshold."
        for file, invalid in self._invalid_by_file.items():
            rows = self._rows_by_file[file]
            if invalid * 100 > section.failure_threshold * rows:
                share = f"{invalid:,} of {counted(rows, 'row')} ({invalid / rows:.1%})"
                limit = f"the threshold of {section.failure_threshold:g}%"
                what = f"{share} in {self._origins[file].name} are invalid, which is above {limit}"
                raise self._failure(what, file, cure)
        if sum(self.discarded_by_file.values()) == sum(self._rows_by_file.values()):
            raise self._failure("Every row is invalid", None, cure)
        report.warnings.append(f"{counted(self.total, 'invalid row')} set aside in {table}.")
        if not self._context.is_preview:
            report.artifacts.append(Grid(["file", self._unit, "reason"], self._examples(None), "Rejects", self.total))

    def note_lone_keys(self, keys: Sequence[Column], loaded: Relation) -> None:
        """Fills LONE_KEY for the invalid rows whose key is not among `loaded`, the run's valid rows."""
        named = ColumnFinder(loaded.schema)
        if not (self._invalid and all(named(key.name) for key in keys)):
            return
        key = key_text(keys, lambda name: quote((named(name) or keys[0]).name))
        own = f"get(r.{RAW.name}, size(r.{RAW.name}) - 1)"
        self._invalid = self._context.engine.view(
            f"SELECT r.*, CASE WHEN v.key IS NULL THEN {own} END AS {LONE_KEY} FROM {self._invalid} r"
            f" LEFT JOIN (SELECT DISTINCT {key} AS key FROM {loaded}) v ON v.key = {own}"
        )
        self._lone_key = f", {LONE_KEY}"

    def store(self, section: RejectSection, endpoint: str, table: str, *, replaces_earlier: bool) -> None:
        context, properties = self._context, section.properties
        if context.is_preview or not (self.total or replaces_earlier):
            return
        with locking(context, endpoint, table):
            context.run_script(endpoint, properties.pre_sql)
            target = open_table(context, endpoint, table)
            if target.state is None and not self.total:
                return
            if target.state is None and not properties.auto_create_table:
                raise DataError("The reject table does not exist.", where=target.name, cure="Create it first.")
            rows = self.as_table_rows()
            grows = target.state is None or (properties.merge_schema and section.columns_to_be_loaded == "source")
            added = [
                c for c in rows.schema if not find(target.schema, c.name) and (grows or c.name not in self._columns)
            ]
            target.define((*target.schema, *added), target.partition_by)
            same_load = f"{DELIVERY_ID} IN ({', '.join(literal(origin.delivery_id) for origin in self._origins)})"
            rows = context.engine.view(f"SELECT {aligned(target.schema, rows.schema)} FROM {rows}")
            with recording_rejects(context, endpoint, table, target) as stamp:
                commit_change(target, Write(rows, same_load if replaces_earlier else None), stamp)
            target.tidy()
            context.run_script(endpoint, properties.post_sql)

    def as_table_rows(self) -> Relation:
        nothing = ", ".join(f"CAST(NULL AS {column.type}) AS {column.name}" for column in FINDING_COLUMNS)
        values = [f"get({RAW.name}, {n}) AS {quote(name)}" for n, name in enumerate(self._columns)]
        return self._context.engine.view(
            f"""SELECT {", ".join(values)}, {by_file([o.name for o in self._origins])} AS _source_file,
                       {POSITION.name} AS _position, {PROBLEM.name} AS _validation_error, {RECORD.name} AS _raw_record,
                       CAST({self._context.run.job_instance_id} AS bigint) AS _job_instance_id,
                       {now(self._context)} AS _rejected_at,
                       {by_file([o.delivery_id for o in self._origins])} AS {DELIVERY_ID}, {KEEP.name} AS {WAS_LOADED}
                       {self._lone_key}
                FROM {self._invalid or f"(SELECT {nothing} LIMIT 0)"}"""
        )

    def _with_values(self) -> Grid:
        """A preview stores no rejects, so it shows them whole. A record that has no columns is shown as it came."""
        found = fetch(
            self._context.engine,
            f"SELECT {FILE.name}, {POSITION.name}, {PROBLEM.name}, {RAW.name}, {RECORD.name} FROM {self._invalid}"
            f" ORDER BY 1, 2, 3 LIMIT {MOST_PREVIEWED}",
        )
        width, has_records = len(self._columns), any(row[-1] is not None for row in found)
        rows = [
            [self._origins[file].name, position, problem, *(values or [None] * width)[:width], *[record] * has_records]
            for file, position, problem, values, record in found
        ]
        columns = ["file", self._unit, "reason", *self._columns, *["record"] * has_records]
        return Grid(columns, rows, "Rejects", self.total)

    def _examples(self, file: int | None) -> list[tuple[str, int | None, str]]:
        found = fetch(
            self._context.engine,
            f"SELECT {FILE.name}, {POSITION.name}, {PROBLEM.name} FROM {self._invalid}"
            f" WHERE {'true' if file is None else f'{FILE.name} = {file}'} ORDER BY 1, 2, 3 LIMIT {EXAMPLES}",
        )
        return [(self._origins[index].name, position, problem) for index, position, problem in found]

    def _failure(self, what: str, file: int | None, cure: str) -> DataError:
        lines = (
            f"  {name}{f' {self._unit} {position}' if position else ''}: {problem}"
            for name, position, problem in self._examples(file)
        )
        return LoadRefused(f"{what}.", list(lines), cure=cure)


def reject_table(section: RejectSection | None, target: TargetSection) -> tuple[str, str]:
    """The endpoint and name of a job's reject table."""
    default = with_suffix(target.properties.table, "_rejects")
    return (section and section.endpoint) or target.endpoint, (section and section.properties.table) or default


def formats_state(origins: Sequence[RowOrigin], formats: Mapping[FileColumn, ValueFormat]) -> dict[str, object]:
    """Load state that keeps each file's date and number formats for a retry.

    A few rejects alone might not show that their file's 1.234 is over a thousand.
    """
    unusual = [
        [origins[file].delivery_id, name, *astuple(way)] for (file, name), way in formats.items() if way != STANDARD
    ]
    return {"spellings": unusual} if unusual else {}


def bytes_state(source: Schema) -> dict[str, object]:
    """Load state that names the binary columns for a retry, since the reject table holds them as text."""
    names = [column.name for column in source if column.type == BINARY]
    return {"bytes": names} if names else {}


def stored_name(column: str) -> str:
    """What a source's column is called in the reject table."""
    return f"source{column}" if column.lower() in OWN_COLUMNS else column


def by_file(texts: Sequence[str]) -> str:
    """An expression that gives each row the entry of `texts` at its file's index."""
    return f"get(array({', '.join(map(literal, texts))}), {FILE.name})"


def write_reject_files(context: RunContext, rejects: Rejects, endpoint: str, properties: RejectProperties) -> None:
    """Writes one reject file for each delivery, so that another attempt replaces its own rejects and no others."""
    if context.is_preview or not rejects.total:
        return
    format_ = properties.format_properties
    stem = f"right(regexp_replace(_source_file, '[^A-Za-z0-9]+', '_'), {LONGEST_STEM})"
    name = f"concat({stem}, '_', left(md5({DELIVERY_ID}), 12), {literal(f'.{format_.file_ending}')})"
    rows = context.engine.view(f"SELECT *, {name} AS {OUTPUT_FILE} FROM {rejects.as_table_rows()}")
    context.datastore(endpoint).check_writable([str(properties.path)])
    context.run_script(endpoint, properties.pre_sql)
    target = context.datastore(endpoint).require(WritesFiles).file_target(context.engine, str(properties.path), format_)
    target.define(rows.schema, ())
    commit_change(target, Write(rows, "true"))
    context.run_script(endpoint, properties.post_sql)
