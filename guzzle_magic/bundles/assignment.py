"""Assigns tables to pipelines and gateways. A table keeps its pipeline, because Databricks may drop a moved table."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from guzzle_magic.bundles.defaults import FIRST_SUBGROUP
from guzzle_magic.bundles.errors import TableListProblems
from guzzle_magic.bundles.layout import Gateway, Pipeline, Project
from guzzle_magic.bundles.settings import RESOURCE_KEY, BundleSettings
from guzzle_magic.bundles.table_list import Row
from guzzle_magic.bundles.tables import ListedTable
from guzzle_magic.errors import listing
from guzzle_magic.plugins.lakeflow import LakeflowSource

SCHEME_B_APPLICATION_SCHEDULE = "0 */6 * * *"
_WITH_GATEWAY = re.compile(r"(?P<base>.+)_g(?P<gateway>\d+)(?P<separator>_?)p(?P<pipeline>\d+)")
_WITHOUT_GATEWAY = re.compile(r"(?P<base>.+)_p(?P<pipeline>\d+)")


def prefix_of(row: Row) -> str:
    return row.values.get("prefix") or row.values["project_name"]


def base_name(row: Row, scheme: str) -> str:
    subgroup = row.values.get("subgroup") or (FIRST_SUBGROUP if scheme == "A" else None)
    return f"{prefix_of(row)}_{subgroup}" if subgroup else prefix_of(row)


def _key_parts(pipeline: Pipeline) -> dict[str, str]:
    found = (_WITH_GATEWAY if pipeline.gateway else _WITHOUT_GATEWAY).fullmatch(pipeline.group)
    return found.groupdict() if found else {}


@dataclass
class Assigner:
    source: LakeflowSource
    settings: BundleSettings
    findings: TableListProblems
    allow_moves: bool = False

    def assign(self, tables: Iterable[ListedTable], earlier: Mapping[str, Project]) -> list[Project]:
        by_project: dict[str, list[ListedTable]] = defaultdict(list)
        for table in tables:
            by_project[table.row.values["project_name"]].append(table)
        self._refuse_moves_between_projects(by_project, earlier)
        self._owners: dict[str, tuple[Row, tuple[object, ...]]] = {}
        return [self._project(name, tables, earlier.get(name)) for name, tables in sorted(by_project.items())]

    def _refuse_moves_between_projects(
        self, wanted: Mapping[str, list[ListedTable]], earlier: Mapping[str, Project]
    ) -> None:
        projects_of: dict[str, list[str]] = defaultdict(list)
        for project in () if self.allow_moves else earlier.values():
            for identity in (identity for pipeline in project.pipelines for identity in pipeline.known):
                projects_of[identity].append(project.name)
        for name, tables in wanted.items():
            for table in tables:
                if name not in projects_of.get(table.identity, (name,)):
                    self.findings.reject(
                        table.row.line,
                        "project_name",
                        f"{table.destination} belongs to the project {projects_of[table.identity][0]}, and a moved"
                        " table can be dropped. Pass --allow-moves to move it.",
                    )

    def _project(self, name: str, tables: list[ListedTable], earlier: Project | None) -> Project:
        pipelines = [p for p in (earlier.pipelines if earlier else ()) if bool(p.gateway) == self.source.has_gateway]
        places = {identity: pipeline for pipeline in pipelines for identity in pipeline.known}
        bases = {pipeline: _key_parts(pipeline).get("base") for pipeline in pipelines}
        scheme = _earlier_scheme(tables, places, bases) or self._new_scheme(name, tables)
        is_b_application = scheme == "B" and not self.source.has_gateway
        schedule = SCHEME_B_APPLICATION_SCHEDULE if is_b_application else self.source.default_schedule
        new_tables: dict[str, list[ListedTable]] = defaultdict(list)
        held_back = []
        for table in tables:
            table.row.cells.setdefault("schedule", schedule)
            base, place = base_name(table.row, scheme), places.get(table.identity)
            self._check_name(base, table.row)
            asks_to_move = place is not None and bases[place] not in (base, None)
            if place is None or (asks_to_move and self.allow_moves):
                new_tables[base].append(table)
                continue
            _put(table, place)
            if asks_to_move:
                held_back.append(f"{table.destination} in {place.name}")
        if held_back:
            self.findings.warn(
                f"Despite a new prefix or subgroup, these stay where they are: {listing(held_back)}."
                " A moved table can be dropped; pass --allow-moves to move them."
            )
        for base, group in new_tables.items():
            siblings = [pipeline for pipeline in pipelines if bases.get(pipeline) == base]
            pipelines += _Group(base, scheme, siblings, self.source.has_gateway, self.settings).fill(group)
        for pipeline in pipelines:
            pipeline.tables.sort(key=lambda table: table.row.line)
        return Project(name, sorted((pipeline for pipeline in pipelines if pipeline.tables), key=lambda p: p.key))

    def _new_scheme(self, project: str, tables: list[ListedTable]) -> str:
        if self.settings.key_scheme is None and any("pipeline_catalog" in table.row.values for table in tables):
            self.findings.warn(
                f"The project {project} has pipeline_catalog, as lists for Tapworks 0.1.0 and later do, but gets key"
                " scheme A. If that release deployed it, pass --key-scheme B; otherwise --key-scheme A."
            )
        return self.settings.key_scheme or "A"

    def _check_name(self, base: str, row: Row) -> None:
        """Refuses two groups of one base name, even across projects: a workspace's pipeline names are unique."""
        group = (row.values["project_name"], prefix_of(row))
        first, owner = self._owners.setdefault(base.lower(), (row, group))
        if first is row and not RESOURCE_KEY.fullmatch(f"pipeline_{base}"):
            self.findings.reject(row.line, "prefix", f"'{base}' cannot be part of a resource key. Set a prefix.")
        elif owner != group:
            self.findings.reject(
                row.line,
                "prefix",
                f"The name {base} collides with that of {self.findings.place(first.line)}"
                f" (project {owner[0]}, prefix {owner[1]}). Change a prefix or subgroup.",
            )


