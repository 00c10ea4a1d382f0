"""What to do after an error or a result, as a command. A terminal prints it, and a form shows it as a button."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from guzzle_magic.secret_masking import redact


@dataclass(frozen=True)
class NextStep:
    label: str
    """An imperative, such as "Replay anyway"."""
    words: Sequence[str]
    """What follows `guzzle`."""
    is_addition: bool = False
    """Whether the words are only options, to be added to the command that was just given."""

    @classmethod
    def adding(cls, label: str, *options: str) -> NextStep:
        return cls(label, options, is_addition=True)

    @classmethod
    def of_line(cls, label: str, line: str) -> NextStep:
        """From a stored `guzzle ...` line."""
        return cls(label, shlex.split(line)[1:])

    def after(self, given: Sequence[str]) -> NextStep:
        """The step as a whole command. An added `key=value` takes the place of the one that was given."""
        if not self.is_addition:
            return self
        keys = tuple(f"{word.partition('=')[0]}=" for word in self.words if "=" in word)
        kept = [word for word in given if not word.removeprefix("--").startswith(keys)]
        return replace(self, words=[*kept, *self.words], is_addition=False)

    @property
    def lead_in(self) -> str:
        return redact(f"To {self.label[0].lower()}{self.label[1:]}:")

    @property
    def instruction(self) -> str:
        return f"{'add' if self.is_addition else 'guzzle'} {shlex.join(map(redact, self.words))}"

    def __str__(self) -> str:
        return f"{self.lead_in} {self.instruction}"


def as_json_field(steps: Iterable[NextStep]) -> dict[str, Any]:
    """`next_commands`, if there are any."""
    commands = [
        {"label": redact(step.label), "add" if step.is_addition else "words": list(map(redact, step.words))}
        for step in steps
    ]
    return {"next_commands": commands} if commands else {}
