"""A change feed into a history, against a model that applies one change at a time."""

import random
from datetime import datetime, timedelta
from itertools import pairwise

import pyarrow as pa
import pytest

from support.home import counts, framework, in_order

FEED = {
    "k": pa.int64(),
    "seq": pa.int64(),
    "op": pa.string(),
    "x": pa.int64(),
    "y": pa.int64(),
    "at": pa.timestamp("us", "UTC"),
}
MICROSECOND = timedelta(microseconds=1)
DAY = datetime(2024, 3, 1)


def write_job(home, start=None):
    roles = framework(end="w_eff_end_date_ts", live="w_current_record_flag", version="w_version_key")
    roles += [
        *framework(id="w_sequence_key"),
        {"name": "start", "framework_column": "w_eff_start_date_ts", "value": start},
    ]
    home.processing(
        "effective_date_merge",
        source={"additional_columns": roles},
        primary_key_columns="k",
        keep_latest_by="seq",
        delete_when="op = 'D'",
        properties={"history_columns": ["x"]},
    )


def history_of(changes):
    rows, active = [], {}
    for k, seq, op, x, y, at in changes:
        if op != "D" and k in active and active[k]["x"] == x:
            active[k].update(seq=seq, y=y)
            continue
        if k in active:
            active.pop(k).update(end=at - MICROSECOND, live="N")
        if op != "D":
            version = 1 + sum(row["k"] == k for row in rows)
            active[k] = {"k": k, "version": version, "seq": seq, "x": x, "y": y, "start": at, "end": None, "live": "Y"}
            rows.append(active[k])
    return in_order(tuple(row.values()) for row in rows)


@pytest.mark.parametrize("sends_all_again", [False, True])
def test_every_version_is_kept_however_the_feed_is_cut(home, sends_all_again):
    choose, changes, at = random.Random(int(sends_all_again)), [], DAY
    for seq in range(400):
        at += timedelta(hours=choose.random() < 0.1)
        key, x = choose.choice([None, *range(25)]), choose.choice([None, 1, 1, 2])
        changes.append((key, seq, choose.choice("UUUD"), x, choose.randrange(9), at))
    write_job(home, start="at")
    cuts = [0, 150, 151, 200, 400]
    for first, last in pairwise(cuts):
        sent = changes[0 if sends_all_again else first : last] + changes[last - 1 : last] * (first != 150)
        home.put("src", choose.sample(sent, len(sent)), FEED)
        home.run()
        assert home.rows("k", "version", "seq", "x", "y", "start", "end", "live") == history_of(changes[:last])

    ids = [row[2] for row in home.rows("k", "version", "id") if row[0] == 1]
    assert ids == sorted(set(ids))
    assert counts(home.run()) == (0, 0, 0)


def test_versions_of_one_business_date_leave_the_last_in_force(home):
    write_job(home)
    home.put("src", [(1, 1, "U", 10, 0, DAY), (1, 2, "U", 20, 0, DAY)], FEED)
    home.run(business_date=DAY)
    assert home.rows("x", "start", "end") == [(10, DAY, DAY - MICROSECOND), (20, DAY, None)]

    home.put("src", [(1, 2, "U", 20, 0, DAY), (1, 3, "D", None, 0, DAY)], FEED)
    assert counts(home.run(business_date=DAY + timedelta(days=1))) == (0, 0, 1)


def test_changes_that_tie_or_go_back_in_time_are_refused(home):
    write_job(home, start="at")
    home.put("src", [(1, 1, "U", 10, 0, DAY), (1, 1, "U", 20, 0, DAY), (1, 2, "U", 30, 0, DAY)], FEED)
    home.fails("k=1 (2 rows)", "tie on seq")
    home.put("src", [(1, 1, "U", 10, 0, DAY), (1, 2, "U", 20, 0, DAY - timedelta(days=1))], FEED)
    home.fails("2024-02-29 00:00:00 is earlier than the history of k=1")
