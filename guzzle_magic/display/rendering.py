"""Renders a result's blocks as text or HTML: escaped, bounded, and with no secret in them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from html import escape

from guzzle_magic.display.blocks import STATUS_TONES, Block, Code, Facts, Grid, Heading, Network, Paragraph, Picture
from guzzle_magic.errors import counted
from guzzle_magic.events import Progress
from guzzle_magic.secret_masking import redact

MAX_ROWS = 100
MAX_COLUMNS = 40
MAX_CELL = 200
LONGEST_UNBROKEN_CELL = 26
COLOURS = {"good": "#1a7f37", "warning": "#9a6700", "bad": "#cf222e", "plain": "#59636e"}
# Greys are translucent and text inherits its colour, so that light and dark themes both work.
_RULE = "1px solid rgba(128,128,128,.3)"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def as_text(blocks: Iterable[Block]) -> str:
    return _CONTROL_CHARACTERS.sub("?", redact("\n".join(map(_block_text, blocks)))).strip("\n")


def as_html(blocks: Iterable[Block]) -> str:
    # The two classes keep MathJax from reading a pair of dollar signs as a formula.
    body = "".join(map(_block_html, blocks))
    return f'<div class="guzzle tex2jax_ignore mathjax_ignore" style="line-height:1.45">{body}</div>'


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None)
    text = redact(f"{value:f}" if isinstance(value, Decimal) else str(value)).replace("\n", "\\n")
    return text if len(text) <= MAX_CELL else text[: MAX_CELL - 1] + "…"


def _fact(value: object) -> str:
    return f"{value:,}" if type(value) is int else _cell(value)


def _visible(grid: Grid) -> tuple[list[str], list[Sequence[object]], list[bool], str]:
    """The header and rows that fit, which columns are numbers, and a note on what was left out."""
    header = [_cell(name) for name in grid.columns[:MAX_COLUMNS]]
    rows = [row[:MAX_COLUMNS] for row in grid.rows[:MAX_ROWS]]
    numeric = [any(type(row[n]) in (int, float, Decimal) for row in rows) for n in range(len(header))]
    sizes = (("rows", len(rows), grid.total or len(grid.rows)), ("columns", len(header), len(grid.columns)))
    note = ", ".join(f"{shown:,} of {total:,} {what}" for what, shown, total in sizes if shown < total)
    return header, rows, numeric, note


def _block_text(block: Block) -> str:
    match block:
        case Code(text, title) if title:
            return f"\n{title}\n{_block_text(Code(text))}"
        case Heading(text, status, detail):
            return "\n" + "  ".join(filter(None, (status, text, detail and f"({detail})")))
        case Facts(values):
            return "  ".join(f"{name}: {_fact(value)}" for name, value in values.items())
        case Paragraph(text) | Picture(_, text):
            return text
        case Network(still=still):
            return _block_text(still)
        case Code(text):
            return "\n" + "\n".join(f"    {line}" for line in text.splitlines()) + "\n"
    header, rows, numeric, note = _visible(block)
    cells = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(row[n]) for row in cells) for n in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    lines = (
        "  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True))
        for row in cells
    )
    return "\n" + "\n".join(filter(None, (block.caption, *map(str.rstrip, lines), note and f"({note})")))


def _safe(text: str) -> str:
    return escape(redact(text))


def badge(status: str) -> str:
    colour = COLOURS[STATUS_TONES.get(status, "plain")]
    style = f"background:{colour};color:#fff;border-radius:4px;padding:1px 7px;font-size:85%;font-weight:600"
    return f'<span style="{style}">{_safe(status)}</span>'


def _block_html(block: Block) -> str:
    match block:
        case Heading(text, status, detail):
            title = f'<b>{_safe(text)}</b> <span style="opacity:.7;margin-left:6px">{_safe(detail)}</span>'
            return f'<div style="margin:8px 0 4px">{badge(status) + "&ensp;" if status else ""}{title}</div>'
        case Facts(values):
            facts = (
                f'<span style="margin-right:18px;white-space:nowrap"><span style="opacity:.7">{_safe(name)}</span>'
                f" <b>{_safe(_fact(value))}</b></span> "
                for name, value in values.items()
            )
            return f'<div style="margin:4px 0">{"".join(facts)}</div>'
        case Paragraph(text):
            return f'<div style="margin:4px 0;white-space:pre-wrap">{_safe(text)}</div>'
        case Code(text, title) if title:
            summary = f'<summary style="cursor:pointer;display:list-item">{_safe(title)}</summary>'
            return f'<details style="margin:4px 0">{summary}{_block_html(Code(text))}</details>'
        case Code(text):
            style = "margin:6px 0;padding:8px 10px;background:rgba(128,128,128,.1);border-radius:4px"
            return f'<pre style="{style};white-space:pre-wrap">{_safe(text)}</pre>'
        case Picture(svg, _):
            return f'<div style="margin:6px 0;overflow-x:auto">{redact(svg)}</div>'
        case Network(still=still):
            return _block_html(still)
    return _grid_html(block)


def _grid_html(grid: Grid) -> str:
    header, rows, numeric, note = _visible(grid)

    def line(tag: str, cells: Iterable[str]) -> str:
        style = f"padding:3px 10px;border-bottom:{_RULE};max-width:40em;text-align:"
        aligned = zip(cells, ("right" if right else "left" for right in numeric), strict=True)
        body = "".join(f'<{tag} style="{style}{side}">{cell}</{tag}>' for cell, side in aligned)
        return f'<tr style="background:none">{body}</tr>'

    def cell(column: str, value: object) -> str:
        if value is None:
            return '<span style="opacity:.45">NULL</span>'
        if column == "status" and str(value) in STATUS_TONES:
            return badge(str(value))
        text = _cell(value)
        could_break = len(text) <= LONGEST_UNBROKEN_CELL and (" " in text or "-" in text)
        return f'<span style="white-space:nowrap">{escape(text)}</span>' if could_break else escape(text)

    body = "".join(line("td", map(cell, header, row)) for row in rows)
    caption, footer = (
        f'<div style="opacity:.7;margin-top:6px">{_safe(t)}</div>' if t else "" for t in (grid.caption, note)
    )
    head = line("th", map(escape, header))
    return (
        f'{caption}<div style="overflow:auto;max-height:30em"><table style="border-collapse:collapse;margin:2px 0;'
        f'table-layout:auto"><thead>{head}</thead><tbody>{body}</tbody></table></div>{footer}'
    )


def progress_bar(progress: Progress, seconds: float | None = None) -> str:
    value = "" if progress.fraction is None else f' value="{progress.fraction:.3f}"'
    facts = [escape(progress.activity), *[counted(progress.rows, "row")] * bool(progress.rows)]
    if seconds is not None:
        facts.append(f"{seconds // 60:.0f}:{int(seconds % 60):02}")
    label = f"<b>{escape(progress.job)}</b> {', '.join(facts)}"
    return f'<div><progress{value} style="width:16em;vertical-align:middle"></progress>&ensp;{label}</div>'
