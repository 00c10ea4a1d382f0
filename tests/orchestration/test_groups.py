import shlex
import threading

import pytest

from guzzle_magic import Guzzle
from guzzle_magic.events import JobFinished, JobStarted
from support.batches import PATIENCE, failure, group, outcomes

DAY = {"business_date": "2024-03-01"}
PARTIAL, RESUME = {"guzzle.job_group.partial": "true"}, {"guzzle.job_group.resume": "y"}


def writes(home, name, table, sql, operation="overwrite", **properties):
    home.processing(operation, name=name, sql=sql, properties={"table": table, **properties})


def test_jobs_run_in_list_order_and_report_as_they_go(home, script):
    group(home, "g", ["b", "a", "c"])
    events = []
    result = Guzzle(home.root, listener=events.append).run_job_group("g")
    assert (result.status, script.take()) == ("SUCCESS", "b a c")
    assert [e.job for e in events if isinstance(e, JobStarted)] == ["g", "b", "a", "c"]
    assert [e.job for e in events if isinstance(e, JobFinished)] == ["b", "a", "c", "g"]


def test_parallel_is_reached_and_never_passed(home, script):
    group(home, "g", list("abcd"), parallel=2)
    together, most = threading.Barrier(2), []

    def meet(context):
        together.wait(PATIENCE)
        most.append(sum(thread.name.startswith("guzzle-job") for thread in threading.enumerate()))

    script.actions = dict.fromkeys("abcd", meet)
    assert home.guzzle.run_job_group("g").status == "SUCCESS"
    assert most == [2] * 4


def test_an_entrys_parameters_outrank_the_callers_which_outrank_the_environments(home, script):
    home.conf("instance/environments/dev", {"custom_parameters": {"x": "env", "y": "env", "z": "env"}})
    group(
        home, "g", [{"a": {"job_parameters": {"x": "entry ${x}", "business_date": "${date_add(business_date, -1)}"}}}]
    )
    home.guzzle.run_job_group("g", x="caller", y="caller", **DAY)
    values = [script.contexts[0].parameters.get(name) for name in ("x", "y", "z", "job_group", "business_date")]
    assert values == ["entry caller", "caller", "env", "g", "2024-02-29 00:00:00"]


def test_jobs_share_the_groups_moment_without_it_counting_as_a_named_date(home, script):
    group(home, "g", ["a", "b"])
    result = home.guzzle.run_job_group("g", job_instance_id=7)
    assert {(c.business_date, c.has_explicit_date) for c in script.contexts} == {(result.run.business_date, False)}
    assert [child["parent_job_instance_id"] for child in result.children] == ["7", "7"]


def test_a_failure_halts_the_group_and_its_line_resumes_it(home, script):
    group(home, "g", list("abc"))
    script.actions["b"] = script.fail
    error = failure(home.guzzle.run_job_group, "g", colour="dark red")
    assert outcomes(error.result) == {"a": "SUCCESS", "b": "FAILED", "c": "NOT_STARTED"}
    for shown in (str(error), repr(error.result)):
        assert "b FAILED. It broke." in shown and "1 job did not start (c)" in shown and error.result.resume in shown

    script.actions = {"c": script.fail}
    again = failure(home.guzzle.command, *shlex.split(error.result.resume)[1:])
    script.actions = {}
    assert home.guzzle.command(*shlex.split(again.result.resume)[1:]).status == "SUCCESS"
    assert script.take() == "a b b c c"


@pytest.mark.parametrize("change", [{"business_date": "2024-03-02"}, {"colour": "red"}, {"environment": "prod"}])
def test_resume_starts_afresh_for_other_work_and_says_so(home, script, change):
    group(home, "g", list("ab"))
    script.actions["b"] = script.fail
    failure(home.guzzle.run_job_group, "g", **DAY)
    script.actions = {}
    assert "fresh run" in home.guzzle.run_job_group("g", **DAY | RESUME | change).message
    assert script.take() == "a b a b"


def test_partial_goes_on_but_not_to_dependants(home, script):
    group(home, "g", ["a", {"b": {"depends_on": "a"}}, {"c": {"depends_on": "b"}}, "d"])
    script.actions["a"] = script.fail
    result = home.guzzle.run_job_group("g", **PARTIAL)
    assert (result.status, script.take()) == ("WARNING", "a d")
    assert [child["message"] for child in result.children[2:]] == [
        "It needs a, which failed.",
        "It needs b, which did not run.",
    ]
    script.actions["d"] = script.fail
    assert failure(home.guzzle.run_job_group, "g", **PARTIAL).result.status == "FAILED"


