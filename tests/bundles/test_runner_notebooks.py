"""The runner notebooks, under papermill and with a stand-in for `dbutils.widgets`."""

import json
from types import SimpleNamespace

import pytest

from guzzle_magic.bundles.home_jobs.bundle import NOTEBOOKS
from guzzle_magic.errors import CommandFailed, UsageError
from support.bundles import rows, write_scheduled_home

pytestmark = pytest.mark.slow


class Widgets:
    """As on Databricks: reading an undeclared widget raises, and declaring one keeps its value."""

    def __init__(self, values):
        self._values = dict(values)

    def text(self, name, default):
        self._values.setdefault(name, default)

    def get(self, name):
        return self._values[name]


def run_with_widgets(name, **values):
    namespace = {"dbutils": SimpleNamespace(widgets=Widgets(values))}
    for cell in json.loads((NOTEBOOKS / f"{name}.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)


def test_papermill_passes_parameters_and_sees_a_failure(home, tmp_path):
    import papermill

    def run(file):
        parameters = {"home": str(home.root), "job": "job", "parameters": {"file": file}}
        papermill.execute_notebook(NOTEBOOKS / "run_job.ipynb", tmp_path / "out.ipynb", parameters, progress_bar=False)

    home.ingestion({"id": "int"}, pattern="${file}")
    home.file("good one.csv", "id\n1\n")
    home.file("bad.csv", "id\nx\n")
    run("good one.csv")
    with pytest.raises(papermill.PapermillExecutionError):
        run("bad.csv")
    assert home.rows() == [(1,)]


def test_each_generated_task_runs_with_the_parameters_that_its_job_gives(desk, home):
    write_scheduled_home(home, "https://example.com")
    desk.bundle("jobs", "--home", home.root)
    for number, job in enumerate(desk.read("resources/dev.yml")["targets"]["dev"]["resources"]["jobs"].values()):
        home.file(f"{number}.csv", f"id\n{number}\n")
        for task in job["tasks"]:
            values = task["notebook_task"]["base_parameters"] | {p["name"]: p["default"] for p in job["parameters"]}
            run_with_widgets(task["task_key"], **values | {"home": str(home.root)})
        assert home.rows() == [(n,) for n in range(number + 1)]


def test_widgets_take_words_and_a_failed_run_raises(home):
    home.ingestion({"id": "int"}, pattern="${file}")
    home.file("a b.csv", "id\nx\n")
    with pytest.raises(UsageError, match="needs the parameter job"):
        run_with_widgets("run_job", home=str(home.root))
    with pytest.raises(CommandFailed, match=r"a b\.csv"):
        run_with_widgets("run_job", home=str(home.root), job="job", parameters='file="a b.csv"')


def test_bundles_are_published_from_a_notebook_and_tables_keep_their_places(desk, workspace):
    def run(names, **values):
        given = {"connector": "salesforce", "settings": "settings.json", "target": "prod", "output_dir": names}
        run_with_widgets("publish_bundles", table_list=desk.write(rows(names)), **given, **values)

    (desk.folder / "settings.json").write_text(json.dumps({"targets": desk.targets, "max_tables_per_pipeline": 1}))
    run("b")
    assert workspace.writes == []
    run("b", action="publish")
    run("ab", action="publish")
    assert workspace.pipeline("shop_01_p02")["ingestion_definition"]["objects"][0]["table"]["source_table"] == "a"
    with pytest.raises(CommandFailed, match="needs consent"):
        run("a", action="publish")
