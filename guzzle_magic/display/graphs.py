"""Draws boxes and arrows: from left to right, or from top to bottom where that fits a page better."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean

from guzzle_magic.display import svg
from guzzle_magic.display.blocks import Paragraph, Picture

PAGE_WIDTH = 1000
WIDEST_LEGIBLE = 1500
MOST_LETTERS = 44
_HEIGHT, _PADDING, _LETTER_WIDTH = 26, 10, 7.3
_ARROW_ROOM, _LANE_GAP = 36, 14


@dataclass(frozen=True, eq=False)
class GraphBox:
    label: str
    hint: str = ""
    colour: str = svg.GREY
    is_round: bool = False
    is_solid: bool = False

    @property
    def shown_label(self) -> str:
        return svg.shortened(self.label, MOST_LETTERS, keeps_end=True)

    @property
    def width(self) -> float:
        return len(self.shown_label) * _LETTER_WIDTH + 2 * _PADDING


Arrow = tuple[GraphBox, GraphBox]


def draw_graph(ranks: Mapping[GraphBox, int], arrows: Sequence[Arrow], title: str, text: str) -> Picture | Paragraph:
    """Boxes of one rank share a column or row. A graph too wide to read is returned as `text`."""
    lanes = _lanes(ranks, arrows)
    across, down = (_Layout(ranks, lanes, is_upright=is_upright) for is_upright in (False, True))
    layout = across if across.width <= max(down.width, PAGE_WIDTH) else down
    if layout.width > WIDEST_LEGIBLE:
        return Paragraph(text)
    shapes = [*(layout.arrow(*arrow) for arrow in arrows), *map(layout.box, ranks)]
    return Picture(svg.drawing(shapes, layout.width, layout.height, title), text)


def _lanes(ranks: Mapping[GraphBox, int], arrows: Sequence[Arrow]) -> dict[GraphBox, int]:
    """Each box goes in line with what feeds it, or in the next lane that is free of boxes and passing arrows."""
    layers, feeders = defaultdict(list), defaultdict(list)
    for box, rank in ranks.items():
        layers[rank].append(box)
    for start, end in arrows:
        feeders[end].append(start)
    lanes: dict[GraphBox, int] = {}
    for rank in sorted(layers):
        taken = {lanes[start] for start, end in arrows if ranks[start] < rank < ranks[end]}
        wanted = {box: fmean([lanes[f] for f in feeders[box] if f in lanes] or [0]) for box in layers[rank]}
        for box in sorted(wanted, key=lambda box: (not feeders[box], wanted[box])):
            lanes[box] = next(lane for lane in range(int(wanted[box]), len(ranks) + len(arrows)) if lane not in taken)
            taken.add(lanes[box])
    _close_up(lanes, ranks, arrows)
    return lanes


def _close_up(lanes: dict[GraphBox, int], ranks: Mapping[GraphBox, int], arrows: Sequence[Arrow]) -> None:
    """Lines each box up with the first box that it points to, so that its arrow is easy to follow."""
    for box in sorted(lanes, key=lambda box: (ranks[box], lanes[box]), reverse=True):
        rank, fed = ranks[box], [end for start, end in arrows if start is box]
        if fed and all(ranks[end] == rank + 1 for end in fed):
            taken = {lanes[other] for other in lanes if ranks[other] == rank}
            taken |= {lanes[start] for start, end in arrows if ranks[start] < rank < ranks[end]}
            if (lane := min(lanes[end] for end in fed)) > lanes[box] and lane not in taken:
                lanes[box] = lane


class _Layout:
    def __init__(self, ranks: Mapping[GraphBox, int], lanes: Mapping[GraphBox, int], *, is_upright: bool) -> None:
        self._is_upright = is_upright
        columns, rows = (lanes, ranks) if is_upright else (ranks, lanes)
        column_gap, row_gap = (_LANE_GAP, _ARROW_ROOM) if is_upright else (_ARROW_ROOM, _LANE_GAP)
        widths = [0.0] * (max(columns.values()) + 1)
        for box, column in columns.items():
            widths[column] = max(widths[column], box.width)
        lefts = list(accumulate((width + column_gap for width in widths), initial=2.0))
        self._corners: dict[GraphBox, tuple[float, float]] = {
            box: (lefts[column] + (widths[column] - box.width) / 2 * is_upright, 4 + rows[box] * (_HEIGHT + row_gap))
            for box, column in columns.items()
        }
        self.width = lefts[-1] - column_gap + 2
        self.height = max(y for _, y in self._corners.values()) + _HEIGHT + 4

    def box(self, box: GraphBox) -> str:
        x, y = self._corners[box]
        paint = f'fill="{box.colour}" fill-opacity="{1 if box.is_solid else 0.16}" stroke="{box.colour}"'
        ink = "#fff" if box.is_solid else "currentColor"
        return svg.with_hint(
            box.hint or box.label,
            svg.rectangle(x, y, box.width, _HEIGHT, f'rx="{_HEIGHT // 2 if box.is_round else 4}" {paint}'),
            svg.text(x + _PADDING, y + 17, box.shown_label, f'font-family="monospace" fill="{ink}"'),
        )

    def arrow(self, start: GraphBox, end: GraphBox) -> str:
        """Follows its lane and turns just before its end. A vertical one is drawn horizontally, then transposed."""
        (x1, y1), (x2, y2) = self._corners[start], self._corners[end]
        if self._is_upright:
            x1, y1, x2, y2 = y1 + _HEIGHT, x1 + start.width / 2, y2, x2 + end.width / 2
        else:
            x1, y1, y2 = x1 + start.width, y1 + _HEIGHT / 2, y2 + _HEIGHT / 2
        bend = x2 - _ARROW_ROOM / 2
        curve = f"C{bend:.0f} {y1:.0f} {bend - 6:.0f} {y2:.0f} {x2 - 6:.0f} {y2:.0f}"
        shaft = svg.line(f"M{x1:.0f} {y1:.0f}H{x2 - _ARROW_ROOM:.0f}{curve}")
        arrow = f'{shaft}<path d="M{x2:.0f} {y2:.0f}l-6 -3v6z" fill="{svg.GREY}"/>'
        return f'<g transform="matrix(0 1 1 0 0 0)">{arrow}</g>' if self._is_upright else arrow
