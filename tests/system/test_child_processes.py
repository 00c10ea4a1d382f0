"""A script ends with its run, however the run ends."""

import signal
import subprocess
import sys

import pytest

from support.processes import is_alive, shell_job, started_by_script
from support.server import wait_until

STUBBORN = "trap '' TERM; sleep 600 & echo $$ $! > pids; wait"


def start(home):
    command = [sys.executable, "-m", "guzzle_magic", "run", "job", "job", "region=north"]
    return subprocess.Popen(command, cwd=home.root, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_a_script_that_ignores_signals_does_not_outlive_a_killed_run(home):
    shell_job(home, "job", STUBBORN)
    with start(home) as run:
        processes = started_by_script(home)
        assert all(map(is_alive, processes))
        run.kill()
    wait_until(lambda: not any(map(is_alive, processes)))


@pytest.mark.slow
def test_a_stopped_script_may_clean_up_and_the_terminal_says_how_to_resume(home):
    shell_job(home, "job", "trap 'sleep 1; touch cleaned' TERM; sleep 600 & echo $$ $! > pids; wait")
    with start(home) as run:
        processes = started_by_script(home)
        run.send_signal(signal.SIGTERM)
        told = run.stderr.read()
    (recorded,) = home.guzzle.command("runs").to_json()
    assert all(part in told for part in ("ABORTED", recorded["job_instance_id"], "guzzle run job job region=north"))
    assert (home.root / "cleaned").exists() and not any(map(is_alive, processes))


def test_what_a_script_leaves_in_the_background_ends_with_it(home):
    shell_job(home, "job", "sleep 600 & echo $! > pids")
    assert home.run().status == "SUCCESS"
    assert not any(map(is_alive, started_by_script(home)))
