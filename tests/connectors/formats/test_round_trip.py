"""Edge values go out to each format and come back the same, or a message names their column."""

import io
import math
import random
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from xml.sax.saxutils import escape

import fastavro
import pyarrow as pa
import pytest

from guzzle_magic import GuzzleError
from support.sources import copy_job

ROWS = 40
rng = random.Random(19)


def some(make, *edges):
    return [*edges, None, *(make() for _ in range(ROWS - len(edges) - 1))]


def integers(bits):
    return some(lambda: rng.randrange(-(2 ** (bits - 1)), 2 ** (bits - 1)), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 0)


def floats(code, *edges):
    def any_bits():
        return struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0]

    return some(any_bits, *edges, math.nan, math.inf, -math.inf, 0.1, 1 / 3, 1e15, 2.0**60)


def decimals(precision, scale):
    def of(units):
        return Decimal(f"{units}e-{scale}")

    return some(lambda: of(rng.randrange(10 ** rng.randint(1, precision))), *map(of, (10**precision - 1, -1, 0)))


def moments(*edges):
    return some(lambda: datetime(1901, 1, 1, tzinfo=UTC) + timedelta(microseconds=rng.randrange(10**16)), *edges)


TEXTS = [
    "007",
    "NULL",
    "NaN",
    "=1+1",
    "#N/A",
    "_x000D_",
    "a\r\nb",
    "a\rb",
    '"',
    "C:\\",
    "2024-03-01",
    "é😀",
    "# x",
    " x ",
]
# Odd names and keywords, each with its Spark type, its Arrow type and its values.
COLUMNS = {
    "select": ("tinyint", pa.int8(), integers(8)),
    "Order Lines": ("smallint", pa.int16(), integers(16)),
    "a.b": ("int", pa.int32(), integers(32)),
    "größe": ("bigint", pa.int64(), integers(64)),
    "50%": ("float", pa.float32(), floats("f", 3.4028234663852886e38, 1.1754943508222875e-38)),
    "it's": ("double", pa.float64(), floats("d", 1.7976931348623157e308, 5e-324)),
    'say "x"': ("decimal(38,0)", pa.decimal128(38, 0), decimals(38, 0)),
    "a,b;c": ("decimal(38,18)", pa.decimal128(38, 18), decimals(38, 18)),
    "back`tick": ("decimal(9,2)", pa.decimal128(9, 2), decimals(9, 2)),
    "null": ("boolean", pa.bool_(), some(lambda: rng.random() < 0.5)),
    "from": ("string", pa.string(), some(lambda: "x" + "".join(rng.choices("a,;|\t\"'\\\n<&é", k=5)) + "y", *TEXTS)),
    "control": ("string", pa.string(), some(lambda: "x", "a\x00b", "a\x01b")),
    "bytes": ("binary", pa.binary(), some(lambda: rng.randbytes(5), b"\x00", b"\\x41")),
    "date": (
        "date",
        pa.date32(),
        some(
            lambda: date.fromordinal(rng.randrange(1, 3_652_060)),
            date.min,
            date.max,
            date(1582, 10, 10),
            date(1900, 2, 28),
        ),
    ),
    "timestamp": ("timestamp", pa.timestamp("us", "UTC"), moments(datetime(1969, 12, 31, 23, 59, 59, 999_000, UTC))),
    "until": (
        "timestamp",
        pa.timestamp("us", "UTC"),
        moments(*(m.replace(tzinfo=UTC) for m in (datetime.min, datetime.max))),
    ),
    "array": ("array<double>", pa.list_(pa.float64()), some(lambda: [rng.random()], [], [None], [math.nan, 1.5])),
    "struct": (
        "struct<b: binary, `a b`: decimal(38,18)>",
        pa.struct({"b": pa.binary(), "a b": pa.decimal128(38, 18)}),
        some(lambda: {"b": rng.randbytes(2), "a b": Decimal(f"{rng.randrange(10**38)}e-18")}, {"b": None, "a b": None}),
    ),
    "map": ("map<string, int>", pa.map_(pa.string(), pa.int32()), some(lambda: [(f"k{rng.randrange(9)}", 1)], [])),
}
NESTED = {"array", "struct", "map"}
REFUSED = {"csv": NESTED, "xlsx": NESTED | {"control"}, "orc": {"until"}, "json": set(), "parquet": set()}


