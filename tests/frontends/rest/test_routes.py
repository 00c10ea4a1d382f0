"""Guzzle's paths and the commands' own, with the test as the worker."""

import pytest

from support.server import Api

pytestmark = pytest.mark.slow
DAY = "2024-04-02 16:00:00"


def test_a_run_is_stored_before_the_reply_and_audited_after_it(shop, api):
    accepted = api.submit(environment="test", business_date=DAY, p=1.5, unset=None)
    run_id = accepted.json()["jobInstanceId"]
    assert api.status(accepted)["status"] == "NOT_STARTED" and shop.version() is None
    assert shop.guzzle.command("runs", run_id).status == "NOT_STARTED"
    assert api.outcome(accepted) == {"status": "SUCCESS", "message": ""}
    assert shop.rows() == [("1.5", DAY)]
    audit = api.send("GET", f"/api/job_audits/{run_id}?mode=git", by="reader").json()
    assert audit["job"]["jobId"] == {
        "batchId": "-1",
        "contextParams": {},
        "businessDate": DAY,
        "jobInstanceId": run_id,
        "parentJobInstanceId": None,
    }
    told = {key: audit["job"][key] for key in ("name", "module", "inserted", "startedBy")}
    assert told == {"name": "job", "module": "processing", "inserted": 1, "startedBy": "operator"}
    assert audit["jobParameters"]["p"] == "1.5" and "unset" not in audit["jobParameters"]


def test_groups_take_both_verbs_and_both_shapes(shop, api):
    values = {"environment": "test", "business_date": DAY}
    bodies = [
        {"job_group": "G", "p": "flat", **values},
        {"job_group": "G", "parameters": {"p": "nested", **values}},
        {"parameters": {"job_group": "G", "p": "whole", **values}},
    ]
    for method, body in zip(("POST", "PUT", "POST"), bodies, strict=True):
        assert api.outcome(api.send(method, "/api/batches/run_job_group", body))["status"] == "SUCCESS"
    assert shop.rows("p") == [("flat",), ("nested",), ("whole",)]
    assert {run["started_by"] for run in shop.guzzle.command("runs").to_json()} == {"operator"}


def test_a_retried_call_starts_one_run(shop, api):
    first, again = api.submit(key="k", p="a"), api.submit(key="k", p="a")
    api.work()
    (shop.root / "conf/default/jobs/job.yml").rename(shop.root / "job.yml")
    assert first.json() == again.json() == api.submit(key="k", p="a").json()
    other = api.submit(key="k", p="b")
    assert other.status_code == 422 and first.json()["jobInstanceId"] in other.json()["message"]
    (shop.root / "job.yml").rename(shop.root / "conf/default/jobs/job.yml")
    assert api.submit(key="k", p="a", by="admin").json() != first.json()
    api.work()
    assert shop.rows("p") == [("a",), ("a",)]


def test_a_full_queue_says_when_to_call_again_and_a_stopped_run_makes_room(shop):
    api = Api(shop, queue=2)
    first, second, refused = api.submit(key="1", p="1"), api.submit(p="2"), api.submit(p="3")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "5")
    assert api.submit(key="1", p="1").json() == first.json()
    assert api.send("POST", f"/api/job/{second.json()['jobInstanceId']}/stop").json()["status"] == "ABORTED"
    assert api.outcome(api.submit(p="4"))["status"] == "SUCCESS"
    assert shop.rows("p") == [("1",), ("4",)] and api.status(second)["status"] == "ABORTED"


def test_a_chosen_id_is_kept_and_not_given_twice(shop, api):
    assert api.submit(job_instance_id=240101093000).json() == {"jobInstanceId": "240101093000"}
    assert "in use" in api.submit(job_instance_id="240101093000").json()["message"]
    api.work()
    assert shop.guzzle.command("runs", "240101093000").status == "SUCCESS"


def test_a_run_that_cannot_start_says_why(shop, api):
    accepted = api.submit()
    (shop.root / "conf/default/jobs/job.yml").unlink()
    outcome = api.outcome(accepted)
    assert outcome["status"] == "FAILED" and "There is no job 'job'" in outcome["message"]


def test_wrong_calls_are_refused_at_once(shop, api):
    def refusal(method, path, body=None, **options):
        reply = api.send(method, path, body, **options)
        return f"{reply.status_code} {reply.text}"

    job, stage = ("PUT", "/api/execute/job"), ("POST", "/api/batches/run_stage")
    for told, *words in [
        (refusal(*job, {"name": "jbo"}), "400", "Did you mean 'job'?"),
        (refusal(*job, {"name": "é" * 150}), "400", "There is no job"),
        (refusal(*job, {}), "400", "name: This key is required"),
        (refusal(*job, {"name": "job", "jobParameters": {"environment": "prod"}}), "400", "no environment 'prod'"),
        (refusal(*job, {"name": "job", "jobParameters": {"business_date": "soon"}}), "400", "Write it as"),
        (refusal(*job, {"name": "job", "jobParameters": {"p": [1]}}), "400", "jobParameters.p: This takes one"),
        (refusal(*job, {"name": "job", "p": "a", "jobParameters": {"p": "b"}}), "400", "p is given twice"),
        (refusal(*job, content=b'{"name": "job", "p": "\\ud800"}'), "400", "half a character"),
        (refusal(*job, content=b'{"name": '), "400", "not JSON"),
        (refusal(*job, content=b"[" * 100_000), "400"),
        (refusal(*job, {"name": "job", "p": "x" * 1_000_000}), "413", '"message": "The body is over 1 MB."'),
        (refusal(*job, content=iter([b" " * 600_000] * 2)), "413", '"message": "The body is over 1 MB."'),
        (refusal(*stage, {"system": "s", "stage": "STAG"}), "400", "Did you mean 'STG'?"),
        (refusal(*stage, {"system": "t"}), "400", "system=s"),
        (refusal("POST", "/api/batches/run_job_group", {}), "400", "job_group is required"),
        (refusal("GET", "/api/job/1/status"), "404", "There is no run 1"),
        (refusal("POST", "/api/commands/serve", {}, by="admin"), "404"),
    ]:
        assert told.startswith(words[0]) and all(word in told for word in words), told
    assert shop.guzzle.command("runs").to_json() == []


def test_a_command_answers_as_json_does_and_a_run_is_queued(shop, api):
    assert api.outcome(api.command("run job", name="job", parameters={"name": "x"}, p="a"))["status"] == "SUCCESS"
    assert api.command("sql", "contributor", query="SELECT p FROM out").json() == [{"p": "a"}]
    assert api.command("runs", "reader", limit=1).json() == shop.guzzle.command("runs").to_json()
    assert api.command("validate", names="job").status_code == 200
    shop.job("broken", {"job": {"type": "processing"}})
    failed = api.command("validate", names=["job", "broken"])
    assert failed.status_code == 422 and failed.json()["result"]["files"][1]["name"].endswith("broken")
