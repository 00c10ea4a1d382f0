"""Checks a converted sheet's tables, columns and functions, against real tables where they exist."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from guzzle_magic.authoring.excel.cells import Cell
from guzzle_magic.authoring.excel.layout import CLAUSES
from guzzle_magic.authoring.excel.query import column_name
from guzzle_magic.authoring.excel.query_checks import (
    Finding,
    ambiguous_columns,
    joins_without_conditions,
    ungrouped_columns,
    unknown_functions,
)
from guzzle_magic.authoring.excel.sheet_to_job import Conversion
from guzzle_magic.errors import ConfigError, GuzzleError, nearest
from guzzle_magic.jobs.processing import ProcessingJob
from guzzle_magic.orchestration.offline_home import Inspector, lacks_values, with_stand_ins
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.column_origins import Output, Tracer
from guzzle_magic.sql.parsing import parse, tables_in
from guzzle_magic.sql.scripts import bare_name, may_reshape


class ColumnCheck:
    def __init__(
        self, conversion: Conversion, job: ProcessingJob, inspector: Inspector | None, written: Mapping[str, bool]
    ) -> None:
        """`written` has the tables of the workbook's own jobs, and whether those may give them new columns."""
        self._conversion, self._job, self._inspector, self._written = conversion, job, inspector, written
        self._tracer = Tracer(self._source_columns, checks_names=True)

    def mistakes(self) -> Iterator[ConfigError]:
        job, layout = self._job, self._conversion.layout
        try:
            rows = self._tracer.query(query := self._rendered(job.source.properties.full_query()))
            for column in job.source.additional_columns:
                self._tracer.expression(self._rendered(column.sql or "NULL"), rows)
        except GuzzleError:
            return  # A parameter stands for a piece of the SQL.
        for finding in self._findings(query):
            problem = self._cells_naming(finding.word)[0].mistake(finding.what, finding.cure)
            if finding.is_certain:
                yield problem
            else:
                self._conversion.warnings.append(problem)
        for name, known in self._tracer.unknown.items():
            if not lacks_values(name):
                cure = nearest(name.rpartition(".")[2], known, otherwise="If it is text, put it in quotes.")
                yield from (
                    cell.mistake(f"The source has no column '{name}'.", cure) for cell in self._cells_naming(name)
                )
        targets = {column_name(cell): cell for row in layout.mappings if (cell := row.get("target_column"))}
        added = {column.name: layout.place_of("additional_columns") for column in job.source.additional_columns}
        added |= {
            pair.name: layout.place_of("truncate_partition_columns") for pair in job.target.truncate_partition_columns
        }
        yield from self._unfilled(rows, [*added, *(column.name for column in job.target.additional_columns)])
        yield from self._missing_from_table(added | targets)

    def _findings(self, query: str) -> Iterator[Finding]:
        tree, home = parse(query), self._inspector.home if self._inspector else None
        yield from self._missing_tables(query)
        yield from unknown_functions(tree, [function.name for function in home.functions.all] if home else ())
        yield from joins_without_conditions(tree)
        yield from ambiguous_columns(tree, self._source_columns)
        yield from ungrouped_columns(tree)

    def _missing_tables(self, query: str) -> Iterator[Finding]:
        """A database without any table is taken to be one that has not been loaded yet."""
        source = self._job.source
        lake = self._inspector and self._inspector.datastore(source.endpoint)
        if not isinstance(lake, DeltaCatalog) or source.properties.pre_sql:
            return
        for table in (table for table in tables_in(query) if not lacks_values(str(table))):
            with suppress(GuzzleError):
                stored, name = lake.locate(table.parts).neighbours(), table.parts[-1]
                if stored and name.lower() not in (*map(str.lower, stored), *self._written):
                    cure = nearest(name, [*stored, *self._written], otherwise="It must exist when the job runs.")
                    yield Finding(name, f"There is no table '{table}'.", cure)

    def _unfilled(self, rows: Output, added: Sequence[str]) -> Iterator[ConfigError]:
        """Reports target columns without a source: an error for a key or history column, else a warning."""
        filled = [*added, *(column.name for column in rows.columns)]
        known = set(map(str.lower, filled))
        for row in self._conversion.layout.mappings if rows.is_complete else ():
            if (
                (cell := row.get("target_column"))
                and (name := column_name(cell)).lower() not in known
                and "${" not in name
            ):
                problem = cell.mistake(f"Nothing fills '{name}'.", nearest(name, filled, otherwise="Give it a source."))
                if "column_type" in row or "source_column" in row:
                    yield problem
                else:
                    self._conversion.warnings.append(problem)

    def _missing_from_table(self, targets: dict[str, Cell]) -> Iterator[ConfigError]:
        """Reports mapped columns that the existing target table lacks."""
        target = self._job.target
        if (
            may_change_schema(self._job)
            or target.columns_to_be_loaded
            or target.delete_when
            or target.operation == "delete"
        ):
            return
        stored = self._stored(target.endpoint, self._rendered(target.properties.table))
        known = set(map(column_key, stored or ()))
        for name, cell in targets.items():
            if stored and column_key(name) not in known and "${" not in name:
                cure = "To add it, put `target: {on_schema_change: evolve}` under Other Settings."
                what = f"The table {target.properties.table} has no column '{name}'."
                yield cell.mistake(what, nearest(name, stored, otherwise=cure))

    def _cells_naming(self, name: str) -> list[Cell]:
        layout = self._conversion.layout
        cells = [row["source_column"] for row in layout.mappings if "source_column" in row]
        cells += (cell for field in (*CLAUSES, "sql_query", "filter", "s_table") for cell in layout.values[field])
        cells += (row["source_table"] for row in layout.mappings if "source_table" in row)
        cells += (
            cell
            for path, cell in self._conversion.cells.items()
            if path[1:2] + path[3:] == ("additional_columns", "value")
        )
        last = name.rpartition(".")[2]
        for before, spelling in ((r"\w.", name), (r"\w.", last), (r"\w", last)):
            pattern = re.compile(rf"(?<![{before}]){re.escape(spelling)}(?![\w.])", re.IGNORECASE)
            if found := [cell for cell in cells if pattern.search(cell.raw.replace("`", ""))]:
                return found
        return cells[:1] or [layout.place_of("from_")]

    def _source_columns(self, table: str) -> list[str] | None:
        source = self._job.source
        is_changing = source.properties.pre_sql or self._written.get(bare_name(table))
        return None if is_changing else self._stored(source.endpoint, table)

    def _stored(self, endpoint: str, table: str) -> list[str] | None:
        schema = self._inspector.schema(endpoint, table) if self._inspector and table else None
        return [column.name for column in schema] if schema else None

    def _rendered(self, sql: str) -> str:
        return self._inspector.parameters({}).substitute(sql) if self._inspector else with_stand_ins(sql)


def may_change_schema(job: ProcessingJob) -> bool:
    """Whether the job may change its table's columns."""
    properties = job.target.properties
    return job.target.evolves or properties.overwrite_schema or may_reshape(properties.pre_sql, properties.table)
