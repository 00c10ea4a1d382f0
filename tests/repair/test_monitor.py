import pytest

from support.batches import contexts, group
from support.forms import open_ui


@pytest.mark.slow
def test_a_run_is_compared_repaired_replayed_and_undone_in_the_monitor(home, monkeypatch):
    monkeypatch.chdir(home.root)
    home.ingestion({"id": {"data_type": "int", "validate_sql": "@ < 2"}}, reject={})
    group(home, "g", ["job"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "g"}]})
    home.file("a.csv", "id\n1\n2\n")
    home.guzzle.init_batch(business_date="2024-03-01")
    home.guzzle.run_stage()
    ui = open_ui(home, "monitor").click("job")
    assert "added 1 removed 0" in ui.click("Changes").text
    assert "Wrote 1 open reject" in ui.click("Repair").click("Export rejects").text

    assert not ui.click("Retry rejects…").buttons("Carry this out")
    home.ingestion({"id": "int"}, reject={})
    assert "passed 1" in ui.click("Retry rejects…").text
    assert home.rows() == [(1,)]
    ui.click("Carry this out")
    assert home.rows() == [(1,), (2,)]

    assert "Later writes would be lost" in ui.click("Replay from its date…").text
    ui.click("rejects retry job").click("Undo this run…").click("Carry this out")
    assert home.rows() == [(1,)]
    ui.click("job").click("Replay from its date…").click("Carry this out")
    assert ui.lines[-1].startswith("%guzzle replay system=shop from=2024-03-01")
    assert home.rows() == [(1,), (2,)]
