"""A value arrives unchanged, or its row is invalid."""

import io
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.sources import command

INVALID = "invalid"


def single(number):
    return float(np.float32(number))


# By column: the declared type, the source's type, and each value with what it must become.
CASES = {
    "double_to_float": (
        "float",
        pa.float64(),
        [
            *((value, INVALID) for value in (16777217.25, 16777217.0, 0.123456789012, 1e39, 1e-60)),
            *((value, single(value)) for value in (0.1, 3e10, 16777216.0, -3.4028235e38, 0.0, float("inf"))),
        ],
    ),
    "text_to_float": (
        "float",
        pa.string(),
        [("16777217.25", INVALID), ("3.14159265358", INVALID), ("1.10", single(1.1)), ("-Infinity", float("-inf"))],
    ),
    "text_to_double": (
        "double",
        pa.string(),
        [
            *((text, INVALID) for text in ("9007199254740993", "0.12345678901234567890123", "1e-999", str(2**63 - 1))),
            *((text, float(text)) for text in ("0.10000000000000001", "1.000000000000000056e-01", "007", "12E12")),
            *((text, float(text)) for text in (str(2**60), "1" + "0" * 30, "0.5" + "0" * 30)),
        ],
    ),
    "decimal_to_double": (
        "double",
        pa.decimal128(38, 2),
        [(Decimal("12345678901234567890.12"), INVALID), (Decimal("0.10"), 0.1)],
    ),
    "bigint_to_double": ("double", pa.int64(), [(2**53 + 1, INVALID), (2**63 - 1, INVALID), (2**60, 2.0**60)]),
    "double_to_bigint": ("bigint", pa.float64(), [(2.0**63, INVALID), (1.5, INVALID), (-3.0, -3)]),
    "text_to_decimal": (
        "decimal(20,2)",
        pa.string(),
        [
            ("12345678901234567.891", INVALID),
            ("12345678901234567.8900", Decimal("12345678901234567.89")),
            ("0.30000000000000004", Decimal("0.30")),
            ("15e-2", Decimal("0.15")),
        ],
    ),
    "double_to_decimal": ("decimal(38,18)", pa.float64(), [(0.1, Decimal("0.1")), (1.2345678901234567e-5, INVALID)]),
    "text_to_timestamp": (
        "timestamp",
        pa.string(),
        [
            ("2024-03-01 10:00:00.123456789", INVALID),
            ("2024-03-01T10:00:00.5000000Z", datetime(2024, 3, 1, 10, 0, 0, 500000)),
        ],
    ),
    "text_to_local_time": (
        "timestamp_ntz",
        pa.string(),
        [("2024-03-01 10:00:00+02:00", INVALID), ("2024-03-01T10:00", datetime(2024, 3, 1, 10))],
    ),
    "bytes_to_text": ("string", pa.binary(), [(b"\xff", INVALID), ("é".encode(), "é")]),
    "elements": (
        "array<decimal(6,2)>",
        pa.list_(pa.float64()),
        [([1.5, 1.239], INVALID), ([1.5, None], [Decimal("1.5"), None])],
    ),
    "fields": ("struct<n: int>", pa.struct({"n": pa.int64()}), [({"n": 2**40}, INVALID), ({"n": 1}, {"n": 1})]),
    "map_values": (
        "map<string, int>",
        pa.map_(pa.string(), pa.string()),
        [([("k", "x")], INVALID), ([("k", "1")], [("k", 1)])],
    ),
}


