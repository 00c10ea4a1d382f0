"""Draws lineage from left to right, as SVG that needs no script and suits light and dark themes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from statistics import fmean

BOX_HEIGHT, ROW_HEIGHT, GAP, PADDING, LETTER_WIDTH = 26, 40, 36, 10, 7.3
MOST_LETTERS = 44
ACCENT = "#0969da"

Box = tuple[str, str]
"""A label, and for a job the step's number, since one job may fill several columns."""


@dataclass(frozen=True)
class Step:
    sources: tuple[str, ...]
    job: str
    targets: tuple[str, ...]
    expression: str = ""

    def __str__(self) -> str:
        parts = (", ".join(self.sources), f"[{self.job}]", ", ".join(self.targets))
        is_copy = not self.expression or any(s.endswith(f".{self.expression.lower()}") for s in self.sources)
        return " -> ".join(filter(None, parts)) + ("" if is_copy else f" = {' '.join(self.expression.split())}")


def as_svg(steps: Sequence[Step], subject: str) -> str:
    """`steps` come with the feeding ones first."""
    ranks: dict[Box, int] = {}
    edges: list[tuple[Box, Box]] = []
    hints: dict[Box, str] = {}
    for number, step in enumerate(steps):
        job, sources = (step.job, str(number)), [(name, "") for name in step.sources]
        rank = max((ranks[source] for source in sources if source in ranks), default=0) + 1
        ranks |= {source: rank - 1 for source in sources if source not in ranks} | {job: rank}
        hints[job] = step.expression
        edges += ((source, job) for source in sources)
        for target in ((name, "") for name in step.targets if name not in step.sources):
            if not any(start == target for start, _ in edges):
                ranks[target] = max(ranks.get(target, 0), rank + 1)
            edges.append((job, target))
    return graph_svg(ranks, edges, lambda box, place: _box(box, place, hints.get(box, ""), box == (subject, "")))


def graph_svg(
    ranks: dict[Box, int], edges: Sequence[tuple[Box, Box]], draw: Callable[[Box, tuple[float, float]], str]
) -> str:
    """Boxes stand in columns by their rank."""
    places = _places(ranks, edges)
    width = max(x + _width(box) for box, (x, _) in places.items()) + GAP
    height = max(y for _, y in places.values()) + ROW_HEIGHT
    shapes = [_arrow(places[start], _width(start), places[end]) for start, end in edges]
    shapes += (draw(box, place) for box, place in places.items())
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width:.0f}" height="{height:.0f}"'
        f' style="max-width:none" font-family="monospace" font-size="12">{"".join(shapes)}</svg>'
    )


def _places(ranks: dict[Box, int], edges: Sequence[tuple[Box, Box]]) -> dict[Box, tuple[float, float]]:
    """Each box goes level with what feeds it, or as near below as is free of boxes and passing arrows."""
    layers, feeders = defaultdict(list), defaultdict(list)
    for box, rank in ranks.items():
        layers[rank].append(box)
    for start, end in edges:
        feeders[end].append(start)
    places: dict[Box, tuple[float, float]] = {}
    rows: dict[Box, int] = {}
    x = 2.0
    for rank in sorted(layers):
        taken = {rows[start] for start, end in edges if ranks[start] < rank < ranks[end]}
        wanted = {box: fmean([rows[f] for f in feeders[box] if f in rows] or [0]) for box in layers[rank]}
        for box in sorted(wanted, key=lambda box: (not feeders[box], wanted[box])):
            rows[box] = next(row for row in range(int(wanted[box]), len(ranks) + len(edges)) if row not in taken)
            taken.add(rows[box])
            places[box] = (x, 6 + rows[box] * ROW_HEIGHT)
        x += max(map(_width, layers[rank])) + GAP
    return places


def _label(box: Box) -> str:
    return box[0] if len(box[0]) <= MOST_LETTERS else f"…{box[0][1 - MOST_LETTERS :]}"


def _width(box: Box) -> float:
    return len(_label(box)) * LETTER_WIDTH + 2 * PADDING


def _arrow(start: tuple[float, float], start_width: float, end: tuple[float, float]) -> str:
    x1, y1, x2, y2 = start[0] + start_width, start[1] + BOX_HEIGHT / 2, end[0], end[1] + BOX_HEIGHT / 2
    bend = x2 - GAP / 2
    line = f"M{x1:.0f} {y1:.0f}H{x2 - GAP:.0f}C{bend:.0f} {y1:.0f} {bend - 6:.0f} {y2:.0f} {x2 - 6:.0f} {y2:.0f}"
    return f'<path d="{line}" fill="none" stroke="#888"/><path d="M{x2:.0f} {y2:.0f}l-6 -3v6z" fill="#888"/>'


def _box(box: Box, place: tuple[float, float], hint: str, is_subject: bool) -> str:
    if is_subject:
        return box_svg(box, place, hint, fill=ACCENT, stroke=ACCENT, ink="#fff", radius=3)
    if box[1]:
        return box_svg(box, place, hint, fill="none", stroke=ACCENT, ink="currentColor", radius=13)
    return box_svg(box, place, hint, fill="rgba(128,128,128,.15)", stroke="#888", ink="currentColor", radius=3)


def box_svg(box: Box, place: tuple[float, float], hint: str, *, fill: str, stroke: str, ink: str, radius: int) -> str:
    x, y = place
    return (
        f"<g><title>{escape(hint or box[0])}</title>"
        f'<rect x="{x:.0f}" y="{y:.0f}" width="{_width(box):.0f}" height="{BOX_HEIGHT}" rx="{radius}"'
        f' fill="{fill}" stroke="{stroke}"/>'
        f'<text x="{x + PADDING:.0f}" y="{y + 17:.0f}" fill="{ink}">{escape(_label(box))}</text></g>'
    )
