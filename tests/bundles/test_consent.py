"""A publish does what its plan showed, and can be stopped."""

import threading

import pytest

from guzzle_magic.display.consent import ConsentNeeded
from guzzle_magic.errors import Stopped
from guzzle_magic.runtime.session import Session
from support.bundles import row, rows

pytestmark = pytest.mark.slow


def plan(desk):
    return desk.bundle("plan", desk.output, "--target", "prod").to_json()


def at_risk(planned):
    return sorted(table for change in planned["destructive"] for table in change["tables_at_risk"])


def test_a_plan_that_has_grown_is_refused_and_shown_afresh(desk, workspace):
    desk.generate(rows("abcd"))
    desk.publish()
    desk.generate(rows("abc"))
    shown = plan(desk)
    assert at_risk(shown) == ["lake.raw.d"]
    desk.generate(rows("a"))
    workspace.calls.clear()
    with pytest.raises(ConsentNeeded, match="plan has changed") as refusal:
        desk.publish(f"confirm={shown['fingerprint']}")
    assert workspace.writes == []
    assert all(f"lake.raw.{name}" in repr(refusal.value.result) for name in "bcd")
    desk.publish(f"confirm={refusal.value.result.fingerprint}")
    assert len(workspace.pipeline("shop_01_p01")["ingestion_definition"]["objects"]) == 1


def test_a_plans_fingerprint_does_not_cover_dropping_tables_or_another_target(desk, workspace):
    desk.generate(rows("ab"), limit=1)
    desk.publish()
    desk.generate(rows("a"), limit=1)
    confirm = f"confirm={plan(desk)['fingerprint']}"
    with pytest.raises(ConsentNeeded, match="plan has changed"):
        desk.publish(confirm, "--drop-tables")
    with pytest.raises(ConsentNeeded, match="plan has changed"):
        desk.bundle("publish", desk.output, "--target", "dev", confirm, "--upload-only")
    desk.publish(confirm)
    assert len(workspace.pipelines) == 1


def test_tables_that_our_own_deleted_pipeline_left_can_be_put_back(desk, workspace):
    desk.generate(rows("ab"), limit=1)
    desk.publish()
    workspace.run_pipelines()
    desk.generate(rows("a"), limit=1)
    desk.publish("--yes")
    desk.generate(rows("ab"), limit=1)
    assert "has left lake.raw.b behind" in repr(desk.publish())
    assert len(workspace.pipelines) == 2


def test_a_removed_project_shows_in_the_plan_until_it_is_gone_or_back(desk, workspace):
    projects = [row(name, project_name=name) for name in "abc"]
    desk.generate(projects)
    desk.publish()
    assert len(workspace.pipelines) == 3
    desk.generate(projects[:2])
    assert at_risk(plan(desk)) == ["lake.raw.c"]
    desk.generate(projects)
    assert plan(desk)["changes"] == []
    desk.generate(projects[:2])
    with pytest.raises(ConsentNeeded):
        desk.publish()
    desk.publish(f"confirm={plan(desk)['fingerprint']}")
    assert sorted(spec["name"] for spec in workspace.pipelines.values()) == ["a_01_p01", "b_01_p01"]
    assert len(plan(desk)["bundles"]) == 2


@pytest.mark.parametrize("hanging_path", ["/Me", "/api/2.0/pipelines"])
def test_stop_ends_the_wait_for_a_workspace_that_hangs(desk, workspace, hanging_path):
    session, released, answered = Session(), threading.Event(), []

    def hang(call):
        if call.path.endswith(hanging_path) and (call.method == "POST" or hanging_path == "/Me"):
            session.stop.set()
            answered.append(released.wait(60))

    desk.generate(rows("a"))
    workspace.after_call = hang
    with pytest.raises(Stopped):
        desk.publish(session=session)
    assert answered == []
    workspace.after_call = lambda call: None
    released.set()
    desk.publish()
    assert (len(workspace.pipelines), len(workspace.jobs)) == (1, 1)
