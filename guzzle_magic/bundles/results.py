"""What `bundle generate` and `bundle preview` show."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from guzzle_magic.bundles.diagram import DiagramBox, DiagramRow, draw
from guzzle_magic.bundles.generation import Generation, TableChange
from guzzle_magic.bundles.layout import Pipeline
from guzzle_magic.bundles.quartz import Quartz
from guzzle_magic.bundles.schedule_text import in_words
from guzzle_magic.display.blocks import Block, Code, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import counted, listing

SHOWN_LINES = 120
SHOWN_FILES = 8
NEXT_RUNS = 3


@dataclass(frozen=True, repr=False)
class GenerationResult(Result):
    generation: Generation

    @property
    def warnings(self) -> list[str]:
        return self.generation.warnings

    @property
    def status(self) -> str:
        return "WARNING" if self.warnings else "SUCCESS"

    @property
    def folders(self) -> list[str]:
        """Each bundle's folder, as `bundle plan` and `bundle publish` take it."""
        return [str(self.generation.output / project.name) for project in self.generation.projects]

    @property
    def counts(self) -> dict[str, int]:
        projects, pipelines = self.generation.projects, self.generation.pipelines
        return {
            "projects": len(projects),
            "gateways": sum(len(project.gateways) for project in projects),
            "pipelines": len(pipelines),
            "jobs": sum("schedule" in pipeline.settings for pipeline in pipelines),
            "tables": sum(len(pipeline.tables) for pipeline in pipelines),
        }

    @cached_property
    def changes(self) -> list[TableChange]:
        """The tables that were added, removed or moved, where there is earlier output."""
        return self.generation.changes() if self.generation.places_before else []

    def to_pandas(self) -> Any:
        """Tapworks' result table."""
        return self.generation.to_pandas()

    def to_json(self) -> Any:
        return {
            "status": self.status,
            "projects": self.folders,
            "counts": self.counts,
            "stale_files": [str(path) for path in self.generation.stale],
            "changes": [{"change": change.kind, **asdict(change)} for change in self.changes],
            "warnings": self.warnings,
            "notes": self.generation.table_list.findings.notes,
        }

    def _summary(self, title: str, detail: str) -> Iterable[Block]:
        yield Heading(title, self.status, detail)
        yield Facts({name: count for name, count in self.counts.items() if count or name != "gateways"})
        yield from (Paragraph(f"Warning: {warning}") for warning in self.warnings)
        yield from (Paragraph(f"Note: {note}") for note in self.generation.table_list.findings.notes)

    def _table_changes(self) -> Iterable[Block]:
        if self.changes:
            counts = Counter(change.kind for change in self.changes)
            ordered = sorted(self.changes, key=lambda change: change.kind == "added")
            rows = [(change.kind, change.table, change.before or "", change.after or "") for change in ordered]
            caption = "Tables since the last output: " + ", ".join(f"{n:,} {kind}" for kind, n in counts.items())
            yield Grid(("change", "table", "from", "to"), rows, caption)


@dataclass(frozen=True, repr=False)
class WrittenBundles(GenerationResult):
    detail: str = "normal"
    """`quiet`, `normal` or `verbose`."""

    def blocks(self) -> Iterable[Block]:
        generation = self.generation
        if self.detail == "quiet":
            yield from (Paragraph(f"Warning: {warning}") for warning in self.warnings)
            return
        yield from self._summary(f"{generation.source.title} bundles", f"written to {generation.output}")
        if generation.stale:
            yield Paragraph(f"Removed as stale: {listing(generation.stale)}. Their published resources remain.")
        yield from self._table_changes()
        if self.detail == "verbose":
            yield Grid(("file", "lines"), [(str(path), text.count("\n")) for path, text in generation.files.items()])


