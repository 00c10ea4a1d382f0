import shlex

import pytest

from guzzle_magic.config.home import Home
from guzzle_magic.orchestration.group_validation import check_batch_file, validate_groups
from support.batches import contexts, failure, grid, group

SHOP = {"system": "shop", "location": "north"}


@pytest.fixture
def configure(home, script):
    """Stages A, B and C run the jobs a, b and c."""

    def configure(days=2, stages=None, **keys):
        listed = [{"name": name, "job_groups": [name.lower()], **(stages or {}).get(name, {})} for name in "ABC"]
        contexts(home, {"context": SHOP, "stages": listed, **keys})
        if days:
            home.guzzle.init_batch(start_date="2024-03-01", end_date=f"2024-03-0{days}")

    for name in "abc":
        group(home, name, [name])
    return configure


def days_of(made):
    return [batch["business_date"][8:16] for batch in made.to_json()["batches"]]


@pytest.mark.parametrize(
    ("arguments", "made"),
    [
        ({"business_date": "2024-03-05"}, ["05 00:00"]),
        ({"start_date": "2024-03-03", "end_date": "2024-03-07", "period": 2}, ["03 00:00", "05 00:00", "07 00:00"]),
        ({"start_date": "2024-03-03", "end_date": "2024-03-06", "period": "2d"}, ["03 00:00", "05 00:00"]),
        ({"end_date": "2024-03-03"}, ["02 00:00", "03 00:00"]),
        ({"increments": 2, "period": "6h"}, ["01 06:00", "01 12:00"]),
        ({"business_date": "2024-03-04", "guzzle.batch.catchup": "y"}, ["02 00:00", "03 00:00", "04 00:00"]),
        ({"end_date": "2024-03-01"}, []),
    ],
)
def test_init_batch_makes_the_dates_asked_for(home, configure, arguments, made):
    configure(days=1)
    assert days_of(home.guzzle.init_batch(**arguments)) == made


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"start_date": "2024-03-02", "end_date": "2024-03-09"}, "rerun_batch: true"),
        ({"business_date": "2024-02-01"}, "rerun_batch: true"),
        ({"start_date": "2024-03-09", "end_date": "2024-03-08"}, "start_date is after end_date"),
        ({"business_date": "2024-03-09", "end_date": "2024-03-10"}, "not both"),
        ({"business_date": "03/09/2024"}, "Write it as 2024-03-01"),
        ({"period": 0}, "is not a period"),
        ({"period": "1s", "end_date": "2025-01-01"}, "the limit is 100,000"),
        ({"increments": 10**9}, "the limit is 100,000"),
        ({"increments": 10**4, "period": 1000}, "past the year 9999"),
        ({"system": "shpo"}, "Choose from: system=shop location=north"),
        ({"strat_date": "2024-03-09"}, "Did you mean 'start_date'?"),
    ],
)
def test_init_batch_refuses_and_makes_nothing(home, configure, arguments, told):
    configure()
    error = failure(home.guzzle.init_batch, **arguments)
    assert told in str(error)
    assert (error.exit_status, len(grid(home))) == (2, 2)


def test_a_partial_context_must_fit_one_and_environments_keep_their_own_batches(home, script):
    stages = [{"name": "A", "job_groups": "g"}]
    group(home, "g", ["a"])
    contexts(home, {"context": SHOP, "stages": stages}, {"context": SHOP | {"location": "south"}, "stages": stages})
    assert "location=north; system=shop location=south" in str(failure(home.guzzle.init_batch, system="shop"))
    for environment, location in [("dev", "south"), ("prod", "south"), ("dev", "north")]:
        home.guzzle.init_batch(environment=environment, location=location, business_date="2024-03-01")
    home.guzzle.run_stage(environment="dev", location="south")
    assert [status for _, status, _ in grid(home)] == ["SUCCESS", "OPEN", "OPEN"]
    assert len(grid(home, "environment=dev", "system=shop", "status=open")) == 1
    (context,) = script.contexts
    values = [context.parameters.get(name) for name in ("system", "location", "stage", "business_date", "batch_id")]
    assert values == ["shop", "south", "A", "2024-03-01 00:00:00", str(context.run.batch_id)]


@pytest.mark.parametrize(
    ("pairs", "order"),
    [([], "a1 a2 b1 b2 c1 c2"), (["A,B"], "a1 b1 a2 b2 c1 c2"), (["A,B", "B,C"], "a1 b1 c1 a2 b2 c2")],
)
def test_stages_go_one_by_one_unless_paired(home, script, configure, pairs, order):
    configure(stage_pairs=pairs)
    assert (home.guzzle.run_stage("C", "a", "B").status, script.take(True)) == ("SUCCESS", order)
    assert grid(home) == [(day, *["SUCCESS"] * 4) for day in (1, 2)]
    assert (home.guzzle.run_stage().message, script.take()) == ("Nothing was left to run.", "")


