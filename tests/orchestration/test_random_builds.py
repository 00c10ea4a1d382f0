import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SEEDS = range(12 if os.environ.get("GUZZLE_LONG_TESTS") else 6)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_every_build_equals_one_from_scratch(tmp_path):
    command = [sys.executable, "-m", "support.builds", tmp_path, *map(str, SEEDS)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tally = json.loads(done.stdout)
    assert tally.keys() >= {"kills", "edit", "load", "change_by_hand", "undo", "edit_the_append"}
    assert tally.keys() >= {"delete", "compact", "vacuum"}
    assert tally["incremental"] >= 20