def table_of(names):
    return pa.table({"n": range(ROWS)} | {name: pa.array(COLUMNS[name][2], COLUMNS[name][1]) for name in names})


def load(home, ending, names):
    home.ingestion({"n": "bigint"} | {name: COLUMNS[name][0] for name in names}, pattern=f"*.{ending}")
    home.run()
    given, loaded = table_of(names), home.arrow().sort_by("n")
    for name in names:
        assert list(map(repr, loaded[name].to_pylist())) == list(
            map(repr, given[name].cast(loaded[name].type).to_pylist())
        ), name


def round_trip(home, ending, names):
    home.put("src", table_of(names))
    copy_job(
        home,
        "lake",
        {"table": "src"},
        "inbox",
        written={"path": f"a.{ending}"},
        name="write",
        target_keys={"operation": "overwrite"},
    )
    home.run("write")
    load(home, ending, names)


@pytest.mark.parametrize("ending", REFUSED)
def test_values_come_back_the_same(home, ending):
    round_trip(home, ending, [name for name in COLUMNS if name not in REFUSED[ending]])


@pytest.mark.parametrize(("ending", "name"), [(ending, name) for ending in REFUSED for name in sorted(REFUSED[ending])])
def test_what_a_format_cannot_hold_is_named(home, ending, name):
    with pytest.raises(GuzzleError, match=f"{name}: '|'{name}'"):
        round_trip(home, ending, [name])


def test_avro(home):
    def avro_type(name):
        spark, arrow, _ = COLUMNS[name]
        if pa.types.is_decimal(arrow):
            return {"type": "bytes", "logicalType": "decimal", "precision": arrow.precision, "scale": arrow.scale}
        return {
            **dict.fromkeys(("tinyint", "smallint"), "int"),
            "bigint": "long",
            "binary": "bytes",
            "date": {"type": "int", "logicalType": "date"},
            "timestamp": {"type": "long", "logicalType": "timestamp-micros"},
            "array<double>": {"type": "array", "items": ["null", "double"]},
        }.get(spark, spark)

    names = [name for name in COLUMNS if name not in ("struct", "map")]
    fields = [{"name": "n", "type": "long"}, *({"name": name, "type": ["null", avro_type(name)]} for name in names)]
    fastavro.writer(
        content := io.BytesIO(), {"type": "record", "name": "r", "fields": fields}, table_of(names).to_pylist()
    )
    home.file("a.avro", content.getvalue())
    load(home, "avro", names)


def test_xml(home):
    """Spaces around a value are layout, and XML has no control characters, bytes or odd names."""
    names = ["select", "a.b", "größe", "null", "date", "timestamp", "until"]
    cells = (
        "".join(f"<{k}>{escape(str(v))}</{k}>" for k, v in row.items() if v is not None)
        for row in table_of(names).to_pylist()
    )
    home.file("a.xml", f"<doc>{''.join(f'<r>{row}</r>' for row in cells)}</doc>")
    load(home, "xml", names)


def test_json_has_no_bare_nan(home):
    home.put("src", pa.table({"x": [math.nan, 1.5], "all": [[math.inf, -math.inf], None]}))
    copy_job(
        home, "lake", {"table": "src"}, "inbox", written={"path": "a.json"}, target_keys={"operation": "overwrite"}
    )
    home.run()
    lines = (home.root / "data/inbox/a.json").read_text().splitlines()
    assert lines == ['{"x":"NaN","all":["Infinity","-Infinity"]}', '{"x":1.5,"all":null}']
