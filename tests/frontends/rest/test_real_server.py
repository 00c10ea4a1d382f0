"""`guzzle serve` itself: curl, signals, kills and generated requests."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from guzzle_magic.commands.run_queue import work_on_next
from support.batches import PATIENCE
from support.programs import require
from support.server import IS_LONG, Server, bearer, new_token, wait_until
from support.stores import SQL_STORES, keep_repository_on

pytestmark = pytest.mark.slow
GROUP_BODY = (
    '{"system":"s","location":"SG","business_date":"2024-04-02 16:00:00",'
    '"guzzle.spark.name":"spark_default","job_group":"G","environment":"test"}'
)


def curl(server, token, path, body):
    require(shutil.which("curl"), "curl", "curl")
    command = [
        "curl",
        "--silent",
        "--noproxy",
        "*",
        "-u",
        f"adf:{token}",
        "-d",
        body,
        f"{server.url}/api/batches/{path}",
    ]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_guzzles_bodies_from_curl_and_a_stop_that_lets_the_run_finish(shop):
    token = new_token(shop, "adf", "operator")
    shop.conf("instance/physical-endpoints/here", {"technology": "shell"})
    script = {"endpoint": "here", "properties": {"script": "touch begun; until [ -e go ]; do sleep 0.05; done"}}
    shop.job("waits", {"job": {"type": "external"}, "config": script})
    with Server(shop.root, "--workers=1") as server:
        assert server.url.startswith("http://127.0.0.1:")
        one = '{"contextParams":{"system":"s"},"businessDate":"2024-04-02 16:00:00","environment":"test"}'
        made = curl(server, token, "initialize", one)
        assert (made["status"], made["batches"][0]["contextParam"]) == ("SUCCESS", {"system": "s"})
        span = '"businessDateRange":{"startDate":"2024-04-03 16:00:00","endDate":"2024-04-04 16:00:00"},"period":"1"'
        made = curl(server, token, "initialize", f'{{"contextParams":{{"system":"s"}},{span},"environment":"test"}}')
        assert [batch["businessDate"] for batch in made["batches"]] == ["2024-04-03 16:00:00", "2024-04-04 16:00:00"]
        run = curl(server, token, "run_stage", '{"system":"s","stage":"STG,FND","environment":"test","p":"v"}')
        assert server.end_of(token, run["jobInstanceId"])["status"] == "SUCCESS"
        assert shop.rows() == [("v", f"2024-04-0{day} 16:00:00") for day in (2, 2, 3, 3, 4, 4)]

        def start_waiting():
            (shop.root / "begun").unlink(missing_ok=True)
            reply = requests.put(f"{server.url}/api/execute/job", json={"name": "waits"}, headers=bearer(token))
            wait_until((shop.root / "begun").exists)
            return reply.json()["jobInstanceId"]

        requests.post(f"{server.url}/api/job/{(stopped := start_waiting())}/stop", headers=bearer(token))
        assert server.end_of(token, stopped)["status"] == "ABORTED"
        finishing = start_waiting()
        os.killpg(server.process.pid, signal.SIGINT)  # As Ctrl-C does.
        wait_until(lambda: "Stopping" in server.output)
        (shop.root / "go").touch()
        assert server.process.wait(PATIENCE) == 0 and "Traceback" not in server.output
    assert shop.guzzle.command("runs", finishing).status == "SUCCESS"


@pytest.mark.spark
def test_guzzles_group_body_from_curl_runs_on_spark(shop, spark):
    """The test is the worker, since it has a Spark session already. In the long form the server's own starts one."""
    token = new_token(shop, "adf", "operator")
    with Server(shop.root, f"--workers={int(IS_LONG)}") as server:
        run_id = curl(server, token, "run_job_group", GROUP_BODY)["jobInstanceId"]
        assert IS_LONG or work_on_next(shop.root)
        assert server.end_of(token, run_id)["status"] == "SUCCESS"
    assert (shop.guzzle.command("runs", run_id).engine, shop.rows()) == ("spark", [("default", "2024-04-02 16:00:00")])


@pytest.mark.parametrize("store", SQL_STORES if IS_LONG else SQL_STORES[:1])
def test_each_run_of_twenty_clients_lands_once_although_the_server_is_killed(shop, store, request):
    """First the server alone, whose workers then finish their runs, and later the server with its workers."""
    total, token = 500 if IS_LONG else 40, new_token(keep_repository_on(store, shop, request), "adf", "operator")
    accepted = {}

    def submit(number):
        def attempt():
            body, headers = {"name": "job", "p": number}, bearer(token) | {"Idempotency-Key": f"call {number}"}
            with suppress(requests.RequestException):
                return requests.put(
                    f"{server.url}/api/execute/job", json=body, headers=headers, timeout=PATIENCE
                ).json()

        accepted[number] = wait_until(attempt, pause=0.2)["jobInstanceId"]

    with Server(shop.root) as server, ThreadPoolExecutor(20) as clients:
        submitting = clients.map(submit, range(total))
        wait_until(lambda: len(accepted) >= total // 3, pause=0.005)
        server.kill(with_workers=False)
        server.start()
        for landed in range(10, total // 2 + 1, 10):  # In steps, since patience is for one wait.
            wait_until(lambda landed=landed: (shop.version() or 0) >= landed)
        server.kill(with_workers=True)
        server.start()
        list(submitting)
        assert Counter(server.end_of(token, run_id)["status"] for run_id in accepted.values()) == {"SUCCESS": total}
        assert "Traceback" not in server.output
    assert sorted(int(number) for (number,) in shop.rows("p")) == list(range(total))
    runs = shop.guzzle.command("runs", f"limit={2 * total}").to_json()
    assert sorted(run["job_instance_id"] for run in runs) == sorted(accepted.values())


def test_schemathesis_finds_no_server_error(shop, tmp_path):
    """It is given an admin's token. There are no workers, so the runs that it makes up only wait."""
    token = new_token(shop, "fuzzer", "admin")
    shop.ingestion(name="files")
    shop.conf("uploads/budget", {"job": "files"})
    with Server(shop.root, "--workers=0") as server:
        effort = ["--max-examples=25"] if IS_LONG else ["--max-examples=3", "--phases=fuzzing"]
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *effort]
        command += ["--checks=not_a_server_error", "--seed=1", "--header", f"Authorization: Bearer {token}"]
        command += ["--suppress-health-check=all", f"--request-timeout={PATIENCE}", "--no-color"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "Traceback" not in server.output, done.stdout[-6000:] + server.output[-6000:]
        assert "There is no run" in server.status(token, 1)["message"], "It revoked its own token."
