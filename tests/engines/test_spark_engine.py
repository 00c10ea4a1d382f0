"""What only the Spark engine does: its readers, catalog tables, the fall-back, stopping."""

import csv
import io
import json
import random
import socket
import threading
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from guzzle_magic.engines.spark import file_reader
from guzzle_magic.engines.spark.engine import SparkEngine
from guzzle_magic.loading.ledger import Ledger
from guzzle_magic.orchestration.job_runner import run_job
from guzzle_magic.runtime.session import Session
from support.home import in_order
from support.spark import connect_url, require_spark

NEEDS_SPARK = "SELECT reflect('java.lang.Math', 'abs', -2) AS n"


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


NATIVE_FILES = {
    "delimited": [
        '\ufeffTitle\r\n\r\nid,v\r\n1,"a,""b"""\r\n2,5" nail\r\n , \r\n,\r\n3,""\r\n'
        '4,x,\r\n5\r\n6,x,y\r\nx,é\r\n7,""""',
        "v;id\n;8\n",
        "v;id\nz;9\n\ufeffv;id\nz;10\n",
    ],
    "json": ['{"id": 1, "v": {"a": [1]}}\n\n{"id": 2.5}\n{"v": {"a": []}, "id": 3}'],
    "parquet": [parquet(id=[1.0, 2.5], v=[datetime(2024, 3, 1), None])],
}


@pytest.mark.parametrize("format_", NATIVE_FILES)
def test_sparks_own_readers_give_the_embedded_engines_rows(spark, home, monkeypatch, format_):
    monkeypatch.setattr(file_reader, "FEWEST_NATIVE_BYTES", 0)
    monkeypatch.setattr(SparkEngine, "_uploaded", None)
    for number, content in enumerate(NATIVE_FILES[format_]):
        home.file(f"{number}.csv", content)
    for table, home.compute in (("embedded", "embedded"), ("spark", "spark_default")):
        home.ingestion(
            {"id": "int"}, properties={"format": format_}, target={"properties": {"table": table}}, reject={}
        )
        home.run()
    reasons = ("id", "v", "_source_file", "_validation_error", "_raw_record")
    assert home.rows(table="spark") == home.rows(table="embedded")
    assert home.rows(*reasons, table="spark_rejects") == home.rows(*reasons, table="embedded_rejects")


def test_spark_cuts_quoted_lines_as_they_were_written(spark, home, monkeypatch):
    monkeypatch.setattr(file_reader, "FEWEST_NATIVE_BYTES", 0)
    monkeypatch.setattr(SparkEngine, "_uploaded", None)
    choose, text = random.Random(3), io.StringIO()
    pieces = ["a", ",", '"', '""', "$1", "é", "\u2028"]
    rows = [["".join(choose.choices(pieces, k=choose.randrange(4))) for _ in "ab"] + [str(n)] for n in range(500)]
    for row in [["a", "b", "id"], *rows]:
        csv.writer(text, quoting=choose.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])).writerow(row)
    home.compute = "spark_default"
    home.file("a.csv", text.getvalue())
    home.ingestion()
    home.run()
    assert home.rows() == in_order(tuple(cell or None for cell in row) for row in rows)


def test_a_file_that_spark_cannot_split_is_read_by_our_reader(spark, home, monkeypatch):
    monkeypatch.setattr(file_reader, "FEWEST_NATIVE_BYTES", 0)
    monkeypatch.setattr("guzzle_magic.engines.spark.engine.UPLOAD_BYTES", 1)
    home.compute = "spark_default"
    home.file("a.csv", 'id,v\n1,"a\nb"\n')
    home.file("_hidden.csv", "id,v\n2,c\n")
    home.ingestion()
    home.run()
    assert home.rows() == [("1", "a\nb"), ("2", "c")]


