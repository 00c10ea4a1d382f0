"""Reads Spark's `CREATE FUNCTION ... RETURN expression`, and replaces calls by their expressions.

Calls are found by their words, since the SQL may still hold `${...}` or a rule's `@`, and is then not fit to parse.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from guzzle_magic.errors import ConfigError, SqlError, counted, nearest
from guzzle_magic.sql.column_origins import STARTING_WITH_A_UNIT
from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.parsing import Node, parse

MOST_CHARACTERS = 1_000_000
_FLAGS = re.IGNORECASE | re.DOTALL
_REFERENCE = re.compile(r"\$\{[^{}]*\}")
_CREATE = re.compile(
    r"\s*CREATE\s+(?:OR\s+REPLACE\s+)?(?:TEMP(?:ORARY)?\s+)?FUNCTION\s+(?:IF\s+NOT\s+EXISTS\s+)?(`?)(\w+)\1\s*\(",
    _FLAGS,
)
_CHARACTERISTIC = r"LANGUAGE\s+SQL|(?:NOT\s+)?DETERMINISTIC|COMMENT\s*'+|CONTAINS\s+SQL|READS\s+SQL\s+DATA"
_RETURNS = re.compile(rf"\s*(?:RETURNS\s+(.+?)\s*)?(?:\b(?:{_CHARACTERISTIC})\s*)*\bRETURN\b", _FLAGS)
_PARAMETER = re.compile(r"\s*(`?)(\w+)\1\s+(\S.*?)(?:\s+DEFAULT\s+(.+?))?(?:\s+COMMENT\s*'+)?\s*", _FLAGS)
_CALL = re.compile(r"(?<![\w.`])(`?)(\w+)\1\s*\(")
# A table, a common table expression or an alias, before a list of its columns.
_BEFORE_A_TABLE = re.compile(r"(?:\b(?:INTO|TABLE|VIEW|OVERWRITE|EXISTS|AS)|\))\s*\Z", _FLAGS)
_AFTER_A_TABLE = re.compile(r"\s*AS\s*\(\s*(?:SELECT|WITH|VALUES|\()", _FLAGS)
_NAMED_ARGUMENT = re.compile(r"\s*`?(\w+)`?\s*=>")
_RANDOM = re.compile(r"\b(?:randn?|random|randstr|uniform|uuid|shuffle|monotonically_increasing_id)\s*\(", _FLAGS)

Span = tuple[int, int]


@dataclass(frozen=True)
class FunctionParameter:
    type: str
    default: str | None


@dataclass(frozen=True)
class Definition:
    parameters: Mapping[str, FunctionParameter]
    returns: str | None
    pieces: Sequence[str]
    """The expression: SQL at the even places, and a parameter's name at the odd ones."""


@dataclass(frozen=True)
class SqlFunction:
    name: str
    """In lower case. Empty if the statement creates no function."""
    where: str
    statement: str

    @cached_property
    def definition(self) -> Definition:
        """Parsed when it is first called, so that a mistake in one function stops only the jobs that use it."""
        try:
            return _definition(self.name, _on_one_line(self.statement))
        except SqlError as error:
            raise ConfigError(error.what, where=self.where, cure=error.cure) from error


def functions_in(script: str, file: str) -> Iterator[SqlFunction]:
    code = _masked(script)
    for statement in re.finditer(r"[^;\s][^;]*", code):
        created, line = _CREATE.match(statement[0]), code.count("\n", 0, statement.start()) + 1
        yield SqlFunction(created[2].lower() if created else "", f"{file}:{line}", script[slice(*statement.span())])


