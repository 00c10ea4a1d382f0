"""Reads what a web service says around its records, where ignoring it would lose some."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from guzzle_connectors.datastores.rest_client import Page
from guzzle_magic.config.secrets import shown_url
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import path_steps

_NEXT = re.compile(r"(?i)(^|[._\"])next_?(page|records)?[._]?(link|href|ur[li]|cursor|token|offset|after)?\"?$")
_HAS_MORE = re.compile(r"(?i)(^|\.)has_?(more|next_?(page)?)$")
_NOTHING = re.compile(r"(?i)|none|null|false|0|-\d+")


def value_at(value: Any, path: str, otherwise: object = None) -> Any:
    try:
        for step in path_steps(path):
            value = value[step]
    except (LookupError, TypeError):
        return otherwise
    return value


def refuse_signs_of_more(page: Page, answer: Any, root_path: str | None) -> None:
    """An answer without a root_path is itself a record, whose `next` may be anything, so only an address counts."""
    values = dict(_scalars(answer, skipped=root_path))
    flags = {path: not _NOTHING.fullmatch(text) for path, text in values.items() if _HAS_MORE.search(path)}
    if flags and not any(flags.values()):
        return
    nexts = {path: text for path, text in values.items() if _NEXT.search(path) and not _NOTHING.fullmatch(text)}
    addresses = (path for path, text in nexts.items() if text.startswith(("http", "/")))
    signs = [(path, f"`paging: {{next_path: {_as_yaml(path)}}}`") for path in addresses]
    if root_path:
        signs += [(path, f"`paging: {{type: cursor, next_path: {_as_yaml(path)}, parameter: NAME}}`") for path in nexts]
        signs += [(path, "`paging`") for path in flags]
    for path, setting in signs:
        cure = f"Set {setting}, or `paging: none` to read only this one."
        raise DataError(f"The answer names a next page, in {path}.", where=shown_url(page.url), cure=cure)


def refuse_reported_error(page: Page, root_path: str | None) -> None:
    """Some services report it with status 200 and no list of records, which would pass for the last page."""
    with suppress(ValueError):
        answer = json.loads(page.content)
        error = value_at(answer, "error") or value_at(answer, "errors")
        is_success = str(value_at(error, "code")).lower() in ("0", "ok", "success")
        if error and not is_success and value_at(answer, root_path or "") is None:
            what = f"The service answered with an error in place of records: {str(error)[:300]}"
            raise DataError(what, where=shown_url(page.url), cure="Nothing was loaded. Run again once it is cured.")


def _scalars(value: Any, skipped: str | None, path: str = "") -> Iterator[tuple[str, str]]:
    """Those outside lists, by path."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        if (step := path + (key if key.isidentifier() else json.dumps(key))) != skipped:
            yield from _scalars(inner, skipped, f"{step}.") if isinstance(inner, dict | list) else [(step, str(inner))]


def _as_yaml(path: str) -> str:
    return f"'{path}'" if '"' in path else path
