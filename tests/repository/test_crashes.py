"""A backfill that is killed again and again ends with the tables of an undisturbed one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.crashes import TABLES, write_backfill
from support.home import Home
from support.stores import keep_repository_on

pytestmark = pytest.mark.slow
IS_LONG = bool(os.environ.get("GUZZLE_LONG_TESTS"))


def contents(home):
    def lasting(table):
        return [name for name in home.arrow(table).column_names if not name.startswith("_")]

    return {table: home.rows(*lasting(table), table=table) for table in TABLES}


def disturbed_run(home, tmp_path, days, kills):
    rows = write_backfill(home, days)
    command = [sys.executable, "-m", "support.crashes", home.root, "1", str(kills)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(done.stdout)

    calm = Home(tmp_path / "calm")
    write_backfill(calm, days)
    calm.guzzle.run_stage()
    found = contents(home)
    assert found == contents(calm)
    assert found["landed"] == found["journal"] == sorted(rows)
    assert found["stock"] == sorted({row[0]: row for row in rows}.values())
    assert len(found["totals"]) == len(found["landed_rejects"]) == days
    assert not home.guzzle.command("runs", "status=RUNNING").runs
    return json.loads(done.stdout)


def test_kills_just_before_and_just_after_every_commit(home, tmp_path):
    assert disturbed_run(home, tmp_path, 2, "commits") == {"before": 2 * len(TABLES), "after": 2 * len(TABLES)}


@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_kills_at_random_moments(home, tmp_path, request, store):
    days, kills = (45, 200) if IS_LONG else (3, 6)
    tally = disturbed_run(keep_repository_on(store, home, request), tmp_path, days, kills)
    # On a busy machine, a short backfill may end before its last kills arrive.
    assert tally["kills"] >= (kills if IS_LONG else 1)
