import hashlib

import pytest

from support.batches import failure
from support.server import new_token

GOOD = "id,amount\n1,10\n2,20\n"


@pytest.fixture
def home(home, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_USER", "ana")
    properties = {"processed_file_path": "done", "control_file": "ctl"}
    home.ingestion({"id": "int", "amount": "int"}, pattern="budget_*.csv", properties=properties)
    home.conf("uploads/budget", {"job": "job", "max_megabytes": 1})
    home.conf("uploads/approved", {"job": "job", "approval": True})
    return home


def add(home, text, *words, name="my [1].csv", template="budget"):
    (path := home.root.parent / name).write_text(text)
    return home.guzzle.command("upload", "add", template, str(path), *words)


def step(home, verb, upload, *words):
    return home.guzzle.command("upload", verb, upload.upload_id, *words)


def test_a_file_is_previewed_and_then_loaded_once_and_alone(home):
    home.file("budget_1.csv", "id,amount\n9,90\n")
    upload = add(home, GOOD)
    told = upload.to_json()
    assert (told["status"], told["preview"]["inserted"], home.version()) == ("READY", 2, None)
    assert told["preview"]["tables"][0]["rows"] == [[1, 10], [2, 20]]
    (home.root.parent / "my [1].csv").write_text("changed since")
    run = step(home, "load", upload)
    assert home.rows() == [(1, 10), (2, 20)] and (home.root / "data/inbox/budget_1.csv").exists()
    assert "is LOADED" in str(failure(step, home, "load", upload))
    assert "already LOADED" in str(failure(step, home, "reject", upload))
    (audit,) = home.guzzle.command("uploads").to_json()
    assert (audit["uploaded_by"], audit["loaded_by"], audit["job_instance_id"]) == ("ana", "ana", run.job_instance_id)
    assert audit["sha256"] == hashlib.sha256(GOOD.encode()).hexdigest()


def test_a_bad_file_is_refused_with_its_reason_and_not_kept(home):
    error = failure(add, home, "id,amount\n1,ten\n")
    assert "my [1].csv" in str(error) and "ten" in str(error)
    assert "is REFUSED" in str(failure(step, home, "load", error.result))
    assert "larger than 1 MB" in str(failure(add, home, GOOD * 100_000))
    assert "cannot be the file's name" in str(failure(add, home, GOOD, "file_name=../x.csv"))
    assert not list((home.root / ".guzzle/uploads").rglob("*.csv"))


@pytest.mark.slow
def test_the_same_rows_or_a_new_version_are_not_doubled_unasked(home):
    step(home, "load", add(home, GOOD))
    assert "already uploaded these very bytes" in str(failure(add, home, GOOD, name="copy.csv"))
    assert "has the same name. Does this file add to it, or replace it?" in str(failure(add, home, f"{GOOD}3,30\n"))
    home.ingestion({"id": "int", "amount": "int"}, source={"on_changed_file": "replace"})
    step(home, "load", add(home, f"{GOOD}3,30\n"))
    assert home.rows("id") == [(1,), (2,), (3,)]
    step(home, "load", add(home, GOOD, "--again", name="copy.csv"))
    assert home.rows("id") == [(1,), (1,), (2,), (2,), (3,)]


@pytest.mark.parametrize("name", ["my [1].csv", "corrected.csv"])
def test_a_corrected_file_is_asked_about_and_replaces_its_upload(home, name):
    def budget(*amounts):
        return "id,amount\n" + "".join(f"{number},{amount}\n" for number, amount in enumerate(amounts))

    home.ingestion({"id": "int", "amount": "int"}, reject={})
    step(home, "load", add(home, budget(1), name="other.csv"))
    step(home, "load", first := add(home, budget(*[1] * 7, *"xyz")))
    asked = str(failure(add, home, budget(*[1] * 10), name=name))
    assert "had 3 rows rejected. Does this file add to it" in asked and f"replaces={first.upload_id}" in asked
    second = add(home, budget(*[1] * 10), f"replaces={first.upload_id}", name=name)
    assert (second.to_json()["preview"]["inserted"], second.to_json()["preview"]["deleted"]) == (10, 7)
    step(home, "load", second)
    assert home.rows("id") == [(0,), *((number,) for number in range(10))]
    assert "No open reject" in repr(home.guzzle.command("rejects", "retry", "job", "--yes"))
    step(home, "load", add(home, budget(2, 2), f"replaces={second.upload_id}", name="third.csv"))
    step(home, "load", add(home, budget(3), "--adds", name="third.csv"))
    assert home.rows("id", "amount") == [(0, 1), (0, 2), (0, 3), (1, 2)]


def test_approval_is_someone_elses_and_holds_for_those_bytes(home, monkeypatch):
    upload = add(home, GOOD, template="approved")
    assert "not approved yet" in str(failure(step, home, "load", upload))
    assert "someone else" in str(failure(step, home, "approve", upload))
    monkeypatch.setenv("JUPYTERHUB_USER", "ben")
    assert "Approved by ben" in str(step(home, "approve", upload, "note=Matches the plan"))
    (kept,) = (home.root / ".guzzle/uploads").rglob("*.csv")
    kept.write_text("id,amount\n1,999\n")
    assert "not the one that was checked" in str(failure(step, home, "load", upload))
    assert step(home, "reject", upload).to_json()["status"] == "REJECTED" and home.version() is None


@pytest.mark.slow
def test_over_rest(home, api):
    def put(path, content):
        return api.send("PUT", f"/api/uploads/{path}", content=content)

    home.ingestion({"id": "int", "amount": "int", "by": {"transform_sql": "'${team} ${fixed}'"}})
    home.conf("uploads/approved", {"job": "job", "approval": True, "parameters": {"fixed": "kept"}})
    api.tokens["other"] = new_token(home, "other", "operator")
    assert put("budget/a.csv", GOOD * 100_000).status_code == 413
    assert put("budget/a.csv", iter([GOOD.encode() * 30_000] * 2)).status_code == 413
    assert put("approved/a.csv?team=x", "id,amount\n1,ten\n").json()["result"]["status"] == "REFUSED"
    assert put("approved/..%5Ca.csv", GOOD).status_code == 400

    large = GOOD + "\n" * 1_100_000  # More than any other call may hold.
    upload = {"id": put("approved/a.csv?team=x&fixed=changed&file=/x", large).json()["upload_id"]}
    assert api.command("upload load", **upload).status_code == 400
    assert [api.command(f"upload {verb}", "other", **upload).status_code for verb in ("show", "reject")] == [403, 403]
    assert api.command("upload approve", "contributor", **upload).json()["status"] == "READY"
    first, second = api.command("upload load", **upload), api.command("upload load", **upload)
    assert api.command("upload show", **upload).json()["status"] == "QUEUED"
    assert [api.outcome(run)["status"] for run in (first, second)] == ["SUCCESS", "FAILED"]
    audit = api.command("uploads", "reader").json()[0]
    assert (audit["status"], audit["uploaded_by"], audit["reviewed_by"]) == ("LOADED", "operator", "contributor")
    assert home.rows() == [(1, 10, "x kept"), (2, 20, "x kept")]


def test_a_template_must_name_a_job_that_reads_files(home):
    home.processing("append", name="sql")
    home.conf("uploads/budget", {"job": "sql"})
    assert "budget.yml:1: job: 'sql' is not an ingestion job" in str(failure(home.guzzle.command, "validate"))


@pytest.mark.slow
def test_every_query_parameter_is_the_jobs_and_tells_uploads_apart(home, api):
    for query in ("mode=plan", "mode=actual", "mode=actual&environmental=y"):
        reply = api.send("PUT", f"/api/uploads/budget/a.csv?{query}", content=GOOD)
        assert reply.status_code == 200, reply.text
    assert reply.json()["parameters"] == {"mode": "actual", "environmental": "y"}
