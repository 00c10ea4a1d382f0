"""The REST API under load, and what the queue and the record of Git's commit add to a small job."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from benchmarks.measuring import Comparison, measure, measure_in_turns
from benchmarks.orders import write_home, write_orders

SCALE = float(os.environ.get("SCALE", 1))
ROWS, RUNS, CLIENTS, SMALL_RUNS = int(5_000_000 * SCALE), int(500 * SCALE), 20, 21
TABLES = 20


def compare(work):
    write_orders(work / "big.csv", ROWS)
    small = write_orders(work / "small.csv", 1000)
    direct = measure(small_job, small, 3, "plain", repeats=SMALL_RUNS).seconds
    with serving(write_server_home(work)) as client:
        queued = median(seconds_to_end(client(), "small_0") for _ in range(SMALL_RUNS))
        yield Comparison("1,000 rows, from the call to SUCCESS", queued, "the same in Python", direct, at_most=2)

        busy = status_seconds_during_big_job(client())
        told = f"Status calls while {ROWS:,} rows load"
        yield Comparison(f"{told}, p99", quantiles(busy, n=100)[98], "the budget", 0.05, at_most=1)
        yield Comparison(f"{told}, median", median(busy), "the budget", 0.05)

        accepting, whole = many_runs(client)
        yield Comparison(f"Accepting a run, from {CLIENTS} clients", accepting / RUNS, "the budget", 0.01, at_most=1)
        yield Comparison(f"{RUNS} queued runs of 1,000 rows", whole, "one by one in Python", direct * RUNS, at_most=1)

    for jobs in (3, 1000):
        entries = ((small_job, small, jobs, kind) for kind in ("git", "plain"))
        ours, plain = measure_in_turns(*entries, repeats=3 * SMALL_RUNS)
        yield Comparison(f"1,000 rows, {jobs:,} jobs in Git", ours.seconds, "not in Git", plain.seconds, at_most=1.15)


def small_job(file, jobs, kind):
    from guzzle_magic import Guzzle

    with tempfile.TemporaryDirectory() as folder:
        home = write_home(Path(folder), Path(file).parent)
        for number in range(int(jobs) - 3):
            shutil.copy(home / "conf/default/jobs/append.yml", home / f"conf/default/jobs/job_{number}.yml")
        guzzle = Guzzle(home)
        if kind == "git":
            guzzle.command("git", "init")
            guzzle.command("git", "commit", "Start")
        while True:
            yield lambda: guzzle.run_job("append", file="small.csv", yes=True, **{"guzzle.ingestion.load_type": "F"})
            assert bool(guzzle.command("runs", "limit=1").runs[0].config_commit) == (kind == "git")


def write_server_home(work):
    """Small jobs with a table each, since runs take turns on one table."""
    home = write_home(work / "home", work)
    job = json.loads((home / "conf/default/jobs/append.yml").read_text())
    for number in range(TABLES):
        job["target"]["properties"]["table"] = f"orders_{number}"
        (home / f"conf/default/jobs/small_{number}.yml").write_text(json.dumps(job))
    return home


class Client:
    def __init__(self, port, token):
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {token}"}

    def submit(self, job, file="small.csv"):
        body = {"name": job, "jobParameters": {"file": file, "guzzle.ingestion.load_type": "F"}}
        return self._send("PUT", "/api/execute/job", json.dumps(body).encode())["jobInstanceId"]

    def has_ended(self, run_id):
        found = self._send("GET", f"/api/job/{run_id}/status")
        assert found["status"] in ("NOT_STARTED", "RUNNING", "SUCCESS"), found
        return found["status"] == "SUCCESS"

    def wait_for(self, run_id, pause):
        while not self.has_ended(run_id):
            time.sleep(pause)

    def _send(self, method, path, body=None):
        self._connection.request(method, path, body, self._headers)
        return json.load(self._connection.getresponse())


@contextmanager
def serving(home):
    """Yields a function that makes a client."""
    from guzzle_magic import Guzzle

    token = Guzzle(home).command("token", "create", "bench", "role=operator").token
    command = [sys.executable, "-m", "guzzle_magic", "serve", "--port=0", "--home", home]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(int(found[1]) for line in server.stderr if (found := re.match(r"Serving at .*:(\d+)", line)))
            yield lambda: Client(port, token)
        finally:
            server.terminate()


def seconds_to_end(client, job):
    start = time.perf_counter()
    client.wait_for(client.submit(job), pause=0.005)
    return time.perf_counter() - start


def status_seconds_during_big_job(client):
    seconds = []
    for _ in range(3):
        run_id, has_ended = client.submit("append", "big.csv"), False
        while not has_ended:
            time.sleep(0.005)
            start = time.perf_counter()
            has_ended = client.has_ended(run_id)
            seconds.append(time.perf_counter() - start)
    return seconds


def many_runs(client):
    """The seconds until all are accepted, and until all have ended."""

    def submit_share(first):
        own = client()
        return [own.submit(f"small_{number % TABLES}") for number in range(first, RUNS, CLIENTS)]

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        run_ids = sorted(run_id for share in pool.map(submit_share, range(CLIENTS)) for run_id in share)
    accepted, follower = time.perf_counter(), client()
    for run_id in [run_ids[-1], *run_ids[-10:]]:
        follower.wait_for(run_id, pause=0.05)
    ended = time.perf_counter()
    assert all(map(follower.has_ended, run_ids))
    return accepted - start, ended - start
