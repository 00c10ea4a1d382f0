"""Shows a result in a form: its tables sort and page, and its large graphs pan and zoom."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from guzzle_magic.display.blocks import Block, Grid, Network
from guzzle_magic.display.rendering import MAX_COLUMNS, as_html
from guzzle_magic.display.results import Result
from guzzle_magic.secret_masking import redact
from guzzle_widgets import custom, look
from guzzle_widgets.graph_view import GraphView

PAGE_ROWS = 25
FEWEST_SORTED = 6
MOST_QUERY_ROWS = 10_000


class ResultView:
    def __init__(self) -> None:
        self._html = look.markup()
        self.widget = look.column(self._html, classes="tight outcome")

    def show_html(self, html: str) -> None:
        self._html.value = html
        look.fill(self.widget, [self._html])

    def show(self, result: Result, reword: Callable[[Block], Block] = lambda block: block) -> None:
        blocks = list(map(reword, _with_more_rows(result)))
        if not any(map(_is_interactive, blocks)):
            self.show_html(as_html(blocks))
            return
        self._html.value = ""
        look.fill(self.widget, [self._html, *_widgets(blocks)])


def _with_more_rows(result: Any) -> Iterator[Block]:
    """A query's result holds more rows than it prints."""
    from guzzle_magic.commands.sql import QueryResult

    for block in result.blocks():
        if isinstance(block, Grid) and isinstance(result, QueryResult):
            yield result.grid(MOST_QUERY_ROWS)
        else:
            yield block


def _is_interactive(block: Block) -> bool:
    if isinstance(block, Network):
        return custom.can_load()
    return isinstance(block, Grid) and len(block.rows) >= FEWEST_SORTED


def _widgets(blocks: Sequence[Any]) -> Iterator[look.Widget]:
    for is_interactive, run in groupby(blocks, _is_interactive):
        if is_interactive:
            yield from (PagedTable(block).widget if isinstance(block, Grid) else _graph(block) for block in run)
        else:
            yield look.markup(as_html(run))


def _graph(network: Network) -> look.Widget:
    view = GraphView()
    view.widget.chosen = redact(network.subject)
    view.show(network.nodes, network.links, {})
    return view.widget


class PagedTable:
    """Plain widgets: the titles are buttons, which share one CSS grid with the cells of an HTML table."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._rows = grid, list(grid.rows)
        self._first, self._sorted_by, self._is_descending = 0, -1, False
        self._titles = [
            look.button(redact(str(name)), partial(self._sort, number), "sort", "Sort", repeats=True)
            for number, name in enumerate(grid.columns[:MAX_COLUMNS])
        ]
        self._cells, self._count = look.markup(classes="table-cells"), look.markup(classes="hint")
        self._previous = look.button("Previous", partial(self._turn, -PAGE_ROWS), "quiet", repeats=True)
        self._next = look.button("Next", partial(self._turn, PAGE_ROWS), "quiet", repeats=True)
        table = look.grid([*self._titles, self._cells], ["auto"] * len(self._titles))
        look.set_class(table, "table", True)
        paging = look.row(self._count, *[self._previous, self._next] * (len(self._rows) > PAGE_ROWS))
        self.widget = look.column(look.text(grid.caption, "hint"), table, paging, classes="tight")
        self._draw()

    def _sort(self, column: int) -> None:
        self._is_descending = column == self._sorted_by and not self._is_descending
        self._first, self._sorted_by = 0, column
        filled = [row for row in self._grid.rows if not _is_blank(row[column])]
        try:
            filled.sort(key=lambda row: row[column], reverse=self._is_descending)  # type: ignore[arg-type,return-value]
        except TypeError:  # Structs, or values of several types.
            filled.sort(key=lambda row: str(row[column]), reverse=self._is_descending)
        self._rows = [*filled, *(row for row in self._grid.rows if _is_blank(row[column]))]
        for number, title in enumerate(self._titles):
            look.set_class(title, "ascending", number == column and not self._is_descending)
            look.set_class(title, "descending", number == column and self._is_descending)
        self._draw()

    def _turn(self, by: int) -> None:
        if 0 <= self._first + by < len(self._rows):
            self._first += by
            self._draw()

    def _draw(self) -> None:
        grid, held = self._grid, len(self._rows)
        page = self._rows[self._first : self._first + PAGE_ROWS]
        self._cells.value = as_html([replace(grid, columns=grid.columns[:MAX_COLUMNS], rows=page, caption="", total=0)])
        notes = [f"Rows {self._first + 1:,} to {self._first + len(page):,} of {held:,}."] * (held > PAGE_ROWS)
        if (grid.total or held) > held:
            notes.append(f"Only the first {held:,} of {grid.total:,} rows are listed and sorted.")
        if len(grid.columns) > MAX_COLUMNS:
            notes.append(f"{MAX_COLUMNS} of {len(grid.columns):,} columns.")
        self._count.value = " ".join(notes)
        self._previous.disabled, self._next.disabled = not self._first, self._first + PAGE_ROWS >= held


def _is_blank(value: object) -> bool:
    """NULL, NaN and empty cells sort last."""
    return value is None or value == "" or value != value
