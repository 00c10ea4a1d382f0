"""Turns a table list's rows into the tables to ingest, and reports every bad cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from guzzle_magic.bundles.columns import catalog_name, known_columns, parsers_for
from guzzle_magic.bundles.cron import counts_weekdays
from guzzle_magic.bundles.errors import ConfigurationError, TableListProblems
from guzzle_magic.bundles.table_list import Row, TableList
from guzzle_magic.bundles.targets import BundleVariables, filled_in
from guzzle_magic.errors import listing, nearest
from guzzle_magic.plugins.lakeflow import LakeflowSource

NAMING_COLUMNS = ("prefix", "subgroup", "target_table_name")


@dataclass(slots=True)
class ListedTable:
    row: Row
    source: dict[str, str]
    name: str
    identity: str
    """Its destination in lower case, by which it is recognised in earlier output."""

    @property
    def destination(self) -> str:
        return f"{self.row.values['target_catalog']}.{self.row.values['target_schema']}.{self.name}"


def read_tables(
    table_list: TableList, source: LakeflowSource, variables: BundleVariables, usual_values: Mapping[str, str]
) -> list[ListedTable]:
    """The tables of the rows whose required and naming cells are valid."""
    findings, rows = table_list.findings, table_list.rows
    _check_header(table_list, source)
    for alias, column in source.column_aliases.items():
        for row in rows:
            if alias in row.cells:
                row.cells.setdefault(column, row.cells[alias])
    for column, parse in parsers_for(source).items():
        if column in table_list.columns or column in source.column_aliases.values():
            _parse_column(rows, column, parse, variables, findings)
    _check_required(rows, source, findings)
    essential = {*source.required_columns, *NAMING_COLUMNS}
    broken = {problem.line for problem in findings.problems if problem.column in essential}
    tables = [t for row in rows if row.line not in broken for t in _tables_of(row, source, usual_values, findings)]
    _check_repeats(tables, findings)
    _advise(rows, source, variables, findings)
    return tables


def _check_header(table_list: TableList, source: LakeflowSource) -> None:
    findings, known = table_list.findings, known_columns(source)
    if not table_list.rows and not findings.problems:
        raise ConfigurationError("The table list has no rows.", where=findings.origin)
    present = {source.column_aliases.get(column, column) for column in table_list.columns}
    unknown = [column for column in table_list.columns if column not in known]
    if missing := [column for column in source.required_columns if column not in present]:
        raise ConfigurationError(
            f"Missing required columns: {', '.join(missing)}.",
            where=findings.origin,
            cure="Add them, or give them in --default-values."
            + (f" These are not known: {listing(unknown, most=10)}." if unknown else ""),
        )
    for column in unknown:
        hint = nearest(column, known - present, otherwise=" ")
        findings.warn(f"The column '{column}' is not used for {source.title}. {hint}".strip())


def _parse_column(
    rows: list[Row], column: str, parse: Callable[[str], Any], variables: BundleVariables, findings: TableListProblems
) -> None:
    understood: dict[str, Any] = {}
    for row in rows:
        if not (text := row.cells.get(column)):
            continue
        if text not in understood:
            try:
                if "${" in text and (unknown := variables.unknown_in(text)):
                    raise ValueError(f"${{{unknown[0]}}} has no value. Set it under `variables` in every target.")
                understood[text] = parse(text)
            except ValueError as error:
                understood[text] = error
        if isinstance(value := understood[text], ValueError):
            findings.reject(row.line, column, str(value))
        elif value:
            row.values[column] = value


def _check_required(rows: list[Row], source: LakeflowSource, findings: TableListProblems) -> None:
    required = set(source.required_columns)
    reported = {(problem.line, problem.column) for problem in findings.problems}
    for row in rows:
        values = row.values
        if not values.keys() >= required:
            for column in required - values.keys():
                if (row.line, column) not in reported:
                    findings.reject(row.line, column, "The cell is blank, and a value is required.")
        if "include_columns" in values and "exclude_columns" in values:
            findings.reject(row.line, "exclude_columns", "A row takes include_columns or exclude_columns, not both.")


def _tables_of(
    row: Row, source: LakeflowSource, usual_values: Mapping[str, str], findings: TableListProblems
) -> Iterator[ListedTable]:
    values = row.values
    name = values.get("target_table_name")
    for fields in _source_objects(values, source):
        if name and source.list_column and len(values[source.list_column]) > 1:
            findings.reject(row.line, "target_table_name", "One name cannot serve several tables. Leave it blank.")
            return
        try:
            table = name or catalog_name(str(source.destination_table).format_map(fields))
        except ValueError as error:
            findings.reject(row.line, "target_table_name", f"{error} Fill in another name.")
            continue
        destination = f"{values['target_catalog']}.{values['target_schema']}.{table}"
        yield ListedTable(row, fields, table, filled_in(destination, usual_values).lower())


def _source_objects(values: Mapping[str, Any], source: LakeflowSource) -> list[dict[str, str]]:
    fields = {**source.fixed_fields, **{field: values[column] for field, column in source.source_fields.items()}}
    if source.list_column is None:
        return [fields]
    listed = next(field for field, column in source.source_fields.items() if column == source.list_column)
    return [fields | {listed: entry} for entry in fields[listed]]


def _check_repeats(tables: list[ListedTable], findings: TableListProblems) -> None:
    by_destination: dict[str, ListedTable] = {}
    by_source: dict[tuple[str, ...], ListedTable] = {}
    repeated = []
    for table in tables:
        if (first := by_destination.setdefault(table.identity, table)) is not table:
            message = f"{table.destination} is already the destination of {findings.place(first.row.line)}."
            findings.reject(table.row.line, "target_table_name", message)
        elif (
            first := by_source.setdefault((table.row.values["connection_name"], *table.source.values()), table)
        ) is not table:
            repeated.append(
                f"{'.'.join(table.source.values())} ({findings.unit}s {first.row.line} and {table.row.line})"
            )
    if repeated:
        findings.warn(f"The same source is ingested more than once: {listing(repeated)}.")


def _advise(rows: list[Row], source: LakeflowSource, variables: BundleVariables, findings: TableListProblems) -> None:
    if shifted := sorted(filter(counts_weekdays, {row.cells.get("schedule", "") for row in rows})):
        findings.notes.append(
            f"In {listing(map(repr, shifted))}, 1 is Monday, as in cron. Tapworks ran such schedules a day earlier."
        )
    if source.has_gateway and any(row.values.get("scd_type") == "SCD_TYPE_2" for row in rows):
        findings.notes.append("SCD type 2 works best where the source has change data capture switched on.")
    if variables.renamed:
        used = {
            text.lower() for row in rows for c, text in row.cells.items() if c.endswith(("_catalog", "connection_name"))
        }
        for name in variables.renamed:
            if name.lower() not in used:
                findings.warn(f"A target renames '{name}', which no row uses.")
