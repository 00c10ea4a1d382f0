"""Forms for the commands that need no tab of their own."""

from __future__ import annotations

from functools import partial

from guzzle_magic.config.home import Folder
from guzzle_widgets.command_form import CommandPage
from guzzle_widgets.desk import Desk, Form, Page
from guzzle_widgets.pages import SwitchedPage

_TOOLS = {
    "SQL": "sql",
    "Tables": "tables",
    "Validate": "validate",
    "Test": "test",
    "Lineage": "lineage",
    "Catalog": "docs",
    "Import Excel": "import excel",
    "Export Excel": "export excel",
    "Export jobs": "export job_metadata",
    "Export columns": "export column_metadata",
    "Migrate": "migrate",
    "Import watermarks": "state import",
    "Notify": "notify test",
}


def _page(desk: Desk) -> Page:
    pages = {label: partial(CommandPage, desk, name) for label, name in _TOOLS.items()}
    jobs = str(desk.session.home.root / Folder.JOB.value)
    return SwitchedPage(pages | {"Import Excel": partial(pages["Import Excel"], {"output": jobs})})


FORM = Form(
    "Tools",
    "Query, validate, test, trace, import, export and migrate.",
    "sql, tables, validate, test, lineage, docs, import, export, migrate",
    _page,
    80,
)
