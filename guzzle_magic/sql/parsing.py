"""Parses Spark SQL as it was written, and tells which tables, columns and types it names."""

from __future__ import annotations

import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, TokenError

from guzzle_magic.errors import SqlError, SqlSyntaxError, UncertainSqlError, UnsupportedSql, nearest
from guzzle_magic.sql import types
from guzzle_magic.sql.grammar import SPARK, statements_in
from guzzle_magic.sql.lexing import masked, regions
from guzzle_magic.sql.quoting import name_parts, quote
from guzzle_magic.sql.types import Column, Type

Node = exp.Expr

# sqlglot logs each statement that it keeps unparsed. We report those ourselves.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


@lru_cache(maxsize=1024)
def parse(sql: str) -> Node:
    """One statement or expression. The tree is shared, so callers must not change it."""
    try:
        statements = statements_in(sql)
    except (ParseError, AssertionError, AttributeError, IndexError, RecursionError, TypeError, ValueError) as error:
        if "|>" in masked(sql):
            raise UnsupportedSql("pipe syntax") from error
        if not isinstance(error, ParseError):
            raise UncertainSqlError("The embedded engine cannot read this SQL.") from error
        first = error.errors[0]
        near = " ".join(f"{first['start_context'][-30:]}{first['highlight']}".split())
        raise SqlSyntaxError(first["line"], near) from error
    except TokenError as error:
        raise SqlError("The SQL has a quote or comment that is never closed.") from error
    if len(statements) != 1:
        raise SqlError(f"Expected one SQL statement, found {len(statements)}.")
    return statements[0]


def split_statements(script: str) -> list[str]:
    """The statements of a script, without their semicolons and outer comments."""
    return list(_statements_of(script))


@lru_cache(maxsize=256)
def _statements_of(script: str) -> tuple[str, ...]:
    try:
        tokens = SPARK.tokenize(script)
    except TokenError:
        return (script,)
    starts = [token.start for token in tokens]
    cuts = [-1, *(t.start for t in tokens if t.token_type is TokenType.SEMICOLON), len(script)]
    filled = (cut for cut in pairwise(cuts) if bisect_right(starts, cut[0]) < bisect_left(starts, cut[1]))
    return tuple(script[start + 1 : end].strip() for start, end in filled)


def first_word(statement: str) -> str:
    code = "".join(text for kind, text in regions(statement) if kind != "comment")
    return next(iter(re.findall(r"\w+", code)), "").upper()


def text_of(node: Node) -> str:
    """The node as the user wrote it."""
    return node.meta.get("text") or node.sql(dialect=SPARK)


def functions_called(sql: str) -> set[str]:
    """The lower-cased words that stand before a bracket. The SQL need not be one that our parser knows."""
    return {word.text.lower() for word, after in pairwise(SPARK.tokenize(sql)) if after.token_type is TokenType.L_PAREN}


def columns_in(expression: str) -> set[str]:
    """The lower-cased names of the columns that an expression reads, subqueries aside."""
    columns = parse(f"SELECT {expression}\n").expressions[0].walk(prune=lambda n: isinstance(n, exp.Query))
    return {node.parts[0].name.lower() for node in columns if isinstance(node, exp.Column)}


@dataclass(frozen=True)
class TableName:
    parts: tuple[str, ...]
    version: int | None = None
    timestamp: str | None = None
    """The expression after TIMESTAMP AS OF."""

    def __str__(self) -> str:
        return ".".join(self.parts)

    @property
    def is_past(self) -> bool:
        return self.version is not None or self.timestamp is not None

    @classmethod
    def of(cls, table: exp.Table) -> TableName:
        parts = tuple(part.name for part in table.parts)
        if (as_of := table.args.get("version")) is None:
            return cls(parts)
        if as_of.args["kind"] == "AS OF" and as_of.name == "TIMESTAMP" and not as_of.find(exp.Query):
            return cls(parts, timestamp=text_of(as_of.expression))
        if as_of.name != "VERSION" or not as_of.expression.name.isdigit():
            raise UnsupportedSql(text_of(as_of))
        return cls(parts, int(as_of.expression.name))

    @classmethod
    def parse(cls, text: str) -> TableName:
        return cls(name_parts(text))


def table_references(tree: Node) -> Iterator[exp.Table]:
    """Every mention of a stored table or view: not common table expressions, not functions."""
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier) and not definition_of(table) and not table.find_ancestor(exp.Hint):
            yield table


@lru_cache(maxsize=1024)
def tables_in(sql: str) -> tuple[TableName, ...]:
    return tuple(dict.fromkeys(map(TableName.of, table_references(parse(sql)))))


def with_tables(query: str, rename: Callable[[tuple[str, ...]], str | None]) -> str:
    """The query with each table under the name that `rename` gives it, if any. The rest stays as it was written."""
    for table in sorted(table_references(parse(query)), key=lambda table: -table.parts[0].meta["start"]):
        if name := rename(tuple(part.name for part in table.parts)):
            # Columns may be qualified by the old name.
            is_known = table.alias or table.meta.get("is_query") or name_parts(name)[-1].lower() == table.name.lower()
            as_of = table.args.get("version")
            name += (f" {text_of(as_of)}" if as_of else "") + ("" if is_known else f" AS {quote(table.name)}")
            query = query[: table.parts[0].meta["start"]] + name + query[(as_of or table.parts[-1]).meta["end"] + 1 :]
    return query