def test_a_failure_blocks_later_dates_and_stages_only(home, script, configure):
    configure(days=3)
    script.actions["a", 2] = script.fail
    error = failure(home.guzzle.run_stage)
    assert script.take(True) == "a1 a2 b1 c1"
    assert "A 2024-03-02 FAILED" in str(error) and "It broke." in str(error)
    assert grid(home)[1:] == [(2, "FAILED", "FAILED", "OPEN", "OPEN"), (3, "OPEN", "OPEN", "OPEN", "OPEN")]
    assert "waits for A 2024-03-02" in str(failure(home.guzzle.run_stage, "A", business_date="2024-03-03"))
    script.actions = {}
    home.guzzle.command(*shlex.split(error.result.resume)[1:])
    assert script.take(True) == "a2 a3 b2 b3 c2 c3"


def test_a_pair_holds_the_next_date_even_across_commands(home, script, configure):
    configure(stage_pairs=["A,B"])
    result = home.guzzle.run_stage("A")
    assert (result.status, script.take(True)) == ("WARNING", "a1")
    assert "A 2024-03-02 waits for B 2024-03-01." in result.message
    script.actions["b"] = script.fail
    failure(home.guzzle.run_stage, "A", "B")
    assert script.take(True) == "b1"


def test_a_stage_waits_for_the_one_before(home, script, configure):
    configure()
    assert "B 2024-03-01 waits for A." in str(failure(home.guzzle.run_stage, "B"))
    home.guzzle.run_stage("A", business_date="2024-03-01")
    assert (home.guzzle.run_stage("B").status, script.take(True)) == ("WARNING", "a1 b1")


def test_skipping_a_failed_batch_lets_later_dates_run(home, script, configure):
    configure()
    script.actions["a", 1] = script.fail
    batch_id = failure(home.guzzle.run_stage).result.children[0]["batch_id"]
    home.guzzle.command("skip", "batch", batch_id, "--yes")
    done = home.guzzle.run_stage()
    assert [row[1] for row in grid(home)] == ["ABORTED", "SUCCESS"]
    assert "already ended" in str(failure(home.guzzle.command, "skip", "batch", done.children[0]["batch_id"]))


def test_a_skipped_batch_with_a_mistyped_year_blocks_nothing(home, configure):
    configure()
    (far,) = home.guzzle.init_batch(business_date="2204-03-05").batches
    assert "2204-03-05" in str(failure(home.guzzle.init_batch, business_date="2024-03-05"))
    home.guzzle.command("skip", "batch", str(far.batch_id), "--yes")
    assert len(home.guzzle.init_batch(business_date="2024-03-05").batches) == 1
    assert "None was made" in str(failure(home.guzzle.init_batch, business_date="2024-03-05"))


def test_a_past_date_needs_each_stages_own_leave_and_blocks_nothing(home, script, configure):
    configure(rerun_batch=True, stages={"A": {"rerun_batch": True}})
    home.guzzle.run_stage()
    script.take()
    for day in (1, 1, 3):
        home.guzzle.init_batch(business_date=f"2024-03-0{day}")
    result = home.guzzle.run_stage()
    assert (result.status, script.take(True)) == ("WARNING", "a1 a3 b3 c3")
    assert "B 2024-03-01 is a past date" in result.message
    assert [row[1] for row in grid(home, "end_date=2024-03-01")] == ["SUCCESS", "ABORTED", "OPEN"]


def test_a_date_halfway_through_a_pair_finishes_before_a_past_one_starts(home, script, configure):
    configure(rerun_batch=True, stage_pairs="A,B", stages={name: {"rerun_batch": True} for name in "AB"})
    script.actions["b", 2] = script.fail
    failure(home.guzzle.run_stage, "A", "B")
    home.guzzle.init_batch(business_date="2024-02-09")
    script.actions, script.contexts = {}, []
    home.guzzle.run_stage("A", "B")
    assert script.take(True) == "b2 a9 b9"


@pytest.mark.parametrize(("resume", "ran"), [("n", "a d e"), ("y", "e")])
def test_a_failed_stage_starts_over_unless_resumed(home, script, configure, resume, ran):
    configure(days=1, stages={"A": {"job_groups": ["a", "rest"]}})
    group(home, "rest", ["d", "e"])
    script.actions["e"] = script.fail
    for _ in range(2):
        failure(home.guzzle.run_stage, "A", **{"guzzle.stage.resume": resume})
    script.actions, script.contexts = {}, []
    home.guzzle.run_stage("A", **{"guzzle.stage.resume": resume})
    assert script.take() == ran


