"""Reads a bundle's YAML. It can be far longer than a home's file, so no line numbers are kept."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from guzzle_magic.bundles.errors import ConfigurationError, InputNotFound

MAX_BYTES = 200_000_000
MAX_NODES = 20_000_000
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigurationError(f"The file is larger than {MAX_BYTES // 10**6} MB.", where=str(path))
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError as error:
        raise InputNotFound("There is no such file.", where=str(path)) from error
    except UnicodeError as error:
        raise ConfigurationError("The file is not UTF-8 text.", where=str(path), cure="Save it as UTF-8.") from error
    except OSError as error:
        raise ConfigurationError(f"The file cannot be read: {error.strerror}.", where=str(path)) from error


def load(path: Path, *, typed: bool = False) -> dict[str, Any]:
    return parse(read_text(path), path, typed=typed)


def parse(text: str, path: Path, *, typed: bool = False) -> dict[str, Any]:
    """A file's mapping. Scalars are text or None; `typed` also reads plain booleans and whole numbers."""
    try:
        root = yaml.compose(text, Loader=_LOADER)
        document = _ValueBuilder(typed).build(root) if root else {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ConfigurationError(
            f"This is not valid YAML: {getattr(error, 'problem', error)}.",
            where=f"{path}:{mark.line + 1}" if mark else str(path),
            cure="Indent with spaces, and quote values that start with * or @.",
        ) from error
    if not isinstance(document, dict):
        raise ConfigurationError("The file must hold `key: value` lines.", where=str(path))
    return document


class _ValueBuilder:
    def __init__(self, typed: bool) -> None:
        self._typed, self._nodes = typed, 0

    def build(self, node: Any) -> Any:
        value = node.value
        if type(value) is str:
            if node.style:
                return value
            return None if value in ("", "~", "null") else _typed(value) if self._typed else value
        self._nodes += len(value)
        if self._nodes > MAX_NODES:
            raise ValueError(f"it expands to more than {MAX_NODES:,} values")
        if node.id == "sequence":
            return [self.build(item) for item in value]
        mapping = {str(key.value): self.build(item) for key, item in value}
        if len(mapping) < len(value):
            keys = [str(key.value) for key, _ in value]
            raise ValueError(f"the key '{max(keys, key=keys.count)}' appears twice")
        return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping


def _typed(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]*", text) else text
