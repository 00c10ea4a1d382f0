"""A run that has nothing to do costs next to nothing, and one that has something to do is never taken for idle."""

import sqlite3
from contextlib import closing
from datetime import date

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from guzzle_magic.ingest import file_tracking
from guzzle_magic.jobs.ingestion import run as ingestion_run
from guzzle_magic.jobs.ingestion.source_load import RowValidator
from support.home import counts, framework

DAY = date(2026, 3, 1)
MERGE = {"operation": "merge", "primary_key_columns": ["k"]}


def repository_bytes(home):
    with closing(sqlite3.connect(home.root / ".guzzle/repository.db")) as database:
        return database.execute("SELECT sum(pgsize - unused) FROM dbstat").fetchone()[0]


def watermarked(home, target=(), **sections):
    source = {"endpoint": "lake", "properties": {"table": "src"}, "incremental_load": "day"}
    target = {"endpoint": "lake", "properties": {"table": "out"}, **dict(target)}
    home.job("job", {"job": "ingestion", "source": source, "target": target, **sections})


def gain(home, keys, **columns):
    rows = pa.table({"k": pa.array(keys, pa.int64()), "day": pa.array([DAY] * len(keys), pa.date32()), **columns})
    write_deltalake(home.path("src"), rows, mode="append", schema_mode="merge")


@pytest.mark.parametrize("target", [{}, MERGE])
def test_an_idle_watermark_run_makes_no_commit_and_keeps_a_late_row(home, target):
    gain(home, range(50_000))
    watermarked(home, target)
    home.run()
    before = repository_bytes(home)
    assert (counts(home.run()), home.version()) == ((0, 0, 0), 0)
    assert repository_bytes(home) - before < 5000
    gain(home, [-1])
    assert [home.run().inserted for _ in range(2)] == [1, 0]
    assert (home.version(), home.arrow().num_rows) == (1, 50_001)


def test_an_idle_watermark_run_still_minds_columns_checks_and_post_sql(home):
    gain(home, [1])
    post_sql = {"properties": {"table": "out", "post_sql": ["INSERT INTO log SELECT 1"]}}
    home.put("log", [{"n": 0}])
    watermarked(home, post_sql)
    home.run()
    home.run()
    assert (home.version(), home.rows(table="log")) == (0, [(0,), (1,), (1,)])
    watermarked(home, checks=[{"row_count_change": {"min": 1}}])
    home.fails("out was left as it was")
    home.guzzle.sql("ALTER TABLE src ADD COLUMNS (note string)")
    watermarked(home)
    home.fails("no column for the source's 'note'")
    watermarked(home, {"on_schema_change": "evolve"})
    home.run()
    assert home.rows("k", "note") == [(1, None)]


@pytest.fixture
def parsed(monkeypatch):
    """The number of files that each run has opened to read their rows."""
    opened, open_files = [], ingestion_run.open_files

    def counting(job, destination, selection, handling):
        opened.append(len(selection.files))
        return open_files(job, destination, selection, handling)

    monkeypatch.setattr(ingestion_run, "open_files", counting)
    return opened


def test_an_idle_merge_over_many_files_parses_none(home, parsed, monkeypatch):
    monkeypatch.setattr(file_tracking, "COARSEST_CLOCK_NS", 0)  # A newer file's times are recorded by the next run.
    for key in range(1000):
        home.file(f"{key}.csv", f"k,v\n{key},1\n")
    home.ingestion({"k": "int", "v": "int"}, target=MERGE)
    home.run()
    before, result = repository_bytes(home), home.run()
    assert "Skipped 1,000 files already loaded" in result.message
    assert (parsed, home.version()) == ([1000], 0)
    assert repository_bytes(home) - before < 5000
    home.file("late.csv", "k,v\n-1,1\n")
    assert (counts(home.run()), parsed) == ((1, 0, 0), [1000, 1001])


