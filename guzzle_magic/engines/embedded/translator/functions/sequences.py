"""`sequence`, of integers, dates and timestamps."""

from __future__ import annotations

from guzzle_magic.engines.embedded.translator.arithmetic import add_interval
from guzzle_magic.engines.embedded.translator.casts import unify
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.intervals import DAY
from guzzle_magic.engines.embedded.translator.values import Value, each, fail, reusing, typed
from guzzle_magic.engines.embedded.translator.zones import IS_UTC
from guzzle_magic.sql import types
from guzzle_magic.sql.coercion import common_type
from guzzle_magic.sql.types import DATE, TIME_INTERVAL, TIMESTAMP, Type, counts_months, fields_of, is_interval


@function("sequence", 2, 3)
def _sequence(call: SqlCall) -> Value:
    start, stop = unify(call.values[:2])
    step = call.values[2] if len(call.nodes) == 3 else None
    if not (start.type.is_integer or start.type.is_temporal) or (step and not _is_step_of(start.type, step)):
        raise call.unsupported()

    def items(first: str, last: str, by: str = "") -> str:
        by = by or f"if({first} <= {last}, 1, -1) * {1 if start.type.is_integer else DAY}"
        if start.type.is_integer:
            series = f"generate_series({first}, {last}, {by})"
        else:
            series = _times(Value(first, start.type), last, Value(f"({by})", step.type if step else TIME_INTERVAL))
        problem = fail("The step of a sequence must lead from its start to its end.")
        return (
            f"CASE WHEN {first} = {last} AND {by} = 0 THEN {problem if start.type == DATE else f'[{first}]'}"
            f" WHEN {first} <> {last} AND ({by} = 0 OR ({first} < {last}) <> ({by} > 0)) THEN {problem}"
            f" ELSE {series} END"
        )

    return typed(reusing([value.sql for value in (start, stop, step) if value], items), types.array(start.type))


def _is_step_of(type_: Type, step: Value) -> bool:
    if type_.is_integer:
        return step.type.is_integer and common_type([type_, step.type]) == type_
    if not is_interval(step.type):
        return False
    is_whole_days = counts_months(step.type) or fields_of(step.type) == ["day"] or (step.constant or 1) % DAY == 0
    if type_ == TIMESTAMP and not IS_UTC.get():  # Where clocks change, Spark adds days and hours apart.
        return is_whole_days or abs(step.constant or DAY) < DAY
    return is_whole_days or type_ != DATE


def _times(first: Value, last: str, step: Value) -> str:
    """Each is counted from the first, so a month's last day does not drift."""
    if first.type == DATE and not counts_months(step.type):
        days = f"generate_series(0, {last} - {first.sql}, {step.sql} // {DAY})"
        return each(days, lambda n: f"{first.sql} + CAST({n} AS INT)")
    if counts_months(step.type):
        span = f"datediff('month', {first.sql}, {last})"
    else:
        span = f"epoch_us({last}) - epoch_us({first.sql})"

    def moved(amount: str) -> str:
        on_the_clock = add_interval(first, Value(amount, step.type)).sql
        if first.type != TIMESTAMP or counts_months(step.type):
            return on_the_clock
        return f"if(abs({step.sql}) < {DAY}, make_timestamptz(epoch_us({first.sql}) + {amount}), {on_the_clock})"

    # One step more than fits, since a day on the clock may be shorter than 24 hours.
    times = each(f"generate_series(0, {span} + {step.sql}, {step.sql})", moved)
    return each(times, lambda time: f"if({step.sql} > 0, {time} <= {last}, {time} >= {last})", function="list_filter")
