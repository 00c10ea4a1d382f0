"""`bundle jobs`, and publishing what it writes."""

import subprocess
import sys
import zipfile

import pytest
import yaml

from guzzle_magic.errors import ConfigError
from support.bundles import rows, write_scheduled_home
from support.workspace import USER

pytestmark = pytest.mark.slow
FILES = f"/Workspace/Users/{USER}/.bundle/shop/prod/files"


@pytest.fixture
def settings(desk, home, workspace):
    return write_scheduled_home(home, workspace.host)


def write_and_publish(desk, home):
    desk.bundle("jobs", "--home", home.root)
    return desk.publish()


def test_the_run_as_identity_can_read_the_notebooks_and_a_failed_task_runs_once(desk, home, workspace, settings):
    write_and_publish(desk, home)
    assert workspace.run_job("shop: daily", fails=True) == [1, 1]


def test_jobs_are_published_with_the_wheel_the_notebooks_and_conf(desk, home, workspace, settings):
    home.file("private.csv", "id\n1")
    write_and_publish(desk, home)
    group, stages = workspace.job("shop: nightly"), workspace.job("shop: daily")
    assert group["schedule"] == {
        "quartz_cron_expression": "0 0 2 ? * 2",
        "timezone_id": "Europe/Paris",
        "pause_status": "UNPAUSED",
    }
    assert (group["run_as"], "schedule" in workspace.job("shop: by_hand")) == (
        {"user_name": "loader@example.com"},
        False,
    )
    assert {"name": "parameters", "default": '{"region": "EU"}'} in group["parameters"]
    assert group["tasks"][0]["notebook_task"] == {
        "notebook_path": f"{FILES}/notebooks/run_job_group",
        "base_parameters": {"home": f"{FILES}/homes/prod", "environment": "live", "job_group": "nightly"},
    }
    assert [(task["task_key"], task.get("depends_on")) for task in stages["tasks"]] == [
        ("init_batch", None),
        ("run_stage", [{"task_key": "init_batch"}]),
    ]
    wheel, driver = group["environments"][0]["spec"]["dependencies"]
    assert driver == "psycopg[binary]"
    notebooks = [task["notebook_task"]["notebook_path"] for job in workspace.jobs.values() for task in job["tasks"]]
    assert {wheel, *notebooks, f"{FILES}/homes/prod/conf/default/jobs/job.yml"} <= workspace.files.keys()
    assert not [path for path in workspace.files if "homes/dev" in path or "private" in path]
    uploaded = yaml.safe_load(workspace.files[f"{FILES}/homes/prod/conf/guzzle.yml"])
    assert uploaded == {"repository": settings["targets"]["prod"]["repository"]}

    workspace.calls.clear()
    write_and_publish(desk, home)
    assert workspace.writes == []


def test_changes_of_files_compute_and_schedule_reach_the_workspace(desk, home, workspace, settings):
    obsolete = home.ingestion(name="obsolete")
    write_and_publish(desk, home)
    obsolete.unlink()
    settings["targets"]["prod"]["compute"] = "0101-abc"
    del settings["schedules"][0]
    home.conf("databricks-jobs", settings)
    write_and_publish(desk, home)
    job = workspace.job("shop: nightly")
    assert not job.keys() & {"schedule", "environments"}
    assert (job["tasks"][0]["existing_cluster_id"], job["tasks"][0].get("environment_key")) == ("0101-abc", None)
    assert job["tasks"][0]["libraries"][0]["whl"] in workspace.files
    assert not [path for path in workspace.files if "obsolete" in path]


def test_the_wheel_holds_a_working_program(desk, home):
    write_scheduled_home(home, "https://example.com")
    result = desk.bundle("jobs", "--home", home.root, "--target", "dev")
    assert (result.targets, "/Volumes" in result.warnings[0]) == (["dev"], True)
    (wheel,) = desk.output.glob("shop/dist/*.whl")
    zipfile.ZipFile(wheel).extractall("unpacked")
    code = """
import importlib.metadata, guzzle_connectors, guzzle_magic.frontends.cli as cli
assert "unpacked" in cli.__file__ and "unpacked" in guzzle_connectors.__file__
assert "+g" in importlib.metadata.version("guzzle-magic")
cli.main(["bundle", "generate", "salesforce", "--info"])
"""
    done = subprocess.run([sys.executable, "-c", code], cwd="unpacked", capture_output=True, text=True)
    assert "Required columns" in done.stdout, done.stderr


def test_mistakes_are_reported_together_by_line(desk, home):
    settings = write_scheduled_home(home, "https://example.com")
    del settings["targets"]["dev"]["repository"], settings["targets"]["prod"]["environment"]
    settings["schedules"] = [{"job_group": "nigthly"}, {"context": {"batch": "daily"}, "stages": "STG,FND"}]
    home.conf("databricks-jobs", settings | {"include": ["../elsewhere"]})
    with pytest.raises(ConfigError) as refusal:
        desk.bundle("jobs", "--home", home.root)
    for words in (
        "Did you mean 'nightly'",
        "no stage 'FND'",
        "SQLite is not safe",
        "no environment 'prod'",
        "elsewhere",
    ):
        assert words in str(refusal.value)
    assert all(problem.where.startswith("conf/databricks-jobs.yml:") for problem in refusal.value.problems)
    assert not desk.output.exists()


def test_an_ingestion_bundle_of_the_same_name_is_not_overwritten(desk, home):
    write_scheduled_home(home, "https://example.com")
    desk.generate(rows("a"))
    with pytest.raises(ConfigError, match="holds something else"):
        desk.bundle("jobs", "--home", home.root)


def test_a_password_that_is_written_out_is_not_uploaded(desk, home, settings):
    home.conf("instance/physical-endpoints/erp", {"technology": "database", "url": "postgresql://etl:hunter22@db/erp"})
    with pytest.raises(ConfigError, match=r"written out in conf/instance/physical-endpoints/erp\.yml") as caught:
        desk.bundle("jobs", "--home", home.root)
    assert "hunter22" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text"), [("a.yml", "# password: hunter22\n"), ("a.json", '{"private_key":"hunter22"}')]
)
def test_nor_is_one_in_a_comment_or_a_key_file(desk, home, settings, name, text):
    (home.root / "conf" / name).write_text(text)
    with pytest.raises(ConfigError, match=f"written out in conf/{name}:1"):
        desk.bundle("jobs", "--home", home.root)
