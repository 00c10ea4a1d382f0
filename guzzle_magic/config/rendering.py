"""Substitutes parameters into text, paths, URLs and SQL, escaped so that a value cannot inject anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Literal
from urllib.parse import quote

from guzzle_magic.config.documents import Template
from guzzle_magic.config.parameters import Parameters, ParameterValue
from guzzle_magic.errors import ConfigError
from guzzle_magic.secret_masking import conceal, redact
from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.quoting import escape

Renderer = Callable[[str, Parameters], str]
Dialect = Literal["spark", "standard", "backslash"]
"""How SQL writes its string literals. In the last, as in MySQL, a backslash escapes and quotes are doubled."""

_DATE = re.compile(r"\d{4}-\d\d-\d\d\b")
_NUMBER_OR_NAME = re.compile(r"-?\d+(\.\d+)?|\w+(\.\w+)*")


class EndpointTemplate(Template):
    """Text in an endpoint's section. If it is SQL, it is in that endpoint's dialect."""

    dialect: Dialect


def render_text(template: str, parameters: Parameters) -> str:
    return parameters.substitute(template)


def render_url(template: str, parameters: Parameters) -> str:
    """A user or a password may hold any character, so values are percent-encoded there."""

    def encoded(_: str, value: ParameterValue) -> str:
        text = quote(value.text, safe="")
        if redact(value.text) != value.text:
            conceal(text)
        return text

    if (parts := re.fullmatch(r"(.*?://)(.*)(@.*)", template)) is None:
        return parameters.substitute(template)
    return parameters.substitute(parts[1]) + parameters.substitute(parts[2], encoded) + parameters.substitute(parts[3])


def render_path(template: str, parameters: Parameters) -> str:
    given: list[str] = []

    def fit(reference: str, value: ParameterValue) -> str:
        if not value.is_trusted:
            given.append(reference)
        return value.text

    path = parameters.substitute(template, fit)
    without_callers = parameters.substitute(template, lambda _, value: value.text if value.is_trusted else "x")
    if given and _ways_out(path) != _ways_out(without_callers):
        raise ConfigError(
            f"Parameter '{given[0]}' leads the path '{path}' out of its folder.",
            cure="Pass a plain name, without '..' or a leading '/'.",
        )
    return path


def _ways_out(path: str) -> tuple[int, bool]:
    return re.split(r"[/\\]", path).count(".."), bool(re.match(r"[/\\~]|\w+:", path))


def render_sql(template: str, parameters: Parameters, dialect: Dialect = "spark") -> str:
    dialect = template.dialect if isinstance(template, EndpointTemplate) else dialect
    return "".join(
        text if kind == "comment" else parameters.substitute(text, partial(_fit_sql, kind))
        for kind, text in (regions(template) if dialect == "spark" else _database_regions(template, dialect))
    )


def _database_regions(sql: str, dialect: Dialect) -> Iterator[tuple[str, str]]:
    reference = r"\$\{[^{}]*\}"
    prefix = "" if dialect == "backslash" else r"\b[eE]"
    pattern = rf"""(?P<escape_string>{prefix}'(?:{reference}|[^'\\]|\\.|'')*+')
                 | (?P<standard_string>'(?:{reference}|[^'])*+')
                 | (?P<quoted_name>"[^"]*"|`[^`]*`)
                 | (?P<comment>--[^\n]*|/\*.*?\*/)
                 | (?P<body>(?P<tag>\$\w*\$).*?(?P=tag))
                 | (?P<code>{reference}|\\\$|.)"""
    found = re.finditer(pattern, sql, re.VERBOSE | re.DOTALL)
    for kind, matches in groupby(found, lambda match: str(match.lastgroup)):
        yield kind, "".join(match[0] for match in matches)


def _fit_sql(region: str, reference: str, value: ParameterValue) -> str:
    if region in ("standard_string", "escape_string"):
        escaped = value.text.replace("\\", "\\\\" if region == "escape_string" else "\\").replace("'", "''")
        if redact(value.text) != value.text:
            conceal(escaped)
        return escaped
    if region == "quoted_name" and not re.search(r'["`\\]', value.text):
        return value.text
    if region == "string":
        return escape(value.text)
    if region == "identifier":
        return value.text.replace("`", "``")
    if region == "raw_string" and not re.search(r"""['"]|\$\{""", value.text):
        return value.text
    if region == "code" and _DATE.match(value.text):
        raise ConfigError(
            f"'{reference}' gives a date, which SQL would take for a subtraction.",
            cure=f"Put it in quotes: '${{{reference}}}'.",
        )
    if region in ("code", "body") and (value.is_trusted or _NUMBER_OR_NAME.fullmatch(value.text)):
        # The space keeps `1-${n}` from turning into a comment.
        return f" {value.text}" if value.text.startswith("-") else value.text
    raise ConfigError(
        f"Parameter '{reference}' is written into SQL as it is, so it must be a number or a name.",
        cure=f"For text, put it in quotes: '${{{reference}}}'. SQL fragments belong in configuration files.",
    )
