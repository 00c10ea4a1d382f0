"""100 job tests in a new process, and what `checks` add to a load."""

import os
import tempfile
from pathlib import Path
from statistics import median

import yaml

from benchmarks.measuring import Comparison, measure, whole_process

SCALE = float(os.environ.get("SCALE", 1))
ROWS = int(5_000_000 * SCALE)
CHECKS = [{"unique": "id"}, {"not_null": ["id", "amount"]}, {"accepted_values": {"column": "kind", "values": [0, 1]}}]


def compare(work):
    home = write_tests(work / "tested", jobs=max(1, int(20 * SCALE)), tests_each=5)
    seconds = median(whole_process("-m", "guzzle_magic", "test", "--home", home) for _ in range(3))
    yield Comparison("100 job tests, from a shell", seconds, "the budget", 5, at_most=1)
    warm = measure(tests_in_kernel, home)
    yield Comparison("100 job tests, in a warm kernel", warm.seconds, "the budget", 5, at_most=1)
    checked, plain = (measure(overwrite, work, kind) for kind in ("checked", "plain"))
    yield Comparison("5M rows written under four checks", checked.seconds, "without checks", plain.seconds)


def tests_in_kernel(home):
    from guzzle_magic import Guzzle

    while True:
        yield lambda: Guzzle(home).command("test")


def overwrite(work, kind):
    from guzzle_magic import Guzzle

    values = "id, id % 2 AS kind, CAST(id % 997 AS decimal(12,2)) AS amount, md5(CAST(id AS string)) AS code"
    sql = f"SELECT {values} FROM range({ROWS})"
    job = _processing(sql, "overwrite") | {"checks": CHECKS if kind == "checked" else []}
    while True:
        home = _home(Path(tempfile.mkdtemp(dir=work)), {"default/jobs/job": job})
        yield lambda home=home: Guzzle(home).run_job("job")


def write_tests(root, jobs, tests_each):
    """Ingestion with rejects, a join, a merge and a history take turns. No two jobs or tests are the same."""
    files = {}
    for number in range(jobs):
        make = (_ingestion, _join, _merge, _history)[number % 4]
        made = [make(f"v{number}", seed) for seed in range(1, tests_each + 1)]
        files[f"default/jobs/job{number}"] = made[0][0]
        files[f"default/tests/job{number}"] = {"tests": {f"t{n}": test for n, (_, test) in enumerate(made)}}
    return _home(root, files)


def _ingestion(v, n):
    job = {
        "job": "ingestion",
        "source": {"endpoint": "inbox", "properties": {"source_file_pattern": "*.csv"}},
        "schema": {"columns": [{"name": "id", "data_type": "int"}, {"name": v, "data_type": "decimal(9,2)"}]},
        "target": {"endpoint": "lake", "properties": {"table": "out"}},
        "reject": {"failure_threshold": 50},
    }
    expect = {"out": [{"id": 1, v: n}, {"id": 2, v: 2.5}], "out_rejects": [{"id": "x"}]}
    return job, {"files": {"a.csv": f"id,{v}\n1,{n}\n2,2.5\nx,3\n"}, "expect": expect}


def _join(v, n):
    job = _processing(f"SELECT city, sum({v}) AS total FROM src JOIN shops USING (id) GROUP BY city", "overwrite")
    given = {"src": [{"id": 1, v: n}, {"id": 2, v: 2}], "shops": [{"id": i, "city": "Oslo"} for i in (1, 2)]}
    return job, {"given": given, "expect": {"out": [{"city": "Oslo", "total": n + 2}]}}


def _merge(v, n):
    job = _processing("SELECT * FROM src", "merge", primary_key_columns="id", incremental=True)
    given = {"src": [{"id": 1, v: n}, {"id": 3, v: 3}], "out": [{"id": 1, v: 0}, {"id": 2, v: 2}]}
    return job, {"given": given, "expect": {"out": [{"id": 1, v: n}, {"id": 2, v: 2}, {"id": 3, v: 3}]}}


def _history(v, n):
    period = [{"name": f"{end}s", "framework_column": f"w_eff_{end}_date_ts"} for end in ("start", "end")]
    job = _processing("SELECT * FROM src", "effective_date_merge", primary_key_columns="id", additional_columns=period)
    stored = {
        "columns": {"starts": "timestamp", "ends": "timestamp"},
        "rows": [{"id": 1, v: 0, "starts": "2024-01-01"}],
    }
    return job, {
        "parameters": {"business_date": "2024-03-02"},
        "given": {"src": [{"id": 1, v: n}], "out": stored},
        "expect": {"out": [{v: 0, "ends": "2024-03-01 23:59:59.999999"}, {v: n, "ends": None}]},
    }


def _processing(sql, operation, **target):
    target = {"endpoint": "lake", "operation": operation, "properties": {"table": "out"}, **target}
    return {"job": "processing", "source": {"endpoint": "lake", "properties": {"sql": sql}}, "target": target}


def _home(root, files):
    endpoints = {
        "instance/physical-endpoints/inbox": {"technology": "file", "path": "inbox"},
        "instance/physical-endpoints/lake": {"technology": "delta", "path": "lake"},
    }
    for name, content in (endpoints | files).items():
        path = root / f"conf/{name}.yml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(content))
    return root
