import json
import os
from pathlib import Path
from uuid import UUID

import pytest
from jsonschema import Draft202012Validator
from sqlalchemy import make_url

from guzzle_connectors.datastores.database.urls import lineage_name
from support.loopback import serving

# Set this to a copy of OpenLineage.json to validate every event against it as well.
SCHEMA = os.environ.get("GUZZLE_TEST_OPENLINEAGE_SCHEMA")


def events_in(requests):
    events = [request.body for request in requests]
    for event in events:
        assert event["schemaURL"].endswith("OpenLineage.json#/$defs/RunEvent")
        assert UUID(event["run"]["runId"]) and event["eventTime"].endswith("+00:00")
        if SCHEMA:
            schema = json.loads(Path(SCHEMA).read_text())
            Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(event)
    return events


@pytest.fixture(autouse=True)
def _job(home):
    home.put("src", [{"id": 1}, {"id": 2}])
    home.processing("append", sql="SELECT 1 / (id - ${n}) AS x FROM src")


def test_a_run_sends_its_start_and_its_end_and_a_preview_nothing(home, monkeypatch):
    monkeypatch.setenv("KEY", "open sesame")
    with serving(lambda request: (200, {})) as (url, requests):
        home.conf("guzzle", {"openlineage": {"url": f"{url}/base", "namespace": "shop", "api_key": "${env:KEY}"}})
        home.guzzle.preview_job("job", n=0)
        home.run(n=0)
        home.fails(n=1)
    start, complete, second, failed = events = events_in(requests)
    assert [event["eventType"] for event in events] == ["START", "COMPLETE", "START", "FAIL"]
    assert start["run"]["runId"] == complete["run"]["runId"] != second["run"]["runId"] == failed["run"]["runId"]
    assert (requests[0].path, requests[0].headers["Authorization"]) == ("/base/api/v1/lineage", "Bearer open sesame")
    assert [(d["namespace"], d["name"]) for d in start["inputs"]] == [("file", str(home.path("src")))]
    assert complete["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 2
    run = home.guzzle.command("runs").runs[0]
    assert failed["run"]["facets"]["errorMessage"]["message"] == f"`guzzle runs {run.job_instance_id}` tells why."


def test_a_server_that_refuses_does_not_fail_the_run(home):
    with serving(lambda request: (400, {})) as (url, _):
        home.conf("guzzle", {"openlineage": {"url": url}})
        run = home.run(n=0)
    assert (run.status, run.message.count("was not delivered")) == ("SUCCESS", 1)


@pytest.mark.parametrize(
    ("url", "table", "namespace", "name"),
    [
        ("postgresql://etl:pw@db/shop", "Orders", "postgres://db:5432", "shop.public.orders"),
        ("postgresql://db:6432/shop", "sales.orders", "postgres://db:6432", "shop.sales.orders"),
        ("postgresql://db/shop?options=-c search_path=sales", "orders", "postgres://db:5432", "shop.sales.orders"),
        ("mariadb+pymysql://db/shop", "orders", "mysql://db:3306", "shop.orders"),
        ("mysql://db/shop", "other.orders", "mysql://db:3306", "other.orders"),
        ("mssql+pyodbc://db/Shop", "Orders", "mssql://db:1433", "Shop.dbo.Orders"),
        ("oracle+oracledb://scott@db?service_name=erp", "emp", "oracle://db:1521", "erp.SCOTT.EMP"),
    ],
)
def test_database_tables_are_named_as_the_specification_says(url, table, namespace, name):
    assert lineage_name(make_url(url), table.split(".")) == (namespace, name)


def test_events_carry_those_names(home):
    closed = "postgresql://127.0.0.1:1/shop"
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": closed})
    source, target = ({"endpoint": name, "properties": {"table": "orders"}} for name in ("db", "lake"))
    home.job("job", {"job": {"type": "ingestion"}, "source": source, "target": target})
    with serving(lambda request: (200, {})) as (url, requests):
        home.conf("guzzle", {"openlineage": {"url": url}})
        home.fails()
    (dataset,) = events_in(requests)[0]["inputs"]
    assert (dataset["namespace"], dataset["name"]) == ("postgres://127.0.0.1:1", "shop.public.orders")