def parquet(columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def test_a_conversion_keeps_the_value_or_makes_an_invalid_row(home):
    rows = [(name, given, right) for name, (_, _, pairs) in CASES.items() for given, right in pairs]
    columns = {
        name: pa.array([given if own == name else None for own, given, _ in rows], source)
        for name, (_, source, _) in CASES.items()
    }
    home.file("a.parquet", parquet({"n": range(len(rows)), **columns}))
    home.ingestion({name: type_ for name, (type_, _, _) in CASES.items()}, pattern="*.parquet", reject={})
    home.run()
    loaded = {row[0]: dict(zip(CASES, row[1:], strict=True)) for row in home.rows("n", *CASES)}
    assert [
        (name, given, loaded[n][name] if n in loaded else INVALID) for n, (name, given, _) in enumerate(rows)
    ] == rows
    for n, error in home.rows("n", "_validation_error", table="out_rejects"):
        assert error.startswith(f"{rows[int(n)][0]}: ")


def test_a_long_number_is_found_among_values_that_all_parse(home):
    home.file("a.csv", "x\n0.1\n9007199254740993\n0.12345678901234567890123\n-0.00012345678901234567\n")
    home.ingestion({"x": "double"}, reject={})
    home.run()
    assert home.rows() == [(-0.00012345678901234567,), (0.1,)]


@pytest.mark.parametrize("later", ["b.json", "b.csv"])
def test_a_code_does_not_become_a_number_because_an_earlier_file_had_one(home, later):
    home.file("a.json", '{"zip": 5, "x": 0.5}')
    home.ingestion(pattern="a.json")
    home.run()
    pairs = [("01234", "1"), ("+4930123", "1"), ("-07", "1"), ("1", "00.5"), ("1", "12E12"), ("0", "-0.5")]
    lines = [f'{{"zip": "{a}", "x": "{b}"}}' for a, b in pairs]
    home.file(later, "\n".join(lines if later == "b.json" else ["zip,x", *map(",".join, pairs)]))
    home.ingestion(pattern=later, reject={})
    assert (home.run().rows_rejected, home.rows()) == (5, [(0, -0.5), (5, 0.5)])
    assert "set data_type" in home.rows("_validation_error", table="out_rejects")[0][0]


def test_a_declared_number_may_be_padded(home):
    home.file("a.csv", "n\n007\n+8\n")
    home.ingestion({"n": "int"})
    home.run()
    assert home.rows() == [(7,), (8,)]


@pytest.mark.parametrize(("value", "type_"), [("16777217.25D", pa.float32()), ("'01234'", pa.int64())])
def test_a_querys_value_that_would_change_fails_the_job(home, value, type_):
    home.put("out", [], {"x": type_})
    home.processing("append", sql=f"SELECT {value} AS x")
    home.fails("x: '", "is not a valid")


def test_sample_and_infer_schema_agree(home):
    columns = {
        "n": ("bigint", ["1", "2", "3", "4"]),
        "price": ("double", ["1.50", "2", "1e-05", "1.2E12"]),
        "lot": ("string", ["12E12", "34E5", "1", "2"]),
        "zip": ("string", ["01234", "12345", "1", "2"]),
        "qty": ("string", ["1", "2", "3", "x"]),
        "day": ("date", ["25.03.2024"] * 4),
        "paid": ("boolean", ["true", "FALSE", "", "true"]),
    }
    rows = [columns, *zip(*(values for _, values in columns.values()), strict=True)]
    home.file("a.csv", "\n".join(map(",".join, rows)))
    home.ingestion(properties={"format_properties": {"infer_schema": True}})
    home.run()
    proposed = {column.name: column.data_type for column in command(home, "sample inbox a.csv").columns}
    assert proposed == {name: type_ for name, (type_, _) in columns.items()}
    assert home.types() == proposed | {"n": "long"}
    assert home.rows("lot")[1] == ("12E12",)


def test_files_that_type_a_column_differently_each_keep_their_values(home):
    home.conf("instance/environments/dev", {"timezone": "Asia/Tokyo"})
    noon, long = datetime(2024, 3, 1, 12), Decimal("12345678901234567890.12")
    home.file("a.parquet", parquet({"at": [noon], "x": [long]}))
    home.file("b.parquet", parquet({"at": pa.array([noon], pa.timestamp("us", "UTC")), "x": [0.1]}))
    home.ingestion({"at": "timestamp", "x": "decimal(38,2)"}, pattern="*.parquet")
    home.run()
    assert home.rows() == [(datetime(2024, 3, 1, 3), long), (noon, Decimal("0.1"))]


@pytest.mark.parametrize("natively", [False, True])
def test_partition_folders_are_columns(home, monkeypatch, natively):
    if natively:
        monkeypatch.setattr("guzzle_magic.engines.spark.file_reader.FEWEST_NATIVE_BYTES", 0)
    home.file("day=2025-01-01/month=01/city=A%2FB/id=9/a.parquet", parquet({"id": [1]}))
    home.file("day=__HIVE_DEFAULT_PARTITION__/month=12/city=007/id=9/a.parquet", parquet({"id": [2]}))
    home.ingestion(pattern="**/*.parquet")
    home.run()
    assert home.rows("id", "day", "month", "city") == [(1, date(2025, 1, 1), 1, "A/B"), (2, None, 12, "007")]


def test_a_table_that_lacks_a_folders_column_carries_on(home):
    home.put("out", [], {"id": pa.string()})
    home.file("day=2025-01-01/a.csv", "id\nx\n")
    home.ingestion(pattern="**/*.csv")
    assert "'day'" in str(home.run())
    assert home.rows() == [("x",)]


def test_a_partition_that_the_job_names_may_be_padded(home):
    home.put("out", [("old", 1)], {"id": pa.string(), "month": pa.int32()})
    home.file("a.csv", "id\nnew\n")
    home.ingestion(target={"truncate_partition_columns": [{"name": "month", "value": "01"}]})
    home.run()
    assert home.rows() == [("new", 1)]
