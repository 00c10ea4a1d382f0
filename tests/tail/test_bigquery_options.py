"""What a rule's keys become in BigQuery's jobs. Google's own classes read them back, and so vouch for their names."""

import pytest
from google.cloud import bigquery

from guzzle_magic.tail.rules import LoadOptions
from support.google_cloud import Refused
from support.tailing import lines

pytestmark = pytest.mark.slow
STAGED = {"Transient": {"Dataset": "temp"}}
KEY = {"DestinationEncryptionConfiguration": {"KMSKeyName": "keys/k"}}
PLAIN = {
    "SourceFormat": "CSV",
    "SkipLeadingRows": 1,
    "FieldDelimiter": ",",
    "Encoding": "ISO-8859-1",
    "NullMarker": "NA",
    "NullMarkers": ["NA", "-"],
    "MaxBadRecords": 3,
    "IgnoreUnknownValues": True,
    "AllowJaggedRows": True,
    "AllowQuotedNewlines": True,
    "PreserveAsciiControlCharacters": True,
    "WriteDisposition": "WRITE_EMPTY",
    "CreateDisposition": "CREATE_NEVER",
    "SchemaUpdateOptions": ["ALLOW_FIELD_RELAXATION"],
    "ProjectionFields": ["id"],
    "SourceColumnMatch": "NAME",
    "ColumnNameCharacterMap": "V2",
    "ReferenceFileSchemaUri": "gs://landing/model.avro",
    "TimeZone": "Europe/Oslo",
    "DateFormat": "DD.MM.YYYY",
    "DatetimeFormat": "DD.MM.YYYY HH24",
    "TimeFormat": "HH24.MI",
    "TimestampFormat": "DD.MM.YYYY HH24.MI",
}
OTHERS = {
    "Autodetect": True,
    "Quote": "",
    "UseAvroLogicalTypes": False,
    "DecimalTargetTypes": ["BIGNUMERIC"],
    "JsonExtension": "GEOJSON",
    "TimePartitioning": {"TYPE": "HOUR", "expirationms": 9000, "RequirePartitionFilter": True},
    "RangePartitioning": {"Field": "id", "Range": {"Start": 0, "End": 9, "Interval": 3}},
    "Clustering": {"Fields": ["id"]},
    "HivePartitioningOptions": {"Mode": "AUTO", "SourceURIPrefix": "gs://landing/in/"},
    "ParquetOptions": {"EnableListInference": True},
    "DestinationTableProperties": {"FriendlyName": "true", "Labels": {"is_raw": "true"}},
    **KEY,
}


def action(name, **request):
    return {"Action": name, "Request": request}


def test_every_load_option_reaches_the_job_of_its_format(home, bq, cloud):
    names = {field.alias: name for name, field in LoadOptions.model_fields.items()}
    assert {*PLAIN, *OTHERS} == set(names)
    for name in ("a.csv", "b.json", "c.parquet"):
        home.file(name, name)
    cloud._load = lambda load: {}
    bq.rule(PLAIN | OTHERS, When={"Prefix": "/in/"})()
    loads = {load["sourceFormat"]: load for load in cloud.done("load")}
    csv, json, parquet = (bigquery.LoadJobConfig.from_api_repr({"load": loads[key]}) for key in sorted(loads))
    assert {key: getattr(csv, names[key]) for key in PLAIN} == PLAIN
    assert (csv.quote_character, csv.decimal_target_types, csv.clustering_fields) == ("", {"BIGNUMERIC"}, ["id"])
    assert (csv.time_partitioning.type_, csv.time_partitioning.expiration_ms) == ("HOUR", 9000)
    assert loads["CSV"]["timePartitioning"]["requirePartitionFilter"] is True
    assert csv.range_partitioning == bigquery.RangePartitioning(bigquery.PartitionRange(0, 9, 3), "id")
    assert f"{csv.hive_partitioning.source_uri_prefix}a.csv" == loads["CSV"]["sourceUris"][0]
    assert (csv.destination_table_friendly_name, csv.destination_encryption_configuration.kms_key_name) == (
        "true",
        "keys/k",
    )
    assert loads["CSV"]["destinationTableProperties"]["labels"] == {"is_raw": "true"}
    assert (parquet.parquet_options.enable_list_inference, csv.parquet_options, json.null_marker) == (True, None, None)
    assert [load.get("jsonExtension") for _, load in sorted(loads.items())] == [None, "GEOJSON", None]


