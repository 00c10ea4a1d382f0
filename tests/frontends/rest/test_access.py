"""Tokens, roles, and what an operator's parameters cannot do."""

import re
import sqlite3
from contextlib import closing

import pytest

from guzzle_magic.config.secret_fields import masked
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.runtime.session import Session
from support.batches import contexts, failure, group
from support.server import ROLES, bearer, new_token

LEAST_ROLES = {
    "reader": """
        GET job/1/status, GET batches/run_stage_status/1, GET job_audits/1, batches, config/list, config/parameters,
        git/log, git/status, jobs, lineage, plugins, runs, schedules, show/timeline, show/trend, state/show,
        docs, tables, upload/templates, uploads""",
    "operator": """
        PUT execute/job, POST execute/job, PUT batches/run_job_group, POST batches/run_job_group,
        PUT batches/initialize, POST batches/initialize, PUT batches/run_stage, POST batches/run_stage,
        PUT job/1/stop, POST job/1/stop, PUT uploads/1/1, init/batch, run/job, run/job_group, run/stage, skip/batch,
        notify/deadlines, stop, sync/atlas, upload/load, upload/reject, upload/show, validate""",
    "contributor": """
        browse, git/branch, git/commit, git/diff, job, preview/job, preview/job_group, sample, sql,
        state/mark-loaded, state/reset, state/set, upload/approve, diff, diff/job, rejects/show, replay, undo, test,
        build, diff/build, git/discard, git/restore, overview""",
    "admin": "cleanup, git/init, init/repository, notify/test, token/create, token/list, token/revoke",
}
"""A route that is added must be added here: that is the moment to ask what its arguments let a caller do."""


def expected_routes():
    for role, listed in LEAST_ROLES.items():
        for route in map(str.strip, listed.split(",")):
            method, path = route.split() if " " in route else ("POST", f"commands/{route}")
            yield (method, f"/api/{path}"), role


@pytest.mark.slow
def test_every_route_with_every_role_with_no_token_and_with_a_revoked_one(home, api):
    revoked = new_token(home, "former", "admin")
    home.guzzle.command("token", "revoke", "former")
    schema = api.send("GET", "/openapi.json", by="reader").json()
    served = {
        (method.upper(), re.sub(r"\{\w+\}", "1", path)): operation.get("x-role")
        for path, operations in schema["paths"].items()
        for method, operation in operations.items()
    }
    assert served.pop(("GET", "/health")) is None and api.client.get("/health").json() == {"status": "UP"}
    assert served.items() ^ set(expected_routes()) == set()
    for (method, path), least in [*expected_routes(), (("GET", "/openapi.json"), "reader"), (("GET", "/x"), "reader")]:
        for headers in ({}, bearer(revoked)):
            assert api.client.request(method, path, headers=headers).status_code == 401, path
        for role in ROLES:
            # A body that no command takes, so that nothing is done.
            status = api.send(method, path, [], by=role).status_code
            assert status in ((200, 400, 404) if ROLES.index(role) >= ROLES.index(least) else (403,)), (path, role)


@pytest.mark.slow
def test_basic_works_too_and_only_a_hash_is_stored(home, api):
    token = api.command("token create", "admin", name="adf", role="ROLE_READER").json()["token"]
    assert api.client.post("/api/commands/jobs", auth=("adf", token)).status_code == 200
    for header in ("Basic !", "Basic /w==", f"Basic {token}", f"Bearer {token[:-1]}", "Bearer", token):
        assert api.client.post("/api/commands/jobs", headers={"Authorization": header}).status_code == 401
    with closing(sqlite3.connect(home.root / ".guzzle/repository.db")) as database:
        assert token[-20:] not in "".join(database.iterdump())
    assert api.command("token revoke", "admin", name="adf").status_code == 200
    assert api.client.post("/api/commands/jobs", auth=("adf", token)).status_code == 401


def test_a_name_is_free_again_once_revoked(home):
    new_token(home, "adf", "reader")
    assert "already a token 'adf'" in str(failure(new_token, home, "adf", "admin"))
    assert "Did you mean 'operator'?" in str(failure(new_token, home, "airflow", "operater"))
    assert "Did you mean 'adf'?" in str(failure(home.guzzle.command, "token", "revoke", "adff"))
    home.guzzle.command("token", "revoke", "adf")
    new_token(home, "adf", "admin")
    listed = home.guzzle.command("token", "list").to_json()
    assert [(token["role"], bool(token["revoked"])) for token in listed] == [("reader", True), ("admin", False)]


