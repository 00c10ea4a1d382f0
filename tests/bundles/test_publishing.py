"""Publishing with the real SDK client, against the loopback workspace."""

import json
from copy import deepcopy

import pytest

from guzzle_magic.bundles.publishing.apply import PlanExecutor
from guzzle_magic.errors import CommandFailed, ConfigError, GuzzleError, Stopped
from guzzle_magic.runtime.session import Session
from support.bundles import row, rows
from support.workspace import TOKEN, USER

pytestmark = pytest.mark.slow
ROOT = "/Workspace/Production/shop"
STATE, LOCK = f"{ROOT}/guzzle/state.json", f"{ROOT}/state/deploy.lock"


@pytest.fixture
def published(desk, workspace):
    """Tables a and b in one pipeline and c in another, behind one gateway, all loaded once."""
    desk.generate(rows("abc"), connector="sql_server", limit=2)
    desk.publish()
    workspace.run_pipelines()
    workspace.calls.clear()


def regenerate(desk, records, *words):
    desk.generate(records, *words, connector="sql_server", limit=2)


def actions(result):
    return sorted((change["action"], change["key"]) for change in result.changes)


def refused(desk, workspace):
    with pytest.raises(CommandFailed, match="needs consent") as refusal:
        desk.publish()
    assert workspace.writes == []
    assert refusal.value.exit_status == 2
    return {
        table: why for change in refusal.value.result.destructive for table, why in change["tables_at_risk"].items()
    }


def test_a_first_publish_creates_and_links_everything(desk, workspace, published):
    gateway, pipeline = workspace.pipeline("shop_01_g01"), workspace.pipeline("shop_01_g01_p02")
    job = workspace.job("shop_01_g01_p02")
    assert (len(workspace.pipelines), len(workspace.jobs)) == (3, 2)
    assert gateway["continuous"]
    assert pipeline["ingestion_definition"]["ingestion_gateway_id"] == gateway["id"]
    assert not pipeline.keys() & {"edition", "channel", "deployment", "allow_duplicate_names"}
    assert job["tasks"][0]["pipeline_task"]["pipeline_id"] == pipeline["id"]
    assert job["tags"] == {"guzzle_bundle": "shop", "guzzle_target": "prod", "guzzle_key": "job_shop_01_g01_p02"}
    assert (job["max_concurrent_runs"], job["queue"]) == (1, {"enabled": True})
    assert workspace.files[f"{ROOT}/files/resources/jobs.yml"] == (desk.output / "shop/resources/jobs.yml").read_bytes()
    assert LOCK not in workspace.files


def test_a_second_publish_makes_no_write_call(desk, workspace, published):
    result = desk.publish()
    assert (workspace.writes, result.changes) == ([], [])
    assert any("page_token" in call.query for call in workspace.calls)


def test_a_plan_writes_nothing(desk, workspace):
    desk.generate(rows("a"))
    plan = desk.bundle("plan", desk.output / "shop", "--target", "prod")
    assert actions(plan) == [("create", "job_shop_01_p01"), ("create", "pipeline_shop_01_p01")]
    assert (plan.to_json()["destructive"], workspace.writes) == ([], [])


def test_adding_a_table_updates_one_pipeline_without_consent(desk, workspace, published):
    regenerate(desk, rows("zabc"))
    assert actions(desk.publish()) == [("update", "pipeline_shop_01_g01_p02")]


@pytest.mark.parametrize(
    ("records", "at_risk"),
    [
        (rows("ac"), {"lake.raw.b": "it leaves its pipeline"}),
        (rows("ab"), {"lake.raw.c": "its pipeline is deleted"}),
        ([*rows("ab"), row("c", scd_type="SCD_TYPE_2")], {"lake.raw.c": "its scd_type changes"}),
        ([*rows("ab"), row("c", primary_keys="id")], {"lake.raw.c": "its primary_keys changes"}),
        ([*rows("ab"), row("c", source_schema="other")], {"lake.raw.c": "its source_schema changes"}),
        ([*rows("ab"), row("c", pipeline_schema="logs")], {"lake.raw.c": "its pipeline's catalog or schema changes"}),
        ([*rows("ab"), row("c", prefix="new")], {"lake.raw.c": "it moves to new_01_g01_p01"}),
        (rows("abc", connection_name="other"), {f"lake.raw.{name}": "its pipeline is recreated" for name in "abc"}),
    ],
)
def test_what_risks_data_needs_consent_and_keeps_the_tables(desk, workspace, published, records, at_risk):
    regenerate(desk, records, "--allow-moves")
    assert refused(desk, workspace) == at_risk
    desk.publish("--yes")
    assert len(workspace.tables) == 3
    assert {spec["name"] for spec in workspace.pipelines.values() if "ingestion_definition" in spec} == set(
        desk.layout()
    )
    assert {job["tasks"][0]["pipeline_task"]["pipeline_id"] for job in workspace.jobs.values()} < set(
        workspace.pipelines
    )
    workspace.calls.clear()
    desk.publish()
    assert workspace.writes == []