def definition_of(table: exp.Table) -> exp.CTE | None:
    """The common table expression that the name stands for, if it is one."""
    node: Node = table
    while not table.db and (parent := node.parent) is not None:
        if isinstance(parent, exp.With):
            # A definition sees the ones before it, and itself only where recursive.
            visible = parent.expressions[: (node.index or 0) + bool(parent.args.get("recursive"))]
        else:
            with_ = parent.args.get("with_")
            visible = with_.expressions if with_ and with_ is not node else []
        if found := next((cte for cte in visible if cte.alias.lower() == table.name.lower()), None):
            return found
        node = parent
    return None


_PLAIN_TYPES = {
    "NULL": types.VOID,
    "BOOLEAN": types.BOOLEAN,
    "TINYINT": types.TINYINT,
    "SMALLINT": types.SMALLINT,
    "INT": types.INT,
    "BIGINT": types.BIGINT,
    "FLOAT": types.FLOAT,
    "DOUBLE": types.DOUBLE,
    "TEXT": types.STRING,
    "VARCHAR": types.STRING,
    "CHAR": types.STRING,
    "BINARY": types.BINARY,
    "DATE": types.DATE,
    "TIMESTAMP": types.TIMESTAMP,
    "TIMESTAMPTZ": types.TIMESTAMP,
    "TIMESTAMPLTZ": types.TIMESTAMP,
    "TIMESTAMPNTZ": types.TIMESTAMP_NTZ,
}


# sqlglot also takes other databases' names, and some for another type: INT8 for TINYINT.
_SPARK_NAMES = re.compile(
    r"(?i)(void|boolean|(tiny|small|big)?int|integer|byte|short|long|float|real|double|dec|decimal|numeric|string"
    r"|(var)?char|binary|date|timestamp(_[ln]tz)?|array|map|struct)\b|$|\d|\.\d"
)


def cast_type(node: exp.DataType) -> Type:
    """Also the types that a value may have, but not a column that a job declares."""
    if node.is_type("variant"):
        return types.VARIANT
    if isinstance(node.this, exp.Interval):
        fields = [unit.name.lower() for unit in node.this.find_all(exp.Var)]
        if not fields or not set(fields) <= set(types.FIELDS):
            raise UnsupportedSql(f"the type {text_of(node)}")
        return types.interval_type(fields)
    return type_of(node, cast_type)


def parse_cast_type(text: str) -> Type:
    cast = parse(f"CAST(NULL AS {text})")
    if not isinstance(cast, exp.Cast):
        raise UnsupportedSql(f"the type {text}")
    return cast_type(cast.to)


def type_of(node: exp.DataType, inner: Callable[[exp.DataType], Type] | None = None) -> Type:
    """`inner` reads the types inside an array, map or struct."""
    inner = inner or type_of
    if not _SPARK_NAMES.match(written := node.meta.get("text", "")):
        raise UnsupportedSql(f"the type {written}")
    kind, parts = node.this.name if isinstance(node.this, exp.DType) else "", node.expressions
    if kind == "DECIMAL":
        precision, scale = [*(int(part.name) for part in parts), 0][:2] if parts else (10, 0)
        if not 0 <= scale <= precision <= types.MAX_PRECISION or precision == 0:
            raise SqlError(f"A decimal has 1 to 38 digits, and no more than that after the point: {node}.")
        return types.decimal(precision, scale)
    if kind == "ARRAY" and len(parts) == 1:
        return types.array(inner(parts[0]))
    if kind == "MAP" and len(parts) == 2:
        return types.mapping(inner(parts[0]), inner(parts[1]))
    if kind == "STRUCT" and all(isinstance(part, exp.ColumnDef) for part in parts):
        return types.struct(Column(part.name, inner(part.args["kind"])) for part in parts)
    if kind not in _PLAIN_TYPES or node.args.get("collate"):
        raise UnsupportedSql(f"the type {kind or node.sql(dialect=SPARK)}")
    return _PLAIN_TYPES[kind]


@lru_cache(maxsize=256)
def parse_type(text: str) -> Type:
    if bounded := re.fullmatch(r"\s*(?:var)?char\s*\(\s*(\d+)\s*\)\s*", text, re.IGNORECASE):
        return Type("string", max_length=int(bounded[1]))
    try:
        return type_of(exp.DataType.build(text, dialect=SPARK))
    except (ParseError, TokenError, UnsupportedSql, ValueError, AttributeError) as error:
        names = {str(type_) for type_ in _PLAIN_TYPES.values()} - {"void"} | {"decimal(p,s)", "varchar(n)"}
        is_cut = text.count("(") > text.count(")") or text.count("<") > text.count(">")
        cure = "Inside {...} or [...], put a type that has a comma in quotes." if is_cut else nearest(text, names)
        raise SqlError(f"'{text}' is not a data type.", cure=cure) from error
