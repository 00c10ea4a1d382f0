"""What can make a statement give other rows though its tables are the same: the clock, chance and unnamed sources."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.parsing import Node, TableName, parse, tables_in

_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtimestamp", "now", "curdate", "getdate"}
_MOMENTS = {"now", "today", "yesterday", "tomorrow"}
"""Spark casts these words to dates and times."""
_VOLATILE = {
    *("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "aes_encrypt"),
    *("monotonically_increasing_id", "spark_partition_id", "reflect", "try_reflect", "java_method"),
    *("input_file_name", "input_file_block_start", "input_file_block_length"),
    *("current_user", "session_user", "user", "version", "current_catalog", "current_database", "current_schema"),
}
_ROW_MAKERS = {"range", "explode", "posexplode", "inline", "variant_explode", "stack", "json_tuple"}


def tables_read(statement: str) -> Sequence[TableName]:
    """Raises if the statement may read something that it does not name as a table."""
    for table in parse(statement).find_all(exp.Table):
        if isinstance(table.this, exp.Anonymous) and table.this.name.lower().removesuffix("_outer") not in _ROW_MAKERS:
            raise UnsupportedSql(f"the table function {table.this.name}")
    return tables_in(statement)


def reads_clock(statement: str) -> bool:
    return any(map(_is_clock, parse(statement).walk()))


def volatile_call(statement: str) -> str | None:
    """The name of a function in it, clocks aside, whose result does not follow from its arguments."""
    return next((name for call in parse(statement).find_all(exp.Func) if (name := _name_of(call)) in _VOLATILE), None)


def _is_clock(node: Node) -> bool:
    if isinstance(node, exp.Anonymous):
        return not node.expressions and node.name.lower() in (*_CLOCKS, "unix_timestamp")
    if isinstance(node, exp.Column):
        return node.name.lower() in ("current_date", "current_timestamp")
    if isinstance(node, exp.Cast):
        return node.this.is_string and node.this.name.strip().lower() in _MOMENTS
    return isinstance(node, exp.Func) and _name_of(node) in _CLOCKS


def _name_of(call: exp.Func) -> str:
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()