def test_deleting_a_job_needs_consent(desk, workspace, published):
    regenerate(desk, rows("abc"), "--override", '{"schedule": ""}')
    assert refused(desk, workspace) == {}
    desk.publish("--yes")
    assert workspace.jobs == {}


def test_dropping_tables_needs_its_own_consent(desk, workspace, published):
    regenerate(desk, rows("ab"))
    with pytest.raises(CommandFailed):
        desk.publish("--drop-tables")
    assert "is dropped" in repr(desk.publish("--yes", "--drop-tables"))
    assert set(workspace.tables) == {"lake.raw.a", "lake.raw.b"}


def test_consent_does_not_cover_what_appears_after_the_plan(desk, workspace, published):
    def add_a_table_by_hand(call):
        if call.body.get("path") == LOCK.encode():
            objects = workspace.pipeline("shop_01_g01_p02")["ingestion_definition"]["objects"]
            objects.append({"table": objects[0]["table"] | {"destination_table": "by_hand"}})

    regenerate(desk, rows("ac"))
    workspace.after_call = add_a_table_by_hand
    with pytest.raises(GuzzleError, match=r"more at risk: lake\.raw\.by_hand"):
        desk.publish("--yes")


def test_settings_made_in_the_workspace_are_carried_over_and_ours_can_be_removed(desk, workspace):
    desk.generate([row("a", tags="team=ops", notify_on_failure="ops@example.com", include_columns="id")])
    desk.publish()
    pipeline, job = workspace.pipeline("shop_01_p01"), workspace.job("shop_01_p01")
    pipeline["tags"]["cost"], pipeline["budget_policy_id"] = "17", "policy"
    pipeline["ingestion_definition"]["objects"][0]["table"]["table_configuration"]["row_filter"] = "id > 0"
    job["schedule"]["pause_status"] = "PAUSED"
    assert desk.publish().changes == []

    desk.generate(rows("ba", schedule="@daily"))
    assert "full refresh" in repr(desk.publish())
    pipeline, job = workspace.pipeline("shop_01_p01"), workspace.job("shop_01_p01")
    assert (pipeline["budget_policy_id"], pipeline["tags"]["cost"], "team" in pipeline["tags"]) == (
        "policy",
        "17",
        False,
    )
    assert pipeline["ingestion_definition"]["objects"][0]["table"]["table_configuration"] == {"row_filter": "id > 0"}
    assert job["schedule"] == {"quartz_cron_expression": "0 0 0 * * ?", "timezone_id": "UTC", "pause_status": "PAUSED"}
    assert job["email_notifications"] == {}


def test_an_update_conflict_leads_to_a_new_plan(desk, workspace, published):
    pipeline = workspace.pipeline("shop_01_g01_p02")

    def edit_meanwhile(call):
        if call.body.get("path") == STATE.encode() and "photon" not in pipeline:
            pipeline["photon"] = True
            workspace.touch(pipeline["id"])

    regenerate(desk, rows("abcd"))
    workspace.after_call = edit_meanwhile
    desk.publish()
    updated = workspace.pipeline("shop_01_g01_p02")
    assert (updated["photon"], len(updated["ingestion_definition"]["objects"])) == (True, 2)


@pytest.mark.parametrize("how", [429, 503, "drop"])
def test_retried_calls_make_no_duplicates(desk, workspace, how):
    desk.generate(rows("abc"), connector="sql_server", limit=2)
    for method, path in [("POST", "pipelines$"), ("POST", "jobs/create"), ("POST", "import"), ("GET", "jobs/list")]:
        workspace.fail(method, path, how, times=2)
    desk.publish()
    assert (len(workspace.pipelines), len(workspace.jobs), workspace.pending_faults) == (3, 2, 0)

    regenerate(desk, rows("ab") + rows("d", prefix="new"))
    for method, path in [("DELETE", "pipelines"), ("POST", "jobs/delete"), ("POST", "workspace/delete")]:
        workspace.fail(method, path, how)
    desk.publish("--yes")
    assert (len(workspace.pipelines), len(workspace.jobs), workspace.pending_faults) == (4, 2, 0)


