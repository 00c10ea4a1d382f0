"""ALTER TABLE that drops, renames, retypes and comments."""

from decimal import Decimal

import pytest
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from support.home import Home, counts

CREATE = """
    CREATE TABLE out (id int COMMENT 'Key', code varchar(3), n double, s struct<a: int>, old int, p int)
        USING delta PARTITIONED BY (p) COMMENT 'Old' TBLPROPERTIES ('team' = 'a');
    INSERT INTO out VALUES (1, '007', 4.5, named_struct('a', 1), 0, 1), (2, NULL, NULL, NULL, 0, NULL)"""
CHANGES = """
    ALTER TABLE out DROP COLUMN old; ALTER TABLE out DROP COLUMNS IF EXISTS (old, older);
    ALTER TABLE out RENAME COLUMN `ID` TO k; ALTER TABLE out RENAME COLUMN p TO part;
    ALTER TABLE out ALTER COLUMN part TYPE string; ALTER TABLE out ALTER n TYPE decimal(5,2);
    ALTER TABLE out ALTER COLUMN s TYPE struct<b: string, a: bigint>;
    ALTER TABLE out ALTER COLUMN n COMMENT 'It\\'s net'; COMMENT ON TABLE out IS 'New'"""
CHANGED = [(1, "007", Decimal("4.50"), {"b": None, "a": 1}, "1"), (2, None, None, None, None)]


def sql(home, script):
    return home.guzzle.sql(f"{script}; SELECT 1", endpoint="lake")


def test_columns_change_and_the_rest_of_the_table_stays(home):
    sql(home, CREATE)
    before = DeltaTable(home.path())
    sql(home, CHANGES)

    table = DeltaTable(home.path())
    about, fields = table.metadata(), table.schema().fields
    assert home.rows() == CHANGED
    assert {f.name: f.metadata.get("comment") for f in fields} == {
        "k": "Key",
        "code": None,
        "n": "It's net",
        "s": None,
        "part": None,
    }
    assert (about.id, about.description, about.partition_columns) == (before.metadata().id, "New", ["part"])
    assert (about.configuration, table.protocol()) == ({"team": "a"}, before.protocol())

    with pytest.raises(GuzzleError):
        sql(home, "UPDATE out SET code = 'long'")
    sql(home, "ALTER TABLE out ALTER COLUMN code TYPE string; UPDATE out SET code = 'long'")
    sql(home, "RESTORE TABLE out TO VERSION AS OF 1")
    assert home.rows("id", "code", "n", "old", "p") == [(1, "007", 4.5, 0, 1), (2, None, None, 0, None)]


def test_a_change_that_would_lose_something_changes_nothing(home):
    sql(home, CREATE)
    for change, message in {
        "ALTER COLUMN n TYPE int": "'4.5' is not a valid int",
        "ALTER COLUMN code TYPE varchar(2)": "'007' is longer than 2",
        "RENAME COLUMN n TO code": "code",
        "DROP COLUMN p": "partition",
        "DROP COLUMN nothing": "nothing",
    }.items():
        with pytest.raises(GuzzleError, match=message):
            sql(home, f"ALTER TABLE out {change}")
    assert home.version() == 1


def test_the_statement_in_a_refusal_settles_it_and_loaded_files_stay_loaded(home):
    home.file("a.csv", "id,gone\n1,x\n")
    home.ingestion({"id": "int"})
    home.run()
    home.ingestion()
    home.file("b.csv", "id,new\nA7,y\n")
    for _ in range(3):
        sql(home, str(home.fails()).rpartition("or run: ")[2])

    assert counts(home.run()) == (1, 0, 0)
    assert home.rows("id", "new") == [("1", None), ("A7", "y")]
    assert list(home.types()) == ["id", "new"]


@pytest.mark.spark
def test_spark_reads_what_the_embedded_engine_changed(tmp_path, spark):
    home = Home(tmp_path)
    sql(home, f"{CREATE}; {CHANGES}")
    frame = spark.read.format("delta").load(str(home.path()))
    assert sorted(tuple(row.asDict(recursive=True).values()) for row in frame.collect()) == CHANGED
    assert frame.schema["n"].metadata == {"comment": "It's net"}
