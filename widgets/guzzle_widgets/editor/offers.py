"""The names in a home that an editor offers for a key."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

from guzzle_magic.plugins.registry import DATASTORES, FORMATS, JOB_TYPES
from guzzle_widgets.desk import Desk
from guzzle_widgets.editor.controls import Offer

USUAL_TYPES = ("string", "int", "bigint", "decimal(18,2)", "double", "boolean", "date", "timestamp", "varchar(100)")
MOST_REPEATED = 200
_KINDS_OF_KEY = {
    "physical_endpoint": ("endpoint",),
    "endpoint": ("logical_endpoint", "endpoint"),
    "job_groups": ("job_group",),
    "parent": ("job",),
    "default_spark": ("compute",),
}
_PLUGINS_OF_PATH = {"job.type": JOB_TYPES, "technology": DATASTORES}


class Offers:
    """Asks for each kind of name once, so make one for each drawing of an editor."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._names = desk, cache(desk.names)

    def __call__(self, path: str) -> Offer | None:
        key = path.removesuffix(".value").rpartition(".")[2]
        if path in _PLUGINS_OF_PATH:
            return Offer(list(_PLUGINS_OF_PATH[path].entry_points()))
        if key in _KINDS_OF_KEY:
            return Offer(self.names(*_KINDS_OF_KEY[key]))
        if re.fullmatch(r"jobs\[\w+\]\.job", path):
            # Each row is sent its own copy, so a long list is offered only where a name is still to be typed.
            jobs = self.names("job")
            return Offer(jobs, False) if len(jobs) <= MOST_REPEATED or "blank" in path else None
        return {"format": Offer(list(FORMATS.entry_points())), "data_type": Offer(USUAL_TYPES, False)}.get(key)

    def names(self, *kinds: str) -> Sequence[str]:
        return list(dict.fromkeys(name for kind in kinds for name in self._names(kind)))
