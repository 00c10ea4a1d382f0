"""Statements on the embedded engine. test_against_spark.py compares what they leave with Spark's."""

import os

import pytest
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from guzzle_magic.engines.embedded.translator.translate import refuse_unsupported
from support.differential.statements import SCRIPT


@pytest.fixture
def sql(home):
    home.put("out", [{"id": 1, "p": "a"}, {"id": 2, "p": "b"}], partition_by=["p"])
    return lambda text: home.guzzle.sql(text, endpoint="lake").to_arrow()


def test_the_survey_accepts_what_runs():
    assert [refuse_unsupported(statement) for _, statement in SCRIPT] == [None] * len(SCRIPT)


def test_overwriting_a_partition_keeps_the_others(home, sql):
    sql("INSERT OVERWRITE out PARTITION (p = 'a') SELECT 3")
    assert home.rows("id", "p") == [(2, "b"), (3, "a")]


def test_an_old_version_is_read_and_restored(home, sql):
    sql("DELETE FROM out WHERE id = 1")
    assert sql("SELECT id FROM out VERSION AS OF 0").num_rows == 2
    sql("RESTORE out TO VERSION AS OF 0")
    assert home.rows("id") == [(1,), (2,)]
    assert sql("DESCRIBE HISTORY out")["version"].to_pylist() == [2, 1, 0]


def test_optimize_and_vacuum_leave_one_file_a_partition(home, sql):
    sql("INSERT INTO out VALUES (3, 'a'); INSERT INTO out VALUES (4, 'a'); OPTIMIZE shop.out")
    sql("VACUUM out")
    assert len(list(home.path().glob("p=*/*.parquet"))) == 5
    for path in home.path().glob("p=*/*.parquet"):
        os.utime(path, (0, 0))
    sql("ALTER TABLE out SET TBLPROPERTIES (delta.deletedFileRetentionDuration = 'interval 0 hours'); VACUUM out")
    assert len(list(home.path().glob("p=*/*.parquet"))) == 2
    assert home.rows("id") == [(1,), (2,), (3,), (4,)]


def test_a_constraint_is_dropped(home, sql):
    DeltaTable(home.path()).alter.add_constraint({"positive": "id > 0"})
    sql("ALTER TABLE out DROP CONSTRAINT positive; INSERT INTO out VALUES (-1, 'a')")
    assert home.rows("id") == [(-1,), (1,), (2,)]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("INSERT INTO out VALUES (1)", "1 values for the 2 columns"),
        ("INSERT INTO out (id, ID) VALUES (1, 2)", "names a column of shop.out twice"),
        ("INSERT OVERWRITE out PARTITION (id = 1) SELECT 'a'", "not partitioned by 'id'"),
        ("INSERT INTO out REPLACE WHERE p = 'a' SELECT 3, 'b'", "do not meet REPLACE WHERE"),
        ("UPDATE out SET idd = 1", "no column 'idd'"),
        (
            "MERGE INTO out USING VALUES (1), (1) s(k) ON id = k WHEN MATCHED THEN UPDATE SET id = 5",
            "Several source rows",
        ),
        ("ALTER TABLE out ADD COLUMN ID int", "already has a column 'ID'"),
        ("CREATE TABLE out (a int)", "already exists"),
        ("RESTORE out TO VERSION AS OF 9", "no version 9"),
        ("VACUUM out RETAIN 0 HOURS", "could break a running read"),
        ("OPTIMIZE nothing", "nothing"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(home, sql, statement, words):
    with pytest.raises(GuzzleError, match=words):
        sql(statement)
    assert home.version() == 0
