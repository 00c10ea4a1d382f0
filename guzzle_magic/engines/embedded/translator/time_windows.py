"""`window(time, duration, slide, start)`, which gives a row for each window that holds the time."""

from __future__ import annotations

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import implicit
from guzzle_magic.engines.embedded.translator.functions import SqlCall
from guzzle_magic.engines.embedded.translator.intervals import interval_literal
from guzzle_magic.engines.embedded.translator.values import Value, binding
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import Node
from guzzle_magic.sql.types import TIMESTAMP, TIMESTAMP_NTZ, Column, counts_months

WINDOW = "window"


def with_window_column(select: exp.Select) -> exp.Select:
    """As in Spark, the call becomes a column named `window`, which a lateral view adds to the rows."""
    if not _calls(select):
        return select
    select = select.copy()
    calls = _calls(select)
    if len(set(calls)) > 1 or any(item.is_star for item in select.expressions):
        raise UnsupportedSql("window beside `*` or another window")
    for call in calls:
        call.replace(exp.column(WINDOW))
    alias = exp.TableAlias(columns=[exp.to_identifier(WINDOW)])
    select.append("laterals", exp.Lateral(this=calls[0], view=True, alias=alias))
    return select


def _calls(select: exp.Select) -> list[Node]:
    clauses = filter(None, (*select.expressions, select.args.get("group")))
    nodes = (node for clause in clauses for node in clause.walk(prune=lambda part: isinstance(part, exp.Query)))
    return [node for node in nodes if isinstance(node, exp.Anonymous) and node.name.lower() == WINDOW]


def windows_around(call: SqlCall) -> Value:
    """An array of the windows, each with its start and end."""
    if not 2 <= len(call.nodes) <= 4:
        raise call.unsupported()
    if call.scope.meanings(WINDOW):
        raise UnsupportedSql("window over rows that have a column of that name")
    duration = _micros(call, 1, 0)
    slide, offset = _micros(call, 2, duration), _micros(call, 3, 0)
    if not abs(offset) < slide <= duration:
        raise UnsupportedSql("a window whose start, slide and duration do not grow in that order")
    time = call.values[0] if call.values[0].type == TIMESTAMP_NTZ else implicit(call.values[0], TIMESTAMP)
    make = "make_timestamptz" if time.type == TIMESTAMP else "make_timestamp"

    def windows(micros: str) -> str:
        latest = f"{micros} - (({micros} - ({offset})) % {slide} + {slide}) % {slide}"
        bounds = f"{{'start': {make}(start), 'end': {make}(start + {duration})}}"
        return f"list_transform(range({latest}, {micros} - {duration}, -{slide}), lambda start: {bounds})"

    window = types.struct([Column("start", time.type), Column("end", time.type)])
    return Value(binding(f"epoch_us({time.sql})", windows), types.array(window))


def _micros(call: SqlCall, index: int, default: int) -> int:
    if index >= len(call.nodes):
        return default
    length = interval_literal(call.text(index).lower().strip().removeprefix("interval"))
    if counts_months(length.type):
        raise UnsupportedSql("a window of months or years")
    return int(length.constant)
