"""Retention of table versions and run history. Time passes by making the files and the records older."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from guzzle_magic.loading import retention
from support.batches import contexts, failure, group


def pass_days(home, days):
    for path in (home.root / "data/lake").rglob("*"):
        os.utime(path, (0, path.stat().st_mtime - days * 86400))
    with closing(sqlite3.connect(home.root / ".guzzle/repository.db")) as database, database:
        earlier = f"strftime('%Y-%m-%d %H:%M:%f', {{}}, '-{days} days')"
        times = ", ".join(f"{name} = {earlier.format(name)}" for name in ("start_time", "end_time"))
        database.execute(f"UPDATE job_info SET {times}")


def day(days_ago):
    return f"{datetime.now(UTC) - timedelta(days_ago):%Y-%m-%d}"


def keep(home, **days):
    home.conf("guzzle", {"retention": days})


def cleanup(home, *words):
    return home.guzzle.command("cleanup", *words)


def readable_versions(home):
    def is_readable(version):
        try:
            return bool(DeltaTable(home.path(), version).scan().read_all())
        except Exception:
            return False

    return [version for version in range(home.version() + 1) if is_readable(version)]


def run_ids(home):
    with closing(sqlite3.connect(home.root / ".guzzle/repository.db")) as database:
        return [id_ for (id_,) in database.execute("SELECT job_instance_id FROM job_info ORDER BY 1")]


@pytest.fixture(params=["overwrite", "partitioned", "vectors"])
def runs(home, request):
    """Four runs, made 100, 80, 20 and 10 days ago. Each sets v in one of ten rows to its number."""
    sql = "SELECT id AS k, if(id = ${n}, id, 0) AS v, 'é =%' AS p FROM range(10)"
    options = {"partition_columns": ["p"]} if request.param == "partitioned" else {}
    if request.param == "vectors":
        options = {"primary_key_columns": ["k"], "properties": {"deletion_vectors": True}}
    home.processing("merge" if request.param == "vectors" else "overwrite", sql=sql, **options)
    ids = []
    for number, days in enumerate((20, 60, 10, 10), 1):
        ids.append(str(home.run(n=number).job_instance_id))
        pass_days(home, days)
    return ids


def test_nothing_is_deleted_unless_it_is_set(home, runs):
    result = cleanup(home)
    assert (result.old_runs, result.tables[0].table) == (3, "shop.out")
    assert result.tables[0].old_bytes > 0
    assert "retention.table_days is not set" in str(result)
    keep(home, table_days=7, history_days=7)
    assert "Would delete 3 runs" in str(cleanup(home, "--dry-run"))
    assert (readable_versions(home), len(run_ids(home))) == ([0, 1, 2, 3], 4)


def test_undo_reaches_as_far_as_is_said(home, runs):
    keep(home, table_days=30)
    assert f"`undo`, `replay` and `diff` reach the runs since {day(30)}." in str(cleanup(home))
    # With vectors, the first version's only file is still in use.
    assert readable_versions(home) == [0] * any(home.path().glob("*.bin")) + [1, 2, 3]
    assert cleanup(home).tables[0].old_bytes == 0
    home.guzzle.command("undo", *runs[2:], "--yes")
    assert sum(v for (v,) in home.rows("v")) == 2
    pass_days(home, 10)
    keep(home, table_days=7)
    assert cleanup(home).tables[0].old_bytes > 0
    assert {2, 3}.isdisjoint(readable_versions(home))
    assert sum(v for (v,) in home.rows("v")) == 2


def test_the_first_load_of_a_day_applies_the_setting_or_points_to_it(home, monkeypatch):
    home.processing("overwrite", sql="SELECT ${n} AS v")
    for number in range(4):
        home.run(n=number)
    pass_days(home, 10)
    monkeypatch.setattr(retention, "MUCH_BYTES", 1)
    assert home.run(n=4).message == ""
    monkeypatch.setattr(retention, "day_of", lambda load_id: datetime(2000, 1, 1).date())
    assert "To delete those, set retention.table_days" in home.run(n=5).message
    assert readable_versions(home) == [0, 1, 2, 3, 4, 5]
    keep(home, table_days=7)
    assert f"of old versions of shop.out. `undo` reaches back to {day(7)}." in home.run(n=6).message
    assert readable_versions(home) == [3, 4, 5, 6]


def test_other_files_in_a_tables_folder_stay(home):
    home.processing("overwrite", sql="SELECT 1 AS v")
    home.run()
    home.put("out/inner", [{"v": 1}])
    (home.path() / "notes.txt").write_text("Keep.")
    (home.path() / "left-by-a-crash.parquet").write_text("")
    pass_days(home, 10)
    keep(home, table_days=7)
    cleanup(home)
    assert [path.name for path in home.path().glob("[ln]*")] == ["notes.txt"]
    assert home.rows() == home.rows(table="out/inner") == [(1,)]


def test_too_short_a_period_is_refused(home):
    keep(home, table_days=1)
    with pytest.raises(GuzzleError, match="7"):
        cleanup(home)


def test_no_file_or_row_loads_twice_after_its_run_has_left_the_history(home):
    home.ingestion({"v": "int"})
    source = {"endpoint": "lake", "properties": {"table": "out"}, "incremental_load": "v"}
    home.job(
        "copy", {"job": "ingestion", "source": source, "target": {"endpoint": "lake", "properties": {"table": "b"}}}
    )
    home.code("journal.sql", "/*---\ntarget: {operation: append}\n---*/\nSELECT max(v) AS v FROM out")
    for number in (1, 2, 3):
        home.file(f"{number}.csv", f"v\n{number}\n")
        for name in ("job", "copy", "journal"):
            home.run(name)
    last = run_ids(home)[-3:]
    keep(home, table_days=7, history_days=7)
    pass_days(home, 10)
    first_today = int(home.run().job_instance_id)
    assert run_ids(home) == [*last, first_today]
    home.run("copy")
    assert home.rows() == home.rows(table="b") == home.rows(table="journal") == [(1,), (2,), (3,)]
    home.guzzle.sql("RESTORE TABLE journal TO VERSION AS OF 1")
    assert "no longer in the history" in str(failure(home.guzzle.build, "journal"))
    assert home.version("journal") == 3


def test_runs_that_are_still_needed_stay(home):
    home.ingestion({"v": "int"}, reject={"failure_threshold": 100})
    home.processing("append", name="first", sql="SELECT 1 AS v", properties={"table": "once"})
    home.processing("append", name="second", sql="SELECT * FROM late", properties={"table": "other"})
    group(home, "both", ["first", "second"])
    for number, text in enumerate(["x\n0", "1", "2"]):
        home.file(f"{number}.csv", f"v\n{text}\n")
        home.run()
    failure(home.guzzle.run_job_group, "both", business_date="2024-03-01")
    before = run_ids(home)
    pass_days(home, 10)
    keep(home, history_days=7)
    assert cleanup(home).old_runs == 1
    assert run_ids(home) == [before[0], *before[2:]]
    home.put("late", [{"v": 1}])
    home.guzzle.run_job_group("both", business_date="2024-03-01", **{"guzzle.job_group.resume": "true"})
    assert home.rows(table="once") == home.rows(table="other") == [(1,)]


def test_a_batch_whose_runs_are_gone_is_not_replayed(home):
    home.processing("append", sql="SELECT '${business_date[8..9]}' AS day")
    group(home, "a", ["job"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "a"}]})
    for number in (1, 2):
        home.guzzle.init_batch(business_date=f"2024-03-0{number}")
        home.guzzle.run_stage()
    pass_days(home, 10)
    keep(home, history_days=7)
    cleanup(home)
    with pytest.raises(GuzzleError, match="The runs of 2024-03-01 are no longer in the history"):
        home.guzzle.command("replay", "shop", "from=2024-03-01", "--yes")
    home.guzzle.command("replay", "shop", "from=2024-03-02", "--yes")
    assert home.rows() == [("01",), ("02",)]
