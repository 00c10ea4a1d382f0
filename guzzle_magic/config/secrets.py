"""Resolves `${env:NAME}` and `${secret:scope/key}`, and recognises a secret that is written out instead."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

from guzzle_magic.errors import ConfigError
from guzzle_magic.redaction import MASK, conceal, redact
from guzzle_magic.sql.quoting import escape

PREFIXES = ("env:", "secret:")

_SECRET_WORD = (
    r"(?:password|passwd|pwd|secret|token|credentials?|authorization|(?:api|access|account|private)[._-]?key)"
)
_SECRET_KEY = re.compile(rf"(?i)(?:^|[._-]|(?<=[a-z])(?-i:(?=[A-Z]))){_SECRET_WORD}(?:$|\.|[._-]?key$)")
_SECRET_IN_TEXT = re.compile(
    rf"""(://[^/\s:@]*: | oracle:\w+:[^/\s:@]+/) ([^\s/]+) (?=@)
       | ([;?&]\s*\w*(?:{_SECRET_WORD}|sig)=) (\{{[^}}]*\}} | [^;&\s]+)""",
    re.IGNORECASE | re.VERBOSE,
)


def reveal(reference: str) -> str:
    kind, _, name = reference.partition(":")
    value = os.environ.get(name) if kind == "env" else _from_scope(name)
    if value is None:
        raise ConfigError(f"The environment variable {name} is not set.", cure="Set it, then run again.")
    return concealed(value)


def concealed(secret: str) -> str:
    """The same text, which from now on is masked in all that this process shows or stores."""
    conceal(secret)
    conceal(escape(secret))
    return secret


@lru_cache(maxsize=1024)
def is_secret_key(key: str) -> bool:
    return bool(_SECRET_KEY.search(key))


def replacing_secrets(value: Any, replace: Callable[[str], str]) -> Any:
    """Finds them under keys such as `password`, and inside URLs and connection strings."""

    def unless_reference(secret: str) -> str:
        return secret if not secret or ("${" in secret and secret.endswith("}")) else replace(secret)

    def change(key: str, text: str) -> str:
        if is_secret_key(key):
            return unless_reference(text)
        if "@" not in text and "=" not in text:  # A run's findings may hold thousands of texts.
            return text
        return _SECRET_IN_TEXT.sub(lambda m: (m[1] or m[3]) + unless_reference(m[2] or m[4]), text)

    return changing_texts(value, change)


def masked(value: Any) -> Any:
    return replacing_secrets(value, lambda _: MASK)


def shown_url(url: str) -> str:
    """Without a password, or the query, where services put signatures and tokens."""
    return redact(masked(url.partition("?")[0]))


def secrets_in(value: Any) -> list[str]:
    found: list[str] = []

    def note(secret: str) -> str:
        found.append(secret)
        return secret

    replacing_secrets(value, note)
    return found


def without(secrets: Collection[str], text: str) -> str:
    """Masks each where it stands as a whole word, so that a short one garbles nothing else."""
    choices = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{choices})(?!\w)", MASK, text) if secrets else text


def changing_texts(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """`change` is given each text in the value, after its key."""
    if isinstance(value, dict):
        return {name: changing_texts(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [changing_texts(item, change, key) for item in value]
    return value and change(key, str(value)) if isinstance(value, str) else value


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
