"""Loaders are killed at random moments while files arrive, some slowly and some corrupt."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from support.tail_crashes import is_corrupt, name_of, rows_of

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")]
KILLS = 100 if os.environ.get("GUZZLE_LONG_TESTS") else 5


def crash(tail, loaders):
    """Gives the rows of the good files, and the paths of the bad ones."""
    root, words = tail.home.root, tail.words("--settle", 0.02, "-l", "off")
    command = [sys.executable, "-m", "support.tail_crashes", root, "7", str(KILLS), str(loaders), *words]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    assert sum(json.loads(done.stdout).values()) == KILLS
    tail.home.file("last.json", '{"id": -1, "name": "last"}')
    tail()
    numbers = range(int((root / "written").read_text()))
    good = [number for number in numbers if not is_corrupt(number)]
    bad = sorted(f"in/{name_of(number)}" for number in numbers if is_corrupt(number))
    return [(-1, "last"), *(row for number in good for row in rows_of(number))], bad


def test_delta_gets_every_good_row_once(home, tail):
    home.put("out", [], {"id": pa.int64(), "name": pa.string()})
    rows, bad = crash(tail.rule(When={"Prefix": "/in/"}), loaders=1)
    assert (home.rows(), tail.names("corrupted")) == (rows, bad)


def test_two_loaders_that_split_rows_and_move_files_give_the_same(home, tail):
    home.put("model", [], {"id": pa.int64(), "name": pa.string()})
    routes = [{"When": f"id % 3 = {rest}", "Then": f"shop.rest{rest}"} for rest in (0, 1)]
    move = {"Action": "move", "Request": {"DestURL": str(home.root / "done")}}
    tail.rule(
        {"Schema": {"Template": "model", "Split": {"Mapping": routes}}}, When={"Prefix": "/in/"}, OnSuccess=[move]
    )
    rows, bad = crash(tail, loaders=2)
    rejects = [(int(number), name) for number, name in home.rows("id", "name", table="out_rejects")]
    assert sorted(home.rows(table="rest0") + home.rows(table="rest1") + rejects) == rows
    assert (tail.names(), tail.names("corrupted")) == ([], bad)
    assert len(tail.names(home.root / "done")) == len({name for _, name in rows})


def test_bigquery_gets_every_good_row_once_from_two_loaders(bq, cloud):
    bq.rule({"SkipLeadingRows": 1, "Transient": {"Dataset": "temp"}}, When={"Prefix": "/in/"})
    rows, bad = crash(bq, loaders=2)
    assert (cloud.rows("shop.out"), bq.names("corrupted")) == (rows, bad)
    assert (list(cloud.tables), cloud.objects) == (["shop.out"], {})
