"""What runners in several processes see of each other."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from support.batches import PATIENCE, contexts, failure, grid, group
from support.stores import SQL_STORES, keep_repository_on

pytestmark = pytest.mark.slow

RUNNER = """
import sys
import guzzle_magic.engines.embedded.engine, guzzle_magic.orchestration.stages
from guzzle_magic.frontends.cli import main
print(flush=True)
input()
sys.exit(main(["run", "stage", "--json"]))
"""


@pytest.fixture(params=SQL_STORES)
def home(home, request):
    return keep_repository_on(request.param, home, request)


@pytest.fixture
def start_runners(home):
    started = []

    def start(count):
        """They all set off at the same moment."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.extend(subprocess.Popen([sys.executable, "-c", RUNNER], cwd=home.root, **pipes) for _ in range(count))
        for runner in started:
            runner.stdout.readline()
        for runner in started:
            print(file=runner.stdin, flush=True)
        return started

    yield start
    for runner in started:
        runner.kill()
        runner.communicate()


@pytest.fixture
def waiting(home, start_runners):
    """A runner whose only job is waiting for its file, and that job's run."""
    home.ingestion(source={"on_missing": "wait"})
    group(home, "g", ["job"], retry=5)
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "A", "job_groups": "g"}]})
    home.guzzle.init_batch(start_date="2024-03-01", increments=2)
    (runner,) = start_runners(1)
    deadline = time.monotonic() + PATIENCE
    while not (runs := home.guzzle.command("runs", "name=job").runs):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return runner, runs[0]


def outcome(runner):
    answer = json.loads(runner.stdout.readline())
    return runner.wait(PATIENCE), answer["status"]


def statuses(home):
    return Counter(run.status for run in home.guzzle.command("runs").runs)


def test_four_runners_do_each_batch_stage_once_and_in_order(home, start_runners):
    home.processing("append", name="add", sql="SELECT '${stage}' AS stage, '${business_date[8..9]}' AS day")
    # Nothing but the batch's lock keeps an overwrite from repeating.
    home.processing("overwrite", name="mark", sql="SELECT 1 AS n", properties={"table": "marks"})
    group(home, "g", ["add", "mark"])
    stages = [{"name": name, "job_groups": "g"} for name in "ABC"]
    contexts(home, {"context": {"system": "shop"}, "stages": stages, "stage_pairs": "A,B"})
    home.guzzle.init_batch(start_date="2024-03-01", increments=4)
    assert [outcome(runner) for runner in start_runners(4)] == [(0, "SUCCESS")] * 4
    ran = [run.stage + str(run.business_date.day) for run in home.guzzle.command("runs", "module=stage").runs][::-1]
    for lane, order in (("AB", "A1 B1 A2 B2 A3 B3 A4 B4"), ("C", "C1 C2 C3 C4")):
        assert " ".join(name for name in ran if name[0] in lane) == order
    assert (len(home.rows()), home.version("marks") + 1) == (12, 12)


def test_a_silent_runner_lives_and_a_killed_one_is_replaced_at_once(home, waiting):
    runner, job = waiting
    runner.send_signal(signal.SIGSTOP)
    assert (statuses(home), grid(home)[0]) == ({"RUNNING": 4}, (1, "RUNNING", "RUNNING"))
    assert "is running" in str(failure(home.guzzle.command, "skip", "batch", str(job.batch_id)))
    runner.kill()
    runner.wait()
    home.file("a.csv", "id\n1\n")
    assert home.guzzle.run_stage().inserted == 1
    assert statuses(home)["ABORTED"] == 4


@pytest.mark.parametrize(
    ("target", "words", "ends_as", "batch_status"),
    [("job_instance_id", [], "FAILED", "FAILED"), ("batch_id", ["status=aborted"], "ABORTED", "ABORTED")],
)
def test_stop_reaches_another_process(home, waiting, target, words, ends_as, batch_status):
    runner, job = waiting
    home.guzzle.command("stop", str(getattr(job, target)), *words)
    assert outcome(runner) == (1, ends_as)
    assert [row[1] for row in grid(home)] == [batch_status, "OPEN"]
    stopped = home.guzzle.command("runs", str(job.job_instance_id))
    assert (stopped.status, stopped.message) == ("ABORTED", "The run was stopped.")
