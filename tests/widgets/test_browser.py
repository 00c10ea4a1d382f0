"""From a CSV file to a published bundle, by clicking in real JupyterLab."""

import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from support.lab import Forms, notebook, save_notebook
from support.workspace import Workspace

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=document.title='run'>"
TABLE_LIST = (
    "project_name,source_table_name,target_table_name,target_catalog,target_schema,connection_name\n"
    "crm,Account,account,main,sales,sf\n"
)


def test_the_whole_journey(home):
    (drop := home.root / "drop").mkdir()
    rows = "".join(f"{n},2024-03-01,{n}.50\n" for n in (1, 2, 3))
    (drop / "orders_2024-03-01.csv").write_text(f"id,day,amount\n{rows}4,2024-03-01,{MARKUP}\n")
    (drop / "orders_2024-03-02.csv").write_text("id,day,amount\n5,2024-03-02,5.50\n")
    (home.root / "tables.csv").write_text(TABLE_LIST)
    home.put("big", pa.table({"n": range(100_000)}))
    home.processing("append", name="endless", sql="SELECT max(a.n + b.n + c.n) AS n FROM big a, big b, big c")

    with (
        Workspace() as workspace,
        notebook(home.root, "%load_ext guzzle_magic\n%guzzle ui", **workspace.environment) as (page, errors),
    ):
        forms = Forms(page)
        make_a_connection(forms)
        make_a_job_from_the_file(forms)
        run_it_and_see_its_rejects(forms)
        assert home.rows(table="orders") == [(n, date(2024, 3, 1), Decimal(f"{n}.50")) for n in (1, 2, 3)]
        assert home.rows("id", "amount", table="orders_rejects") == [("4", MARKUP)]
        assert forms.app.locator("img").count() == 0

        define_a_group_and_a_stage(forms)
        initialise_and_run_batches(forms)
        assert home.rows("id", table="orders") == [(1,), (2,), (3,), (5,)]

        stop_a_long_run(forms)
        assert home.version("out") is None
        assert [run["status"] for run in home.guzzle.command("runs", "name=endless").to_json()] == ["ABORTED"]

        publish_a_bundle(forms, workspace)
        ((pipeline,), (job,)) = workspace.pipelines.values(), workspace.jobs.values()
        assert pipeline["ingestion_definition"]["objects"][0]["table"]["source_table"] == "Account"
        assert "crm_01_p01" in job["name"]

        save_notebook(page)
        saved = (home.root / "forms.ipynb").read_text()
        assert "run job_group" in "".join(json.loads(saved)["cells"][0]["outputs"][-1]["data"]["text/html"])
        assert workspace.environment["DATABRICKS_TOKEN"] not in saved
        complete_a_line(page)
        assert errors == []


def make_a_connection(forms):
    forms.tab("Connections")
    forms.click("New endpoint")
    forms.type(forms.app.get_by_placeholder("Name the new endpoint"), "drop")
    forms.type(forms.field("Folder"), "drop")
    forms.click("Test")
    forms.sees("It holds 2 files")
    forms.click("Save")
    forms.sees("Saved")


def make_a_job_from_the_file(forms):
    forms.tab("Jobs")
    forms.click("New job")
    forms.field("Look in").select_option("drop")
    forms.field("File or table").select_option("orders_2024-03-01.csv")
    forms.sees(MARKUP)
    forms.click("Use these columns")
    forms.sees("Valid if")
    # Its one bad value left `amount` as text. The last row of the grid is that column's.
    inputs = forms.visible(".gz-grid input", forms.card("Columns")).all()
    forms.type([control for control in inputs if control.input_value() == "string"][-1], "decimal(18,2)")
    forms.type(forms.field("Files"), "orders_${business_date[0..9]}.csv")
    forms.type(forms.field("Fail above .%."), "half")
    forms.click("Save")
    forms.visible(".gz-field .gz-mistake", forms.card("Invalid rows")).get_by_text("Expected a number").wait_for()
    forms.type(forms.field("Fail above .%."), "50")
    forms.click("Save")
    forms.sees("Saved")


def run_it_and_see_its_rejects(forms):
    forms.click("Run…")
    forms.sees("%guzzle run job load_orders")
    # Straight from the box to the button, with no Enter between.
    forms.field("business_date").fill("2024-03-01")
    forms.click("Run")
    forms.click("Open in Monitor")
    forms.sees("Rejects of load_orders")
    forms.sees(f"amount: '{MARKUP}' is not a valid decimal(18,2)")


def define_a_group_and_a_stage(forms):
    forms.tab("Groups")
    forms.type(forms.app.get_by_placeholder("Name the new job group"), "intake")
    forms.click("+ Add to jobs")
    forms.type(forms.card("Jobs").locator("input").first, "load_orders")
    forms.click("Save")
    forms.sees("Saved")
    forms.click("Contexts and stages")
    forms.visible(".gz-with-list select").select_option("intake")
    forms.click("Save")
    forms.sees("%%guzzle config save contexts")
    forms.sees("Saved")


def initialise_and_run_batches(forms):
    forms.tab("Batches")
    forms.type(forms.field("From"), "2024-03-01")
    forms.type(forms.field("To"), "2024-03-02")
    forms.click("Initialise")
    forms.sees("Made 2 batches")
    forms.click("Run stages")
    forms.sees("2 batch stages succeeded")
    forms.visible(".gz-status.gz-tone-good").nth(1).click()
    forms.sees("Skipped 1 file already loaded")


def stop_a_long_run(forms):
    forms.tab("Run")
    forms.field("Name").select_option("endless")
    forms.sees("%guzzle run job endless")
    forms.click("Run")
    forms.visible(".gz-console div:has(> progress)").get_by_text("endless").wait_for()
    forms.click("Stop")
    forms.sees("ABORTED")


def publish_a_bundle(forms, workspace):
    forms.describe_bundle("tables.csv", workspace.host)
    forms.click("Preview")
    forms.sees("Every 15 minutes")
    forms.click("Generate")
    forms.sees("written to")
    forms.click("Plan")
    forms.visible('button:text-is("Publish"):enabled').wait_for()
    assert workspace.writes == []
    forms.click("Publish")
    forms.sees("%guzzle bundle publish")
    forms.card("Publish").get_by_text("SUCCESS").wait_for()


def complete_a_line(page):
    editor = page.locator(".jp-Cell .cm-content").first
    editor.click()
    page.keyboard.press("Control+End")
    page.keyboard.type("\n%guzzle run job ")
    page.keyboard.type("lo")
    page.keyboard.press("Tab")
    editor.get_by_text("load_orders").or_(page.locator(".jp-Completer").get_by_text("load_orders")).first.wait_for()
