"""The Tail form and the live view."""

import os

import pytest

from support.forms import open_ui
from support.lab import notebook
from support.tailing import lines, until


def old_file(home, name, content):
    """Old enough to load at once, and never seen half written."""
    os.utime(hidden := home.file(f".{name}", content), (1, 1))
    hidden.rename(hidden.with_name(name))


@pytest.mark.slow
def test_the_form_checks_loads_watches_and_stops(home, tail):
    old_file(home, "a.json", lines((1, "a"), (1, "a")))
    form = (
        open_ui(home, "tail").set("Folder or file", str(tail.inbox)).set("Table", "out").set("One row for each", "id")
    )
    assert form.field("Destination").controls()[0].options == ("lake", "BigQuery")
    assert form.lines[0].startswith(f"%guzzle tail -s {tail.inbox} -d out -D id --endpoint lake")
    assert "Valid for Delta" in form.click("Check the rule").text and home.version() is None
    assert "loaded 1 rows 1" in form.click("Load once").text
    form.click("Watch")
    try:
        old_file(home, "<b>.json", "garbage")
        until(lambda: "<b>.json No record is a JSON object" in form.text)
        assert "RUNNING" in form.text and form.buttons("Watch")[0].disabled
    finally:
        form.click("Stop")
    until(lambda: not form.buttons("Watch")[0].disabled)
    assert "WARNING" in form.text and not form.buttons("Stop") and home.rows() == [(1, "a")]


@pytest.mark.browser
def test_a_cell_streams_in_the_background_until_stop_is_clicked(home):
    source = "%load_ext guzzle_magic\n%guzzle tail -s data/inbox -d out --endpoint lake -X"
    with notebook(home.root, source) as (page, errors):
        view = page.locator(".gz-app")
        view.get_by_text("watching for files").wait_for()
        old_file(home, "a.json", lines((1, "a")))
        view.get_by_text("Latest loads").wait_for()
        view.get_by_role("button", name="Stop").click()
        view.get_by_text("SUCCESS").wait_for()
    assert (home.rows(), errors) == ([(1, "a")], [])