def _earlier_scheme(
    tables: list[ListedTable], places: Mapping[str, Pipeline], bases: Mapping[Pipeline, str | None]
) -> str | None:
    for pipeline in bases:
        if "separator" in (parts := _key_parts(pipeline)):
            return "A" if parts["separator"] else "B"
    # Without gateways, the schemes differ only for rows without a subgroup. Tables of the earlier output go first.
    names = set(bases.values())
    candidates = [table for table in tables if "subgroup" not in table.row.values] if names else []
    for table in sorted(candidates, key=lambda table: table.identity not in places):
        for scheme in "AB":
            if base_name(table.row, scheme) in ({bases[places[table.identity]]} if table.identity in places else names):
                return scheme
    return None


def _put(table: ListedTable, pipeline: Pipeline) -> None:
    pipeline.tables.append(table)
    if pipeline.gateway:
        pipeline.gateway.tables.append(table)


class _Group:
    """The pipelines that share a base name."""

    def __init__(
        self, base: str, scheme: str, earlier: list[Pipeline], has_gateway: bool, settings: BundleSettings
    ) -> None:
        self._base, self._scheme, self._has_gateway, self._settings = base, scheme, has_gateway, settings
        numbered = [
            (int(parts.get("gateway", 0)), int(parts["pipeline"]), p) for p in earlier if (parts := _key_parts(p))
        ]
        numbered.sort(key=lambda entry: entry[:2])
        self._open = deque(pipeline for _, _, pipeline in numbered)
        self._gateways = deque(dict.fromkeys(pipeline.gateway for pipeline in self._open if pipeline.gateway))
        self._last_gateway = numbered[-1][0] if numbered else 0
        self._last_pipeline = {pipeline.gateway: number for _, number, pipeline in numbered}

    def fill(self, tables: Iterable[ListedTable]) -> list[Pipeline]:
        """Puts each table in the first pipeline with room, and returns the pipelines that had to be added."""
        added = []
        for table in tables:
            while self._open and self._is_full(self._open[0]):
                self._open.popleft()
            if not self._open:
                added.append(self._new_pipeline())
                self._open.append(added[-1])
            _put(table, self._open[0])
        return added

    def _is_full(self, pipeline: Pipeline) -> bool:
        in_gateway = len(pipeline.gateway.tables) if pipeline.gateway else 0
        limits = self._settings
        return len(pipeline.tables) >= limits.max_tables_per_pipeline or in_gateway >= limits.max_tables_per_gateway

    def _new_pipeline(self) -> Pipeline:
        gateway = self._gateway_with_room() if self._has_gateway else None
        number = self._last_pipeline[gateway] = self._last_pipeline.get(gateway, 0) + 1
        separator = "" if gateway and self._scheme == "B" else "_"
        name = f"{gateway.group if gateway else self._base}{separator}p{number:02}"
        return Pipeline(f"pipeline_{name}", name, gateway=gateway)

    def _gateway_with_room(self) -> Gateway:
        while self._gateways and len(self._gateways[0].tables) >= self._settings.max_tables_per_gateway:
            self._gateways.popleft()
        if not self._gateways:
            self._last_gateway += 1
            name = f"{self._base}_g{self._last_gateway:02}"
            self._gateways.append(Gateway(f"gateway_{name}", name))
        return self._gateways[0]
