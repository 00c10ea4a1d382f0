"""Imports the libraries that only an extra installs."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from guzzle_magic.errors import ConfigError


def from_extra(extra: str, module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"This needs {module.partition('.')[0]}, which is not installed.",
            cure=f"Install it with: pip install 'guzzle-magic[{extra}]'",
        ) from error
