"""Edge values go into a new table of each database and back. They stay the same, or their column is named."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from guzzle_magic import GuzzleError
from support.home import counts
from support.sources import copy_job

NAMES = ["select", "user", "Order", "rows", "offset", "a b", "50%", "%s", "%(x)s", ":x", "a.b", 'q"q', "b`t", "it's"]
NAMES += ["[x]", "größe", "名前", "1st", "?", "a\\b", "$1", "guzzle_0x", "x" * 63]
TEXTS = [
    "",
    " ",
    "a ",
    "NULL",
    "\\N",
    "\\.",
    "\\",
    "'\"`",
    "%s %%",
    "a\r\nb\t",
    "\x1a",
    "😀é\ufeff",
    "007",
    "1e3",
    "x" * 70_000,
]
TIMES = [datetime.min, datetime.max, datetime(1582, 10, 10), datetime(1969, 12, 31, 23, 59, 59, 999999)]
TIMES += [datetime(2038, 1, 19, 3, 14, 8, 1)]
EDGES = {
    pa.bool_(): [True, False],
    **{getattr(pa, f"int{bits}")(): [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 0] for bits in (8, 16, 32, 64)},
    pa.float32(): [3.4028234663852886e38, -1.1754943508222875e-38, 16777215.0, 0.10000000149011612],
    pa.float64(): [1.7976931348623157e308, -2.2250738585072014e-308, 5e-324, 0.1 + 0.2, 2.0**53 + 2],
    pa.decimal128(38, 0): [Decimal("9" * 38), Decimal("-" + "9" * 38), Decimal(0)],
    pa.decimal128(38, 30): [Decimal(f"{'9' * 8}.{'9' * 30}"), Decimal("-1e-30")],
    pa.decimal128(15, 14): [Decimal("9." + "9" * 14), Decimal("-1e-14"), Decimal(1)],
    pa.decimal128(15, 0): [Decimal("9" * 15), Decimal(-1)],
    pa.string(): TEXTS,
    pa.binary(): [b"", b"\0", b"\xff\xfe'\\", b"abc", bytes(range(256)) * 300],
    pa.date32(): [time.date() for time in TIMES] + [date(2024, 2, 29)],
    pa.timestamp("us"): TIMES,
    pa.timestamp("us", "UTC"): [time.replace(tzinfo=UTC) for time in TIMES],
}


def there_and_back(home, rows):
    home.put("src", rows)
    merge = {"operation": "merge", "primary_key_columns": "id"}
    copy_job(home, "lake", {"table": "src"}, "db", written={"table": "table"}, target_keys=merge, name="there")
    changes = counts(home.run("there"))
    copy_job(home, "db", {"table": "table"}, target_keys={"operation": "overwrite"})
    home.run()
    # A database may have a wider type, or text, in place of one that it lacks.
    return changes, home.arrow().sort_by("id").cast(rows.schema)


@pytest.mark.parametrize("seed", range(2))
def test_edge_values_come_back_the_same(home, database, seed):
    chance = random.Random(seed)
    names, size = [*NAMES[seed * -len(EDGES) :][: len(EDGES)]], len(TEXTS) + 1
    chance.shuffle(names)

    def shuffled():
        columns = [chance.sample([None, *values * size][:size], size) for values in EDGES.values()]
        return pa.table([range(size), *map(pa.array, columns, EDGES)], ["id", *names])

    inserted, updated = shuffled(), shuffled()
    for rows, changes in ((inserted, (size, 0, 0)), (inserted, (0, 0, 0)), (updated, (0, size, 0))):
        counted, found = there_and_back(home, rows)
        for name in rows.column_names:
            assert found[name].to_pylist() == rows[name].to_pylist(), (name, rows[name].type)
        assert counted == changes


@pytest.mark.parametrize(
    ("name", "value", "refused_by"),
    [
        ("odd", float("nan"), {"sqlite", "mariadb"}),
        ("odd", float("-inf"), {"mariadb"}),
        ("odd", "a\0b", {"postgres"}),
        ("é" * 32, 1, {"postgres"}),
        ("x" * 65, 1, {"postgres", "mariadb"}),
    ],
)
def test_what_a_database_cannot_hold_is_named(home, database, name, value, refused_by):
    rows = pa.table({"id": [1], name: [value]})
    if database.kind in refused_by:
        with pytest.raises(GuzzleError, match=f"'{name}'"):
            there_and_back(home, rows)
    else:
        assert repr(there_and_back(home, rows)[1].to_pylist()) == repr(rows.to_pylist())


def test_an_instant_in_the_repeated_hour_is_kept_or_named(home, database):
    home.conf("instance/environments/dev", {"timezone": "Europe/Vienna"})
    rows = pa.table({"id": [1, 2], "at": [datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1)]})
    if database.kind == "postgres":
        assert there_and_back(home, rows)[1] == rows
    else:
        with pytest.raises(GuzzleError, match="'at' has a time in the hour that the clocks repeat"):
            there_and_back(home, rows)
