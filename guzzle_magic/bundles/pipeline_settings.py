"""Derives each pipeline's and gateway's settings from its rows, which must not contradict each other."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from guzzle_magic.bundles.assignment import prefix_of
from guzzle_magic.bundles.columns import GATEWAY_COLUMNS, SLOT_COLUMNS
from guzzle_magic.bundles.cron import to_quartz
from guzzle_magic.bundles.errors import TableListProblems
from guzzle_magic.bundles.layout import Pipeline, Project, Resource
from guzzle_magic.bundles.table_list import Row
from guzzle_magic.bundles.tables import ListedTable
from guzzle_magic.errors import listing
from guzzle_magic.plugins.lakeflow import LakeflowSource

MOST_OBJECTS = 250
"""The most that Databricks documents for one pipeline."""
_PER_PIPELINE = ("schedule", "timezone", "pause_status", "tags", "pipeline_catalog", "pipeline_schema")
_PER_GATEWAY = ("connection_name", "tags", *GATEWAY_COLUMNS)
_default_in_quartz = cache(to_quartz)


def resolve_settings(projects: Sequence[Project], source: LakeflowSource, findings: TableListProblems) -> None:
    pipelines = [pipeline for project in projects for pipeline in project.pipelines]
    _check_subgroups([table.row for pipeline in pipelines for table in pipeline.tables], findings)
    _check_project_names(projects, findings)
    refused = {(problem.line, problem.column) for problem in findings.problems}
    for pipeline in pipelines:
        rows = [table.row for table in pipeline.tables]
        for row in rows:
            if "schedule" not in row.values and row.cells["schedule"] and (row.line, "schedule") not in refused:
                row.values["schedule"] = _default_in_quartz(row.cells["schedule"])
            if "schedule" in row.values and not row.cells.get("timezone"):
                row.cells["timezone"] = row.values["timezone"] = "UTC"
        columns = _PER_PIPELINE if source.has_gateway else (*_PER_PIPELINE, "connection_name")
        pipeline.settings = _shared_values(rows, columns, f"pipeline {pipeline.name}", findings)
        pipeline.settings["notify_on_failure"] = sorted(
            {a for r in rows for a in r.values.get("notify_on_failure", ())}
        )
        _default_location(pipeline, "pipeline")
        if source.has_replication_slots:
            pipeline.settings["slots"] = _slots(pipeline, findings)
    for gateway in (gateway for project in projects for gateway in project.gateways):
        gateway.tables.sort(key=lambda table: table.row.line)
        gateway.settings = _shared_values(
            [t.row for t in gateway.tables], _PER_GATEWAY, f"gateway {gateway.name}", findings
        )
        _default_location(gateway, "gateway")
    _warn_of_platform_limits(pipelines, source, findings)


def _shared_values(
    rows: Sequence[Row], columns: Iterable[str], resource: str, findings: TableListProblems
) -> dict[str, Any]:
    """The value that the rows share in each column. Blank cells are ignored, and conflicts are reported."""
    agreed = {}
    for column in columns:
        filled = [row for row in rows if column in row.values]
        if not filled:
            continue
        first = filled[0]
        agreed[column] = value = first.values[column]
        for row in filled:
            if row.values[column] != value:
                findings.reject(
                    row.line,
                    column,
                    f"'{row.cells[column]}' conflicts with '{first.cells[column]}' of {findings.place(first.line)},"
                    f" in the same {resource}. Make them agree, or give the rows different subgroups.",
                )
    return agreed


def _default_location(resource: Resource, kind: str) -> None:
    """Sets the default catalog and schema. The earlier ones are kept, because a change recreates the resource."""
    first, known = resource.tables[0].row.values, set(resource.known)
    has_stayed = resource.location is not None and any(table.identity in known for table in resource.tables)
    usual = resource.location if resource.location and has_stayed else (first["target_catalog"], first["target_schema"])
    resource.settings.setdefault(f"{kind}_catalog", usual[0])
    resource.settings.setdefault(f"{kind}_schema", usual[1])


def _slots(pipeline: Pipeline, findings: TableListProblems) -> dict[str, dict[str, str]]:
    by_database: dict[str, list[Row]] = defaultdict(list)
    for table in pipeline.tables:
        by_database[table.source["source_catalog"]].append(table.row)
    slots = {}
    for database, rows in by_database.items():
        slots[database] = slot = _shared_values(rows, SLOT_COLUMNS, f"database of pipeline {pipeline.name}", findings)
        for missing in set(SLOT_COLUMNS) - set(slot) if slot else ():
            findings.reject(rows[0].line, missing, "slot_name and publication_name go together.")
    return slots


def _check_subgroups(rows: Sequence[Row], findings: TableListProblems) -> None:
    filled = {(row.values["project_name"], prefix_of(row)) for row in rows if "subgroup" in row.values}
    for row in rows if filled else ():
        if "subgroup" not in row.values and (row.values["project_name"], prefix_of(row)) in filled:
            findings.reject(row.line, "subgroup", f"Other rows of {prefix_of(row)} have a subgroup, so this needs one.")


def _check_project_names(projects: Sequence[Project], findings: TableListProblems) -> None:
    spellings: dict[str, str] = {}
    for project in projects:
        if (other := spellings.setdefault(project.name.lower(), project.name)) != project.name:
            line = project.pipelines[0].tables[0].row.line
            findings.reject(line, "project_name", f"'{project.name}' and '{other}' are one folder on some systems.")


def _warn_of_platform_limits(
    pipelines: Sequence[Pipeline], source: LakeflowSource, findings: TableListProblems
) -> None:
    if crowded := [pipeline.name for pipeline in pipelines if len(pipeline.tables) > MOST_OBJECTS]:
        findings.warn(
            f"Databricks documents at most {MOST_OBJECTS} tables per pipeline. More are in {listing(crowded)}."
        )
    if duplicates := [f"{name} in {p.name}" for p in pipelines for name in _repeated_names(p.tables)]:
        findings.warn(
            f"Databricks does not support two tables of one name in a pipeline, even across schemas:"
            f" {listing(duplicates)}. Give them different subgroups."
        )
    if source.has_replication_slots:
        without = dict.fromkeys(
            database for p in pipelines for database, slot in p.settings["slots"].items() if not slot
        )
        if without:
            findings.warn(f"No slot_name and publication_name are given for the database {listing(without)}.")


def _repeated_names(tables: Sequence[ListedTable]) -> list[str]:
    destinations = Counter(table.name.lower() for table in tables)
    sources = Counter(table.source.get("source_table", table.name).lower() for table in tables)
    return [name for name, count in (destinations | sources).items() if count > 1]
