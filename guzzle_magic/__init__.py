"""Metadata-driven ETL on Delta Lake, from a notebook, a shell or Python."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from guzzle_magic.errors import GuzzleError

if TYPE_CHECKING:
    from guzzle_magic.frontends.api import Guzzle

__all__ = ["Guzzle", "GuzzleError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `%load_ext` stays instant.
    if name == "Guzzle":
        from guzzle_magic.frontends.api import Guzzle

        return Guzzle
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    from guzzle_magic.frontends.magic import register

    register(shell)
