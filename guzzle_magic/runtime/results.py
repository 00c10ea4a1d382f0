"""What a run returns, and how its artifacts, such as a check's findings, are stored for `runs ID`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from shlex import quote
from typing import Any, get_args

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.config.parameters import DATE_FORMAT
from guzzle_magic.config.secret_fields import masked
from guzzle_magic.display.blocks import Block, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.next_steps import NextStep, as_json_field
from guzzle_magic.repository.records import COUNTS, Run
from guzzle_magic.secret_masking import redact


@dataclass(frozen=True, repr=False)
class RunResult(Result):
    """The fields of `to_json` are also attributes."""

    run: Run
    artifacts: Sequence[Block] = ()
    is_preview: bool = False
    is_misconfigured: bool = False
    offered: Sequence[NextStep] = field(default=(), kw_only=True)
    cure: str = field(default="", kw_only=True)
    """The part of a failed job's message that says what to do."""

    @property
    def next_steps(self) -> Sequence[NextStep]:
        return self.offered

    def __getattr__(self, name: str) -> Any:
        if name != "run" and name in (fields := self.to_json()):
            return fields[name]
        raise AttributeError(name)

    def to_json(self) -> dict[str, Any]:
        grids = (block for block in self.artifacts if isinstance(block, Grid) and not self.is_preview)
        results = {grid.caption: [dict(zip(grid.columns, row, strict=True)) for row in grid.rows] for grid in grids}
        return run_fields(self.run) | ({"results": results} if results else {}) | as_json_field(self.next_steps)

    @property
    def failure(self) -> str | None:
        if self.run.status.is_failure:
            return f"{self.run.label or self.run.name} {self.run.status}. {self.run.message}"
        return None

    @property
    def exit_status(self) -> int:
        return 2 if self.is_misconfigured else super().exit_status

    def blocks(self) -> Iterable[Block]:
        run, seconds = self.run, self.seconds
        details = [f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"] if seconds is not None else []
        details += [run.engine, "preview: nothing was written" if self.is_preview else f"run {run.job_instance_id}"]
        yield Heading(run.label or run.name, run.status, ", ".join(filter(None, details)))
        counts = {"read": run.rows_read, "rejected": run.rows_rejected, "inserted": run.inserted}
        counts |= {"updated": run.updated, "deleted": run.deleted}
        shown_if_zero = ("read", "inserted") if run.module in ("ingestion", "processing") else ()
        if any(counts.values()) or (run.status.is_done and shown_if_zero):
            yield Facts({name: count for name, count in counts.items() if count or name in shown_if_zero})
        if run.message:
            yield Paragraph(run.message)
        yield from self.artifacts


@dataclass(frozen=True, repr=False)
class RunList(Result):
    runs: Sequence[Run]

    def to_json(self) -> list[dict[str, Any]]:
        return [run_fields(run) for run in self.runs]

    def blocks(self) -> Iterable[Block]:
        shown = {"run": "job_instance_id", "name": "label", "status": "status", "business date": "business_date"}
        shown |= {"started (UTC)": "start_time", "seconds": "seconds", "read": "rows_read", "rejected": "rows_rejected"}
        shown |= {"inserted": "inserted", "updated": "updated", "deleted": "deleted", "by": "started_by"}
        rows = [[fields[key] for key in shown.values()] for fields in self.to_json()]
        yield Grid(list(shown), rows) if rows else Paragraph("No runs found.")


def origin_of(run: Run) -> Iterable[Block]:
    changes = ", with uncommitted changes" if run.config_modified else ""
    version = f" on commit {run.config_commit[:10]}{changes}" if run.config_commit else ""
    return [Paragraph(f"Started by {run.started_by}{version}.")] if run.started_by else []


def run_fields(run: Run) -> dict[str, Any]:
    parent = run.parent_job_instance_id
    return {
        "status": str(run.status),
        # Text, because JSON readers round numbers of 18 digits.
        "job_instance_id": str(run.job_instance_id),
        "parent_job_instance_id": None if parent is None else str(parent),
        "name": run.name,
        "label": run.label or run.name,
        "module": run.module,
        "batch_id": str(run.batch_id),
        "stage": run.stage,
        "environment": run.environment,
        "business_date": date_text(run.business_date),
        "start_time": run.start_time.strftime(DATE_FORMAT),
        "end_time": run.end_time.strftime(DATE_FORMAT) if run.end_time else None,
        "seconds": round((run.end_time - run.start_time).total_seconds(), 3) if run.end_time else None,
        **{name: getattr(run, name) for name in ("engine", *COUNTS, "message", "started_by")},
        "config_commit": run.config_commit or None,
        "config_modified": run.config_modified if run.config_commit else None,
    }


_KINDS = {kind.__name__: kind for kind in get_args(Block)}


def stored_artifacts(blocks: Iterable[Block]) -> list[Any]:
    return [[type(block).__name__, _as_json(vars(block))] for block in blocks]


def restored_artifacts(stored: Iterable[Any]) -> list[Block]:
    return [_KINDS[kind](**fields) for kind, fields in stored]


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return value if value is None or isinstance(value, int) else redact(str(value))


def command_line(words: Sequence[str], arguments: Mapping[str, str]) -> str:
    """A line to type in a shell or after `%`."""
    assignments = (
        f"{name}={value}" for name, value in masked_parameters(arguments).items() if name != "job_instance_id"
    )
    return " ".join(map(quote, ["guzzle", *words, *assignments]))


def masked_parameters(parameters: Mapping[str, str]) -> dict[str, str]:
    return {name: redact(value) for name, value in masked(dict(parameters)).items()}
