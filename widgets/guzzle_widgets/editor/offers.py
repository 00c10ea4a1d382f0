"""Suggests values for a key, such as the home's endpoint names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from guzzle_magic.commands.name_references import KINDS_OF_KEY, PLUGINS_OF_KEY
from guzzle_magic.errors import UsageError
from guzzle_widgets.desk import Desk
from guzzle_widgets.editor.controls import Offer

USUAL_TYPES = ("string", "int", "bigint", "decimal(18,2)", "double", "boolean", "date", "timestamp", "varchar(100)")
MOST_REPEATED = 200
# Paths whose last key alone would suggest the wrong names.
_MEANINGS = {"job.type": "job_type", "import.parent": "job_name", "job": "job_name", "openlineage.endpoint": ""}


class Offers:
    """Asks for each kind of name once, so make one for each drawing of an editor."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._names = desk, cache(desk.names)

    def __call__(self, path: str) -> Offer | None:
        key = _MEANINGS.get(path, path.removesuffix(".value").rpartition(".")[2])
        if key in PLUGINS_OF_KEY:
            return Offer(list(PLUGINS_OF_KEY[key].entry_points()))
        if key in KINDS_OF_KEY:
            with suppress(UsageError):  # A command's form may have no home.
                return Offer(self.names(*KINDS_OF_KEY[key]))
        if re.fullmatch(r"jobs\[\w+\]\.job", path):
            # Each row is sent its own copy, so a long list is offered only where a name is still to be typed.
            jobs = self.names("job")
            return Offer(jobs, False) if len(jobs) <= MOST_REPEATED or "blank" in path else None
        return Offer(USUAL_TYPES, False) if key == "data_type" else None

    def names(self, *kinds: str) -> Sequence[str]:
        return list(dict.fromkeys(name for kind in kinds for name in self._names(kind)))
