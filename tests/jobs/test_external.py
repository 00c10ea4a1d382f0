import json
import threading

import pytest

from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.errors import CommandFailed
from guzzle_magic.runtime.session import Session
from support.governance import external, output
from support.loopback import serving

SHELL = {"technology": "shell"}
AWKWARD = "a  b'c\"d $(touch x) `touch x`; * \\ $HOME"


@pytest.mark.parametrize(
    "script",
    [
        "printf %s ${v}",
        'printf %s "${v}"',
        "printf %s '${v}'",
        "# it's a comment\nprintf %s ${v}",
        "printf %s \"$(printf %s '${v}')\"",
        ': "it\'s"; printf %s "${v}"; : "it\'s"',
        "cat <<END >/dev/null\nit's\nEND\ncat <<END\n${v}\nEND\n: 'x'",
        'printf %s "$GIVEN"',
    ],
)
@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_value_reaches_a_script_as_data(home, script, shell):
    external(home, SHELL | {"shell": shell}, script=script, parameters={"GIVEN": "${v}"})
    assert output(home.run(v=AWKWARD)) == AWKWARD
    assert not (home.root / "x").exists()


def test_values_that_cannot_stay_data_are_refused(home):
    external(home, SHELL, script="echo $((${n} + 1))")
    assert output(home.run(n=2)) == "3"
    home.fails("square brackets", n="a[$(touch x)]")
    external(home, SHELL, script="cat <<'END'\n${n}\nEND")
    home.fails("quoted here-document", n=1)


def test_a_script_stops_at_its_first_failure_and_shows_no_secret(home, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2!")
    external(home, SHELL, script="echo no luck with ${env:KEY} >&2\nfalse\ntouch x")
    home.fails("status 1", "no luck with ***")
    assert not (home.root / "x").exists()


def test_a_script_is_ended_when_its_time_is_up(home):
    external(home, SHELL, script="sleep 600", timeout_seconds=0.1)
    home.fails("did not end within 0.1 s")


def test_a_preview_runs_nothing_and_a_shell_script_is_not_taken_for_sql(home):
    external(home, SHELL, script="truncate -s 0 x")
    assert "truncate" in output(home.guzzle.preview_job("job"))
    assert not (home.root / "x").exists()
    assert home.guzzle.command("validate", str(home.root / "conf/default/jobs/job.yml")).failure is None


@pytest.mark.slow
def test_a_notebook_gets_its_parameters_and_fails_the_job(home):
    import nbformat

    cells = [nbformat.v4.new_code_cell(code) for code in ("open('seen', 'w').write(v)", "raise KeyError('gone')")]
    kernel = {"name": "python3", "language": "python", "display_name": "Python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), home.root / "n.ipynb")
    external(home, SHELL, notebook="n.ipynb", parameters={"v": "${v}"})
    home.fails("KeyError: 'gone'", v=AWKWARD)
    assert (home.root / "seen").read_text() == AWKWARD
    assert len(list(home.root.glob("logs/job-*.ipynb"))) == 1


def test_a_rest_call_keeps_values_as_values(home):
    with serving(lambda request: (201, {"ok": True})) as (url, requests):
        endpoint = {
            "technology": "rest",
            "url": f"{url}/v1",
            "basic_authentication": {"username": "u", "password": "p"},
        }
        body = '{"text": "${v}", "n": ${n}}'
        external(home, endpoint, uri="items/${id}", http_method="POST", parameters={"q": "${v}"}, body=body)
        assert output(home.run(v=AWKWARD, id="../a?b", n=5)) == '201 Created\n{"ok": true}'
        home.fails("must be a number", v="", id="a", n='1, "admin": true')
    [request] = requests
    assert (request.path, request.query) == ("/v1/items/..%2Fa%3Fb", {"q": AWKWARD})
    assert (request.body, request.headers["Authorization"]) == ({"text": AWKWARD, "n": 5}, "Basic dTpw")


def test_any_other_status_fails_and_shows_no_secret(home, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret/+ key")
    with serving(lambda request: (503, {})) as (url, _):
        external(home, {"technology": "rest", "url": url}, uri="", parameters={"key": "${env:KEY}"})
        assert "s3cret" not in str(home.fails("503 Service Unavailable"))


def workspace(*states):
    remaining = list(states)

    def answer(request):
        action = request.path.partition("/jobs/")[2]
        if action == "runs/get":
            state = remaining.pop(0) if len(remaining) > 1 else remaining[0]
            return 200, {"run_id": 7, "run_page_url": "http://127.0.0.1/run/7", "state": state}
        known = {"list": {"jobs": [{"job_id": 42}]}, "run-now": {"run_id": 7}, "runs/submit": {"run_id": 7}}
        known["runs/cancel"] = {}
        return (200, known[action]) if action in known else (404, {"error_code": "NOT_FOUND", "message": "None."})

    return serving(answer)


def posted(requests):
    return {request.path.partition("/jobs/")[2]: request.body for request in requests if request.method == "POST"}


@pytest.mark.slow
def test_databricks_runs_are_followed_to_their_end_or_cancelled(home):
    running, ended = {"life_cycle_state": "RUNNING"}, {"life_cycle_state": "TERMINATED"}
    with workspace(running, ended | {"result_state": "SUCCESS"}) as (url, requests):
        endpoint = {"technology": "databricks", "host": url, "token": "dummy", "cluster_id": "c1"}
        external(home, endpoint, notebook="/Shared/n", parameters={"day": "${business_date[0..9]}"})
        assert home.run(business_date="2024-03-01").status == "SUCCESS"
    [task] = posted(requests)["runs/submit"]["tasks"]
    assert task["notebook_task"] == {"notebook_path": "/Shared/n", "base_parameters": {"day": "2024-03-01"}}
    with workspace(ended | {"result_state": "SUCCESS"}) as (url, requests):
        external(home, {"technology": "databricks", "host": url, "token": "dummy"}, notebook="/Shared/n")
        home.run()
    assert posted(requests)["runs/submit"]["tasks"][0]["disable_auto_optimization"] is True
    with workspace(ended | {"result_state": "FAILED", "state_message": "Out of memory."}) as (url, requests):
        external(home, endpoint | {"host": url}, job="nightly")
        home.fails("ended as FAILED. Out of memory.")
    assert posted(requests)["run-now"]["job_id"] == 42
    with workspace(running) as (url, requests):
        external(home, endpoint | {"host": url}, job="42", timeout_seconds=0.01)
        home.fails("did not end")
    assert json.dumps(posted(requests)["runs/cancel"]) == '{"run_id": 7}'


@pytest.mark.slow
def test_stop_ends_the_wait_for_a_workspace_that_hangs_and_names_the_run_left_there(home):
    session, released, answered = Session(home.root), threading.Event(), []

    def answer(request):
        if "/runs/" in request.path:
            session.stop.set()
            answered.append(released.wait(60))
        return 200, {"run_id": 7}

    with serving(answer) as (url, requests):
        external(home, {"technology": "databricks", "host": url, "token": "dummy"}, job="42")
        with pytest.raises(CommandFailed, match="ABORTED") as stop:
            call(session, Line.of(["run", "job", "job"]))
        assert answered == [] and "runs/cancel" in posted(requests)
        released.set()
    assert "did not confirm that run 7 is cancelled" in repr(stop.value.result)