class Functions:
    def __init__(self, functions: Sequence[SqlFunction]) -> None:
        self.all = functions
        self._by_name: dict[str, list[SqlFunction]] = {}
        for function in functions:
            self._by_name.setdefault(function.name, []).append(function)

    def may_be_called_in(self, text: str) -> bool:
        return any(call[2].lower() in self._by_name for call in _CALL.finditer(text))

    def named(self, name: str) -> SqlFunction:
        function, *others = self._by_name[name]
        if name and others:
            raise ConfigError(f"{others[0].where} also defines {name}.", where=function.where, cure="Keep one.")
        return function

    def check(self, function: SqlFunction) -> None:
        """Raises for a mistake in the function, or in its calls of others."""
        arguments = ", ".join("NULL" for _ in function.definition.parameters)
        self.inline(f"{function.name}({arguments})")

    def inline(self, sql: str, callers: tuple[str, ...] = ()) -> str:
        code, parts, position = _masked(sql), [], 0
        for call in _CALL.finditer(code):
            name, start = call[2].lower(), call.start()
            if name not in self._by_name or start < position:
                continue
            spans, end = _items(code, call.end())
            if _BEFORE_A_TABLE.search(code, max(0, start - 200), start) or _AFTER_A_TABLE.match(code, end):
                continue
            if name in callers:
                raise ConfigError(f"The function {name} calls itself.", where=self.named(name).where)
            arguments = [self.inline(sql[slice(*span)], callers) for span in spans]
            parts += [sql[position:start], self._expression(self.named(name), arguments, (*callers, name))]
            position = end
        return "".join(parts) + sql[position:]

    def _expression(self, function: SqlFunction, arguments: Sequence[str], callers: tuple[str, ...]) -> str:
        """As on Spark, arguments and the result are cast to their declared types."""
        definition, values = function.definition, _bound(function, arguments)
        # Placeholders keep the calls that the arguments held from being taken for this function's own.
        body = "".join(f"\0{piece}\0" if place % 2 else piece for place, piece in enumerate(definition.pieces))
        pieces = self.inline(body, callers)
        for name, value in values.items():
            if pieces.count(f"\0{name}\0") > 1 and _RANDOM.search(_masked(value)):
                what = f"{function.name} uses '{name}' more than once, and would get another random value each time."
                raise SqlError(what, cure="Select the value in a subquery, and pass its column.")
        for name, parameter in definition.parameters.items():
            value = values[name] if name in values else self.inline(str(parameter.default), callers)
            values[name] = f"CAST(({value}) AS {parameter.type})"
        expression = re.sub(r"\0(\w+)\0", lambda found: values[found[1]], pieces)
        if len(expression) > MOST_CHARACTERS:
            raise SqlError(f"A call of {function.name} expands to more than {MOST_CHARACTERS:,} characters.")
        return f"CAST(({expression}) AS {definition.returns})" if definition.returns else f"({expression})"


def _bound(function: SqlFunction, arguments: Sequence[str]) -> dict[str, str]:
    parameters, values = function.definition.parameters, {}
    if len(arguments) > len(parameters):
        raise SqlError(f"{function.name} takes {counted(len(parameters), 'argument')}, not {len(arguments)}.")
    for name, argument in zip(parameters, arguments, strict=False):
        if named := _NAMED_ARGUMENT.match(_masked(argument)):
            name, argument = named[1].lower(), argument[named.end() :]
        if name not in parameters:
            raise SqlError(f"{function.name} has no parameter '{name}'.", cure=nearest(name, parameters))
        if name in values:
            raise SqlError(f"{function.name} is given '{name}' twice.")
        values[name] = argument
    for name, parameter in parameters.items():
        if name not in values and parameter.default is None:
            raise SqlError(f"{function.name} needs a value for '{name}'.")
    return values


def _definition(name: str, statement: str) -> Definition:
    code, form = _masked(statement), "Write CREATE FUNCTION name(x TYPE, ...) RETURNS TYPE RETURN expression."
    if (created := _CREATE.match(code)) is None:
        raise SqlError("This statement creates no function, or gives it a name with a database.", cure=form)
    spans, end = _items(code, created.end(), opening="(<", closing=")>")
    parameters = {}
    for span in spans:
        if (found := _PARAMETER.fullmatch(code, *span)) is None:
            raise SqlError(f"The parameter '{statement[slice(*span)].strip()}' needs a name and a type.", cure=form)
        parameters[found[2].lower()] = FunctionParameter(found[3], statement[slice(*found.span(4))] or None)
    if (returns := _RETURNS.match(code, end)) is None or re.match(r"TABLE\b", returns[1] or "", _FLAGS):
        raise SqlError(f"{name} must RETURN one value.", cure=form)
    for type_ in filter(None, [returns[1], *(parameter.type for parameter in parameters.values())]):
        try:
            parse(f"SELECT CAST(NULL AS {type_})")
        except SqlError as error:
            raise SqlError(f"'{type_}' is not a data type.") from error
    return Definition(parameters, returns[1], _pieces(name, statement[returns.end() :].strip(), parameters))


