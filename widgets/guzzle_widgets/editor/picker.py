"""Starts an ingestion job from a file or table."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from guzzle_magic.commands.name_references import ENDPOINT_KINDS
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.plugins.formats import column_key
from guzzle_widgets import look
from guzzle_widgets.console import Console, as_blocks
from guzzle_widgets.desk import Desk, assignments
from guzzle_widgets.editor.files import FilePage
from guzzle_widgets.editor.offers import Offers


@dataclass(frozen=True)
class PickedSource:
    endpoint: str
    name: str
    is_file: bool

    @property
    def pattern(self) -> str:
        """The name as a pattern that matches only itself."""
        return _literal(glob.escape(self.name) if self.is_file else self.name)

    @property
    def subject(self) -> str:
        """A table name for it: `orders`, for `in/Orders 2024.csv`."""
        stem = self.name.rpartition("/")[2].split(".")[0] if self.is_file else self.name
        return re.sub(r"\W+", "_", stem).lower().rstrip("0123456789_") or "data"


def _with_source(
    job: dict[str, Any], picked: PickedSource, sample: Mapping[str, Any], lake: str | None
) -> dict[str, Any]:
    """The job, changed to read the picked source and its columns. Its other keys are kept."""
    source, schema = _section(job, "source"), _section(job, "schema")
    kept = {k: v for k, v in _section(source, "properties").items() if k not in ("table", "source_file_pattern")}
    files = {"source_file_pattern": picked.pattern, "format": sample["format"]}
    properties = kept | (files if picked.is_file else {"table": picked.pattern})
    job = job | {
        "source": source | {"endpoint": picked.endpoint, "properties": properties},
        "schema": schema | {"columns": _with_proposed(schema.get("columns", []), sample["columns"])},
    }
    if not _section(job, "target"):
        table = picked.subject if picked.is_file else f"{picked.subject}_copy"
        job["target"] = ({"endpoint": lake} if lake else {}) | {"properties": {"table": table}}
        job.setdefault("reject", {})
    return job


def _section(values: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := values.get(key), dict) else {}


def _literal(text: str) -> str:
    return text.replace("${", "\\${")


def _with_proposed(columns: Any, proposed: Sequence[Mapping[str, str]]) -> Any:
    names = (c.get("name", "") if isinstance(c, dict) else c for c in columns)
    known = {column_key(str(name)) for name in names}
    new = {_literal(c["name"]): c["data_type"] for c in proposed if column_key(c["name"]) not in known}
    if isinstance(columns, dict):
        return columns | new
    return [*columns, *({"name": name, "data_type": type_} for name, type_ in new.items())]


class SourcePicker:
    def __init__(self, desk: Desk, page: FilePage) -> None:
        self._desk, self._page, self._console = desk, page, Console(desk)
        self._sample: dict[str, Any] = {}
        self._job: str | None = None
        self._holds_files = True
        self._endpoint = look.dropdown([], on_change=lambda _: self._browse())
        self._item = look.dropdown([], on_change=lambda _: self._take_sample())
        self._use = look.button("Use these columns", self._fill_in, "primary hidden")
        self._card = look.card(
            "Start from data",
            look.fields(look.field("Look in", self._endpoint), look.field("File or table", self._item, classes="long")),
            self._console.widget,
            look.row(self._use),
            hint="See its first rows, and the types that fit them.",
        )
        self._link = look.button("Take columns from a file or table", lambda: self._unfold(True), "quiet")
        self.widget = look.column(self._link, self._card)

    def follow(self, job: str, *, is_wanted: bool) -> None:
        look.show(self.widget, is_wanted)
        look.offer(
            self._endpoint,
            Offers(self._desk).names(*ENDPOINT_KINDS),
            self._endpoint.value,
            or_first=False,
        )
        if job != self._job:
            self._job = job
            self._unfold(not job)

    def _unfold(self, is_open: bool) -> None:
        look.show(self._card, is_open)
        look.show(self._link, not is_open)
        look.offer(self._endpoint, self._endpoint.options, None, or_first=False)
        self._list([])

    def _list(self, names: list[str]) -> None:
        look.offer(self._item, names, None, or_first=False)
        look.show(self._use, False)
        self._console.clear()

    def _browse(self) -> None:
        def listed(result: Any) -> None:
            if result and (found := result.to_json()):
                self._holds_files = found[0]["kind"] == "file"
                look.offer(self._item, [entry["name"] for entry in found], None, or_first=False)

        self._list([])
        self._console.start(
            ["browse", self._endpoint.value, *self._desk.in_environment], then=listed, render=_only_if_empty
        )

    @property
    def _picked(self) -> PickedSource:
        return PickedSource(self._endpoint.value, self._item.value, self._holds_files)

    def _take_sample(self) -> None:
        def sampled(result: Any) -> None:
            self._sample = result.to_json() if result else {}
            look.show(self._use, bool(result))

        given = _section(_section(self._page.draft.values, "source"), "properties")
        options = given.get("format_properties")
        words = assignments(charset=given.get("charset"), options=options and as_yaml(options, flow=True).strip())
        look.show(self._use, False)
        name = self._picked.pattern
        named = assignments(name=name) if "=" in name or name.startswith("-") else [name]
        self._console.start(["sample", self._endpoint.value, *named, *words, *self._desk.in_environment], then=sampled)

    def _fill_in(self) -> None:
        page, name = self._page, f"load_{self._picked.subject}"
        page.draft.values = _with_source(page.draft.values, self._picked, self._sample, self._lake())
        if not page.name and not page.name_box.value and name not in self._desk.names("job"):
            page.name_box.value = name
        self._unfold(False)
        page.redraw()

    def _lake(self) -> str | None:
        """The home's Delta endpoint, if it has only one."""
        for kind in ENDPOINT_KINDS:
            if lakes := self._desk.names(kind, "delta"):
                return lakes[0] if len(lakes) == 1 else None
        return None


def _only_if_empty(listing: Any) -> str:
    return "" if listing.records else as_blocks(listing)
