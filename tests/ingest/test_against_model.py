"""Whatever a sender does, each row ends up in the table as often as it was meant to, or the run says why not."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SEEDS = range(300 if os.environ.get("GUZZLE_LONG_TESTS") else 15)
ACTS = {
    *("send", "wait", "touch", "change", "rotate", "resend", "rename", "pack"),
    *("rename job", "copy home", "lose history", "kill", "undo"),
}


@pytest.mark.slow
def test_random_deliveries_to_jobs_and_to_tail(tmp_path):
    command = [sys.executable, "-m", "support.senders", tmp_path, *map(str, SEEDS)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {act for act, times in json.loads(done.stdout).items() if times} == ACTS
