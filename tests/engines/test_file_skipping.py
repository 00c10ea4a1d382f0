"""A filter spares the files that cannot match it, and never a row that does."""

import random
import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from support.home import Home, in_order

pytestmark = pytest.mark.slow

FIRST_DAY = date(2015, 1, 1)


def rows_of(home, query):
    return in_order(tuple(row.values()) for row in home.guzzle.sql(query).to_arrow().to_pylist())


def keep_only_the_file_of(table, id_):
    """Any read of another file then fails."""
    files = DeltaTable(table).file_uris()
    [(kept,)] = duckdb.sql(f"SELECT filename FROM read_parquet({files}) WHERE id = {id_}").fetchall()
    for file in set(files) - {kept}:
        Path(file).unlink()
    return len(files)


@pytest.fixture(scope="module")
def pruned(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("pruned"))
    days = pa.table({"id": range(3650), "day": [FIRST_DAY + timedelta(n) for n in range(3650)]})
    home.put("days", days, partition_by=["day"])
    ids = pa.table({"id": range(10_000), "code": [f"{n:05}" for n in range(10_000)]})
    home.put("ids", ids.append_column("file", pa.array(n // 10 for n in range(10_000))), partition_by=["file"])
    assert (keep_only_the_file_of(home.path("days"), 400), keep_only_the_file_of(home.path("ids"), 405)) == (3650, 1000)
    return home


@pytest.mark.parametrize(
    ("query", "id_"),
    [
        ("SELECT id FROM days WHERE day = '2016-02-05'", 400),
        ("SELECT id FROM days WHERE day = date_add(DATE '2016-02-04', 1)", 400),
        ("SELECT id FROM days WHERE day = to_date('05.02.2016', 'dd.MM.yyyy')", 400),
        ("SELECT count(*) FROM days WHERE day > '2016-02-04' AND day < '2016-02-06'", 1),
        ("SELECT id FROM ids WHERE id = 405", 405),
        ("SELECT id FROM ids WHERE code = '00405'", 405),
        ("SELECT max(id) FROM ids WHERE id IN (401, 405)", 405),
        ("SELECT max(id) FROM ids WHERE id BETWEEN 401 AND 405", 405),
        ("SELECT n FROM (SELECT id AS n FROM ids) WHERE 405 = n", 405),
        ("WITH every AS (SELECT * FROM ids) SELECT id FROM every WHERE id = 405", 405),
        ("SELECT i.id FROM days d JOIN ids i ON i.id = d.id + 5 WHERE d.day = '2016-02-05' AND i.id = 405", 405),
    ],
)
def test_a_query_and_its_job_read_only_the_file_that_matches(pruned, query, id_):
    assert rows_of(pruned, query) == [(id_,)]
    pruned.processing("overwrite", sql=f"SELECT CAST(({query}) AS BIGINT) AS id")
    pruned.run()
    assert pruned.rows() == [(id_,)]


def test_a_filter_reaches_through_a_view(pruned):
    pruned.processing("view", sql="SELECT code, id AS n FROM ids", properties={"table": "renamed"})
    pruned.run()
    assert rows_of(pruned, "SELECT code FROM renamed WHERE n = 405") == [("00405",)]


def test_the_filter_of_a_job_that_names_its_table(pruned):
    source = {"endpoint": "lake", "properties": {"table": "ids", "filter": "id = 405"}}
    target = {"endpoint": "lake", "operation": "overwrite", "properties": {"table": "filtered"}}
    pruned.job("job", {"job": {"type": "processing"}, "source": source, "target": target})
    pruned.run()
    assert pruned.rows("code", table="filtered") == [("00405",)]


@pytest.mark.parametrize("feature", [{"delta.columnMapping.mode": "name"}, {"delta.enableDeletionVectors": "true"}])
def test_a_table_with_further_features(home, feature):
    days = pa.table({"id": range(40), "day": [FIRST_DAY + timedelta(n // 2) for n in range(40)]})
    write_deltalake(home.path("days"), days, partition_by=["day"], configuration=feature)
    home.guzzle.sql("DELETE FROM days WHERE id = 7")
    for add in pa.table(DeltaTable(home.path("days")).get_add_actions(flatten=True)).to_pylist():
        if add["partition.day"] != date(2015, 1, 4):
            (home.path("days") / add["path"]).unlink()
    assert rows_of(home, "SELECT id FROM days WHERE day = '2015-01-04'") == [(6,)]


@pytest.fixture(scope="module")
def scattered(tmp_path_factory):
    """The same rows in many files, as `many`, and in one, as `one`. The first files lack the column `late`."""
    home, chance = Home(tmp_path_factory.mktemp("scattered")), random.Random(1)
    start = datetime(2024, 1, 1, tzinfo=UTC)
    for file in range(20):
        ids = [chance.choice([None, *range(file * 3, file * 3 + 5)]) for _ in range(4)]
        columns = {
            "id": pa.array(ids, pa.int64()),
            "text": [f"{'long ' * 20}{file}{chance.choice('a😀')}" for _ in ids],
            "number": [str(file * 3) for _ in ids],
            "at": [start + timedelta(days=file, microseconds=999) for _ in ids],
            "ratio": [chance.choice([float("nan"), file / 2]) for _ in ids],
            "part": pa.array([[None, "a", "b"][file % 3] for _ in ids], pa.string()),
        }
        columns |= {"late": [file] * 4} if file > 9 else {}
        write_deltalake(home.path("many"), pa.table(columns), mode="append", schema_mode="merge", partition_by=["part"])
    home.put("one", home.arrow("many"))
    return home


@pytest.mark.parametrize(
    "query",
    [
        *(f"SELECT id FROM {{t}} WHERE id {test}" for test in ("< 30", "<= 30", "> 30", ">= 30", "> 29.5", "<> 30")),
        "SELECT id FROM {t} WHERE 30 > id AND (id IN (3, 12, NULL) OR id IS NULL)",
        "SELECT id FROM {t} WHERE id NOT BETWEEN 9 AND 30",
        f"SELECT id FROM {{t}} WHERE text > '{'long ' * 20}9a'",
        "SELECT id FROM {t} WHERE number > 10",
        "SELECT id FROM {t} WHERE at = TIMESTAMP '2024-01-05 00:00:00.000999'",
        "SELECT id FROM {t} WHERE ratio > 100",
        "SELECT part, count(*) FROM {t} WHERE part >= 'b' GROUP BY part",
        "SELECT count(*) FROM {t} WHERE late < 12",
        "SELECT count(*), count(late) FROM {t}",
        "SELECT a.id, b.id FROM {t} a FULL JOIN {t} b ON a.id = b.id + 20 WHERE b.id < 9",
        "SELECT id FROM {t} a WHERE NOT EXISTS (SELECT 1 FROM {t} b WHERE a.id < 9 AND b.id = a.id)",
        "SELECT * FROM (SELECT id FROM {t} ORDER BY id DESC LIMIT 30) WHERE id < 45",
        "SELECT * FROM ((SELECT id FROM {t}) ORDER BY id DESC LIMIT 30) WHERE id < 45",
        "SELECT * FROM (SELECT id, rank() OVER (ORDER BY id) FROM {t}) WHERE id > 45",
        "SELECT * FROM (SELECT id FROM {t} QUALIFY rank() OVER (ORDER BY id DESC) < 30) WHERE id < 45",
        "WITH w AS (SELECT * FROM {t}) SELECT id FROM w WHERE id < 9 UNION ALL SELECT id FROM w WHERE id > 50",
        "WITH w AS (SELECT * FROM {t}) SELECT id FROM w WHERE id < 9 UNION ALL SELECT id FROM w",
    ],
)
def test_skipping_changes_no_answer(scattered, query):
    expected = rows_of(scattered, query.format(t="one"))
    assert expected
    assert rows_of(scattered, query.format(t="many")) == expected


def test_each_query_sees_the_table_as_it_is_now(home, tmp_path):
    home.put("t", [{"id": 1}])
    shutil.copytree(home.path("t"), tmp_path / "backup")
    assert rows_of(home, "SELECT * FROM t") == [(1,)]
    home.put("t", [{"id": 2}])
    assert rows_of(home, "SELECT * FROM t") == [(2,)]

    shutil.rmtree(home.path("t"))
    shutil.copytree(tmp_path / "backup", home.path("t"))
    home.put("t", [{"id": 3}])
    assert home.version("t") == 1
    assert rows_of(home, "SELECT * FROM t") == [(3,)]
