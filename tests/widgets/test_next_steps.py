"""Every failure offers its next step: as a line in a terminal, and as a button in a form."""

import json
import shlex
import threading
from datetime import date

import pytest

from guzzle_magic.loading.destination import lock_of
from guzzle_magic.runtime.session import Session
from support.batches import contexts, failure, group
from support.forms import open_ui


@pytest.fixture
def shop(home, monkeypatch):
    monkeypatch.chdir(home.root)
    home.ingestion({"id": "int", "day": "date"}, pattern="${business_date[8..9]}.csv", reject={"failure_threshold": 50})
    group(home, "g", ["job"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "g"}]})
    return home


def deliver(home, day, *ids):
    return home.file(f"{day:02}.csv", "id,day\n" + "".join(f"{id_},2024-03-{day:02}\n" for id_ in ids))


def run_day(home, day, *ids):
    deliver(home, day, *ids)
    home.guzzle.init_batch(business_date=f"2024-03-{day:02}")
    return home.guzzle.run_stage()


def correct_rejects(ui, home):
    next(box for box in ui.controls() if getattr(box, "placeholder", "") == "optional").value = "fixes.csv"
    ui.click("Export rejects")
    (fixes := home.root / "fixes.csv").write_text(fixes.read_text().replace("bad", "9"))
    return ui.click("Retry the corrected rows").click("Carry this out")


@pytest.mark.parametrize("action", ["Export rejects", "Retry rejects…"])
def test_a_failed_runs_rejects_say_to_correct_the_file_and_offer_to_run_again(shop, action):
    deliver(shop, 1, *["bad"] * 6)
    shop.fails(business_date="2024-03-01")
    ui = open_ui(shop, "monitor").click("job").click("Repair").click(action)
    assert "Correct the file, and run the job again" in ui.text and "open reject" not in ui.text
    deliver(shop, 1, 1, 2)
    assert "SUCCESS" in ui.click("Run again").text and shop.rows("id") == [(1,), (2,)]


def test_a_job_that_failed_in_a_batch_is_run_again_with_its_batch(shop):
    failure(run_day, shop, 1, "bad")
    ui = open_ui(shop, "monitor").click("job").click("Rejects")
    deliver(shop, 1, 1)
    ui.click("Run again")
    assert [batch["status"] for batch in shop.guzzle.command("batches").to_json()] == ["SUCCESS"]


def test_a_terminal_prints_the_whole_command_and_json_has_its_words(shop):
    run_day(shop, 1, 1)
    (shop.root / "data/inbox/01.csv").unlink()
    error = failure(shop.guzzle.command, "replay", "from=2024-03-01", "--home", shop.root)
    words = ["replay", "from=2024-03-01", "--anyway", "--home", str(shop.root)]
    assert str(error).endswith(f"\nTo replay anyway: guzzle {shlex.join(words)}")
    assert json.loads(json.dumps(error.to_json()))["next_commands"] == [{"label": "Replay anyway", "words": words}]


def test_a_replay_offers_to_take_later_runs_back_and_to_go_on_anyway(shop):
    run_day(shop, 1, 1)
    run_day(shop, 2, 2)
    deliver(shop, 3, 3)
    shop.run(business_date="2024-03-03")
    (shop.root / "data/inbox/02.csv").unlink()
    ui = open_ui(shop, "monitor").click("job", 2).click("Repair").click("Replay from its date…")
    assert "undo=" not in ui.text and "--anyway" not in ui.click("Take those runs back too").text
    assert "Replay 2 dates" in ui.click("Replay anyway").text and shop.rows("id") == [(1,), (2,), (3,)]
    assert "undo=" in ui.lines[-1] and "--anyway" in ui.lines[-1]
    deliver(shop, 2, 2)
    ui.click("Carry this out").click("Carry this out")
    assert shop.rows("id") == [(1,), (2,)]


