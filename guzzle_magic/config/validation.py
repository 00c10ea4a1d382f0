"""Turns a document into its model, or into messages that name file, line and key."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from guzzle_magic.config.documents import FilePosition, Section, locate
from guzzle_magic.config.model import KeyPath, Mistakes, ReadContext, UnknownKey
from guzzle_magic.config.secret_fields import masked
from guzzle_magic.errors import ConfigError, ConfigErrors, GuzzleError, nearest
from guzzle_magic.secret_masking import redact

M = TypeVar("M", bound=BaseModel)


class NeedsParameters(ConfigError):
    """The file has no mistake so far, but its model cannot be built without parameter values."""


class MissingKey(str):
    """The message for a required key that was left out."""


class ProblemText(str):
    """An error's text as reports list it, with the parts that a form needs to show it beside a field."""

    file = key = message = ""
    is_missing_key = False


class KeyProblem(ConfigError):
    """A mistake at one key of a file."""

    def __init__(self, position: FilePosition, key: str, message: str) -> None:
        super().__init__(message, where=f"{position}: {key}" if key else str(position))
        self.text = text = ProblemText(self)
        text.file, text.key, text.message = position.file, redact(key), self.what
        text.is_missing_key = isinstance(message, MissingKey)


def problem_at(document: Section, path: KeyPath, message: str) -> KeyProblem:
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    return KeyProblem(locate(document, path), key, message)


def problem_texts(error: GuzzleError) -> list[ProblemText]:
    problems = getattr(error, "problems", [error])
    return [problem.text if isinstance(problem, KeyProblem) else ProblemText(problem) for problem in problems]


def validate(model: type[M], document: Section, reading: ReadContext) -> M:
    try:
        return model.model_validate(document, context=reading)
    except ValidationError as error:
        details = [d for d in error.errors() if reading.parameters or not _awaits_parameter(d)]
    if not details:
        raise NeedsParameters("The file needs parameter values.", where=document.place.file)
    found = sorted(explain(details), key=lambda mistake: locate(document, mistake[0]).line)
    raise ConfigErrors([problem_at(document, path, message) for path, message in found])


def explain(details: list[Any]) -> Iterator[tuple[KeyPath, str]]:
    """Pydantic's errors in the words of someone who edits YAML."""
    misspelt = {
        (*d["loc"][:-1], nearest(d["loc"][-1], d["input"].known)) for d in details if isinstance(d["input"], UnknownKey)
    }
    for detail in details:
        path, cause = detail["loc"], detail.get("ctx", {}).get("error")
        if isinstance(cause, Mistakes):
            yield from (((*path, *key), message) for key, message in cause.found)
        elif detail["type"] != "missing" or (*path[:-1], nearest(path[-1], path[-1:])) not in misspelt:
            yield path, str(cause) if cause else _message(detail)


def _message(detail: Mapping[str, Any]) -> str:
    kind, given = detail["type"], masked(detail["input"])
    if isinstance(given, UnknownKey):
        key, section = detail["loc"][-1], given.belongs_under
        return f"Unknown key '{key}'. {f'It belongs under `{section}`.' if section else nearest(key, given.known)}"
    if kind == "missing":
        return MissingKey("This key is required.")
    if kind in ("literal_error", "enum"):
        choices = re.findall("'(.*?)'", detail["msg"])
        return f"'{given}' is not allowed. {nearest(str(given), choices)}"
    expected = {
        "model_type": "a section of `key: value` lines",
        "dict_type": "a section of `key: value` lines",
        "tuple_type": "a list",
        "list_type": "a list",
        "string_type": "one value",
        "bool_parsing": "true or false",
        "int_parsing": "a whole number",
        "float_parsing": "a number",
    }.get(kind)
    found = "a section" if isinstance(given, dict) else "a list" if isinstance(given, list) else f"'{given}'"
    return f"Expected {expected}, found {found}." if expected else f"{detail['msg']}, found {found}."


def _awaits_parameter(detail: Mapping[str, Any]) -> bool:
    return isinstance(detail["input"], str) and "${" in detail["input"]
