"""What a build reads off a parsed statement: the columns that it may use, and its text without the layout."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from sqlglot import TokenType, exp
from sqlglot.errors import TokenError

from guzzle_magic.errors import GuzzleError
from guzzle_magic.sql.grammar import SPARK
from guzzle_magic.sql.parsing import Node, parse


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
