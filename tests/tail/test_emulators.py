"""BigQuery's ordinary path: Google's clients against emulators that others wrote."""

import gzip
import io

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from guzzle_magic.tail.google import Google
from support.emulators import emulators
from support.tailing import Tail, lines

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with emulators(tmp_path_factory.mktemp("emulators")) as variables:
        yield variables


@pytest.fixture
def google(running, monkeypatch):
    from google.cloud import bigquery

    for name, value in running.items():
        monkeypatch.setenv(name, value)
    google = Google("my-project", None)
    google.bigquery.create_dataset("shop", exists_ok=True)
    google.bigquery.delete_table("shop.out", not_found_ok=True)
    schema = [bigquery.SchemaField("id", "INTEGER"), bigquery.SchemaField("name", "STRING")]
    google.bigquery.create_table(bigquery.Table("my-project.shop.out", schema))
    if not google.storage.lookup_bucket("my_project_bqtail"):
        google.storage.create_bucket("my_project_bqtail", project="my-project")
    return google


@pytest.fixture
def bq(home):
    return Tail(home, "-p", "my-project", "-H", home.root / "history")


def rows(google, table="out"):
    return [tuple(row) for row in google.bigquery.query(f"SELECT id, name FROM `shop.{table}` ORDER BY id").result()]


def objects(google):
    return sorted(blob.name for blob in google.storage.list_blobs("my_project_bqtail"))


def test_local_files_of_every_format_are_staged_and_loaded_once(home, bq, google):
    home.file("a.csv", "id,name\n1,a\n")
    home.file("b.json.gz", gzip.compress(lines((2, "b")).encode()))
    pq.write_table(pa.table({"id": [3], "name": ["c"]}), bq.inbox / "c.parquet")
    fields = [{"name": "id", "type": "long"}, {"name": "name", "type": "string"}]
    fastavro.writer(avro := io.BytesIO(), {"type": "record", "name": "r", "fields": fields}, [{"id": 4, "name": "d"}])
    home.file("d.avro", avro.getvalue())
    before = objects(google)
    bq.rule({"SkipLeadingRows": 1})
    assert [bq().uploaded, bq().uploaded] == [4, 0]
    assert rows(google) == [(1, "a"), (2, "b"), (3, "c"), (4, "d")] and objects(google) == before


def test_the_default_rule_goes_through_a_staging_table(home, bq, google):
    home.file("a.json", lines((1, "a")))
    bq("-d", "shop.made", "-t", "shop.out")
    bq("-d", "shop.found", "-a")
    assert rows(google, "made") == rows(google, "found") == [(1, "a")]
    assert list(google.bigquery.list_tables("temp")) == []


def test_objects_are_deduplicated_transformed_split_and_moved(bq, google):
    bucket = google.storage.bucket("my_project_bqtail")
    bucket.blob("in/de/a.json").upload_from_string(lines((1, "a"), (1, "a"), (2, "b")))
    bq.source = "gs://my_project_bqtail/in"
    bq.rule(
        {"Pattern": "/in/(\\w+)/", "Transient": {"Dataset": "temp"}, "UniqueColumns": ["id"]}
        | {"Transform": {"name": "CONCAT(t.name, '-$1')"}}
        | {"Schema": {"Split": {"Mapping": [{"When": "id = 1", "Then": "shop.out"}]}}},
        When={"Prefix": "/in/"},
        OnSuccess=[{"Action": "move", "Request": {"DestURL": "gs://my_project_bqtail/done"}}],
    )
    assert bq().uploaded == 0
    assert (rows(google), objects(google)) == ([(1, "a-de")], ["done/in/de/a.json"])
    assert google.bigquery.query("SELECT * FROM shop.out_rejects").result().total_rows == 1
