"""Double clicks, interrupts, restarts and large files, in real JupyterLab."""

import threading
from pathlib import Path

import pytest

from support.batches import contexts, group
from support.lab import Forms, notebook, run_cell, shot, toolbar
from support.processes import is_alive, shell_job, started_by_script
from support.server import wait_until
from support.tailing import lines
from support.workspace import Workspace

pytestmark = pytest.mark.browser

UI = "%load_ext guzzle_magic\n%guzzle ui"


def statuses(home, name):
    return [run["status"] for run in home.guzzle.command("runs", f"name={name}").to_json()]


def double_click(forms, label):
    """As slowly as a desktop allows, so that the page can change between the two clicks."""
    forms.pause()
    forms.button(label, forms.app.locator(".gz-page")).click()
    forms.page.wait_for_timeout(250)
    forms.page.mouse.down(click_count=2)
    forms.page.mouse.up(click_count=2)


def start_job(forms, name):
    forms.tab("Run")
    forms.field("Name").select_option(name)
    forms.sees(f"%guzzle run job {name}")
    forms.click("Run")


def test_one_click_is_one_action_and_the_chosen_file_is_the_one_uploaded(home):
    home.put("out", [{"id": 0}])
    home.ingestion({"id": "int"}, target={"properties": {"table": "budget"}})
    home.conf("uploads/budget", {"job": "job"})
    group(home, "g", ["job"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "g"}]})
    home.guzzle.init_batch(business_date="2024-03-01")
    with notebook(home.root, UI) as (page, errors):
        forms = Forms(page)
        double_click_a_quick_append(forms, home)
        double_click_skip(forms, home)
        choose_a_small_file_then_a_large_one(forms, home)
        assert errors == []


def double_click_a_quick_append(forms, home):
    forms.tab("Tools")
    forms.type(forms.field("Query"), "INSERT INTO out VALUES (1)")
    forms.click("Run")  # Once everything is imported, the next run ends between two clicks.
    wait_until(lambda: home.rows() == [(0,), (1,)])
    forms.button("Stop").wait_for(state="hidden")
    forms.type(forms.field("Query"), "INSERT INTO out VALUES (2)")
    double_click(forms, "Run")
    forms.tab("Batches")  # The kernel takes clicks in order, so it has had both by now.
    wait_until(lambda: (2,) in home.rows())
    forms.pause()
    assert home.rows() == [(0,), (1,), (2,)]


def double_click_skip(forms, home):
    forms.click("OPEN")
    double_click(forms, "Skip this batch…")
    forms.sees("Skip the batch of system=shop for 2024-03-01?")
    shot(forms.page, "skip")
    forms.click("Cancel")
    forms.sees("Nothing was done")
    assert home.guzzle.command("batches").to_json()[0]["status"] == "OPEN"
    forms.click("Skip this batch…")
    forms.click("Carry this out")
    forms.sees("is now ABORTED")


def choose_a_small_file_then_a_large_one(forms, home):
    def choose(name, content):
        forms.app.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})

    def path():
        return forms.app.get_by_placeholder("data/budget.csv").input_value()

    forms.tab("Uploads")
    choose("first.csv", b"id\n1\n")
    wait_until(lambda: path().endswith("first.csv"))
    choose("large.csv", b"id\n" + b"1\n" * 6 * 2**20)
    forms.sees("large.csv is too large")
    shot(forms.page, "too_large")
    forms.click("Upload and check")
    forms.sees("Choose a file first")
    choose("largest.csv", content := (b"id\n" + b"1234567\n" * 2**20)[: 5 * 2**20])
    wait_until(lambda: path().endswith("largest.csv"))
    assert Path(path()).read_bytes() == content
    forms.click("Upload and check")
    forms.sees("Uploaded by")
    assert [upload["file"] for upload in home.guzzle.command("uploads").to_json()] == ["largest.csv"]


def test_interrupts_and_restarts_leave_nothing_running(home):
    shell_job(home, "slow", "sleep 600 & echo $$ $! > pids; wait")
    with notebook(home.root, UI) as (page, _):
        forms = Forms(page)
        start_job(forms, "slow")
        processes = started_by_script(home)
        toolbar(page, "interrupt-kernel")
        forms.button("Resume").wait_for()
        shot(page, "form_interrupted")
        assert statuses(home, "slow") == ["ABORTED"] and not any(map(is_alive, processes))

        run_cell(page, "%guzzle run job slow")
        processes = started_by_script(home)
        toolbar(page, "interrupt-kernel")
        told = page.locator('.jp-OutputArea-output:has-text("ABORTED")').inner_text()
        shot(page, "cell_interrupted")
        run_id = home.guzzle.command("runs").to_json()[0]["job_instance_id"]
        assert run_id in told and "guzzle run job slow" in told and "Traceback" not in told
        assert not any(map(is_alive, processes))

        run_cell(page, UI)
        start_job(forms, "slow")
        processes = started_by_script(home)
        toolbar(page, "restart-kernel")
        page.locator(".jp-Dialog .jp-mod-accept").click()
        wait_until(lambda: not any(map(is_alive, processes)))
        wait_until(lambda: statuses(home, "slow") == ["ABORTED"] * 3)
        page.get_by_text("| Idle").wait_for()  # The server hangs if it is ended during a restart.


def test_a_new_form_shows_the_earlier_watch_and_stop_ends_a_hanging_plan(home):
    header = "project_name,source_table_name,target_table_name,target_catalog,target_schema,connection_name\n"
    (home.root / "tables.csv").write_text(f"{header}crm,a,a,main,sales,sf\n")
    is_asked, may_answer = threading.Event(), threading.Event()
    with Workspace() as workspace, notebook(home.root, UI, **workspace.environment) as (page, errors):
        forms = Forms(page)
        forms.tab("Tail")
        forms.type(forms.field("Folder or file"), "data/inbox")
        forms.type(forms.field("Table"), "out")
        forms.click("Watch")
        forms.sees("watching for files")
        run_cell(page, UI)
        earlier = forms.card("Started earlier")
        home.file("a.json", lines((1, "a")))
        earlier.get_by_text("Latest loads").wait_for()
        shot(page, "earlier_watch")
        forms.click("Stop", earlier)
        earlier.get_by_text("SUCCESS").wait_for()

        workspace.after_call = lambda call: (is_asked.set(), may_answer.wait())
        try:
            forms.describe_bundle("tables.csv", workspace.host)
            forms.click("Generate")
            forms.sees("written to")
            forms.click("Plan")
            assert is_asked.wait(120)
            forms.click("Stop")
            forms.card("Publish").get_by_text("Stopped.").wait_for(timeout=30_000)  # Well before any timeout.
        finally:
            may_answer.set()
        assert errors == []