def test_a_server_error_is_reported_and_the_next_publish_resumes(desk, workspace):
    desk.generate(rows("ab"), limit=1)
    workspace.fail("POST", "jobs/create", 500)
    with pytest.raises(GuzzleError, match="it resumes"):
        desk.publish()
    assert {action for action, _ in actions(desk.publish())} == {"create"}
    assert (len(workspace.pipelines), len(workspace.jobs)) == (2, 2)


def test_stop_ends_a_publish_between_calls(desk, workspace):
    desk.generate(rows("ab"), limit=1)
    session = Session()
    workspace.after_call = lambda call: workspace.pipelines and session.stop.set()
    with pytest.raises(Stopped):
        desk.publish(session=session)
    assert (len(workspace.pipelines), LOCK in workspace.files) == (1, False)


def test_lost_state_is_rebuilt_from_tags(desk, workspace, published):
    ids = json.loads(workspace.files.pop(STATE))["ids"]
    assert desk.publish().changes == []
    assert json.loads(workspace.files[STATE])["ids"] == ids


def test_a_job_that_this_user_may_not_see_is_not_made_again(desk, workspace, published):
    del workspace.jobs[min(workspace.jobs)]
    answer = workspace.answer

    def forbid_the_missing(call, token):
        status, body = answer(call, token)
        return (403, {"error_code": "PERMISSION_DENIED", "message": "Not yours."}) if status == 400 else (status, body)

    workspace.answer = forbid_the_missing
    with pytest.raises(GuzzleError, match="PermissionDenied"):
        desk.publish()
    assert workspace.writes == []


def test_a_namesake_or_a_clone_of_a_job_is_left_alone(desk, workspace, published):
    ours = workspace.job("shop_01_g01_p01")
    others = {workspace.add_job(ours | {"tags": {}}), workspace.add_job(ours)}
    regenerate(desk, rows("abc", schedule="@daily"))
    del workspace.files[STATE]
    assert "left alone" in repr(desk.publish())
    assert {workspace.jobs[id_]["schedule"]["quartz_cron_expression"] for id_ in others} == {"0 */15 * * * ?"}


def test_another_deployment_s_lock_is_respected_until_forced(desk, workspace, published):
    holder = {"ID": "4f1c2a9e-0000-4000-8000-000000000000", "User": "ci@example.com", "AcquisitionTime": "2026-01-01"}
    workspace.files[LOCK] = json.dumps(holder).encode()
    regenerate(desk, rows("abcd"))
    before = deepcopy(workspace.pipelines)
    with pytest.raises(GuzzleError, match=r"ci@example.com has been deploying since 2026-01-01.*\n.*--force-lock"):
        desk.publish()
    assert (workspace.pipelines, json.loads(workspace.files[LOCK])) == (before, holder)
    assert len(desk.publish("--force-lock").changes) == 1


def test_a_live_publish_on_this_machine_keeps_its_lock(desk, workspace, monkeypatch):
    refusals = []

    def publish_again(executor):
        monkeypatch.setattr(PlanExecutor, "upload_files", upload_files)
        with pytest.raises(GuzzleError) as refusal:
            desk.publish()
        refusals.append(refusal)
        upload_files(executor)

    upload_files = PlanExecutor.upload_files
    monkeypatch.setattr(PlanExecutor, "upload_files", publish_again)
    desk.generate(rows("a"))
    desk.publish()
    refusals[0].match("has been deploying")


def test_development_mode(desk, workspace):
    desk.targets["dev"]["root_path"] = "/Shared/pipelines"
    desk.generate(rows("a"), connector="sql_server")
    with pytest.raises(ConfigError, match=r"would share. Use /Shared/pipelines/\$\{workspace.current_user.short_name"):
        desk.publish(target="dev")
    assert workspace.writes == []
    desk.targets["dev"]["root_path"] += "/${workspace.current_user.short_name}"
    desk.generate([row("a"), row("b", prefix="live", pause_status="UNPAUSED")], connector="sql_server")
    (warning,) = desk.publish(target="dev").to_json()["warnings"]
    assert "will read nothing" in warning and "[dev data_engineer] shop_01_g01" in warning
    gateway, job = (
        workspace.pipeline("[dev data_engineer] shop_01_g01"),
        workspace.job("[dev data_engineer] shop_01_g01_p01"),
    )
    assert (gateway["development"], gateway.get("continuous"), gateway["tags"]["dev"]) == (True, None, "data_engineer")
    assert (job["schedule"]["pause_status"], job["max_concurrent_runs"]) == ("PAUSED", 4)
    assert workspace.job("[dev data_engineer] live_01_g01_p01")["schedule"]["pause_status"] == "UNPAUSED"
    assert "/Workspace/Shared/pipelines/data_engineer/guzzle/state.json" in workspace.files
    assert desk.publish(target="dev").changes == []


