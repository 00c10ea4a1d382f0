"""Writes a cursor, page number or offset into the call for a page."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from guzzle_connectors.datastores.rest.client import PageRequest
from guzzle_magic.errors import ConfigError
from guzzle_magic.plugins.formats import path_steps
from guzzle_magic.plugins.web import Paging


def at_position(first: PageRequest, paging: Paging, position: Any) -> PageRequest:
    """The job's call, for the page at this position. Without one, it is the call for a cursor's first page."""
    if isinstance(position, dict) and paging.parameter is None and _place_of(paging.type, first) == "query":
        for key, value in position.items():  # A cursor in several parts names its own parameters.
            first = at_position(first, paging.model_copy(update={"parameter": key}), value)
        return first
    name = paging.parameter or paging.type
    place, placeholder = paging.send_in or _place_of(name, first), f"{{{name}}}"
    first = replace(first, url=first.url.replace(quote(placeholder), placeholder))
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


def at_address(first: PageRequest, paging: Paging, url: str) -> PageRequest:
    """A kept parameter may be a key, so it goes only to the host of the job's own call."""
    own, parts = urlsplit(first.url), urlsplit(url)
    lacking = set(paging.keep_parameters) - dict(parse_qsl(parts.query, keep_blank_values=True)).keys()
    kept = urlencode([pair for pair in parse_qsl(own.query) if pair[0] in lacking])
    if kept and (own.scheme, own.netloc) == (parts.scheme, parts.netloc):
        url = parts._replace(query="&".join(filter(None, [parts.query, kept]))).geturl()
    return replace(first, url=url)


def may_belong_in_body(first: PageRequest, paging: Paging) -> bool:
    """Whether the position goes in the query only because neither the job nor its call names a place."""
    is_unplaced = paging.send_in is None and _place_of(paging.parameter or paging.type, first) == "query"
    return is_unplaced and paging.type != "link" and first.body.lstrip()[:1] in ("", "{")


def _place_of(name: str, first: PageRequest) -> str:
    if f"{{{name}}}" in unquote(first.url):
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
