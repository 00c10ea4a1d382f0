"""Writes parameters into a call's address and body, so that they stay values."""

from __future__ import annotations

import json
import re
from urllib.parse import quote, quote_plus, urlencode

from guzzle_magic.config.parameters import Parameters, ParameterValue
from guzzle_magic.errors import ConfigError
from guzzle_magic.plugins.external import Task
from guzzle_magic.plugins.web import WebRequest
from guzzle_magic.secret_masking import conceal, redact

_JSON_STRING = re.compile(r'("(?:\$\{[^{}]*\}|[^"\\]|\\.)*")')
_JSON_SCALAR = re.compile(r"-?\d+(\.\d+)?|true|false|null")


def address_of(url: str, task: Task | WebRequest, parameters: Parameters) -> str:
    def as_segment(reference: str, value: ParameterValue) -> str:
        if not value.is_trusted and value.text in (".", ".."):
            raise ConfigError(f"Parameter '{reference}' leads the address out of its path.")
        return _masked_alike(value.text, quote(value.text, safe="/" if value.is_trusted else ""))

    uri = parameters.substitute(task.uri or "", as_segment)
    if re.match(r"https?://", uri):
        raise ConfigError(f"The uri '{uri}' is a whole address.", cure="Give what follows the endpoint's url.")
    address = f"{url.rstrip('/')}/{uri.lstrip('/')}" if uri else url
    for value in task.parameters.values():
        _masked_alike(value, quote_plus(value))
    query = urlencode(task.parameters)
    return f"{address}{'&' if '?' in address else '?'}{query}" if query else address


def body_of(task: Task | WebRequest, parameters: Parameters) -> str:
    def in_string(reference: str, value: ParameterValue) -> str:
        return _masked_alike(value.text, json.dumps(value.text)[1:-1])

    def bare(reference: str, value: ParameterValue) -> str:
        if value.is_trusted or _JSON_SCALAR.fullmatch(value.text):
            return value.text
        raise ConfigError(
            f"Parameter '{reference}' is written into JSON as it is, so it must be a number, true, false or null.",
            cure=f'For text, put it in quotes: "${{{reference}}}".',
        )

    parts = _JSON_STRING.split(task.body or "")
    return "".join(parameters.substitute(part, in_string if n % 2 else bare) for n, part in enumerate(parts))


def _masked_alike(text: str, encoded: str) -> str:
    """An encoded secret is still a secret."""
    if redact(text) != text:
        conceal(encoded)
    return encoded
