"""Tables with `delta.enableDeletionVectors`. deltalake and Spark, which share no code with ours, read the results."""

import json
import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest
from deltalake import DeltaTable, WriterProperties
from deltalake.exceptions import CommitFailedError, DeltaProtocolError
from deltalake.table import TableAlterer

from guzzle_magic import GuzzleError
from guzzle_magic.engines.embedded.data_files import DataFiles
from support.home import counts, in_order
from support.vector_model import VectorModel, vectors

SEEDS = int(os.environ.get("GUZZLE_MODEL_SEEDS", "4"))
ON = {"delta.enableDeletionVectors": "true"}
CHANGES = ["merge_job", "delete", "update", "merge"]
STEPS = [*CHANGES * 2, "undo", "replace_where", "overwrite", "optimize", "restore", "vacuum", "switch"]
STEPS += ["restore", "by_deltalake", "by_deltalake"]


def fill(home, rows=100, configuration=ON, **options):
    home.put("out", [{"k": k, "v": 0} for k in range(rows)], configuration=configuration, **options)


def merge_of_one(home, **properties):
    home.processing("merge", sql="SELECT 1L AS k, 5L AS v", primary_key_columns="k", properties=properties)


MERGED = [(k, 5 * (k == 1)) for k in range(100)]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, SEEDS))])
def test_random_changes_equal_a_plain_models(home, seed):
    model = VectorModel(home, seed)
    for _ in range(30):
        model.step(STEPS)
    assert model.done["with vectors"] >= 3


@pytest.mark.parametrize("seed", range(1, 7 if os.environ.get("GUZZLE_LONG_TESTS") else 2))
def test_spark_and_deltalake_take_turns_with_us(spark, home, seed):
    model = VectorModel(home, seed, spark)
    for by_spark in ("delete", "update", "restore", "merge", "vacuum", "optimize"):
        model.step(CHANGES)
        model.step([by_spark], model.on_spark)
        model.step([*CHANGES, "optimize", "restore", "undo", "by_deltalake"])
    assert model.done["with vectors"] >= 5


def test_tables_have_none_unless_asked(home):
    home.put("src", [{"k": k, "v": 0} for k in range(100)])
    home.processing("merge", primary_key_columns="k")
    home.run()
    home.guzzle.sql("DELETE FROM out WHERE k = 1")
    assert DeltaTable(home.path()).protocol().min_reader_version == 1


@pytest.mark.parametrize("compute", ["embedded", pytest.param("spark_default", marks=pytest.mark.spark)])
@pytest.mark.parametrize("exists", [True, False])
def test_a_job_sets_the_property_and_undo_takes_it_back(home, request, compute, exists):
    if compute != "embedded":
        request.getfixturevalue("spark")
    home.compute = compute
    if exists:
        fill(home, configuration={})
    else:
        rows = "SELECT id AS k, 0L AS v FROM range(100)"
        home.processing("append", sql=rows, properties={"deletion_vectors": True})
        home.run()
        assert (home.version(), DeltaTable(home.path()).metadata().configuration) == (0, ON)
    merge_of_one(home, deletion_vectors=True)
    run = home.run()
    assert (counts(run), home.rows(), vectors(home.path())) == ((0, 1, 0), MERGED, [1])
    assert home.version() == 1 + exists
    assert home.guzzle.command("diff", "out", "key=k").changed == 1

    home.guzzle.command("undo", str(run.run.job_instance_id), "--yes")
    assert (home.rows("v"), vectors(home.path())) == ([(0,)] * 100, [])
    assert DeltaTable(home.path()).metadata().configuration == ({} if exists else ON)


@pytest.mark.skipif(not hasattr(pa, "string_view"), reason="deltalake's tables need a later pyarrow.")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_deltalakes_pyarrow_reader_refuses_the_table_and_its_other_one_reads_it(home):
    fill(home)
    home.guzzle.sql("DELETE FROM out WHERE k = 1")
    with pytest.raises(DeltaProtocolError):
        DeltaTable(home.path()).to_pyarrow_dataset()
    assert DeltaTable(home.path()).to_pyarrow_table(engine="datafusion").num_rows == 99


