"""Lays out and formats a mapping workbook."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, NamedStyle, PatternFill, Side
from openpyxl.worksheet.datavalidation import DataValidation

from guzzle_magic.authoring.excel.labels import Configuration, Labels, label_key
from guzzle_magic.authoring.excel.layout import CLAUSES
from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.sections import Operation
from guzzle_magic.storage.spreadsheets import put_text, workbook_bytes

LookupRows = dict[str, list[dict[str, str]]]

LONGEST_SHEET_NAME = 31
# Fewer than the ten blank rows that end a sheet.
SPARE_ROWS = 8
_WIDTHS = {"A": 30, "B": 70, "C": 28, "D": 36}
_MAPPING_COLUMNS = ("source_table", "source_column", "target_column", "column_type")
_SECTIONS = {
    "Job": ("job_name", "description", "job_type", "tags"),
    "Source": (
        *("s_endpoint", "s_table", "sql_query", "filter", "incremental", "s_pre_sql", "s_post_sql"),
        *("s_table_dependency", "additional_columns"),
    ),
    "Target": (
        *("t_endpoint", "t_table", "operation", "soft_delete", "truncate_partition_columns", "t_pre_sql"),
        *("t_post_sql", "t_table_dependency", "template", "other_settings"),
    ),
}
_ONLY_WHERE_USED = ("job_name", "template")
_FLAGS = ("true", "false")
_CHOICES: dict[str, Iterable[str]] = {
    "job_type": ("processing",),
    "operation": Operation,
    "incremental": _FLAGS,
    "soft_delete": _FLAGS,
    "framework_column": Framework,
    "framework_generated": _FLAGS,
}
_HINTS = {
    "s_table": "For one table. For several, use the clauses below the mapping.",
    "sql_query": "A whole query, in place of the mapping's source columns and the clauses.",
    "incremental": "true if the source holds only changes.",
    "additional_columns": "Keys from the sheet of additional columns, such as 1..3,7.",
    "truncate_partition_columns": "Keys from the sheet of partition columns.",
    "s_pre_sql": "One statement in each row. Insert rows for more.",
    "join": "Such as LEFT JOIN customers c ON c.id = o.customer_id. Insert rows for more.",
    "other_settings": "Further keys of the job's file, as YAML.",
}


@dataclass(frozen=True)
class JobSheet:
    job: str
    fields: Mapping[str, Sequence[str]]
    """Each field's or clause's rows."""
    mappings: Sequence[Mapping[str, str]]


def workbook_of(jobs: Sequence[JobSheet], lookups: LookupRows, configuration: Configuration) -> bytes:
    workbook = Workbook()
    workbook.remove(workbook.active)
    for style in _styles():
        workbook.add_named_style(style)
    taken = {label_key(detail.sheet_name) for detail, _ in configuration.lookup_sheets.values()}
    for number, job in enumerate(jobs, 1):
        title = job.job
        if len(title) > LONGEST_SHEET_NAME or re.search(r"[][*?:']", title) or label_key(title) in taken:
            title = re.sub(r"\W", "_", title)[: LONGEST_SHEET_NAME - 6] + f"~{number}"
        _write_job(_SheetWriter(workbook.create_sheet(title)), job, configuration)
    for field, (detail, header) in configuration.lookup_sheets.items():
        writer = _SheetWriter(workbook.create_sheet(detail.sheet_name), detail.header_row_index)
        rows = [{"column_id": str(key), **row} for key, row in enumerate(lookups.get(field, ()), 1)]
        writer.table(header, list(dict(header)), rows, _CHOICES)
        writer.set_widths({"A": 8, "B": 30, "C": 40, "D": 26, "E": 24})
    return workbook_bytes(workbook)


def _write_job(writer: _SheetWriter, job: JobSheet, configuration: Configuration) -> None:
    labels = dict(configuration.fields) | dict(configuration.clause)
    fields = {**job.fields, "job_name": [] if writer.sheet.title == job.job else [job.job]}
    for title, names in _SECTIONS.items():
        writer.line([title, ""], "heading")
        for name in names:
            if fields.get(name) or name not in _ONLY_WHERE_USED:
                writer.field(name, labels[name], fields.get(name, ()))
        writer.row += 1
    marks = [label for _, label in configuration.column_type]
    # A comma would cut a drop-down's entry in two.
    choices = [*marks, f"{marks[1]}/{marks[2]}"] if all(len(mark) == 1 for mark in marks) else marks
    writer.table(configuration.sttm_columns, _MAPPING_COLUMNS, job.mappings, {"column_type": choices})
    writer.row += 1
    for name in CLAUSES:
        writer.field(name, labels[name], fields.get(name, ()))
    writer.set_widths(_WIDTHS)


class _SheetWriter:
    def __init__(self, sheet: Any, row: int = 0) -> None:
        self.sheet, self.row = sheet, row
        sheet.sheet_view.showGridLines = False

    def line(self, texts: Sequence[str], style: str) -> None:
        self.row += 1
        for column, text in enumerate(texts, 1):
            put_text(self.sheet, self.row, column, text.strip()).style = style

    def field(self, name: str, label: str, values: Sequence[str]) -> None:
        first = self.row + 1
        for number, value in enumerate(values or [""]):
            self.line(["" if number else label, value], "entry")
            self.sheet.cell(self.row, 1).style = "label"
        self._add_validation(f"B{first}", _CHOICES.get(name, ()), _HINTS.get(name))

    def table(
        self,
        header: Labels,
        names: Sequence[str],
        rows: Sequence[Mapping[str, str]],
        choices: Mapping[str, Iterable[str]],
    ) -> None:
        self.line([getattr(header, name) for name in names], "heading")
        first = self.row + 1
        for row in rows or [{}] * SPARE_ROWS:
            self.line([row.get(name, "") for name in names], "entry")
        for letter, name in zip("ABCDE", names, strict=False):
            self._add_validation(f"{letter}{first}:{letter}{self.row}", choices.get(name, ()), None)

    def set_widths(self, widths: Mapping[str, int]) -> None:
        for letter, width in widths.items():
            self.sheet.column_dimensions[letter].width = width

    def _add_validation(self, cells: str, choices: Iterable[str], hint: str | None) -> None:
        """Adds a drop-down or a hint. Other text is still accepted, since a cell may hold a parameter."""
        listed = {"type": "list", "formula1": f'"{",".join(choices)}"'} if choices else {}
        if listed or hint:
            self.sheet.add_data_validation(
                DataValidation(sqref=cells, allow_blank=True, prompt=hint, showInputMessage=True, **listed)
            )


def _styles() -> list[NamedStyle]:
    rule = Side("thin", color="D0D7DE")
    # The text format keeps Excel from making dates and formulas of what is typed.
    common = {
        "border": Border(rule, rule, rule, rule),
        "alignment": Alignment(vertical="top", wrap_text=True),
        "number_format": "@",
    }
    return [
        NamedStyle("heading", Font("Calibri", 11, b=True, color="FFFFFF"), PatternFill("solid", "1F3A5F"), **common),
        NamedStyle("label", Font("Calibri", 11, b=True), PatternFill("solid", "EEF2F6"), **common),
        NamedStyle("entry", Font("Consolas", 10), **common),
    ]
