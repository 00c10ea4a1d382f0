"""The job editor: fields for a YAML job, and the text of a SQL or Python job."""

from __future__ import annotations

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.imports import Import
from guzzle_widgets import look
from guzzle_widgets.desk import Desk, Form
from guzzle_widgets.editor.files import FilePage, OpenFile
from guzzle_widgets.editor.picker import SourcePicker
from guzzle_widgets.editor.shapes import FieldType, Key
from guzzle_widgets.editor.slots import CodeSlot
from guzzle_widgets.parameter_fields import ParameterFields

_IMPORT = Key("import", FieldType("section", model=Import), "Inherit sections from another job.")
_HEADER_HINT = "Its rows replace the table that has the job's name. A header on top takes other settings: "
_CODE = {
    ".sql": Key(
        "code",
        FieldType("code"),
        _HEADER_HINT + "`/*--- target: {operation: append} ---*/`.",
        ask=Ask("Query", language="sql"),
    ),
    ".py": Key(
        "code",
        FieldType("code"),
        _HEADER_HINT + '`reads` lists the tables that `context.table("NAME")` may read.',
        ask=Ask("Python", language="python"),
    ),
}
_FIRST_PYTHON = '''\
"""---
reads: []
---"""
import pyarrow


def run(context):
    return pyarrow.table({"n": [1]})  # Or pandas, Polars or Spark.
'''


class JobsPage(FilePage):
    def __init__(self, desk: Desk) -> None:
        self._picker = SourcePicker(desk, self)
        self._parameters = ParameterFields(desk)
        self._language = look.Switch({"": "Form", ".sql": "SQL", ".py": "Python"}, self.start_new, "segments end")
        super().__init__(desk, "job", {"job": {"type": "ingestion"}}, "Preview")

    def enter(self, **subject: str) -> None:
        """`mirror` names a database, and starts a job that mirrors it."""
        super().enter(**subject)
        if "mirror" in subject:
            self.start_new()
            self._picker.mirror(subject["mirror"])

    def heading(self) -> list[look.Widget]:
        return [self._language.widget]

    def preamble(self) -> list[look.Widget]:
        return [self._picker.widget]

    def postscript(self) -> list[look.Widget]:
        return [self._parameters.in_a_row("Preview with")]

    def further_actions(self) -> list[look.Widget]:
        return [look.button("Run…", lambda: self.go_on_to("run", kind="job"))]

    def new_file(self, suffix: str) -> OpenFile:
        first = {"code": _FIRST_PYTHON if suffix == ".py" else ""}
        return OpenFile("", first, dict(first), suffix=suffix) if suffix else super().new_file(suffix)

    def cards(self) -> list[look.Widget]:
        if self.file.suffix:
            return [self.editor.field(_CODE[self.file.suffix], CodeSlot(self.draft))]
        return self.editor.cards(self.draft, self.model, [_IMPORT] if "import" in self.draft.values else [])

    def follow(self) -> None:
        self._language.mark(self.file.suffix)
        look.show(self._language.widget, not self.name)
        self._picker.follow(is_wanted="schema_" in self.model.model_fields)
        # A history, and the audit columns, use the business date without naming it.
        self._parameters.show("job", self.file_name, always=["business_date"], draft=self.text)

    def try_words(self) -> list[str]:
        return [*super().try_words(), *self._parameters.words()]


FORM = Form("Jobs", "Edit and preview jobs of every type.", "sample, config save, preview job", JobsPage, 20)
