"""A publish is killed, as a process, after each of its calls in turn."""

import multiprocessing
import os
from copy import deepcopy

import pytest

from guzzle_magic.frontends.cli import main
from support.bundles import row, rows

pytestmark = pytest.mark.slow
STORES = ("files", "folders", "pipelines", "jobs", "tables")


def outcome(workspace):
    """What exists and what it is linked to, by name, since ids differ from run to run."""
    names = {id_: spec["name"] for id_, spec in workspace.pipelines.items()}
    ingestion = [(spec["name"], spec.get("ingestion_definition", {})) for spec in workspace.pipelines.values()]
    return (
        sorted((name, str(d.get("objects")), names.get(d.get("ingestion_gateway_id"))) for name, d in ingestion),
        sorted(
            (job["name"], names[job["tasks"][0]["pipeline_task"]["pipeline_id"]]) for job in workspace.jobs.values()
        ),
        sorted(workspace.files),
        sorted(workspace.tables),
    )


@pytest.fixture
def kill_after(desk, workspace, monkeypatch):
    # The fork server imports the SDK once, and keeps the environment that it starts with.
    monkeypatch.delenv("DATABRICKS_HOST")
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["guzzle_magic.bundles.publishing.deployment", "guzzle_magic.frontends.cli", "guzzle_magic.commands.bundles"]
    )

    def run(is_the_call):
        words = ["bundle", "publish", str(desk.output), "--target", "prod", "--yes"]
        process = processes.Process(target=main, args=(words,))
        workspace.calls.clear()
        workspace.after_call = lambda call: is_the_call(call) and process.kill()
        process.start()
        process.join()
        workspace.after_call = lambda call: None
        assert process.exitcode == -9

    return run


@pytest.mark.parametrize("is_first", [True, False], ids=["first publish", "recreating and deleting"])
def test_a_killed_publish_resumes_with_no_duplicate(desk, workspace, kill_after, is_first):
    workspace.page_size = 100
    desk.generate(rows("a" if is_first else "ab"), connector="sql_server", limit=1)
    if not is_first:
        desk.publish()
        workspace.run_pipelines()
        desk.generate([row("a", connection_name="other")], connector="sql_server")
    start = {name: deepcopy(getattr(workspace, name)) for name in STORES}
    workspace.calls.clear()
    desk.publish("--yes")
    expected, calls = outcome(workspace), list(workspace.calls)
    # Dying after a read leaves what dying after the write before it does. GUZZLE_LONG_TESTS tries those too.
    counts = [n for n, call in enumerate(calls, 1) if call.method != "GET" or os.environ.get("GUZZLE_LONG_TESTS")]
    for count in counts:
        vars(workspace).update(deepcopy(start))
        kill_after(lambda call, count=count: len(workspace.calls) == count)
        desk.publish("--yes")
        assert outcome(workspace) == expected, calls[count - 1]


def test_a_job_that_was_created_twice_just_before_the_kill_ends_up_once(desk, workspace, kill_after):
    desk.generate(rows("a"))
    workspace.fail("POST", "jobs/create", "drop")
    kill_after(lambda call: len(workspace.jobs) == 2)
    assert [change["action"] for change in desk.publish().changes] == ["deduplicate"]
    assert len(workspace.jobs) == 1
