"""Parameter values, and the small expression language inside `${...}`. No code is ever run."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from guzzle_magic.config import secrets
from guzzle_magic.config.documents import Template
from guzzle_magic.config.secrets import REFERENCE as REFERENCE
from guzzle_magic.errors import ConfigError, UsageError, nearest

DATE_FORMAT = "%Y-%m-%d %H:%M:%S"


@dataclass(frozen=True)
class ParameterValue:
    text: str
    is_trusted: bool = True
    """False where any part came from the caller rather than from a file."""


@dataclass(frozen=True)
class Layer:
    """One source of parameter values, such as the arguments or the environment."""

    name: str
    values: Mapping[str, str]
    is_trusted: bool = True
    used: set[str] = field(default_factory=set, compare=False, repr=False)
    """Collects the name of each value that is looked up."""


def job_layer(name: str, run_id: int = 0) -> Layer:
    return Layer("", {"job_config_name": name, "job_instance_id": str(run_id)})


@dataclass(frozen=True)
class Parameters:
    layers: Sequence[Layer]
    """In order of precedence, highest first."""
    database_of: Callable[[str], str] | None = None

    def get(self, name: str) -> str | None:
        return self._look_up(name).text if self._layer_of(name) else None

    def is_trusted(self, name: str) -> bool:
        return self._look_up(name).is_trusted

    def unresolved(self) -> dict[str, str]:
        """Every value as it was given, so with secrets still as references."""
        return {name: value.text for name, value in self.as_given().items()}

    def as_given(self) -> dict[str, ParameterValue]:
        """The unresolved values, each with the trust of its own layer."""
        given = ((layer, name, value) for layer in reversed(self.layers) for name, value in layer.values.items())
        return {name: ParameterValue(str(value), layer.is_trusted) for layer, name, value in given}

    def substitute(self, template: str, fit: Callable[[str, ParameterValue], str] = lambda _, value: value.text) -> str:
        """Replaces each reference by its value, which `fit` may escape or refuse."""

        def value_of(match: re.Match[str]) -> str:
            if match[1] is None:
                return "$" if match[0] == "\\$" else match[0]
            return fit(match[1], self._evaluate(match[1].strip()))

        return REFERENCE.sub(value_of, template)

    def _layer_of(self, name: str) -> Layer | None:
        return next((layer for layer in self.layers if name in layer.values), None)

    def _evaluate(self, expression: str) -> ParameterValue:
        if expression.startswith(secrets.PREFIXES):
            return ParameterValue(secrets.reveal(expression))
        if re.fullmatch(r"[\w.-]+", expression):
            return self._look_up(expression)
        # Groovy's inclusive range a..b is parsed as a slice.
        as_python = re.sub(r"\[\s*(-?\d+)\s*\.\.\s*(-?\d+)\s*\]", r"[\1:\2]", expression)
        try:
            return self._compute(ast.parse(as_python, mode="eval").body)
        except (SyntaxError, ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
            raise ConfigError(
                f"${{{expression}}} cannot be worked out.",
                cure="Use names, name[0..3] within the value's length, +, 'text', "
                "date_add(date, days) and date_format(date, 'yyyyMMdd').",
            ) from error

    def _compute(self, node: ast.expr) -> ParameterValue:
        match node:
            case ast.Name() | ast.Attribute():
                return self._look_up(ast.unparse(node))
            case ast.Constant() | ast.UnaryOp():
                return ParameterValue(str(ast.literal_eval(node)))
            case ast.BinOp(left, ast.Add(), right):
                return self._combine(lambda a, b: a + b, left, right)
            case ast.Subscript(value, ast.Slice(ast.expr() as first, ast.expr() as last, None)):
                return self._combine(_inclusive_slice, value, first, last)
            case ast.Subscript(value, index):
                return self._combine(_inclusive_slice, value, index, index)
            case ast.Call(ast.Name("date_add"), arguments, []):
                return self._combine(_add_days, *arguments)
            case ast.Call(ast.Name("date_format"), arguments, []):
                return self._combine(_format_date, *arguments)
        raise ValueError(node)

    def _combine(self, function: Callable[..., str], *nodes: ast.expr) -> ParameterValue:
        values = [self._compute(node) for node in nodes]
        return ParameterValue(function(*(value.text for value in values)), all(value.is_trusted for value in values))

    def _look_up(self, name: str) -> ParameterValue:
        if name.startswith("endpoint.") and self.database_of:
            return ParameterValue(self.database_of(name.removeprefix("endpoint.")))
        if (layer := self._layer_of(name)) is None:
            raise self._missing(name)
        layer.used.add(name)
        value = layer.values[name]
        if not isinstance(value, Template):
            return ParameterValue(value, layer.is_trusted)
        # A file's value may refer to other parameters, or to a weaker value of its own name.
        others = {key: text for key, text in layer.values.items() if key != name}
        layers = [replace(x, values=others) if x is layer else x for x in self.layers]
        parts: list[ParameterValue] = []

        def note(_: str, part: ParameterValue) -> str:
            parts.append(part)
            return part.text

        text = replace(self, layers=layers).substitute(value, note)
        return ParameterValue(text, all(part.is_trusted for part in parts))

    def _missing(self, name: str) -> ConfigError:
        known = (known for layer in self.layers for known in layer.values)
        return ConfigError(
            f"Parameter '{name}' has no value. Looked in: {', '.join(x.name for x in self.layers if x.name)}.",
            cure=nearest(name, known, otherwise=f"Pass {name}=VALUE."),
        )


def parse_date(text: str, name: str = "business_date", *, takes_offset: bool = False) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or (moment.tzinfo and not takes_offset):
        raise UsageError(f"{name} is '{text}'.", cure="Write it as 2024-03-01 or 2024-03-01 00:00:00.")
    return moment.replace(microsecond=0)


def _inclusive_slice(text: str, first: str, last: str) -> str:
    start, end = (range(len(text))[int(bound)] for bound in (first, last))
    return text[start : end + 1]


def _add_days(text: str, days: str) -> str:
    return (datetime.fromisoformat(text) + timedelta(days=int(days))).strftime(DATE_FORMAT)


def _format_date(text: str, pattern: str) -> str:
    from guzzle_magic.sql.date_patterns import split_pattern, strftime_format

    return datetime.fromisoformat(text).strftime(strftime_format(split_pattern(pattern)))
