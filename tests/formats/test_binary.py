"""ORC and Avro."""

import io
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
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


def as_avro(rows, fields=FIELDS):
    schema = {"type": "record", "name": "row", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    fastavro.writer(content := io.BytesIO(), schema, rows, codec="deflate")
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
