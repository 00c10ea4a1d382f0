"""A run that widens a table and its child table is killed around each commit."""

import json
import subprocess
import sys

import pytest
from deltalake import DeltaTable

KILLING = """
import os, signal, sys
from guzzle_magic import Guzzle
from guzzle_magic.engines.embedded import library_writes

write, moments = library_writes.write_deltalake, iter(range(int(sys.argv[2]), -1, -1))

def deadly(*arguments, **options):
    next(moments) or os.kill(os.getpid(), signal.SIGKILL)
    write(*arguments, **options)
    next(moments) or os.kill(os.getpid(), signal.SIGKILL)

library_writes.write_deltalake = deadly
Guzzle(sys.argv[1]).run_job("job")
"""


@pytest.mark.slow
@pytest.mark.parametrize("moment", range(4), ids=["before parent", "after parent", "before child", "after child"])
def test_each_row_lands_once(home, moment):
    home.ingestion(pattern="*.jsonl", target={"primary_key_columns": ["id"], "child_tables": ["prices"]})
    home.file("a.jsonl", json.dumps({"id": 1, "prices": [5]}))
    home.run()
    identity = DeltaTable(home.path()).metadata().id
    home.file("b.jsonl", json.dumps({"id": 2, "prices": [4.5]}))

    assert subprocess.run([sys.executable, "-c", KILLING, home.root, str(moment)]).returncode == -9
    home.run()

    assert home.rows() == [(1, [5.0]), (2, [4.5])]
    assert home.rows(table="out_prices") == [(1, 0, 5.0), (2, 0, 4.5)]
    assert DeltaTable(home.path()).metadata().id == identity