def _pieces(function: str, body: str, parameters: Mapping[str, FunctionParameter]) -> list[str]:
    lead = "SELECT ("
    tree = parse(f"{lead}{_REFERENCE.sub(lambda reference: '1' * len(reference[0]), body)})").expressions[0]
    if tree.find(exp.Query):
        raise SqlError(f"{function} holds a query, which cannot be inlined.", cure="Make it a view, and join that.")
    cuts = []
    for identifier in tree.find_all(exp.Identifier):
        name, parent = identifier.name.lower(), identifier.parent
        if _is_lambda_variable(identifier):
            # Renamed, so that it cannot hide a column that an argument names.
            cuts.append((identifier, identifier, f"`{function}_{name}_`", False))
        elif isinstance(parent, exp.Column) and parent.parts[0] is identifier and not _is_unit(parent):
            last = parent.parts[1] if name == function and name not in parameters and parent.parts[1:] else identifier
            if last.name.lower() not in parameters:
                raise SqlError(f"{function} has no parameter '{last.name}'.", cure=nearest(last.name, parameters))
            cuts.append((identifier, last, last.name.lower(), True))
    pieces, position = [""], 0
    for first, last, text, is_parameter in sorted(cuts, key=lambda cut: cut[0].meta["start"]):
        pieces[-1] += body[position : first.meta["start"] - len(lead)] + ("" if is_parameter else text)
        pieces += [text, ""] if is_parameter else []
        position = last.meta["end"] + 1 - len(lead)
    pieces[-1] += body[position:]
    return pieces


def _is_lambda_variable(identifier: exp.Identifier) -> bool:
    node: Node = identifier
    if isinstance(parent := node.parent, exp.Column) and parent.parts[0] is not node:
        return False
    if isinstance(parent, exp.ColumnDef) or (isinstance(parent, exp.Dot) and parent.expression is node):
        return False
    while enclosing := node.find_ancestor(exp.Lambda):
        if any(variable.name.lower() == identifier.name.lower() for variable in enclosing.expressions):
            return True
        node = enclosing
    return False


def _is_unit(column: exp.Column) -> bool:
    """As DAY is in `dateadd(DAY, 1, d)`."""
    call = column.parent
    takes_unit = isinstance(call, exp.Anonymous) and call.name.lower() in STARTING_WITH_A_UNIT
    return takes_unit and call is not None and len(call.expressions) == 3 and call.expressions[0] is column


def _items(code: str, start: int, opening: str = "(", closing: str = ")") -> tuple[list[Span], int]:
    """The items of the list whose bracket has just been opened, and the position after its end."""
    spans, depth = [], 0
    for mark in re.compile(f"[,{opening}{closing}]").finditer(code, start):
        if depth == 0 and mark[0] in ",)":
            spans.append((start, mark.start()))
            start = mark.end()
            if mark[0] == ")":
                return (spans if spans[1:] or code[slice(*spans[0])].strip() else []), start
        else:
            depth += (mark[0] in opening) - (mark[0] in closing)
    raise SqlError("A bracket is never closed.")


def _masked(sql: str) -> str:
    """The text with comments blanked, and with no sign left in literals and references. Positions stay the same."""

    def masked(kind: str, text: str) -> str:
        if kind == "code":
            return _REFERENCE.sub(lambda reference: "1" * len(reference[0]), text)
        if kind == "identifier":
            return re.sub(r"[^\w`\n]", "_", text)
        return re.sub(r".", " " if kind == "comment" else "'", text)

    return "".join(masked(kind, text) for kind, text in regions(sql))


def _on_one_line(sql: str) -> str:
    """Without comments and line breaks, so that the lines of the calling SQL keep their numbers."""
    parts = ((kind, " " if kind == "comment" else text) for kind, text in regions(sql))
    return "".join(text.replace("\n", " ") if kind == "code" else text for kind, text in parts)
