"""Puts a sheet's mapping rows and clauses together as one query."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp

from guzzle_magic.authoring.excel.cells import Cell
from guzzle_magic.authoring.excel.layout import MappingLayout, Record
from guzzle_magic.errors import ConfigError, SqlError, SqlSyntaxError
from guzzle_magic.orchestration.offline_home import with_references, with_stand_ins
from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.parsing import Node, parse
from guzzle_magic.sql.quoting import quote

KEYWORDS = {
    "from_": "FROM",
    "join": "",
    "where": "WHERE",
    "group_by": "GROUP BY",
    "having": "HAVING",
    "order_by": "ORDER BY",
}
_NEEDS_QUOTES = re.compile(
    r"\d+|.*\W.*|from|select|where|order|group|table|end|case|when|all|null|true|false", re.I | re.S
)
_NOT_A_COLUMN = re.compile(r"null|true|false|current_(date|timestamp|user)", re.IGNORECASE)
_JOIN = re.compile(r"\b(join|lateral\s+view)\b|^,", re.IGNORECASE)
_CONNECTIVE = re.compile(r"^(and|or)\b|\b(and|or)$", re.IGNORECASE)


def parsed(sql: str) -> Node:
    return parse(with_stand_ins(sql))


def syntax_mistake(sql: str, cell: Cell) -> ConfigError | None:
    try:
        parsed(sql)
    except SqlError as error:
        # A parameter outside quotes may stand for any fragment, which only a run can tell.
        if not any(kind == "code" and "${" in text for kind, text in regions(sql)):
            what = f'Syntax error, at the end of "{error.near}".' if isinstance(error, SqlSyntaxError) else str(error)
            return cell.mistake(with_references(what))
    return None


def column_name(cell: Cell) -> str:
    return cell.text.strip("`")


@dataclass(frozen=True)
class SheetQuery:
    sql: str
    pieces: Sequence[tuple[Cell, str]]
    """Each cell, with a statement by which its syntax can be checked on its own."""
    items: Sequence[tuple[Cell, str]] = ()
    """The pieces that each fill one column."""

    def syntax_mistakes(self) -> list[ConfigError]:
        first = self.pieces[0][0]
        try:
            tree = parsed(self.sql)
        except SqlError:
            found = [syntax_mistake(sql, cell) for cell, sql in self.pieces]
            return list(filter(None, found if any(found) else [syntax_mistake(self.sql, first)]))
        if not isinstance(tree, exp.Query):
            return [first.mistake("This is not a query.", "Start it with SELECT.")]
        if self.items and len(tree.selects) > len(self.items):
            cure = "Give each column a row of its own."
            return [cell.mistake("This is a list of columns.", cure) for cell, sql in self.items if _is_list(sql)]
        return []


def _is_list(select: str) -> bool:
    with suppress(SqlError):
        return len(parsed(select).expressions) > 1
    return False


def given_query(cells: Sequence[Cell]) -> SheetQuery:
    sql = "\n".join(cell.sql for cell in cells).rstrip("; \n")
    return SheetQuery(sql, [(cells[0], sql)])


def mapped_query(layout: MappingLayout) -> SheetQuery:
    """Builds the query from the mapping rows and clauses, in whatever order the sheet has them."""
    cells = {clause: layout.values[clause] for clause in KEYWORDS}
    cells["from_"] = cells["from_"] or [_only_table(layout)]
    bodies = {clause: _body(clause, cells[clause]) for clause in KEYWORDS}
    bodies["where"] = _all_true([body for body in (bodies["where"], condition(layout.values["filter"])) if body])
    if bodies["join"] and not _JOIN.search(bodies["join"]):
        raise cells["join"][0].mistake("This does not say how to join.", "Start with JOIN, LEFT JOIN or the like.")
    tables = f"{bodies['from_']} {bodies['join']}"
    _refuse_unread_tables(layout, tables)
    items = [(row["source_column"], _item(row, tables)) for row in layout.mappings if "source_column" in row]
    lines = ["SELECT", ",\n".join(f"  {item}" for _, item in items) or "  *"]
    lines += (f"{keyword} {bodies[clause]}".strip() for clause, keyword in KEYWORDS.items() if bodies[clause])
    cells["where"] = [*cells["where"], *layout.values["filter"]]
    pieces = [(cell, f"SELECT {item}") for cell, item in items]
    clauses = (piece for clause in KEYWORDS for piece in _alone(clause, cells[clause]))
    return SheetQuery("\n".join(lines), [*pieces, *clauses], pieces)


def condition(cells: Sequence[Cell]) -> str:
    return _body("where", cells)


def _body(clause: str, cells: Sequence[Cell]) -> str:
    parts = [_bare(cell, KEYWORDS[clause]) for cell in cells]
    if clause in ("where", "having") and not any(_CONNECTIVE.search(part) for part in parts):
        return _all_true(parts)
    return ", ".join(part.strip(", ") for part in parts) if clause.endswith("_by") else "\n".join(parts)


def _all_true(conditions: Sequence[str]) -> str:
    return "\n  AND ".join(f"({part})" if len(conditions) > 1 else part for part in conditions)


def _alone(clause: str, cells: Sequence[Cell]) -> Iterator[tuple[Cell, str]]:
    start = f"SELECT 1 {'' if clause == 'from_' else 'FROM t '}{KEYWORDS[clause]}"
    for number, cell in enumerate(cells):
        part = _bare(cell, KEYWORDS[clause])
        if clause not in ("from_", "join"):
            yield cell, f"{start} {_CONNECTIVE.sub('', part).strip(', ')}"
        elif number + 1 == len(cells) or _JOIN.search(cells[number + 1].raw):
            yield cell, f"{start} {_body(clause, cells[: number + 1])}"  # One join may take several rows.


def _bare(cell: Cell, keyword: str) -> str:
    """The cell's SQL without its leading keyword. A final comment gets a line break, so that more SQL can follow."""
    sql = cell.sql.rstrip("; \n")
    if keyword:
        sql = re.sub(rf"^{keyword}\b\s*".replace(" ", r"\s+"), "", sql, flags=re.IGNORECASE)
    return f"{sql}\n" if "--" in sql.rpartition("\n")[2] else sql