def test_two_developers_keep_their_own_resources(desk, workspace):
    desk.targets["dev"]["catalogs"] = {"lake": "lake_${workspace.current_user.short_name}"}
    desk.generate(rows("a"))
    desk.publish(target="dev")
    assert f"/Workspace/Users/{USER}/.bundle/shop/dev/guzzle/state.json" in workspace.files
    workspace.user = "other@example.com"
    desk.publish(target="dev")
    assert {spec["catalog"] for spec in workspace.pipelines.values()} == {"lake_data_engineer", "lake_other"}


def test_another_target_s_tables_are_refused_until_it_has_its_own_catalog(desk, workspace, published):
    with pytest.raises(ConfigError, match=r"lake\.raw\.a \(by shop_01_g01_p01, of target prod of shop\)"):
        desk.publish("--yes", target="dev")
    assert workspace.writes == []
    desk.targets["dev"] |= {"catalogs": {"lake": "lake_dev"}, "connections": {"link": "test_link"}}
    regenerate(desk, rows("abc"))
    desk.publish(target="dev")
    gateway = workspace.pipeline("[dev data_engineer] shop_01_g01")["gateway_definition"]
    assert (gateway["connection_name"], gateway["gateway_storage_catalog"]) == ("test_link", "lake_dev")
    assert desk.publish().changes == []


def test_a_table_that_another_workspace_writes_is_refused(desk, workspace):
    workspace.tables |= {"lake.raw.x": None, "lake.raw.y": None, "lake.raw.a": "elsewhere"}
    desk.generate(rows("a"))
    with pytest.raises(ConfigError, match=r"lake\.raw\.a \(by pipeline elsewhere\)"):
        desk.publish()


def test_a_pipeline_is_never_adopted_by_name(desk, workspace):
    workspace.add_pipeline({"name": "shop_01_p01"})
    desk.generate(rows("a"))
    with pytest.raises(ConfigError, match="not ours: shop_01_p01"):
        desk.publish("--yes")


def test_variables_are_taken_strongest_first(desk, workspace, monkeypatch):
    def catalog(*words):
        (plan,) = desk.bundle("plan", desk.output, *words).plans
        return plan.bundle.resources["pipelines.pipeline_shop_01_p01"]["catalog"]

    desk.targets["dev"]["catalogs"] = {"lake": "of_target"}
    desk.generate(rows("a"))
    assert (catalog("--target", "prod"), catalog()) == ("lake", "of_target")
    (folder := desk.output / "shop/.databricks/bundle/dev").mkdir(parents=True)
    (folder / "variable-overrides.json").write_text('{"catalog_lake": "of_file"}')
    assert catalog() == "of_file"
    monkeypatch.setenv("BUNDLE_VAR_catalog_lake", "of_environment")
    assert (catalog(), catalog("catalog_lake=explicit")) == ("of_environment", "explicit")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("resources/pipelines.yml", "schema: raw", "schema: ${var.nope}", r"\$\{var.nope\} has no value"),
        ("resources/jobs.yml", "pipeline_shop_01_p01", "gone", "pipelines.gone, which is not defined"),
        (
            "resources/pipelines.yml",
            "schema: raw",
            "schema: ${resources.jobs.job_shop_01_p01.id}",
            "refer to each other",
        ),
        (
            "databricks.yml",
            "bundle:",
            "variables: {x: {default: '${var.x}'}}\nrun_as: {user_name: '${var.x}'}\nbundle:",
            "var.x -> var.x",
        ),
        (
            "resources/pipelines.yml",
            "source_table:",
            "source_tabel:",
            "would drop ingestion_definition.objects.table.source_tabel",
        ),
        ("resources/jobs.yml", "timezone_id: UTC", "pause_status: MAYBE", "would drop schedule.pause_status"),
        ("databricks.yml", "bundle:", "presets: {}\nbundle:", "does not deploy presets"),
        ("databricks.yml", "bundle:", "permissions: [{level: CAN_FLY, user_name: a}]\nbundle:", "CAN_FLY"),
        ("databricks.yml", "root_path:", "#", "needs a root_path"),
        ("resources/jobs.yml", "jobs:", "jobs: 5\nresources:", "appears twice"),
    ],
)
def test_a_wrong_bundle_is_refused_before_any_write(desk, workspace, file, old, new, message):
    desk.generate(rows("a"))
    path = desk.output / "shop" / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(GuzzleError, match=message):
        desk.publish()
    assert workspace.writes == []


