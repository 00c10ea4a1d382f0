"""A rule for each kind of expression node."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.arithmetic import calculate
from guzzle_magic.engines.embedded.translator.casts import cast, compare, implicit, unify
from guzzle_magic.engines.embedded.translator.functions import SqlCall, rule_for
from guzzle_magic.engines.embedded.translator.intervals import interval_literal
from guzzle_magic.engines.embedded.translator.scopes import NameScope, allow_only, member
from guzzle_magic.engines.embedded.translator.subqueries import columns_of, in_subquery, refuse_outer_columns
from guzzle_magic.engines.embedded.translator.values import Value, is_random, sortable, typed
from guzzle_magic.engines.embedded.translator.windows import window
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.parsing import Node, cast_type, text_of, type_of
from guzzle_magic.sql.types import BIGINT, BOOLEAN, DOUBLE, INT, STRING, VOID

RULES: dict[type[Node], Callable[[Any, NameScope], Value]] = {}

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
    exp.Overlay: ("overlay", "this", "expression", "from_", "for_"),
    exp.Neg: ("negative", "this"),
    exp.BitwiseAnd: ("&", "this", "expression"),
    exp.BitwiseOr: ("|", "this", "expression"),
    exp.BitwiseXor: ("^", "this", "expression"),
    exp.BitwiseNot: ("~", "this"),
    exp.BitwiseLeftShift: ("shiftleft", "this", "expression"),
    exp.BitwiseRightShift: ("shiftright", "this", "expression"),
    exp.StrPosition: ("locate", "substr", "this", "position"),
}
_TAKING_STARS = ("array", "coalesce", "concat", "concat_ws", "greatest", "hash", "least", "struct", "xxhash64")
_CALLED_WITHOUT_BRACKETS = ("current_time", "user")


def translate(node: Node, scope: NameScope) -> Value:
    if (translate_node := RULES.get(type(node))) is None:
        raise UnsupportedSql(f"`{text_of(node)}`")
    return translate_node(node, scope)


def condition(node: Node, scope: NameScope) -> str:
    """For WHERE, ON and WHEN, where DuckDB too skips the terms that cannot matter."""
    node = node.this if isinstance(node, exp.Paren) else node
    if isinstance(node, exp.And | exp.Or):
        return f"({f' {node.key.upper()} '.join(condition(term, scope) for term in node.flatten(unnest=False))})"
    return _truth(node, scope)


def rule(*kinds: type[Node]) -> Callable[[Callable[[Any, NameScope], Value]], Callable[[Any, NameScope], Value]]:
    def register(function: Callable[[Any, NameScope], Value]) -> Callable[[Any, NameScope], Value]:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


@rule(exp.Literal, exp.RawString)
def _literal(node: Node, scope: NameScope) -> Value:
    return number_in(node) or Value(string(node.name), STRING, node.name)


@rule(exp.HexString)
def _bytes(node: exp.HexString, scope: NameScope) -> Value:
    return Value(f"unhex({string(node.name)})", types.BINARY)


@rule(exp.Null)
def _null(node: exp.Null, scope: NameScope) -> Value:
    return Value("NULL", VOID)


@rule(exp.Boolean)
def _boolean(node: exp.Boolean, scope: NameScope) -> Value:
    return Value(str(node.this).lower(), BOOLEAN, node.this)


@rule(exp.Interval)
def _interval(node: exp.Interval, scope: NameScope) -> Value:
    if not isinstance(node.this, exp.Var):
        raise UnsupportedSql(f"`{text_of(node)}`")
    return interval_literal(node.name)


@rule(exp.Column)
def _column(node: exp.Column, scope: NameScope) -> Value:
    if node.is_star:
        raise UnsupportedSql("`*` as an argument")
    parts = [part.name for part in node.parts]
    if len(parts) == 1 and parts[0].lower() in _CALLED_WITHOUT_BRACKETS and scope.look_up(parts) is None:
        return _apply(parts[0].lower(), [], scope)
    return scope.resolve(parts)


@rule(exp.Identifier)
def _lambda_variable(node: exp.Identifier, scope: NameScope) -> Value:
    return scope.resolve([node.name])


@rule(exp.Dot)
def _dot(node: exp.Dot, scope: NameScope) -> Value:
    if not isinstance(node.expression, exp.Identifier):
        raise UnsupportedSql(f"`{text_of(node)}`")
    return member(translate(node.this, scope), node.name)


@rule(exp.Bracket)
def _subscript(node: exp.Bracket, scope: NameScope) -> Value:
    return _apply("[]", [node.this, *node.expressions], scope)


@rule(exp.Tuple)
def _row(node: exp.Tuple, scope: NameScope) -> Value:
    return _apply("struct", node.expressions, scope)


@rule(exp.Paren)
def _brackets(node: exp.Paren, scope: NameScope) -> Value:
    return translate(node.this, scope)


@rule(exp.Cast, exp.TryCast)
def _cast(node: exp.Cast, scope: NameScope) -> Value:
    allow_only(node, "this", "to", "safe", "requires_string")
    if number := number_in(node):
        return number
    value, target, or_null = translate(node.this, scope), cast_type(node.to), isinstance(node, exp.TryCast)
    if value.type == types.VARIANT:
        arguments = [node.this, exp.Literal.string("$"), exp.Literal.string(str(target))]
        return _apply("try_variant_get" if or_null else "variant_get", arguments, scope)
    if target == types.VARIANT:
        return _apply("cast-to-variant", [node.this], scope)
    return replace(cast(value, target, or_null=or_null), constant=None)


@rule(*_ARITHMETIC)
def _arithmetic(node: exp.Binary, scope: NameScope) -> Value:
    operator, right = _ARITHMETIC[type(node)], node.expression
    if operator in ("+", "-") and isinstance(right, exp.Anonymous) and right.name.lower() == "make_interval":
        return _apply(f"{operator}make_interval", [node.this, *right.expressions], scope)
    return calculate(operator, translate(node.this, scope), translate(right, scope))


@rule(*_COMPARISONS)
def _comparison(node: exp.Binary, scope: NameScope) -> Value:
    return compare(_COMPARISONS[type(node)], translate(node.this, scope), translate(node.expression, scope))


@rule(exp.And, exp.Or)
def _logic(node: exp.Connector, scope: NameScope) -> Value:
    terms = [_truth(term, scope) for term in node.flatten(unnest=False)]
    whole = f"({f' {node.key.upper()} '.join(terms)})"
    if not any("error(" in term for term in terms[1:]):
        return Value(whole, BOOLEAN)
    # Spark stops at the term that decides, so a later one does not get to fail.
    decided = str(isinstance(node, exp.Or)).lower()
    shortcuts = " ".join(f"WHEN {term} = {decided} THEN {decided}" for term in terms[:-1])
    return Value(f"CASE {shortcuts} ELSE {whole} END", BOOLEAN)


def _truth(node: Node, scope: NameScope) -> str:
    return implicit(translate(node, scope), BOOLEAN).sql


@rule(exp.Not)
def _not(node: exp.Not, scope: NameScope) -> Value:
    return Value(f"(NOT {_truth(node.this, scope)})", BOOLEAN)


@rule(exp.Is)
def _is(node: exp.Is, scope: NameScope) -> Value:
    allow_only(node, "this", "expression")
    value, expected = translate(node.this, scope), translate(node.expression, scope)
    if expected.type == VOID:
        return Value(f"({value.sql} IS NULL)", BOOLEAN)
    return compare("IS NOT DISTINCT FROM", implicit(value, BOOLEAN), expected)


@rule(exp.Between)
def _between(node: exp.Between, scope: NameScope) -> Value:
    allow_only(node, "this", "low", "high")
    parts = [node.args[part] for part in ("this", "low", "high")]
    value, low, high = (translate(part, scope) for part in parts)
    if is_random(value.sql):
        return _apply("between", parts, scope)
    # As plain comparisons, they let DuckDB skip files.
    return Value(f"({compare('>=', value, low).sql} AND {compare('<=', value, high).sql})", BOOLEAN)


@rule(exp.In)
def _in(node: exp.In, scope: NameScope) -> Value:
    allow_only(node, "this", "expressions", "query")
    if node.args.get("query"):
        return in_subquery(node, scope, translate)
    value = translate(node.this, scope)
    items = [translate(item, scope) for item in node.expressions]
    if value.type.kind == "struct":
        if any(item.type.kind != "struct" or _field_types(item) != _field_types(value) for item in items):
            raise UnsupportedSql("IN over rows of different types")
    else:
        value, *items = unify([value, *items])
    return Value(f"({sortable(value)} IN ({', '.join(map(sortable, items))}))", BOOLEAN)


def _field_types(value: Value) -> list[types.Type]:
    return [child.type for child in value.type.children]


@rule(exp.Subquery)
def _scalar_subquery(node: exp.Subquery, scope: NameScope) -> Value:
    rows, (item,) = columns_of(node, scope, 1)
    return Value(f"(SELECT {item.sql} FROM {rows})", item.type)


@rule(exp.Exists)
def _exists(node: exp.Exists, scope: NameScope) -> Value:
    return Value(f"(EXISTS ({scope.subquery(node.this, scope).sql}))", BOOLEAN)


@rule(exp.Like, exp.ILike, exp.Escape)
def _like(node: Node, scope: NameScope) -> Value:
    like, escape = (node.this, [node.expression]) if isinstance(node, exp.Escape) else (node, [])
    is_list = isinstance(like.expression, exp.Any | exp.All)
    patterns = [like.expression]
    if is_list:
        listed = like.expression.this
        patterns = listed.expressions if isinstance(listed, exp.Tuple) else [listed]
    negation = "NOT " if like.args.get("negate") else ""
    tests = (f"({negation}{_apply(like.key, [like.this, pattern, *escape], scope).sql})" for pattern in patterns)
    return Value(f"({(' OR ' if isinstance(like.expression, exp.Any) else ' AND ').join(tests)})", BOOLEAN)


@rule(exp.Case)
def _case(node: exp.Case, scope: NameScope) -> Value:
    if node.this:
        subject = translate(node.this, scope)
        tests = [compare("=", subject, translate(b.this, scope)).sql for b in node.args["ifs"]]
    else:
        tests = [condition(branch.this, scope) for branch in node.args["ifs"]]
    results = [translate(branch.args["true"], scope) for branch in node.args["ifs"]]
    *results, default = unify([*results, translate(node.args.get("default") or exp.Null(), scope)])
    branches = " ".join(f"WHEN {test} THEN {result.sql}" for test, result in zip(tests, results, strict=True))
    return Value(f"CASE {branches} ELSE {default.sql} END", default.type)


@rule(*_AS_FUNCTION)
def _special_syntax(node: Node, scope: NameScope) -> Value:
    if isinstance(node, exp.Neg) and (literal := number_in(node.this, "-")):
        return literal
    name, *parts = _AS_FUNCTION[type(node)]
    if not parts and scope.meanings(name):
        raise UnsupportedSql(f"{name} beside a column of that name")
    return _apply(name, [node.args[part] for part in parts if node.args.get(part)], scope)


@rule(exp.Trim)
def _trim(node: exp.Trim, scope: NameScope) -> Value:
    name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "trim")
    return _apply(name, [part for part in (node.expression, node.this) if part], scope)


def _apply(name: str, arguments: list[Node], scope: NameScope) -> Value:
    return rule_for(name).apply(SqlCall(name, arguments, scope, translate))


@rule(exp.Anonymous, exp.Window, exp.WithinGroup, exp.Filter, exp.IgnoreNulls, exp.RespectNulls)
def _function(node: Node, scope: NameScope) -> Value:
    """A call, with any OVER, FILTER, IGNORE NULLS and DISTINCT around or inside it."""
    modifiers: dict[str, Any] = {}
    rows = scope.ungrouped or scope
    while not isinstance(node, exp.Anonymous):
        if isinstance(node, exp.Window):
            modifiers["over"] = f" OVER ({window(node, scope, translate)})"
        elif isinstance(node, exp.WithinGroup):
            modifiers["within"] = node.expression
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
    if name in _TAKING_STARS:
        arguments = [column for argument in arguments for column in _without_star(argument, rows)]
    if modifiers.get("distinct") and "over" in modifiers:
        raise SqlError("A window function cannot take DISTINCT.")
    groups_rows = function.is_aggregate and "over" not in modifiers
    if groups_rows and not node.find_ancestor(exp.Lambda):
        refuse_outer_columns(node, rows)
    return function.apply(SqlCall(name, arguments, rows if groups_rows else scope, translate, **modifiers))


def _without_star(argument: Node, scope: NameScope) -> list[Node]:
    """The columns that an argument such as `*` or `orders.* EXCEPT (id)` stands for. Any other stands for itself."""
    star = argument.this if isinstance(argument, exp.Column) else argument
    if not isinstance(star, exp.Star):
        return [argument]
    allow_only(star, "except_")
    fields = scope.starred([part.name for part in argument.parts[:-1]] if isinstance(argument, exp.Column) else [])
    unwanted = {translate(column, scope) for column in star.args.get("except_") or ()}
    if not fields or not unwanted <= {field.value for field in fields}:
        raise UnsupportedSql(f"`{text_of(argument)}` as an argument")
    return [exp.column(f.name, f.table[-1] if f.table else None) for f in fields if f.value not in unwanted]


def number_in(node: Node, sign: str = "") -> Value | None:
    """The sign belongs to the literal, or the smallest integer of each type could not be written."""
    if isinstance(node, exp.Literal) and node.is_number:
        return _number(sign + node.name)
    # sqlglot gives 5L as a cast.
    if isinstance(node, exp.Cast) and re.fullmatch(r"\d+[LSY]", node.meta.get("text", "").upper()):
        return replace(typed(sign + node.this.name, type_of(node.to)), constant=int(sign + node.this.name))
    return None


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
