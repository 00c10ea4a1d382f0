"""Draws projects as boxes: gateways on the left, their pipelines in the middle, schedules on the right."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from guzzle_magic.display import svg
from guzzle_magic.display.blocks import Picture

MAX_ROWS = 24
_HEIGHT, _PITCH, _GAP, _TITLE = 48, 58, 36, 28
_LETTER_WIDTH = 6.9
# Mid tones over translucent fills suit light and dark themes alike.
_GATEWAY, _PIPELINE, _JOB = "#8b6fd6", "#3b8edb", "#2fa36b"


@dataclass(frozen=True)
class DiagramBox:
    title: str
    detail: str
    is_idle: bool = False


@dataclass(frozen=True)
class DiagramRow:
    """One pipeline, with its gateway and its scheduled job."""

    project: str
    gateway: DiagramBox | None
    pipeline: DiagramBox
    job: DiagramBox


def draw(rows: Sequence[DiagramRow]) -> Picture:
    shown = rows[:MAX_ROWS]
    columns = [("Gateways", 230)] * any(row.gateway for row in shown) + [("Pipelines", 290), ("Schedules", 380)]
    lefts = [sum(width + _GAP for _, width in columns[:index]) + 1 for index in range(len(columns))]
    places = [(left, width) for left, (_, width) in zip(lefts, columns, strict=True)]
    parts = [
        svg.text(left, 12, title.upper(), 'font-size="10" letter-spacing="1" opacity=".65"')
        for left, (title, _) in zip(lefts, columns, strict=True)
    ]
    top = 16
    for project, in_project in groupby(shown, lambda row: row.project):
        parts.append(svg.text(1, top + 19, svg.shortened(project, 80), 'font-size="14" font-weight="600"'))
        top += _TITLE
        for gateway, fed in groupby(in_project, lambda row: row.gateway):
            first = top
            for row in fed:
                if gateway:
                    parts.append(_link(sum(places[0]), first, places[1][0], top))
                parts.append(_box(row.pipeline, *places[-2], top, _PIPELINE))
                parts.append(_link(sum(places[-2]), top, places[-1][0], top))
                parts.append(_box(row.job, *places[-1], top, _JOB))
                top += _PITCH
            if gateway:
                parts.append(_box(gateway, *places[0], first, _GATEWAY))
    more = f"and {len(rows) - len(shown):,} more pipelines" if len(rows) > len(shown) else ""
    if more:
        parts.append(svg.text(1, top + 10, more, 'opacity=".7"'))
        top += 18
    drawing = svg.drawing(parts, sum(places[-1]) + 1, top, "Pipelines and their schedules")
    return Picture(drawing, "\n" + "\n".join(filter(None, [*_tree(shown), more])))


def _tree(rows: Sequence[DiagramRow]) -> Iterable[str]:
    for project, in_project in groupby(rows, lambda row: row.project):
        yield project
        for gateway, fed in groupby(in_project, lambda row: row.gateway):
            indent = "    " if gateway else "  "
            if gateway:
                yield f"  gateway {gateway.title}: {gateway.detail}"
            for row in fed:
                yield f"{indent}pipeline {row.pipeline.title}: {row.pipeline.detail}"
                yield f"{indent}  {row.job.title}. {row.job.detail}"


def _box(box: DiagramBox, left: int, width: int, top: int, colour: str) -> str:
    colour, dashes = (svg.GREY, ' stroke-dasharray="4 3"') if box.is_idle else (colour, "")
    letters = (width - 20) / _LETTER_WIDTH
    return svg.with_hint(
        f"{box.title}\n{box.detail}",
        svg.rectangle(
            left, top, width, _HEIGHT, f'rx="6" fill="{colour}" fill-opacity=".12" stroke="{colour}"{dashes}'
        ),
        svg.text(left + 12, top + 20, svg.shortened(box.title, int(letters)), 'font-weight="600"'),
        svg.text(left + 12, top + 37, svg.shortened(box.detail, int(letters * 1.18)), 'font-size="11" opacity=".75"'),
    )


def _link(left: int, from_top: int, right: int, to_top: int) -> str:
    return svg.line(f"M{left} {from_top + _HEIGHT // 2}H{(left + right) // 2}V{to_top + _HEIGHT // 2}H{right}")
