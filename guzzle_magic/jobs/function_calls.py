"""Inlines the home's SQL functions into a job's document, wherever its model has Spark SQL."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_origin

from guzzle_magic.config.documents import Section, Template
from guzzle_magic.config.home import Home
from guzzle_magic.config.model import KeyPath, Model, holds_sql, nested_types
from guzzle_magic.config.validation import problem_at
from guzzle_magic.engines.embedded.translator.functions import rule_for
from guzzle_magic.errors import ConfigError, SqlError, UnsupportedSql
from guzzle_magic.sql.functions import Functions, SqlFunction


def inline_functions(home: Home, model: type[Model], document: Section) -> None:
    """SQL that goes to a database is left alone, since a name there means the database's own function."""
    for path in list(_sql_paths(home, model, document, ())):
        parent: Any = document
        for key in path[:-1]:
            parent = parent[key]
        if home.functions.may_be_called_in(sql := parent[path[-1]]):
            try:
                sql = home.functions.inline(sql)
            except SqlError as error:
                raise problem_at(document, path, str(error)) from error
            parent[path[-1]] = Template(sql) if "$" in sql else sql


def check_function(functions: Functions, function: SqlFunction) -> None:
    try:
        functions.check(function)
    except SqlError as error:
        raise ConfigError(error.what, where=function.where, cure=error.cure) from error
    with suppress(UnsupportedSql):
        rule_for(function.name)
        raise ConfigError(f"{function.name} is one of Spark's functions.", where=function.where, cure="Rename yours.")


def _sql_paths(home: Home, model: type[Model], value: Any, path: KeyPath) -> Iterator[KeyPath]:
    if not isinstance(value, dict):
        if model.shorthand and holds_sql(model, model.shorthand):
            yield from _text_paths(value, path)
        return
    for name, field in model.model_fields.items():
        if (key := field.alias if field.alias and field.alias in value else name) not in value:
            continue
        if key == "properties" and "endpoint" in value and str(value["endpoint"]) not in home.delta_endpoints:
            continue
        if holds_sql(model, name):
            yield from _text_paths(value[key], (*path, key))
            continue
        parts = list(nested_types(field.annotation))
        for nested in (part for part in parts if isinstance(part, type) and issubclass(part, Model)):
            for item, place in _sections(value[key], (*path, key), {get_origin(part) for part in parts}):
                yield from _sql_paths(home, nested, item, place)


def _sections(value: Any, path: KeyPath, containers: set[Any]) -> list[tuple[Any, KeyPath]]:
    """A field's one section, or its several. A list may be written as a map, and a map as a list of maps."""
    if not containers & {tuple, dict} or isinstance(value, str):
        return [(value, path)]
    if isinstance(value, list) and dict in containers:
        return [pair for entry, place in _entries(value, path) for pair in _entries(entry, place)]
    return _entries(value, path)


def _entries(value: Any, path: KeyPath) -> list[tuple[Any, KeyPath]]:
    pairs = value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    return [(item, (*path, key)) for key, item in pairs]


def _text_paths(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(value, str):
        yield path
    for item, place in _entries(value, path):
        yield from _text_paths(item, place)
