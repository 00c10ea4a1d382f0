"""Masks the values of parameters that a connection uses as its secrets, before a run records or shows anything."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.parameters import Layer
from guzzle_magic.config.secret_fields import SecretSearch, secrets_in
from guzzle_magic.config.secrets import concealed, is_written_out
from guzzle_magic.errors import GuzzleError
from guzzle_magic.plugins.registry import DATASTORES, technology_of

_NEVER_SECRET = {"environment", "business_date", "job_config_name", "job_instance_id"}


def conceal_secret_parameters(home: Home, layers: Sequence[Layer]) -> None:
    for layer in (layer for layer in layers if layer.is_trusted):
        for secret in secrets_in(dict(layer.values)):
            concealed(secret)
    # Not an API caller's values: the caller could then have any word masked for everyone.
    values = [pair for layer in layers if layer.is_trusted or not home.is_served for pair in layer.values.items()]
    if not (values := [(name, value) for name, value in values if name not in _NEVER_SECRET]):
        return
    used: set[str] = set()
    for folder in (Folder.PHYSICAL_ENDPOINT, Folder.COMPUTE):
        for path in (home.root / folder.value).glob("*.y*ml"):
            with suppress(GuzzleError, OSError):  # A run that needs the file says what is wrong with it.
                used |= _used_as_secrets(path.read_text("utf-8-sig", "replace"))
    for name, value in values:
        if name in used and is_written_out(str(value)):
            concealed(str(value))


@lru_cache(maxsize=1024)
def _used_as_secrets(text: str) -> frozenset[str]:
    values = parse_document(text, "") if "${" in text else {}
    model = DATASTORES.load(technology_of(values)) if "technology" in values else None
    return frozenset(SecretSearch(model, is_cautious=False).parameters_used(values))
