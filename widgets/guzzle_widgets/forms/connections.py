"""Endpoints, environments and computes."""

from __future__ import annotations

from guzzle_widgets.desk import Desk, Form, Page
from guzzle_widgets.editor.files import FilePage
from guzzle_widgets.pages import SwitchedPage


def _page(desk: Desk) -> Page:
    return SwitchedPage(
        {
            "Endpoints": lambda: FilePage(desk, "endpoint", {"technology": "file"}, "Test"),
            "Environments": lambda: FilePage(desk, "environment", try_label="Test"),
            "Logical endpoints": lambda: FilePage(desk, "logical_endpoint", {"technology": "delta"}),
            "Computes": lambda: FilePage(desk, "compute", try_label="Test"),
            "Settings": lambda: FilePage(desk, "settings"),
        }
    )


FORM = Form("Connections", "Edit and test endpoints, environments and computes.", "config save, config try", _page, 10)
