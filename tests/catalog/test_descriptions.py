"""How comments get on with builds, undo and other writers. `behaviour/test_comments.py` has both engines."""

import pytest

from guzzle_magic.engines.embedded.delta_target import DeltaTarget
from guzzle_magic.orchestration.build.steps import BuildStep


def model(home, text, operation="append", name="out", query="SELECT id FROM src"):
    target = f"{{operation: {operation}, properties: {{table: out}}}}"
    home.code(
        f"{name}.sql", f"/*---\ndescription: '{text}'\ncolumns: {{id: '{text}'}}\ntarget: {target}\n---*/\n{query}"
    )


@pytest.fixture(autouse=True)
def source(home):
    home.put("src", [{"id": 1}])


@pytest.mark.parametrize("operation", ["append", "overwrite"])
def test_a_build_sets_edited_comments_and_runs_nothing(home, operation, monkeypatch):
    model(home, "One", operation)
    home.code("log.sql", "/*---\ntarget: {operation: append}\n---*/\nSELECT id FROM out")
    home.guzzle.build()
    assert (home.comments(), home.version()) == ({"": "One", "id": "One"}, 1)
    for text in ("Two", ""):
        with monkeypatch.context() as patch:
            patch.setattr(BuildStep, "decide", None)  # An idle build needs no engine.
            versions = home.version(), home.version("log")
            assert (home.guzzle.build().ran, home.version(), home.version("log")) == ([], *versions)
        model(home, text, operation)
        home.guzzle.build(dry_run=True)
        assert home.version() == versions[0]
        edited = home.guzzle.build()
        assert (edited.ran, home.comments()) == ([], dict.fromkeys(["", "id"], text) if text else {})
        assert "full-refresh" not in repr(edited)
    assert home.rows() == home.rows(table="log") == [(1,)]


def test_two_jobs_and_a_person_do_not_take_turns_at_a_comment(home):
    model(home, "A", name="a")
    model(home, "B", name="b")
    home.guzzle.build(parallel=1)
    home.guzzle.sql("ALTER TABLE out ALTER COLUMN id COMMENT 'By hand'")
    before = home.version()
    home.guzzle.build()
    assert home.version() == before
    home.run("a")
    assert (home.comments(), home.version()) == ({"": "B", "id": "By hand"}, before + 1)


def test_comments_neither_block_an_undo_nor_count_as_the_last_change(home):
    model(home, "One")
    home.guzzle.build()
    home.put("src", [{"id": 2}])
    second = home.guzzle.build()
    model(home, "Two")
    home.guzzle.build()
    assert "inserted: 1" in repr(home.guzzle.command("diff", "out", "endpoint=lake")).replace("added", "inserted")
    home.guzzle.command("undo", str(second.run.job_instance_id), "--yes")
    assert (home.rows(), home.comments()[""]) == ([(1,)], "One")
    home.guzzle.build()
    assert (home.rows(), home.comments()[""]) == ([(1,), (2,)], "Two")


def test_a_crash_before_the_comments_doubles_no_row(home, monkeypatch):
    model(home, "One")
    with monkeypatch.context() as patch:
        patch.setattr(DeltaTarget, "set_comments", lambda *_: 1 / 0)
        with pytest.raises(Exception, match="division"):
            home.guzzle.build()
    home.guzzle.build()
    assert (home.rows(), home.comments()) == ([(1,)], {"": "One", "id": "One"})


def test_an_ingestion_with_no_new_file_updates_them_and_leaves_child_tables_alone(home):
    home.file("a.jsonl", '{"id": 1, "items": [1, 2]}\n')
    target = {"primary_key_columns": ["id"], "child_tables": ["items"]}
    for text in ("Key", "The key"):
        home.ingestion({"id": {"description": text}}, pattern="*.jsonl", target=target)
        home.run()
        home.run()
        assert (home.comments(), home.comments("out_items"), home.version("out_items")) == ({"id": text}, {}, 0)
    assert (home.version(), home.rows("id")) == (1, [(1,)])


def test_a_python_job_with_deletion_vectors_and_a_secret_in_its_description(home, monkeypatch):
    monkeypatch.setenv("PLANTED", "hunter2-hunter2")
    header = "description: Uses ${env:PLANTED}\ncolumns: {id: '${env:PLANTED}'}\nreads: [src]\n"
    header += "target: {operation: merge, primary_key_columns: [id], properties: {deletion_vectors: true}}"
    home.code("out.py", f'"""---\n{header}\n---"""\ndef run(context):\n    return context.table("src").to_pandas()')
    home.run("out")
    assert home.comments() == {"": "Uses ***", "id": "***"}
    assert not any(b"hunter2" in log.read_bytes() for log in home.path().glob("_delta_log/*"))


def test_a_description_that_delta_refuses_fails_no_load(home):
    model(home, "x" * 4001)
    result = home.run("out")
    assert (result.run.status, home.rows()) == ("SUCCESS", [(1,)])
    assert "4000 characters" in result.run.message
