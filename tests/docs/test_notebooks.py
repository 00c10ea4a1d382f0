"""Every example notebook runs in a real kernel and gives its saved outputs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.spark import require_spark

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.spark] if "spark" in path.stem else [])
    for path in sorted(FOLDER.glob("*.ipynb"))
]


@pytest.mark.slow
@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_notebook(notebook):
    if "spark" in notebook.stem:
        require_spark()
    options = ["--nbval", "--nbval-current-env", "--nbval-sanitize-with", FOLDER / "sanitize.cfg"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options, notebook]
    done = subprocess.run(command, env=os.environ | {"GUZZLE_PROGRESS": "off"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
