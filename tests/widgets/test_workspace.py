"""The first screen in real JupyterLab: by keyboard, across restarts, on other stores and on ipywidgets 7."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.lab import Forms, notebook, run_cell, save_notebook, shot, toolbar
from support.processes import shell_job, started_by_script
from support.programs import require
from support.spark import connect_url
from support.stores import keep_repository_on

pytestmark = pytest.mark.browser

UI = "%load_ext guzzle_magic\n%guzzle ui"
RUN_AGAIN = "This view is not connected to a kernel. Run the cell again."
MARKUP = "<img src=x onerror=document.title='run'>"
OLD_PYTHON = Path(__file__).parents[2] / ".venv-serverless-4/bin/python"


def sees_state(forms, name, state):
    forms.box(name).get_by_text(state).wait_for()


def sees_only_the_line(page):
    page.get_by_text(RUN_AGAIN).wait_for()
    assert page.locator(".jp-OutputArea").first.inner_text().strip() == RUN_AGAIN


def pan_and_zoom(page):
    canvas, box = page.locator(".gz-canvas").bounding_box(), page.locator(".gz-box").first
    before = box.bounding_box()
    page.mouse.move(canvas["x"] + 2, canvas["y"] + 2)
    page.mouse.down()
    page.mouse.move(canvas["x"] + 52, canvas["y"] + 2)
    page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)
    page.get_by_role("button", name="Zoom in").click()
    assert box.bounding_box()["width"] > before["width"]


def test_from_an_empty_folder_by_keyboard_then_a_restart_and_a_reopening(tmp_path):
    with notebook(tmp_path, UI, theme="JupyterLab Dark", saves_widgets=False, height=1000) as (page, errors):
        forms, press = Forms(page), page.keyboard.press
        forms.button("Start from the demo").press("Enter")
        sees_state(forms, "daily_sales", "Out of date")
        assert not page.get_by_text(RUN_AGAIN).is_visible()
        forms.pause()
        forms.button("As of 2024-03-02").press("Enter")
        forms.sees("%guzzle overview business_date=2024-03-02")
        forms.app.get_by_placeholder("Find a job").fill("load_cust")
        press("Enter")
        press("ArrowRight")
        press("Enter")
        forms.visible(".gz-about h4").get_by_text("dim_customer").wait_for()
        forms.pause()
        forms.button("Build").press("Space")
        sees_state(forms, "daily_sales", "Fresh")
        shot(page, "overview_dark")
        assert errors == []

        toolbar(page, "restart-kernel")
        page.locator(".jp-Dialog .jp-mod-accept").click()
        sees_only_the_line(page)
        shot(page, "restarted")
        save_notebook(page)
        page.route("**/extensions/anywidget/**", lambda route: route.abort())  # As in a Jupyter that lacks it.
        page.reload()
        sees_only_the_line(page)
        page.get_by_text("| Idle").wait_for()
        run_cell(page, UI)
        forms.click("Use plain widgets")
        forms.visible(".gz-overview select").select_option("Out of date · daily_sales · lake.shop.daily_sales")
        forms.sees("revenue: decimal")
        assert not forms.button("Use plain widgets").count()


def test_a_large_graph_folds_and_follows_another_process(home):
    for n in range(60):
        home.code(f"{'abc'[n % 3]}/t{n}.sql", f"SELECT * FROM t{n - 3}" if n > 2 else "SELECT 1 AS id")
    home.ingestion(pattern=MARKUP)
    shell_job(home, "slow", "sleep 600 & echo $$ $! > pids; wait")
    with notebook(home.root, UI) as (page, errors):
        forms = Forms(page)
        sees_state(forms, "b", "Out of date")
        assert forms.box(MARKUP).is_visible() and not forms.box("t1").count()
        forms.box("b").click()
        forms.box("t1").press("Enter")  # The fold of the first ten.
        forms.box("t4").press("Enter")
        forms.click("Lineage only")
        assert forms.visible(".gz-box").count() == 20 and forms.app.locator("img").count() == 0
        forms.click("Lineage only")
        pan_and_zoom(page)

        with ThreadPoolExecutor() as other:
            other.submit(home.cli, "run", "job", "slow")
            started_by_script(home)
            forms.visible('.gz-legend [data-state="running"]').click()
            forms.box("slow").click()
            forms.click("Last run")
            forms.click("Open in Monitor")
            forms.click("Stop this run")
        forms.visible(".gz-list").get_by_text("ABORTED").wait_for()

        run_cell(page, "%guzzle lineage")
        forms.app.get_by_placeholder("Find a job").fill("shop.t58")
        page.keyboard.press("Enter")
        forms.box("t58").wait_for()
        shot(page, "lineage")
        assert errors == []


@pytest.mark.postgres
def test_two_environments_on_postgresql_and_spark(home, spark, request):
    keep_repository_on("postgres", home, request)
    home.conf("instance/spark/cluster", {"remote": connect_url()})
    home.conf("instance/physical-endpoints/lake", {"technology": "delta", "path": "data/${tag}", "database": "shop"})
    for name in ("dev", "prod"):
        home.conf(f"instance/environments/{name}", {"custom_parameters": {"tag": name}})
    home.code("answer.sql", "SELECT 6 * 7 AS n")
    with notebook(home.root, UI) as (page, errors):
        forms = Forms(page)
        forms.sees("Add environment=NAME")
        forms.visible(".gz-header select").select_option("dev")
        sees_state(forms, "answer", "Out of date")
        forms.type(forms.app.get_by_placeholder("business_date="), "guzzle.spark.name=cluster")
        forms.click("Build")
        sees_state(forms, "answer", "Fresh")
        forms.box("answer").click()
        forms.app.get_by_role("cell", name="42", exact=True).wait_for()
        forms.visible(".gz-header select").select_option("prod")
        sees_state(forms, "answer", "Out of date")
        assert errors == []
    [run] = home.guzzle.command("runs", "name=answer").to_json()
    assert (run["environment"], run["engine"].startswith("spark")) == ("dev", True)


def test_on_ipywidgets_7_with_custom_and_plain_widgets(home):
    require(OLD_PYTHON.exists(), "ipywidgets 7", "`make databricks`")
    home.code("numbers.sql", "SELECT id FROM range(30)")
    with notebook(home.root, f"import ipywidgets; assert ipywidgets.__version__ < '8'\n{UI}", python=OLD_PYTHON) as (
        page,
        _,
    ):
        forms = Forms(page)
        sees_state(forms, "numbers", "Out of date")
        forms.click("Build")
        sees_state(forms, "numbers", "Fresh")
        run_cell(page, "%env GUZZLE_PLAIN_WIDGETS=1\n%guzzle ui")
        forms.visible(".gz-overview select").select_option("Fresh · numbers · lake.shop.numbers")
        forms.click("id: bigint")
        forms.visible(".gz-ascending").wait_for()
        shot(page, "plain")
