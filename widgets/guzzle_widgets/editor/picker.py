"""Starts a job from a file, a table or a whole database."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from guzzle_magic.commands.name_references import ENDPOINT_KINDS
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.plugins.formats import column_key, format_of
from guzzle_widgets import look
from guzzle_widgets.console import Console, as_blocks
from guzzle_widgets.desk import Desk, assignments
from guzzle_widgets.editor.files import FilePage, OpenFile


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


@dataclass(frozen=True)
class Suggested:
    """What a pick filled in. The next pick replaces as much of it as the user has left alone."""

    job: str = ""
    table: str = ""
    types: Mapping[str, str] = field(default_factory=dict)


def _with_source(
    job: dict[str, Any], picked: PickedSource, format_: str | None, options: dict[str, str]
) -> dict[str, Any]:
    """The job, changed to read the picked source. Its other keys are kept."""
    source = _section(job, "source")
    given = _section(source, "properties")
    dropped = ["table", "query", "uri", "source_file_pattern"]
    dropped += [] if picked.is_file and _format_in(given) == format_ else ["format", "format_properties"]
    chosen = {"source_file_pattern": picked.pattern, "format": format_} if picked.is_file else {"table": picked.pattern}
    properties: dict[str, Any] = chosen | {key: value for key, value in given.items() if key not in dropped}
    if options:
        properties["format_properties"] = _section(properties, "format_properties") | options
    return job | {"source": source | {"endpoint": picked.endpoint, "properties": properties}}


def _with_suggested(job: dict[str, Any], new: Suggested, old: Suggested, lake: str | None) -> dict[str, Any]:
    schema, target = _section(job, "schema"), _section(job, "target")
    job = job | {"schema": schema | {"columns": _columns(schema.get("columns", []), new.types, old.types)}}
    properties = _section(target, "properties")
    if "path" not in properties and properties.get("table", old.table) == old.table:
        job["target"] = (
            ({"endpoint": lake} if lake else {}) | target | {"properties": properties | {"table": new.table}}
        )
    return job if target else {**job, "reject": job.get("reject", {})}


def _columns(listed: Any, new: Mapping[str, str], old: Mapping[str, str]) -> list[dict[str, Any]]:
    """A type that the user has chosen stays. Plain text, or an earlier proposal, gives way to the new proposal."""
    if isinstance(listed, dict):
        listed = [{"name": name} | (r if isinstance(r, dict) else {"data_type": r}) for name, r in listed.items()]
    proposed, earlier = ({column_key(name): type_ for name, type_ in types.items()} for types in (new, old))
    columns = {}
    for column in (one if isinstance(one, dict) else {"name": one} for one in listed):
        key = column_key(str(column.get("name", "")))
        if key in proposed and column.get("data_type") in (None, "string", earlier.get(key)):
            columns[key] = column | {"data_type": proposed[key]}
        elif key in proposed or key not in earlier:
            columns[key] = column
    added = ({"name": name, "data_type": type_} for name, type_ in new.items() if column_key(name) not in columns)
    return [*columns.values(), *added]


def _format_in(properties: dict[str, Any]) -> str:
    return str(properties.get("format") or format_of(str(properties.get("source_file_pattern"))) or "delimited").lower()


def _section(values: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := values.get(key), dict) else {}


def _literal(text: str) -> str:
    return text.replace("${", "\\${")


class SourcePicker:
    def __init__(self, desk: Desk, page: FilePage) -> None:
        self._desk, self._page, self._console = desk, page, Console(desk, fields={"date_format": "Date format"})
        self._sample: dict[str, Any] = {}
        self._file: OpenFile | None = None
        self._suggested, self._holds_files = Suggested(), True
        self._endpoint = look.dropdown([], on_change=lambda _: self._browse())
        self._item = look.dropdown([], on_change=lambda _: self._take_sample())
        self._date_format = look.text_box("", lambda _: self._take_sample(), placeholder="dd/MM/yyyy")
        self._dates = look.field("Date format", self._date_format)
        self._use = look.button("Use these columns", self._fill_in, "primary hidden")
        self._mirror = look.button("Mirror all its tables", lambda: self.mirror(self._endpoint.value), "hidden")
        self._card = look.card(
            "Start from data",
            look.fields(
                look.field("Look in", self._endpoint),
                look.field("File or table", self._item, classes="long"),
                self._dates,
            ),
            look.row(self._use, self._mirror),
            self._console.widget,
            hint="See its first rows, and the types that fit them.",
        )
        self._link = look.button("Take columns from a file or table", lambda: self._unfold(True), "quiet")
        self.widget = look.column(self._link, self._card)

    def follow(self, *, is_wanted: bool) -> None:
        page = self._page
        look.show(self.widget, is_wanted)
        look.offer(self._endpoint, page.editor.offers.names(*ENDPOINT_KINDS), self._endpoint.value, or_first=False)
        if page.file is not self._file:
            self._file, self._suggested = page.file, Suggested()
            self._unfold(not page.name and not page.is_changed)

    def mirror(self, endpoint: str) -> None:
        """Makes the new job a mirror of the database."""
        page, lake = self._page, self._page.editor.offers.default_endpoint()
        target = {"target": {"endpoint": lake}} if lake else {}
        page.draft.values = {"job": {"type": "mirror"}, "source": {"endpoint": endpoint}, **target}
        self._suggest(Suggested(f"mirror_{endpoint}"))

    def _unfold(self, is_open: bool) -> None:
        look.show(self._card, is_open)
        look.show(self._link, not is_open)
        look.offer(self._endpoint, self._endpoint.options, None, or_first=False)
        self._forget_source()

    def _forget_source(self) -> None:
        look.offer(self._item, [], None, or_first=False)
        for widget in (self._use, self._mirror, self._dates):
            look.show(widget, False)
        with look.silenced(self._date_format):
            self._date_format.value = ""
        self._console.clear()

    def _browse(self) -> None:
        def listed(result: Any) -> None:
            if result and (found := result.to_json()):
                self._holds_files = found[0]["kind"] == "file"
                self._page.browsed[endpoint] = names = [entry["name"] for entry in found]
                look.offer(self._item, names, None, or_first=False)

        endpoint, words = self._endpoint.value, self._desk.in_environment
        self._forget_source()
        is_database = "database" in (self._page.editor.offers.traits_of(endpoint) or ())
        look.show(self._mirror, is_database and not self._page.name)
        self._console.start(["browse", endpoint, *words], then=listed, render=_only_if_empty)

    @property
    def _picked(self) -> PickedSource:
        return PickedSource(self._endpoint.value, self._item.value, self._holds_files)

    @property
    def _options(self) -> dict[str, str]:
        return {"date_format": typed} if (typed := self._date_format.value.strip()) else {}

    def _take_sample(self) -> None:
        def sampled(result: Any) -> None:
            self._sample = result.to_json() if result else {}
            look.show(self._use, bool(result))
            has_doubt = any("date_format" in column["note"] for column in self._sample.get("columns", ()))
            look.show(self._dates, has_doubt or bool(self._date_format.value))

        given, name = _section(_section(self._page.draft.values, "source"), "properties"), self._picked.pattern
        is_same_format = format_of(name) in (None, _format_in(given))
        options = (_section(given, "format_properties") if is_same_format else {}) | self._options
        words = assignments(
            format=is_same_format and given.get("format"),
            charset=given.get("charset"),
            options=options and as_yaml(options, flow=True).strip(),
        )
        look.show(self._use, False)
        named = assignments(name=name) if "=" in name or name.startswith("-") else [name]
        self._console.start(["sample", self._endpoint.value, *named, *words, *self._desk.in_environment], then=sampled)

    def _fill_in(self) -> None:
        page, picked = self._page, self._picked
        types = {_literal(column["name"]): column["data_type"] for column in self._sample["columns"]}
        new = Suggested(f"load_{picked.subject}", picked.subject if picked.is_file else f"{picked.subject}_copy", types)
        job = _with_source(page.draft.values, picked, self._sample["format"], self._options)
        page.draft.values = _with_suggested(job, new, self._suggested, page.editor.offers.default_endpoint())
        self._suggest(new)

    def _suggest(self, new: Suggested) -> None:
        page = self._page
        if not page.name and page.name_box.value in ("", self._suggested.job):
            page.name_box.value = "" if new.job in self._desk.names("job") else new.job
        self._suggested = new
        self._unfold(False)
        page.redraw()


def _only_if_empty(listing: Any) -> str:
    return "" if listing.records else as_blocks(listing)
