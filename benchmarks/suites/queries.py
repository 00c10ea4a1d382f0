"""TPC-DS and TPC-H beside bare DuckDB and Spark, filters on tables of many files, and TPC-H in little memory.

`PARTS=duckdb,files,spark,memory` chooses among the four. `EVERY=5` takes every fifth query. The data, 4 GB in all,
is kept in `tpc.CACHE`.
"""

import os
import time
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from benchmarks import tpc
from benchmarks.measuring import Comparison, measure

EVERY = int(os.environ.get("EVERY", 1))
TITLES = {"tpcds": "TPC-DS", "tpch": "TPC-H"}
ROUNDS = 3


def compare(work):
    parts = {"duckdb": beside_duckdb, "files": of_many_files, "spark": beside_spark, "memory": in_little_memory}
    for name in os.environ.get("PARTS", ",".join(parts)).split(","):
        yield from parts[name](work / name)


def beside_duckdb(work):
    import duckdb
    import sqlglot

    from guzzle_magic import Guzzle

    for suite, title in TITLES.items():
        tables = tpc.cached_tables(suite, 1)
        guzzle, bare = Guzzle(tpc.write_home(work / suite, tables), compute="embedded"), duckdb.connect()
        for file in tables.glob("*/*.parquet"):
            bare.execute(f"CREATE VIEW {file.stem} AS FROM read_parquet('{file}')")
        times = {}
        for name, query in _queries(suite).items():
            [in_its_dialect] = sqlglot.transpile(query, "spark", "duckdb")
            times[name] = _least_times(partial(guzzle.sql, query, endpoint="tpc"), partial(_rows, bare, in_its_dialect))
        ours, theirs = map(sum, zip(*times.values(), strict=True))
        yield Comparison(f"{title}, {len(times)} statements", ours, "bare DuckDB", theirs, at_most=1.2)
        allowed = {name: 2 * theirs + 0.1 for name, (_, theirs) in times.items()}
        worst = max(times, key=lambda name: times[name][0] / allowed[name])
        yield Comparison(f"Its worst, {worst}", times[worst][0], "2x bare DuckDB and 0.1 s", allowed[worst], at_most=1)


def of_many_files(work):
    import duckdb
    import pyarrow as pa
    from deltalake import write_deltalake

    from guzzle_magic import Guzzle

    ids = range(365_000)
    days = pa.table({"id": ids, "day": [date(2015, 1, 1) + timedelta(n // 100) for n in ids]})
    write_deltalake(work / "lake/days", days, partition_by=["day"])
    write_deltalake(work / "lake/ids", pa.table({"id": ids, "part": [n // 365 for n in ids]}), partition_by=["part"])
    guzzle = Guzzle(tpc.write_home(work / "home", work / "lake"), compute="embedded")
    for title, table, test, folder in (
        ("One day of 3,650 partitions", "days", "day = '2016-02-05'", "day=2016-02-05"),
        ("One id of 1,000 files", "ids", "id = 40000", "part=109"),
    ):
        ours = partial(guzzle.sql, f"SELECT * FROM {table} WHERE {test}", endpoint="tpc")
        bare = partial(_rows, duckdb.connect(), f"FROM '{work}/lake/{table}/*/*.parquet' WHERE {test}")
        seconds, bare_seconds = _least_times(ours, bare)
        rows = len(ours())
        for file in (work / "lake" / table).glob("*/*.parquet"):
            if file.parent.name != folder:
                file.unlink()
        assert len(ours()) == rows, "Another file was needed."
        yield Comparison(f"{title}, reading no other file", seconds, "bare DuckDB", bare_seconds)


def beside_spark(work):
    from deltalake import DeltaTable

    from guzzle_magic import Guzzle
    from guzzle_magic.engines.spark.profile import SparkProfile
    from guzzle_magic.engines.spark.sessions import session_for

    session_for(SparkProfile(driver_memory="6g"))
    for suite, title in TITLES.items():
        tables = tpc.cached_tables(suite, 1)
        asked = Guzzle(tpc.write_home(work / suite, tables), compute="embedded")
        jobs = {name: _with_plain_names(query, asked) for name, query in _queries(suite).items()}
        seconds, rows = {}, {}
        for compute in ("embedded", "spark_default"):
            home = tpc.write_home(work / f"{suite}-{compute}", tables, jobs | {"warm_up": jobs["q1"]})
            guzzle = Guzzle(home, compute=compute)
            guzzle.run_job("warm_up")
            seconds[compute] = sum(_timed(partial(guzzle.run_job, name))[0] for name in jobs)
            rows[compute] = {name: DeltaTable(home / "lake/results" / name).count() for name in jobs}
        assert rows["embedded"] == rows["spark_default"], rows
        work_done = f"{title}, {len(jobs)} statements as jobs"
        yield Comparison(work_done, seconds["embedded"], "the same on Spark", seconds["spark_default"], faster_by=10)


def in_little_memory(work):
    home = tpc.write_home(work, tpc.cached_tables("tpch", 10))
    limited, unlimited = (measure(all_of_tpch, home, limit, repeats=1) for limit in ("4GB", ""))
    title = "TPC-H at scale 10, under a 4 GB limit"
    yield Comparison(title, limited.seconds, "with no limit", unlimited.seconds)
    yield Comparison("Its peak memory", limited.peak_gb, "with no limit", unlimited.peak_gb, unit="GB")


def all_of_tpch(home, limit):
    from guzzle_magic import Guzzle

    os.environ["GUZZLE_MEMORY_LIMIT"] = limit
    guzzle = Guzzle(Path(home), compute="embedded")
    yield lambda: [guzzle.sql(query, endpoint="tpc") for query in _queries("tpch").values()]


def _queries(suite):
    return dict(list(tpc.queries(suite).items())[::EVERY])


def _with_plain_names(query, guzzle):
    """A table's columns cannot share a name, or have one such as `sum(x)`."""
    width = guzzle.sql(f"SELECT * FROM ({query}) LIMIT 0", endpoint="tpc").to_arrow().num_columns
    return f"SELECT * FROM ({query}) AS result({', '.join(f'c{n}' for n in range(width))})"


def _rows(connection, query):
    return connection.sql(query).to_arrow_table()


def _least_times(*contenders):
    """They take turns, and must give as many rows."""
    rounds = [[_timed(contender) for contender in contenders] for _ in range(ROUNDS)]
    assert len({len(result) for _, result in rounds[0]}) == 1, contenders
    return [min(seconds for seconds, _ in turns) for turns in zip(*rounds, strict=True)]


def _timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result
