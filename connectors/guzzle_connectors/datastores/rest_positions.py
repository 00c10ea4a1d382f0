"""Writes a cursor, page number or offset into the call for a page."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from guzzle_connectors.datastores.rest_client import PageRequest
from guzzle_magic.errors import ConfigError
from guzzle_magic.plugins.formats import path_steps
from guzzle_magic.plugins.web import Paging


def at_position(first: PageRequest, paging: Paging, position: Any) -> PageRequest:
    """The job's call, for the page at this position. Without one, it is the call for a cursor's first page."""
    name = paging.parameter or paging.type
    place, placeholder = paging.send_in or _place_of(name, first), f"{{{name}}}"
    text = "" if position is None else position if isinstance(position, str) else json.dumps(position)
    if place == "path":
        if placeholder not in first.url:
            raise ConfigError(f"paging.send_in is path, but the uri has no {placeholder}.")
        return replace(first, url=first.url.replace(placeholder, quote(text, safe="")))
    if position is None:
        return first
    if place == "body":
        return replace(first, body=_in_body(first.body, name, position))
    if place == "header":
        return replace(first, headers={name: text})
    parts = urlsplit(first.url)
    others = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] != name]
    return replace(first, url=parts._replace(query=urlencode([*others, (name, text)])).geturl())


def _place_of(name: str, first: PageRequest) -> str:
    if f"{{{name}}}" in first.url:
        return "path"
    try:
        value = json.loads(first.body)
        for step in path_steps(name):
            value = value[step]
    except (ValueError, LookupError, TypeError):
        return "query"
    return "body"


def _in_body(body: str, path: str, position: Any) -> str:
    *parents, key = path_steps(path)
    try:
        section = document = json.loads(body or "{}")
        for step in parents:
            if isinstance(section, dict) and section.get(step) is None:
                section[step] = {}
            section = section[step]
        section[key] = position
    except (ValueError, LookupError, TypeError) as error:
        raise ConfigError(f"The body has no place for '{path}'.", cure="Write it as a JSON object.") from error
    return json.dumps(document)