def _only_table(layout: MappingLayout) -> Cell:
    tables = {row["source_table"].text.lower(): row["source_table"] for row in layout.mappings if "source_table" in row}
    if table := layout.value("s_table") or (len(tables) == 1 and tables.popitem()[1]):
        return table
    raise layout.place_of("from_").mistake("The sheet does not say what to read.", "Fill in the From clause.")


def _refuse_unread_tables(layout: MappingLayout, tables: str) -> None:
    """Refuses a row whose source table is not in the query, since another table's column would be read instead.

    If no row names a table of the query, the Source Table column is only a description.
    """
    words = set(re.findall(r"\w+", tables.lower()))
    named = (row["source_table"] for row in layout.mappings if "source_table" in row and _is_bare_column(row))
    cells = [cell for cell in named if re.fullmatch(r"[\w.]+", cell.text)]
    unread = [cell for cell in cells if cell.text.lower().rpartition(".")[2] not in words]
    if 0 < len(unread) < len(cells) and "${" not in tables:
        raise unread[0].mistake(
            f"'{unread[0].raw}' is in neither the From clause nor a join.", "Join it, or correct it."
        )


def _is_bare_column(row: Record) -> bool:
    source = row["source_column"].text if "source_column" in row else ""
    return source.isidentifier() and not _NOT_A_COLUMN.fullmatch(source)


def _item(row: Record, tables: str) -> str:
    source = _bare(row["source_column"], "").rstrip(", ")
    if source.isidentifier() and "source_table" in row and _JOIN.search(tables):
        source = _qualified(source, row["source_table"].text, tables)
    if "target_column" not in row:
        return source
    target = column_name(row["target_column"])
    if source == target or (source.endswith(f".{target}") and re.fullmatch(r"[\w.]+", source)):
        return source
    return f"{source} AS {quote(target) if _NEEDS_QUOTES.fullmatch(target) else target}"


def _qualified(column: str, table: str, tables: str) -> str:
    """A bare column of a join gets the name or alias of the table that the row gives for it."""
    try:
        select = parsed(f"SELECT 1 FROM {tables}")
    except SqlError:
        return column
    wanted = table.lower().split()[-1].rpartition(".")[2]
    joined = [select.args["from_"].this, *(join.this for join in select.args.get("joins") or ())]
    found = [source for source in joined if source.alias.lower() == wanted]
    found = found or [source for source in joined if source.name.lower() == wanted]
    is_clear = len(found) == 1 and not _NOT_A_COLUMN.fullmatch(column)
    return with_references(f"{found[0].alias_or_name}.{column}") if is_clear else column
