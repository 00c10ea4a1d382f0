"""What the home can tell an editor: the names to offer for a key, and what an endpoint is like."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from guzzle_magic.commands.name_references import ENDPOINT_KINDS, KINDS_OF_KEY, PLUGINS_OF_KEY
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_widgets.desk import Desk
from guzzle_widgets.editor.shapes import Key
from guzzle_widgets.editor.slots import Slot

USUAL_TYPES = ("string", "int", "bigint", "decimal(18,2)", "double", "boolean", "date", "timestamp", "varchar(100)")
MOST_REPEATED = 200
# Paths whose last key alone would suggest the wrong names.
_MEANINGS = {"job.type": "job_type", "import.parent": "job_name", "job": "job_name", "openlineage.endpoint": ""}


@dataclass(frozen=True)
class Offer:
    """Names that hold for as long as the editor is on the page."""

    names: Sequence[str]
    is_complete: bool = True


class Offers:
    """Asks each question once, so make one for each drawing of an editor."""

    def __init__(self, desk: Desk, browsed: dict[str, list[str]] | None = None) -> None:
        """`browsed` has the files or tables of the endpoints that the user has looked into."""
        self._desk, self._browsed = desk, {} if browsed is None else browsed
        self._names, self._known = cache(desk.names), lru_cache(16)(self._ask_for_names)
        self.paths = cache(self._ask_for_paths)

    def fixed(self, key: Key, slot: Slot) -> Offer | None:
        name = _MEANINGS.get(slot.path, slot.path.rpartition(".")[2])
        if name in PLUGINS_OF_KEY:
            return Offer(list(PLUGINS_OF_KEY[name].entry_points()))
        if name in KINDS_OF_KEY:
            with suppress(UsageError):  # A command's form may have no home.
                return Offer(self.names(*KINDS_OF_KEY[name]))
        if key.ask.picks == "job":
            # Each row is sent its own copy, so a long list is offered only where a name is still to be typed.
            jobs = self.names("job")
            return Offer(jobs, False) if len(jobs) <= MOST_REPEATED or slot.get() is None else None
        return Offer(USUAL_TYPES, False) if key.ask.picks == "type" else None

    def to_pick(self, key: Key, slot: Slot) -> list[str]:
        """The names that depend on the draft's other values."""
        *_, (_, file) = sections = list(slot.sections())
        if key.ask.picks == "entry":
            own = [values for _, values in sections if "depends_on" in values or "job" in values][-1:]
            others = [name for entry in _listed(file.get("jobs")) if (name := _entry_name(entry))]
            names = [name for name in dict.fromkeys(others) if name not in map(_entry_name, own)]
            return names if len(names) <= MOST_REPEATED else []
        if key.ask.picks == "column":
            return list(dict.fromkeys(self._columns(file)))
        if key.ask.picks == "folder":
            return list(self._known(None, "").get("paths", ()))
        if key.ask.picks == "path":
            return self.paths(key.ask.endings)
        endpoint = slot.endpoint
        known = self._known(endpoint, "") if endpoint else {}
        return self._browsed.get(endpoint) or list(known.get("paths" if key.ask.picks == "file" else "tables", ()))

    def _ask_for_paths(self, endings: str) -> list[str]:
        return list(self._desk.ask("config", "names", f"endings={endings}")["paths"])

    def traits(self, slot: Slot) -> set[str] | None:
        """Those of the sections around a key. None if an endpoint is named that could be anything."""
        found = {trait for model, values in slot.sections() for trait in model.traits(values)}
        of_endpoint = self.traits_of(slot.endpoint) if slot.endpoint else ()
        return None if of_endpoint is None else found | set(of_endpoint)

    def traits_of(self, endpoint: str) -> list[str] | None:
        return self._known(endpoint, "").get("traits")

    def tables(self, endpoint: str, code: str) -> dict[str, list[str]]:
        """Each table, with its columns if the code names it."""
        endpoint = endpoint or self.default_endpoint() or ""
        known = self._known(endpoint, code).get("tables", {}) if endpoint else {}
        return {name: [] for name in self._browsed.get(endpoint, ())} | known

    def names(self, *kinds: str) -> Sequence[str]:
        return list(dict.fromkeys(name for kind in kinds for name in self._names(kind)))

    def default_endpoint(self) -> str | None:
        """The one that the settings name, or the home's only Delta endpoint."""
        with suppress(GuzzleError):
            if named := self._desk.ask("config", "show", "settings")["values"].get("default_endpoint"):
                return str(named)
            for kind in ENDPOINT_KINDS:
                if lakes := self._names(kind, "delta"):
                    return lakes[0] if len(lakes) == 1 else None
        return None

    def _columns(self, job: dict[str, Any]) -> Iterator[str]:
        """The columns that a job lists, and those of each table or query that its sections name."""
        for section in (value for value in job.values() if isinstance(value, dict)):
            for column in _listed(section.get("columns")):
                yield str(column.get("name", "") if isinstance(column, dict) else column)
            properties, endpoint = section.get("properties"), section.get("endpoint")
            if isinstance(properties, dict) and isinstance(endpoint, str):
                rows = next((properties[key] for key in ("sql", "query", "table") if key in properties), "")
                yield from self._known(endpoint, str(rows)).get("columns", ())

    def _ask_for_names(self, endpoint: str | None, code: str) -> dict[str, Any]:
        with suppress(GuzzleError):  # Saving says what is wrong.
            words = ["config", "names", *([f"endpoint={endpoint}"] if endpoint else []), *self._desk.in_environment]
            return dict(self._desk.call(words, code or None).to_json())
        return {}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | dict) else [value] if value else []


def _entry_name(entry: Any) -> str:
    return str(entry.get("id") or entry.get("job") or "") if isinstance(entry, dict) else str(entry)
