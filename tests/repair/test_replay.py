import pytest

from support.batches import contexts, failure, grid, group
from support.home import framework

pytestmark = pytest.mark.slow


def replay(home, *words, since="2024-03-02"):
    return home.guzzle.command("replay", f"from={since}", *map(str, words))


def three_days(home, pattern, name="{}.csv", arguments=None, **ingestion):
    """Each day's file arrives, and then its batch runs. STG appends, and FND keeps history."""
    stamp = [{"name": "day", "value": "${business_date[8..9]}"}]
    home.ingestion({"v": "int"}, pattern=pattern, target={"additional_columns": stamp}, **ingestion)
    dated = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts")
    sql = "SELECT 1 AS k, sum(v) * ${factor} AS v FROM out"
    target = {"primary_key_columns": ["k"], "additional_columns": dated, "properties": {"table": "history"}}
    home.processing("effective_date_merge", name="history", sql=sql, **target)
    group(home, "a", ["job"])
    group(home, "b", ["history"])
    stages = [{"name": "STG", "job_groups": "a"}, {"name": "FND", "job_groups": "b"}]
    contexts(home, {"context": {"system": "shop"}, "stages": stages})
    for day in (1, 2, 3):
        home.file(name.format(f"0{day}"), f"v\n{day}\n")
        home.guzzle.init_batch(business_date=f"2024-03-0{day}")
        home.guzzle.run_stage(factor=10)


def history(home):
    return [(start.day, v) for start, v in home.rows("start", "v", table="history")]


@pytest.mark.parametrize("moves", [{}, {"processed_file_path": "done"}])
def test_each_date_gets_its_own_files_and_arguments_again(home, moves):
    three_days(home, "*.csv", properties=moves)
    home.guzzle.init_batch(business_date="2024-03-04")
    home.file("02.csv", "v\n5\n")
    plan = replay(home, "shop")
    assert plan.results["Files that differ"] == [
        {"file": "data/inbox/02.csv", "date": "2024-03-02", "since it was loaded": "changed"}
    ]
    assert plan.question and history(home) == [(1, 10), (2, 30), (3, 60)]
    for _ in range(2):
        assert replay(home, "system=shop", "--yes").status == "SUCCESS"
        assert home.rows("day", "v") == [("01", 1), ("02", 5), ("03", 3)]
        assert history(home) == [(1, 10), (2, 60), (3, 90)]
    assert [batch[1] for batch in grid(home)] == ["SUCCESS"] * 3 + ["OPEN"]


def test_a_file_that_an_earlier_date_loaded_is_not_called_new(home):
    three_days(home, "*.csv")
    home.guzzle.init_batch(business_date="2024-03-04")
    home.guzzle.run_stage(factor=10)
    home.file("late.csv", "v\n9\n")
    assert [row["file"] for row in replay(home, since="2024-03-04").results["Files that differ"]] == [
        "data/inbox/late.csv"
    ]


def test_a_missing_file_stops_it_before_anything_changes(home):
    three_days(home, "${business_date[8..9]}.csv", source={"on_missing": "skip"})
    (home.root / "data/inbox/02.csv").unlink()
    assert "02.csv, which 2024-03-02 loaded, is no longer there" in str(failure(replay, home, "--yes"))
    assert home.version() == 2
    assert replay(home, "--yes", "--anyway").status == "WARNING"
    assert history(home) == [(1, 10), (3, 40)]


def test_a_file_that_each_day_overwrote_cannot_be_replayed(home):
    three_days(home, "today.csv", "today.csv", source={"on_changed_file": "append"})
    assert "held different rows on 2024-03-02, 2024-03-03" in str(failure(replay, home, "--yes"))


def test_a_source_that_knows_no_date_and_has_moved_on_is_named(home):
    home.processing("append")
    group(home, "a", ["job"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "a"}]})
    for day in (2, 3):
        home.put("src", [{"v": day}])
        home.guzzle.init_batch(business_date=f"2024-03-0{day}")
        home.guzzle.run_stage()
    assert "job reads its source as it is today" in str(failure(replay, home))


def test_a_run_from_outside_the_batches_must_be_named(home):
    three_days(home, "*.csv")
    other = home.run("history", factor=0, business_date="2024-03-09").job_instance_id
    assert f"--yes undo={other}" in str(failure(replay, home, "--yes"))
    replay(home, f"undo={other}", "factor=1", "--yes")
    assert history(home) == [(1, 10), (2, 3), (3, 6)]


def test_a_failed_replay_says_where_and_is_finished_by_the_same_line(home):
    three_days(home, "*.csv")
    home.file("02.csv", "v\nbad\n")
    message = str(failure(replay, home, "--yes"))
    assert "as far as 2024-03-02" in message and "'bad' is not a valid int" in message
    home.file("02.csv", "v\n5\n")
    replay(home, "--yes")
    assert history(home) == [(1, 10), (2, 60), (3, 90)]


def test_mistakes_are_named(home):
    three_days(home, "*.csv")
    assert "No batch of system=shop has run" in str(failure(replay, home, since="2025-01-01"))
    assert "Did you mean 'shop'" in str(failure(replay, home, "shopp"))
    assert "from: This is required" in str(failure(home.guzzle.command, "replay"))


def test_a_stage_that_overwrites_what_the_next_reads_is_paired_unasked(home):
    home.ingestion({"v": "int"}, pattern="${business_date[8..9]}.csv", target={"operation": "overwrite"})
    home.processing("append", name="keep", sql="SELECT * FROM shop.out", properties={"table": "kept"})
    group(home, "a", ["job"])
    group(home, "b", ["keep"])
    stages = [{"name": "STG", "job_groups": "a"}, {"name": "FND", "job_groups": "b"}]
    contexts(home, {"context": {"system": "shop"}, "stages": stages})
    for day in (1, 2):
        home.file(f"0{day}.csv", f"v\n{day}\n")
    home.guzzle.init_batch(start_date="2024-03-01", increments=2)
    home.guzzle.run_stage()
    assert home.rows(table="kept") == [(1,), (2,)]


def test_a_replay_that_rejects_rows_is_a_warning(home):
    three_days(home, "*.csv", reject={})
    home.file("02.csv", "v\n5\nx\n")
    result = replay(home, "--yes")
    assert result.status == "WARNING" and "STG 2024-03-02 warned" in result.message


def test_the_plan_names_a_list_of_rows_that_has_changed(home):
    home.put("list", [{"n": 1}, {"n": 2}])
    home.processing("append", sql="SELECT ${n} AS n")
    rows = {"for_each": {"endpoint": "lake", "sql": "SELECT n FROM list"}, "job_parameters": {"n": "#{n}"}}
    group(home, "a", [{"job": rows}])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "a"}]})
    home.guzzle.init_batch(business_date="2024-03-02")
    home.guzzle.run_stage()
    assert "for_each" not in repr(replay(home))
    home.put("list", [{"n": 1}])
    assert "lake:list (for_each)" in repr(replay(home))