def test_catalog_tables_without_checkpoints_as_on_serverless(spark, home, monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("[NOT_SUPPORTED_WITH_SERVERLESS] checkpoint")

    monkeypatch.setattr(type(spark.range(1)), "localCheckpoint", refuse)
    monkeypatch.setattr("guzzle_magic.runtime.engine_selection.is_on_databricks", lambda: True)
    home.compute = None
    home.conf(
        "instance/physical-endpoints/lake", {"technology": "delta", "catalog": "spark_catalog", "database": "sales"}
    )
    home.ingestion({"k": "int"}, target={"operation": "merge", "primary_key_columns": "k"})
    for text in ("k,v\n1,a\n", "k,v\n1,b\n2,c\n"):
        home.file("a.csv", text)
        assert home.run().engine == "spark"
    assert home.guzzle.sql("SELECT max(out.v) AS v, count(*) AS n FROM out").to_json() == [{"v": "c", "n": 2}]
    assert spark.table("spark_catalog.sales.out").count() == 2
    assert not [table for table in spark.catalog.listTables("default") if "guzzle_" in table.name]


def test_unverified_sql_falls_back_before_any_statement_runs(spark, home):
    home.put("log", [{"n": 0}])
    home.processing("append", sql=NEEDS_SPARK, source={"properties": {"pre_sql": "INSERT INTO log VALUES (1)"}})
    home.fails("job.yml", "does not run the function reflect", "guzzle.spark.name=spark_default")
    home.compute = None

    run = home.run()

    assert run.engine == "spark"
    assert "because the embedded engine does not run the function reflect" in run.message
    assert home.rows() == [("2",)]
    assert home.rows(table="log") == [(0,), (1,)]


def test_the_sessions_own_settings_come_back(spark, home):
    home.conf("instance/environments/dev", {"timezone": "Asia/Tokyo"})
    home.compute = "spark_default"
    assert home.guzzle.sql("SELECT current_timezone() AS zone").to_json() == [{"zone": "Asia/Tokyo"}]
    assert spark.conf.get("spark.sql.session.timeZone") == "UTC"


def test_an_append_that_landed_unrecorded_is_not_repeated(spark, home, monkeypatch):
    home.compute = "spark_default"
    home.ingestion()
    home.file("a.csv", "id\n1\n")
    with monkeypatch.context() as crashing:
        crashing.setattr(Ledger, "confirm", lambda *arguments: None)
        home.run()
    assert home.run().inserted == 0


@pytest.mark.parametrize("compute", ["spark_default", "connect"])
def test_a_stop_cancels_the_spark_job(spark, home, compute):
    home.conf("instance/spark/connect", {"remote": connect_url()})
    home.processing("append", sql="SELECT max(hash(id)) AS n FROM range(10000000000000)")
    session, tracker = Session(home.root), spark.sparkContext.statusTracker()

    has_ended, was_forced = threading.Event(), threading.Event()

    def stop_once_running():
        while not tracker.getActiveJobsIds() and not has_ended.wait(0.1):
            pass
        session.stop.set()
        if not has_ended.wait(60):
            was_forced.set()
            spark.sparkContext.cancelAllJobs()

    threading.Thread(target=stop_once_running, daemon=True).start()
    run = run_job(session, "job", {"guzzle.spark.name": compute})
    has_ended.set()
    assert (run.status, was_forced.is_set()) == ("ABORTED", False), run.message
    assert home.version() is None


def test_a_missing_cluster_or_compute(home):
    home.processing("append", sql="SELECT 1 AS n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        home.conf("instance/spark/far", {"remote": f"sc://127.0.0.1:{closed.getsockname()[1]}/;token=abc123"})
        assert "abc123" not in str(home.fails("No Spark Connect server answers", **{"guzzle.spark.name": "far"}))
    home.fails("There is no compute 'near'", "spark_default, far", **{"guzzle.spark.name": "near"})


@pytest.mark.spark
def test_a_missing_java_or_jar(home, tmp_path):
    require_spark()
    home.processing("append", sql=NEEDS_SPARK)
    done = home.cli("run", "job", "job", JAVA_HOME=str(tmp_path))
    assert "does not run the function reflect" in done.stderr
    assert "install Java 17" in done.stderr

    nowhere = tmp_path / "ivy.xml"
    nowhere.write_text(
        '<ivysettings><settings defaultResolver="none"/><resolvers><filesystem name="none">'
        f'<artifact pattern="{tmp_path}/[artifact].[ext]"/></filesystem></resolvers></ivysettings>'
    )
    home.conf(
        "instance/spark/offline", {"config": {"spark.jars.ivySettings": str(nowhere), "spark.jars.ivy": str(tmp_path)}}
    )
    done = home.cli("run", "job", "job", "guzzle.spark.name=offline", "--json")
    assert json.loads(done.stdout)["message"].startswith("Spark cannot fetch Delta's jars.")
    assert len(done.stderr.splitlines()) == 1
