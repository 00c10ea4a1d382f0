"""A confirmed plan is carried out as it was shown or not at all, through the terminal, Python and REST."""

import io
import json

import pytest

from guzzle_magic.display.consent import ConsentNeeded
from guzzle_magic.frontends.cli import main
from support.batches import contexts, group
from support.server import Api

FULL = {"guzzle.ingestion.load_type": "F"}
RELOAD = ("run", "job", "job", "guzzle.ingestion.load_type=F")


@pytest.fixture
def loaded(home, monkeypatch):
    monkeypatch.chdir(home.root)
    home.ingestion({"id": "int"})
    home.file("a.csv", "id\n1\n2\n")
    home.run()
    return home


def plan_of(home, *words):
    with pytest.raises(ConsentNeeded) as refusal:
        home.guzzle.command(*words)
    return refusal.value.result


def load_another(home):
    home.file("b.csv", "id\n3\n")
    return home.run()


@pytest.mark.parametrize("words", [RELOAD, ("state", "reset", "job")])
def test_a_fingerprint_carries_out_its_own_plan_once(loaded, words):
    shown = plan_of(loaded, *words)
    assert plan_of(loaded, *words).fingerprint == shown.fingerprint
    load_another(loaded)
    fresh = plan_of(loaded, *words, f"confirm={shown.fingerprint}", "--yes")
    assert fresh.has_changed and loaded.run().inserted == 0
    loaded.guzzle.command(*words, f"confirm={fresh.fingerprint}")
    assert plan_of(loaded, *words, f"confirm={fresh.fingerprint}").has_changed
    loaded.run()
    assert loaded.rows() == [(1,), (1,), (2,), (2,), (3,), (3,)]


def test_a_reload_counts_only_rows_that_would_double(loaded):
    load_another(loaded)
    (loaded.root / "data/inbox/b.csv").unlink()
    loaded.file("c.csv", "id\n4\n")
    loaded.ingestion({"id": "int"}, name="whole", target={"operation": "overwrite", "properties": {"table": "whole"}})
    loaded.run("whole")
    group(loaded, "g", ["job", "whole"])
    assert plan_of(loaded, "run", "job_group", "g", RELOAD[-1]).asks == "Add 2 rows again?"
    assert loaded.run("whole", **FULL).inserted == 3


def test_a_reload_past_a_watermark_asks_too(home):
    home.put("src", [{"n": 1}, {"n": 2}])
    source = {"endpoint": "lake", "properties": {"table": "src"}, "incremental_load": "n"}
    home.job(
        "job", {"job": "ingestion", "source": source, "target": {"endpoint": "lake", "properties": {"table": "out"}}}
    )
    assert home.run(**FULL).inserted == 2
    assert plan_of(home, *RELOAD).asks == "Add up to 2 rows again?"


def test_an_undo_is_refused_once_its_batch_has_done_more(home):
    for name in ("first", "second"):
        home.ingestion({"id": "int"}, name=name, target={"properties": {"table": name}})
        group(home, name, [name])
    stages = [{"name": name, "job_groups": name} for name in ("first", "second")]
    contexts(home, {"context": {"system": "shop"}, "stages": stages})
    home.file("a.csv", "id\n1\n")
    (batch,) = home.guzzle.init_batch(business_date="2024-03-01").batches
    home.guzzle.run_stage("first")
    shown = home.guzzle.command("undo", str(batch.batch_id)).to_json()["fingerprint"]
    home.guzzle.run_stage("second")
    fresh = plan_of(home, "undo", str(batch.batch_id), f"confirm={shown}")
    assert home.rows(table="first") == home.rows(table="second") == [(1,)]
    home.guzzle.command("undo", str(batch.batch_id), f"confirm={fresh.fingerprint}")
    assert home.version("first") is home.version("second") is None


class Terminal(io.StringIO):
    """Gives the answers in turn. A function among them is what happens while the question is on the screen."""

    def __init__(self, *answers):
        super().__init__()
        self._answers = list(answers)

    def isatty(self):
        return True

    def readline(self):
        while callable(answer := self._answers.pop(0)):
            answer()
        return answer


def test_a_terminal_asks_again_if_the_plan_changes_while_it_waits(loaded, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", Terminal(lambda: load_another(loaded), "y\n", "n\n"))
    assert main(RELOAD) == 1
    shown = capsys.readouterr()
    assert shown.err == "Add 2 rows again? [y/N] Add 3 rows again? [y/N] " and "plan has changed" in shown.out
    assert len(loaded.rows()) == 3
    monkeypatch.setattr("sys.stdin", Terminal("y\n"))
    assert (main(RELOAD), len(loaded.rows())) == (0, 6)


def test_a_script_fails_without_consent_and_goes_on_with_a_bare_yes(loaded, capsys):
    assert main([*RELOAD, "--json"]) == 2
    assert json.loads(capsys.readouterr().out)["status"] == "PLANNED"
    assert (main([*RELOAD, "--yes"]), len(loaded.rows())) == (0, 4)


def test_rest_answers_with_the_plan_before_it_queues_a_run(loaded):
    api = Api(loaded)
    shown = api.command("run job", name="job", **FULL)
    load_another(loaded)
    fresh = api.command("run job", name="job", confirm=shown.json()["fingerprint"], **FULL)
    assert (shown.status_code, fresh.status_code, fresh.json()["result"]["has_changed"]) == (409, 409, True)
    accepted = api.command("run job", name="job", confirm=fresh.json()["fingerprint"], **FULL)
    assert (api.outcome(accepted)["status"], len(loaded.rows())) == ("SUCCESS", 6)
    assert (api.outcome(api.submit(**FULL))["status"], len(loaded.rows())) == ("SUCCESS", 9)
