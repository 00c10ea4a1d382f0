"""`build` against dbt-duckdb and SQLMesh: the same models, each tool as a whole process in its own environment."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import duckdb
from deltalake import DeltaTable, write_deltalake

from benchmarks.measuring import ENVIRONMENT, ROOT, Comparison

MODELS, ROWS, DEPTH = int(os.environ.get("BENCH_MODELS", 200)), 50_000, 8
PEERS = {"dbt": ["dbt-core<1.12", "dbt-duckdb"], "sqlmesh": ["sqlmesh"]}
QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
ORDERS = "SELECT i AS id, i % 1000 AS customer, i * 7 % 500 AS amount, 'r' || i % 9 AS region FROM range({}) t(i)"
EDITED, LAST = 1, DEPTH - 1
"""The models form chains of DEPTH, so that editing the second of a chain affects seven."""


def compare(work):
    tools = [kind(work / kind.name, MODELS, ROWS) for kind in (Ours, Dbt, SqlMesh)]
    for label, step, target in (
        ("First build", first, 4),
        ("Nothing changed", idle, 6),
        ("One model changed", edited, 4),
    ):
        ours, *peers = seconds = [step(tool) for tool in tools]
        for tool, theirs in zip(tools[1:], peers, strict=True):
            goal = target if theirs == min(peers) else None
            yield Comparison(f"{label}, {MODELS} models", ours, tool.name, theirs, goal)
        if step is idle:
            few = seconds[0]
    many = Ours(work / "many", 10 * MODELS, 100)  # An idle build reads no rows.
    many.build()
    yield Comparison(f"Nothing changed, {10 * MODELS:,} models", idle(many), f"{MODELS} models", few, at_most=10)


def first(tool):
    seconds = timed(tool.build)
    tool.check()
    return seconds


def idle(tool):
    return median(timed(tool.build) for _ in range(tool.repeats))


def edited(tool):
    seconds = []
    for _ in range(tool.repeats):
        tool.edit()
        seconds.append(timed(tool.build_changes))
        tool.check()
    return median(seconds)


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Tool:
    repeats = 1

    def __init__(self, folder, models, rows):
        self.folder, self.rows, self.step = folder, rows, 1
        folder.mkdir()
        self.set_up()
        for number in range(models):
            self.write_model(number)

    def query(self, number):
        source = self.reference(f"m{number - 1}") if number % DEPTH else self.orders
        step = self.step if number == EDITED else 1
        return f"SELECT id, customer, amount + {step} AS amount, region FROM {source} WHERE id >= 0"

    def edit(self):
        self.step += 1
        self.write_model(EDITED)

    def build_changes(self):
        self.build()

    def check(self):
        expected = sum(i * 7 % 500 + LAST + self.step for i in range(self.rows))
        assert self.total() == expected, self.name

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, *command):
        done = subprocess.run(command, cwd=self.folder, env=ENVIRONMENT | QUIET, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout


class Ours(Tool):
    name, orders, repeats = "ours", "orders", 3

    def set_up(self):
        self.write("conf/instance/physical-endpoints/lake.yml", "{technology: delta, path: lake, database: shop}")
        write_deltalake(self.folder / "lake/shop/orders", duckdb.sql(ORDERS.format(self.rows)).to_arrow_table())

    def reference(self, model):
        return model

    def write_model(self, number):
        self.write(f"conf/default/jobs/m{number}.sql", self.query(number))

    def build(self):
        self.run(sys.executable, "-m", "guzzle_magic", "build")

    def total(self):
        return sum(DeltaTable(self.folder / f"lake/shop/m{LAST}").to_pyarrow_table()["amount"].to_pylist())


class Peer(Tool):
    def program(self, name):
        """Their versions of sqlglot and DuckDB differ from ours, so each has an environment, made on first use."""
        folder = ROOT / f".venv-{self.name}"
        if not (folder / "bin" / self.name).exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *PEERS[self.name]], check=True)
        return str(Path(folder, "bin", name))

    def sql(self, statement):
        code = "import duckdb, sys; print(duckdb.connect('lake.duckdb').execute(sys.argv[1]).fetchone()[0])"
        return int(self.run(self.program("python"), "-c", code, statement))

    def set_up(self):
        self.sql(f"CREATE SCHEMA raw; CREATE TABLE raw.orders AS {ORDERS.format(self.rows)}")

    def total(self):
        return self.sql(f"SELECT sum(amount) FROM shop.m{LAST}")


class Dbt(Peer):
    name, orders = "dbt", "raw.orders"

    def set_up(self):
        super().set_up()
        self.write("dbt_project.yml", "{name: shop, profile: shop, models: {+materialized: table}}")
        output = f"{{type: duckdb, path: lake.duckdb, schema: shop, threads: {os.cpu_count()}}}"
        self.write("profiles.yml", f"shop: {{target: dev, outputs: {{dev: {output}}}}}")

    def reference(self, model):
        return f"{{{{ ref('{model}') }}}}"

    def write_model(self, number):
        self.write(f"models/m{number}.sql", self.query(number))

    def build(self):
        self.run(self.program("dbt"), "run", "--quiet")

    def edit(self):
        (self.folder / "state").mkdir(exist_ok=True)
        shutil.copy(self.folder / "target/manifest.json", self.folder / "state")
        super().edit()

    def build_changes(self):
        self.run(self.program("dbt"), "run", "--quiet", "--select", "state:modified+", "--state", "state")


class SqlMesh(Peer):
    name, orders = "sqlmesh", "raw.orders"

    def set_up(self):
        super().set_up()
        gateway = "{local: {connection: {type: duckdb, database: lake.duckdb}}}"
        self.write("config.yaml", f"gateways: {gateway}\nmodel_defaults: {{dialect: duckdb}}")

    def reference(self, model):
        return f"shop.{model}"

    def write_model(self, number):
        self.write(f"models/m{number}.sql", f"MODEL (name shop.m{number}, kind FULL);\n{self.query(number)}")

    def build(self):
        self.run(self.program("sqlmesh"), "plan", "--auto-apply", "--no-prompts", "--skip-tests")
