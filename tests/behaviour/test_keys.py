"""Surrogate keys, version numbers and the ends of versions."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from guzzle_magic.loading import pending_write
from support.home import Home, counts, framework
from support.sources import command

ROWS = {"k": pa.string(), "v": pa.int64()}
DATED = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts")
NUMBERED = framework(n="w_sequence_key")


def merging(home, operation="merge", columns=NUMBERED, **target):
    home.processing(operation, primary_key_columns="k", additional_columns=columns, **target)


def load(home, keys, day=1, v=0):
    home.put("src", [(key, v) for key in keys], ROWS)
    return home.run(business_date=f"2024-03-{day:02}")


def test_a_key_that_a_same_date_rerun_removed_is_not_issued_again(home):
    merging(home, "effective_date_merge", DATED + NUMBERED)
    load(home, "ab")
    load(home, "a")
    load(home, "ac", day=2)
    assert home.rows("k", "n") == [("a", 1), ("c", 3)]


def test_a_key_that_delete_when_removed_is_not_issued_again(home):
    merging(home, delete_when="v < 0")
    load(home, "ab")
    load(home, "b", v=-1)
    load(home, "c")
    assert home.rows("k", "n") == [("a", 1), ("c", 3)]


@pytest.mark.parametrize("way", ["undo", "restore", "delete"])
def test_keys_outlive_their_rows_and_the_repository(tmp_path, way):
    merging(home := Home(tmp_path))
    load(home, "a")
    run = load(home, "ab")
    if way == "undo":
        command(home, f"undo {run.job_instance_id} --yes")
    else:
        DeltaTable(home.path()).restore(0) if way == "restore" else DeltaTable(home.path()).delete("k = 'b'")
        shutil.rmtree(home.root / ".guzzle")
    load(home, "ac")
    assert home.rows("k", "n") == [("a", 1), ("c", 3)]


def test_a_table_without_a_record_of_its_keys_carries_on(tmp_path):
    home = Home(tmp_path)
    home.put("out", [{"k": "a", "v": 0, "n": 4}, {"k": "b", "v": 0, "n": 9}])
    merging(home, delete_when="v < 0")
    load(home, "b", v=-1)
    load(home, "c")
    assert home.rows("k", "n") == [("a", 4), ("c", 10)]


def test_a_preview_or_a_failed_load_uses_up_no_key_and_a_new_table_starts_again(tmp_path, monkeypatch):
    merging(home := Home(tmp_path))
    load(home, "a")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(pending_write, "replace", lambda *_, **__: 1 / 0)
        load(home, "abc")
    assert home.rows("highest_key", table="out_issued_keys") == [(3,)]
    home.guzzle.preview_job("job")
    load(home, "ad")
    assert home.rows("k", "n") == [("a", 1), ("d", 2)]
    shutil.rmtree(home.path())
    load(home, "e")
    assert home.rows("k", "n") == [("e", 1)]


def test_the_versions_of_a_key_that_returns_count_on(home):
    merging(home, "effective_date_merge", DATED + framework(version="w_version_key"))
    for day, (keys, v) in enumerate([("ab", 0), ("ab", 1), ("a", 1), ("ab", 1)], 1):
        load(home, keys, day, v)
    assert [(start.day, n) for k, start, n in home.rows("k", "start", "version") if k == "b"] == [
        (1, 1),
        (2, 2),
        (4, 3),
    ]


@pytest.mark.parametrize(("gap", "found"), [({}, [0]), ({"version_gap": "second"}, [])], ids=["default", "second"])
def test_a_fact_in_the_last_second_of_a_version(home, gap, found):
    merging(home, "effective_date_merge", DATED, properties=gap)
    load(home, "a")
    load(home, "a", day=2, v=1)
    fact = datetime(2024, 3, 1, 23, 59, 59, 500_000)
    assert [v for v, start, end in home.rows("v", "start", "end") if end and start <= fact <= end] == found


def test_the_gaps_of_stored_versions_can_be_closed(home):
    home.put("out", [{"valid_to": datetime(2024, 3, 1, 23, 59, 59, tzinfo=UTC)}, {"valid_to": None}])
    script = "UPDATE out SET valid_to = valid_to + INTERVAL 999999 MICROSECONDS"
    home.job("job", {"job": "external", "config": {"endpoint": "lake", "properties": {"script": script}}})
    home.run()
    assert home.rows() == [(None,), (datetime(2024, 3, 1, 23, 59, 59, 999_999),)]


def test_a_merge_with_no_merge_columns_only_inserts(home):
    merging(home, columns=[], merge_columns=[], keep_latest_by="v")
    load(home, "a")
    assert counts(load(home, "ab", v=1)) == (1, 0, 0)
    assert home.rows() == [("a", 0), ("b", 1)]


def test_keys_in_a_database(tmp_path):
    home = Home(tmp_path)
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": "sqlite:///shop.db"})
    merging(home, delete_when="v < 0", endpoint="db")
    for keys, v in [("ab", 0), ("b", -1), ("c", 0), ("c", -1), ("d", 0)]:
        load(home, keys, v=v)
    with closing(sqlite3.connect(home.root / "shop.db")) as database:
        assert database.execute("SELECT k, n FROM out ORDER BY k").fetchall() == [("a", 1), ("d", 4)]