def test_an_undo_offers_to_take_later_runs_back(shop):
    for day in (1, 2, 3):
        deliver(shop, day, day)
        shop.run(business_date=f"2024-03-{day:02}")
    ui = open_ui(shop, "monitor").click("job", 1).click("Repair").click("Undo this run…")
    ui.click("Take those back too").click("Carry this out")
    assert shop.rows("id") == [(1,)]


def test_retried_rejects_offer_to_build_what_is_out_of_date(shop):
    sql = "SELECT day, count(*) AS n FROM out WHERE day = to_date('${business_date}') GROUP BY day"
    keys = {"primary_key_columns": ["day"], "incremental": True}
    shop.processing("merge", name="daily", sql=sql, properties={"table": "daily"}, **keys)
    shop.processing("overwrite", name="total", sql="SELECT sum(n) AS n FROM daily", properties={"table": "total"})
    shop.processing("append", name="log", sql=sql, properties={"table": "log"})
    group(shop, "g", ["job", "daily", "total", "log"])
    run_day(shop, 1, 1, "bad")
    run_day(shop, 2, 2)
    ui = correct_rejects(open_ui(shop, "monitor").set("Name", "job").click("job", 1).click("Repair"), shop)
    assert "have not seen the new rows: daily, log, total" in ui.text and "A build cannot correct log" in ui.text
    assert shop.rows(table="total") == [(2,)]
    ui.click("Build what is out of date")
    assert shop.rows(table="daily") == [(date(2024, 3, 1), 2), (date(2024, 3, 2), 1)]
    assert shop.rows(table="total") == [(3,)] and len(shop.rows(table="log")) == 2


@pytest.mark.parametrize("action", ["show", "export"])
def test_rejects_are_read_while_their_table_is_being_loaded(shop, action):
    run_day(shop, 1, 1, "bad")
    shown = []
    reader = threading.Thread(target=lambda: shown.append(repr(shop.guzzle.command("rejects", action, "job"))))
    repository = Session(shop.root).repository
    (load,) = (x for x in repository.loads_of_runs([r.job_instance_id for r in repository.runs()]) if x.job)
    with repository.lock(lock_of(load.address), lambda: None):
        reader.start()
        reader.join(60)
        assert shown and ("open: 1" if action == "show" else "Wrote 1 open reject") in shown[0]


def test_an_upload_offers_its_answers(home):
    home.ingestion({"id": "int"})
    home.conf("uploads/budget", {"job": "job"})
    (path := home.root / "b.csv").write_text("id\n1\n")
    ui = open_ui(home, "uploads")
    ui.field("File").controls()[-1].value = str(path)
    assert "--again" not in ui.click("Upload and check").click("Upload and check").text
    ui.click("Upload it again").click("Load")
    path.write_text("id\n2\n")
    assert ui.click("Upload and check").buttons("Add its rows")
    ui.click("Replace that upload").click("Load")
    assert home.rows("id") == [(2,)]


@pytest.mark.parametrize(
    ("form", "button", "then"),
    [
        ("run", "Define one", "New job"),
        ("batches", "Define a context", "+ Add to stages"),
        ("uploads", "Make a template", "New upload template"),
    ],
)
def test_an_empty_form_leads_to_what_it_lacks(home, form, button, then):
    assert open_ui(home, form).click(button).buttons(then)


def test_messages_name_the_forms_fields(shop):
    assert "Use “Table list” with a file" in open_ui(shop, "bundles").click("Preview").text
    assert "Use “Folder or file” with" in open_ui(shop, "tail").set("Table", "t").click("Load once").text
    text = open_ui(shop, "batches").set("From", "soon").click("Initialise").text
    assert "“From”: " in text and "Usage" not in text


def test_a_job_that_failed_in_a_build_is_built_again_with_what_waited_for_it(home):
    home.ingestion({"id": "int"})
    home.processing("overwrite", name="copy", sql="SELECT * FROM out", properties={"table": "copy"})
    home.file("a.csv", "id\nbad\n")
    failure(home.guzzle.build)
    home.file("a.csv", "id\n1\n")
    open_ui(home, "monitor").click("job").click("Run again")
    assert home.rows(table="copy") == [(1,)]