def test_edges_choose_by_outcome(home, script):
    after = {"b": "success_warning", "c": "failed_aborted", "d": "completed"}
    group(home, "g", [*({job: {"depends_on": [{"job": "a", "when": when}]}} for job, when in after.items()), "a", "e"])
    assert (home.guzzle.run_job_group("g").status, script.take()) == ("SUCCESS", "a b d e")
    script.actions["a"] = script.fail
    assert (failure(home.guzzle.run_job_group, "g").result.status, script.take()) == ("FAILED", "a c d")


def test_retries_share_one_record_and_spare_a_wrong_file(home, script):
    group(home, "g", ["a", {"b": {"retry": 1}}], retry={"count": 5, "interval": 0})
    script.actions = {"a": lambda context: len(script.contexts) < 3 and script.fail(context), "b": script.fail}
    result = failure(home.guzzle.run_job_group, "g").result
    assert (script.take(), result.children[0]["message"]) == ("a a a b b", "Tried 3 times.")
    assert len(home.guzzle.command("runs", "name=a").runs) == 1
    home.job("a", {"job": "scripted", "sorce": "x"})
    error = failure(home.guzzle.run_job_group, "g")
    assert error.exit_status == 2 and "Tried" not in str(error)


def test_neither_a_retry_nor_a_resume_repeats_an_append_that_landed(home):
    writes(home, "a", "out", "SELECT 1 AS n", "append", post_sql="SELECT * FROM later")
    group(home, "g", ["a"], retry=2)
    assert failure(home.guzzle.run_job_group, "g", **DAY).result.inserted == 1
    home.put("later", [{"n": 1}])
    home.guzzle.run_job_group("g", **DAY | RESUME)
    assert home.rows() == [(1,)]


def test_a_job_listed_twice_appends_twice(home):
    writes(home, "a", "out", "SELECT ${n} AS n", "append")
    group(home, "g", [{"a": {"job_parameters": {"n": n}}} for n in (1, 2, "1 + 1", 1)])
    assert list(outcomes(home.guzzle.run_job_group("g"))) == ["a (n=1)", "a (n=2)", "a (n=1 + 1)", "a (n=1) #2"]
    assert home.rows() == [(1,), (1,), (2,), (2,)]


def test_readers_wait_for_writers_and_writers_go_in_list_order(home):
    writes(home, "report", "out", "WITH base AS (SELECT * FROM SHOP.${table}) SELECT sum(n) AS n FROM base")
    writes(home, "first", "t", "SELECT 1 AS n")
    writes(home, "second", "t", "SELECT n + 10 AS n FROM t", "append")
    group(home, "g", ["report", "first", "second"], parallel=3, auto_dependency=True)
    result = home.guzzle.run_job_group("g", table="T")
    assert home.rows() == [(12,)]
    edges = home.guzzle.command("runs", result.job_instance_id).edges
    assert {(e["source"], e["target"]) for e in edges} == {
        ("first", "second"),
        ("first", "report"),
        ("second", "report"),
    }


def test_with_auto_dependency_a_failure_stops_only_dependants(home):
    writes(home, "broken", "t", "SELECT * FROM missing")
    writes(home, "reader", "u", "SELECT * FROM t")
    writes(home, "other", "out", "SELECT 1 AS n")
    group(home, "g", ["broken", "reader", "other"], auto_dependency=True)
    result = failure(home.guzzle.run_job_group, "g").result
    assert outcomes(result) == {"broken": "FAILED", "other": "SUCCESS", "reader": "NOT_STARTED"}


def test_a_cycle_is_reported_before_anything_starts_and_depends_on_breaks_it(home, script):
    home.put("u", [{"n": 1}])
    writes(home, "x", "t", "SELECT * FROM u")
    writes(home, "y", "u", "SELECT * FROM t")
    group(home, "g", ["a", "x", "y"], auto_dependency=True)
    error = failure(home.guzzle.run_job_group, "g")
    assert "x waits for y (reads u)" in str(error) and "y waits for x (reads t)" in str(error)
    assert (error.exit_status, script.take()) == (2, "")
    group(home, "g", [{"y": {"depends_on": "x"}}, "x"], auto_dependency=True)
    assert list(outcomes(home.guzzle.run_job_group("g"))) == ["x", "y"]


