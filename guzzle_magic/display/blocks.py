"""The blocks that a result is shown as: headings, facts, text, tables and pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["good", "warning", "bad", "plain"]
STATUS_TONES: dict[str, Tone] = {
    "SUCCESS": "good",
    "WARNING": "warning",
    "FAILED": "bad",
    "ABORTED": "bad",
    "REFUSED": "bad",
    "LOADED": "good",
}


@dataclass(frozen=True)
class Heading:
    text: str
    status: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Facts:
    values: Mapping[str, object]


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Code:
    text: str
    title: str = ""
    """With a title, a notebook shows the text only once that is clicked."""


@dataclass(frozen=True)
class Grid:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    total: int | None = None
    """How many rows there are, where `rows` is only their start."""

    @classmethod
    def of(cls, records: Sequence[Mapping[str, object]], caption: str = "", total: int | None = None) -> Grid:
        return cls(list(records[0]) if records else [], [list(r.values()) for r in records], caption, total)


@dataclass(frozen=True)
class Picture:
    svg: str
    """Markup in which the maker has escaped all text."""
    text: str
    """What a terminal shows instead."""


@dataclass(frozen=True)
class Network:
    """A graph that is too large to read as one picture. A notebook pans, zooms and folds it."""

    nodes: Sequence[Mapping[str, str]]
    """Each has an `id`, a `label`, a `detail`, and a `kind`: job, table or files."""
    links: Sequence[tuple[str, str]]
    subject: str
    """The id of the node that the graph is about, if any."""
    still: Picture | Paragraph
    """What is shown elsewhere."""


Block = Heading | Facts | Paragraph | Code | Grid | Picture | Network
