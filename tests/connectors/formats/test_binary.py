"""Parquet, ORC and Avro."""

import io
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

ROW = {"id": 1, "price": Decimal("2.50"), "day": date(2024, 3, 1), "tags": ["a"], "to": {"city": "Oslo"}}
FIELDS = {
    "id": "long",
    "price": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}],
    "day": {"type": "int", "logicalType": "date"},
    "tags": {"type": "array", "items": "string"},
    "to": {"type": "record", "name": "place", "fields": [{"name": "city", "type": "string"}]},
}


def as_avro(rows, fields=FIELDS, **options):
    schema = {"type": "record", "name": "row", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    fastavro.writer(content := io.BytesIO(), schema, rows, codec="deflate", **options)
    return content.getvalue()


def as_orc(rows):
    orc.write_table(pa.Table.from_pylist(rows), content := io.BytesIO())
    return content.getvalue()


def job(home, format_, content):
    home.file("a.bin", content)
    home.ingestion(pattern="*.bin", properties={"format": format_})


@pytest.mark.parametrize(("format_", "write"), [("avro", as_avro), ("orc", as_orc)])
def test_types_survive_and_a_cut_file_is_refused(home, format_, write):
    job(home, format_, write([ROW])[:-20])
    home.fails("a.bin", "cannot be read as")
    job(home, format_, write([ROW]))
    home.run()
    assert home.arrow().to_pylist() == [ROW]


def test_avro_values_that_spark_has_no_type_for_become_text(home):
    key, moment = uuid.UUID(int=7), datetime(2024, 3, 1, 9, tzinfo=UTC)
    fields = {
        "key": {"type": "string", "logicalType": "uuid"},
        "either": ["int", "string"],
        "blob": ["int", "bytes"],
        "at": {"type": "long", "logicalType": "timestamp-millis"},
    }
    job(home, "avro", as_avro([{"key": key, "either": 5, "blob": b"\xff", "at": moment}], fields))
    home.run()
    assert home.rows() == [(str(key), "5", "ff", datetime(2024, 3, 1, 9))]


def test_a_decimal_that_would_be_rounded_is_an_invalid_row(home):
    prices = pa.array([Decimal("1.230"), Decimal("1.239"), None], pa.decimal128(6, 3))
    pq.write_table(pa.table({"id": [1, 2, 3], "price": prices}), home.file("a.parquet", b""))
    home.ingestion({"price": "decimal(6,2)"}, pattern="*.parquet", properties={"format": "parquet"}, reject={})
    home.run()
    assert home.rows("id", "price") == [(1, Decimal("1.23")), (3, None)]
    assert home.rows("price", table="out_rejects") == [("1.239",)]


def as_parquet(columns, metadata=None, **options):
    pq.write_table(pa.table(columns, metadata=metadata), content := io.BytesIO(), store_schema=True, **options)
    return content.getvalue()


LEGACY = {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""}
# The day numbers of 0001-01-01, 1000-01-01, 1582-10-04 and 1582-10-15 in Java's old calendar.
JULIAN_DAYS = [-719_164, -354_280, -141_428, -141_427, None]


@pytest.mark.parametrize("format_", ["parquet", "avro"])
def test_dates_in_the_legacy_calendar(home, format_):
    field = {"day": ["null", {"type": "int", "logicalType": "date"}]}
    avro = as_avro([{"day": day} for day in JULIAN_DAYS], field, metadata=dict(LEGACY))
    job(home, format_, avro if format_ == "avro" else as_parquet({"day": pa.array(JULIAN_DAYS, pa.date32())}, LEGACY))
    home.run()
    assert home.arrow()[0].to_pylist() == [date(1, 1, 1), date(1000, 1, 1), date(1582, 10, 4), date(1582, 10, 15), None]


@pytest.mark.parametrize(
    "values",
    [pa.array([[-354_280]], pa.list_(pa.date32())), pa.array([datetime(1850, 1, 1)], pa.timestamp("us", "UTC"))],
)
def test_what_cannot_be_put_right_in_the_legacy_calendar_is_refused(home, values):
    job(home, "parquet", as_parquet({"born": values}, LEGACY | {"org.apache.spark.timeZone": "Europe/Paris"}))
    home.fails("'born'", "legacy calendar")


def test_int96_timestamps_are_instants_in_every_zone(home):
    home.conf("instance/environments/dev", {"timezone": "Asia/Tokyo"})
    noon = datetime(2024, 3, 1, 12)
    job(home, "parquet", as_parquet({"n": [[1]], "at": [noon]}, use_deprecated_int96_timestamps=True))
    home.run()
    assert home.rows("at") == [(noon,)]


def test_what_pandas_keeps_in_the_footer(home):
    frame = pd.DataFrame({"wait": pd.to_timedelta([90, 5], "s").as_unit("s")}, pd.RangeIndex(10, 30, 10, name="id"))
    job(home, "parquet", frame.to_parquet())
    home.run()
    assert home.rows("id", "wait") == [(10, "90 s"), (20, "5 s")]
    job(home, "parquet", pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")}).to_parquet())
    home.ingestion(pattern="*.bin", properties={"format": "parquet"}, target={"properties": {"table": "other"}})
    home.fails("'month' has the type period[M]")


def test_an_orc_timestamp_that_arrow_cannot_read_is_named(home):
    job(home, "orc", as_orc([{"id": 1, "until": datetime(9999, 12, 31)}]))
    home.fails("'until' has a timestamp before 1678 or after 2261")


def test_a_duration_in_a_map_keeps_its_unit(home):
    waits = pa.array([None, [("a", 5)]], pa.map_(pa.string(), pa.duration("ms")))
    job(home, "parquet", as_parquet({"waits": waits}))
    home.run()
    assert home.rows() == [(None,), ([("a", "5 ms")],)]
