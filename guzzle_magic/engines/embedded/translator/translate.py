"""The translator's entry points: `translate_query`, and `refuse_unsupported` for SQL whose tables are unknown."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.expressions import RULES
from guzzle_magic.engines.embedded.translator.functions import rule_for
from guzzle_magic.engines.embedded.translator.generators import GENERATORS
from guzzle_magic.engines.embedded.translator.pushdown import Pushdown, Scan, Template
from guzzle_magic.engines.embedded.translator.queries import QueryTranslator
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.statement_forms import PARTS, check_form, parse_maintenance
from guzzle_magic.engines.embedded.translator.values import with_bracketed_variables
from guzzle_magic.engines.embedded.translator.zones import IS_UTC
from guzzle_magic.errors import SqlError, UncertainSqlError, UnknownColumn, UnsupportedSql
from guzzle_magic.sql.inspection import parse_inspection
from guzzle_magic.sql.parsing import TableName, first_word, parse, text_of
from guzzle_magic.sql.temporary_views import dropped_view, leading_view
from guzzle_magic.sql.types import Schema

_LEFT_TO_SPARK = (
    *("ADD", "ANALYZE", "BEGIN", "CACHE", "CALL", "CLEAR", "CONVERT", "COPY", "DECLARE", "EXECUTE", "EXPLAIN", "FSCK"),
    *("GENERATE", "GRANT", "LIST", "LOAD", "MSCK", "REFRESH", "REORG", "REPAIR", "REPLACE", "RESET", "REVOKE", "SET"),
    *("UNCACHE", "USE"),
)


def translate_query(sql: str, tables: Mapping[TableName, Query | Scan], timezone: str) -> Scan:
    """`tables` gives the DuckDB query for each name in `tables_in(sql)`."""
    template = _template(sql, tuple((name, table.schema) for name, table in tables.items()), timezone == "UTC")
    return template.over(tables)


@lru_cache(maxsize=512)
def _template(sql: str, schemas: tuple[tuple[TableName, Schema], ...], is_utc: bool) -> Template:
    pushdown = Pushdown(dict(schemas))
    earlier = IS_UTC.set(is_utc)
    try:
        query = QueryTranslator(pushdown).query(parse(sql))
        return pushdown.template(Query(with_bracketed_variables(query.sql), query.schema))
    except (UnknownColumn, UncertainSqlError):
        raise
    except SqlError as error:  # The rules know much of what Spark rejects, but not all that it takes.
        raise UncertainSqlError(error.what, cure=error.cure) from error
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UnsupportedSql("this form of query") from error
    finally:
        IS_UTC.reset(earlier)


@lru_cache(maxsize=1024)
def refuse_unsupported(statement: str) -> None:
    """Refuses the statements, functions and operators that have no rule, whatever the tables hold."""
    keyword = first_word(statement)
    if keyword in _LEFT_TO_SPARK:
        raise UnsupportedSql(f"{keyword} statements")
    if view := leading_view(statement)[0]:
        return refuse_unsupported(view.query)
    if parse_inspection(statement) or dropped_view(statement) or parse_maintenance(statement):
        return None
    tree = parse(statement)
    if isinstance(tree, exp.Command):
        raise UnsupportedSql(f"this form of {keyword}")
    if type(tree) in PARTS:
        check_form(tree)
    elif not isinstance(tree, exp.Query | exp.Values):
        raise UncertainSqlError(f"A statement cannot start with {keyword}.")
    for node in tree.walk(prune=lambda node: isinstance(node, exp.Hint | exp.Properties)):
        if isinstance(node, exp.Anonymous):
            if node.name.lower() not in (*GENERATORS, "range"):
                rule_for(node.name.lower())
        elif (
            isinstance(node, exp.Func | exp.Binary)
            and not isinstance(node, exp.If | exp.Kwarg)
            and type(node) not in RULES
        ):
            raise UnsupportedSql(f"`{text_of(node)}`")
        elif node.args.get("pipe_syntax"):
            raise UnsupportedSql("pipe syntax")
        elif isinstance(node, exp.TableSample):
            raise UnsupportedSql("TABLESAMPLE")
        elif isinstance(node, exp.Version) and isinstance(node.parent, exp.Table):
            TableName.of(node.parent)
    return None