def test_only_a_delta_table_takes_the_setting(home):
    target = {"endpoint": "inbox", "properties": {"path": "out.csv", "deletion_vectors": True}}
    source = {"endpoint": "inbox", "properties": {"source_file_pattern": "a.csv"}}
    home.file("a.csv", "k\n1\n")
    home.job("job", {"job": "ingestion", "source": source, "target": target})
    home.fails("Only a Delta table")


def test_the_property_is_true_or_false(home):
    fill(home, configuration={})
    with pytest.raises(GuzzleError, match="'yes' is invalid"):
        home.guzzle.sql("ALTER TABLE out SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'yes')")


def test_a_table_with_a_change_feed_keeps_it(home):
    fill(home, configuration={"delta.enableChangeDataFeed": "true"})
    merge_of_one(home, deletion_vectors=True)
    home.run()
    assert "changeDataFeed" in DeltaTable(home.path()).protocol().writer_features
    kinds = DeltaTable(home.path()).load_cdf(2).read_all()["_change_type"].to_pylist()
    assert (sorted(kinds), home.rows()) == (["update_postimage", "update_preimage"], MERGED)


def test_an_append_only_table_takes_no_vector(home):
    fill(home, configuration=ON | {"delta.appendOnly": "true"})
    merge_of_one(home)
    home.fails("append-only")


def test_columns_change_on_a_table_with_vectors(home):
    fill(home)
    home.guzzle.sql("DELETE FROM out WHERE k = 0")
    sql = "SELECT 1L AS k, 5L AS v, 'new' AS w"
    home.processing("merge", sql=sql, primary_key_columns="k", on_schema_change="evolve")
    home.run()
    assert vectors(home.path()) == [2]
    home.guzzle.sql("ALTER TABLE out RENAME COLUMN v TO value")
    assert home.rows("k", "value", "w") == [(1, 5, "new"), *((k, 0, None) for k in range(2, 100))]


def test_vectors_are_folded_away_as_they_pile_up(home):
    fill(home, 1000)
    deleted = []
    for number in range(12):
        home.guzzle.sql(f"DELETE FROM out WHERE k div 10 = {number}")
        deleted.append(sum(vectors(home.path())))
    assert deleted == [10, 20, 30, 40, 50, 60, 70, 80, 0, 10, 20, 30]
    assert home.rows("k") == [(k,) for k in range(120, 1000)]
    home.guzzle.sql("DELETE FROM out WHERE k < 700")
    assert vectors(home.path()) == []


def test_the_log_gets_checkpoints_at_the_tables_own_interval(home):
    fill(home, configuration=ON | {"delta.checkpointInterval": "2"})
    home.guzzle.sql("DELETE FROM out WHERE k = 0")
    for entry in home.path().glob("_delta_log/*0.json"):
        entry.unlink()
    assert len(home.rows()) == 99


RIVALS = {
    "a vector for the same file": lambda home: home.guzzle.sql("DELETE FROM out WHERE k = 2"),
    "a rewrite of the file": lambda home: DeltaTable(home.path()).delete("k = 2"),
    "another table in its place": lambda home: (
        shutil.rmtree(home.path() / "_delta_log"),
        home.put("out", [{"k": k, "v": 0} for k in range(100) if k != 2], configuration=ON),
    ),
}


@pytest.mark.parametrize("rival", RIVALS)
def test_a_commit_that_loses_a_race_is_worked_out_again(home, monkeypatch, rival):
    fill(home)
    merge_of_one(home)
    link, move_in = os.link, DataFiles.move_in

    def after_the_rival(step):
        def late(*arguments):
            monkeypatch.undo()
            RIVALS[rival](home)
            return step(*arguments)

        return late

    if "place" in rival:
        monkeypatch.setattr(DataFiles, "move_in", after_the_rival(move_in))
    else:
        monkeypatch.setattr(os, "link", after_the_rival(link))
    assert counts(home.run()) == (0, 1, 0)
    assert home.rows() == [row for row in MERGED if row[0] != 2]
    assert not list(home.path().glob("_delta_log/.*"))


def test_a_compaction_that_loses_a_race_brings_no_row_back(home, monkeypatch):
    fill(home)
    home.guzzle.sql("DELETE FROM out WHERE k < 10")
    link = os.link
    monkeypatch.setattr(
        os, "link", lambda *paths: (monkeypatch.undo(), DeltaTable(home.path()).delete("k = 10"), link(*paths))
    )
    with pytest.raises(GuzzleError, match="Another writer"):
        home.guzzle.sql("OPTIMIZE out")
    assert home.rows("k") == [(k,) for k in range(11, 100)]


