"""From the values in a form to the words of a command."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from guzzle_magic.plugins.registry import COMMANDS
from guzzle_widgets.editor.shapes import keys_of


def command_words(name: str, given: Mapping[str, Any]) -> Iterator[str]:
    command, values = COMMANDS.load(name), dict(given)
    flags = {key.name for key in keys_of(command.arguments) if key.shape.kind == "flag"}
    yield from name.split()
    for key in command.arguments.positional:
        value = values.pop(key, [])
        yield from [value] if isinstance(value, str) else value
    yield from (f"{key}={value}" for key, value in values.pop("parameters", {}).items())
    for key, value in values.items():
        flag = f"--{key.replace('_', '-')}"
        if key in flags and value == "true":
            yield flag
        elif value:
            yield from (flag, _as_text(value)) if command.parser else (f"{key}={_as_text(value)}",)


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return value if isinstance(value, str) else ",".join(value)
