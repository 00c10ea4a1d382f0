"""The first screen, pages that refresh themselves, and tables that sort, without a browser."""

import ipywidgets as w
import pytest

from guzzle_magic.events import JobFinished, Progress
from guzzle_magic.runtime.session import Session
from guzzle_widgets.desk import Desk
from guzzle_widgets.run_progress import RunProgress
from support.batches import contexts, group
from support.forms import View, open_ui, wait


@pytest.fixture
def shop(home, monkeypatch):
    monkeypatch.setenv("GUZZLE_PLAIN_WIDGETS", "1")
    home.file("a.csv", "id\n41\n2\n")
    home.ingestion({"id": "int"}, name="load", target={"operation": "overwrite", "properties": {"table": "orders"}})
    home.code("totals.sql", "SELECT sum(id) AS total FROM orders")
    home.code("other.sql", "SELECT 1 AS one")
    return home


def opened(home, *words):
    app = home.guzzle.command("ui", *words).app
    wait()
    return View(app.widget), lambda: (app.live.poll(), wait())


def listed(ui):
    return {" ".join(label.split(" · ")[:2]) for label, _ in ui.controls(w.Select)[0].options}


def test_plain_widgets_show_states_and_build_from_a_job(shop):
    ui, _ = opened(shop)
    assert listed(ui) == {"Out of date load", "Out of date totals", "Out of date other", "*.csv inbox"}
    assert "It has not run yet" in ui.choose("job load").text
    assert "41" in ui.click("Preview").text and shop.version("orders") is None
    assert "%guzzle build load+" in ui.click("Build from here").lines[0]
    assert listed(ui) >= {"Fresh load", "Fresh totals", "Out of date other"}
    assert shop.rows(table="totals") == [(43,)]
    ui.choose("job totals")
    assert "total: bigint 43" in ui.text
    assert "lake.shop.orders.id" in ui.click("Column lineage").text
    assert "inserted 1" in ui.click("Last run").text
    assert "sum(id)" in str([box.value for box in ui.click("Edit").controls()])


def test_the_graph_narrows_to_a_group(shop):
    group(shop, "g", ["load", "totals"])
    ui, _ = opened(shop)
    ui.controls(w.Dropdown)[0].value = "g"
    wait()
    assert listed(ui) == {"Out of date load", "Out of date totals", "*.csv inbox"}


def test_pages_follow_what_another_caller_does(shop):
    group(shop, "g", ["other"])
    contexts(shop, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "g"}]})
    shop.conf("uploads/orders", {"job": "load"})
    views = {name: opened(shop, name) for name in ("overview", "monitor", "batches", "uploads")}
    shop.guzzle.init_batch(business_date="2024-03-01")
    shop.guzzle.command("run", "stage", "system=shop")
    shop.guzzle.command("build", "load")
    shop.guzzle.command("upload", "add", "orders", str(shop.file("new.txt", "id\n7\n").rename(shop.root / "new.csv")))
    overview, monitor, batches, uploads = (view for view, _ in views.values())
    assert "SUCCESS" not in monitor.text + batches.text and "Fresh load" not in listed(overview)
    for _, poll in views.values():
        poll()
    assert "SUCCESS" in monitor.text and "SUCCESS" in batches.text and "Fresh load" in listed(overview)
    assert "new.csv" in str(uploads.controls(w.Select)[0].options)


def test_a_table_sorts_all_its_rows_and_pages(home):
    def column():
        return View(ui.having("table-cells")[0]).text.split()[1:]

    ui = open_ui(home, "sql").set("Query", "SELECT nullif(id, 3) AS n FROM range(300)").click("Run")
    assert "Rows 1 to 25 of 300." in ui.text
    assert ui.click("n") and column()[:5] == ["0", "1", "2", "4", "5"]
    assert ui.click("n") and column()[:2] == ["299", "298"]
    assert ui.click("Next") and column()[0] == "274"
    assert "first 10,000 of 20,000 rows" in ui.set("Query", "SELECT id FROM range(20000)").click("Run").text


def test_progress_shows_rows_and_time(monkeypatch):
    clock, view = [0.0], w.HTML()
    monkeypatch.setattr("guzzle_widgets.run_progress.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    progress = RunProgress(view)
    progress(Progress(1, "<b>a", "reading"))
    progress(Progress(2, "b", "writing", rows=12_000))
    clock[0] = 65.0
    progress(JobFinished(1, "<b>a", "SUCCESS", "", 3))
    progress._draw()
    assert View(view).text == "b writing, 12,000 rows, 1:05 SUCCESS <b>a 3 rows, 65.0 s"


def test_rows_of_files_are_counted_while_they_are_read(home, monkeypatch):
    monkeypatch.setattr("guzzle_magic.jobs.ingestion.source_reader.PROGRESS_SECONDS", 0)
    home.file("a.csv", "id\n1\n2\n")
    home.file("b.csv", "id\n3\n")
    home.ingestion({"id": "int"})
    events = []
    Desk(Session(home.root)).call(["run", "job", "job"], listener=events.append)
    assert [event.rows for event in events if isinstance(event, Progress) and event.activity == "reading"] == [2, 3]
