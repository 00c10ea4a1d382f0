"""What a build reads off a parsed statement: its tables, the columns that it may use, and whether it uses the clock."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from sqlglot import TokenType, exp
from sqlglot.errors import TokenError

from guzzle_magic.errors import GuzzleError, UnsupportedSql
from guzzle_magic.sql.grammar import SPARK
from guzzle_magic.sql.parsing import Node, TableName, parse, tables_in

_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtimestamp", "now", "curdate", "getdate"}
_ROW_MAKERS = {"range", "explode", "posexplode", "inline", "variant_explode", "stack", "json_tuple"}


def tables_read(statement: str) -> Sequence[TableName]:
    """Raises if the statement may read something that it does not name as a table."""
    for table in parse(statement).find_all(exp.Table):
        if isinstance(table.this, exp.Anonymous) and table.this.name.lower().removesuffix("_outer") not in _ROW_MAKERS:
            raise UnsupportedSql(f"the table function {table.this.name}")
    return tables_in(statement)


def reads_clock(statement: str) -> bool:
    return any(map(_is_clock, parse(statement).walk()))


def _is_clock(node: Node) -> bool:
    if isinstance(node, exp.Anonymous):
        return not node.expressions and node.name.lower() in (*_CLOCKS, "unix_timestamp")
    if isinstance(node, exp.Column):
        return node.name.lower() in ("current_date", "current_timestamp")
    return isinstance(node, exp.Func) and node.sql_name().lower() in _CLOCKS


def names_read(statements: Sequence[str]) -> list[str] | None:
    """Every name that could be a column's. None if columns may also be used without being named.

    A name is not traced to its table: a new column of that name could change what it refers to.
    """
    names = set()
    for node in (node for statement in statements for node in parse(statement).walk()):
        if _uses_unnamed_columns(node):
            return None
        if isinstance(node, exp.Identifier):
            names.add(node.name.lower())
    return sorted(names)


def _uses_unnamed_columns(node: Node) -> bool:
    if isinstance(node, exp.TableAlias):
        return bool(node.columns)  # It renames columns by their position.
    if isinstance(node, exp.Join):
        return node.method == "NATURAL"
    return isinstance(node, exp.Pivot | exp.Command) or (isinstance(node, exp.Star) and not _is_harmless(node))


def _is_harmless(star: exp.Star) -> bool:
    """Whether it only counts rows, or only hands columns on to an outer query, which has to name them."""
    user = star.parent.parent if isinstance(star.parent, exp.Column) else star.parent
    if isinstance(user, exp.Anonymous | exp.Count):
        return (isinstance(user, exp.Count) or user.name.lower() == "count") and user is star.parent
    if not isinstance(user, exp.Select) or any(map(user.args.get, ("distinct", "group", "order"))):
        return False
    outer = user.parent
    is_in_from = isinstance(outer, exp.Subquery) and isinstance(outer.parent, exp.From | exp.Join)
    return is_in_from or isinstance(outer, exp.CTE | exp.Exists)


def normalized(sql: str) -> list[str]:
    """The tokens, with keywords in upper case. A name keeps its case, since a column of the result may take it."""
    try:
        tokens = SPARK.tokenize(sql)
    except TokenError:
        return [sql]
    names = None
    with suppress(GuzzleError):
        names = {node.name for node in parse(sql).find_all(exp.Identifier)}
    words = []
    for token in (token for token in tokens if token.token_type is not TokenType.SEMICOLON):
        text = sql[token.start : token.end + 1]
        is_keyword = names is not None and text not in names and "".join(text.split()).isidentifier()
        words.append(" ".join(text.upper().split()) if is_keyword else text)
    return words