@pytest.mark.parametrize("method", ["COPY", "QUERY"])
def test_staged_rows_are_under_the_rules_key_too(home, bq, cloud, method):
    home.file("a.json", lines((1, "a")))
    bq.rule(KEY | {"Transient": {"Dataset": "temp", "CopyMethod": method}})()
    jobs = [*cloud.done("load"), *cloud.done(method.lower())]
    assert [job["destinationEncryptionConfiguration"] for job in jobs] == [{"kmsKeyName": "keys/k"}] * 2


def test_staging_keys_and_the_layout_of_a_new_table(home, bq, cloud):
    cloud.create("shop.model", id="INTEGER", name="STRING")
    home.file("a.json", lines((1, "a"), (2, "b")))
    transient = {"Dataset": "temp", "Region": "EU", "Template": "shop.model", "Alias": "r", "Criteria": "r.id > 1"}
    bq.rule({"Table": "shop.new", "Transient": transient | {"ProjectID": "other"}, "Clustering": {"Fields": ["id"]}})()
    ((load,), (query,)) = cloud.done("load"), cloud.done("query")
    assert (cloud.rows("shop.new"), query["clustering"], "clustering" in load) == (
        [(2, "b")],
        {"fields": ["id"]},
        False,
    )
    assert {job["jobReference"]["projectId"] for job in cloud.jobs.values()} == {"other"}
    bq.rule(STAGED | {"DestinationTableProperties": {"Description": "x"}}).fails("DestinationTableProperties: Only")


def test_a_load_that_replaces_the_table_may_add_fields(home, bq, cloud):
    home.file("a.json", lines(id=1, colour="red"))
    cloud._load = lambda load: {"outputRows": cloud._write(load, [{"colour": "red"}], {"colour": "STRING"}, "")}
    bq.rule({"Override": True, "AllowFieldAddition": True})()
    assert cloud.rows("shop.out") == [("red",)]


def test_data_is_inserted_once_though_the_answer_is_lost(home, bq, cloud):
    def lose_the_answer(job_id, configuration):
        if "success" in job_id:
            raise Refused(400, "accessDenied", "It went wrong.")

    home.file('"a".json', lines((1, "a")))
    rows = [{"id": 7, "name": "$Source"}, {"id": 8}]
    bq.rule(OnSuccess=[action("insert", Dest="shop.log", Template="shop.out", Data=rows)])
    cloud.after_job = lose_the_answer
    bq.fails("a later step failed")
    bq()
    assert cloud.conflicts and cloud.rows("shop.log") == [(7, str(bq.inbox / '"a".json')), (8, None)]


def test_the_keys_of_query_export_and_load(home, bq, cloud):
    home.file("a.json", lines((1, "a")))
    cloud.put("gs://landing/more.txt", "id,name\n2,b\n")
    cloud._extract = lambda extract: {}
    export = action("export", Source="shop.out", DestURL="gs://landing/out-*.gz", FieldDelimiter=";")
    export["Request"] |= {"IncludeHeader": False}
    actions = [
        action("query", SQL="SELECT 1", DatasetID="shop", UseLegacy=True),
        export,
        action("export", Source="shop.out", DestURL="gs://landing/out", Format="avro", Compression="snappy"),
        action("load", Dest="shop.out", SourceUris=["gs://landing/more.txt"], SkipLeadingRows=1),
    ]
    bq.rule(OnSuccess=actions)()
    query = bigquery.QueryJobConfig.from_api_repr({"query": cloud.done("query")[0]})
    csv, avro = (bigquery.ExtractJobConfig.from_api_repr({"extract": job}) for job in cloud.done("extract"))
    assert (query.use_legacy_sql, query.default_dataset.dataset_id) == (True, "shop")
    assert (csv.destination_format, csv.compression, csv.field_delimiter, csv.print_header) == (
        "CSV",
        "GZIP",
        ";",
        False,
    )
    assert (avro.destination_format, avro.compression, avro.use_avro_logical_types) == ("AVRO", "SNAPPY", True)
    assert cloud.rows("shop.out") == [(2, "b")]
