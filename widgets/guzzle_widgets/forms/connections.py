"""Endpoints, environments and computes."""

from __future__ import annotations

from guzzle_widgets import look
from guzzle_widgets.desk import Desk, Form, Page
from guzzle_widgets.editor.files import FilePage
from guzzle_widgets.pages import SwitchedPage


class _EndpointsPage(FilePage):
    def __init__(self, desk: Desk) -> None:
        self._mirror = look.button("Mirror it…", lambda: desk.go_to("jobs", mirror=self.name))
        super().__init__(desk, "endpoint", {"technology": "file"}, "Test")

    def further_actions(self) -> list[look.Widget]:
        return [self._mirror]

    def follow(self) -> None:
        look.show(self._mirror, bool(self.name) and "database" in (self.editor.offers.traits_of(self.name) or ()))


def _page(desk: Desk) -> Page:
    return SwitchedPage(
        {
            "Endpoints": lambda: _EndpointsPage(desk),
            "Environments": lambda: FilePage(desk, "environment", try_label="Test"),
            "Logical endpoints": lambda: FilePage(desk, "logical_endpoint", {"technology": "delta"}),
            "Computes": lambda: FilePage(desk, "compute", try_label="Test"),
            "Settings": lambda: FilePage(desk, "settings"),
        }
    )


FORM = Form("Connections", "Edit and test endpoints, environments and computes.", "config save, config try", _page, 10)