def test_starting_a_stage_over_repeats_no_append_even_if_the_group_was_rearranged(home, script, configure):
    configure()
    home.processing("append", name="add", sql="SELECT '${business_date[8..9]}' AS day, ${n} AS n")
    adds = [{"add": {"job_parameters": {"n": n}}} for n in (1, 2)]
    group(home, "a", [*adds, "a"])
    script.actions["a"] = script.fail
    failure(home.guzzle.run_stage)
    group(home, "a", ["d", *adds[::-1]])
    home.guzzle.run_stage()
    assert home.rows() == [("01", 1), ("01", 2), ("02", 1), ("02", 2)]


@pytest.mark.parametrize("emptier", ["overwrite", "script", "post_sql"])
def test_starting_over_does_not_empty_a_table_whose_append_will_not_repeat(home, script, configure, emptier):
    configure(days=1, stages={"A": {"job_groups": ["first", "a"]}})
    home.guzzle.sql("CREATE TABLE out (n int)")
    refill = "DELETE FROM out; INSERT INTO out VALUES (1)"
    if emptier == "overwrite":
        home.processing("overwrite", name="empty", sql="SELECT 1 AS n")
    elif emptier == "script":
        home.job("empty", {"job": "external", "config": {"endpoint": "lake", "properties": {"script": refill}}})
    else:
        home.processing("overwrite", name="empty", sql="SELECT 1 AS n", properties={"table": "x", "post_sql": refill})
    home.processing("append", name="add", sql="SELECT 2 AS n")
    group(home, "first", ["d", "empty"])
    group(home, "a", ["add", "a"])
    script.actions["a"] = script.fail
    failure(home.guzzle.run_stage, "A")
    failure(home.guzzle.run_stage, "A")
    script.actions.clear()
    assert "depends on them: empty. `undo " in str(home.guzzle.run_stage("A"))
    assert home.rows() == [(1,), (2,)] and script.take() == "d a d a d a"


@pytest.mark.parametrize("way_back", [None, "DROP TABLE out", "RESTORE TABLE out TO VERSION AS OF 0", "undo"])
def test_starting_over_adds_nothing_behind_an_append_unless_that_was_taken_back(home, script, configure, way_back):
    configure(days=1)
    home.guzzle.sql("CREATE TABLE out (n string)")
    home.ingestion(name="load", target={"properties": {"table": "raw"}})
    home.processing("overwrite", name="clean", sql="SELECT n FROM raw", properties={"table": "clean"})
    home.processing("append", name="add", sql="SELECT n FROM clean")
    group(home, "a", ["load", "clean", "add", "a"])
    home.file("1.csv", "n\n1\n")
    script.actions["a"] = script.fail
    failure(home.guzzle.run_stage, "A")
    home.file("2.csv", "n\n2\n")
    if way_back == "undo":
        home.guzzle.command("undo", str(home.guzzle.command("batches").batches[0].batch_id), "--yes")
    elif way_back:
        home.guzzle.sql(way_back)
    script.actions.clear()
    home.guzzle.run_stage("A")
    assert home.rows() == home.rows("n", table="raw") == ([("1",), ("2",)] if way_back else [("1",)])


def test_starting_over_refills_a_staging_table_that_another_run_has_used(home, script, configure):
    configure(days=1)
    home.processing("overwrite", name="fill", sql="SELECT '${location}' AS n", properties={"table": "src"})
    home.processing("append", name="add")
    home.processing("overwrite", name="copy", properties={"table": "copy"})
    group(home, "a", ["fill", "add", "a", "copy"])
    script.actions["a"] = script.fail
    failure(home.guzzle.run_stage, "A")
    home.run("fill", location="south")
    script.actions.clear()
    home.guzzle.run_stage("A")
    assert home.rows() == home.rows(table="copy") == [("north",)]


def test_partial_load_needs_one_success_in_each_group(home, script, configure):
    configure(stages={"A": {"partial_load": True}})
    group(home, "a", ["a", "d"])
    script.actions = {"a": script.fail, ("d", 2): script.fail}
    failure(home.guzzle.run_stage)
    assert grid(home) == [(1, "WARNING", "WARNING", "SUCCESS", "SUCCESS"), (2, "FAILED", "FAILED", "OPEN", "OPEN")]


@pytest.mark.parametrize(("on_missing", "statuses"), [("fail", "SUCCESS FAILED OPEN"), ("skip", "SUCCESS " * 3)])
def test_a_day_without_a_file(home, configure, on_missing, statuses):
    configure(days=3)
    home.ingestion(name="a", pattern="${business_date[8..9]}.csv", source={"on_missing": on_missing})
    for day in ("01", "03"):
        home.file(f"{day}.csv", f"day\n{day}\n")
    failure(home.guzzle.run_stage) if on_missing == "fail" else home.guzzle.run_stage()
    assert [row[1] for row in grid(home)] == statuses.split()


