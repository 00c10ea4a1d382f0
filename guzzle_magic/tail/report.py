"""What a loader has done so far. Its size is bounded, however long the loader runs."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from guzzle_magic.config.parameters import DATE_FORMAT
from guzzle_magic.display.blocks import Block, Code, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import counted

MOST_REMEMBERED = 10
MOST_QUARANTINED = 1000
QUARANTINED = "Quarantined as "


@dataclass
class Counters:
    loaded: int = 0
    rows: int = 0
    loads: int = 0
    rejected: int = 0
    quarantined: int = 0
    waiting: int = 0
    unmatched: int = 0
    published: int = 0
    batched: int = 0
    uploaded: int = 0


@dataclass(repr=False)
class TailReport(Result):
    """The counters are also attributes."""

    title: str
    is_stream: bool = False
    log: Callable[[str], None] = lambda line: None
    counters: Counters = field(default_factory=Counters)
    errors: list[str] = field(default_factory=list)
    warnings: deque[str] = field(default_factory=lambda: deque(maxlen=MOST_REMEMBERED))
    loads_made: deque[dict[str, object]] = field(default_factory=lambda: deque(maxlen=MOST_REMEMBERED))
    notes: list[str] = field(default_factory=list)
    in_quarantine: Grid | None = None
    """The files of this run and of earlier ones that have not been loaded since."""
    activity: str = "starting"
    started: float = field(default_factory=time.monotonic)
    seconds: float | None = None
    """Set when it has ended."""

    def __getattr__(self, name: str) -> Any:
        if name in Counters.__dataclass_fields__:
            return getattr(self.counters, name)
        raise AttributeError(name)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self.log(text)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def list_quarantine(self, files: Sequence[tuple[str, str, str]]) -> None:
        caption = f"{counted(len(files), 'file')} in quarantine. One leaves when it is loaded, or its copy is deleted."
        listed = Grid(["file", "reason", "copy"], files[:MOST_QUARANTINED], caption, len(files))
        self.in_quarantine = listed if files else None

    def refuse(self, text: str) -> None:
        """Reports a file that was left unloaded. That fails a single run, but is only a warning in a stream."""
        if self.is_stream:
            self.warn(text)
        elif text not in self.errors and len(self.errors) < MOST_REMEMBERED:
            self.errors.append(text)

    def add_load(self, table: str, files: int, rows: int, seconds: float) -> None:
        self.counters.loads += 1
        self.counters.loaded += files
        self.counters.rows += rows
        at = datetime.now(UTC).strftime(DATE_FORMAT)
        self.loads_made.appendleft(
            {"table": table, "files": files, "rows": rows, "ended (UTC)": at, "seconds": round(seconds, 2)}
        )
        self.log(f"{at} {table}: {counted(rows, 'row')} from {counted(files, 'file')}")

    @property
    def failure(self) -> str | None:
        if self.errors:
            return "\n".join(self.errors[:MOST_REMEMBERED])
        if self.counters.quarantined and not self.counters.loaded and not self.is_stream:
            return "\n".join(["Every new file was quarantined.", *self.warnings])
        return None

    @property
    def status(self) -> str:
        if self.seconds is None:
            return "RUNNING"
        return "FAILED" if self.failure else "WARNING" if self.warnings else "SUCCESS"

    def to_json(self) -> dict[str, Any]:
        messages = {"errors": list(self.errors), "warnings": list(self.warnings), "notes": list(self.notes)}
        grid = self.in_quarantine or Grid((), ())
        files = [dict(zip(grid.columns, row, strict=True)) for row in grid.rows]
        return {"status": self.status, **asdict(self.counters), **messages, "in_quarantine": files}

    def blocks(self) -> Iterable[Block]:
        yield Heading(self.title, self.status, self.activity if self.seconds is None else f"{self.seconds:.1f} s")
        yield Facts({name: n for name, n in asdict(self.counters).items() if n or name in ("loaded", "rows")})
        listed = self.in_quarantine
        warnings = [text for text in self.warnings.copy() if not (listed and text.startswith(QUARANTINED))]
        yield from map(Paragraph, [*self.errors[:MOST_REMEMBERED], *warnings, *self.notes])
        if listed:
            yield listed
        if loads := list(self.loads_made.copy()):
            yield Grid.of(loads, "Latest loads")


@dataclass(frozen=True, repr=False)
class ValidRules(Result):
    rules: list[dict[str, Any]]
    text: str
    destination: str
    warnings: list[str]
    idle_keys: list[str]

    def to_json(self) -> dict[str, Any]:
        status = "WARNING" if self.warnings else "SUCCESS"
        return {"status": status, "rules": self.rules, "warnings": self.warnings, "without_effect": self.idle_keys}

    def blocks(self) -> Iterable[Block]:
        yield Heading(f"Valid for {self.destination}", self.to_json()["status"], "nothing was loaded")
        yield from map(Paragraph, self.warnings)
        if self.idle_keys:
            yield Paragraph(f"Accepted, and without effect here: {', '.join(self.idle_keys)}.")
        yield Code(self.text)
