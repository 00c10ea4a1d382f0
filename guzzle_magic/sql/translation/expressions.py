"""A rule for each kind of expression node."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sqlglot import exp

from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import Node, text_of, type_of
from guzzle_magic.sql.translation.arithmetic import calculate
from guzzle_magic.sql.translation.casts import cast, implicit, unify
from guzzle_magic.sql.translation.functions import Call, rule_for
from guzzle_magic.sql.translation.scopes import Scope, allow_only, member
from guzzle_magic.sql.translation.values import Value, string, typed
from guzzle_magic.sql.types import BIGINT, BOOLEAN, DOUBLE, INT, STRING, VOID

RULES: dict[type[Node], Callable[[Any, Scope], Value]] = {}

_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "div"}
_COMPARISONS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
# Special syntax that means the same as a function, with its arguments in the function's order.
_AS_FUNCTION: dict[type[Node], tuple[str, ...]] = {
    exp.CurrentDate: ("current_date",),
    exp.CurrentTimestamp: ("current_timestamp",),
    exp.DPipe: ("concat", "this", "expression"),
    exp.RegexpLike: ("rlike", "this", "expression"),
    exp.Substring: ("substring", "this", "start", "length"),
    exp.StrPosition: ("locate", "substr", "this", "position"),
}
_SECONDS = {"WEEK": 604_800, "DAY": 86_400, "HOUR": 3_600, "MINUTE": 60, "SECOND": 1}


def translate(node: Node, scope: Scope) -> Value:
    if (translate_node := RULES.get(type(node))) is None:
        raise UnsupportedSql(f"`{text_of(node)}`")
    return translate_node(node, scope)


def condition(node: Node, scope: Scope) -> str:
    return implicit(translate(node, scope), BOOLEAN).sql


def ordering(item: exp.Ordered, sql: str) -> str:
    direction = "DESC" if item.args.get("desc") else "ASC"
    return f"{sql} {direction} NULLS {'FIRST' if item.args.get('nulls_first') else 'LAST'}"


def rule(*kinds: type[Node]) -> Callable[[Callable[[Any, Scope], Value]], Callable[[Any, Scope], Value]]:
    def register(function: Callable[[Any, Scope], Value]) -> Callable[[Any, Scope], Value]:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


def _text(text: str) -> Value:
    return Value(string(text), STRING, text)


def _number(text: str) -> Value:
    if "e" in text.lower():
        return replace(typed(string(text), DOUBLE), constant=float(text))
    if "." not in text and -(2**63) <= int(text) < 2**63:
        return replace(typed(text, INT if -(2**31) <= int(text) < 2**31 else BIGINT), constant=int(text))
    number = Decimal(text)
    scale = len(text.partition(".")[2])
    precision = max(len(number.as_tuple().digits), scale)
    if precision > types.MAX_PRECISION:
        raise SqlError(f"The number {text} has more than 38 digits.")
    return replace(typed(string(f"{number:f}"), types.decimal(precision, scale)), constant=number)


@rule(exp.Literal, exp.RawString)
def _literal(node: Node, scope: Scope) -> Value:
    return _number(node.name) if node.is_number else _text(node.name)


@rule(exp.HexString)
def _bytes(node: exp.HexString, scope: Scope) -> Value:
    return Value(f"unhex({string(node.name)})", types.BINARY)


@rule(exp.Null)
def _null(node: exp.Null, scope: Scope) -> Value:
    return Value("NULL", VOID)


@rule(exp.Boolean)
def _boolean(node: exp.Boolean, scope: Scope) -> Value:
    return Value(str(node.this).lower(), BOOLEAN, node.this)


@rule(exp.Interval)
def _interval(node: exp.Interval, scope: Scope) -> Value:
    unit, amount = node.text("unit").upper().removesuffix("S"), node.this.name
    if isinstance(node.this, exp.Literal) and amount.removeprefix("-").isdigit():
        if unit in ("YEAR", "MONTH"):
            return Value(f"to_months({int(amount) * (12 if unit == 'YEAR' else 1)})", types.MONTH_INTERVAL)
        if unit in ("WEEK", "DAY"):
            # Only an interval of whole days keeps a date a date.
            return Value(f"to_days({int(amount) * _SECONDS[unit] // 86_400})", types.TIME_INTERVAL, "DAY")
        if unit in _SECONDS:
            return Value(f"to_seconds({int(amount) * _SECONDS[unit]})", types.TIME_INTERVAL)
    raise UnsupportedSql(text_of(node))


@rule(exp.Column)
def _column(node: exp.Column, scope: Scope) -> Value:
    return scope.resolve([part.name for part in node.parts])


@rule(exp.Identifier)
def _lambda_variable(node: exp.Identifier, scope: Scope) -> Value:
    return scope.resolve([node.name])


@rule(exp.Dot)
def _dot(node: exp.Dot, scope: Scope) -> Value:
    if not isinstance(node.expression, exp.Identifier):
        raise UnsupportedSql(f"`{text_of(node)}`")
    return member(translate(node.this, scope), node.name)


@rule(exp.Bracket)
def _subscript(node: exp.Bracket, scope: Scope) -> Value:
    return _apply("[]", [node.this, *node.expressions], scope)


@rule(exp.Paren)
def _brackets(node: exp.Paren, scope: Scope) -> Value:
    return translate(node.this, scope)


@rule(exp.Cast, exp.TryCast)
def _cast(node: exp.Cast, scope: Scope) -> Value:
    allow_only(node, "this", "to", "safe", "requires_string")
    value = cast(translate(node.this, scope), type_of(node.to), or_null=isinstance(node, exp.TryCast))
    return replace(value, constant=None)


@rule(exp.Neg)
def _negative(node: exp.Neg, scope: Scope) -> Value:
    if isinstance(node.this, exp.Literal) and node.this.is_number:
        return _number(f"-{node.this.name}")
    value = translate(node.this, scope)
    value = value if value.type.is_numeric else implicit(value, DOUBLE)
    return Value(f"(- {value.sql})", value.type)


@rule(*_ARITHMETIC)
def _arithmetic(node: exp.Binary, scope: Scope) -> Value:
    return calculate(_ARITHMETIC[type(node)], translate(node.this, scope), translate(node.expression, scope))


def _compare(operator: str, a: Value, b: Value) -> Value:
    a, b = unify([a, b])
    return Value(f"({a.sql} {operator} {b.sql})", BOOLEAN)


@rule(*_COMPARISONS)
def _comparison(node: exp.Binary, scope: Scope) -> Value:
    return _compare(_COMPARISONS[type(node)], translate(node.this, scope), translate(node.expression, scope))


@rule(exp.And, exp.Or)
def _logic(node: exp.Connector, scope: Scope) -> Value:
    terms = (condition(term, scope) for term in node.flatten(unnest=False))
    return Value(f"({f' {node.key.upper()} '.join(terms)})", BOOLEAN)


@rule(exp.Not)
def _not(node: exp.Not, scope: Scope) -> Value:
    return Value(f"(NOT {condition(node.this, scope)})", BOOLEAN)


@rule(exp.Is)
def _is(node: exp.Is, scope: Scope) -> Value:
    allow_only(node, "this", "expression")
    value, expected = translate(node.this, scope), translate(node.expression, scope)
    if expected.type == VOID:
        return Value(f"({value.sql} IS NULL)", BOOLEAN)
    return _compare("IS NOT DISTINCT FROM", implicit(value, BOOLEAN), expected)


@rule(exp.Between)
def _between(node: exp.Between, scope: Scope) -> Value:
    allow_only(node, "this", "low", "high")
    value, low, high = (translate(node.args[part], scope) for part in ("this", "low", "high"))
    return Value(f"({_compare('>=', value, low).sql} AND {_compare('<=', value, high).sql})", BOOLEAN)


@rule(exp.In)
def _in(node: exp.In, scope: Scope) -> Value:
    allow_only(node, "this", "expressions", "query")
    value = translate(node.this, scope)
    if subquery := node.args.get("query"):
        rows, item = _single_column(subquery, scope)
        value, item = unify([value, item])
        return Value(f"({value.sql} IN (SELECT {item.sql} FROM {rows}))", BOOLEAN)
    value, *items = unify([value, *(translate(item, scope) for item in node.expressions)])
    return Value(f"({value.sql} IN ({', '.join(item.sql for item in items)}))", BOOLEAN)


def _single_column(node: Node, scope: Scope) -> tuple[str, Value]:
    query = scope.subquery(node, scope)
    if len(query.schema) != 1:
        raise SqlError(f"The subquery must give one column, not {len(query.schema)}.")
    return f"({query.sql}) AS one(c0)", Value("one.c0", query.schema[0].type)


@rule(exp.Subquery)
def _scalar_subquery(node: exp.Subquery, scope: Scope) -> Value:
    rows, item = _single_column(node, scope)
    return Value(f"(SELECT {item.sql} FROM {rows})", item.type)


@rule(exp.Exists)
def _exists(node: exp.Exists, scope: Scope) -> Value:
    return Value(f"(EXISTS ({scope.subquery(node.this, scope).sql}))", BOOLEAN)


@rule(exp.Like, exp.ILike, exp.Escape)
def _like(node: Node, scope: Scope) -> Value:
    like, escape = (node.this, [node.expression]) if isinstance(node, exp.Escape) else (node, [])
    matches = _apply(like.key, [like.this, like.expression, *escape], scope)
    return Value(f"(NOT {matches.sql})", BOOLEAN) if like.args.get("negate") else matches


@rule(exp.Case)
def _case(node: exp.Case, scope: Scope) -> Value:
    if node.this:
        subject = translate(node.this, scope)
        tests = [_compare("=", subject, translate(b.this, scope)).sql for b in node.args["ifs"]]
    else:
        tests = [condition(branch.this, scope) for branch in node.args["ifs"]]
    results = [translate(branch.args["true"], scope) for branch in node.args["ifs"]]
    *results, default = unify([*results, translate(node.args.get("default") or exp.Null(), scope)])
    branches = " ".join(f"WHEN {test} THEN {result.sql}" for test, result in zip(tests, results, strict=True))
    return Value(f"CASE {branches} ELSE {default.sql} END", default.type)


@rule(*_AS_FUNCTION)
def _special_syntax(node: Node, scope: Scope) -> Value:
    name, *parts = _AS_FUNCTION[type(node)]
    return _apply(name, [node.args[part] for part in parts if node.args.get(part)], scope)


@rule(exp.Trim)
def _trim(node: exp.Trim, scope: Scope) -> Value:
    name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "trim")
    return _apply(name, [part for part in (node.expression, node.this) if part], scope)


@rule(exp.Extract)
def _extract(node: exp.Extract, scope: Scope) -> Value:
    return _apply("date_part", [exp.Literal.string(node.name), node.expression], scope)


def _apply(name: str, arguments: list[Node], scope: Scope) -> Value:
    return rule_for(name).apply(Call(name, arguments, scope, translate))


@rule(exp.Anonymous, exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls)
def _function(node: Node, scope: Scope) -> Value:
    """A call, with any OVER, FILTER, IGNORE NULLS and DISTINCT around or inside it."""
    modifiers: dict[str, Any] = {}
    rows = scope.ungrouped or scope
    while not isinstance(node, exp.Anonymous):
        if isinstance(node, exp.Window):
            modifiers["over"] = f" OVER ({_window(node, scope)})"
        elif isinstance(node, exp.Filter):
            modifiers["only_where"] = condition(node.expression.this, rows)
        elif isinstance(node, exp.IgnoreNulls | exp.RespectNulls):
            modifiers["ignore_nulls"] = isinstance(node, exp.IgnoreNulls)
        else:
            raise UnsupportedSql(f"`{text_of(node)}`")
        node = node.this
    name, arguments = node.name.lower(), node.expressions
    if arguments and isinstance(arguments[0], exp.Distinct):
        modifiers["distinct"], arguments = True, [*arguments[0].expressions, *arguments[1:]]
    function = rule_for(name)
    groups_rows = function.is_aggregate and "over" not in modifiers
    return function.apply(Call(name, arguments, rows if groups_rows else scope, translate, **modifiers))


def _window(node: exp.Window, scope: Scope) -> str:
    if node.alias:
        if node.alias.lower() not in scope.windows:
            raise SqlError(f"There is no window '{node.alias}'.")
        allow_only(node, "this", "alias", "over")
        return _window(scope.windows[node.alias.lower()], scope)
    allow_only(node, "this", "partition_by", "order", "spec", "over")
    clauses = []
    if keys := node.args.get("partition_by"):
        clauses.append(f"PARTITION BY {', '.join(translate(key, scope).sql for key in keys)}")
    if order := node.args.get("order"):
        items = (ordering(item, translate(item.this, scope).sql) for item in order.expressions)
        clauses.append(f"ORDER BY {', '.join(items)}")
    if frame := node.args.get("spec"):
        allow_only(frame, "kind", "start", "start_side", "end", "end_side")
        start, end = (_frame_bound(frame, edge, scope) for edge in ("start", "end"))
        clauses.append(f"{frame.args['kind']} BETWEEN {start} AND {end}")
    return " ".join(clauses)


def _frame_bound(frame: exp.WindowSpec, edge: str, scope: Scope) -> str:
    bound = frame.args.get(edge) or "CURRENT ROW"
    amount = bound if isinstance(bound, str) else translate(bound, scope).sql
    return f"{amount} {frame.args.get(f'{edge}_side') or ''}"
