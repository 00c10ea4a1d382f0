"""Taking over from the Databricks CLI, and handing back."""

import json

import pytest

from guzzle_magic.errors import ConfigError
from support.bundles import rows

pytestmark = pytest.mark.slow
ROOT = "/Workspace/Production/shop"


def deploy_as_the_cli_does(desk, workspace, engine="direct"):
    desk.generate(rows("abc"), connector="sql_server", limit=2)
    ids, marks = {}, {"deployment": {"kind": "BUNDLE", "metadata_file_path": f"{ROOT}/state/metadata.json"}}

    def linked(body):
        text = json.dumps(body)
        for (_, key), id_ in ids.items():
            text = text.replace(f"${{resources.pipelines.{key}.id}}", str(id_))
        return json.loads(text) | marks

    for key, body in (desk.gateways() | desk.pipelines()).items():
        ids["pipeline", key] = workspace.add_pipeline(linked(body) | {"edition": "ADVANCED", "channel": "CURRENT"})
    for key, body in desk.jobs().items():
        defaults = {"edit_mode": "UI_LOCKED", "max_concurrent_runs": 1, "queue": {"enabled": True}}
        ids["job", key] = workspace.add_job(linked(body) | defaults)
    direct = {"state": {f"resources.{kind}s.{key}": {"__id__": str(id_)} for (kind, key), id_ in ids.items()}}
    entries = [
        {"mode": "managed", "type": f"databricks_{kind}", "name": key, "instances": [{"attributes": {"id": str(id_)}}]}
        for (kind, key), id_ in ids.items()
    ]
    name, state = ("resources.json", direct) if engine == "direct" else ("terraform.tfstate", {"resources": entries})
    workspace.files[f"{ROOT}/state/{name}"] = json.dumps(state).encode()
    workspace.run_pipelines()
    return ids


@pytest.mark.parametrize("engine", ["direct", "terraform"])
def test_adopting_and_publishing_unchanged_creates_and_deletes_nothing(desk, workspace, engine):
    ids = deploy_as_the_cli_does(desk, workspace, engine)
    cli_state = dict(workspace.files)
    adoption = desk.bundle("adopt", desk.output, "--target", "prod")
    assert "databricks bundle deployment unbind gateway_shop_01_g01 -t prod" in repr(adoption)
    assert all("/workspace/" in call.path for call in workspace.writes)

    assert {(change["action"], change["detail"]) for change in desk.publish().changes} == {("update", "tags")}
    assert {*workspace.pipelines, *workspace.jobs} == set(ids.values())
    assert not any(
        "deployment" in body or "edit_mode" in body
        for body in [*workspace.pipelines.values(), *workspace.jobs.values()]
    )
    assert cli_state.items() <= workspace.files.items()
    workspace.calls.clear()
    desk.publish()
    assert workspace.writes == []


def test_before_adoption_only_files_can_be_sent(desk, workspace):
    deploy_as_the_cli_does(desk, workspace)
    with pytest.raises(ConfigError, match=r"(?s)bundle adopt.*--upload-only"):
        desk.publish("--yes")
    assert workspace.writes == []
    desk.publish("--upload-only")
    assert f"{ROOT}/files/databricks.yml" in workspace.files
    assert all("/workspace/" in call.path for call in workspace.writes)
    with pytest.raises(ConfigError, match="bundle adopt"):
        desk.publish()


def test_there_must_be_something_to_adopt(desk, workspace):
    desk.generate(rows("a"))
    with pytest.raises(ConfigError, match="has deployed nothing here"):
        desk.bundle("adopt", desk.output)


def test_handing_back_names_each_id(desk, workspace):
    desk.generate(rows("a"))
    desk.publish()
    (handover,) = desk.bundle("adopt", desk.output, "--target", "prod", "--hand-back").to_json()
    assert handover["commands"] == [
        f"databricks bundle deployment bind pipeline_shop_01_p01 {next(iter(workspace.pipelines))} -t prod",
        f"databricks bundle deployment bind job_shop_01_p01 {next(iter(workspace.jobs))} -t prod",
    ]
