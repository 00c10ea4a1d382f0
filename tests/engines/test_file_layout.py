"""What a small change costs, in files and bytes."""

import random
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from guzzle_magic.engines.embedded import compaction
from support.home import counts, framework, in_order

MB = 10**6
KEYS, CHANGES = 2000, 40
DATED = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts")
EITHER_WAY = pytest.mark.parametrize("has_vectors", [False, True], ids=["plain", "vectors"])


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def live_files(home):
    return set(map(Path, DeltaTable(home.path()).file_uris()))


def kinds_of_rows(file):
    return {"active" if end is None else "closed" for end in pq.ParquetFile(file).read(["end"])["end"].to_pylist()}


@pytest.mark.slow
@pytest.mark.parametrize("layout", [{}, {"partition_columns": "part"}], ids=["unpartitioned", "partitioned"])
def test_a_small_merge_writes_little_of_a_large_table(home, layout):
    def merge(keys, salt, **properties):
        sql = f"SELECT id AS k, 0 AS part, md5(concat(id, '{salt}')) AS v FROM {keys}"
        home.processing("merge", sql=sql, primary_key_columns="k", incremental=True, properties=properties, **layout)
        before = size_of(home.path())
        return counts(home.run()), size_of(home.path()) - before

    assert merge("range(3000000)", "a")[1] > 100 * MB
    changed, written = merge("range(7, 8)", "b")
    assert changed == (0, 1, 0) and written < 40 * MB
    changed, written = merge("range(0, 3000000, 3000)", "c", deletion_vectors=True)
    assert changed == (0, 1000, 0) and written < MB / 10


class History:
    def __init__(self, home, has_vectors):
        self.home, self.chance, self.day, self.versions = home, random.Random(1), date(2024, 1, 1), []
        settings = {"additional_columns": DATED, "properties": {"deletion_vectors": has_vectors}}
        home.processing("effective_date_merge", primary_key_columns="k", incremental=True, **settings)
        self.load(range(KEYS))

    def load(self, keys=None):
        """Gives the bytes that the day added, beside the log."""
        rows = [(k, self.chance.randbytes(20).hex()) for k in keys or self.chance.sample(range(KEYS), CHANGES)]
        self.home.put("src", rows, {"k": pa.int64(), "v": pa.string()})
        before = set(self.home.path().glob("*.*"))
        self.home.run(business_date=str(self.day))
        self.day += timedelta(1)
        self.versions += rows
        return sum(path.stat().st_size for path in set(self.home.path().glob("*.*")) - before)

    def check(self):
        assert self.home.rows("k", "v") == in_order(self.versions)
        active = [(k, v) for k, v, end in self.home.rows("k", "v", "end") if end is None]
        assert active == in_order(dict(self.versions).items())


@pytest.mark.slow
@EITHER_WAY
def test_closed_rows_are_never_rewritten_and_a_day_costs_what_it_did(home, has_vectors):
    history, closed, written = History(home, has_vectors), set(), []
    for _ in range(40):
        written.append(history.load())
        closed |= {file for file in live_files(home) if "closed" in kinds_of_rows(file)}
    assert closed <= live_files(home)
    assert all(kinds_of_rows(file) == {"closed"} for file in closed)
    assert sum(written[-12:]) < 1.1 * sum(written[4:16])
    history.check()


@EITHER_WAY
def test_closed_rows_leave_a_file_that_they_share_with_active_ones(home, has_vectors):
    history = History(home, has_vectors)
    history.load(range(KEYS))
    home.put("out", home.arrow())
    assert [kinds_of_rows(file) for file in live_files(home)] == [{"active", "closed"}]
    for _ in range(12 if has_vectors else 1):
        history.load()
    assert all(len(kinds_of_rows(file)) == 1 for file in live_files(home))
    history.check()


def test_a_day_opens_no_file_of_rows_that_were_closed_before(home):
    history = History(home, has_vectors=False)
    history.load()
    (old,) = (file for file in live_files(home) if kinds_of_rows(file) == {"closed"})
    away = old.rename(home.root / "away")
    history.day += timedelta(3)
    history.load([1, 2, KEYS + 1])
    away.rename(old)
    history.check()


@pytest.mark.parametrize("is_asked", [True, False])
def test_compaction_joins_closed_files_only_with_each_other(home, monkeypatch, is_asked):
    monkeypatch.setattr(compaction, "MOST_SMALL_CLOSED_FILES", 99 if is_asked else 3)
    history = History(home, has_vectors=False)
    for _ in range(4):
        history.load()
    if is_asked:
        home.guzzle.sql("OPTIMIZE out")
    assert sorted(map(list, map(kinds_of_rows, live_files(home)))) == [["active"], ["closed"]]
    history.check()


def test_optimize_leaves_one_file_a_partition_and_then_nothing_to_do(home):
    home.processing("append", sql="SELECT id, id % 150 AS part FROM range(300000)", partition_columns="part")
    home.run()
    home.run()
    home.guzzle.sql("OPTIMIZE out WHERE part = 7")
    assert len(live_files(home)) == 299
    for _ in range(2):
        home.guzzle.sql("OPTIMIZE out")
    assert (len(live_files(home)), home.version(), DeltaTable(home.path()).count()) == (150, 3, 600000)
