"""Small changes to a large table, and a history as it ages. BENCH_ROWS and BENCH_DAYS give a shorter run."""

import os
import shutil
import time
from datetime import date, timedelta
from itertools import count, islice
from pathlib import Path
from statistics import mean, median

from benchmarks.contenders import expect_rows, scratch
from benchmarks.measuring import Comparison, measure, measure_in_turns
from benchmarks.orders import TYPES, write_home, write_orders

ROWS, CHANGES = int(os.environ.get("BENCH_ROWS", 20_000_000)), 1000
DAYS, KEYS = int(os.environ.get("BENCH_DAYS", 300)), 20_000
TABLE = "lake/shop/orders"
MB = 10**6


def compare(work):
    from guzzle_magic import Guzzle

    home = write_home(work / "loaded", work)
    Guzzle(home).run_job("merge", file=write_orders(work / "all.csv", ROWS).name)
    (work / "all.csv").unlink()
    scattered = write_orders(work / "scattered.csv", CHANGES, every=ROWS // CHANGES, salt=1)

    label = f"{CHANGES:,} scattered rows merged into {ROWS // 10**6}M"
    theirs = measure(deltalake_merge, home, scattered, repeats=1).seconds
    ours = measure(our_merge, home, scattered, "vectors", repeats=5).seconds
    yield Comparison(f"{label}, with vectors", ours, "deltalake's merge", theirs, 10)
    plain = measure(our_merge, home, scattered, "plain", repeats=1).seconds
    yield Comparison(f"{label}, plain", plain, "deltalake's merge", theirs)
    marked = linked_copy(home, work / "marked", "vectors")
    written = bytes_written(marked, "merge", file=scattered.name) / MB
    yield Comparison(f"{label}, with vectors: written", written, "the budget", 5, at_most=1, unit="MB")
    with_vectors, without = (one.seconds for one in measure_in_turns((query, marked), (query, home), repeats=7))
    yield Comparison("An aggregate over that table", with_vectors, "the plain table", without, at_most=1.5)

    written = bytes_written(home, "merge", file=write_orders(work / "one.csv", 1, salt=1).name) / MB
    yield Comparison("One row merged into the plain table: written", written, "the budget", 40, at_most=1, unit="MB")
    for kind in ("plain", "vectors"):
        yield from history(work / f"history, {kind}", kind)


def history(work, kind):
    from deltalake import DeltaTable

    home, timed = work / "old", DAYS // 5
    old, young = days(home, kind), days(work / "young", kind)
    list(islice(old, DAYS - timed))
    list(islice(young, DAYS // 10))
    # The two take turns, so that a slow spell of the machine hits both.
    late, early = zip(*((next(old), next(young)) for _ in range(timed)), strict=True)
    expect_rows(home / TABLE, KEYS + DAYS * CHANGES)

    label, against = f"A day of a history {DAYS} days old, {kind}", "a young one's"
    seconds, young_seconds = (median(seconds for seconds, _ in each) for each in (late, early))
    yield Comparison(label, seconds, against, young_seconds, at_most=1.25)
    written, young_written = (mean(written for _, written in each) for each in (late, early))
    yield Comparison(f"{label}: written", written, against, young_written, at_most=1.25, unit="MB")
    live = sum(map(os.path.getsize, DeltaTable(home / TABLE).file_uris()))
    yield Comparison(
        f"That history on disk, {kind}", size_of(home / TABLE) / MB, "its live files", live / MB, unit="MB"
    )


def days(home, kind):
    """Loads a history day by day, and gives each day's seconds and the MB that it wrote."""
    from guzzle_magic import Guzzle

    write_home(home, home, deletion_vectors=kind == "vectors")
    Guzzle(home).run_job("scd2", file=write_orders(home / "0.csv", KEYS).name, business_date="2024-01-01")
    for day in count(1):
        file = write_orders(home / f"{day}.csv", CHANGES, every=KEYS // CHANGES, salt=day, first=day % 20)
        before, start = size_of(home / TABLE), time.perf_counter()
        Guzzle(home).run_job("scd2", file=file.name, business_date=str(date(2024, 1, 1) + timedelta(day)))
        yield time.perf_counter() - start, (size_of(home / TABLE) - before) / MB


def our_merge(home, file, kind):
    from guzzle_magic import Guzzle

    while True:
        with scratch(file) as folder:
            guzzle, runs = Guzzle(linked_copy(home, folder / "home", kind)), []
            guzzle.sql("SELECT 1")
            yield lambda g=guzzle, runs=runs: runs.append(g.run_job("merge", file=Path(file).name))
            assert runs[0].updated == CHANGES
            expect_rows(folder / "home" / TABLE, ROWS)


def deltalake_merge(home, file):
    import duckdb
    from deltalake import DeltaTable

    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")
    columns = TYPES | {"updated_at": "timestamptz"}
    rows = connection.sql(f"FROM read_csv('{file}', header = true, columns = {columns})").to_arrow_table()
    while True:
        with scratch(file) as folder:
            table = linked_copy(home, folder / "home", "plain") / TABLE
            merger = DeltaTable(table).merge(rows, "s.id = t.id", "s", "t")
            yield merger.when_matched_update_all().when_not_matched_insert_all().execute
            expect_rows(table, ROWS)


def query(home):
    from guzzle_magic import Guzzle

    while True:
        yield lambda: Guzzle(home).sql("SELECT status, sum(amount), avg(qty), max(updated_at) FROM orders GROUP BY 1")


def linked_copy(home, copy, kind):
    """A new home with the same table. No file of a Delta table changes, so links do for copies."""
    from deltalake import DeltaTable

    shutil.copytree(Path(home, TABLE), copy / TABLE, copy_function=os.link)
    if kind == "vectors":
        DeltaTable(copy / TABLE).alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    return write_home(copy, Path(home).parent)


def bytes_written(home, job, **parameters):
    from guzzle_magic import Guzzle

    before = size_of(home / TABLE)
    assert Guzzle(home).run_job(job, **parameters).updated
    return size_of(home / TABLE) - before


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
