"""Our two engines against hand-written PySpark, in one warm local session, taking turns."""

import os
import shutil
import time

from benchmarks import by_hand_on_spark
from benchmarks.contenders import expect_rows
from benchmarks.measuring import Comparison
from benchmarks.orders import write_home, write_orders
from benchmarks.suites.embedded import CHANGES, EVERY, ROWS
from guzzle_magic import Guzzle
from guzzle_magic.engines.spark.profile import SparkProfile
from guzzle_magic.engines.spark.sessions import session_for

ROUNDS = int(os.environ.get("ROUNDS", "4"))
TITLES = {"append": "5M-row CSV to Delta", "merge": "500k rows merged into 5M", "scd2": "SCD2, the same sizes"}


def compare(work):
    spark = session_for(SparkProfile(driver_memory="6g"))
    for job, title in TITLES.items():
        _round(spark, work, job, ROWS // 16, CHANGES // 16)  # Lets the JVM compile both contenders' code.
        rounds = [_round(spark, work, job, ROWS, CHANGES, ours_first=n % 2) for n in range(ROUNDS)]
        best = {contender: min(times[contender] for times in rounds) for contender in rounds[0]}
        yield Comparison(f"{title}, on Spark", best["spark_default"], "PySpark", best["by hand"], at_most=1.15)
        yield Comparison(f"{title}, embedded", best["embedded"], "PySpark", best["by hand"], faster_by=4)
        if job == "append":
            size = (work / f"{ROWS}.csv").stat().st_size
            yield Comparison("Bytes that Spark reads for it", best["bytes"] / 1e6, "the file", size / 1e6, unit="MB")


def _round(spark, work, job, rows, changes, ours_first=False):
    file, changed = work / f"{rows}.csv", work / f"{changes}-changes.csv"
    if not file.exists():
        write_orders(file, rows)
        write_orders(changed, changes, every=EVERY, salt=1)
    start = work / f"{job}-{rows}"
    if not start.exists():
        write_home(start, work)
        if job != "append":
            Guzzle(start).run_job(job, file=file.name, business_date="2024-03-01")
    source = file if job == "append" else changed
    expected = {"append": rows, "merge": rows + changes - -(-rows // EVERY), "scd2": rows + changes}[job]

    times = {}
    on_spark = ("spark_default", "by hand") if ours_first else ("by hand", "spark_default")
    for contender in (*on_spark, "embedded"):
        home = shutil.copytree(start, work / str(time.monotonic_ns()))
        table, bytes_before, began = str(home / "lake/shop/orders"), _bytes_read(spark), time.perf_counter()
        if contender == "by hand":
            getattr(by_hand_on_spark, job)(spark, source, table)
        else:
            Guzzle(home, compute=contender).run_job(job, file=source.name, business_date="2024-03-02")
        times[contender] = time.perf_counter() - began
        if contender == "spark_default":
            times["bytes"] = _bytes_read(spark) - bytes_before
        expect_rows(table, expected)
        shutil.rmtree(home)
        spark._jvm.System.gc()  # Frees this contender's checkpoints before the next one starts.
    return times


def _bytes_read(spark):
    return sum(counters.getBytesRead() for counters in spark._jvm.org.apache.hadoop.fs.FileSystem.getAllStatistics())
