import os
import sqlite3

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from guzzle_magic import GuzzleError
from support.batches import contexts, failure, grid, group


def undo(home, *ids, yes=True):
    words = [getattr(run, "job_instance_id", run) for run in ids]
    return home.guzzle.command("undo", *map(str, words), *["--yes"] * yes)


def data_files(home):
    return {path: path.stat().st_mtime_ns for path in home.root.rglob("*.parquet")}


@pytest.fixture
def loaded(home):
    """Two loads, each with a reject."""
    home.ingestion({"id": "int"}, target={"properties": {"merge_schema": True}}, reject={})
    home.file("a.csv", "id\n1\nx\n")
    first = home.run()
    home.file("b.csv", "id,extra\n2,e\ny,e\n")
    return first, home.run()


def test_rows_columns_rejects_and_files_go_back_and_no_file_is_written(home, loaded):
    before = data_files(home)
    undo(home, loaded[1])
    assert (home.rows(), home.rows("id", table="out_rejects")) == ([(1,)], [("x",)])
    assert data_files(home) == before
    assert home.guzzle.command("runs", loaded[1].job_instance_id).status == "UNDONE"
    home.file("b.csv", "id\n3\n")
    home.run()
    assert home.rows() == [(1,), (3,)]


def test_without_yes_it_shows_the_plan_and_changes_nothing(home, loaded):
    version, plan = home.version(), undo(home, loaded[1], yes=False)
    assert plan.question and plan.status == "PLANNED" and "b.csv" in str(plan)
    assert plan.results["tables"][0] == {
        "table": "shop.out",
        "version": version,
        "change": "back to version 0",
        "rows": 2,
        "rows after": 1,
    }
    assert home.version() == version
    assert len(home.guzzle.command("runs").runs) == 2


def test_a_second_undo_leaves_later_work_alone(home, loaded):
    undo(home, loaded[1])
    home.run()
    again = undo(home, loaded[1], yes=False)
    assert again.question is None and "nothing to take back" in again.message


def test_later_runs_are_named_with_the_line_that_takes_them_too(home, loaded):
    first, second = (run.job_instance_id for run in loaded)
    message = str(failure(undo, home, first))
    assert f"shop.out: run {second}" in message and f"guzzle undo {first} {second}" in message
    assert home.rows("id") == [(1,), (2,)]
    undo(home, first, second)
    assert home.version() is None and home.version("out_rejects") is None
    assert len(list(home.path("_undone").iterdir())) == 2
    home.file("b.csv", "id\n2\n")
    assert home.run().inserted == 2


def test_a_write_by_anyone_else_is_named_but_compaction_is_no_obstacle(home, loaded):
    DeltaTable(home.path()).optimize.compact()
    assert undo(home, loaded[1], yes=False).question
    before = home.version()
    write_deltalake(home.path(), pa.table({"id": pa.array([9], pa.int32()), "extra": ["by hand"]}), mode="append")
    message = str(failure(undo, home, loaded[1]))
    assert f"version {before + 1} (WRITE" in message and f"RESTORE TABLE out TO VERSION AS OF {before}" in message
    home.guzzle.sql(f"RESTORE TABLE out TO VERSION AS OF {before}")
    undo(home, loaded[1])
    assert home.rows() == [(1,)]


def test_a_vacuumed_version_is_noticed_before_any_table_changes(home):
    home.ingestion({"id": "int"}, pattern="a.csv", target={"operation": "overwrite"}, reject={})
    for text in ("id\n1\nx\n", "id\n2\ny\n"):
        home.file("a.csv", text)
        run = home.run()
    DeltaTable(home.path()).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "Version 0 can no longer be read" in str(failure(undo, home, run))
    assert home.rows("id", table="out_rejects") == [("x",), ("y",)]
    assert home.guzzle.command("runs", run.job_instance_id).status == "WARNING"


def test_tables_that_pre_and_post_sql_wrote_go_back_too(home):
    home.put("src", [{"id": 1}])
    home.put("out", [{"id": 0}])
    home.put("log", [{"id": 5}])
    post = ["INSERT INTO log VALUES (6); UPDATE shop.log SET id = id + 1", "CREATE TABLE made AS SELECT 1 AS id"]
    home.processing("append", properties={"pre_sql": ["DELETE FROM out -- FROM src"], "post_sql": post})
    assert undo(home, home.run()).status == "SUCCESS"
    assert (home.rows(), home.rows(table="log"), home.version("made")) == ([(0,)], [(5,)], None)


def test_a_failed_run_is_undone_as_far_as_it_came_and_a_drop_is_reported(home):
    home.put("src", [{"id": 1}])
    home.put("out", [{"id": 0}])
    home.put("gone", [{"id": 0}])
    home.processing("append", properties={"post_sql": ["DROP TABLE gone", "SELECT raise_error('no')"]})
    result = undo(home, failure(home.run).result)
    assert home.rows() == [(0,)]
    assert result.status == "WARNING" and "the dropping of gone" in result.message


