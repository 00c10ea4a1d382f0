"""Draws projects as boxes: gateways on the left, their pipelines in the middle, schedules on the right."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

from guzzle_magic.plugins.results import Picture

MOST_LANES = 24
_HEIGHT, _PITCH, _GAP, _TITLE = 48, 58, 36, 28
_CHARACTER_WIDTH = 6.9
# Mid tones over translucent fills, and text in the page's own colour, suit light and dark themes alike.
_GATEWAY, _PIPELINE, _JOB, _IDLE = "#8b6fd6", "#3b8edb", "#2fa36b", "#8c959f"


@dataclass(frozen=True)
class Box:
    title: str
    detail: str
    is_idle: bool = False


@dataclass(frozen=True)
class Lane:
    """One pipeline, with what feeds it and what starts it."""

    project: str
    gateway: Box | None
    pipeline: Box
    job: Box


def draw(lanes: Sequence[Lane]) -> Picture:
    shown = lanes[:MOST_LANES]
    columns = [("Gateways", 230)] * any(lane.gateway for lane in shown) + [("Pipelines", 290), ("Schedules", 380)]
    lefts = [sum(width + _GAP for _, width in columns[:index]) + 1 for index in range(len(columns))]
    places = [(left, width) for left, (_, width) in zip(lefts, columns, strict=True)]
    parts = [
        _text(left, 12, title.upper(), 'font-size="10" letter-spacing="1" opacity=".65"')
        for left, (title, _) in zip(lefts, columns, strict=True)
    ]
    top = 16
    for project, in_project in groupby(shown, lambda lane: lane.project):
        parts.append(_text(1, top + 19, _cut(project, 600), 'font-size="14" font-weight="600"'))
        top += _TITLE
        for gateway, fed in groupby(in_project, lambda lane: lane.gateway):
            first = top
            for lane in fed:
                if gateway:
                    parts.append(_link(sum(places[0]), first, places[1][0], top))
                parts.append(_box(lane.pipeline, *places[-2], top, _PIPELINE))
                parts.append(_link(sum(places[-2]), top, places[-1][0], top))
                parts.append(_box(lane.job, *places[-1], top, _JOB))
                top += _PITCH
            if gateway:
                parts.append(_box(gateway, *places[0], first, _GATEWAY))
    more = f"and {len(lanes) - len(shown):,} more pipelines" if len(lanes) > len(shown) else ""
    if more:
        parts.append(_text(1, top + 10, more, 'opacity=".7"'))
        top += 18
    width = sum(places[-1]) + 1
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="Pipelines and their schedules" width="{width}"'
        f' viewBox="0 0 {width} {top}" font-size="12" fill="currentColor" style="max-width:100%;height:auto">'
        f"{''.join(parts)}</svg>"
    )
    return Picture(svg, "\n" + "\n".join(filter(None, [*_tree(shown), more])))


def _tree(lanes: Sequence[Lane]) -> Iterable[str]:
    for project, in_project in groupby(lanes, lambda lane: lane.project):
        yield project
        for gateway, fed in groupby(in_project, lambda lane: lane.gateway):
            indent = "    " if gateway else "  "
            if gateway:
                yield f"  gateway {gateway.title}: {gateway.detail}"
            for lane in fed:
                yield f"{indent}pipeline {lane.pipeline.title}: {lane.pipeline.detail}"
                yield f"{indent}  {lane.job.title}. {lane.job.detail}"


def _box(box: Box, left: int, width: int, top: int, colour: str) -> str:
    colour, dashes = (_IDLE, ' stroke-dasharray="4 3"') if box.is_idle else (colour, "")
    return (
        f"<g><title>{escape(box.title)}\n{escape(box.detail)}</title>"
        f'<rect x="{left}" y="{top}" width="{width}" height="{_HEIGHT}" rx="6" fill="{colour}" fill-opacity=".12"'
        f' stroke="{colour}"{dashes}/>'
        + _text(left + 12, top + 20, _cut(box.title, width - 20), 'font-weight="600"')
        + _text(left + 12, top + 37, _cut(box.detail, (width - 20) * 1.18), 'font-size="11" opacity=".75"')
        + "</g>"
    )


def _link(left: int, from_top: int, right: int, to_top: int) -> str:
    start, end, middle = from_top + _HEIGHT // 2, to_top + _HEIGHT // 2, (left + right) // 2
    return f'<path d="M{left} {start}H{middle}V{end}H{right}" fill="none" stroke="{_IDLE}"/>'


def _text(left: int, baseline: int, text: str, attributes: str) -> str:
    return f'<text x="{left}" y="{baseline}" {attributes}>{escape(text)}</text>'


def _cut(text: str, width: float) -> str:
    most = int(width / _CHARACTER_WIDTH)
    return text if len(text) <= most else text[: most - 1] + "…"
