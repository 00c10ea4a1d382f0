"""Resolves `${env:NAME}` and `${secret:scope/key}`, and tells them from a secret that is written out."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

from guzzle_magic.errors import ConfigError
from guzzle_magic.secret_masking import conceal
from guzzle_magic.sql.quoting import escape

PREFIXES = ("env:", "secret:")
REFERENCE = re.compile(r"\\[\\$]|\$\{([^{}]*)\}")
_WELL_FORMED = re.compile(r"env:[A-Za-z_][\w.-]*|secret:[\w.@-]+/[\w.@-]+", re.ASCII)


def reveal(reference: str) -> str:
    kind, _, name = reference.partition(":")
    if not (is_well_formed(reference) or is_set_here(reference)):
        # Not quoted, since it may be the secret itself.
        form = "${env:NAME}, with a variable's name" if kind == "env" else "${secret:scope/key}"
        raise ConfigError("A reference to a secret is incomplete or malformed.", cure=f"Write {form}.")
    if is_set_here(reference):
        return concealed(os.environ[_variable_of(reference)])
    if kind == "env":
        raise ConfigError(f"The environment variable {name} is not set.", cure="Set it, then run again.")
    return concealed(_from_workspace(name, _variable_of(reference)))


def is_well_formed(reference: str) -> bool:
    return bool(_WELL_FORMED.fullmatch(reference))


def is_set_here(reference: str) -> bool:
    """Whether this process's environment has its value."""
    return _variable_of(reference) in os.environ


def expressions_in(text: str) -> list[str]:
    """What stands inside each `${...}`."""
    return [match[1].strip() for match in REFERENCE.finditer(text) if match[1]]


def is_written_out(secret: str) -> bool:
    """False for text that refers to its secret, as `Bearer ${env:TOKEN}` does."""
    references = (each for each in expressions_in(secret) if not each.startswith(PREFIXES) or is_well_formed(each))
    return bool(secret) and not any(references)


def concealed(secret: str) -> str:
    """The same text, which from now on is masked in all that this process shows or stores."""
    for spelling in (secret, escape(secret), unquote(secret), repr(secret)[1:-1]):
        conceal(spelling)
    return secret


def _variable_of(reference: str) -> str:
    kind, _, name = reference.partition(":")
    return name if kind == "env" else re.sub(r"\W", "_", f"GUZZLE_SECRET_{name}").upper()


def _from_workspace(name: str, variable: str) -> str:
    cure = f"Set {variable}, or point DATABRICKS_HOST at a workspace that holds it."
    workspace_settings = ("DATABRICKS_RUNTIME_VERSION", "DATABRICKS_HOST", "DATABRICKS_CONFIG_PROFILE")
    if not any(setting in os.environ for setting in workspace_settings):
        raise ConfigError(f"The secret {name} has no value.", cure=cure)
    from databricks.sdk import WorkspaceClient

    try:
        return str(WorkspaceClient().dbutils.secrets.get(*name.split("/")))
    except Exception as error:  # The SDK and the notebook's dbutils share no base class.
        raise ConfigError(f"The secret {name} cannot be read: {error}", cure=cure) from error
