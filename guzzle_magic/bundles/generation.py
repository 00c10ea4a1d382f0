"""From a table list to the text of its bundles. Nothing is written until `Generation.write`."""

from __future__ import annotations

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guzzle_magic.bundles.assignment import Assigner, prefix_of
from guzzle_magic.bundles.columns import GATEWAY_COLUMNS, known_columns
from guzzle_magic.bundles.connectors import find_source
from guzzle_magic.bundles.defaults import FIRST_SUBGROUP, SelectorValues, apply_settings
from guzzle_magic.bundles.layout import Pipeline, Project
from guzzle_magic.bundles.output import OutputFolder, replace_files
from guzzle_magic.bundles.pipeline_settings import resolve_settings
from guzzle_magic.bundles.resources import REMOVED_FOLDER, ROOT_FILE, documents_of
from guzzle_magic.bundles.settings import BundleSettings
from guzzle_magic.bundles.table_list import TableList, read_table_list
from guzzle_magic.bundles.tables import read_tables
from guzzle_magic.bundles.targets import BundleVariables, check_targets, usual_values
from guzzle_magic.config.yaml_writer import as_portable_yaml
from guzzle_magic.plugins.lakeflow import LakeflowSource
from guzzle_magic.system.garbage_collection import without_collecting_garbage


@dataclass(frozen=True)
class GenerationRequest:
    connector: str
    table_list: Any
    """A file, a Delta table's name or path, or a DataFrame."""
    settings: BundleSettings
    output_dir: str | Path
    allow_moves: bool = False
    reassign: bool = False
    spark: Any = None
    published: Callable[[Collection[str]], Mapping[str, Project]] | None = None
    """Reads the named projects from a workspace. Their layout then replaces the output folder's."""


@dataclass(frozen=True)
class TableChange:
    table: str
    before: str | None
    after: str | None
    """The pipeline that has the table, if one does."""

    @property
    def kind(self) -> str:
        return "moved" if self.before and self.after else "added" if self.after else "removed"


@dataclass(frozen=True)
class Generation:
    source: LakeflowSource
    table_list: TableList
    projects: list[Project]
    output: Path
    files: dict[Path, str]
    stale: list[Path]
    places_before: Mapping[str, str]

    @property
    def warnings(self) -> list[str]:
        return self.table_list.findings.warnings

    @property
    def pipelines(self) -> list[Pipeline]:
        return [pipeline for project in self.projects for pipeline in project.pipelines]

    def changes(self) -> list[TableChange]:
        before = self.places_before
        after = {table.identity: pipeline.name for pipeline in self.pipelines for table in pipeline.tables}
        changed = (table for table in {**before, **after} if before.get(table) != after.get(table))
        return [TableChange(table, before.get(table), after.get(table)) for table in changed]

    def result_table(self) -> tuple[list[str], list[list[str | None]]]:
        """The header and one row per input row, with its defaults filled in and its place added."""
        places: dict[int, dict[Pipeline, None]] = defaultdict(dict)
        for pipeline in self.pipelines:
            for table in pipeline.tables:
                places[table.row.line][pipeline] = None
        gateway_columns, gateway = (GATEWAY_COLUMNS, ("gateway",)) if self.source.has_gateway else ((), ())
        header = [*self.table_list.given_columns, "schedule", *gateway_columns, *self.table_list.columns]
        header = list(dict.fromkeys([*header, "prefix", "subgroup", *gateway, "pipeline_group"]))
        records = []
        for row in self.table_list.rows:
            cells = row.cells | {
                "prefix": prefix_of(row),
                "subgroup": row.values.get("subgroup", FIRST_SUBGROUP),
                "pipeline_group": ",".join(pipeline.group for pipeline in places[row.line]),
            }
            for pipeline in places[row.line]:
                if pipeline.gateway:
                    cells["gateway"] = pipeline.gateway.group
                    cells.setdefault("target_table_name", row.cells.get("source_table_name", ""))
                    cells |= {column: pipeline.gateway.settings.get(column) for column in GATEWAY_COLUMNS}
            records.append([cells.get(column) or None for column in header])
        return header, records

    def to_pandas(self) -> Any:
        import pandas

        header, records = self.result_table()
        return pandas.DataFrame(records, columns=header)

    def write(self, result_file: str | Path | None = None) -> None:
        files = {path: text.encode() for path, text in self.files.items()}
        for path in self.stale:
            if path.name == ROOT_FILE and path.parent.parent == self.output:
                files[self.output / REMOVED_FOLDER / path.parent.name / ROOT_FILE] = path.read_bytes()
        if result_file:
            header, records = self.result_table()
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *records])
            files[Path(result_file).expanduser()] = text.getvalue().encode()
        replace_files(files, self.stale)


@without_collecting_garbage()
def generate(request: GenerationRequest) -> Generation:
    connector, source = find_source(request.connector)
    settings, known, variables = request.settings, known_columns(source), BundleVariables(request.settings.targets)
    defaults = SelectorValues("default_values", settings.default_values, known)
    overrides = SelectorValues("override_input_config", settings.override_input_config, known)

    table_list = read_table_list(request.table_list, known, settings, request.spark)
    findings = table_list.findings
    apply_settings(table_list, defaults, overrides)
    tables = read_tables(table_list, source, variables, usual_values(variables.root_document("")))
    names = {table.row.values["project_name"] for table in tables}
    findings.warnings += check_targets(settings.targets, len(names))

    folder = OutputFolder(Path(request.output_dir).expanduser(), connector)
    earlier = folder.earlier_projects(skip_unreadable=request.reassign)
    if request.published and not findings.problems:
        earlier |= request.published(names)
    projects = Assigner(source, settings, findings, request.allow_moves).assign(
        tables, {} if request.reassign else earlier
    )
    resolve_settings(projects, source, findings)
    findings.raise_problems()

    files = {
        folder.root / project.name / path: f"{folder.heading}\n{as_portable_yaml(document)}"
        for project in projects
        for path, document in documents_of(project, source, variables).items()
    }
    stale, warnings = folder.leftovers(files)
    findings.warnings += warnings
    replaced = names | {path.relative_to(folder.root).parts[0] for path in stale}
    pipelines_before = [pipeline for name in sorted(replaced & earlier.keys()) for pipeline in earlier[name].pipelines]
    places = {table: pipeline.name for pipeline in pipelines_before for table in pipeline.known}
    return Generation(source, table_list, projects, folder.root, files, stale, places)
