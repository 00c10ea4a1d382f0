"""Work that follows the change: a build after a small append, and runs that find nothing new.

SCALE=0.01 takes fewer rows and files.
"""

import os
import sqlite3
import time
from contextlib import closing
from itertools import count
from statistics import median

import duckdb
from deltalake import DeltaTable, write_deltalake

from benchmarks.measuring import Comparison, whole_process
from guzzle_magic import Guzzle

SCALE = float(os.environ.get("SCALE", 1))
ROWS, LAST_DAY_ROWS, FILES = (int(size * SCALE) for size in (20_000_000, 50_000, 1000))
MORE_ROWS, MOST_KILOBYTES, IDLE_RUNS = ROWS // 200, 5, 5
ORDERS = """SELECT i AS id, i * 7919 % 200000 AS customer_id, 'SKU-' || i * 104729 % 50000 AS sku,
                   ['new', 'paid', 'shipped', 'returned'][1 + i % 4] AS status, (1 + i % 20)::INT AS qty,
                   (i * 15485863 % 1000000 / 100)::DECIMAL(12, 2) AS amount,
                   DATE '2020-01-01' + (i * 31 % 1500)::INT AS day
            FROM range({}, {}) t(i)"""
MODELS = {
    "kept": "SELECT * FROM orders WHERE status <> 'returned'",
    "totals": "SELECT day, status, count(*) AS n, sum(amount) AS amount, max(qty) AS qty FROM kept GROUP BY 1, 2",
}


def compare(work):
    yield from build_after_an_append(Home(work / "build"))
    yield from idle_watermark(Home(work / "watermark"))
    yield from idle_merge(Home(work / "merge"))


def build_after_an_append(home):
    for name, query in MODELS.items():
        home.write(f"conf/default/jobs/{name}.sql", query)
    home.append("orders", ORDERS.format(0, ROWS))
    home.guzzle.build()
    starts = count(ROWS, MORE_ROWS)

    def after_an_append(build):
        home.append("orders", ORDERS.format(start := next(starts), start + MORE_ROWS))
        return timed(build)

    def build():
        assert all(job["incremental"] for job in home.guzzle.build().jobs.values())

    def command(*words):
        whole_process("-m", "guzzle_magic", "--home", home.root, "build", *words)

    in_python, as_command = (median(after_an_append(way) for _ in range(3)) for way in (build, command))
    totals = home.rows("totals")
    afresh = median(timed(lambda: home.guzzle.build(full_refresh=True)) for _ in range(3))
    assert home.rows("totals") == totals
    what = f"`build` of a filter and an aggregate, after 0.5% more of {ROWS:,} rows"
    yield Comparison(what, in_python, "from scratch", afresh, 10)
    yield Comparison("The same, as a process", as_command, "from scratch", timed(lambda: command("--full-refresh")))


def idle_watermark(home):
    home.append("events", f"SELECT i AS id, DATE '2026-01-01' AS day FROM range({LAST_DAY_ROWS}) t(i)")
    source = "{endpoint: lake, properties: {table: events}, incremental_load: day}"
    yield from idle_runs(home, f"watermark run with {LAST_DAY_ROWS:,} rows on its last day", source, "append")


def idle_merge(home):
    for number in range(FILES):
        home.write(f"inbox/{number}.csv", "id,v\n" + "".join(f"{number * 100 + n},{n}\n" for n in range(100)))
    time.sleep(2)  # A file that has only just been written is not yet known by its times.
    source = "{endpoint: inbox, properties: {source_file_pattern: '*.csv'}}"
    yield from idle_runs(home, f"merge over {FILES:,} files", source, "merge, primary_key_columns: [id]")


def idle_runs(home, what, source, operation):
    target = f"{{endpoint: lake, operation: {operation}, properties: {{table: out}}}}"
    home.write("conf/default/jobs/job.yml", f"{{job: ingestion, source: {source}, target: {target}}}")
    first = timed(lambda: home.guzzle.run_job("job"))
    before = home.repository_bytes()
    idle = median(timed(lambda: home.guzzle.run_job("job")) for _ in range(IDLE_RUNS))
    assert DeltaTable(home.table("out")).version() == 0
    added = (home.repository_bytes() - before) / IDLE_RUNS / 1000
    yield Comparison(f"An idle {what}: repository growth", added, "the limit", MOST_KILOBYTES, at_most=1, unit="kB")
    yield Comparison("The same: time", idle, "its first run", first)


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Home:
    def __init__(self, root):
        self.root = root
        self.write("conf/instance/physical-endpoints/lake.yml", "{technology: delta, path: lake, database: shop}")
        self.write("conf/instance/physical-endpoints/inbox.yml", "{technology: file, path: inbox}")
        self.guzzle = Guzzle(root, compute="embedded")

    def write(self, name, text):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def table(self, name):
        return self.root / "lake/shop" / name

    def append(self, name, query):
        write_deltalake(self.table(name), duckdb.sql(query).to_arrow_reader(), mode="append")

    def rows(self, name):
        return sorted(tuple(row.values()) for row in DeltaTable(self.table(name)).to_pyarrow_table().to_pylist())

    def repository_bytes(self):
        """Those in use, since the file grows by whole pages."""
        with closing(sqlite3.connect(self.root / ".guzzle/repository.db")) as database:
            return database.execute("SELECT sum(pgsize - unused) FROM dbstat").fetchone()[0]
