"""However a feed's changes are cut into runs, and in whatever order those come, the newest change decides."""

import random

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from support.home import framework

FEED = {"k": pa.int64(), "seq": pa.int64(), "op": pa.string()}
OPTIONS = {"primary_key_columns": "k", "keep_latest_by": "seq", "delete_when": "op = 'D'"}


def load(home, *changes):
    home.put("src", changes, FEED)
    home.run()


@pytest.mark.parametrize("soft", [False, True])
def test_changes_in_any_order(home, soft):
    flag = {"soft_delete": True, "additional_columns": framework(live="w_current_record_flag")} if soft else {}
    home.processing("merge", **OPTIONS, **flag)
    choose = random.Random(7)
    changes = [(k, seq, choose.choice("UD")) for k in (None, *range(30)) for seq in range(4)]
    newest = {k: (k, seq) for k, seq, op in changes if seq == 3 and op == "U"}
    choose.shuffle(changes)
    for start in range(0, len(changes), 25):
        load(home, *changes[start : start + 25])
    live = [row[:2] for row in home.rows("k", "seq", "live") if row[2] == "Y"] if soft else home.rows("k", "seq")
    assert {row[0]: row for row in live} == newest


def test_a_delete_that_did_not_land_or_was_taken_back_hides_nothing(home):
    home.processing("merge", **OPTIONS)
    load(home, (1, 1, "U"))
    load(home, (1, 9, "D"))
    DeltaTable(home.path()).restore(0)
    load(home, (1, 2, "U"))
    assert home.rows("k", "seq") == [(1, 2)]

    home.job("job", home.root.joinpath("conf/default/jobs/job.yml").read_text() + "checks: [{sql: k < 5}]\n")
    home.put("src", [(1, 9, "D"), (5, 1, "U")], FEED)
    home.fails()
    load(home, (1, 3, "U"))
    load(home, (1, 4, "U"))
    assert home.rows("k", "seq") == [(1, 4)]


def test_an_emptied_table_starts_afresh(home):
    home.processing("merge", **OPTIONS)
    load(home, (1, 9, "D"), (2, 1, "U"))
    DeltaTable(home.path()).delete()
    load(home, (1, 1, "U"))
    assert home.rows("k", "seq") == [(1, 1)]


@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [
        *(("9", "10", True), ("9/30/2024", "10/1/2024", True), ("99999998", "99999999", True), ("2.5", "10.5", True)),
        *(("09", "10", False), ("2024-09-30", "2024-10-01", False), ("20240930", "20241001", False)),
    ],
)
def test_text_orders_changes_only_where_it_sorts_as_its_meaning_does(home, old, new, is_refused):
    home.file("a.csv", f"id,seq,v\n1,{old},old\n1,{new},new\n")
    home.ingestion(target={"operation": "merge", "primary_key_columns": "id", "keep_latest_by": "seq"})
    if is_refused:
        home.fails("would compare 'seq' as text", "data_type")
    else:
        home.run()
        assert home.rows("v") == [("new",)]


def test_jobs_that_order_by_other_columns_keep_each_others_deletes(home):
    home.processing("merge", **OPTIONS)
    home.processing("merge", name="other", **OPTIONS | {"keep_latest_by": ["op", "seq"]})
    load(home, (1, 5, "D"), (2, 1, "U"))
    home.put("src", [(2, 2, "U"), (3, 1, "D")], FEED)
    home.run("other")
    load(home, (1, 3, "U"))
    assert home.rows("k", "seq") == [(2, 2)]
