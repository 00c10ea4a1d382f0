"""The words that may come next on a command line, derived from the commands' declarations and the home."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from guzzle_magic.authoring.editing.git_history import GitHistory
from guzzle_magic.authoring.editing.kinds import KINDS
from guzzle_magic.authoring.editing.needed_parameters import needed_parameters
from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.commands.git import SHORT
from guzzle_magic.commands.name_references import KINDS_OF_KEY, PLUGINS_OF_KEY
from guzzle_magic.commands.parser import find_command
from guzzle_magic.config.model import ReadContext
from guzzle_magic.errors import GuzzleError
from guzzle_magic.orchestration.batch_contexts import BatchConfig, batch_config
from guzzle_magic.plugins.registry import COMMANDS
from guzzle_magic.runtime.scope import INTERNAL_PARAMETERS
from guzzle_magic.runtime.session import Session

_KINDS_OF_KEY = KINDS_OF_KEY | dict.fromkeys(("name", "job"), ("job",))
_PLUGINS_OF_KEY = PLUGINS_OF_KEY | {"words": COMMANDS}


def suggest(words: Sequence[str], typed: str, later: Sequence[str] = ()) -> list[str]:
    """Whole words that start with `typed`, which stands between `words` and `later`."""
    if words[-1:] == ["--home"]:
        return []
    session, words = Session(Line.of([*words, *later]).home), Line.of(words).words
    longer = (name.split() for name in COMMANDS.entry_points() if name.count(" ") >= len(words))
    found = [parts[len(words)] for parts in longer if parts[: len(words)] == list(words)]
    if words:
        with suppress(GuzzleError):
            found += _Call(session, *find_command(words)).next_words(typed)
    return [word for word in dict.fromkeys(found) if word.startswith(typed) and " " not in word]


class _Call:
    def __init__(self, session: Session, name: str, given: list[str]) -> None:
        self._session, self._name, self._given = session, name, given
        self._command = COMMANDS.load(name)
        self._fields = self._command.arguments.model_fields
        self._bare = [word for word in given if "=" not in word and not word.startswith("-")]

    def next_words(self, typed: str) -> list[str]:
        key, has_value, value = typed.partition("=")
        if has_value:
            earlier = value[: value.rfind(",") + 1]
            return [f"{key}={earlier}{name}" for name in self._values(_field_name(key))]
        if typed.startswith("-"):
            return [*self._flags(), "--home", "--json", "--debug", "--help"]
        if self._given and self._given[-1] in self._flags() and not self._is_switch(_field_name(self._given[-1])):
            return self._values(_field_name(self._given[-1]))
        if (place := self._open_place()) and (names := self._values(place)):
            return names
        if self._command.parser or (place and self._fields[place].is_required()):
            return []
        return [f"{key}=" for key in self._keys(typed) if not any(w.startswith(f"{key}=") for w in self._given)]

    def _open_place(self) -> str | None:
        places = self._command.arguments.positional
        if len(self._bare) < len(places):
            return str(places[len(self._bare)])
        return places[-1] if places and get_origin(self._fields[places[-1]].annotation) is tuple else None

    def _options(self) -> list[str]:
        model = self._command.arguments
        return [key for key in self._fields if key not in (*model.positional, model.cell, "parameters")]

    def _flags(self) -> list[str]:
        return [f"--{key.replace('_', '-')}" for key in self._options()]

    def _is_switch(self, key: str) -> bool:
        return self._fields[key].annotation is bool

    def _keys(self, typed: str) -> Iterator[str]:
        # A fingerprint is pasted with its key, from the plan.
        yield from (key for key in self._options() if not self._is_switch(key) and key != "confirm")
        if "parameters" in self._fields:
            with suppress(GuzzleError):
                if self._subject_kind() in ("job", "job_group") and self._bare:
                    found = needed_parameters(self._session.home, self._subject_kind(), self._bare[-1], {})
                    yield from (parameter.name for parameter in found)
                if self._name in ("run stage", "init batch", "batches"):
                    yield from self._contexts().columns
            yield from ("environment", "business_date", *(INTERNAL_PARAMETERS if typed else ()))

    def _subject_kind(self) -> str:
        """The kind of file, such as job, that the command's NAME argument refers to."""
        if "kind" in self._command.arguments.positional and self._bare:
            return self._bare[0]
        return "job_group" if self._name.endswith("job_group") else "job"

    def _values(self, key: str) -> list[str]:
        if key in self._fields and (choices := list(_choices(self._fields[key].annotation))):
            return choices
        if key in _PLUGINS_OF_KEY:
            return [name.split()[0] for name in _PLUGINS_OF_KEY[key].entry_points()]
        if self._name.startswith("git "):
            return self._in_git(key)
        if key == "name" and self._name == "sample":
            return self._held_by(self._bare[0])
        if key in _KINDS_OF_KEY:
            kinds = (self._subject_kind(),) if key == "name" else _KINDS_OF_KEY[key]
            return [name for kind in kinds if kind in KINDS for name in KINDS[kind].names(self._session.home)]
        if key == "stage":
            return [name for each in self._contexts().context_stage_mappings for name in each.stage_names]
        if key in self._fields or "parameters" not in self._fields:
            return []
        return [each.context[key] for each in self._contexts().context_stage_mappings if key in each.context]

    def _held_by(self, endpoint: str) -> list[str]:
        known = call(self._session, Line(("config", "names", endpoint))).to_json()
        return [*known["paths"], *known["tables"]]

    def _in_git(self, key: str) -> list[str]:
        history = GitHistory(self._session.home)
        if key == "commit":
            return [commit.commit[:SHORT] for commit in history.history((), limit=20)]
        changed = [change.file for change in history.now.changes]
        return history.branches() if key == "name" else changed if key == "files" else []

    def _contexts(self) -> BatchConfig:
        return batch_config(self._session.home, ReadContext())


def _field_name(word: str) -> str:
    return word.removeprefix("--").replace("-", "_")


def _choices(annotation: Any) -> Iterator[str]:
    if get_origin(annotation) is Literal:
        yield from map(str, get_args(annotation))
    elif isinstance(annotation, type) and issubclass(annotation, Enum):
        yield from (str(member.value) for member in annotation)
    else:
        for part in get_args(annotation):
            yield from _choices(part)
