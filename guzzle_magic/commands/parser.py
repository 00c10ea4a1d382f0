"""Parses a command line's words into a command and its arguments."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterable, Sequence
from difflib import get_close_matches
from typing import Any, get_origin

from pydantic import ValidationError

from guzzle_magic.commands.base import Arguments, Command, WithParameters
from guzzle_magic.config.validation import MissingKey, explain
from guzzle_magic.errors import UsageError, listing, nearest
from guzzle_magic.plugins.registry import COMMANDS
from guzzle_magic.runtime.session import Session

PARAMETER_NAME = re.compile(r"[A-Za-z_][\w.-]*")
_ASSIGNMENT = re.compile(rf"({PARAMETER_NAME.pattern})=(.*)", re.DOTALL)


def find_command(words: Sequence[str]) -> tuple[str, list[str]]:
    """The name of the command that the words start with, and the words after it."""
    names = COMMANDS.entry_points()
    for length in range(min(len(words), 3), 0, -1):
        if (name := " ".join(words[:length])) in names:
            return name, list(words[length:])
    related = [name for name in names if name.split()[0] == words[0]]
    if related and len(words) == 1:
        raise UsageError(f"`{words[0]}` needs another word.", cure=f"Choose from: {listing(sorted(related), most=20)}.")
    typed = " ".join(words[: 2 if related else 1])
    cure = (
        nearest(typed, related)
        if related
        else nearest(" ".join(words[:2]), names, otherwise="`guzzle help` lists them.")
    )
    raise UsageError(f"There is no command '{typed}'.", cure=cure)


def parse_arguments(name: str, command: Command[Any], words: Sequence[str], cell: str | None = None) -> Arguments:
    model = command.arguments
    if cell is not None and model.cell is None:
        raise UsageError(f"`{name}` takes no cell body.", cure="Write %guzzle, with one percent sign.")
    if command.parser:
        return command.parser(words)
    values: dict[str, Any] = {model.cell: cell} if model.cell and cell is not None else {}
    bare: list[str] = []
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        if re.match(r"--[A-Za-z]", word):
            key, has_value, value = word[2:].partition("=")
            field = model.model_fields.get(key := key.replace("-", "_"))
            if field is None:
                raise UsageError(f"`{name}` has no option --{key}.", cure=f"Usage: {usage(name, model)}")
            takes_value = field.annotation is not bool and remaining
            values[key] = value if has_value else remaining.pop(0) if takes_value else "true"
        elif assignment := _ASSIGNMENT.fullmatch(word):
            if values.setdefault(assignment[1], assignment[2]) != assignment[2]:
                raise UsageError(f"{assignment[1]} is given twice.", cure="Keep one.")
        else:
            bare.append(word)
    # Where parameters are taken, `name=x` beside a bare name is one of them.
    given = [model.cell] * (cell is not None) if "parameters" in model.model_fields else values
    return build_arguments(name, model, _positional(name, model, bare, given), values)


def _positional(name: str, model: type[Arguments], words: Sequence[str], given: Container[str]) -> dict[str, Any]:
    placed: dict[str, Any] = {}
    places = [field for field in model.positional if field not in given]
    for word in words:
        if not places:
            raise UsageError(
                f"`{name}` does not expect '{word}'.",
                cure=f"Put quotes around a value that has spaces. Usage: {usage(name, model)}",
            )
        if get_origin(model.model_fields[places[0]].annotation) is tuple:
            placed.setdefault(places[0], []).append(word)
        else:
            placed[places.pop(0)] = word
    return placed


def build_arguments(name: str, model: type[Arguments], placed: dict[str, Any], named: dict[str, Any]) -> Arguments:
    if "parameters" in model.model_fields:
        # A job may have a parameter called `name`, like the word that names the job.
        extra = {k: v for k, v in named.items() if k in placed or k == "parameters" or k not in model.model_fields}
        _refuse_typos(extra, model.model_fields.keys() - {*named, *model.positional, "parameters"})
        named = {k: v for k, v in named.items() if k not in extra} | {"parameters": extra}
    try:
        return model.model_validate(named | placed)
    except ValidationError as error:
        found = [(k, "This is required." if isinstance(m, MissingKey) else m) for k, m in explain(error.errors())]
        lists = {key[:1] for key, _ in found if len(key) > 1}  # Without its bad items, a list is also too short.
        problems = (f"{'.'.join(map(str, key[:1]))}: {message}" for key, message in found if key not in lists)
        raise UsageError(" ".join(problems), cure=f"Usage: {usage(name, model)}") from error


def _refuse_typos(parameters: Iterable[str], options: Collection[str]) -> None:
    """A misspelt option would pass as a parameter: `stages=STG` would silently run every stage."""
    for name in parameters:
        for meant in get_close_matches(name.lower(), options, n=1, cutoff=0.85):
            if abs(len(name) - len(meant)) <= 1 and not name[-1].isdigit():
                cure = f"Did you mean '{meant}'? If it is a parameter, give {meant} too."
                raise UsageError(f"There is no option '{name}'.", cure=cure)


def usage(name: str, model: type[Arguments]) -> str:
    parts = []
    for key, field in sorted(
        model.model_fields.items(), key=lambda f: (f[0] not in model.positional, f[0] == "parameters")
    ):
        if key in model.positional:
            part = key.upper() + (" ..." if get_origin(field.annotation) is tuple else "")
        else:
            part = (
                "key=value ..." if key == "parameters" else f"--{key}" if field.annotation is bool else f"{key}=VALUE"
            )
        parts.append(part if field.is_required() else f"[{part}]")
    return " ".join(["guzzle", name, *parts])


def refuse_unused(session: Session, arguments: WithParameters, names: Collection[str], cure: str) -> None:
    """Refuses other tools' options, such as dry_run, which would otherwise pass silently as parameters."""
    for name in arguments.parameters:
        if name.lower().replace("-", "_") in names and not session.home.refers_to(name):
            raise UsageError(f"'{name}' is no option of this command, and no file refers to it.", cure=cure)


def refuse_missing_options(session: Session, arguments: WithParameters) -> None:
    refuse_unused(session, arguments, ("dry_run", "dryrun", "preview"), "To write nothing, use `preview job`.")
    refuse_unused(
        session, arguments, ("select",), "To run some of the jobs, use `build SELECTOR`, or list a selector in a group."
    )
    refuse_unused(
        session,
        arguments,
        ("full_refresh", "fullrefresh"),
        "guzzle.ingestion.load_type=F reads the whole source. `build --full-refresh` starts a table again.",
    )
