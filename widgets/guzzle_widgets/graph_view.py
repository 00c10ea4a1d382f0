"""A graph that pans, zooms, searches and folds, or where custom widgets cannot load, a list of its boxes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from guzzle_magic.secret_masking import redact
from guzzle_widgets import custom, look

Node = Mapping[str, str]
"""An `id`, a `label`, a `detail`, a `kind` (job, table or files) and the `group` that it folds into, if any."""
MOST_LISTED = 500


@cache
def _widget_class() -> type[look.Widget]:
    """Made on first use, since Databricks never needs it."""
    import anywidget
    import traitlets

    class Graph(anywidget.AnyWidget):  # type: ignore[misc]
        _esm = custom.static("graph.js")
        graph = traitlets.Dict({"nodes": [], "links": []}).tag(sync=True)
        states = traitlets.Dict().tag(sync=True)
        chosen = traitlets.Unicode().tag(sync=True)

    return Graph


class GraphView:
    def __init__(self, on_choice: look.OnChange | None = None) -> None:
        self.widget = look.watched(look.make(_widget_class(), "graph-view"), on_choice, "chosen")

    def show(self, nodes: Iterable[Node], links: Iterable[Sequence[str]], states: Mapping[str, str]) -> None:
        """Only what has changed is sent, so new states leave the view where it is."""
        boxes = [{key: redact(text) for key, text in node.items()} for node in nodes]
        with self.widget.hold_sync():
            self.widget.states = {redact(key): state for key, state in states.items()}
            self.widget.graph = {"nodes": boxes, "links": [list(map(redact, link)) for link in links]}


class GraphList:
    """The same choice, in plain widgets."""

    def __init__(self, on_choice: look.OnChange) -> None:
        self._labels: dict[str, str] = {}
        self._search = look.text_box("", self._filter, placeholder="Find a job, table or state", continuous_update=True)
        self._list, self._count = look.select(on_choice, most_rows=14), look.markup(classes="hint")
        self.widget = look.column(self._search, self._list, self._count, classes="tight")

    def show(self, nodes: Iterable[Node], links: Iterable[Sequence[str]], states: Mapping[str, str]) -> None:
        parts = {node["id"]: (states.get(node["id"], "").capitalize(), node["label"], node["detail"]) for node in nodes}
        self._labels = {key: redact(" · ".join(filter(None, texts))) for key, texts in parts.items()}
        self._filter()

    def _filter(self, *_: Any) -> None:
        wanted = self._search.value.strip().lower()
        found = [(key, label) for key, label in self._labels.items() if wanted in label.lower()]
        look.offer(self._list, dict(found[:MOST_LISTED]), self._list.value, or_first=False)
        self._count.value = f"The first {MOST_LISTED} of {len(found):,}." * (len(found) > MOST_LISTED)
