"""Answers `docs`: the catalog as one HTML page that fetches nothing. It holds no rows, and none of the jobs' SQL."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

from guzzle_magic.catalog.links import LinkedTable, LinkedTables
from guzzle_magic.catalog.listing import facts_of
from guzzle_magic.display.blocks import Block, Grid, Heading, Picture
from guzzle_magic.display.results import Result
from guzzle_magic.errors import counted
from guzzle_magic.lineage.columns import TableColumn
from guzzle_magic.lineage.graph import Node, Process
from guzzle_magic.lineage.trace import LineageStep, draw_steps
from guzzle_magic.orchestration.offline_home import with_references
from guzzle_magic.secret_masking import redact

_OPENING = '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="generator" content="guzzle docs">\n'
MOST_NAMES_DRAWN = 24


@dataclass(frozen=True, repr=False)
class Written(Result):
    path: str | None
    html: str | None
    """Given in place of a path to a caller who has no access to this machine's files."""
    tables: int
    problems: Sequence[tuple[str, str]]

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "html": self.html, "tables": self.tables, "left_out": dict(self.problems)}

    def blocks(self) -> Iterable[Block]:
        catalog = f"a catalog of {counted(self.tables, 'table')}"
        text = f"Wrote {catalog} to {self.path}" if self.path else f"Made {catalog}"
        yield Heading(text, "WARNING" if self.problems else "SUCCESS")
        if self.problems:
            yield Grid(["endpoint or job", "why"], self.problems, "Left out")


