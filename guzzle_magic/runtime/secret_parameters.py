"""Keeps parameters from leaking credentials: masks the secret ones, and limits what an API caller may set."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from guzzle_magic.config.documents import Section, Template, parse_document
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import KeyPath
from guzzle_magic.config.parameters import Layer, Parameters
from guzzle_magic.config.secret_fields import SecretSearch, secrets_in
from guzzle_magic.config.secrets import concealed, is_written_out
from guzzle_magic.config.validation import problem_at
from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.plugins.registry import DATASTORES, technology_of

_NEVER_SECRET = {"environment", "business_date", "job_config_name", "job_instance_id"}


def conceal_secret_parameters(home: Home, layers: Sequence[Layer]) -> None:
    """Masks the parameters that a connection uses as its secrets, before a run records or shows anything."""
    for layer in (layer for layer in layers if layer.is_trusted):
        for secret in secrets_in(dict(layer.values)):
            concealed(secret)
    # Not an API caller's values: the caller could then have any word masked for everyone.
    values = [pair for layer in layers if layer.is_trusted or not home.is_served for pair in layer.values.items()]
    if not (values := [(name, value) for name, value in values if name not in _NEVER_SECRET]):
        return
    used: set[str] = set()
    for folder in (Folder.PHYSICAL_ENDPOINT, Folder.COMPUTE):
        for path in (home.root / folder.value).glob("*.y*ml"):
            with suppress(GuzzleError, OSError):  # A run that needs the file says what is wrong with it.
                used |= _used_as_secrets(path.read_text("utf-8-sig", "replace"))
    for name, value in values:
        if name in used and is_written_out(str(value)):
            concealed(str(value))


@lru_cache(maxsize=1024)
def _used_as_secrets(text: str) -> frozenset[str]:
    values = parse_document(text, "") if "${" in text else {}
    model = DATASTORES.load(technology_of(values)) if "technology" in values else None
    return frozenset(SecretSearch(model, is_cautious=False).parameters_used(values))


_NAME = r"\0[\w-]+\0"
_ALLOWED = {
    ("database",): re.compile(rf"(?:[^\0]|{_NAME})*"),
    ("path",): re.compile(rf"(?:\w+://)?+/?[^/\0]+/(?:[^\0]|{_NAME})*"),
}
"""The keys that may hold a caller's values, and in what form. NULs mark where each value starts and ends."""


def refuse_callers_values(document: Section, parameters: Parameters) -> None:
    """Refuses an API caller's values in an endpoint or compute: `db_host=...` could send its password elsewhere."""
    for key, template in _templates(document):
        marked = ""
        with suppress(ConfigError):  # Reading the file reports it, with its line.
            marked = parameters.substitute(template, lambda _, v: v.text if v.is_trusted else f"\0{v.text}\0")
        if "\0" in marked and not (key in _ALLOWED and _ALLOWED[key].fullmatch(marked)):
            raise problem_at(
                document,
                key,
                "A parameter from an API call cannot set this. In such a file it may only be a plain name,"
                " in `database` or below the first folder of `path`. Set it in the environment instead.",
            )


def _templates(value: Any, key: KeyPath = ()) -> Iterator[tuple[KeyPath, Template]]:
    if isinstance(value, Template):
        yield key, value
    elif not isinstance(value, str):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _templates(item, (*key, step))