def dynamic(job, sql, **parameters):
    return {job: {"for_each": {"endpoint": "lake", "sql": sql}, "job_parameters": parameters}}


def test_a_dynamic_entry_runs_once_a_row_and_null_omits(home, script):
    home.put(
        "work", [{"n": 1, "job": "a", "x": "one"}, {"n": 2, "job": None, "x": "no"}, {"n": 3, "job": "b", "x": None}]
    )
    rows = dynamic("#{job}", "SELECT * FROM work ORDER BY n", x="#{X}")
    group(home, "g", [{"c": {"depends_on": "#{job}"}}, rows])
    home.guzzle.run_job_group("g", x="default")
    assert [(c.run.name, c.parameters.get("x")) for c in script.contexts[:2]] == [("a", "one"), ("b", "default")]
    assert script.take() == "a b c"


def test_a_rows_values_stay_values(home):
    home.put("work", [{"v": "it's ${env:HOME}"}])
    writes(home, "quoted", "out", "SELECT '${v}' AS v")
    writes(home, "bare", "other", "SELECT ${v} AS v")
    group(home, "g", [dynamic(job, "SELECT * FROM work", v="#{v}") for job in ("quoted", "bare")])
    assert "must be a number or a name" in str(failure(home.guzzle.run_job_group, "g"))
    assert home.rows() == [("it's ${env:HOME}",)]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("jobs:\n- a\n- aa", "g.yml:3: jobs[1]: There is no job 'aa'. Did you mean 'a'?"),
        ("paralel: 2\njobs: [a]", "Did you mean 'parallel'?"),
        ("parallel: 0\njobs: [a]", "g.yml:1: parallel"),
        ("jobs:\n- a:\n  job_parameters: {x: 1}", "indented under the name"),
        ("jobs:\n- a: {depends_on: bb}\n- b", "has no entry 'bb'. Did you mean 'b'?"),
        ("jobs:\n- a: {depends_on: a}", "a waits for a"),
        ("jobs:\n- a: {id: x}\n- b: {id: x}", "Another entry has the id 'x'"),
        ("jobs:\n- a: {job_parameters: {x: '#{x}'}}", "has no `for_each`"),
        ("jobs:\n- a:\n    for_each: {endpoint: lake, sql: select 1}\n    job_parameters:\n      x: #{x}", "in quotes"),
        ("jobs:\n- 'a#{x}': {for_each: {endpoint: lake, sql: select 1 x}}", "a whole job name"),
        ("jobs:\n- '#{job}': {for_each: {endpoint: lake, sql: select 1 jobs}}", "no column 'job'"),
    ],
)
def test_a_wrong_group_starts_nothing(home, script, text, told):
    home.conf("default/batch-config/job-groups/g", text)
    error = failure(home.guzzle.run_job_group, "g")
    assert told in str(error)
    assert (error.exit_status, script.take()) == (2, "")


def test_an_entry_without_rows_keeps_the_order_and_wakes_no_handler(home, script):
    empty = dynamic("b", "SELECT 1 AS n WHERE false", n="#{n}")
    empty["b"]["depends_on"] = "a"
    handler = {"d": {"depends_on": [{"job": "b", "when": "failed_aborted"}]}}
    group(home, "g", [{"c": {"depends_on": "b"}}, empty, handler, "a"])
    assert home.guzzle.run_job_group("g").status == "SUCCESS"
    assert script.take() == "a c"
    script.actions["a"] = script.fail
    failure(home.guzzle.run_job_group, "g", **{"guzzle.job_group.partial": "y"})
    assert script.take() == "a"


def test_a_warning_says_which_jobs_warned_and_why(home, script):
    group(home, "g", list("abcde"))
    script.actions["b"] = lambda context: context.report.warnings.append("2 rows were rejected.")
    result = home.guzzle.run_job_group("g")
    assert (result.status, result.message) == ("WARNING", "5 jobs ran. b warned: 2 rows were rejected.")
    script.actions = dict.fromkeys("abcde", script.actions["b"])
    assert home.guzzle.run_job_group("g").message.endswith("c warned: 2 rows were rejected. 2 more warned.")
