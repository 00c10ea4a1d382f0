"""Against an S3 server on this machine. It stands in for GCS too, whose XML API is S3's but for some headers."""

import json
import logging
import threading
from uuid import uuid4

import pytest

from support.sources import command, copy_job, zipped

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("scheme", ["s3", "gs"])


@pytest.fixture(scope="module")
def server():
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    s3 = create_backend_app("s3")

    def either(request, respond):
        if source := request.pop("HTTP_X_GOOG_COPY_SOURCE", None):
            request["HTTP_X_AMZ_COPY_SOURCE"] = source
        if request.pop("HTTP_X_GOOG_IF_GENERATION_MATCH", None) == "0":
            request["HTTP_IF_NONE_MATCH"] = "*"
        request.setdefault("HTTP_AUTHORIZATION", "Bearer dummy")
        return s3(request, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, either, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.fixture
def scheme():
    return "s3"


@pytest.fixture
def bucket(server, scheme, home, monkeypatch):
    import boto3

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    bucket = boto3.resource("s3", "us-east-1", endpoint_url=server, **keys).create_bucket(Bucket=uuid4().hex)
    options = keys | {"aws_endpoint_url": server, "aws_region": "us-east-1", "aws_allow_http": True}
    if scheme == "gs":
        account = dict.fromkeys(("private_key", "private_key_id", "client_email"), "")
        key = json.dumps(account | {"gcs_base_url": server, "disable_oauth": True})
        options = {"google_service_account_key": key, "allow_http": True}
    for name, technology in (("inbox", "file"), ("lake", "delta")):
        endpoint = {"technology": technology, "path": f"{scheme}://{bucket.name}/{name}", "storage_options": options}
        home.conf(f"instance/physical-endpoints/{name}", endpoint)
    return bucket


def names(bucket, prefix):
    return sorted(found.key.removeprefix(prefix) for found in bucket.objects.filter(Prefix=prefix))


@on_both
def test_files_load_once_into_a_table_and_are_moved(home, bucket):
    contents = {
        "in/a.csv": "id\n1\n",
        "in/deep/b c.zip": zipped({"b.csv": "id\n2\nx\n"}),
        "in/.part": "?",
        "c.csv": "?",
    }
    for name, content in contents.items():
        bucket.put_object(Key=f"inbox/{name}", Body=content)
    home.ingestion({"id": "int"}, pattern="in/**", reject={})
    assert [home.run().inserted, home.run().inserted] == [2, 0]
    home.ingestion({"id": "int"}, pattern="in/**", properties={"processed_file_path": "in/done"})
    run = home.run().job_instance_id
    moved = [f"done/processed/in/a_{run}.csv", f"done/processed/in/deep/b c_{run}.zip"]
    assert names(bucket, "inbox/in/") == [".part", *moved]
    assert home.guzzle.sql("SELECT sum(id) AS n FROM OUT").to_json() == [{"n": 3}]
    assert [row["name"] for row in command(home, "browse lake").to_json()] == ["out", "out_rejects"]
    assert [command(home, "tables out").to_json()[key] for key in ("rows", "written_by")] == [2, ["job"]]


@on_both
def test_a_merge_and_an_export(home, bucket):
    home.ingestion({"id": "int"}, target={"operation": "merge", "primary_key_columns": "id"})
    for content in ("id,v\n1,a\n2,b\n", "id,v\n2,c\n"):
        bucket.put_object(Key="inbox/a.csv", Body=content)
        home.run()
    copy_job(home, "lake", {"query": "SELECT * FROM out ORDER BY id"}, "inbox", written={"path": "out/all.csv"})
    home.run()
    assert bucket.Object("inbox/out/all.csv").get()["Body"].read() == b"id,v\n1,a\n2,c\n"


def test_a_missing_bucket(home, bucket):
    home.ingestion()
    home.conf("instance/physical-endpoints/lake", {"technology": "delta", "path": "lake"})
    bucket.delete()
    home.fails("object store refused", "storage_options")


@pytest.mark.spark
def test_spark_loads_the_files_and_writes_others(home, bucket, spark):
    home.conf("instance/physical-endpoints/lake", {"technology": "delta", "path": "data/lake", "database": "shop"})
    bucket.put_object(Key="inbox/a.csv", Body="id\n1\n")
    home.ingestion({"id": "int"})
    copy_job(home, "lake", {"table": "out"}, "inbox", written={"path": "out/all.json", "format": "json"}, name="export")
    home.compute = "spark_default"
    assert [home.run().engine, home.run("export").engine] == ["spark", "spark"]
    assert bucket.Object("inbox/out/all.json").get()["Body"].read() == b'{"id":1}\n'
