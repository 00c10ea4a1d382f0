"""Puts one batch into its tables, each in one commit that the ledger knows by its files."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from guzzle_magic.errors import DataError, GuzzleError, SqlError
from guzzle_magic.ingest.file_tracking import Decision, FileTracker, Verdict
from guzzle_magic.jobs.ingestion.unrecorded_rows import holds_any_of
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.reject_section import RejectSection
from guzzle_magic.loading.rejects import Rejects, RowOrigin, delivery_id
from guzzle_magic.loading.source import Validator
from guzzle_magic.plugins.engines import FILE, KEEP, POSITION, PROBLEM, RAW, RECORD, Findings, Relation, fetch, has_rows
from guzzle_magic.plugins.formats import SourceFile, column_key
from guzzle_magic.repository.records import Delivery
from guzzle_magic.sql.conversions import as_text, convert_or_fail
from guzzle_magic.sql.merge import Counts
from guzzle_magic.sql.quoting import any_of, literal, quote
from guzzle_magic.sql.types import DATE, Column, Schema
from guzzle_magic.storage.scratch import scratch_folder
from guzzle_magic.tail.delta.batch_files import in_halves
from guzzle_magic.tail.delta.batch_reader import BatchReader, ValidatedRows
from guzzle_magic.tail.delta.endpoint import DeltaEndpoint
from guzzle_magic.tail.delta.local_copies import LocalCopies
from guzzle_magic.tail.destinations import BatchLoad, TailContext, TailDestination
from guzzle_magic.tail.files import FileVersion
from guzzle_magic.tail.new_files import RuleFiles, policy_of
from guzzle_magic.tail.queries import NO_ROUTE, TransformQuery
from guzzle_magic.tail.rules import Rule
from guzzle_magic.tail.tables import TableId

PARTITION_COLUMN = "_partition"


class LedgerCheck(RuleFiles):
    """Asks the file tracker again with the table's ledger, in case the history was lost or a job loaded a file."""

    def __init__(self, tail: TailContext, owner: TailDestination, rule: Rule, table: Destination) -> None:
        super().__init__(tail, owner, rule)
        self._ledger, self._home, self._policy = table.ledger, table.context.home, policy_of(rule, owner)

    def decide(self, files: Sequence[FileVersion]) -> list[Decision]:
        offers = [(self.offer(file), file.delivery(self._home.relative(file.url))) for file in files]
        return FileTracker(self, self._policy).decide([(file, replace(new, start=0)) for file, new in offers])

    def at_paths(self, paths: Collection[str]) -> Iterable[Delivery]:
        return [replace(old, job="") for old in self._ledger.deliveries(paths)]

    def with_heads(self, heads: Collection[str]) -> Iterable[Delivery]:
        return [replace(old, job="") for old in self._ledger.deliveries(heads=heads)]

    def find(self, path: str) -> SourceFile | None:
        return super().find(path if "://" in path else os.path.join(self._home.root, path))


