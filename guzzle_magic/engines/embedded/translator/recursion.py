"""Common table expressions that read themselves."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.scopes import Query, allow_only
from guzzle_magic.engines.embedded.translator.values import Value, refuse
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.coercion import common_type
from guzzle_magic.sql.parsing import Node, definition_of

# Spark's own limits. Without them, a cycle in the data would never end.
MOST_LEVELS = 100
MOST_ROWS = 1_000_000


def recursive_parts(cte: exp.CTE) -> tuple[Node, Node] | None:
    """The query for the first rows and the one for each next level. None if it does not read itself."""
    mentions = [table for table in cte.this.find_all(exp.Table) if definition_of(table) is cte]
    if not mentions:
        return None
    union = cte.this.unnest()
    if not isinstance(union, exp.Union) or union.args.get("distinct"):
        raise SqlError(f"'{cte.alias}' reads itself, so it must be a UNION ALL of its first rows and the next ones.")
    allow_only(union, "this", "expression")
    if len(mentions) > 1 or not _passes_rows_on(mentions[0], union.right):
        raise UnsupportedSql(f"this way for '{cte.alias}' to read itself")
    return union.left, union.right


def _passes_rows_on(node: Node, step: Node) -> bool:
    """Whether the table stands in the step's FROM clause, and never on the optional side of a join."""
    while node is not step:
        if not isinstance(parent := node.parent, exp.From | exp.Join | exp.Subquery | exp.Select):
            return False
        sides = {join.side for join in parent.args.get("joins") or ()}
        if node.arg_key == "expressions" or sides & {"RIGHT", "FULL"}:
            return False
        if isinstance(parent, exp.Join) and (parent.side or parent.kind in ("SEMI", "ANTI")):
            return False
        node = parent
    return True


def recursion(cte: exp.CTE, name: str, first: Query, step_over: Callable[[Query], Query]) -> Query:
    """`step_over` translates the step, given the rows of the level before."""
    columns = ", ".join(f"c{n}" for n in range(len(first.schema)))
    step = step_over(Query(f"(SELECT {columns} FROM {name})", first.schema))
    if len(step.schema) != len(first.schema):
        raise SqlError(f"The sides of UNION have {len(first.schema)} and {len(step.schema)} columns.")
    values = []
    for n, (wanted, given) in enumerate(zip(first.schema, step.schema, strict=True)):
        if common_type([wanted.type, given.type]) != wanted.type:
            what = f"'{wanted.name}' of '{cte.alias}' starts as {wanted.type} and goes on as {given.type}."
            raise SqlError(what, cure="Cast both to one type.")
        values.append(cast(Value(f"step.c{n}", given.type), wanted.type).sql)
    levels = int(cte.meta.get("levels", MOST_LEVELS))
    too_deep = refuse(f"'{cte.alias}' beyond {levels} levels, which a cycle in its rows would cause")
    too_wide = refuse(f"'{cte.alias}' beyond {MOST_ROWS:,} rows")
    level = f"CASE WHEN depth >= {levels} THEN {too_deep} WHEN size > {MOST_ROWS} THEN {too_wide} ELSE depth + 1 END"
    return Query(
        f"WITH RECURSIVE {name}({columns}, depth) AS (SELECT *, 1 FROM ({first.sql})"
        f" UNION ALL SELECT {', '.join(values)}, {level} FROM ({step.sql}) AS step({columns}),"
        f" (SELECT max(depth) AS depth, count(*) AS size FROM {name})) SELECT {columns} FROM {name}",
        first.schema,
    )