@pytest.mark.parametrize("is_echoed", [False, True])
def test_run_as_reaches_pipelines_and_jobs(desk, workspace, is_echoed):
    workspace.echoes_run_as = is_echoed
    desk.targets["prod"] = {"workspace_host": workspace.host, "run_as": "loader@example.com"}
    desk.generate(rows("a"))
    desk.publish()
    identities = workspace.pipeline("shop_01_p01")["run_as"], workspace.job("shop_01_p01")["run_as"]
    assert identities == ({"user_name": "loader@example.com"},) * 2
    assert desk.publish().changes == []
    root = "~/.bundle/${bundle.name}/${bundle.target}"
    for identity in ("0a1b2c3d-0000-4000-8000-000000000000", None):
        desk.targets["prod"] |= {"run_as": identity, "root_path": root}
        desk.generate(rows("a"))
        assert [change["detail"] for change in desk.publish().changes] == ["run_as"] * 2
        assert workspace.job("shop_01_p01").get("run_as") == (identity and {"service_principal_name": identity})
        assert desk.publish().changes == []


def test_permissions_are_given_and_taken_and_those_from_the_workspace_stay(desk, workspace):
    def publish(*permissions):
        desk.targets["prod"]["permissions"] = list(permissions)
        desk.generate(rows("a"))
        return str(desk.publish())

    def levels():
        return {
            kind: {name: level for (_, name), level in grants.items()} for (kind, _), grants in workspace.grants.items()
        }

    ann, owner = {"level": "CAN_VIEW", "user_name": "ann@example.com"}, {"level": "CAN_MANAGE", "user_name": USER}
    assert "ops CAN_MANAGE_RUN" in publish({"level": "can_run", "group_name": "ops"}, ann, owner)
    assert levels() == {
        "jobs": {USER: "IS_OWNER", "ops": "CAN_MANAGE_RUN", "ann@example.com": "CAN_VIEW"},
        "pipelines": {USER: "IS_OWNER", "ops": "CAN_RUN", "ann@example.com": "CAN_VIEW"},
        "directories": {USER: "CAN_MANAGE", "ops": "CAN_RUN", "ann@example.com": "CAN_READ"},
    }
    workspace.calls.clear()
    desk.publish()
    assert workspace.writes == []
    workspace.grants_on("jobs", *workspace.jobs)["group_name", "auditors"] = "CAN_VIEW"
    assert "ops loses access" in publish()
    assert levels() == {
        "jobs": {USER: "IS_OWNER", "auditors": "CAN_VIEW"},
        "pipelines": {USER: "IS_OWNER"},
        "directories": {},
    }


def test_an_old_sdk_is_told_before_any_call(desk, workspace, monkeypatch):
    monkeypatch.setattr("guzzle_magic.bundles.publishing.client.sdk_version", "0.49.0")
    desk.generate(rows("a"))
    with pytest.raises(GuzzleError, match=r"needs databricks-sdk 0\.113 or later, and this is 0\.49\.0"):
        desk.publish()
    assert workspace.calls == []


def test_credentials_for_another_host_are_never_sent(desk, workspace, monkeypatch):
    desk.generate(rows("a"))
    elsewhere = workspace.host.replace("127.0.0.1", "localhost")
    monkeypatch.setenv("DATABRICKS_HOST", elsewhere)
    with pytest.raises(ConfigError, match="but the target is"):
        desk.publish()
    monkeypatch.delenv("DATABRICKS_HOST")
    monkeypatch.delenv("DATABRICKS_TOKEN")
    (desk.folder / "profiles").write_text(
        f"[DEFAULT]\nhost={elsewhere}\ntoken=x\n[ours]\nhost={workspace.host}/\ntoken={TOKEN}"
    )
    with pytest.raises(ConfigError, match="The profile 'DEFAULT' is for"):
        desk.publish("--profile", "DEFAULT")
    assert workspace.calls == []
    assert len(desk.publish().changes) == 2


def test_places_can_be_read_from_the_workspace(desk, workspace):
    desk.targets["dev"]["catalogs"] = {"lake": "lake_dev"}
    regenerate(desk, rows("bcd"))
    desk.publish(target="dev")
    desk.output = desk.folder / "fresh"
    regenerate(desk, rows("abcd"), "-o", "fresh", "--published", "dev")
    assert desk.layout() == {"shop_01_g01_p01": ["b", "c"], "shop_01_g01_p02": ["a", "d"]}
    assert actions(desk.publish(target="dev")) == [("update", "pipeline_shop_01_g01_p02")]