@pytest.mark.slow
def test_parameters_do_not_become_sql_or_shell_or_paths(home, api):
    hostile = "x' AS a UNION SELECT 'y\\' $(touch made) `touch made`; touch made ${env:HOME}"
    home.processing("append", name="quoted", sql="SELECT '${p}' AS a")
    home.processing("append", name="bare", sql="SELECT 'z' AS a WHERE 1 = ${p} AND '' <> ${environment}")
    home.processing("append", name="table", sql="SELECT 1 AS a", properties={"table": "${p}"})
    home.ingestion(name="files", pattern="${p}.csv")
    home.conf("instance/physical-endpoints/here", {"technology": "shell"})
    script = {"endpoint": "here", "properties": {"script": "printf %s ${p} > said"}}
    home.job("script", {"job": {"type": "external"}, "config": script})
    group(home, "G", [{"bare": {"job_parameters": {"p": "${q}"}}}])
    (home.root / "data/private.csv").write_text("a\nprivate\n")

    assert api.outcome(api.submit("quoted", p=hostile))["status"] == "SUCCESS"
    assert api.outcome(api.submit("script", p=hostile))["status"] == "SUCCESS"
    for told, reply in [
        ("'p' is written into SQL", api.submit("bare", p="1 OR true")),
        ("'environment' is written into SQL", api.submit("bare", p="1", environment="'' OR true")),
        ("(bare)", api.command("run job_group", name="G", q="1 OR true")),
        ("not a table name", api.submit("table", p="../../escaped")),
        ("not a table name", api.submit("table", p=f"delta.`{home.root}/escaped`")),
        ("out of its folder", api.submit("files", p="../private")),
        ("out of its folder", api.submit("files", p=str(home.root / "data/private"))),
        ("There is no job", api.submit("../jobs/quoted")),
        ("no paths", api.command("validate", names=[str(home.root / "conf/instance/physical-endpoints/lake.yml")])),
    ]:
        outcome = api.outcome(reply)
        assert outcome["status"] == "FAILED" and told in outcome["message"]
    assert "'p' is written into SQL" in home.guzzle.command("runs", "name=bare").runs[0].message
    assert home.rows() == [(hostile,)] and (home.root / "said").read_text() == hostile
    assert not [*home.root.rglob("made"), *home.root.rglob("escaped")]


