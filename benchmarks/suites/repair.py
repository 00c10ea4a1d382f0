"""Undo and diff on 5M rows, after a merge that touched every file. `SCALE=0.1` shrinks it."""

import os
import shutil
from pathlib import Path

from benchmarks.measuring import Comparison, measure, whole_process
from benchmarks.orders import TYPES, write_home, write_orders

ROWS = int(5_000_000 * float(os.environ.get("SCALE", 1)))
CHANGES, EVERY = ROWS // 10, 11
TABLE = "lake/shop/orders"


def compare(work):
    from guzzle_magic import Guzzle

    guzzle = Guzzle(home := write_home(work / "home", work))
    guzzle.run_job("merge", file=write_orders(work / "big.csv", ROWS).name)
    run = guzzle.run_job("merge", file=write_orders(work / "changes.csv", CHANGES, every=EVERY, salt=1).name)

    ours, bare = (measure(contender, home, repeats=5).seconds for contender in (guzzle_diff, bare_diff))
    yield Comparison("`diff` of two 5M-row versions, by key", ours, "bare DuckDB", bare, at_most=1.3)
    ours, bare = (measure(contender, home, "whole").seconds for contender in (guzzle_diff, bare_diff))
    yield Comparison("The same, by whole rows", ours, "bare DuckDB", bare, at_most=1.3)

    undo = measure(guzzle_undo, home, run.job_instance_id, repeats=5)
    yield Comparison("`undo` of a merge into 5M rows", undo.seconds, "the budget", 1, at_most=1)
    seconds = whole_process("-m", "guzzle_magic", "undo", run.job_instance_id, "--yes", "--home", home)
    yield Comparison("The same, in a new process", seconds, "the budget", 1, at_most=1)


def guzzle_diff(home, whole=""):
    from guzzle_magic import Guzzle

    def diff():
        found = Guzzle(home).command("diff", "orders", *["key="] * bool(whole))
        assert found.added + found.changed == CHANGES and found.examples.rows

    while True:
        yield diff


def bare_diff(home, whole=""):
    """Only the counts: no examples, and no care for NULL or repeated keys."""
    import duckdb
    from deltalake import DeltaTable

    def diff():
        old, new = (f"read_parquet({DeltaTable(Path(home, TABLE), version).file_uris()})" for version in (0, 1))
        if whole:
            sides = f"SELECT *, -1 AS side FROM {old} UNION ALL SELECT *, 1 FROM {new}"
            gains = f"SELECT sum(side) AS gain FROM ({sides}) GROUP BY {', '.join(TYPES)} HAVING gain <> 0"
            query = f"SELECT sum(greatest(gain, 0)), 0, sum(greatest(-gain, 0)) FROM ({gains})"
        else:
            differs = [f"a.id = b.id AND a.{name} IS DISTINCT FROM b.{name}" for name in TYPES if name != "id"]
            kinds = ["a.id IS NULL", " OR ".join(differs), "b.id IS NULL", *differs]
            counts = ", ".join(f"count_if({kind})" for kind in kinds)
            query = f"SELECT {counts} FROM {old} a FULL JOIN {new} b ON a.id = b.id"
        assert sum(duckdb.sql(query).fetchall()[0][:2]) == CHANGES

    while True:
        yield diff


def guzzle_undo(home, run_id):
    from deltalake import DeltaTable

    from guzzle_magic import Guzzle

    def data_files(root):
        return {path: path.stat().st_mtime_ns for path in root.rglob("*.parquet")}

    while True:
        shutil.rmtree(copy := Path(home).with_name("copy"), ignore_errors=True)
        before = data_files(shutil.copytree(home, copy))
        yield lambda root=copy: Guzzle(root).command("undo", run_id, "--yes")
        assert data_files(copy) == before, "Undo wrote a data file."
        assert DeltaTable(copy / TABLE).count() == ROWS
