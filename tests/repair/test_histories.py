"""A history with a bad load that is then undone or replayed equals one that was right the first time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.batches import grid
from support.home import Home, in_order
from support.repairs import TABLES, History
from support.spark import connect_url

IS_LONG = bool(os.environ.get("GUZZLE_LONG_TESTS"))
OF_THE_RUN = ("_job_instance_id", "_rejected_at", "_delivery_id")


def contents(home):
    names = {table: [name for name in home.types(table) if name not in OF_THE_RUN] for table in TABLES}
    return {table: (home.types(table), home.rows(*names[table], table=table)) for table in TABLES}, grid(home)


def check_histories(tmp_path, seeds, **environment):
    command = [sys.executable, "-m", "support.repairs", tmp_path, *map(str, seeds)]
    tests = Path(__file__).parents[1]
    done = subprocess.run(command, cwd=tests, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sum(json.loads(done.stdout)) >= len(seeds)
    for seed in seeds:
        right, repaired = (Home(tmp_path / str(seed) / name) for name in ("right", "repaired"))
        assert contents(repaired) == contents(right), seed
        sent = in_order(row for rows in History(seed).rows.values() for row in rows)
        assert repaired.rows("k", "v", "day", table="landed") == repaired.rows("k", "v", "day", table="copied") == sent


@pytest.mark.slow
def test_undo_and_replay_give_the_right_history_however_often_they_are_killed(tmp_path):
    check_histories(tmp_path, range(20 if IS_LONG else 2))


if IS_LONG:  # Each seed takes minutes.

    def test_a_history_repaired_on_spark_equals_the_embedded_engines_right_one(tmp_path, spark):
        check_histories(tmp_path, range(4), SPARK_URL=connect_url())