@pytest.mark.parametrize("change", [lambda table: table.delete("k = 20"), lambda table: table.optimize.compact()])
def test_deltalake_loses_a_race_with_a_vector_of_ours(home, change):
    fill(home)
    home.guzzle.sql("DELETE FROM out WHERE k < 10")
    stale = DeltaTable(home.path())
    home.guzzle.sql("DELETE FROM out WHERE k = 10")
    with pytest.raises(CommitFailedError):
        change(stale)
    assert home.rows("k") == [(k,) for k in range(11, 100)]


KILLED = """
import os, sys
from guzzle_magic import Guzzle
link = os.link
os.link = lambda *paths: (sys.argv[2] == "after" and link(*paths), os._exit(9))
Guzzle(sys.argv[1]).run_job("job")
"""


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_the_commit_neither_loses_nor_repeats_the_load(home, moment):
    fill(home, configuration={})
    home.file("a.csv", "k,v\n1,5\n")
    target = {"operation": "merge", "primary_key_columns": "k", "incremental": True}
    home.ingestion({"k": "bigint", "v": "bigint"}, target=target | {"properties": {"deletion_vectors": True}})
    assert subprocess.run([sys.executable, "-c", KILLED, home.root, moment]).returncode == 9
    assert home.rows() == (MERGED if moment == "after" else [(k, 0) for k in range(100)])
    assert home.run().updated == (moment == "before")
    assert (home.rows(), vectors(home.path()), home.version()) == (MERGED, [1], 2)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_rival_beside_the_commit_that_sets_the_property_is_noticed(home, monkeypatch, moment):
    fill(home, configuration={})
    merge_of_one(home, deletion_vectors=True)
    alter = TableAlterer.set_table_properties

    def beside_a_rival(*arguments, **options):
        monkeypatch.undo()
        steps = [lambda: DeltaTable(home.path()).delete("k = 2"), lambda: alter(*arguments, **options)]
        for step in steps if moment == "before" else reversed(steps):
            step()

    monkeypatch.setattr(TableAlterer, "set_table_properties", beside_a_rival)
    assert counts(home.run()) == (0, 1, 0)
    assert (home.rows(), vectors(home.path())) == ([row for row in MERGED if row[0] != 2], [1])


def test_a_rewrite_that_loses_a_race_with_a_vector_brings_no_row_back(home, monkeypatch):
    fill(home)
    home.processing("merge", sql="SELECT id AS k, 5L AS v FROM range(10, 90)", primary_key_columns="k")
    move_in = DataFiles.move_in

    def late(files):
        monkeypatch.undo()
        home.guzzle.sql("DELETE FROM out WHERE k = 0")
        return move_in(files)

    monkeypatch.setattr(DataFiles, "move_in", late)
    home.run()
    assert home.rows() == [(k, 5 * (10 <= k < 90)) for k in range(1, 100)]


def test_a_deleted_rows_values_fail_no_query(home):
    home.put("out", [{"n": 2**62, "text": "x"}, *[{"n": 1, "text": "1"}] * 9], configuration=ON)
    home.guzzle.sql("DELETE FROM out WHERE text = 'x'")
    assert vectors(home.path()) == [1]
    query = "SELECT count(*) AS n FROM out WHERE n * n > 0 AND CAST(text AS int) = 1"
    assert home.guzzle.sql(query).to_json() == [{"n": 9}]


