"""The form that turns a table list into bundles, and publishes them to a Databricks workspace."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from pydantic import Field, create_model

from guzzle_magic.commands.bundles import GenerateArguments
from guzzle_magic.config.asks import Ask, path
from guzzle_magic.config.model import Model
from guzzle_magic.plugins.registry import LAKEFLOW_SOURCES
from guzzle_widgets import look
from guzzle_widgets.command_form import command_words, labels_of
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Form, Page
from guzzle_widgets.editor.offers import Offers
from guzzle_widgets.editor.sections import Editor
from guzzle_widgets.editor.slots import DraftSlot

_NOT_FOR_FORMS = ("list", "info", "verbose", "quiet", "help", "environment")


@cache
def _request() -> type[Model]:
    """The command's flags, with grids in place of those that take JSON."""
    keys: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in GenerateArguments.model_fields.items()
        if name not in _NOT_FOR_FORMS
    }
    keys |= {name: (str, Field(description=keys[name][1].description)) for name in ("connector", "input_config")}
    keys["targets"] = (GenerateArguments.type_of_targets(), Field({}, description="The workspaces to publish to."))
    keys["default_values"] = (dict[str, str], Field({}, description="For blank cells and missing columns."))
    keys["override"] = (dict[str, str], Field({}, description="In place of whatever a column holds."))
    request = create_model("Request", __base__=Model, **keys)
    request.asks = {"connector": Ask(), "input_config": path("Table list", ".csv,.xlsx"), "output_dir": Ask("Write to")}
    return request


class BundlesPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._generating = desk, Console(desk, fields=labels_of(_request()))
        self._publishing = Console(desk, fields={"--target": "Target"})
        self._planned: Sequence[str] = ()
        """The bundle, target and options of the plan on show."""
        look.set_class(self._generating.widget, "scrolling", True)
        sources = list(LAKEFLOW_SOURCES.entry_points())
        self._draft = DraftSlot({"connector": sources[0], "output_dir": "dab_deployment", "targets": {"dev": {}}})
        self._fingerprint = ""
        self._editor = Editor(Offers(desk))
        self._folder = look.combobox("", [], self._forget_plan, placeholder="dab_deployment")
        self._target = look.text_box("dev", self._forget_plan)
        self._consent = look.checkbox("I agree to what the plan deletes", False, self._on_consent, "hidden")
        self._publish = look.button("Publish", self._start_publishing, "primary", "Plan first.")
        self._publish.disabled = True
        self.widget = look.column(
            *self._editor.cards(self._draft, _request()),
            look.row(
                look.button("Preview", lambda: self._start("preview")),
                look.button("Generate", lambda: self._start("generate", then=self._offer), "primary"),
                look.button("Which columns?", self._show_columns, "quiet"),
            ),
            self._generating.widget,
            look.card(
                "Publish",
                look.fields(
                    look.field("Bundle", self._folder, "One project, or a folder of them.", classes="long"),
                    look.field("Target", self._target),
                ),
                look.row(look.button("Plan", self._plan)),
                self._publishing.widget,
                look.row(self._consent, self._publish),
                hint="See the plan first. Credentials come from the Databricks SDK's usual places.",
            ),
        )

    def enter(self, **subject: str) -> None:
        self._editor.offers = Offers(self._desk)
        self._editor.update_pickers()

    def _start(self, verb: str, **options: Any) -> None:
        values = self._draft.values
        targets = {name: target for name, target in values.get("targets", {}).items() if target}
        if self._editor.is_readable(self._generating.complain):
            environment = self._desk.environment if values.get("endpoint") else None
            words = command_words(f"bundle {verb}", values | {"targets": targets, "environment": environment})
            self._generating.start(list(words), **options)

    def _show_columns(self) -> None:
        self._generating.run(["bundle", "preview", self._draft.values["connector"], "--info"])

    def _offer(self, generated: Any) -> None:
        if generated:
            self._folder.value = str(generated.generation.output)
            self._folder.options = look.plain_names([self._folder.value, *generated.folders])
        self._forget_plan()

    def _forget_plan(self, *_: object) -> None:
        self._consent.value = False
        self._publish.disabled = True
        look.show(self._consent, False)

    @property
    def _subject(self) -> list[str]:
        return [self._folder.value.strip(), "--target", self._target.value.strip()]

    def _plan(self, words: Sequence[str] = ()) -> None:
        """`words` are those of an earlier plan's next step, whose options hold for publishing too."""

        def planned(plan: Any) -> None:
            if plan and subject == self._subject:
                self._planned, self._fingerprint = words[2:], plan.to_publish.fingerprint
                needs_consent = bool(plan.destructive)
                look.show(self._consent, needs_consent)
                self._publish.disabled = needs_consent

        subject = self._subject
        words = words or ["bundle", "plan", *subject]
        self._forget_plan()
        if subject[0]:
            self._publishing.start(words, then=planned, carry_out=self._plan)
        else:
            self._publishing.complain("Generate a bundle first, or name the folder of one.")

    def _on_consent(self, is_given: bool) -> None:
        self._publish.disabled = not is_given

    def _start_publishing(self) -> None:
        self._forget_plan()
        self._publishing.start(["bundle", "publish", *self._planned, f"confirm={self._fingerprint}"])


FORM = Form(
    "Bundles",
    "Preview, generate and publish Lakeflow Connect bundles.",
    "bundle preview, bundle generate, bundle plan, bundle publish",
    BundlesPage,
    70,
    needs_home=False,
)
