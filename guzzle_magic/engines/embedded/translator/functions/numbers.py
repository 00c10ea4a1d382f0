"""Rounding and other mathematics."""

from __future__ import annotations

from decimal import Decimal

from guzzle_magic.engines.embedded.translator.arithmetic import calculate
from guzzle_magic.engines.embedded.translator.casts import cast, implicit, unify
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, formula, function, template
from guzzle_magic.engines.embedded.translator.values import Value, binding, refuse, reusing, signed, typed
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.coercion import as_decimal
from guzzle_magic.sql.types import BIGINT, DOUBLE, INT, MAX_PRECISION, Type, is_interval

_NAN = "'nan'::DOUBLE"
_OF_ONE_DOUBLE = {
    **{name: f"{name}({{0}})" for name in ("cbrt", "exp", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh")},
    **{name: f"CASE WHEN abs({{0}}) > 1 THEN {_NAN} ELSE {name}({{0}}) END" for name in ("asin", "acos", "atanh")},
    **{name: f"CASE WHEN {{0}} > 0 THEN {name}({{0}}) END" for name in ("ln", "log10", "log2")},
    "sqrt": f"CASE WHEN {{0}} < 0 THEN {_NAN} ELSE sqrt({{0}}) END",
    "asinh": "asinh({0})",
    "acosh": "acosh({0})",
    # Kahan's forms, which keep the digits of a small argument.
    "expm1": (
        "CASE WHEN exp({0}) = 1 THEN {0} WHEN abs({0}) < 1"
        " THEN (exp({0}) - 1) * {0} / ln(exp({0})) ELSE exp({0}) - 1 END"
    ),
    "log1p": (
        "CASE WHEN 1 + {0} = 1 THEN {0} WHEN {0} > 1 THEN ln(1 + {0})"
        " WHEN {0} > -1 THEN ln(1 + {0}) * {0} / ((1 + {0}) - 1) END"
    ),
    "cot": "1 / tan({0})",
    "sec": "1 / cos({0})",
    "csc": "1 / sin({0})",
    "degrees": "{0} * 57.29577951308232e0",
    "radians": "{0} * 0.017453292519943295e0",
    "rint": "CASE WHEN abs({0} - trunc({0})) = 0.5 THEN 2 * round({0} / 2) ELSE round({0}) END",
}
for _name, _sql in _OF_ONE_DOUBLE.items():
    template(_name, _sql, [DOUBLE], DOUBLE)

template("pi", "pi()", [], DOUBLE)
template("e", "2.718281828459045e0", [], DOUBLE)
template("rand random", "random()", [], DOUBLE)
template("atan2", "atan2({0} + 0e0, {1} + 0e0)", [DOUBLE, DOUBLE], DOUBLE)
template("factorial", "CASE WHEN {0} BETWEEN 0 AND 20 THEN factorial({0}) END", [INT], BIGINT)
template(
    "pow power",
    f"CASE WHEN abs({{0}}) = 1 AND NOT isfinite({{1}}) THEN {_NAN} ELSE pow({{0}}, {{1}}) END",
    [DOUBLE, DOUBLE],
    DOUBLE,
)
template("randn", "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())", [], DOUBLE)


@function("width_bucket", 4)
def _width_bucket(call: SqlCall) -> Value:
    sql = (
        "CASE WHEN {3} <= 0 OR {1} = {2} OR isnan({0}) OR NOT isfinite({1})"
        " OR NOT isfinite({2}) OR {0} + {1} + {2} + {3} IS NULL THEN NULL"
        " WHEN if({1} < {2}, {0} < {1}, {0} > {1}) THEN 0 WHEN if({1} < {2}, {0} >= {2}, {0} <= {2}) THEN {3} + 1"
        " ELSE CAST(trunc({3} * ({0} - {1}) / ({2} - {1})) AS BIGINT) + 1 END"
    )
    if all(is_interval(value.type) for value in call.values[:3]):
        numbers = [typed(value.sql, DOUBLE).sql for value in unify(call.values[:3])]
    else:
        numbers = [call.arg(n, DOUBLE) for n in range(3)]
    return typed(formula(sql, *numbers, call.arg(3, BIGINT)), BIGINT)


def number(value: Value) -> Value:
    if is_interval(value.type):
        raise UnsupportedSql("this function of an interval")
    return value if value.type.is_numeric else implicit(value, DOUBLE)


@function("abs negative positive", 1)
def _signed(call: SqlCall) -> Value:
    value = call.values[0] if is_interval(call.values[0].type) else number(call.values[0])
    return Value(f"({ {'abs': 'abs', 'negative': '-', 'positive': ''}[call.name] }({value.sql}))", value.type)


@function("sign signum", 1)
def _sign(call: SqlCall) -> Value:
    value = call.values[0]
    x = f"CAST({value.sql} AS DOUBLE)" if is_interval(value.type) else call.arg(0, DOUBLE)
    return typed(formula("CASE WHEN {0} = 0 OR isnan({0}) THEN {0} ELSE sign({0}) END", x), DOUBLE)


@function("log", 1, 2)
def _log(call: SqlCall) -> Value:
    arguments = [call.arg(n, DOUBLE) for n in range(len(call.nodes))]
    of_base = "CASE WHEN {0} > 0 AND {1} > 0 THEN ln({1}) / ln({0}) END"
    return Value(formula(_OF_ONE_DOUBLE["ln"] if len(arguments) == 1 else of_base, *arguments), DOUBLE)


@function("hypot", 2)
def _hypot(call: SqlCall) -> Value:
    # Scaled by a power of two, the squares neither overflow nor vanish.
    unit = "CASE WHEN {0} + {1} > 1e150 THEN pow(2, 600) WHEN {0} + {1} < 1e-150 THEN pow(2, -600) ELSE 1 END"
    length = f"sqrt(pow({{0}} / {unit}, 2) + pow({{1}} / {unit}, 2)) * {unit}"
    sql = f"CASE WHEN {{0}} + {{1}} IS NOT NULL AND (isinf({{0}}) OR isinf({{1}})) THEN 'inf' ELSE {length} END"
    return Value(formula(sql, *(f"abs({call.arg(n, DOUBLE)})" for n in (0, 1))), DOUBLE)


@function("mod try_add try_subtract try_multiply try_divide try_mod", 2)
def _operator(call: SqlCall) -> Value:
    operator = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "mod": "%"}[call.name.removeprefix("try_")]
    return calculate(operator, *call.values, or_null=call.name != "mod")


@function("pmod", 2)
def _pmod(call: SqlCall) -> Value:
    divisor, rest = call.values[1], calculate("%", *call.values)
    if divisor.type == types.STRING or (rest.type.is_decimal and divisor.constant is None):
        raise call.unsupported()

    def lifted(r: str, n: str) -> str:
        total = f"CAST({r} AS HUGEINT) + {n}" if rest.type.is_integer else f"{r} + {n}"
        if rest.type in (INT, BIGINT):  # Java's sum wraps around.
            total = signed(total, 32 if rest.type == INT else 64)
        return f"CASE WHEN {r} < 0 THEN ({total}) % {n} ELSE {r} END"

    return typed(reusing([rest.sql, divisor.sql], lifted), rest.type)


@function("floor ceil ceiling", 1, 2)
def _to_whole(call: SqlCall) -> Value:
    value = number(call.values[0])
    if len(call.nodes) == 2:
        return _to_places(call, value)
    if value.type.is_integer:
        return cast(value, BIGINT)
    if value.type.is_decimal:
        precision, scale = value.type.precision, value.type.scale
        return typed(f"{call.name}({value.sql})", types.decimal(precision - scale + bool(scale), 0))
    # Java takes NaN as 0, and stops at the ends of the range.
    ends = f"CASE WHEN isnan({{0}}) THEN 0 WHEN {{0}} > 0 THEN {2**63 - 1} WHEN {{0}} < 0 THEN {-(2**63)} END"
    return typed(formula(f"coalesce(TRY_CAST({call.name}({{0}}) AS BIGINT), {ends})", value.sql), BIGINT)


def _to_places(call: SqlCall, value: Value) -> Value:
    places = call.integer(1)
    if value.type.is_floating or abs(places) > 18 or value.type.precision > 30:
        raise call.unsupported()
    value = cast(value, as_decimal(value.type))
    result = _rounded_type(value.type, places)
    if places >= value.type.scale:
        return typed(value.sql, result)
    step = f"{Decimal(10) ** -places:f}"
    beyond = f"{{0}} % {step} > 0 THEN {step}" if call.name != "floor" else f"{{0}} % {step} < 0 THEN -{step}"
    wide = typed(value.sql, types.decimal(MAX_PRECISION, value.type.scale))
    return typed(formula(f"{{0}} - {{0}} % {step} + CASE WHEN {beyond} ELSE 0 END", wide.sql), result)


def _rounded_type(source: Type, places: int) -> Type:
    whole, scale = source.precision - source.scale + 1, max(0, min(source.scale, places))
    return types.decimal(min(max(whole + scale, 1 - places), MAX_PRECISION), scale)


@function("round bround", 1, 2)
def _round(call: SqlCall) -> Value:
    if abs(places := call.integer(1)) > 15:
        raise call.unsupported()
    return rounded(number(call.values[0]), places, to_even=call.name == "bround")


def rounded(value: Value, places: int, *, to_even: bool = False) -> Value:
    source = value.type
    if source.is_integer:
        exact = rounded(cast(value, as_decimal(source)), places, to_even=to_even)
        return value if places >= 0 else typed(exact.sql, source)
    if source.is_floating:
        # Spark rounds the shortest decimal spelling. Large values have no digits there to round.
        def by_spelling(x: str) -> str:
            scale = places if places >= 0 and not to_even else 20
            exact = rounded(cast(Value(x, source), types.decimal(MAX_PRECISION, scale)), places, to_even=to_even)
            limit = f"abs({x}) < 1e{min(17 - min(places, 0), MAX_PRECISION - scale)}"
            rest = (
                x
                if places >= 0
                else f"CASE WHEN isfinite({x}) THEN {refuse('rounding so large a double')} ELSE {x} END"
            )
            return f"CASE WHEN {limit} THEN {cast(exact, source).sql} ELSE {rest} END"

        return Value(reusing(value.sql, by_spelling), source)
    wide = typed(value.sql, types.decimal(min(source.precision + 1, MAX_PRECISION), source.scale)).sql
    if not to_even or places >= source.scale:
        return typed(f"round({wide}, {places})", _rounded_type(source, places))
    # A tie goes towards zero where that leaves an even digit.
    step = Decimal(10) ** -places
    even = f"if(abs({{0}} % {2 * step:f}) = {step / 2:f}, trunc({{0}}, {places}), round({{0}}, {places}))"
    return typed(binding(wide, even.format), _rounded_type(source, places))
