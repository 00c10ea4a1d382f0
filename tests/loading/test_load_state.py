"""Nothing is lost or doubled: through crashes, restores, environments and other writers."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from guzzle_magic import Guzzle, GuzzleError
from guzzle_magic.engines.embedded.data_files import DataFiles
from guzzle_magic.orchestration.job_runner import run_job
from guzzle_magic.runtime.session import Session
from support.batches import group
from support.home import framework

CRASH = """
import os, sys
from guzzle_magic import Guzzle
from guzzle_magic.engines.embedded.data_files import DataFiles
from guzzle_magic.loading.ledger import Ledger
moments = {"before": (Ledger, "record_intent"), "after": (Ledger, "confirm"), "rejects": (DataFiles, "__exit__")}
owner, step = moments[sys.argv[2]]
original = getattr(owner, step)
def die(*arguments):
    if step != "confirm":
        original(*arguments)
    os._exit(9)
setattr(owner, step, die)
Guzzle(sys.argv[1]).run_job("job")
"""


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["before", "rejects", "after"])
@pytest.mark.parametrize("is_first_load", [True, False])
def test_a_crash_around_the_commit(home, moment, is_first_load):
    home.ingestion({"id": "int"}, reject={})
    home.file("a.csv", "id\n1\n")
    if not is_first_load:
        home.run()
    home.file("b.csv", "id\n2\nx\n")
    assert subprocess.run([sys.executable, "-c", CRASH, home.root, moment]).returncode == 9

    assert home.guzzle.command("runs").to_json()[0]["status"] == "ABORTED"
    home.run()
    assert home.rows() == [(1,), (2,)]
    assert home.rows("id", table="out_rejects") == [("x",)]


def load_two_files(home):
    home.ingestion()
    for name in "ab":
        home.file(f"{name}.csv", f"id\n{name}\n")
        home.run()


def test_a_recreated_table_gets_its_files_again(home):
    load_two_files(home)
    shutil.rmtree(home.path())
    assert home.run().inserted == 2


def test_a_restored_table_takes_its_state_back(home):
    load_two_files(home)
    DeltaTable(home.path()).restore(0)
    assert home.guzzle.preview_job("job").inserted == 1
    DeltaTable(home.path()).restore(1)
    assert home.run().inserted == 0
    DeltaTable(home.path()).restore(0)
    assert home.run().inserted == 1
    assert home.run().inserted == 0
    assert home.rows() == [("a",), ("b",)]


def test_a_table_put_back_from_a_copy_takes_its_state_back(home, tmp_path):
    home.ingestion()
    home.file("a.csv", "id\na\n")
    home.run()
    shutil.copytree(home.path(), tmp_path / "backup")
    home.file("b.csv", "id\nb\n")
    home.run()
    shutil.rmtree(home.path())
    shutil.copytree(tmp_path / "backup", home.path())
    home.run()
    assert home.rows() == [("a",), ("b",)]


def test_a_moved_home_remembers_its_files(home, tmp_path):
    load_two_files(home)
    assert Guzzle(home.root.rename(tmp_path / "moved")).run_job("job").inserted == 0


def test_dev_never_advances_prod(home):
    home.conf("default/logical-endpoints/lake", {"technology": "delta"})
    for name in ("dev", "prod"):
        home.conf(f"instance/physical-endpoints/{name}", {"technology": "delta", "path": f"data/{name}"})
        home.conf(
            f"instance/environments/{name}-endpoints", {"endpoint_mapping": {"lake": {"physical_endpoint": name}}}
        )
    home.ingestion()
    home.file("a.csv", "id\n1\n")
    assert [home.run(environment=name).inserted for name in ("dev", "prod", "dev")] == [1, 1, 0]


def test_load_type_f_and_on_changed_file_append_load_again(home):
    home.ingestion(source={"on_changed_file": "append"})
    home.file("a.csv", "id\n1\n")
    home.run()
    home.run(yes=True, **{"guzzle.ingestion.load_type": "F"})
    home.file("a.csv", "id\n2\n")
    home.run()
    assert home.rows() == [("1",), ("1",), ("2",)]


def test_a_resent_day_fails_by_default(home):
    home.ingestion()
    home.file("daily.csv", "id\n1\n")
    home.run(business_date="2024-03-01")
    home.file("daily.csv", "id\n2\n")
    home.fails("on_changed_file", business_date="2024-03-01")


def test_parallel_runs_of_one_job_load_a_file_once(home):
    home.ingestion()
    home.file("a.csv", "id\n1\n")
    with ThreadPoolExecutor(4) as pool:
        assert sorted(run.inserted for run in pool.map(lambda _: home.run(), range(4))) == [0, 0, 0, 1]


@pytest.mark.parametrize("table_exists", [True, False])
def test_a_change_set_is_recomputed_after_an_outside_write(home, monkeypatch, table_exists):
    home.put("src", [{"k": 1, "v": "ours"}])
    if table_exists:
        home.put("out", [{"k": 2, "v": "old"}])
    home.processing("merge", primary_key_columns=["k"])
    move_in = DataFiles.move_in

    def after_an_outside_write(files):
        monkeypatch.undo()
        write_deltalake(home.path(), home.arrow("src").set_column(1, "v", [["theirs"]]), mode="append")
        return move_in(files)

    monkeypatch.setattr(DataFiles, "move_in", after_an_outside_write)
    run = home.run()
    assert (run.inserted, run.updated) == (0, 1)
    assert home.rows()[0] == (1, "ours")
    assert len(home.rows()) == 1 + table_exists


def test_a_file_that_changes_while_it_is_read_is_not_loaded(home, monkeypatch):
    home.ingestion()
    home.file("a.csv", "id\n1\n")
    write = DataFiles.write
    monkeypatch.setattr(DataFiles, "write", lambda *a: (write(*a), home.file("a.csv", "id\n1\n2\n"))[0])
    home.fails("a.csv", "changed")


def test_unchanged_rows_are_not_rewritten(home):
    home.put("src", [{"k": 1, "v": None}, {"k": 2, "v": "a"}])
    home.processing("merge", primary_key_columns=["k"])
    home.run()
    assert home.run().updated == 0
    assert home.version() == 0


def test_absent_keys_are_not_marked_while_some_rows_are_rejected(home):
    flag = [{"name": "flag", "framework_column": "w_current_record_flag"}]
    home.ingestion(
        {"k": "int", "v": "int"},
        target={"operation": "merge", "primary_key_columns": "k", "additional_columns": flag},
        reject={},
    )
    home.file("a.csv", "k,v\n1,1\n2,2\n")
    home.run()
    home.file("a.csv", "k,v\n1,1\n2,oops\n")
    assert "No absent key" in home.run().message
    assert home.rows("flag") == [("Y",), ("Y",)]


@pytest.mark.slow
def test_small_files_are_compacted_and_old_versions_kept(home):
    home.ingestion({"id": "int"})
    for number in range(40):
        home.file(f"{number}.csv", f"id\n{number}\n")
        home.run()
    assert len(DeltaTable(home.path()).file_uris()) < 10
    assert len(list(home.path().glob("_delta_log/*.checkpoint.parquet"))) == 2
    assert home.rows() == [(number,) for number in range(40)]
    assert home.guzzle.sql("SELECT id FROM out VERSION AS OF 0").to_json() == [{"id": 0}]


def test_a_failed_post_sql_says_that_the_rows_landed_and_runs_again(home):
    home.ingestion(target={"properties": {"post_sql": "INSERT INTO log SELECT count(*) FROM out"}})
    home.file("a.csv", "id\n1\n")
    with pytest.raises(GuzzleError, match=r"rows were committed, but a later step failed.*no table shop.log"):
        home.run()
    home.put("log", [{"n": 0}])
    home.run()
    assert home.rows(table="log") == [(0,), (1,)]


def test_a_day_without_a_file(home):
    home.ingestion()
    home.fails("No file matches '*.csv'", "on_missing")
    home.ingestion(source={"on_missing": "skip"}, target={"operation": "overwrite"})
    assert "nothing was loaded" in home.run().message
    home.ingestion(source={"on_missing": "wait", "wait_minutes": 0})
    home.fails("after waiting")


@pytest.mark.slow
def test_waiting_for_a_file_ends_when_it_comes(home):
    home.ingestion(source={"on_missing": "wait", "wait_minutes": 2})

    def deliver(event):
        if "waiting" in getattr(event, "activity", "") and not (home.root / "data/inbox/a.csv").exists():
            home.file("a.csv", "id\n1\n")

    assert Guzzle(home.root, listener=deliver).run_job("job").inserted == 1


def test_a_stop_cancels_the_query_and_commits_nothing(home):
    home.put("src", pa.table({"n": range(100_000)}))
    home.processing("append", sql="SELECT count(*) AS n FROM src a, src b, src c WHERE sin(a.n + b.n + c.n) > 0")
    session = Session(home.root)
    threading.Timer(0.5, session.stop.set).start()
    assert run_job(session, "job", {}).status == "ABORTED"
    assert not home.path().exists()


def test_an_empty_partition_value_in_a_key_is_not_inserted_again(home):
    home.put("src", [{"area": "", "note": "x" * 100, "id": 1}])
    home.processing("merge", primary_key_columns=["area", "id"], partition_columns=["area", "note"])
    assert [home.run().inserted for _ in range(2)] == [1, 0]


def test_a_loaded_file_that_was_moved_is_not_loaded_again(home):
    home.ingestion({"id": "int"})
    home.file("a.csv", "id\n1\n")
    home.run()
    (home.root / "data/inbox").rename(home.root / "data/landing")
    home.conf("instance/physical-endpoints/inbox", {"technology": "file", "path": "data/landing"})
    assert "a.csv has the same bytes as data/inbox/a.csv" in home.run().message
    home.guzzle.command("state", "mark-loaded", "job")
    assert (home.run().inserted, home.rows()) == (0, [(1,)])


@pytest.mark.parametrize("is_first_deleted", [True, False])
def test_files_of_one_size_and_time_are_not_taken_for_moved(home, is_first_deleted):
    home.ingestion({"id": "int"})
    os.utime(first := home.file("a.csv", "id\n1\n"), (1e9, 1e9))
    home.run()
    if is_first_deleted:
        first.unlink()
    os.utime(home.file("b.csv", "id\n2\n"), (1e9, 1e9))
    assert home.run().inserted == 1


@pytest.mark.parametrize(("order", "left"), [(["empty", "job"], 2), (["job", "empty"], 0)])
def test_a_group_that_empties_a_table_first_loads_its_files_again(home, order, left):
    home.ingestion({"id": "int"})
    home.file("a.csv", "id\n1\n")
    home.run()
    home.job(
        "empty", {"job": "external", "config": {"endpoint": "lake", "properties": {"script": "TRUNCATE TABLE out"}}}
    )
    group(home, "g", order)
    home.guzzle.run_job_group("g")
    home.file("b.csv", "id\n2\n")
    loaded = {child["label"]: child["inserted"] for child in home.guzzle.run_job_group("g").children}["job"]
    assert (loaded, len(home.rows())) == (left or 1, left)


def test_each_parameter_value_keeps_its_own_rejects_on_one_date(home):
    home.put("src", [{"region": region, "n": n} for region in "ab" for n in ("1", f"bad {region}")])
    source = {
        "endpoint": "lake",
        "properties": {"table": "src", "filter": "region = '${region}' AND ${job_instance_id} > 0"},
    }
    merge = {"operation": "merge", "primary_key_columns": "region", "incremental": True}
    home.ingestion({"n": "int"}, source=source, target=merge, reject={})
    for attempt, region in enumerate("aba"):
        home.run(region=region, business_date="2024-03-01", unused=attempt)
    assert home.rows("n", table="out_rejects") == [("bad a",), ("bad b",)]


def test_pre_sql_that_only_deletes_waits_for_the_checks(home):
    home.put("out", [{"kind": "a"}])
    script = {"pre_sql": "DELETE FROM out WHERE kind <> 'drop'"}
    home.processing("append", sql="SELECT 'b' AS kind, 1 AS surplus", properties=script)
    home.fails("surplus")


@pytest.mark.parametrize("target", [{"operation": "overwrite"}, {"operation": "merge", "primary_key_columns": "id"}])
def test_json_without_records_empties_a_table_only_where_that_is_allowed(home, target):
    target = target | {"additional_columns": framework(live="w_current_record_flag")}
    home.ingestion(pattern="a.json", target=target)
    home.file("a.json", '[{"id": 1}]')
    home.run()
    home.file("a.json", "[]")
    home.fails("no records", "allow_empty_source")
    home.ingestion(pattern="a.json", target=target | {"allow_empty_source": True})
    assert home.run().deleted == 1
    assert (1, "Y") not in home.rows()


def test_a_merge_of_several_files_says_why_it_meets_a_key_twice(home):
    home.ingestion(target={"operation": "merge", "primary_key_columns": "id", "incremental": True})
    for name in ("a.csv", "b.csv"):
        home.file(name, f"id,name\n1,{name}\n")
    home.fails("duplicate key", "all 2 files", "processed_file_path")


def test_a_transform_that_fails_on_a_value_is_named(home):
    home.ingestion({"id": {"transform_sql": "upper(@)"}, "day": {"transform_sql": "to_date(@, 'dd/MM/yyyy')"}})
    home.file("a.csv", "id,day\n1,31/02/2024\n")
    home.fails("The transform_sql of 'day'", "31/02/2024", "data_type")


def test_a_declared_type_that_the_table_lacks_is_pointed_out(home):
    home.put("out", [], {"id": pa.string()})
    home.ingestion({"id": "int"})
    home.file("a.csv", "id\n1\n")
    assert "the table keeps it as text" in home.run().message
