"""Calls a command from the words that a user typed."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from guzzle_magic.commands.parser import build_arguments, find_command, parse_arguments
from guzzle_magic.debug import entry_point, timed
from guzzle_magic.display.results import AwaitsConsent, Result
from guzzle_magic.errors import CommandFailed, GuzzleError, UsageError
from guzzle_magic.plugins.registry import COMMANDS
from guzzle_magic.runtime.session import Session
from guzzle_magic.secret_masking import redact
from guzzle_magic.storage.local_files import is_utf_8


@dataclass(frozen=True)
class Line:
    """A command line, with the options that every command takes set apart."""

    words: tuple[str, ...]
    home: str | None = None
    wants_json: bool = False
    debug: bool = False

    @classmethod
    def of(cls, words: Sequence[str]) -> Line:
        kept, home, remaining = [], None, list(words)
        while remaining:
            word = remaining.pop(0)
            if not is_utf_8(word):
                raise UsageError(f"{word!a} is not UTF-8.", cure="Check the terminal's or the script's encoding.")
            if word == "--home" and not remaining:
                raise UsageError("--home needs a folder after it.")
            if word == "--home" or word.startswith("--home="):
                home = word.partition("=")[2] or remaining.pop(0)
            elif word not in ("--json", "--debug"):
                kept.append(word)
        return cls(tuple(kept), home, "--json" in words, "--debug" in words)


def call(session: Session, line: Line, cell: str | None = None, read_input: Callable[[], str] | None = None) -> Result:
    """The command's result. A result that is a failure is raised inside CommandFailed."""
    with entry_point(line.debug):
        asks_for_help = not line.words or line.words[0] in ("-h", "--help")
        name, words = find_command(["help"] if asks_for_help else line.words)
        command = COMMANDS.load(name)
        if command.parser is None and {"-h", "--help"} & set(words):
            return call(session, Line(("help", *name.split())))
        if read_input and command.arguments.cell and command.arguments.cell not in command.arguments.positional:
            cell = read_input()
        arguments = parse_arguments(name, command, words, cell)
        with timed("command", name), _completing_next_steps(line):
            return unless_failed(command.handler(replace(session, home_path=line.home or session.home_path), arguments))


@contextmanager
def _completing_next_steps(line: Line) -> Iterator[None]:
    """Only here is it known which words an error's options are to be added to."""
    try:
        yield
    except GuzzleError as error:
        steps, home = (step.after(line.words) for step in error.next_steps), ["--home", line.home] if line.home else []
        error.offering(*(replace(step, words=[*step.words, *home]) for step in steps))
        raise


@entry_point()
def call_by_name(session: Session, name: str, positional: dict[str, Any], named: dict[str, Any]) -> Result:
    """Like `call`, for Python and REST, which have values and not words."""
    command = COMMANDS.load(name)
    with timed("command", name):
        return unless_failed(command.handler(session, build_arguments(name, command.arguments, positional, named)))


def confirming(words: Sequence[str], proposal: AwaitsConsent) -> list[str]:
    """The words that carry out the plan which `words` showed."""
    earlier = [word for word in words if not word.startswith(("confirm=", "--confirm="))]
    if "--confirm" in earlier:
        place = earlier.index("--confirm")
        del earlier[place : place + 2]
    return [*earlier, f"confirm={proposal.fingerprint}"]


def unless_failed(result: Result) -> Result:
    if result.failure:
        raise CommandFailed(result.failure, result)
    return result


def as_json(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and value - value == 0):
        return value
    return redact(
        f"{value:f}" if isinstance(value, Decimal) else value.hex() if isinstance(value, bytes) else str(value)
    )
