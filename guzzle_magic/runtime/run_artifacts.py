"""Keeps what a run showed, such as a check's findings, so that `runs ID` can show it again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from guzzle_magic.display.blocks import Block
from guzzle_magic.secret_masking import redact

_KINDS = {kind.__name__: kind for kind in get_args(Block)}


def stored_artifacts(blocks: Iterable[Block]) -> list[Any]:
    return [[type(block).__name__, _as_json(vars(block))] for block in blocks]


def restored_artifacts(stored: Iterable[Any]) -> list[Block]:
    return [_KINDS[kind](**fields) for kind, fields in stored]


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return value if value is None or isinstance(value, int) else redact(str(value))
