"""Reads and validates a batch's files together. Only a file with invalid or miscounted rows is checked on its own."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from guzzle_magic.errors import DataError
from guzzle_magic.ingest.file_columns import align_columns
from guzzle_magic.ingest.format_detection import redetect_formats
from guzzle_magic.ingest.rule_planning import plan_rules
from guzzle_magic.ingest.schema_section import RowSettings, SchemaSection
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.rejects import RowOrigin
from guzzle_magic.loading.row_rules import ColumnPlan, RowRules
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.engines import FILE, POSITION, PROBLEM, FileRead, Relation, fetch
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.plugins.registry import FORMATS
from guzzle_magic.sql.conversions import ValueFormat
from guzzle_magic.sql.parsing import functions_called
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import Schema
from guzzle_magic.tail.delta.batch_files import LINES_PER_FILE, BatchOpener, OpenedPart, WrongColumns, in_halves
from guzzle_magic.tail.delta.formats import READERS, format_properties
from guzzle_magic.tail.delta.local_copies import LocalCopies
from guzzle_magic.tail.destinations import BatchLoad, TailContext
from guzzle_magic.tail.rules import Dest

MOST_SUSPECT_FILES = 32
_CONVERSIONS = ("cast", "try_cast", "to_", "try_to_", "from_", "unix_timestamp")
"""How the names of the functions that parse text begin."""


@dataclass(frozen=True)
class ValidatedRows:
    rows: Relation
    """Typed columns and the FINDING_COLUMNS. FILE is the number in the batch."""
    source_columns: Sequence[str]
    """What RAW holds."""


class BatchReader:
    def __init__(
        self,
        tail: TailContext,
        context: RunContext,
        work: BatchLoad,
        table: Destination,
        known: Schema,
        made: Collection[str],
        copies: LocalCopies,
    ) -> None:
        self._tail, self._context, self._engine, self._target = tail, context, context.engine, table.target
        self._batch, self._dest, self._copies = work.batch, work.rule.dest, copies
        self._settings = _row_settings(work, table.section, known, made)
        self._format = self._settings.format
        self._known = {column_key(column.name): column.name for column in known}
        self._types = {c.name: c.type for c in known if not _converts_itself(self._dest, c.name)}
        self._opener = BatchOpener(tail, work, self._format, known, made, copies)
        self._cleared: dict[int, Mapping[str, ValueFormat]] = {}

    def read(self, numbers: Sequence[int]) -> ValidatedRows | None:
        """The rows of the files that are fit to load, if any has a column. The others are noted in the batch."""
        return self._filter(self._opener.with_commonest_header(list(self._opener.open(numbers))))[1]

    def _filter(self, inputs: list[OpenedPart]) -> tuple[list[OpenedPart], ValidatedRows | None]:
        """Validates the inputs until only good files are left, and gives those with their rows."""
        may_halve = True
        while inputs:
            try:
                rules, staged = self._check(inputs)
            except DataError as error:
                inputs = self._without_failing_files(inputs, error)
                continue
            rows = self._numbered(staged)
            if not (suspects := self._suspect_files(inputs, rows)):
                return inputs, ValidatedRows(self._new_lines(rows), [c.name for c in rules.source_columns])
            # One file can change a column's type, and so make all the others look invalid.
            if may_halve and len(suspects) > MOST_SUSPECT_FILES:
                inputs, may_halve = self._filter_halves(inputs), False
                continue
            sound = [one for one in inputs if suspects.isdisjoint(one.lines)]
            others = [n for one in inputs if not suspects.isdisjoint(one.lines) for n in one.lines if n not in suspects]
            cleared = [
                one for n in sorted(suspects) for one in self._opener.open_alone(n) if self._is_valid_alone(n, one)
            ]
            inputs = [*sound, *self._opener.open(others), *cleared]
        return [], None

    def _filter_halves(self, inputs: list[OpenedPart]) -> list[OpenedPart]:
        halves = [inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]]
        if len(inputs) == 1:
            halves = [list(self._opener.open(half)) for half in in_halves(inputs[0].lines)]
        return [one for half in halves for one in self._filter(half)[0]]

    def _without_failing_files(self, inputs: list[OpenedPart], error: DataError) -> list[OpenedPart]:
        """Finds the files that cause the error by halving, and refuses them."""
        numbers = [number for one in inputs for number in one.lines]
        rest = self._filter_halves(inputs) if len(numbers) > 1 else inputs
        if sum(len(one.lines) for one in rest) < len(numbers):
            return rest
        # Either it is alone, or each half is fine and their types clash.
        culprit = next((one for one in rest if error.file.startswith(one.opened.file.name)), rest[-1])
        for number in culprit.lines:
            self._opener.refuse(number, error)
        return [one for one in rest if one is not culprit]

    def _check(self, inputs: Sequence[OpenedPart]) -> tuple[RowRules, Relation]:
        opened = [one.opened for one in inputs]
        schema, files = align_columns(opened, self._known, lambda key: True, clean_names=self._format.clean_column_name)
        rows = self._engine.read(FileRead(files, schema, self._types, partial(self._context.progress, "reading")))
        by_file = self._numbered(rows) if self._format.infer_schema else rows  # Each has its own spelling.
        plan = plan_rules(self._settings, self._context, by_file, [column.name for column in schema], self._target, {})
        rules = RowRules(self._engine, rows, replace(plan, columns=[self._adjusted(column) for column in plan.columns]))
        spellings = {
            (index, name): spelling
            for index, one in enumerate(inputs)
            for name, spelling in self._cleared.get(next(iter(one.lines)), {}).items()
        }
        return rules, self._engine.stage(rules.apply(spellings))

    def _adjusted(self, column: ColumnPlan) -> ColumnPlan:
        if _converts_itself(self._dest, column.name):
            return ColumnPlan(column.name)
        # Without a template, earlier files gave the column its type.
        return replace(column, is_declared=bool(self._dest.schema_.template or self._dest.transient.template))

    def _numbered(self, rows: Relation) -> Relation:
        places = {FILE.name: f"CAST({POSITION.name} DIV {LINES_PER_FILE} AS int)"}
        places[POSITION.name] = f"{POSITION.name} % {LINES_PER_FILE}"
        items = (f"{places.get(name, quote(name))} AS {quote(name)}" for name in rows.names)
        return self._engine.view(f"SELECT {', '.join(items)} FROM {rows}")

    def _suspect_files(self, inputs: Sequence[OpenedPart], rows: Relation) -> set[int]:
        counts = fetch(self._engine, f"SELECT {FILE.name}, count(*), count({PROBLEM.name}) FROM {rows} GROUP BY 1")
        found = {number: total for number, total, _ in counts}
        miscounted = {n for one in inputs for n, lines in one.lines.items() if lines not in (None, found.get(n, 0))}
        allowed = dict.fromkeys(self._cleared, self._dest.max_bad_records)
        return miscounted | {number for number, _, invalid in counts if invalid > allowed.get(number, 0)}

    def _is_valid_alone(self, number: int, one: OpenedPart) -> bool:
        """Detects the file's own date and number formats, and refuses it if it still has too many invalid rows."""
        try:
            if number in self._cleared:
                raise WrongColumns("Its types do not go with those of the other files.")
            self._cleared[number] = {}
            rules, rows = self._check([one])
            origins = [RowOrigin(self._batch.files[number].path, "")]
            if spellings := redetect_formats(self._engine, rules, self._invalid(rows), origins, {}):
                self._cleared[number] = {name: spelling for (_, name), spelling in spellings.items()}
                _, rows = self._check([one])
            first = f"SELECT count(*) OVER (), {POSITION.name}, {PROBLEM.name} FROM {self._invalid(rows)} ORDER BY 2"
            for invalid, position, problem in fetch(self._engine, f"{first} LIMIT 1"):
                if invalid > self._dest.max_bad_records:
                    what = f"{self._format.position_unit} {position % LINES_PER_FILE}: {problem}."
                    raise DataError(what + f" In all, {invalid:,} rows are invalid." * (invalid > 1))
        except DataError as error:
            self._opener.refuse(number, error)
            return False
        return True

    def _invalid(self, rows: Relation) -> Relation:
        return self._engine.view(f"SELECT * FROM {rows} WHERE {PROBLEM.name} IS NOT NULL")

    def _new_lines(self, rows: Relation) -> Relation:
        """The line that was copied as a grown file's header may have turned out to be a row."""
        old = [f"WHEN {number} THEN {lines}" for number, lines in self._copies.lines_loaded.items()]
        new = f"{POSITION.name} > CASE {FILE.name} {' '.join(old)} ELSE 0 END"
        return self._engine.view(f"SELECT * FROM {rows} WHERE {new}") if old else rows


def _converts_itself(dest: Dest, column: str) -> bool:
    """`ts: to_timestamp(ts, ...)` wants the file's text, where `amount: amount * 2` wants the table's type."""
    expressions = (sql for key, sql in dest.transform.items() if column_key(key) == column_key(column))
    called = (name for sql in expressions for name in functions_called(sql))
    return not dest.transient.template and any(name.startswith(_CONVERSIONS) for name in called)


def _row_settings(work: BatchLoad, target: TargetSection, known: Schema, made: Collection[str]) -> RowSettings:
    """A file may lack any known column, and one that the rule makes may be NULL until then."""
    columns = [
        {
            "name": column.name,
            "data_type": str(column.type),
            "nullable": column.nullable or column_key(column.name) in made,
            "optional": True,
        }
        for column in known
    ]
    reader = FORMATS.load(READERS[work.batch.format])
    format_ = reader.model_validate(format_properties(work.rule.dest, work.batch.format))
    return RowSettings(SchemaSection.model_validate({"columns": columns}), format_, target)