def test_long_vectors_pass_between_us_and_spark(spark, home):
    """A bitmap keeps each 65,536 rows as a list, as bits or as runs. The file has several row groups."""
    table, ours = f"delta.`{home.path()}`", "k % 997 = 3 OR (k < 60000 AND k % 3 = 0) OR k BETWEEN 131000 AND 150000"
    theirs = "k % 991 = 5 OR (k BETWEEN 200000 AND 260000 AND k % 3 = 0) OR k BETWEEN 270000 AND 280000"
    kept = f"SELECT count(*), sum(k) FROM range(300000) AS t(k) WHERE k > 100 AND NOT ({ours} OR {theirs} OR k = 777)"
    groups = WriterProperties(max_row_group_size=50000)
    home.put("out", pa.table({"k": range(300000)}), configuration=ON, writer_properties=groups)

    home.guzzle.sql(f"DELETE FROM out WHERE {ours}")
    spark.sql(f"DELETE FROM {table} WHERE {theirs}")
    home.guzzle.sql("DELETE FROM out WHERE k = 777")

    expected, query = spark.sql(kept).first()[:], "SELECT count(*), sum(k) FROM {} WHERE k > 100"
    by_deltalake = pa.table(DeltaTable(home.path()).scan(predicate="k > 100"))["k"].to_pylist()
    assert len(vectors(home.path())) == 1
    assert spark.sql(query.format(table)).first()[:] == expected == (len(by_deltalake), sum(by_deltalake))
    assert tuple(home.guzzle.sql(query.format("out")).to_json()[0].values()) == expected


@pytest.mark.parametrize("damage", [lambda old: old[:-1], lambda old: old[:-5] + b"\x07" + old[-4:], lambda old: b""])
def test_a_damaged_vector_fails_the_read(home, damage):
    fill(home)
    home.guzzle.sql("DELETE FROM out WHERE k = 1")
    (path,) = home.path().glob("deletion_vector_*")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(GuzzleError, match="deletion vector is damaged"):
        home.guzzle.sql("SELECT count(*) FROM out")


def test_a_vector_inside_the_log_is_read_and_carried_on(home):
    fill(home)
    first = home.path() / f"_delta_log/{0:020}.json"
    actions = list(map(json.loads, first.read_text().splitlines()))
    inline = {"storageType": "i", "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"}
    actions[-1]["add"]["deletionVector"] = inline | {"sizeInBytes": 44, "cardinality": 6}
    first.write_text("\n".join(map(json.dumps, actions)))
    kept = home.rows("k")
    assert len(kept) == 94
    home.guzzle.sql("DELETE FROM out WHERE k = 0")
    assert (home.rows("k"), vectors(home.path())) == (kept[1:], [7])


VALUES = [
    "timestamp '2024-03-01 10:00:00.999999'",
    "date '2024-03-01'",
    "9007199254740993",
    "CAST(0.00000007 AS decimal(12,8))",
    "'é=ü%20 x/y'",
    f"'{'long' * 10}'",
    "true",
    "1.5e20",
    "CAST(NULL AS int)",
]


def test_spark_finds_rows_by_the_statistics_and_partitions_of_a_file_that_we_marked(spark, home):
    table = f"delta.`{home.path()}`"
    columns = {f"{prefix}{n}": sql for prefix in ("c", "by") for n, sql in enumerate(VALUES)}
    layout = f"PARTITIONED BY ({', '.join(name for name in columns if name.startswith('by'))})"
    rows = f"SELECT id, {', '.join(f'{sql} AS {name}' for name, sql in columns.items())} FROM range(0, 9, 1, 1)"
    spark.sql(
        f"CREATE TABLE {table} USING delta {layout} TBLPROPERTIES ('delta.enableDeletionVectors' = true) AS {rows}"
    )
    spark.sql(f"DELETE FROM {table} WHERE id = 0")
    home.guzzle.sql("DELETE FROM out WHERE id = 1")
    assert vectors(home.path()) == [2]
    where = " AND ".join(f"{name} <=> {sql}" for name, sql in columns.items())
    assert in_order(map(tuple, spark.sql(f"SELECT id FROM {table} WHERE {where}").collect())) == home.rows("id")
    assert spark.sql(f"SELECT min(id), count(*) FROM {table}").first()[:] == (2, 7)
    home.guzzle.sql("OPTIMIZE out")
    assert (vectors(home.path()), spark.sql(f"SELECT id FROM {table} WHERE {where}").count()) == ([], 7)


def test_a_shallow_clones_vectors_are_read_where_they_lie(spark, home):
    home.put("src", [{"k": k} for k in range(10)], configuration=ON)
    home.guzzle.sql("DELETE FROM src WHERE k = 0")
    spark.sql(f"CREATE TABLE delta.`{home.path()}` SHALLOW CLONE delta.`{home.path('src')}`")
    home.guzzle.sql("DELETE FROM out WHERE k = 1")
    assert sorted(row.k for row in spark.read.format("delta").load(str(home.path())).collect()) == [*range(2, 10)]
    assert len(home.rows(table="src")) == 9