def test_a_watermark_goes_back_even_where_its_load_changed_no_row(home):
    source = {"endpoint": "lake", "properties": {"table": "src"}, "incremental_load": "at"}
    target = {"endpoint": "lake", "operation": "merge", "primary_key_columns": ["id"], "merge_columns": ["v"]}
    home.job("job", {"job": "ingestion", "source": source, "target": target | {"properties": {"table": "out"}}})

    def watermark_after(at, v):
        home.put("src", [{"id": 1, "v": v, "at": at}])
        return home.run()

    def watermark():
        return home.guzzle.command("state", "show", "job").watermarks[0]["value"]

    watermark_after(1, "a")
    changing, idle = watermark_after(2, "b"), watermark_after(3, "b")
    assert (home.version(), watermark()) == (1, "3")
    assert idle.job_instance_id in str(failure(undo, home, changing))
    undo(home, idle)
    assert watermark() == "2"
    undo(home, changing)
    assert (watermark(), home.rows("v")) == ("1", [("a",)])


def test_housekeeping_is_undone_in_both_tables(home):
    rows = [{"day": pa.scalar(day, pa.date32()).as_py()} for day in (100, 200)]
    home.put("out", rows)
    section = {"endpoint": "lake", "properties": {"table": "out", "secondary_table": "old"}, "operation": "move"}
    section |= {"housekeeping_column": "day", "reference_point": "max_value", "retention_strategies": ["1d"]}
    home.job("job", {"job": "housekeeping", "housekeeping": section})
    run = home.run()
    assert len(home.rows()) == 1
    undo(home, run)
    assert (len(home.rows()), home.version("old")) == (2, None)


def test_moved_files_come_back_unless_a_new_one_has_their_name(home):
    home.ingestion({"id": "int"}, properties={"processed_file_path": "done"})
    home.file("a.csv", "id\n1\n")
    home.file("b_2.csv", "id\n2\n")
    run = home.run()
    home.file("a.csv", "id\n3\n")
    undo(home, run)
    assert sorted(os.listdir(home.root / "data/inbox")) == ["a.csv", "b_2.csv", "done"]
    home.run()
    assert home.rows() == [(2,), (3,)]


def test_a_database_keeps_its_rows_so_its_rejects_and_loaded_files_stay(home):
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": f"sqlite:///{home.root}/db.sqlite"})
    home.ingestion({"id": "int"}, target={"endpoint": "db"}, reject={"endpoint": "lake"})
    home.file("a.csv", "id\n1\nx\n")
    result = undo(home, home.run())
    assert "Not reversed: out at the database db" in result.message
    assert home.rows("id", table="out_rejects") == [("x",)]
    home.run()
    with sqlite3.connect(home.root / "db.sqlite") as database:
        assert database.execute("SELECT * FROM out").fetchall() == [(1,)]


def test_a_loaded_file_that_is_gone_is_reported(home, loaded):
    (home.root / "data/inbox/b.csv").unlink()
    assert "deleting of data/inbox/b.csv" in undo(home, loaded[1], yes=False).message


def test_written_files_are_reported(home):
    home.put("src", [{"id": 1}])
    target = {"endpoint": "inbox", "properties": {"path": "out.csv"}}
    home.job(
        "job", {"job": "ingestion", "source": {"endpoint": "lake", "properties": {"table": "src"}}, "target": target}
    )
    assert "the files written to data/inbox/out.csv" in undo(home, home.run()).message


def test_an_undone_batch_runs_again_even_when_resumed(home):
    home.ingestion({"id": "int"}, pattern="${business_date[8..9]}.csv")
    home.processing("append", name="copy", sql="SELECT sum(id) AS id FROM out", properties={"table": "sums"})
    group(home, "a", ["job"])
    group(home, "b", ["copy"])
    stages = [{"name": "STG", "job_groups": "a"}, {"name": "FND", "job_groups": "b"}]
    contexts(home, {"context": {"system": "s"}, "stages": stages, "stage_pairs": "STG,FND"})
    home.file("01.csv", "id\n1\n")
    home.file("02.csv", "id\n200\n")
    first, second = home.guzzle.init_batch(start_date="2024-03-01", increments=2).batches
    home.guzzle.run_stage()
    assert "replay" in str(failure(undo, home, first.batch_id))
    job = home.guzzle.command("runs", "name=job").runs[0]
    assert "What FND made of these rows stays" in str(undo(home, job, yes=False))
    undo(home, second.batch_id)
    assert grid(home) == [(1, "SUCCESS", "SUCCESS", "SUCCESS"), (2, "OPEN", "OPEN", "OPEN")]
    home.file("02.csv", "id\n2\n")
    home.guzzle.run_stage(**{"guzzle.stage.resume": "y"})
    assert home.rows(table="sums") == [(1,), (3,)]


def test_wrong_ids_and_a_moved_endpoint_are_refused(home, loaded):
    with pytest.raises(GuzzleError, match="no run or batch 7"):
        undo(home, 7)
    home.conf("instance/physical-endpoints/lake", {"technology": "delta", "path": "elsewhere", "database": "shop"})
    assert "now leads to elsewhere/shop/out" in str(failure(undo, home, loaded[1]))


@pytest.mark.slow
def test_a_script_that_forgets_yes_fails(home, loaded):
    shown = home.cli("undo", loaded[1].job_instance_id)
    assert shown.returncode == 2 and "back to version 0" in shown.stdout
    assert home.cli("undo", loaded[1].job_instance_id, "--yes").returncode == 0
    assert home.rows() == [(1,)]
