"""The job editor."""

from __future__ import annotations

from guzzle_magic.config.imports import Import
from guzzle_widgets import look
from guzzle_widgets.desk import Desk, Form
from guzzle_widgets.editor.files import FilePage
from guzzle_widgets.editor.picker import SourcePicker
from guzzle_widgets.editor.shapes import FieldType, Key
from guzzle_widgets.parameter_fields import ParameterFields

_IMPORT = Key("import", FieldType("section", model=Import), "Inherit sections from another job.")


class JobsPage(FilePage):
    def __init__(self, desk: Desk) -> None:
        self._picker = SourcePicker(desk, self)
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


FORM = Form("Jobs", "Edit and preview jobs of every type.", "sample, config save, preview job", JobsPage, 20)
