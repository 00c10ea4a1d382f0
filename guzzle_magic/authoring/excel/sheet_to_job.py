"""Turns one sheet into a processing job. Every error names its cell."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from difflib import SequenceMatcher
from typing import Any

from pydantic import ValidationError

from guzzle_magic.authoring.excel.cells import Cell
from guzzle_magic.authoring.excel.job_keys import KEYS, LISTS, MARKED_KEYS, SCRIPT_KEYS, leaves, put
from guzzle_magic.authoring.excel.labels import Configuration, label_key
from guzzle_magic.authoring.excel.layout import CLAUSES, MappingLayout
from guzzle_magic.authoring.excel.lookups import Lookup
from guzzle_magic.authoring.excel.query import (
    SheetQuery,
    column_name,
    condition,
    given_query,
    mapped_query,
    syntax_mistake,
)
from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.home import is_plain_name
from guzzle_magic.config.model import KeyPath, ReadContext
from guzzle_magic.config.validation import MissingKey, explain
from guzzle_magic.errors import ConfigError, nearest
from guzzle_magic.jobs.processing import ProcessingJob
from guzzle_magic.loading.sections import MissingPrimaryKey
from guzzle_magic.orchestration.offline_home import Inspector
from guzzle_magic.sql.parsing import first_word, split_statements

_FLAGS = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}
_REQUIRED = ("s_endpoint", "t_endpoint", "t_table", "operation")
_SPARK_TECHNOLOGIES = ("", "delta", "hive", "spark", "databricks")
# The parser knows these in full. Others, such as OPTIMIZE, are left to the engine.
_PARSED_STATEMENTS = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE")
_OTHER_STATEMENTS = re.compile(
    "ALTER|ANALYZE|(UN)?CACHE|CALL|COMMENT|CONVERT|COPY|CREATE|DECLARE|DROP|FSCK|GRANT|MSCK|OPTIMIZE|REFRESH|REORG"
    "|REPLACE|(RE)?SET|RESTORE|REVOKE|USE|VACUUM"
)


class Conversion:
    def __init__(
        self,
        layout: MappingLayout,
        configuration: Configuration,
        lookups: Mapping[str, Lookup],
        inspector: Inspector | None,
    ) -> None:
        self._inspector = inspector
        self.layout, self._configuration, self._lookups = layout, configuration, lookups
        self.name = layout.sheet.name.strip()
        self.document: dict[str, Any] = {"version": 1, "job": {"type": "processing"}, "source": {}, "target": {}}
        self.cells: dict[KeyPath, Cell] = {}
        """Where each key's value came from."""
        self.query: SheetQuery | None = None
        self.job: ProcessingJob | None = None
        self.mistakes, self.warnings = list(layout.mistakes), list[ConfigError]()
        steps = (self._read_labels, self._read_fields, self._read_source, self._read_marks, self._read_scripts)
        for step in (self._check_unknown_labels, *steps, self._read_lookups, self._read_other_settings):
            with self._collecting():
                step()
        self._validate()

    def speaks_spark_sql(self, side: str) -> bool:
        endpoint, technology = (self.layout.value(f"{side[0]}_{field}") for field in ("endpoint", "technology"))
        if self._inspector and endpoint and (datastore := self._inspector.datastore(endpoint.raw)):
            return datastore.speaks_spark_sql
        return (technology.raw.lower() if technology else "") in _SPARK_TECHNOLOGIES

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as mistake:
            self.mistakes.append(mistake)

    def _put(self, path: KeyPath, value: object, cell: Cell) -> None:
        put(self.document, path, value)
        self.cells[path] = cell

    def _read_labels(self) -> None:
        layout, configuration = self.layout, self._configuration
        fields = dict(configuration.fields)
        for name in _REQUIRED:
            is_to_files = name == "t_table" and any("path:" in cell.raw for cell in layout.values["other_settings"])
            if not layout.value(name) and not is_to_files:
                what = "has no value to its right" if name in layout.labels else "is nowhere on the sheet"
                self.mistakes.append(layout.place_of(name).mistake(f"The label '{fields[name]}' {what}."))
        for name in ("source_column", "target_column") if layout.header else ():
            if name not in layout.header:
                what = f"The mapping has no heading '{getattr(configuration.sttm_columns, name)}'."
                raise next(iter(layout.header.values())).mistake(what)
        if cell := layout.value("job_name"):
            self.name = cell.text
        if not is_plain_name(self.name):
            raise layout.place_of("job_name").mistake(
                f"'{self.name}' cannot be a job's name.", "Use a plain file name."
            )

    def _check_unknown_labels(self) -> None:
        """A misspelt label would silently drop a filter or a join."""
        labels = [label for _, label in (*self._configuration.fields, *self._configuration.clause)]
        for cell, value in self.layout.unknown_labels:
            what, key = f"'{cell.raw}' is not a label, so {value.place} is not read.", label_key(cell.raw)
            if close := [label for label in labels if _resembles(key, label_key(label))]:
                cure = f"{nearest(cell.raw, close, otherwise=f'Did you mean {close[0]!r}?')} If not, move it aside."
                self.mistakes.append(cell.mistake(what, cure))
            else:
                self.warnings.append(cell.mistake(what))

    def _read_fields(self) -> None:
        for name, path in KEYS.items():
            if cell := self.layout.value(name):
                with self._collecting():
                    self._put(path, self._field_value(name, cell), cell)
        if (cell := self.layout.value("job_type")) and cell.text.lower() != "processing":
            raise cell.mistake(f"A sheet cannot be a job of type '{cell.text}'.", "Only processing jobs are converted.")

    def _field_value(self, name: str, cell: Cell) -> object:
        if name in LISTS:
            return self._configuration.items(cell.text)
        if name in ("incremental", "soft_delete"):
            return _flag(cell)
        return _word(cell) if name == "operation" else cell.text

    def _read_source(self) -> None:
        layout, properties = self.layout, ("source", "properties")
        sql, clauses = layout.values["sql_query"], [cell for clause in CLAUSES for cell in layout.values[clause]]
        is_mapped = any("source_column" in row for row in layout.mappings)
        if sql and clauses:
            raise clauses[0].mistake(f"The sheet also has a whole query, at {sql[0].place}.", "Keep one of the two.")
        if not sql and (is_mapped or clauses):
            self.query = self._mapped()
        elif sql:
            self.query = self._given(sql)
        elif table := layout.value("s_table"):
            self._put((*properties, "table"), table.text, table)
        else:
            raise layout.place_of("s_table").mistake(
                "The sheet does not say what to read.", "Give a table, SQL or a mapping."
            )
        if self.query:
            self._put((*properties, "sql"), self.query.sql, self.query.pieces[0][0])
            self.mistakes += self.query.syntax_mistakes() if self.speaks_spark_sql("source") else []
        if (filters := layout.values["filter"]) and (sql or not self.query):
            self._put((*properties, "filter"), condition(filters), filters[0])
            self._check_syntax("source", f"SELECT 1 WHERE {condition(filters)}", filters[0])

    def _given(self, cells: list[Cell]) -> SheetQuery:
        """The sheet's whole SQL. The mapping rows then only describe and mark its columns."""
        query = given_query(cells)
        for row in self.layout.mappings:
            if (source := row.get("source_column")) and (target := row.get("target_column")):
                name = column_name(target).lower()
                if name != source.text.lower() and name not in query.sql.lower():
                    what = f"The whole query at {cells[0].place} takes this row's place, and has no '{target.raw}'."
                    self.mistakes.append(source.mistake(what, "Move the query to the From clause, in parentheses."))
        return query

    def _mapped(self) -> SheetQuery:
        targets: dict[str, Cell] = {}
        for row in self.layout.mappings:
            source, target = row.get("source_column"), row.get("target_column")
            if source and not target and not re.search(r"(^|\.)\*(\s+except\b.*)?$", source.raw, re.I | re.S):
                self.mistakes.append(source.mistake("This row has no target column.", "Name one, or clear the row."))
            elif target and not source and "expression" in row:
                what = f"'{target.raw}' has an expression but no source column, and only the source column is read."
                self.mistakes.append(row["expression"].mistake(what, "Write the SQL there."))
            elif source and target and (first := targets.setdefault(column_name(target).lower(), target)) is not target:
                self.mistakes.append(
                    target.mistake(f"'{target.raw}' is already filled, at {first.place}.", "Keep one.")
                )
        return mapped_query(self.layout)

    def _read_marks(self) -> None:
        labels = self._configuration.column_type
        meanings = {label.casefold(): name for name, label in labels}
        marked: dict[str, list[Cell]] = {}
        for row in self.layout.mappings:
            if cell := row.get("column_type"):
                parts = [part.casefold() for part in self._configuration.items(cell.text)]
                # P/H, P H and PH are all in use.
                for mark in (m for part in parts for m in ([part] if part in meanings else re.findall(r"\w", part))):
                    if mark not in meanings or "target_column" not in row:
                        cure = f"Mark a target column with {', '.join(label for _, label in labels)}."
                        self.mistakes.append(cell.mistake(f"'{cell.raw}' cannot be read as marks.", cure))
                        break
                    marked.setdefault(meanings[mark], []).append(row["target_column"])
        for name, cells in marked.items():
            self._put(MARKED_KEYS[name], list(dict.fromkeys(map(column_name, cells))), cells[0])

    def _read_scripts(self) -> None:
        for name, path in SCRIPT_KEYS.items():
            if cells := self.layout.values[name]:
                self._put(path, [cell.sql for cell in cells], cells[0])
            for cell in cells:
                for statement in split_statements(cell.sql) if self.speaks_spark_sql(str(path[0])) else ():
                    self._check_statement(statement, cell)

    def _check_statement(self, statement: str, cell: Cell) -> None:
        word = first_word(statement)
        if word in _PARSED_STATEMENTS:
            self.mistakes += filter(None, [syntax_mistake(statement, cell)])
        elif not _OTHER_STATEMENTS.fullmatch(word) and not statement.startswith("${"):
            cure = "Each row holds whole statements; use Alt+Enter for a new line in a cell."
            self.mistakes.append(cell.mistake(f"A statement cannot start with {word}.", cure))

    def _read_lookups(self) -> None:
        readers: dict[str, Callable[[Cell], object]] = {"framework_column": _word, "framework_generated": _flag}
        for name, side in (("additional_columns", "source"), ("truncate_partition_columns", "target")):
            entries: list[dict[str, object]] = []
            if cell := self.layout.value(name):
                self._put((side, name), entries, cell)
            with self._collecting():
                for key, row in self._lookups[name].pick(cell) if cell else ():
                    self.cells[side, name, len(entries)] = key
                    self.cells |= {(side, name, len(entries), column): value for column, value in row.items()}
                    entry = {column: readers.get(column, _text)(value) for column, value in row.items()}
                    if side == "source" and "value" in row:
                        entry["value"] = row["value"].sql
                        self._check_syntax(side, f"SELECT ({entry['value']}\n)", row["value"])
                    entries.append(entry)

    def _read_other_settings(self) -> None:
        if cell := self.layout.value("other_settings"):
            try:
                settings = parse_document(cell.text, "")
            except ConfigError as error:
                raise cell.mistake(error.what, error.cure) from error
            for path, value in leaves(settings):
                self._put(path, value, cell)

    def _check_syntax(self, side: str, sql: str, cell: Cell) -> None:
        if self.speaks_spark_sql(side) and (mistake := syntax_mistake(sql, cell)):
            self.mistakes.append(mistake)

    def _validate(self) -> None:
        try:
            self.job = ProcessingJob.model_validate(self.document, context=ReadContext())
        except ValidationError as error:
            had_mistakes = bool(self.mistakes)
            details = [d for d in error.errors() if not (isinstance(d["input"], str) and "${" in d["input"])]
            for path, message in explain(details):
                known = (self.cells.get(path[:length]) for length in range(len(path), 0, -1))
                cell = next(filter(None, known), None)
                if cell or not had_mistakes:  # Missing keys were already reported as missing labels.
                    mark = self._configuration.column_type.primary_key
                    hint = f"Mark them with {mark}." if isinstance(message, MissingPrimaryKey) else ""
                    what = f"{path[-1]} is missing." if isinstance(message, MissingKey) else message
                    self.mistakes.append((cell or self.layout.place_of("other_settings")).mistake(what, hint))


def _resembles(key: str, label: str) -> bool:
    return key.startswith(label) or SequenceMatcher(None, key, label).ratio() > 0.8


def _text(cell: Cell) -> str:
    return cell.text


def _word(cell: Cell) -> str:
    return cell.text if "${" in cell.text else re.sub(r"[\s-]+", "_", cell.text.lower())


def _flag(cell: Cell) -> bool | str:
    return _FLAGS.get(cell.text.lower(), cell.text)
