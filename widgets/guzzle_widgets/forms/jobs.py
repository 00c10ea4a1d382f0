"""The job editor."""

from __future__ import annotations

import glob
import re
from typing import Any

from guzzle_magic.config.imports import Import
from guzzle_magic.editing.yaml_text import as_yaml
from guzzle_magic.plugins.formats import column_key
from guzzle_widgets import look
from guzzle_widgets.console import Console, as_blocks
from guzzle_widgets.desk import Desk, Form, assignments
from guzzle_widgets.editor.files import FilePage
from guzzle_widgets.editor.offers import Offers
from guzzle_widgets.editor.shapes import Key, Shape
from guzzle_widgets.parameter_fields import ParameterFields

_IMPORT = Key("import", Shape("section", model=Import), "Inherit sections from another job.")


class JobsPage(FilePage):
    def __init__(self, desk: Desk) -> None:
        self._picker = _Picker(desk, self)
        self._parameters = ParameterFields(desk)
        super().__init__(desk, "job", {"job": {"type": "ingestion"}}, "Preview")

    def preamble(self) -> list[look.Widget]:
        return [self._picker.widget]

    def postscript(self) -> list[look.Widget]:
        return [look.card("Preview with", self._parameters.widget, hint="These values are not saved.")]

    def further_actions(self) -> list[look.Widget]:
        return [look.button("Run…", lambda: self.go_on_to("run", kind="job"))]

    def cards(self) -> list[look.Widget]:
        self._picker.follow(self.name, is_wanted="schema_" in self.model.model_fields)
        self._parameters.show("job", self.name)
        return self.editor.cards(self.draft, self.model, [_IMPORT] if "import" in self.draft.values else [])

    def try_words(self) -> list[str]:
        return [*super().try_words(), *self._parameters.words()]


class _Picker:
    """Samples a file or table, and fills an ingestion job in from it."""

    def __init__(self, desk: Desk, page: JobsPage) -> None:
        self._desk, self._page, self._console = desk, page, Console(desk)
        self._sample: dict[str, Any] = {}
        self._job: str | None = None
        self._holds_files = True
        self._endpoint = look.dropdown([], on_change=lambda _: self._browse())
        self._item = look.dropdown([], on_change=lambda _: self._take_sample())
        self._use = look.button("Use these columns", self._fill_in, "primary hidden")
        self._card = look.card(
            "Start from data",
            look.fields(look.field("Look in", self._endpoint), look.field("File or table", self._item)),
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
            Offers(self._desk).names("logical_endpoint", "endpoint"),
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
    def _chosen(self) -> str:
        """As a pattern that matches only itself."""
        return _literal(glob.escape(self._item.value) if self._holds_files else self._item.value)

    def _take_sample(self) -> None:
        def sampled(result: Any) -> None:
            self._sample = result.to_json() if result else {}
            look.show(self._use, bool(result))

        given = _section(_section(self._page.draft.values, "source"), "properties")
        options = given.get("format_properties")
        words = assignments(charset=given.get("charset"), options=options and as_yaml(options, flow=True).strip())
        look.show(self._use, False)
        named = (
            assignments(name=self._chosen) if "=" in self._chosen or self._chosen.startswith("-") else [self._chosen]
        )
        self._console.start(["sample", self._endpoint.value, *named, *words, *self._desk.in_environment], then=sampled)

    def _fill_in(self) -> None:
        """What the job already says is kept, apart from where it reads."""
        page, values = self._page, dict(self._page.draft.values)
        stem = self._item.value.rpartition("/")[2].split(".")[0] if self._holds_files else self._item.value
        table = re.sub(r"\W+", "_", stem).lower().rstrip("0123456789_") or "data"
        source, schema, target = (_section(values, name) for name in ("source", "schema", "target"))
        kept = {k: v for k, v in _section(source, "properties").items() if k not in ("table", "source_file_pattern")}
        place = {"source_file_pattern": self._chosen, "format": self._sample["format"]}
        properties = kept | (place if self._holds_files else {"table": self._chosen})
        values["source"] = source | {"endpoint": self._endpoint.value, "properties": properties}
        values["schema"] = schema | {"columns": _with_proposed(schema.get("columns", []), self._sample["columns"])}
        if not target:
            values["target"] = {
                **self._lake(),
                "properties": {"table": table if self._holds_files else f"{table}_copy"},
            }
            values.setdefault("reject", {})
        if not page.name and not page.name_box.value and f"load_{table}" not in self._desk.names("job"):
            page.name_box.value = f"load_{table}"
        page.draft.values = values
        self._unfold(False)
        page.redraw()

    def _lake(self) -> dict[str, str]:
        """The target, where only one endpoint could be it."""
        for kind in ("logical_endpoint", "endpoint"):
            files = {name: self._console.ask("config", "show", kind, name) for name in self._desk.names(kind)}
            if lakes := [name for name, file in files.items() if file and file["values"].get("technology") == "delta"]:
                return {"endpoint": lakes[0]} if len(lakes) == 1 else {}
        return {}


def _only_if_empty(listing: Any) -> str:
    return "" if listing.records else as_blocks(listing)


def _section(values: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := values.get(key), dict) else {}


def _literal(text: str) -> str:
    return text.replace("${", "\\${")


def _with_proposed(columns: Any, proposed: list[dict[str, str]]) -> Any:
    names = (c.get("name", "") if isinstance(c, dict) else c for c in columns)
    known = {column_key(str(name)) for name in names}
    new = {_literal(c["name"]): c["data_type"] for c in proposed if column_key(c["name"]) not in known}
    if isinstance(columns, dict):
        return columns | new
    return [*columns, *({"name": name, "data_type": type_} for name, type_ in new.items())]


FORM = Form("Jobs", "Edit and preview jobs of every type.", "sample, config save, preview job", JobsPage, 20)
