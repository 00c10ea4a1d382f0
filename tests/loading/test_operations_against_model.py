"""Random sequences of loads through every operation, against a plain-Python model of the outcome tables."""

import os
import random
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from support.home import framework, in_order

SEEDS = int(os.environ.get("GUZZLE_MODEL_SEEDS", "6"))
STEPS = 14
KEYS = [("ab", "c"), ("a", "bc"), ("a", None), (None, None), ("007", "7"), ("7", "7")]
SOURCE = {"k1": pa.string(), "k2": pa.string(), "x": pa.int64(), "y": pa.string(), "seq": pa.int64(), "op": pa.string()}
DATA = ["k1", "k2", "x", "y", "seq"]
MICROSECOND = timedelta(microseconds=1)


class Refused(Exception):
    pass


@dataclass
class Step:
    number: int
    operation: str
    source: list
    date: datetime
    incremental: bool = True
    soft: bool = False
    is_feed: bool = False


def key_of(row):
    return row["k1"], row["k2"]


def data_of(row):
    return {name: row[name] for name in DATA}


def latest_per_key(step):
    chosen = {}
    for row in sorted(step.source, key=lambda row: row["seq"]):
        if key_of(row) in chosen and not step.is_feed:
            raise Refused
        chosen[key_of(row)] = row
    return chosen


def apply_to_current(table, step, deletes):
    """The table after a step. `made` and `seen` hold step numbers where the job holds clock times."""
    fresh = {"flag": "Y", "made": step.number, "seen": step.number}
    is_full = step.operation == "merge" and not step.incremental and not step.is_feed
    if not step.source and (step.operation == "overwrite" or is_full):
        raise Refused
    if step.operation in ("append", "overwrite"):
        return (table if step.operation == "append" else []) + [data_of(row) | fresh for row in step.source]
    source, after = latest_per_key(step), []
    if step.is_feed:
        source = {key: row for key, row in source.items() if row["seq"] >= deletes.get(key, 0)}
        deletes.update({key: row["seq"] for key, row in source.items() if row["op"] == "D"})
    for old in table:
        new = source.get(key_of(old))
        if new is None:
            after.append(old | {"flag": "N", "seen": step.number} if is_full else old)
        elif step.is_feed and new["seq"] < old["seq"]:
            after.append(old)
        elif step.operation == "delete" or (step.is_feed and new["op"] == "D"):
            if step.soft:
                after.append(old | {"flag": "N", "seen": step.number} | ({"seq": new["seq"]} if step.is_feed else {}))
        else:
            after.append(old | data_of(new) | {"flag": "Y", "seen": step.number})
    if step.operation == "merge":
        known = {key_of(row) for row in table}
        news = (row for key, row in source.items() if key not in known and not (step.is_feed and row["op"] == "D"))
        after += [data_of(row) | fresh for row in news]
    return after


def apply_to_history(table, step):
    """`x` is the only history column."""
    if not step.source and not step.incremental:
        raise Refused
    source, date, now = latest_per_key(step), step.date, step.number
    after = [row for row in table if row["end"]]
    active = {key_of(row): row for row in table if not row["end"]}
    for key, old in active.items():
        new = source.get(key)
        closed = old | {"end": date - MICROSECOND, "flag": "N", "seen": now}
        if new is None and step.incremental:
            after.append(old)
        elif new and data_of(new) == data_of(old):
            after.append(old | {"seen": now})
        elif date < old["start"]:
            raise Refused
        elif new is None:
            after += [closed] if date > old["start"] else []
        elif new["x"] == old["x"] or date == old["start"]:
            after.append(old | data_of(new) | {"seen": now})
        else:
            after += [closed, old | data_of(new) | {"start": date, "version": old["version"] + 1, "seen": now}]
    for key in source.keys() - active.keys():
        if any(key_of(row) == key and row["end"] > date for row in table):
            raise Refused
        version = 1 + sum(key_of(row) == key for row in table)
        after.append(
            data_of(source[key])
            | {"start": date, "end": None, "flag": "Y", "version": version, "made": now, "seen": now}
        )
    return after


def random_step(rng, number, keeps_history):
    operation = "effective_date_merge"
    if not keeps_history:
        operation = (
            rng.choice(["merge"] * 4 + ["update_only", "delete", "delete", "append", "overwrite"])
            if number
            else "append"
        )
    is_feed = operation == "merge" and rng.random() < 0.4
    keys = rng.sample(KEYS, rng.randint(0 if number else 1, len(KEYS)))
    keys += keys[: rng.randint(1, 2) if is_feed or rng.random() < 0.1 else 0]
    order = [0] * len(keys) if keeps_history else rng.sample(range(30), len(keys))
    source = [
        dict(
            zip(
                SOURCE,
                (*key, rng.choice([None, 1, 2]), rng.choice([None, "", "a"]), seq, rng.choice("UUD")),
                strict=True,
            )
        )
        for key, seq in zip(keys, order, strict=True)
    ]
    date = datetime(2024, 3, 5) + timedelta(days=number // 2 - rng.choice([0, 0, 0, 0, 2]))
    soft = (operation == "delete" or is_feed) and rng.random() < 0.5
    return Step(number, operation, source, date, rng.random() < 0.5, soft, is_feed)


def write_job(home, step, partitions):
    columns = {"flag": "w_current_record_flag", "seen": "w_refresh_ts"}
    if step.operation not in ("update_only", "delete"):
        columns["made"] = "w_created_ts"
    if step.operation == "effective_date_merge":
        columns |= {"start": "w_eff_start_date_ts", "end": "w_eff_end_date_ts", "version": "w_version_key"}
    feed = {"keep_latest_by": ["seq"], "delete_when": "op = 'D'"} if step.is_feed else {}
    home.processing(
        step.operation,
        sql="SELECT * FROM src" if step.is_feed else "SELECT * EXCEPT (op) FROM src",
        primary_key_columns=["k1", "k2"],
        partition_columns=partitions,
        incremental=step.incremental,
        soft_delete=step.soft,
        additional_columns=[] if step.operation == "delete" and not step.soft else framework(**columns),
        properties={"history_columns": ["x"]},
        **feed,
    )


@pytest.mark.parametrize("keeps_history", [False, True], ids=["current", "history"])
@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] if n > 1 else []) for n in range(SEEDS)])
def test_random_loads_end_as_the_model_says(home, seed, keeps_history):
    rng, table, step_at, deletes = random.Random(seed), [], {}, {}
    partitions = [[], ["k2"], ["x"]][seed % 3]
    for number in range(STEPS):
        step = random_step(rng, number, keeps_history)
        home.put("src", pa.Table.from_pylist(step.source, pa.schema(SOURCE)))
        write_job(home, step, partitions)
        try:
            table = apply_to_history(table, step) if keeps_history else apply_to_current(table, step, deletes)
        except Refused:
            assert isinstance(home.fails(business_date=step.date), GuzzleError), step
            continue
        step_at[home.run(business_date=step.date).run.start_time] = number
        if seed % 4 == 3 and number == 2:  # From here on, writes go through deltalake's own operations.
            DeltaTable(home.path()).alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
        names = [*DATA, "flag", *(["start", "end", "version"] if keeps_history else []), "made", "seen"]
        found = [(*row[:-2], step_at[row[-2]], step_at[row[-1]]) for row in home.rows(*names)]
        assert in_order(found) == in_order(tuple(row[name] for name in names) for row in table), step