def merge(home, transform="@ * (SELECT max(rate) FROM rates) + ${more}", target=(), **sections):
    home.ingestion(
        {"k": "int", "v": {"data_type": "bigint", "transform_sql": transform}}, target=MERGE | dict(target), **sections
    )


@pytest.fixture
def merged(home, parsed):
    home.put("rates", [{"rate": 2}])
    home.file("a.csv", "k,v\n1,10\n")
    home.file("b.csv", "k,v\n2,20\n")
    merge(home, target={"delete_absent": True})
    home.run(more=0)
    home.run(more=0, unused=1, business_date="2026-01-01")
    assert (parsed, home.rows()) == ([2], [(1, 20), (2, 40)])
    return home


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        (lambda home: home.file("a.csv", "k,v\n1,11\n"), [(1, 22), (2, 40)]),
        (lambda home: (home.root / "data/inbox/a.csv").unlink(), [(2, 40)]),
        (lambda home: home.put("rates", [{"rate": 3}]), [(1, 30), (2, 60)]),
        (lambda home: merge(home, "@ + ${more}"), [(1, 10), (2, 20)]),
        (lambda home: home.guzzle.sql("UPDATE out SET v = 0"), [(1, 20), (2, 40)]),
        (lambda home: home.guzzle.sql("INSERT INTO out VALUES (3, 3)"), [(1, 20), (2, 40)]),
        (lambda home: home.guzzle.sql("DROP TABLE out"), [(1, 20), (2, 40)]),
    ],
)
def test_a_merge_runs_after_any_change_and_is_then_idle_again(merged, parsed, change, rows):
    change(merged)
    merged.run(more=0)
    merged.run(more=0)
    assert (merged.rows(), len(parsed)) == (rows, 2)


def test_a_merge_runs_for_another_parameter_and_after_undo(merged):
    run = merged.run(more=1)
    merged.guzzle.command("undo", str(run.job_instance_id), "--yes")
    assert (counts(merged.run(more=1)), merged.rows()) == ((0, 2, 0), [(1, 21), (2, 41)])


def test_an_edit_during_a_merge_that_changes_nothing_is_noticed(merged, monkeypatch):
    merged.file("a.csv", "k,v\n1,10\n")
    with monkeypatch.context() as patch:
        patch.setattr(RowValidator, "store_rejects", lambda *_: merged.guzzle.sql("UPDATE out SET v = 0"))
        merged.run(more=0)
    merged.run(more=0)
    assert merged.rows() == [(1, 20), (2, 40)]


@pytest.mark.parametrize(
    "options",
    [
        {"transform": "@ + unix_timestamp()"},
        {"transform": "@ + floor(rand())"},
        {"transform": "@ + (SELECT max(rate) FROM shown)"},
        {"transform": "@", "target": {"additional_columns": framework(seen="w_refresh_ts")}},
        {"transform": "@", "target": {"properties": {"pre_sql": ["SELECT 1"]}}},
        {"transform": "@", "reject": {"failure_threshold": 100}, "pattern": "*.*"},
    ],
)
def test_some_merges_are_always_repeated(home, parsed, options):
    home.put("rates", [{"rate": 2}])
    home.code("shown.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT * FROM rates")
    home.run("shown")
    home.file("a.csv", "k,v\n1,10\n")
    home.file("rejected.txt", "k,v\nx,10\n")
    merge(home, **options)
    home.run()
    home.run()
    assert len(parsed) == 2


def test_an_idle_merge_runs_its_checks_and_outlasts_compaction(home, parsed):
    home.put("allowed", [{"k": 1}, {"k": 2}])
    merge(home, "@", checks=[{"references": {"columns": ["k"], "table": "allowed"}}])
    for key in (1, 2):
        home.file(f"{key}.csv", f"k,v\n{key},10\n")
        home.run()
    home.guzzle.sql("OPTIMIZE out")
    home.put("allowed", [{"k": 1}])
    home.fails("out was left as it was")
    assert (home.version(), parsed) == (2, [1, 2])