def is_catalog(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING.encode()


def render_page(tables: LinkedTables, title: str, made: str, left_out: Iterable[str]) -> str:
    style, script = ((files(__package__) / name).read_text("utf-8") for name in ("page.css", "page.js"))
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{checksum}'"
    about = f"{counted(len(tables.tables), 'table')}. {made}"
    missing = (
        f'<p class="note">Could not be read, and left out: {_safe(names)}.</p>'
        if (names := ", ".join(left_out))
        else ""
    )
    return f"""{_OPENING}<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<title>{_safe(title)}</title><style>{style}</style>
<nav><a class="home" href="#">{_safe(title)}</a>
<input type="search" placeholder="Search tables and columns" aria-label="Search">
<p class="note" role="status"></p><div id="list">{"".join(_navigation(tables.tables))}</div></nav><main></main>
<template data-name=""><h1>{_safe(title)}</h1><p class="note">{_safe(about)}</p>{missing}
{_overview(tables.tables)}</template>
{"".join(_TablePage(tables, table).html() for table in tables.tables)}<script>{script}</script></html>
"""


def _navigation(tables: Sequence[LinkedTable]) -> Iterator[str]:
    def database(linked: LinkedTable) -> str:
        return linked.table.title.rpartition(".")[0]

    for name, group in groupby(sorted(tables, key=lambda linked: database(linked).lower()), database):
        links = (_link(linked, linked.table.name.rpartition(".")[2]) for linked in group)
        yield f"<section><h2>{_safe(name)}</h2>{''.join(links)}</section>"


def _overview(tables: Sequence[LinkedTable]) -> str:
    def row(linked: LinkedTable) -> str:
        stored = linked.table.stored
        rows = _kind(linked) or ("" if stored.rows is None else f"{stored.rows:,}")
        return (
            f'<tr><td class="name">{_link(linked, linked.table.name)}<td class="number">{rows}'
            f'<td class="time">{(stored.updated or "")[:16]}<td><div class="brief">{_safe(stored.comment)}</div>'
        )

    header = '<tr><th>Table<th class="number">Rows<th>Updated (UTC)<th>Description'
    return f"<table>{header}{''.join(map(row, tables))}</table>" if tables else ""


class _TablePage:
    def __init__(self, tables: LinkedTables, linked: LinkedTable) -> None:
        self._tables, self._linked, self._table = tables, linked, linked.table

    def html(self) -> str:
        table, stored = self._table, self._table.stored
        kind = f'<span class="kind">{kind}</span>' if (kind := _kind(self._linked)) else ""
        facts = {"endpoint": table.endpoint} | facts_of(table)
        shown = {name: f"{value:,}" if isinstance(value, int) else str(value) for name, value in facts.items()}
        listed = "".join(f"<div><dt>{name.capitalize()}<dd>{_safe(value)}</div>" for name, value in shown.items())
        problem = '<p class="note">Not all of it could be read. `guzzle tables` says why.</p>' * bool(stored.problem)
        return (
            f'<template data-name="{_safe(table.title)}"><h1>{_safe(table.name)}{kind}</h1>'
            f'<p class="comment">{_safe(stored.comment)}</p><dl>{listed}</dl>{problem}'
            f"{self._lineage()}{self._columns()}</template>\n"
        )

    def _lineage(self) -> str:
        writers, readers = self._linked.writers, self._linked.readers
        if not (writers or readers):
            return '<h2>Lineage</h2><p class="note">No job writes or reads it.</p>'
        own = self._table.name
        steps = [LineageStep(self._names(job.inputs), job.name, (own,)) for job in writers]
        steps += (LineageStep((own,), job.name, self._names(job.outputs)) for job in readers if job not in writers)
        is_small = sum(len(step.sources) + len(step.targets) for step in steps) <= MOST_NAMES_DRAWN
        picture = draw_steps(steps, own, "") if is_small else None
        rows = [self._job("Written by", job, "from", job.inputs) for job in writers]
        rows += (self._job("Read by", job, "into", job.outputs) for job in readers)
        drawn = f"<figure>{picture.svg}</figure>" if isinstance(picture, Picture) else ""
        return f'<h2>Lineage</h2>{drawn}<ul class="jobs">{"".join(rows)}</ul>'

    def _job(self, role: str, job: Process, preposition: str, nodes: Sequence[Node]) -> str:
        others = f" {preposition} {', '.join(map(self._reference, nodes))}" if nodes else ""
        return f"<li>{role} <b>{_safe(job.name)}</b>{others}"

    def _columns(self) -> str:
        rows = []
        for column in self._table.stored.columns:
            links = self._linked.columns[column.name.lower()]
            sources, targets = map(self._cell, (links.sources, links.targets))
            rows.append(
                f'<tr><th scope="row">{_safe(column.name)}<td class="type">{_safe(column.type)}'
                f'<td class="comment">{_safe(column.comment)}{sources}{targets}'
            )
        header = "<tr><th>Column<th>Type<th>Description<th>Comes from<th>Feeds"
        return f"<h2>Columns</h2><table>{header}{''.join(rows)}</table>" if rows else ""

    def _names(self, nodes: Iterable[Node]) -> tuple[str, ...]:
        return tuple(linked.table.name if (linked := self._tables.at(node)) else node.name for node in nodes)

    def _reference(self, node: Node) -> str:
        return _link(linked, linked.table.name) if (linked := self._tables.at(node)) else _safe(node.name)

    def _cell(self, columns: Iterable[TableColumn]) -> str:
        return f'<td><div class="links">{"<br>".join(map(self._column, columns))}</div>'

    def _column(self, column: TableColumn) -> str:
        name = with_references(column.column)
        if linked := self._tables.at(column.table):
            return _link(linked, f"{linked.table.name.rpartition('.')[2]}.{name}", name)
        return f'{_safe(name)} <span class="note">in {_safe(column.table.name)}</span>'


def _kind(linked: LinkedTable) -> str:
    return "not built yet" if not linked.is_built else "view" if linked.table.stored.is_view else ""


def _link(linked: LinkedTable, text: str, column: str = "") -> str:
    place = "/".join(quote(redact(part), safe="") for part in (linked.table.title, column) if part)
    return f'<a href="#{place}">{_safe(text)}</a>'


def _safe(text: str) -> str:
    return escape(redact(text))
