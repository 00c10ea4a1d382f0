"""Workbook conversion against openpyxl's own pass, checks against bare DuckDB, and lineage of a large home."""

import os
from pathlib import Path

import yaml

from benchmarks.measuring import Comparison, measure_in_turns, whole_process

ROWS = int(5_000_000 * float(os.environ.get("SCALE", 1)))
SHEETS, MAPPED_COLUMNS, JOBS = 200, 30, 1000
RULES = {"positive": "amount >= 0", "named": "region IS NOT NULL", "few": "quantity BETWEEN 1 AND 9"}
METRICS = {"rows": "count(*)", "total": "sum(amount)", "units": "sum(quantity)"}


def compare(work):
    write_workbook(workbook := work / "mappings.xlsx")
    home = write_home(work / "checks")
    ours, theirs = measure_in_turns((guzzle_import, home, workbook), (openpyxl_pass, workbook), repeats=7)
    budget = 1.5 * theirs.seconds + 1
    yield Comparison(
        f"{SHEETS} sheets to jobs", ours.seconds, "1.5x openpyxl's read-only pass + 1 s", budget, at_most=1
    )

    write_checks(home)
    for job, title in (("recon", "Recon"), ("keys", "Recon by key"), ("rules", "Constraint checks")):
        ours, theirs = measure_in_turns((guzzle_check, home, job), (bare_check, home, job), repeats=9)
        yield Comparison(f"{title}, {ROWS / 1e6:g}M rows", ours.seconds, "bare DuckDB", theirs.seconds, at_most=1.3)

    write_jobs(home := write_home(work / "large"))
    for words in (["validate"], ["lineage"], ["lineage", "t0.amount"]):
        seconds = sorted(whole_process("-m", "guzzle_magic", *words, "--home", home) for _ in range(3))[1]
        yield Comparison(f"`{' '.join(words)}`, {JOBS:,} jobs, new process", seconds, "the budget", 3, at_most=1)


def write_home(home):
    write_yaml(home / "conf/instance/physical-endpoints/lake.yml", {"technology": "delta", "path": "lake"})
    return home


def write_yaml(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(content))


def write_workbook(path):
    from openpyxl import Workbook

    workbook = Workbook()
    workbook.remove(workbook.active)
    for number in range(SHEETS):
        rows = [["Description", f"Job {number}"], ["Source Endpoint", "lake"], ["Target Endpoint", "lake"]]
        rows += [["Target Schema.Target Table", f"out_{number}"], ["Loading Strategy", "merge"], []]
        rows += [["Source Table", "Source Column", "Target Column", "Pk/Merge Columns/History Trigger"]]
        for n in range(MAPPED_COLUMNS):
            source = f"coalesce(trim(o.c{number}_{n}), 'none')" if n % 3 == 2 else f"o.c{number}_{n}"
            rows.append(["o", source, f"column_{n}", "M" if n else "P"])
        rows += [["From", f"orders_{number} o"], ["JOINS", "JOIN shops s ON s.id = o.shop"], ["Filter", "s.is_open"]]
        sheet = workbook.create_sheet(f"job_{number}")
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def guzzle_import(home, workbook):
    from guzzle_magic import Guzzle
    from guzzle_magic.sql.parsing import parse

    while True:
        parse.cache_clear()
        yield lambda: Guzzle(home).command("import", "excel", workbook)
        assert len(os.listdir(Path(workbook).parent / "output")) == SHEETS


def openpyxl_pass(workbook):
    from openpyxl import load_workbook

    while True:
        yield lambda: [list(sheet.values) for sheet in load_workbook(workbook, read_only=True)]


def write_checks(home):
    import duckdb
    from deltalake import write_deltalake

    query = f"""SELECT range AS id, 'region ' || hash(range) % 50 AS region, (1 + range % 9)::INT AS quantity,
        (hash(range + 1) % 100000 / 100)::DECIMAL(12,2) AS amount, md5(range::VARCHAR) AS note FROM range({ROWS})"""
    sides = {}
    for side in ("source", "target"):
        write_deltalake(home / "lake/default" / side, duckdb.sql(query).to_arrow_reader())
        sides[side] = {"endpoint": "lake", "properties": {"table": side}, "primary_keys": ["id"]}
    by_key = {name: {"aggregation": sql, "detail_check_enabled": True} for name, sql in METRICS.items()}
    jobs = {
        "recon": {"job": "recon", **sides, "recon": {"grouping_columns": ["region"], "recon_metrics": METRICS}},
        "keys": {"job": "recon", **sides, "recon": {"recon_metrics": by_key}},
        "rules": {"job": "constraint_checks", "source": sides["source"], "validation_rules": RULES},
    }
    for name, job in jobs.items():
        write_yaml(home / f"conf/default/jobs/{name}.yml", job)


def guzzle_check(home, job):
    from guzzle_magic import Guzzle

    guzzle = Guzzle(home, compute="embedded")
    assert guzzle.run_job(job).rows_read == (ROWS if job == "rules" else 2 * ROWS)
    while True:
        yield lambda: guzzle.run_job(job)


def bare_check(home, job):
    """The one query that someone would write by hand, over the files that deltalake lists."""
    import duckdb
    from deltalake import DeltaTable

    def files(side):
        return f"read_parquet({DeltaTable(f'{home}/lake/default/{side}').file_uris()})"

    def query():
        if job == "rules":
            counts = ", ".join(f"count_if(NOT coalesce({sql}, false))" for sql in RULES.values())
            return f"SELECT count(*), {counts} FROM {files('source')}"
        by, metrics = "region" if job == "recon" else "id", ", ".join(f'{sql} AS "{n}"' for n, sql in METRICS.items())
        source, target = (f"(SELECT {by}, {metrics} FROM {files(side)} GROUP BY 1)" for side in ("source", "target"))
        differs = " OR ".join(f's."{name}" IS DISTINCT FROM t."{name}"' for name in METRICS)
        return f"FROM {source} s FULL JOIN {target} t ON s.{by} IS NOT DISTINCT FROM t.{by} WHERE {differs}"

    duckdb.sql(query()).fetchall()
    while True:
        yield lambda: duckdb.sql(query()).fetchall()


def write_jobs(home):
    """Each job joins two earlier tables, so that the first table feeds them all."""
    for n in range(1, JOBS + 1):
        sql = f"""WITH recent AS (SELECT * FROM t{n - 1} WHERE day >= '${{business_date}}')
            SELECT r.id, r.day, upper(trim(o.name)) AS name, sum(r.amount * {n}) AS amount
            FROM recent r LEFT JOIN t{n // 2} o ON o.id = r.id GROUP BY 1, 2, 3"""
        target = {"endpoint": "lake", "operation": "merge", "primary_key_columns": ["id", "day"]}
        job = {"job": {"type": "processing"}, "source": {"endpoint": "lake", "properties": {"sql": sql}}}
        write_yaml(home / f"conf/default/jobs/j{n}.yml", job | {"target": target | {"properties": {"table": f"t{n}"}}})
