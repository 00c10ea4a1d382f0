"""Ingestion and merges on the embedded engine, against dlt and a bare DuckDB + deltalake script."""

from statistics import median

from benchmarks import contenders
from benchmarks.measuring import Comparison, measure, measure_in_turns, whole_process
from benchmarks.orders import write_home, write_orders, write_scattered_orders

ROWS, CHANGES = 5_000_000, 500_000
# Every eleventh id, so that the changes touch every file and one in eleven is new.
EVERY = 11
UPDATED = -(-ROWS // EVERY)


def compare(work):
    big = write_orders(work / "big.csv", ROWS)
    load = measure(contenders.guzzle_load, big, ROWS, repeats=5)
    yield Comparison("5M-row CSV to Delta", load.seconds, "dlt", measure(contenders.dlt_load, big, ROWS).seconds, 2)
    bare = measure(contenders.bare_load, big, ROWS, repeats=5)
    yield Comparison("5M-row CSV to Delta", load.seconds, "bare script", bare.seconds, at_most=1.3)

    changes = write_orders(work / "changes.csv", CHANGES, every=EVERY, salt=1)
    merge = measure(contenders.guzzle_load, big, ROWS + CHANGES - UPDATED, "merge", changes, repeats=5)
    upsert = measure(contenders.dlt_load, big, ROWS + CHANGES - UPDATED, changes)
    yield Comparison("500k rows of CSV merged into 5M", merge.seconds, "dlt upsert", upsert.seconds, 2)
    scd2 = measure(contenders.guzzle_load, big, ROWS + CHANGES, "scd2", changes, repeats=5)
    yield Comparison("SCD2, the same sizes", scd2.seconds, "our merge", merge.seconds, at_most=1.5)

    other = write_scattered_orders(work / "other.csv", ROWS)
    other_changes = write_scattered_orders(work / "other_changes.csv", CHANGES, every=EVERY, salt=1)
    ours = measure(contenders.guzzle_load, other, ROWS + CHANGES - UPDATED, "merge", other_changes)
    upsert = measure(contenders.dlt_load, other, ROWS + CHANGES - UPDATED, other_changes)
    yield Comparison("The merge, with random ids and unique texts", ours.seconds, "dlt upsert", upsert.seconds, 2.5)

    small = write_orders(work / "small.csv", 1000)
    ours, theirs = (measure(c, small, repeats=21) for c in (contenders.guzzle_in_kernel, contenders.dlt_in_kernel))
    yield Comparison("1,000 rows through a warm `%guzzle`", ours.seconds, "dlt", theirs.seconds, 20)
    yield _first_job(work, small)
    extension = measure(contenders.load_extension, repeats=1)
    yield Comparison("`%load_ext guzzle_magic`", extension.seconds, "the budget", 0.1, at_most=1)

    tenfold = write_orders(work / "huge.csv", 10 * ROWS)
    huge, load = measure_in_turns((contenders.guzzle_load, tenfold, 10 * ROWS), (contenders.guzzle_load, big, ROWS))
    yield Comparison("50M-row CSV to Delta", huge.seconds, "our 5M", load.seconds, at_most=11)
    yield Comparison("50M-row CSV, peak memory", huge.peak_gb, "the budget", 2, at_most=1, unit="GB")


def _first_job(work, file):
    ours, theirs = [], []
    for attempt in range(5):
        home = write_home(work / f"home{attempt}", work)
        ours.append(whole_process("-m", "guzzle_magic", "run", "job", "append", f"file={file.name}", "--home", home))
        theirs.append(whole_process("-c", f"import benchmarks.contenders as c; c.dlt_run('{home}/dlt', '{file}')"))
    return Comparison("First job in a new process", median(ours), "dlt", median(theirs), 3)
