"""Job groups, and the contexts and schedules that run them."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

from pydantic import Field, create_model

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import Model, nested_types
from guzzle_magic.errors import GuzzleError
from guzzle_widgets import custom, look
from guzzle_widgets.desk import Desk, Form, Page
from guzzle_widgets.editor.files import FilePage
from guzzle_widgets.editor.slots import Slot
from guzzle_widgets.graph_view import GraphView
from guzzle_widgets.pages import SwitchedPage
from guzzle_widgets.parameter_fields import ParameterFields

# Checking a group reads each of its jobs.
MOST_JOBS_CHECKED_LIVE = 100
_FIRST_CONTEXT = {"context_stage_mappings": [{"context": {"batch": "daily"}, "stages": [{"name": "STG"}]}]}


class _Named(Model):
    shorthand = "job"

    job: str

    asks: ClassVar = {"job": Ask(picks="job")}


@cache
def _group_with_rows(group: Any) -> type[Model]:
    """A file has `- NAME: {keys}`. In a grid, the name is one more key."""
    entry = next(part for part in nested_types(group.model_fields["jobs"].annotation) if hasattr(part, "model_fields"))
    row: Any = create_model("Row", __base__=(_Named, entry))
    return create_model("Group", __base__=group, jobs=(tuple[row, ...], Field(description="In starting order.")))


class _AsRows(Slot):
    path = ""

    def __init__(self, group: Slot) -> None:
        self._group = group

    def get(self) -> dict[str, Any]:
        return _with_jobs(self._group.get(), _as_row)

    def set(self, value: Any) -> None:
        self._group.set(_with_jobs(value, _as_entry))


def _with_jobs(group: dict[str, Any], convert: look.OnChange) -> dict[str, Any]:
    jobs = [group["jobs"]] if isinstance(group.get("jobs"), str) else group.get("jobs")
    return group | {"jobs": list(map(convert, jobs))} if isinstance(jobs, list) else group


def _as_row(entry: Any) -> Any:
    if isinstance(entry, dict) and len(entry) == 1:
        ((job, keys),) = entry.items()
        return {"job": job, **keys} if isinstance(keys, dict) else entry
    return entry


def _as_entry(row: Any) -> Any:
    if not isinstance(row, dict) or "job" not in row:
        return row
    keys = {key: value for key, value in row.items() if key != "job"}
    return {row["job"]: keys} if keys else row["job"]


class _GroupsPage(FilePage):
    def __init__(self, desk: Desk) -> None:
        self._parameters, self._graph = ParameterFields(desk), GraphView() if custom.can_load() else None
        self._order = look.column(classes="group-order hidden")
        if self._graph:
            self._order.children = (look.card("Order", self._graph.widget, hint="What waits for what."),)
        super().__init__(desk, "job_group", try_label="Preview")

    def epilogue(self) -> list[look.Widget]:
        return [self._order]

    def postscript(self) -> list[look.Widget]:
        return [self._parameters.in_a_row("Preview with")]

    def follow(self) -> None:
        """The graph follows each change, unless that would be slow or run a `for_each` query. Then Preview draws it."""
        planned = None
        if self.is_quick_to_check and "for_each" not in self.text:
            with suppress(GuzzleError):  # The fields, or Preview, say what is wrong.
                planned = self.desk.call(self.words("try", *self.try_words()), self.text)
        self._parameters.show("job_group", self.file_name, draft=self.text)
        self.tried(planned)

    def try_words(self) -> list[str]:
        return [*super().try_words(), *self._parameters.words()]

    def tried(self, result: Any) -> None:
        look.show(self._order, bool(result))
        if self._graph and result:
            nodes = [{"id": s["label"], "label": s["label"], "detail": "", "kind": "job"} for s in result.steps]
            self._graph.show(nodes, [(edge["source"], edge["target"]) for edge in result.edges], {})

    @property
    def is_quick_to_check(self) -> bool:
        return len(self.draft.values.get("jobs", ())) <= MOST_JOBS_CHECKED_LIVE

    def cards(self) -> list[look.Widget]:
        return self.editor.cards(_AsRows(self.draft), _group_with_rows(self.model))

    def further_actions(self) -> list[look.Widget]:
        return [look.button("Run…", lambda: self.go_on_to("run", kind="job_group"))]


class _ContextsPage(FilePage):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "contexts", _FIRST_CONTEXT)

    def preamble(self) -> list[look.Widget]:
        about = "A context, such as `system=shop`, has one batch for each business date. Its stages run job groups."
        return [look.text(about, "hint")]

    def further_actions(self) -> list[look.Widget]:
        return [look.button("Batches…", lambda: self.go_on_to("batches"))]


def _page(desk: Desk) -> Page:
    return SwitchedPage(
        {
            "Job groups": lambda: _GroupsPage(desk),
            "Contexts and stages": lambda: _ContextsPage(desk),
            "Schedules": lambda: FilePage(desk, "schedule"),
        }
    )


FORM = Form("Groups", "Edit job groups, contexts, stages and schedules.", "config save, config try", _page, 30)