@pytest.mark.slow
def test_parameters_do_not_choose_servers_folders_or_code(home, api, monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", "s3cret-of-the-service")
    defaults = {"host": "127.0.0.1:1", "root": "data/inbox", "region": "sg", "address": "http://${host}"}
    defaults |= {"options": "-Dx=1", "guzzle.spark.driver.extraJavaOptions": "${options}"}
    home.conf("instance/environments/test-endpoints", {"custom_parameters": defaults})
    service = {"technology": "rest", "url": "${address}", "headers": {"Authorization": "${env:SERVICE_KEY}"}}
    home.conf("instance/physical-endpoints/service", service)
    home.conf("instance/physical-endpoints/inbox", {"technology": "file", "path": "${root}/${region}"})
    home.conf("instance/spark/cluster", {"remote": "sc://${host}"})
    home.job("call", {"job": {"type": "external"}, "config": {"endpoint": "service", "properties": {"uri": "x"}}})
    home.ingestion()
    home.file("my/a.csv", "a\n1\n")

    assert api.outcome(api.submit(region="my", **{"guzzle.spark.driver_memory": "4g"}))["status"] == "SUCCESS"
    for told, name, parameters in [
        ("service.yml:2: url: A parameter from an API call", "call", {"host": "127.0.0.1:2"}),
        ("inbox.yml:2: path: A parameter from an API call", "job", {"root": "conf"}),
        ("inbox.yml:2: path: A parameter from an API call", "job", {"region": "my/.."}),
        ("cluster.yml:1: remote: A parameter from", "job", {"host": "127.0.0.1:2", "guzzle.spark.name": "cluster"}),
        ("no compute 'sc://127.0.0.1:2'", "job", {"guzzle.spark.name": "sc://127.0.0.1:2"}),
        ("extraJavaOptions cannot be given", "job", {"options": "-javaagent:x.jar"}),
        ("guzzle.spark.remote cannot be given", "job", {"guzzle.spark.remote": "sc://127.0.0.1:2"}),
    ]:
        assert told in api.outcome(api.submit(name, **parameters))["message"]
    assert home.rows() == [("1",)]


@pytest.mark.slow
def test_undo_does_not_go_where_a_refused_call_pointed(home, api):
    home.conf("instance/physical-endpoints/inbox", {"technology": "file", "path": "${root}/inbox"})
    home.ingestion(properties={"processed_file_path": "done"})
    assert "A parameter from an API call" in api.outcome(api.submit(root="elsewhere"))["message"]
    run_id = home.guzzle.command("runs").runs[0].job_instance_id
    (planted := home.root / f"elsewhere/inbox/done/processed/a_{run_id}.csv").parent.mkdir(parents=True)
    planted.write_text("a\n1\n")
    home.guzzle.command("undo", str(run_id), "--yes")
    assert planted.exists()


@pytest.mark.slow
def test_replay_does_not_go_where_a_refused_call_pointed(home, api):
    home.conf("instance/physical-endpoints/inbox", {"technology": "file", "path": "${root}/inbox"})
    home.ingestion()
    group(home, "G", ["job"])
    contexts(home, {"context": {"system": "s"}, "stages": [{"name": "STG", "job_groups": ["G"]}]})
    (planted := home.root / "elsewhere/inbox/a.csv").parent.mkdir(parents=True)
    planted.write_text("a\n1\n")
    home.guzzle.init_batch(business_date="2024-03-01")
    assert api.outcome(api.command("run stage", root="elsewhere"))["status"] == "FAILED"
    assert "A parameter from an API call" in str(failure(home.guzzle.command, "replay", "from=2024-03-01", "--yes"))
    assert not home.path().exists()


@pytest.mark.parametrize(
    ("key", "value", "told"),
    [
        ("jars", "x.jar", "cannot be given"),
        ("sql.extensions", "x.Y", "cannot be given"),
        ("sql.ansi.enabled", "false", "cannot be given"),
        ("driver_memory", "1g -javaagent:x.jar", "Give a number"),
        ("sql.adaptive.customCostEvaluatorClass", "x.Y", "Give a number"),
    ],
)
def test_spark_settings_that_no_caller_may_give(home, key, value, told):
    home.processing("append", sql="SELECT 1 AS n")
    home.fails(told, **{f"guzzle.spark.{key}": value})


@pytest.mark.slow
def test_written_out_passwords_are_neither_stored_nor_shown(home, api):
    secrets = ("in-the-environment", "in-a-url", "in-the-group", "from-the-caller", "in-a-job-that-never-starts")
    defaults = {"db_password": secrets[0], "link": f"postgresql://etl:{secrets[1]}@db/x", "colour": "red"}
    home.conf("instance/environments/test-endpoints", {"custom_parameters": defaults})
    home.processing("append", sql="SELECT CAST('${db_password} ${ftp_pwd}' AS int) AS n")
    group(home, "G", [{"job": {"job_parameters": {"apiKey": key}}} for key in (secrets[2], secrets[4])])
    refused = api.command("run job_group", name="G", ftp_pwd=secrets[3])
    assert refused.status_code == 400 and "Put secrets in the environment" in refused.text
    failure(home.guzzle.run_job_group, "G", ftp_pwd=secrets[3])
    runs = [home.guzzle.command("runs", run["job_instance_id"]) for run in home.guzzle.command("runs").to_json()]
    assert runs[1].parameters["apiKey"] == "***" and not defaults.keys() & runs[1].parameters.keys()
    assert "*** ***" in runs[1].message
    with closing(sqlite3.connect(home.root / ".guzzle/repository.db")) as database:
        stored = "".join(database.iterdump())
    assert [secret for secret in secrets if secret in stored] == []


def test_a_callers_value_stays_one_when_the_run_is_looked_at_again(home, monkeypatch):
    monkeypatch.setenv("ANSWER", "forty-two")
    defaults = {"password": "written-out", "from_file": "${env:ANSWER}"}
    home.conf("instance/environments/test-endpoints", {"custom_parameters": defaults})
    home.processing("append", sql="SELECT 1 AS n")
    run = home.run(from_caller="${env:ANSWER}").run
    session = Session(home.root)
    again = Scope(session.home, {}, given=session.repository.run_layers(run.job_instance_id)).parameters
    assert [again.get(name) for name in (*defaults, "from_caller")] == ["written-out", "forty-two", "${env:ANSWER}"]
    assert not again.is_trusted("from_caller")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("jdbc:oracle:thin:scott/hunter7@host:1521:x", "jdbc:oracle:thin:scott/***@host:1521:x"),
        ("jdbc:sqlserver://h; Password={a;b};user=u", "jdbc:sqlserver://h; Password=***;user=u"),
        ("https://h/c?sv=1&sig=abc&se=2", "https://h/c?sv=1&sig=***&se=2"),
        ("postgresql://etl:${env:P}@h/d;pwd=${env:P}", "postgresql://etl:${env:P}@h/d;pwd=${env:P}"),
    ],
)
def test_passwords_inside_connection_strings(text, shown):
    assert masked({"url": text}) == {"url": shown}


@pytest.mark.slow
def test_a_runs_rows_are_for_contributors(home, api):
    home.ingestion({"id": "int"}, reject={"failure_threshold": 100})
    home.file("a.csv", "id\n1\nprivate\n")
    run_id = home.run().job_instance_id
    assert ["private" in api.command("runs", role, id=run_id).text for role in ROLES] == [False, False, True, True]


@pytest.mark.slow
def test_a_reader_does_not_see_the_values_that_a_failure_quotes(home, api):
    home.ingestion({"id": "int"})
    home.file("a.csv", "id\nprivate\n")
    group(home, "G", ["job"])
    group_id = failure(home.guzzle.run_job_group, "G").result.job_instance_id
    job_id = home.guzzle.command("runs", "name=job").runs[0].job_instance_id
    for role, sees in (("reader", False), ("operator", True)):
        replies = [
            *(api.send("GET", path, by=role) for path in (f"/api/job/{job_id}/status", f"/api/job_audits/{job_id}")),
            *(api.command("runs", role, id=run_id) for run_id in (None, job_id, group_id)),
            api.command("show timeline", role, id=group_id),
            api.command("show trend", role, name="job"),
        ]
        assert [(reply.status_code, "private" in reply.text) for reply in replies] == [(200, sees)] * 7
