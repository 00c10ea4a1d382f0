"""A command's advice in a form's terms: buttons for its next steps, and the form's labels for its options."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from guzzle_magic.display.blocks import Block, Paragraph
from guzzle_magic.errors import GuzzleError
from guzzle_magic.next_steps import NextStep
from guzzle_magic.secret_masking import MASK, redact
from guzzle_widgets import look
from guzzle_widgets.desk import Desk

# A quoted command, which stays; --an-option or -w, with the verb that advises it; key=NAME; "key:"; or "set key".
_OPTION = re.compile(
    r"`[^`]*`|(?P<verb>\b(?:[Aa]dd|[Pp]ass|[Gg]ive) )?(?<![\w/`'\"-])"
    r"(?:(?P<flag>--?[A-Za-z][\w-]*)|(?P<key>[a-z_]+)(?:=[A-Z]+\b|(?=: [A-Z]))|(?<=set )(?P<set>[a-z_]+))"
)


def step_buttons(steps: Iterable[NextStep], take: Callable[[NextStep], object], desk: Desk) -> list[look.Widget]:
    """A stored command whose secret was masked cannot be run, and is left out."""
    return [
        look.button(redact(step.label), partial(take, step), tooltip=redact(desk.line(step.words)))
        for step in steps
        if not any(MASK in word for word in step.words)
    ]


class FieldNames:
    """Rewrites "Add --input-config" as "Use “Table list”". Options that the form lacks stay as they are."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = {"environment": "Environment", **{_key_of(option): label for option, label in labels.items()}}

    def in_problem(self, problem: object) -> str:
        if not isinstance(problem, GuzzleError):
            return str(problem)
        return self._in_text(problem.explanation.partition(" Usage: guzzle ")[0])

    def in_block(self, block: Block) -> Block:
        return replace(block, text=self._in_text(block.text)) if isinstance(block, Paragraph) else block

    def _in_text(self, text: str) -> str:
        def named(found: re.Match[str]) -> str:
            if (label := self._labels.get(_key_of(found["flag"] or found["key"] or found["set"] or ""))) is None:
                return found[0]
            verb = "" if not found["verb"] else "Use " if found["verb"].istitle() else "use "
            return f"{verb}“{label}”"

        return _OPTION.sub(named, text)


def _key_of(option: str) -> str:
    return option.lstrip("-").replace("-", "_")
