"""The Uploads and Git tabs, without a browser."""

import json
import os
import shutil
from base64 import b64encode

import pytest

from support.forms import open_ui
from support.programs import require

pytestmark = pytest.mark.slow


def test_a_file_is_chosen_checked_approved_by_another_and_loaded(home, monkeypatch):
    home.ingestion({"id": "int"})
    home.conf("uploads/budget", {"job": "job", "approval": True})
    monkeypatch.setenv("JUPYTERHUB_USER", "ana")
    form = open_ui(home, "uploads")
    from_browser = form.having("chooser")[0].children[1]
    from_browser.value = json.dumps({"name": "b.csv", "size": 5, "content": b64encode(b"id\n7\n").decode()})
    assert "PENDING" in form.click("Upload and check").text and not form.buttons("Load")
    assert "Someone else must approve it" in form.text and not form.buttons("Approve")

    monkeypatch.setenv("JUPYTERHUB_USER", "ben")
    form = open_ui(home, "uploads")
    (upload,) = home.guzzle.command("uploads").to_json()
    assert "Uploaded by ana" in form.choose(upload["upload_id"]).text
    assert "SUCCESS" in form.click("Approve").click("Load").text and not form.buttons("Reject")
    assert home.rows() == [(7,)]


def test_a_change_is_seen_committed_and_found_in_the_history(home, monkeypatch):
    require(shutil.which("git"), "Git", "git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    form = open_ui(home, "git").click("Start a repository")
    assert "Write a message" in form.click("Commit").text
    assert "Committed 2 files" in form.set("Message", "x=1 to start").click("Commit").text
    assert "now on the branch trial" in form.set("New branch", "trial").click("Make").text

    home.job("a", "note: <b>bold</b>\n")
    home.job("b", "other: 1\n")
    form = open_ui(home, "git").choose("conf/default/jobs/a.yml")
    assert "+note: <b>bold</b>" in form.text and "other" not in form.text
    assert "Committed 1 file" in form.set("Message", "Add a").click("Commit").text
    history = form.card("History")
    assert [label.split(" · ")[-1] for label, _ in history.controls()[0].options] == ["Add a", "x=1 to start"]
    history.choose(history.controls()[0].options[1][1])
    assert "+technology: delta" in form.text
    form.set("Branch", "main")
    assert not (home.root / "conf/default/jobs/a.yml").exists()