@pytest.mark.parametrize(
    ("query", "passes"),
    [("select 1", True), ("select 0, 0", True), ("select 0 union all select 0;", True), ("select 'no'", True)]
    + [(query, False) for query in ("select 0", "select false", "select null", "select 1 where false")],
)
def test_validate_sql_gates_a_stage_and_leaves_the_batch_open(home, configure, query, passes):
    configure(days=1, stages={"B": {"validate_sql": query}})
    if passes:
        home.guzzle.run_stage()
    else:
        assert "did not pass its validate_sql" in str(failure(home.guzzle.run_stage))
    assert grid(home)[0][1] == ("SUCCESS" if passes else "OPEN")


def test_a_cycle_in_a_later_stage_is_reported_before_the_first_starts(home, script, configure):
    configure()
    group(home, "c", [{"c": {"depends_on": "d"}}, {"d": {"depends_on": "c"}}])
    assert "cycle" in str(failure(home.guzzle.run_stage))
    assert script.take() == ""


def test_history_is_found_by_batch_stage_and_parent(home, configure):
    configure()
    stage = home.guzzle.run_stage().children[2]

    def found(*words):
        return [(run.module, run.name) for run in home.guzzle.command("runs", *words).runs]

    in_stage = [("scripted", "b"), ("job_group", "b"), ("stage", "B")]
    assert found(f"batch={stage['batch_id']}", "stage=B") == found("business_date=2024-03-01", "stage=B") == in_stage
    assert found(f"parent={stage['job_instance_id']}") == [("job_group", "b")]
    assert found("module=batches", f"until={stage['start_time'][:10]}") == [("batches", "A,B,C")]
    assert found("until=2020-01-01") == found("since=2999-01-01") == []


@pytest.mark.parametrize(
    ("keys", "settings", "told"),
    [
        ({"stage_pairs": ["A,C"]}, {}, "neighbouring stages"),
        ({"stage_pairs": ["A,X"]}, {}, "no stage 'X'"),
        ({"period": "daily"}, {}, "not a period"),
        ({}, {"stages": ["A", "B"]}, "guzzle.yml has no stage 'C'"),
        ({}, {"stages": ["B", "A", "C"]}, "runs 'B' before 'A'"),
        ({}, {"context_columns": ["system"]}, "no context column 'location'"),
    ],
)
def test_mistakes_in_common_yml_name_their_line(home, configure, keys, settings, told):
    configure(days=0, **keys)
    home.conf("guzzle", settings)
    error = str(failure(home.guzzle.init_batch))
    assert told in error and "common.yml:" in error


def test_validate_checks_groups_and_contexts_offline(home, configure):
    configure(days=0, stages={"C": {"job_groups": ["cc"]}})
    for name, table, source in [("x", "t", "u"), ("y", "u", "t")]:
        home.processing("overwrite", name=name, sql=f"SELECT * FROM {source}", properties={"table": table})
    group(home, "a", ["x", "y"], auto_dependency=True)
    wrong = group(home, "b", [{"b": {"retyr": 1}}], parallel="${n}")
    problems = " ".join(problem for verdict in validate_groups(Home(home.root)) for problem in verdict.problems)
    assert all(told in problems for told in ("x waits for y", "Did you mean 'retry'?", "no job group 'cc'"))
    assert len(check_batch_file(wrong).problems) == 1


def test_a_failed_batch_whose_append_has_landed_is_not_made_again(home, script, configure):
    configure(days=1, rerun_batch=True)
    home.processing("append", sql="SELECT 1 AS n")
    group(home, "a", ["job", "a"])
    script.actions["a"] = script.fail
    batch_id = failure(home.guzzle.run_stage).result.children[0]["batch_id"]
    assert "append the rows of job again" in str(failure(home.guzzle.init_batch, business_date="2024-03-01"))
    del script.actions["a"]
    home.guzzle.command("undo", batch_id, "--yes")
    home.guzzle.init_batch(business_date="2024-03-01")
    home.guzzle.run_stage()
    assert home.rows() == [(1,)]


def test_a_range_of_dates_is_not_passed_on_to_jobs_that_ignore_it(home, script, configure):
    configure()
    assert "all open dates" in str(failure(home.guzzle.run_stage, end_date="2024-03-01"))
    assert "every date" in str(failure(home.guzzle.command, "replay", "from=2024-03-01", "to=2024-03-01"))
    assert script.take() == ""