class DeltaWriter:
    def __init__(
        self, tail: TailContext, delta: DeltaEndpoint, context: RunContext, work: BatchLoad, owner: TailDestination
    ) -> None:
        self._tail, self._delta, self._context, self._engine = tail, delta, context, context.engine
        self._work, self._batch, self._dest, self._owner = work, work.batch, work.rule.dest, owner
        self._targets = work.targets
        self._template = delta.template(context, work.named(self._dest.schema_.template))
        self._paths = [context.home.relative(file.url) for file in work.batch.files]
        self._tables: dict[TableId, Destination] = {}
        self._starts: dict[TableId, dict[int, int]] = {}
        """For each table, the files that it lacks, with how many of their bytes it has."""
        self._held: dict[TableId, set[int]] = {}

    def run(self) -> None:
        batch = self._batch
        with ExitStack() as resources:
            for whole in sorted({table.whole for table in self._targets}, key=str):
                opened = resources.enter_context(Destination.open(self._context, self._delta.section(whole)))
                self._tables |= {table: opened for table in self._targets if table.whole == whole}
            if len(set(self._tables.values())) < len(self._tables):
                raise GuzzleError("Split leads to two partitions of one table.", cure="Name the table once.")
            batch.refused, batch.dropped, batch.rejects = {}, [], 0
            batch.changed, batch.duplicates = [], {}
            folder = Path(resources.enter_context(tempfile.TemporaryDirectory(dir=scratch_folder())))
            due, was_partly_there = self._due(), any(self._held.values())
            has_written = self._load(due, folder)
            batch.is_repeat = was_partly_there and not has_written and batch.stage == "claimed"
            batch.marks = {str(table.whole): self._delta.mark_of(table, one) for table, one in self._tables.items()}
        report = self._context.report
        report.rows_rejected = batch.rejects
        report.warnings[:] = [f"{url} was quarantined: {why}" for url, (_, why) in list(batch.refused.items())[:3]]

    def _due(self) -> list[int]:
        """The files that some table lacks. The ledger decides, so a lost history or an earlier job doubles nothing."""
        batch, left_out = self._batch, set()
        for table, destination in self._tables.items():
            self._held[table], self._starts[table] = set(), {}
            decisions = LedgerCheck(self._tail, self._owner, self._work.rule, destination).decide(batch.files)
            for number, (file, (_, new, verdict, old)) in enumerate(zip(batch.files, decisions, strict=True)):
                if verdict in (Verdict.LOADED, Verdict.COPY):
                    self._held[table].add(number)
                elif verdict is Verdict.NEW or file.is_successor:
                    self._starts[table][number] = max(file.loaded_bytes, new.start if verdict is Verdict.NEW else 0)
                elif number not in left_out and old:
                    left_out.add(number)
                    batch.changed += [file.url] * (verdict is Verdict.CHANGED)
                    batch.duplicates |= {file.url: old.path} if verdict is Verdict.HELD else {}
        return sorted({number for starts in self._starts.values() for number in starts} - left_out)

    def _from_earliest_start(self) -> list[FileVersion]:
        def earliest(number: int) -> int:
            return min((starts[number] for starts in self._starts.values() if number in starts), default=0)

        return [file._replace(loaded_bytes=earliest(number)) for number, file in enumerate(self._batch.files)]

    def _delivery(self, number: int) -> Delivery:
        file = self._batch.files[number]
        original = file.original and self._context.home.relative(file.original)
        return replace(file.delivery(self._paths[number]), original=original)

    def _load(self, due: list[int], folder: Path) -> bool:
        copies = LocalCopies(self._tail.storage, self._from_earliest_start(), folder)
        while True:
            self._batch.refused = {}
            checked = self._reader(copies).read(due) if due else None
            # A file that changed meanwhile may have been read half old and half new.
            if not (unsettled := [number for number in due if not copies.is_as_claimed(number)]):
                break
            lost = {number for number in unsettled if not copies.recover(number)}
            self._give_up(lost)
            due = [number for number in due if number not in lost]
        if checked is None:
            return False
        rows = self._shaped(checked, due)
        good = [number for number in due if self._batch.files[number].url not in self._batch.refused]
        if not good:
            return False
        self._batch.stage = "prepared"
        self._work.save()
        self._store_rejects(checked, rows, good)
        counts = [self._write(table, rows, good, copies) for table in self._targets]
        inserted, deleted = sum(one.inserted for one in counts), sum(one.deleted for one in counts)
        self._context.report.counts = Counts(inserted=inserted, deleted=deleted)
        self._context.report.rows_read, self._batch.rows = inserted + self._batch.rejects, inserted
        return bool(inserted)

    def _give_up(self, numbers: Collection[int]) -> None:
        for number in numbers:
            url = self._batch.files[number].url
            if any(number in held for held in self._held.values()):
                self._tail.report.refuse(f"{url} changed or vanished when only some tables of Split had its rows.")
            else:
                self._batch.dropped.append(url)

    def _reader(self, copies: LocalCopies) -> BatchReader:
        staging = self._delta.template(self._context, self._work.named(self._dest.transient.template))
        known = staging.schema if staging else tuple(self._stored_columns().values())
        made = {column_key(name) for name in self._dest.transform}
        made |= {column_key(name) for table in self._targets if (name := self._partition_column(table))}
        table = next(iter(self._tables.values()))
        return BatchReader(self._tail, self._context, self._work, table, known, made, copies)

    def _schema(self, table: TableId) -> Schema:
        return self._tables[table].target.schema or (self._template.schema if self._template else ())

    def _stored_columns(self) -> dict[str, Column]:
        return {column_key(column.name): column for table in self._targets for column in self._schema(table)}

    def _partition_column(self, table: TableId) -> str | None:
        target = self._tables[table].target
        model = target if target.state else self._template
        if table.partition and model and len(model.partition_by) != 1:
            raise GuzzleError("Partition needs a table that is partitioned by one column.", where=model.name)
        return None if not table.partition else model.partition_by[0] if model else PARTITION_COLUMN

    def _shaped(self, checked: ValidatedRows, due: Sequence[int]) -> Relation:
        """The valid rows, after the rule's SQL. A file on whose values that fails is refused."""
        if not self._dest.needs_query:
            return self._engine.view(f"SELECT * FROM {checked.rows} WHERE {KEEP.name}")
        try:
            return self._engine.stage(self._transformed(checked, "true"))
        except SqlError as error:
            self._engine.stage(self._transformed(checked, "false"))  # Raises if the rule itself is wrong.
            self._refuse_failing_files(checked, due, error)
        good = [number for number in due if self._batch.files[number].url not in self._batch.refused]
        return self._engine.stage(self._transformed(checked, _among(good)))

    def _refuse_failing_files(self, checked: ValidatedRows, numbers: Sequence[int], error: SqlError) -> None:
        if len(numbers) == 1:
            self._batch.refused[self._batch.files[numbers[0]].url] = "corrupted", f"The rule's SQL fails on it: {error}"
            return
        for half in in_halves(numbers):
            try:
                self._engine.stage(self._transformed(checked, _among(half)))
            except SqlError as own:
                self._refuse_failing_files(checked, half, own)

    def _transformed(self, checked: ValidatedRows, chosen: str) -> Relation:
        clauses, rows = TransformQuery(self._work, self._delta.name_of), checked.rows
        source = f"SELECT * FROM {rows} WHERE {KEEP.name} AND {chosen}"
        values = clauses.values([column.name for column in rows.data])
        values |= {name: f"{clauses.alias}.{name}" for name in (FILE.name, POSITION.name)}
        if self._dest.routes:
            routes = [any_of(f"{sql}\n" for sql in conditions) for conditions in self._targets.values()]
            values |= {_route(number): f"coalesce({sql}, false)" for number, sql in enumerate(routes)}
            types = {column.name: column.type for column in rows.data}
            texts = ", ".join(as_text(f"{clauses.alias}.{quote(name)}", types[name]) for name in checked.source_columns)
            values[RAW.name] = f"CASE WHEN NOT coalesce({any_of(routes)}, false) THEN array({texts}) END"
        newest_first = f"{FILE.name} DESC, {POSITION.name} DESC"
        result = self._engine.view(
            clauses.select(values, source, newest_first), self._context.catalog(self._delta.endpoint)
        )
        stored, items = self._stored_columns(), []
        for column in result.schema:
            name, wanted = quote(column.name), stored.get(column_key(column.name), column).type
            cure = "Cast it, or change the type of the table's column with ALTER TABLE."
            items.append(f"{convert_or_fail(column.name, name, column.type, wanted, cure)} AS {name}")
        return self._engine.view(f"SELECT {', '.join(items)} FROM {result}")

    def _store_rejects(self, checked: ValidatedRows, rows: Relation, good: Sequence[int]) -> None:
        if not (self._dest.routes or self._dest.max_bad_records):
            return
        place = f"{FILE.name}, {POSITION.name}"
        invalid = (
            f"SELECT {place}, {PROBLEM.name}, {RECORD.name}, {RAW.name}, {KEEP.name} FROM {checked.rows}"
            f" WHERE {PROBLEM.name} IS NOT NULL AND {_among(good)}"
        )
        if self._dest.routes:
            invalid += (
                f" UNION ALL SELECT {place}, {literal(NO_ROUTE)}, CAST(NULL AS string), {RAW.name}, false FROM {rows}"
                f" WHERE {RAW.name} IS NOT NULL"
            )
        run, files = self._context.run, self._batch.files
        # Only these files' earlier rejects are replaced. The others may have been loaded before.
        ids = {number: delivery_id(run.name, run.environment, self._delivery(number)) for number in good}
        origins = [RowOrigin(file.path, ids.get(number, "")) for number, file in enumerate(files)]
        findings = Findings({}, self._engine.view(invalid))
        rejects = Rejects(self._context, origins, checked.source_columns, findings, "line")
        if rejects.total:
            table = self._delta.name_of(self._work.table.rejects)
            rejects.store(RejectSection(), self._delta.endpoint, table, replaces_earlier=True)
        self._batch.rejects = rejects.total

    def _write(self, table: TableId, rows: Relation, good: Sequence[int], copies: LocalCopies) -> Counts:
        dest, destination = self._dest, self._tables[table]
        due = [number for number in good if number not in self._held[table]]
        wanted = _among(due) if self._held[table] else "true"
        for number in due:  # Another table of Split may lack lines that this one has.
            if lines := copies.lines_up_to(number, self._starts[table][number]):
                wanted += f" AND NOT ({FILE.name} = {number} AND {POSITION.name} <= {lines})"
        wanted += f" AND {_route(list(self._targets).index(table))}" if dest.routes else ""
        by_file = dict(fetch(self._engine, f"SELECT {FILE.name}, count(*) FROM {rows} WHERE {wanted} GROUP BY 1"))
        if not by_file:
            if due and dest.replaces and not dest.routes:
                self._tail.report.warn(f"Files without rows did not empty {table}.")
            return Counts()
        target = destination.target
        if dest.write_disposition == "WRITE_EMPTY" and target.state and has_rows(self._engine, target.rows()):
            raise DataError("The table has rows, and WriteDisposition is WRITE_EMPTY.", where=str(table))
        values = self._columns(table, rows)
        keys: dict[str, object] = {}
        if self._template:
            keys["partition_columns"] = self._template.partition_by
        if column := self._partition_column(table):
            is_date = any(one.name == column and one.type == DATE for one in self._schema(table))
            value = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", table.partition) if is_date else table.partition
            typed = next((one.type for one in self._schema(table) if one.name == column), "string")
            values[column] = f"coalesce({values.get(column, 'NULL')}, CAST({literal(value)} AS {typed}))"
            keys = {"partition_columns": [column]}
            keys["truncate_partition_columns"] = [{"name": column, "value": value}] * dest.replaces
        operation = "overwrite" if dest.replaces and not table.partition else "append"
        properties = {"merge_schema": True, "auto_create_table": dest.create_disposition != "CREATE_NEVER"}
        destination.section = self._delta.section(table, properties, operation=operation, **keys)
        items = ", ".join(f"{sql} AS {quote(name)}" for name, sql in values.items())
        deliveries = [replace(self._delivery(n), rows=by_file.get(n, 0), start=self._starts[table][n]) for n in due]
        selected = self._engine.view(f"SELECT {items} FROM {rows} WHERE {wanted}")
        self._refuse_rows_of_unknown_loads(destination, selected)
        load(destination, Source(selected, (), validator=Validator(deliveries)))
        return self._context.report.counts

    def _refuse_rows_of_unknown_loads(self, destination: Destination, rows: Relation) -> None:
        """Refuses rows that the table already has, where neither the history nor the repository records their load."""
        target, ledger = destination.target, destination.ledger
        if not target.state or self._dest.replaces or self._work.rule.on_changed_file == "append":
            return
        if not ledger.last_load() or ledger.unrecorded_version() is not None:
            compared = {column_key(name) for name in rows.names} - set(map(column_key, self._dest.transform))
            if holds_any_of(destination, rows, compared):
                raise GuzzleError(
                    "The table already has some of these rows, and there is no record of which files they came from.",
                    cure="Take any loaded files out of the source. To load rows again, set OnChangedFile: append.",
                )

    def _columns(self, table: TableId, rows: Relation) -> dict[str, str]:
        """The table's columns, and those that the rule lets it gain."""
        schema, given = self._schema(table), {column_key(column.name): column.name for column in rows.data}
        values = {}
        for column in schema:
            name = given.pop(column_key(column.name), None)
            values[column.name] = f"CAST({quote(name) if name else 'NULL'} AS {column.type})"
        transformed = {column_key(name) for name in self._dest.transform}
        takes_all = not schema or self._dest.adds_fields
        return values | {name: quote(name) for key, name in given.items() if takes_all or key in transformed}


def _route(number: int) -> str:
    return f"_guzzle_route_{number}"


def _among(numbers: Collection[int]) -> str:
    return f"{FILE.name} IN ({', '.join(map(str, numbers))})" if numbers else "false"
