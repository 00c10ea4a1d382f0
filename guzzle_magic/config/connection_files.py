"""Keeps an API caller's values out of the files that say where to connect, and with which credentials."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from guzzle_magic.config.documents import Section, Template
from guzzle_magic.config.model import KeyPath
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.validation import problem_at
from guzzle_magic.errors import ConfigError

_NAME = r"\0[\w-]+\0"
_ALLOWED = {
    ("database",): re.compile(rf"(?:[^\0]|{_NAME})*"),
    ("path",): re.compile(rf"(?:\w+://)?+/?[^/\0]+/(?:[^\0]|{_NAME})*"),
}
"""By key, its text with each of the caller's values between two NULs."""


def refuse_callers_values(document: Section, parameters: Parameters) -> None:
    """Otherwise `db_host=...` could send the file's password to a server of the caller's choosing."""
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
