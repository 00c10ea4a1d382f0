"""Tables that someone else made, with rules of Delta's that our own tables never have."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from guzzle_magic import GuzzleError
from guzzle_magic.engines.spark.engine import SparkEngine

NESTED = {"id": pa.int32(), "s": pa.struct([pa.field("a", pa.int32(), nullable=False), ("b", pa.int32())])}
FEED = {"delta.enableChangeDataFeed": "true"}
WRITERS = pytest.mark.parametrize("properties", [{}, FEED], ids=["own writer", "deltalake's writer"])


@WRITERS
@pytest.mark.parametrize("operation", ["overwrite", "merge", "delete"])
def test_an_append_only_table_says_so(home, operation, properties):
    home.put("out", [{"id": 1, "n": 1}], configuration={"delta.appendOnly": "true", **properties})
    keys = {} if operation == "overwrite" else {"primary_key_columns": "id"}
    home.processing(operation, sql="SELECT 1 AS id, 2 AS n", **keys)
    assert "Another writer" not in str(home.fails("append-only", "delta.appendOnly"))
    home.processing("append", sql="SELECT 2 AS id, 2 AS n")
    home.run()
    assert home.rows() == [(1, 1), (2, 2)]


@WRITERS
@pytest.mark.parametrize("operation", ["append", "overwrite", "merge"])
@pytest.mark.parametrize("value", ["named_struct('a', CAST(NULL AS int), 'b', 1)", "CAST(NULL AS struct<a:int,b:int>)"])
def test_null_in_a_nested_not_null_field_is_refused(home, operation, value, properties):
    home.put("out", [(1, {"a": 1, "b": 1})], NESTED, configuration=properties)
    keys = {"primary_key_columns": "id"} if operation == "merge" else {}
    home.processing(operation, sql=f"SELECT 1 AS id, {value} AS s", **keys)
    if operation == "merge" and properties:
        home.fails("NOT NULL fields inside a struct", "run it on Spark")
        return
    home.fails("s.a cannot be NULL")
    home.processing(operation, sql="SELECT 1 AS id, named_struct('a', 2, 'b', CAST(NULL AS int)) AS s", **keys)
    home.run()
    assert (1, {"a": 2, "b": None}) in home.rows()
    assert not DeltaTable(home.path()).schema().fields[1].type.fields[0].nullable


def test_the_embedded_engine_leaves_generated_columns_to_spark(home):
    twice = pa.field("twice", pa.int64(), metadata={"delta.generationExpression": "n * 2"})
    write_deltalake(home.path(), pa.table({"n": [1], "twice": [2]}, pa.schema([("n", pa.int64()), twice])))
    home.processing("append", sql="SELECT 2 AS n")
    home.fails("whose column twice is generated", "run it on Spark")


@pytest.mark.parametrize("operation", ["append", "overwrite", "merge"])
def test_spark_fills_generated_and_identity_columns(spark, home, operation):
    from delta.tables import DeltaTable as SparkTable
    from delta.tables import IdentityGenerator

    table = SparkTable.create(spark).location(str(home.path())).addColumn("n", "int")
    table = table.addColumn("twice", "int", generatedAlwaysAs="n * 2")
    table.addColumn("id", "bigint", generatedAlwaysAs=IdentityGenerator(start=100)).execute()
    home.processing(operation, sql="SELECT 3 AS n", **({"primary_key_columns": "n"} if operation == "merge" else {}))
    home.compute = None
    assert "It ran on Spark" in str(home.run())
    ((n, twice, identity),) = spark.read.format("delta").load(str(home.path())).collect()
    assert (n, twice) == (3, 6) and identity >= 100


def test_a_first_load_needs_no_right_to_create_a_schema_that_exists(spark, home, monkeypatch):
    def as_unity_catalog(engine, sql):
        if sql.startswith("CREATE SCHEMA"):
            raise GuzzleError("PERMISSION_DENIED: User does not have CREATE SCHEMA.")
        return collect(engine, sql)

    collect, home.compute = SparkEngine.collect, "spark_default"
    monkeypatch.setattr(SparkEngine, "collect", as_unity_catalog)
    home.conf("instance/physical-endpoints/lake", {"technology": "delta", "database": "granted"})
    home.processing("append", sql="SELECT 1 AS n")
    home.fails("PERMISSION_DENIED")
    spark.sql(f"CREATE SCHEMA granted LOCATION '{home.root / 'granted'}'")
    try:
        assert home.run().run.inserted == 1
    finally:
        spark.sql("DROP SCHEMA granted CASCADE")
