"""The job editor, by keyboard in real JupyterLab."""

import re

import pytest

from support.lab import Forms, notebook

pytestmark = pytest.mark.browser


def test_sql_is_completed_previewed_and_saved_by_keyboard(home):
    home.put("orders", [{"id": 1, "city": "<b>Hull</b>"}])
    home.code("cities.sql", "SELECT 1 AS n FROM orders")
    home.code("towns.sql", "SELECT 2 AS n")
    with notebook(home.root, "%load_ext guzzle_magic\n%guzzle ui jobs", height=720) as (page, errors):
        from playwright.sync_api import expect

        forms = Forms(page)
        forms.visible(".cm-content .tok-keyword").first.click()
        page.keyboard.press("Control+a")
        for typed, offered in (("SELECT cit", "city"), (" FROM orde", "orders")):
            page.keyboard.type(typed)
            page.locator(".cm-tooltip li[aria-selected]", has_text=offered).wait_for()
            forms.pause()  # CodeMirror ignores a key that follows its list at once.
            page.keyboard.press("Tab")
        page.keyboard.press("Control+Enter")
        forms.sees("<b>Hull</b>")
        # The window is too low for the editor and its preview.
        expect(forms.app.get_by_text("<b>Hull</b>")).to_be_in_viewport()

        page.keyboard.type(" -- Typed last.")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        forms.sees(re.compile("Saved"))
        assert (home.root / "conf/default/jobs/cities.sql").read_text() == "SELECT city FROM orders -- Typed last.\n"

        # Left to itself, the notebook would take these keys, and delete the cell.
        forms.visible(".widget-select select").focus()
        for key in ("ArrowDown", "d", "d", "Control+Enter"):
            page.keyboard.press(key)
        forms.sees("towns.sql")
        assert page.locator(".jp-Cell").count() == 1

        forms.click("New job")
        forms.sees("Start from data")
        page.set_viewport_size({"width": 1280, "height": 900})
        forms.app.get_by_placeholder("Name the new job").scroll_into_view_if_needed()
        expect(forms.button("Save")).to_be_in_viewport()
        assert errors == []
