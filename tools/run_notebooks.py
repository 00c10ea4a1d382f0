"""Runs the named example notebooks, or all of them, and saves their outputs without this machine's paths."""

import os
import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
TEMPORARY_FOLDER = re.compile(r"(/[\w.-]+)+/tmp\w{8}\b")


def run(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    metadata = nbformat.from_dict(dict(notebook.metadata))
    place = {"metadata": {"path": str(FOLDER)}}
    NotebookClient(
        notebook, record_timing=False, store_widget_state=False, coalesce_streams=True, resources=place
    ).execute()
    notebook.metadata = metadata
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # Libraries' warnings name the folder that they are installed in.
        cell.outputs = [out for out in cell.outputs if out.get("data") != {} and out.get("name") != "stderr"]
    path.write_text(TEMPORARY_FOLDER.sub("FOLDER", nbformat.writes(notebook)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    os.environ["GUZZLE_PROGRESS"] = "off"
    for name in sys.argv[1:] or sorted(FOLDER.glob("*.ipynb")):
        run(Path(name))
