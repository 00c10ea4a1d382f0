import json
import sqlite3

import pytest

from guzzle_magic.frontends.cli import main
from support.batches import contexts, failure


@pytest.fixture
def guzzle(home, capsys, monkeypatch):
    monkeypatch.chdir(home.root)

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


def test_a_run_as_json_and_its_exit_statuses(home, guzzle):
    home.ingestion({"id": "int"}, reject={"failure_threshold": 50})
    home.file("a.csv", "id\n1\nx\n")
    status, out, _ = guzzle(
        "run", "job", "job", "job_instance_id=240101093000", "guzzle.spark.num_executors=1", "--json"
    )
    run = json.loads(out)
    assert status == 0
    assert run | {"status": "WARNING", "job_instance_id": "240101093000", "engine": "embedded"} == run
    assert [run[key] for key in ("rows_read", "rows_rejected", "inserted", "updated", "deleted")] == [2, 1, 1, 0, 0]
    assert "ignores guzzle.spark.num_executors" in run["message"]
    assert guzzle("run", "job", "job", "job_instance_id=240101093000")[0] == 2

    home.file("b.csv", "id\nx\n")
    status, out, _ = guzzle("run", "job", "job", "--json")
    assert (status, json.loads(out)["status"]) == (1, "FAILED")
    assert [run["status"] for run in json.loads(guzzle("runs", "--json")[1])] == ["FAILED", "WARNING"]
    assert "num_executors" in guzzle("runs", "240101093000")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "jbo", "x"], "Did you mean 'run job'?"),
        (["valdate"], "Did you mean 'validate'?"),
        (["run", "job"], "Usage: guzzle run job NAME"),
        (["run", "job", "nothing"], "There is no job 'nothing'"),
        (["run", "job", "x", "business_date=2024-01-01", "00:00:00"], "Put quotes around"),
        (["runs", "--limt", "3"], "no option --limt"),
        (["runs", "limit=many"], "whole number"),
        (["jobs", "--home", "nowhere"], "not a home"),
    ],
)
def test_wrong_usage_exits_with_2(guzzle, words, message):
    status, out, error = guzzle(*words)
    assert (status, out) == (2, "")
    assert message in error


def test_help(guzzle):
    assert "preview job" in guzzle()[1]
    assert "guzzle run job NAME [confirm=VALUE] [--yes] [key=value ...]" in guzzle("run", "job", "--help")[1]


def test_validate_needs_no_parameter_values_and_a_file_needs_no_home(home, guzzle, tmp_path, monkeypatch):
    file = home.processing("append", sql="SELECT ${columns} FROM ${table} WHERE d = '${business_date}'")
    home.processing("append", name="exotic", sql="SELECT reflect('java.util.UUID', 'randomUUID') AS id")
    status, out, _ = guzzle("validate", "--json")
    assert status == 0
    assert {f["name"]: f["engine"] for f in json.loads(out)["files"] if f["engine"]} == {
        "job": "embedded",
        "exotic": "spark",
    }
    assert "the function reflect" in guzzle("validate", "exotic")[1]

    monkeypatch.chdir(tmp_path)
    assert guzzle("validate", file)[0] == 0
    file.write_text(file.read_text().replace("operation", "operaton"))
    status, _, error = guzzle("validate", file)
    assert status == 2
    assert "Did you mean 'operation'?" in error


def test_jobs_shows_what_each_reads_and_writes(home, guzzle):
    home.processing("append", sql="WITH c AS (SELECT * FROM a) SELECT * FROM c JOIN shop.b USING (id)")
    (job,) = json.loads(guzzle("jobs", "--json")[1])
    assert (sorted(job["reads"].split(", ")), job["writes"]) == (["lake:a", "lake:shop.b"], "lake:out")


def test_init_home_and_repository_lose_nothing(guzzle, tmp_path):
    assert guzzle("init", "home", tmp_path / "new")[0] == 0
    assert guzzle("validate", "--home", tmp_path / "new")[0] == 0
    with sqlite3.connect(":memory:") as connection:
        connection.executescript(guzzle("init", "repository", "generate")[1])
        assert connection.execute("SELECT count(*) FROM job_info").fetchall() == [(0,)]


def test_the_demo_runs_twice(guzzle, tmp_path):
    for _ in range(2):
        status, out, _ = guzzle("demo", tmp_path / "demo")
        assert status == 0
        assert "'twelve' is not a valid decimal(12,2)" in out
        assert "2024-03-01 23:59:59" in out
    assert guzzle("init", "repository", "--home", tmp_path / "demo")[0] == 0
    assert len(json.loads(guzzle("runs", "--json", "--home", tmp_path / "demo")[1])) == 12
    assert guzzle("demo", tmp_path)[0] == 2


@pytest.mark.slow
def test_a_third_partys_plugins_are_found_and_a_broken_one_explained(home, tmp_path):
    info = tmp_path / "acme-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[guzzle_magic.commands]\nsay hi = acme:hi\n[guzzle_magic.formats]\nodd = lost:Odd\n"
    )
    (tmp_path / "acme.py").write_text(
        "from guzzle_magic.commands.base import Arguments, command\n"
        "from guzzle_magic.display.results import Message\n"
        "hi = command(Arguments)(lambda session, arguments: Message('hi'))\n"
    )
    assert home.cli("say", "hi", PYTHONPATH=str(tmp_path)).stdout == "hi\n"
    plugins = json.loads(home.cli("plugins", "--json", PYTHONPATH=str(tmp_path)).stdout)
    broken = [(plugin["name"], plugin["state"]) for plugin in plugins if plugin["state"] != "ok"]
    assert [plugin["name"] for plugin in plugins[:2]] == ["odd", "say hi"]
    assert broken == [("odd", "broken: ModuleNotFoundError: No module named 'lost'")]


@pytest.mark.slow
def test_the_machines_zone_changes_nothing_and_a_job_imports_little(home):
    home.ingestion({"at": "timestamp"})
    home.file("a.csv", "at\n2024-03-01 06:00:00\n")
    done = home.cli("run", "job", "job", TZ="America/New_York", PYTHONPROFILEIMPORTTIME="1")
    assert str(home.rows()[0][0]) == "2024-03-01 06:00:00"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {"pandas", "pyspark", "databricks", "IPython", "openpyxl"}


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("run stage stages=STG", "no option 'stages'. Did you mean 'stage'?"),
        ("rejects retry job files=fixes.xlsx --yes", "Did you mean 'file'?"),
        ("diff out Key=id", "Did you mean 'key'?"),
        ("init batch start=2024-03-01", "has no argument 'start'. Did you mean 'start_date'?"),
        ("rejects", "Choose from: rejects export, rejects retry, rejects show."),
        ("undo last", "found 'last'. Usage"),
    ],
)
def test_a_slip_in_the_words_is_named(home, words, told):
    contexts(home, {"context": {"system": "s"}, "stages": [{"name": "STG"}]})
    assert told in str(failure(home.guzzle.command, *words.split()))
