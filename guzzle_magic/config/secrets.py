"""Resolves `${env:NAME}` and `${secret:scope/key}`."""

from __future__ import annotations

import os
import re

from guzzle_magic.errors import ConfigError
from guzzle_magic.redaction import conceal
from guzzle_magic.sql.quoting import escape

PREFIXES = ("env:", "secret:")


def reveal(reference: str) -> str:
    kind, _, name = reference.partition(":")
    value = os.environ.get(name) if kind == "env" else _from_scope(name)
    if value is None:
        raise ConfigError(f"The environment variable {name} is not set.", cure="Set it, then run again.")
    conceal(value)
    conceal(escape(value))
    return value


def _from_scope(name: str) -> str:
    scope, _, key = name.partition("/")
    if not scope or not key:
        raise ConfigError(f"'secret:{name}' is incomplete.", cure="Write ${secret:scope/key}.")
    variable = re.sub(r"\W", "_", f"GUZZLE_SECRET_{scope}_{key}").upper()
    if variable in os.environ:
        return os.environ[variable]
    cure = f"Set {variable}, or point DATABRICKS_HOST at a workspace that holds it."
    workspace_settings = ("DATABRICKS_RUNTIME_VERSION", "DATABRICKS_HOST", "DATABRICKS_CONFIG_PROFILE")
    if not any(setting in os.environ for setting in workspace_settings):
        raise ConfigError(f"The secret {name} has no value.", cure=cure)
    from databricks.sdk import WorkspaceClient

    try:
        return str(WorkspaceClient().dbutils.secrets.get(scope, key))
    except Exception as error:  # The SDK and the notebook's dbutils share no base class.
        raise ConfigError(f"The secret {name} cannot be read: {error}", cure=cure) from None