@dataclass(frozen=True, repr=False)
class Preview(GenerationResult):
    now: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def files(self) -> dict[str, str]:
        """The whole YAML, by path below the output folder."""
        return {self._shown(path): text for path, text in self.generation.files.items()}

    @cached_property
    def diff(self) -> str:
        """A unified diff from the last output."""
        lines: list[str] = []
        for path in [*self.generation.files, *self.generation.stale]:
            old, new = path.read_text("utf-8", "replace") if path.is_file() else "", self.generation.files.get(path, "")
            if old != new:
                lines += _diff(old.splitlines(), new.splitlines(), self._shown(path))
        return "\n".join(lines)

    def __post_init__(self) -> None:
        self.diff  # noqa: B018  Taken now, before anything is generated over the last output.

    @cached_property
    def pipelines(self) -> list[dict[str, Any]]:
        """One record per pipeline, with its schedule in words and its next run times."""
        schedules: dict[tuple[str, str], tuple[str, list[datetime]]] = {}
        records = []
        for project in self.generation.projects:
            for pipeline in project.pipelines:
                schedule = (pipeline.settings.get("schedule", ""), pipeline.settings.get("timezone", "UTC"))
                if schedule not in schedules:
                    schedules[schedule] = _schedule(*schedule, self.now)
                records.append(
                    {
                        "project": project.name,
                        "gateway": pipeline.gateway.name if pipeline.gateway else None,
                        "pipeline": pipeline.name,
                        "tables": len(pipeline.tables),
                        "schedule": schedules[schedule][0],
                        "paused": pipeline.settings.get("pause_status") == "PAUSED",
                        "next_runs": schedules[schedule][1],
                    }
                )
        return records

    def to_json(self) -> Any:
        return super().to_json() | {"schedules": self.pipelines, "files": self.files, "diff": self.diff}

    def blocks(self) -> Iterable[Block]:
        yield from self._summary(f"{self.generation.source.title} bundles", "a preview; nothing was written")
        yield draw([_diagram_row(*pair) for pair in zip(self.generation.pipelines, self.pipelines, strict=True)])
        rows = [
            (pipeline.name, ".".join(table.source.values()), table.destination, table.row.values.get("scd_type", ""))
            for pipeline in self.generation.pipelines
            for table in pipeline.tables
        ]
        yield Grid(("pipeline", "source", "destination", "scd_type"), rows)
        if self.generation.places_before:
            yield Heading("Difference from the last output")
            yield from self._table_changes()
            yield Code(_start_of(self.diff, "diff"), "Changes to the YAML") if self.diff else Paragraph("None.")
        for path, text in islice(self.files.items(), SHOWN_FILES):
            yield Code(_start_of(text.partition("\n")[2], "files"), path)
        if len(self.files) > SHOWN_FILES:
            yield Paragraph(f"and {counted(len(self.files) - SHOWN_FILES, 'more file')}, in `files`.")

    def _shown(self, path: Path) -> str:
        return path.relative_to(self.generation.output).as_posix()


def _schedule(expression: str, zone: str, now: datetime) -> tuple[str, list[datetime]]:
    if not expression:
        return "No schedule", []
    schedule = Quartz(expression)
    return f"{in_words(schedule)} ({zone})", list(islice(schedule.firings(now.astimezone(ZoneInfo(zone))), NEXT_RUNS))


def _diagram_row(pipeline: Pipeline, record: Mapping[str, Any]) -> DiagramRow:
    gateway, runs = pipeline.gateway, record["next_runs"]
    times = ", ".join(f"{run:%Y-%m-%d %H:%M}" for run in runs)
    upcoming = "Paused" if record["paused"] else f"Next: {times}" if runs else "Runs only when started"
    names = ", ".join(table.name for table in pipeline.tables[:8]) + ", …" * (len(pipeline.tables) > 8)
    return DiagramRow(
        record["project"],
        DiagramBox(gateway.name, f"{counted(len(gateway.tables), 'table')} from {gateway.settings['connection_name']}")
        if gateway
        else None,
        DiagramBox(pipeline.name, f"{counted(len(pipeline.tables), 'table')}: {names}"),
        DiagramBox(record["schedule"], upcoming, is_idle=record["paused"] or not runs),
    )


def _diff(old: list[str], new: list[str], name: str) -> Iterable[str]:
    """Compares resource by resource, because comparing long files whole takes minutes."""
    before, after = _by_resource(old), _by_resource(new)
    yield from (f"--- {name}", f"+++ {name}")
    for key in {**before, **after}:
        if before.get(key) != after.get(key):
            lines = difflib.unified_diff(before.get(key, []), after.get(key, []), lineterm="", n=2)
            yield from (f"@@ {key or 'top'} @@" if line.startswith("@@") else line for line in islice(lines, 2, None))


def _by_resource(lines: list[str]) -> dict[str, list[str]]:
    resources: dict[str, list[str]] = {}
    key = ""
    for line in lines:
        if line.startswith(("    pipeline_", "    gateway_", "    job_")):
            key = line.strip(" :")
        resources.setdefault(key, []).append(line)
    return resources


def _start_of(text: str, attribute: str) -> str:
    lines = text.splitlines()
    if len(lines) <= SHOWN_LINES:
        return text.rstrip()
    more = f"… and {len(lines) - SHOWN_LINES:,} more lines, in the result's `{attribute}` and in --json."
    return "\n".join([*lines[:SHOWN_LINES], more])


@dataclass(frozen=True, repr=False)
class ConnectorNames(Result):
    names: list[str]

    def blocks(self) -> Iterable[Block]:
        return [Paragraph("\n".join(self.names))]

    def to_json(self) -> Any:
        return self.names


@dataclass(frozen=True, repr=False)
class ConnectorInfo(Result):
    info: dict[str, Any]

    def blocks(self) -> Iterable[Block]:
        info = self.info
        yield Heading(info["name"], detail=info["type"])
        yield Paragraph(f"Required columns: {', '.join(info['required_columns'])}")
        yield Paragraph(f"Optional columns: {', '.join(info['optional_columns'])}")
        yield Paragraph(f"Default schedule: {info['default_values']['schedule']}")
        yield Paragraph(f"SCD types: {', '.join(info['supported_scd_types'])}")

    def to_json(self) -> Any:
        return self.info
