"""Guzzle's own command lines work as typed."""

import json
import shlex

import pytest
from IPython.core.interactiveshell import InteractiveShell

from support.batches import contexts, grid, group
from support.spark import connect_url

pytestmark = pytest.mark.slow
DATE = "2024-01-01 00:00:00"


@pytest.fixture(params=["shell", "magic"])
def guzzle(home, request, monkeypatch):
    home.conf("instance/environments/prod-endpoints", {"custom_parameters": {"colour": "blue"}})
    home.conf("instance/environments/dev-endpoints", {})
    home.processing("append", name="stage_sales", sql="SELECT '${colour}' AS colour, '${business_date}' AS day")
    group(home, "asia", ["stage_sales"])
    stages = [{"name": name, "job_groups": ["asia"]} for name in ("STG", "FND")]
    contexts(home, *({"context": {"system": "sales", "location": place}, "stages": stages} for place in ("SG", "MY")))
    monkeypatch.chdir(home.root)

    def in_shell(line):
        done = home.cli(*shlex.split(line), "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def after_magic(line):
        shell = InteractiveShell.instance()
        shell.run_line_magic("load_ext", "guzzle_magic")
        return shell.run_line_magic("guzzle", line).to_json()

    return in_shell if request.param == "shell" else after_magic


def test_jobs_and_exports(home, guzzle):
    guzzle(f'run job stage_sales environment=prod "business_date={DATE}" colour=red')
    assert home.rows() == [("red", DATE)]
    run = guzzle(
        "run job stage_sales environment=prod job_instance_id=240101093000"
        " guzzle.spark.num_executors=1 guzzle.spark.driver_memory=512m"
    )
    assert run["job_instance_id"] == "240101093000" and "ignores guzzle.spark.num_executors" in run["message"]
    guzzle("export column_metadata job_type=ingestion,processing target=exports")
    assert list((home.root / "exports").iterdir())


def test_batches(home, guzzle):
    guzzle(
        f'init batch environment=prod system=sales location=SG "start_date={DATE}" "end_date=2024-01-15 00:00:00"'
        " period=2"
    )
    guzzle('run stage environment=prod system=sales location=SG stage="STG,FND" colour=red')
    assert grid(home) == [(day, "SUCCESS", "SUCCESS", "SUCCESS") for day in range(1, 16, 2)]
    assert home.rows("colour") == [("red",)] * 16


def test_a_group_on_spark(home, guzzle, spark):
    home.conf("instance/spark/spark_default", {"remote": connect_url()})
    run = guzzle(
        f'run job_group asia environment=prod "business_date={DATE}" guzzle.spark.name=spark_default'
        " guzzle.job_group.resume=y guzzle.job_group.partial=true"
    )
    assert (run["engine"], home.rows()) == ("spark", [("blue", DATE)])
