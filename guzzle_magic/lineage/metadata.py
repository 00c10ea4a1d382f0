"""The rows of `export job_metadata` and `export column_metadata`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from guzzle_magic.config.home import Folder
from guzzle_magic.display.blocks import Block, Grid, Heading
from guzzle_magic.display.results import Result
from guzzle_magic.errors import GuzzleError, UsageError, counted, nearest
from guzzle_magic.ingest.schema_section import ColumnRules
from guzzle_magic.jobs.job_files import job_document, job_type_of
from guzzle_magic.lineage.columns import ColumnLineage, ColumnMapping, JobColumns
from guzzle_magic.lineage.graph import Graph, Process
from guzzle_magic.loading.preview import SAMPLE_ROWS
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.orchestration.offline_home import Inspector, with_references
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.sql.column_origins import ANY_COLUMN
from guzzle_magic.sql.types import find
from guzzle_magic.storage.atomic_writes import write_files
from guzzle_magic.storage.spreadsheets import as_csv, as_xlsx

JOB_HEADER = ("job", "type", "description", "tags", "sources", "targets", "operation", "primary_key")
COLUMN_HEADER = ("job", "type", "table", "column", "expression", "source_columns", "data_type", "rules", "role")


@dataclass(frozen=True, repr=False)
class Export(Result):
    path: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_out: Mapping[str, str]

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "rows": len(self.rows), "left_out": dict(self.left_out)}

    def blocks(self) -> Iterable[Block]:
        yield Heading(
            f"Wrote {counted(len(self.rows), 'row')} to {self.path}", "WARNING" if self.left_out else "SUCCESS"
        )
        if self.rows:
            yield Grid(self.header, self.rows[:SAMPLE_ROWS], total=len(self.rows))
        if self.left_out:
            yield Grid(["job", "why"], list(self.left_out.items()), "Left out")


def export(inspector: Inspector, path: Path, types: Sequence[str], patterns: Sequence[str]) -> Export:
    """The file's name says what it holds and in which format."""
    graph = Graph(inspector)
    names = set(_chosen_jobs(graph, types, patterns))
    processes = [process for process in graph.processes if process.file in names]
    is_of_jobs = path.stem == "job_metadata"
    header = JOB_HEADER if is_of_jobs else COLUMN_HEADER
    rows = list(_job_rows(processes) if is_of_jobs else _column_rows(graph, processes))
    write_files({path: as_csv(header, rows) if path.suffix == ".csv" else as_xlsx(path.stem, header, rows)})
    return Export(str(path), header, rows, {job: why for job, why in graph.problems.items() if job in names})


def _chosen_jobs(graph: Graph, types: Sequence[str], patterns: Sequence[str]) -> list[str]:
    home = graph.inspector.home
    names = list(home.files(Folder.JOB))
    for type_ in set(types) - set(JOB_TYPES.entry_points()):
        raise UsageError(f"There is no job type '{type_}'.", cure=nearest(type_, JOB_TYPES.entry_points()))
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise UsageError(f"There is no job '{pattern}'.", cure=nearest(pattern, names))
    known_types = {process.name: process.job.job.type.lower() for process in graph.processes}

    def is_of_type(name: str) -> bool:
        try:
            return not types or (known_types.get(name) or job_type_of(job_document(home, name))) in types
        except GuzzleError:
            return True  # So that it is reported as left out.

    return [n for n in names if is_of_type(n) and any(fnmatchcase(n, pattern) for pattern in patterns or ["*"])]


def _job_rows(processes: Sequence[Process]) -> Iterator[Sequence[str]]:
    for process in processes:
        header, target = process.job.job, process.job.full_target
        operation = getattr(target or getattr(process.job, "housekeeping", None), "operation", "")
        lists = (
            header.tags,
            process.inputs,
            process.outputs,
            [process.open_operation or operation],
            target.primary_key_columns if target else (),
        )
        yield [process.name, header.type, with_references(header.description), *map(_joined, lists)]


def _column_rows(graph: Graph, processes: Sequence[Process]) -> Iterator[Sequence[str]]:
    (flows := ColumnLineage(graph)).prepare(processes)
    for process in processes:
        job, flow = process.job, flows[process]
        if flow.target is None:
            continue
        stored = graph.inspector.schema(flow.target.dataset.endpoint, flow.target.dataset.name) or ()
        listed = {rules.name.lower(): rules for rules in flow.rules}
        for mapping in _mappings(flow, [column.name for column in stored]):
            name = mapping.column.lower()
            rules, column = listed.get(name), find(stored, name)
            declared = rules.data_type.value if rules and rules.data_type else None
            yield [
                *(process.name, job.job.type, flow.target.name, *map(with_references, (mapping.column, mapping.sql))),
                _joined(sorted(map(str, mapping.sources))),
                with_references(declared or (str(column.type) if column else "")),
                with_references("; ".join(_rules(rules))) if rules else "",
                _joined(_roles(name, target)) if (target := job.full_target) else "",
            ]


def _mappings(flow: JobColumns, stored: Sequence[str]) -> list[ColumnMapping]:
    """The mapped columns, then those that pass through: by name if the table exists, else as one `*`."""
    listed = {mapping.column.lower() for mapping in flow.mappings}
    others = [name.lower() for name in stored if name.lower() not in listed] if stored else [ANY_COLUMN]
    return [*flow.mappings, *filter(None, map(flow.sources_of, others))]


def _rules(rules: ColumnRules) -> Iterator[str]:
    if rules.nullable and rules.nullable.value is False:
        yield "not null"
    if rules.primary_key and rules.primary_key.value:
        yield "unique"
    if rules.validate_sql and rules.validate_sql.value:
        yield f"check ({rules.validate_sql.value})"


def _roles(name: str, target: TargetSection) -> list[str]:
    roles = {
        "primary key": target.primary_key_columns,
        "merge": target.merge_columns or (),
        "history": target.properties.history_columns,
        "partition": target.partition_columns,
        "framework": [column.name for column in target.additional_columns if column.framework_column],
    }
    return [role for role, names in roles.items() if name in map(str.lower, names)]


def _joined(items: Iterable[object]) -> str:
    return with_references(", ".join(map(str, items)))
