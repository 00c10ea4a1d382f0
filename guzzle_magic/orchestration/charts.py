"""Charts of runs: a timeline, a dependency graph and a trend."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter

from guzzle_magic.display import svg
from guzzle_magic.display.blocks import STATUS_TONES, Paragraph, Picture
from guzzle_magic.display.graphs import GraphBox, draw_graph
from guzzle_magic.orchestration.results import short_date
from guzzle_magic.repository.records import Run, Status, utc_now

WIDTH = 900
LABEL_WIDTH, NOTE_WIDTH, LANE_HEIGHT, LABEL_LENGTH = 250, 150, 22, 36
PLOT_HEIGHT, AXIS_WIDTH, WIDEST_BAR = 110, 62, 36
# Brighter than the badges' colours, which have white text to carry.
_COLOURS = {"good": "#2da44e", "warning": "#d4a017", "bad": "#e5484d", "plain": svg.GREY}
_ROWS = "#4c8df6"
_FAINT = 'opacity=".7" font-size="11"'
_SPARKS = "▁▂▃▄▅▆▇█"


def _colour(status: str) -> str:
    return _ROWS if status == Status.RUNNING else _COLOURS[STATUS_TONES.get(status, "plain")]


def _seconds(run: Run) -> float:
    is_running = run.status is Status.RUNNING
    return ((run.end_time or (utc_now() if is_running else run.start_time)) - run.start_time).total_seconds()


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def timeline(lanes: Sequence[tuple[int, Run]]) -> Picture:
    """Draws a bar for each (depth, run), indented by its depth below the first run."""
    start = lanes[0][1].start_time
    offsets = [(run.start_time - start).total_seconds() * (run.status is not Status.NOT_STARTED) for _, run in lanes]
    span = max(offset + _seconds(run) for offset, (_, run) in zip(offsets, lanes, strict=True)) or 1.0
    room, height = WIDTH - LABEL_WIDTH - NOTE_WIDTH, (len(lanes) + 1) * LANE_HEIGHT
    shapes, lines = [], []
    for quarter in range(5):
        x = LABEL_WIDTH + room * quarter / 4
        shapes += [
            _grid_line(x, 16, x, height),
            svg.text(x, 11, _duration(span * quarter / 4), f'{_FAINT} text-anchor="middle"'),
        ]
    for number, ((depth, run), offset) in enumerate(zip(lanes, offsets, strict=True), 1):
        name, y = run.label or run.name, number * LANE_HEIGHT
        note = "not started" if run.status is Status.NOT_STARTED else f"{_duration(_seconds(run))}, {run.status}"
        shapes.append(svg.text(12 * depth, y + 13, svg.shortened(name, LABEL_LENGTH - 2 * depth)))
        if run.status is not Status.NOT_STARTED:
            left, width = LABEL_WIDTH + room * offset / span, max(room * _seconds(run) / span, 2)
            shapes.append(_bar(left, y + 2, width, 14, _colour(run.status), f"{name}: {note}"))
        shapes.append(svg.text(WIDTH - NOTE_WIDTH + 14, y + 13, note, _FAINT))
        lines.append(f"{'  ' * depth}{name}: at +{_duration(offset)}, {note}")
    return Picture(svg.drawing(shapes, WIDTH, height, "Timeline"), "\n".join(lines))


def graph(statuses: Mapping[str, str], edges: Sequence[Mapping[str, str]]) -> Picture | Paragraph:
    """Draws a group's steps, each to the right of the steps that it waits for."""
    waits = {label: [edge["source"] for edge in edges if edge["target"] == label] for label in statuses}
    ranks: dict[str, int] = {}
    for label in TopologicalSorter(waits).static_order():
        ranks[label] = max((ranks[source] + 1 for source in waits[label]), default=0)
    boxes = {label: GraphBox(label, f"{label}: {status}", _colour(status)) for label, status in statuses.items()}
    arrows = [(boxes[edge["source"]], boxes[edge["target"]]) for edge in edges]
    lines = (f"{label} ({statuses[label]}) waits for {', '.join(found)}" for label, found in waits.items() if found)
    return draw_graph({boxes[label]: rank for label, rank in ranks.items()}, arrows, "Dependencies", "\n".join(lines))


def trend(runs: Sequence[Run]) -> Picture:
    rows, seconds = [float(run.rows_read) for run in runs], list(map(_seconds, runs))
    half = WIDTH // 2
    most_rows, longest = f"{max(rows):,.0f}", _duration(max(seconds))
    shapes = [
        *_axes(0, "Rows read, with the rejected ones in amber", most_rows, runs),
        *_bars(0, runs, rows, max(rows), [_ROWS] * len(runs)),
        *_bars(0, runs, [run.rows_rejected for run in runs], max(rows), [_COLOURS["warning"]] * len(runs)),
        *_axes(half, "Duration, in the colour of the status", longest, runs),
        *_bars(half, runs, seconds, max(seconds), [_colour(run.status) for run in runs]),
    ]
    text = f"rows read  {_sparkline(rows)}  up to {most_rows}\nduration   {_sparkline(seconds)}  up to {longest}"
    return Picture(svg.drawing(shapes, WIDTH, PLOT_HEIGHT + 48, "Rows and durations"), text)


def _axes(left: float, title: str, top_label: str, runs: Sequence[Run]) -> Iterator[str]:
    first, last = left + AXIS_WIDTH, left + WIDTH // 2 - 10
    yield svg.text(first, 13, title, 'font-weight="600"')
    for y, label in ((26, top_label), (26 + PLOT_HEIGHT, "0")):
        yield _grid_line(first, y, last, y) + svg.text(first - 6, y + 4, label, f'{_FAINT} text-anchor="end"')
    dates = " to ".join(dict.fromkeys(short_date(run.business_date) for run in (runs[0], runs[-1])))
    yield svg.text(first, PLOT_HEIGHT + 42, f"business date {dates}", _FAINT)


def _bars(left: float, runs: Sequence[Run], values: Sequence[float], top: float, colours: list[str]) -> Iterator[str]:
    pitch = min((WIDTH // 2 - AXIS_WIDTH - 10) / len(runs), WIDEST_BAR)
    for number, (run, value, colour) in enumerate(zip(runs, values, colours, strict=True)):
        if value:
            height = max(PLOT_HEIGHT * min(value / (top or value), 1), 1.5)
            hint = f"{short_date(run.business_date)}: {run.status}, {run.rows_read:,} read, {_duration(_seconds(run))}"
            yield _bar(left + AXIS_WIDTH + number * pitch, 26 + PLOT_HEIGHT - height, pitch * 0.8, height, colour, hint)


def _sparkline(values: Sequence[float]) -> str:
    return "".join(_SPARKS[round(value / (max(values) or 1) * (len(_SPARKS) - 1))] for value in values)


def _bar(x: float, y: float, width: float, height: float, colour: str, hint: str) -> str:
    return svg.with_hint(hint, svg.rectangle(x, y, width, height, f'rx="2" fill="{colour}"'))


def _grid_line(x1: float, y1: float, x2: float, y2: float) -> str:
    return svg.line(f"M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}", 'opacity=".3"')
