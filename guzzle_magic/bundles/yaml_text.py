"""Writes and reads a bundle's YAML. PyYAML's own dumper and constructor take seconds on a long table list."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from guzzle_magic.bundles.problems import ConfigurationError, InputNotFound

MAX_BYTES = 200_000_000
MAX_NODES = 20_000_000
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
# Only words go unquoted, so that no reader, of YAML 1.1 or 1.2, can take text for a number or a date.
_PLAIN = re.compile(r"[A-Za-z_$/][\w${}./-]*(?::/[\w./-]+)?", re.ASCII)
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"}
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def dump(document: Mapping[str, Any]) -> str:
    lines: list[str] = []
    _add_mapping(document, "", "", lines)
    return "\n".join(lines) + "\n"


def _add_mapping(mapping: Mapping[str, Any], lead: str, indent: str, lines: list[str]) -> None:
    """`lead` starts the first line, which in a list carries the dash."""
    for key, value in mapping.items():
        if type(value) is str:
            lines.append(f"{lead}{_text(key)}: {_text(value)}")
        elif value and isinstance(value, dict):
            lines.append(f"{lead}{_text(key)}:")
            _add_mapping(value, indent + "  ", indent + "  ", lines)
        elif value and isinstance(value, list):
            lines.append(f"{lead}{_text(key)}:")
            for item in value:
                if isinstance(item, dict):
                    _add_mapping(item, indent + "  - ", indent + "    ", lines)
                else:
                    lines.append(f"{indent}  - {_text(item)}")
        else:
            lines.append(f"{lead}{_text(key)}: {json.dumps(value)}")
        lead = indent


@lru_cache(maxsize=1024)
def _text(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS and not text.lstrip("_")[:1].isdigit():
        return text
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigurationError(f"The file is larger than {MAX_BYTES // 10**6} MB.", where=str(path))
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputNotFound("There is no such file.", where=str(path)) from None
    except UnicodeError:
        raise ConfigurationError("The file is not UTF-8 text.", where=str(path), cure="Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigurationError(f"The file cannot be read: {error.strerror}.", where=str(path)) from None


def load(path: Path, *, typed: bool = False) -> dict[str, Any]:
    return parse(read_text(path), path, typed=typed)


def parse(text: str, path: Path, *, typed: bool = False) -> dict[str, Any]:
    """A file's mapping. Scalars are text or None; `typed` also reads plain booleans and whole numbers."""
    try:
        root = yaml.compose(text, Loader=_LOADER)
        document = _Builder(typed).build(root) if root else {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ConfigurationError(
            f"This is not valid YAML: {getattr(error, 'problem', error)}.",
            where=f"{path}:{mark.line + 1}" if mark else str(path),
            cure="Indent with spaces, and quote values that start with * or @.",
        ) from None
    if not isinstance(document, dict):
        raise ConfigurationError("The file must hold `key: value` lines.", where=str(path))
    return document


class _Builder:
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
