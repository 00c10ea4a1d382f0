"""How the runner notebooks read their parameters, on Databricks and under papermill."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from guzzle_magic.bundles.settings import parse_json_object
from guzzle_magic.errors import UsageError


def read_parameters(notebook: Mapping[str, Any], required: str, optional: str) -> SimpleNamespace:
    """Takes a notebook's `globals()`, and names separated by spaces. A blank parameter is None.

    Where there is `dbutils`, each variable is the default of a widget, which a job may set.
    """
    values = {name: notebook.get(name) for name in (*required.split(), *optional.split())}
    if dbutils := notebook.get("dbutils"):
        for name, default in values.items():
            dbutils.widgets.text(name, str(default or ""))
        values = {name: dbutils.widgets.get(name) for name in values}
    texts = {
        name: value if isinstance(value, dict) else "" if value is None else str(value).strip()
        for name, value in values.items()
    }
    if missing := [name for name in required.split() if not texts[name]]:
        raise UsageError(f"The notebook needs the parameter {' and '.join(missing)}.", cure="Set it, and run again.")
    return SimpleNamespace(**{name: text or None for name, text in texts.items()})


def key_values(*parameters: str | Mapping[str, Any] | None) -> dict[str, Any]:
    """Joins parameters that are each a mapping, a JSON object, or words such as `region=EU note="two words"`."""
    joined: dict[str, Any] = {}
    for given in parameters:
        values = _parsed(given) if isinstance(given, str) else given or {}
        joined |= {key: value for key, value in values.items() if value is not None}
    return joined


def _parsed(text: str) -> dict[str, Any]:
    if text.startswith("{"):
        return parse_json_object(text, "the notebook's parameters")
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    try:
        return dict(word.split("=", 1) for word in words)
    except ValueError as error:
        raise UsageError(
            f"'{text}' is neither key=value words nor a JSON object.", cure="Quote values with spaces."
        ) from error
