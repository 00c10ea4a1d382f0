import pytest

from support.batches import contexts, group
from support.home import framework


def on(spark):
    """Each test takes one of the two kinds of Spark session, since it makes many commits."""
    return pytest.mark.parametrize("home", ["embedded", pytest.param(spark, marks=pytest.mark.spark)], indirect=True)


@on("connect")
def test_a_load_is_compared_undone_and_its_rejects_retried(home):
    target = {"operation": "merge", "primary_key_columns": ["id"], "incremental": True}
    target["properties"] = {"merge_schema": True}
    home.ingestion({"id": "int", "v": {"data_type": "int", "validate_sql": "@ < 9"}}, target=target, reject={})
    home.file("a.csv", "id,v\n1,1\n2,9\n")
    home.run()
    home.file("a.csv", "id,v,extra\n1,5,e\n3,3,e\n")
    bad, command = home.run().job_instance_id, home.guzzle.command
    found = command("diff", f"run={bad}")
    assert (found.added, found.by_column, found.keys) == (1, {"v": 1, "extra": 1}, ["id"])
    command("undo", bad, "--yes")
    assert home.rows() == [(1, 1)]
    assert (command("diff", "out", "key=").removed, command("rejects", "show", "job").fates) == (2, {"open": 1})
    home.ingestion({"id": "int", "v": "int"}, target=target, reject={})
    assert [command("rejects", "retry", "job", "--yes").inserted for _ in range(2)] == [1, 0]
    assert home.rows() == [(1, 1), (2, 9)]


@on("spark_default")
def test_a_replay_corrects_history_from_the_very_first_date(home):
    dated = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts")
    target = {"operation": "effective_date_merge", "primary_key_columns": ["id"], "additional_columns": dated}
    target["properties"] = {"post_sql": "INSERT INTO log VALUES (1)"}
    home.put("log", [{"n": 0}])
    home.ingestion({"id": "int", "v": "int"}, pattern="${business_date[8..9]}.csv", target=target)
    group(home, "g", ["job"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "FND", "job_groups": "g"}]})
    for day in (1, 2):
        home.file(f"0{day}.csv", "id,v\n1,7\n")
    home.guzzle.init_batch(start_date="2024-03-01", increments=2)
    home.guzzle.run_stage()
    home.file("01.csv", "id,v\n1,6\n")
    home.guzzle.command("replay", "shop", "from=2024-03-01", "--yes")
    assert [(start.day, v) for start, v in home.rows("start", "v")] == [(1, 6), (2, 7)]
    assert home.rows(table="log") == [(0,), (1,), (1,)]
