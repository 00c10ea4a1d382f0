"""What Batches, Monitor, Uploads and Tail tell, in their commands and in their forms."""

import pytest

from guzzle_magic.errors import Stopped
from guzzle_magic.orchestration.batch_stage import BatchStage
from guzzle_magic.runtime.session import Session
from support.batches import contexts, failure, group
from support.forms import open_ui
from support.tailing import Tail, lines


@pytest.fixture
def shop(home, monkeypatch):
    monkeypatch.chdir(home.root)
    home.ingestion({"id": "int"}, name="Load_Orders", pattern="${business_date[8..9]}.csv", reject={})
    group(home, "g", ["Load_Orders"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "g"}]})
    return home


def dates(ui):
    return [cell.value for cell in ui.having("date") if cell.value]


def test_batches_counts_its_failures_filters_and_jumps(shop):
    shop.file("01.csv", "id\n1\n")
    shop.guzzle.init_batch(start_date="2024-03-01", increments=25)
    failure(shop.guzzle.run_stage)
    assert "batches: 25  FAILED: 1  OPEN: 23  SUCCESS: 1" in repr(shop.guzzle.command("batches", "limit=1"))
    ui = open_ui(shop, "batches")
    assert "1 failed or stopped · 23 open · 1 succeeded" in ui.text and "2024-03-02" not in dates(ui)
    assert dates(ui.set("Go to date", "2024-03-12"))[::9] == ["2024-03-12", "2024-03-03"]
    assert dates(ui.set("Show", "FAILED")) == ["2024-03-02"]
    assert "%guzzle batches system=shop status=FAILED end_date=2024-03-12" in ui.lines[0]
    assert "No batch matches" in ui.set("Show", "RUNNING").text


def test_a_stopped_stage_is_aborted_in_the_list_as_in_its_result(shop, monkeypatch):
    def stop(stage, active):
        active.stop.set()
        raise Stopped("Stopped.")

    monkeypatch.setattr(BatchStage, "_run_groups", stop)
    shop.guzzle.init_batch(business_date="2024-03-01")
    assert failure(shop.guzzle.run_stage).result.children[0]["status"] == "ABORTED"
    listed = shop.guzzle.command("batches")
    assert [(batch["stages"], batch["stopped"]) for batch in listed.to_json()] == [({"STG": "FAILED"}, ["STG"])]
    assert "FAILED  ABORTED" in repr(listed)
    ui = open_ui(shop, "batches").click("ABORTED").click("Skip this batch…").click("Carry this out")
    assert ui.buttons("SKIPPED")


def test_monitor_searches_names_by_any_part_and_drops_a_run_that_is_filtered_out(shop):
    shop.file("01.csv", "id\n1\n")
    shop.run("Load_Orders", business_date="2024-03-01")
    found = {text: len(shop.guzzle.command("runs", f"search={text}").runs) for text in ("D_ORD", "%", "l_a", "!")}
    assert found == {"D_ORD": 1, "%": 0, "l_a": 0, "!": 0}
    ui = open_ui(shop, "monitor").set("Name", "orders").click("Load_Orders")
    assert ui.set("Status", "SUCCESS").buttons("Summary")
    assert "No runs found" in ui.set("Started until", "2020-01-01").text and not ui.buttons("Summary")


def test_monitor_counts_deleted_rows_apart_from_written_ones(home):
    home.processing("merge", primary_key_columns=["id"], delete_absent=True)
    home.put("src", [{"id": n} for n in range(7)])
    home.run()
    home.put("src", [{"id": 0}, {"id": 8}])
    home.run()
    assert "2 0 1 6 job" in open_ui(home, "monitor").text


def test_a_finished_replay_counts_the_rows_now_there_and_says_why_it_warned(shop):
    for day, content in ((1, "id\n1\n"), (2, "id\n2\n3\nbad\n")):
        shop.file(f"{day:02}.csv", content)
        shop.guzzle.init_batch(business_date=f"2024-03-{day:02}")
        ran = shop.guzzle.run_stage()
    replayed = shop.guzzle.command("replay", "from=2024-03-02", "--yes")
    (table,) = (row for row in replayed.results["tables"] if row["table"] == "shop.out")
    assert (table["rows when rewound"], table["rows after"]) == (1, 3)
    warned = [run for run in Session(shop.root).repository.runs() if run.status == "WARNING"]
    assert {run.module for run in warned} == {"ingestion", "job_group", "stage", "batches", "replay"}
    assert all("1 invalid row set aside" in run.message for run in [*warned, ran.run])


def test_tail_lists_every_quarantined_file_until_it_is_loaded_or_its_copy_deleted(home):
    tail = Tail(home, "--endpoint", "lake")
    for number in range(12):
        home.file(f"bad{number:02}.json", f"garbage {number}")
    home.file("good.json", lines((1, "a"), (1, "a")))
    first = repr(tail("-d", "out", "-D", "id"))
    assert all(f"bad{number:02}.json" in first for number in range(12)) and "kept within a load" in first
    later = tail("-d", "out", "-D", "id")
    assert (later.status, len(later.to_json()["in_quarantine"])) == ("SUCCESS", 12)
    home.file("bad00.json", lines((2, "b")))
    next((home.root / ".guzzle").rglob("bad01.json")).unlink()
    assert "10 files in quarantine" in repr(tail("-d", "out", "-D", "id"))


@pytest.fixture
def budget(home):
    home.ingestion({"id": {"data_type": "int", "nullable": False}, "note": {}}, pattern="*.csv")
    home.conf("uploads/budget", {"job": "job", "approval": True})
    return home.root / "b.csv"


def test_a_refused_upload_lists_every_bad_row_with_its_values_and_advises_the_uploader(home, budget):
    budget.write_text("id,note\n" + "".join(f"x{n},<i>{n}\n" for n in range(25)))
    error = failure(home.guzzle.command, "upload", "add", "budget", budget)
    (table,) = error.result.to_json()["preview"]["tables"]
    assert table["columns"] == ["file", "line", "reason", "id", "note"]
    assert [row[3:] for row in table["rows"]] == [[f"x{n}", f"<i>{n}"] for n in range(25)]
    assert "Correct the file, and upload it again" in str(error) and "reject:" not in str(error)
    assert "<i>" not in (html := error.result._repr_html_()) and "reject:" in html.partition("<details")[2]


def test_a_template_shows_what_to_upload_and_the_uploader_is_not_offered_approve(home, budget):
    budget.write_text("id,note\n1,a\n")
    ui = open_ui(home, "uploads")
    assert "Format: CSV Columns: id (int, needed), note" in ui.text
    ui.field("File").controls()[-1].value = str(budget)
    assert "PENDING" in ui.click("Upload and check").text and ui.buttons("Reject") and not ui.buttons("Approve")
