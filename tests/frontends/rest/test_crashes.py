"""A worker that dies just before or just after a commit."""

import os
import signal
import subprocess
import sys

import pytest

from support.batches import group

pytestmark = pytest.mark.slow

WORKER = """
import os, signal, sys
from pathlib import Path
from deltalake import DeltaTable
from guzzle_magic.commands.run_queue import work_on_next

root, side = Path(sys.argv[1]), sys.argv[2]
commit = DeltaTable.create_write_transaction

def deadly(table, *arguments, **options):
    is_fatal = Path(table.table_uri).name == "out"
    if side == "after" or not is_fatal:
        commit(table, *arguments, **options)
    if is_fatal:
        os.kill(os.getpid(), signal.SIGKILL)

DeltaTable.create_write_transaction = deadly
work_on_next(root)
"""


def die(home, side):
    assert subprocess.run([sys.executable, "-c", WORKER, home.root, side], env=os.environ).returncode == -signal.SIGKILL


def external(home, name, script):
    home.conf("instance/physical-endpoints/here", {"technology": "shell"})
    home.job(name, {"job": {"type": "external"}, "config": {"endpoint": "here", "properties": {"script": script}}})


@pytest.mark.parametrize(
    ("words", "values"),
    [("run job", {"name": "job"}), ("run job_group", {"name": "G"}), ("run stage", {"stage": "STG", "system": "s"})],
)
def test_a_run_is_carried_on_under_its_id_and_repeats_nothing(shop, api, words, values):
    shop.run(p="first")
    external(shop, "note", "echo ran >> notes")
    group(shop, "G", ["note", "job"])
    shop.guzzle.init_batch(business_date="2024-03-01")
    accepted = api.command(words, p="second", **values)
    die(shop, "after")
    assert api.status(accepted) == {"status": "NOT_STARTED", "message": "Its process ended. It waits to be carried on."}
    assert api.outcome(accepted)["status"] == "SUCCESS"
    assert shop.rows("p") == [("first",), ("second",)]
    assert words == "run job" or (shop.root / "notes").read_text() == "ran\n"


def test_a_run_that_keeps_killing_its_worker_is_given_up(shop, api):
    shop.run(p="first")
    accepted = api.submit()
    for _ in range(3):
        die(shop, "before")
    assert api.outcome(accepted)["status"] == "ABORTED" and shop.rows("p") == [("first",)]


def test_a_script_that_was_broken_off_is_not_started_again(home, api):
    external(home, "job", "echo ran >> notes; kill -9 $PPID")
    accepted = api.submit()
    die(home, "before")
    assert api.outcome(accepted)["status"] == "ABORTED" and (home.root / "notes").read_text() == "ran\n"
