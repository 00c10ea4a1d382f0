"""Each engine reads and continues the other's tables."""

from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from guzzle_magic.engines.embedded import delta_target
from support.home import counts, framework, in_order

AREAS = [None, "a b", "x/y", "é=ü%20", "NULL", "a:b+c#?[1]"]
SCHEMA = {"k": pa.int64(), "area": pa.string(), "unit price": pa.decimal128(20, 4), "at": pa.timestamp("us", "UTC")}
ENGINES = ["embedded", "spark_default"]


def spark_rows(spark, home, columns, where="true"):
    query = f"SELECT {columns} FROM delta.`{home.path()}` WHERE {where}"
    return in_order(tuple(row) for row in spark.sql(query).collect())


@pytest.mark.parametrize(
    ("first", "price"),
    [(0, "price"), (0, "unit price"), (1, "unit price")],
    ids=["embedded first", "embedded first, with a space", "spark first, with a space"],
)
def test_the_engines_take_turns_on_one_history(spark, home, first, price, monkeypatch):
    for interval in ("COMPACT_EVERY", "CHECKPOINT_EVERY") if " " in price else ():
        monkeypatch.setattr(delta_target, interval, 1)
    schema = {price if name == "unit price" else name: type_ for name, type_ in SCHEMA.items()}
    dated = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts")
    sql = f"SELECT k, area, `{price}`, at FROM src"
    home.processing(
        "effective_date_merge", sql=sql, primary_key_columns="k", partition_columns="area", additional_columns=dated
    )
    at, expected = datetime(1500, 1, 1, 1, 2, 3, 456789), []
    for day in range(1, 5):
        amount = Decimal("1234567890123456.0001") * day
        home.put("src", [(k, area, amount, at) for k, area in enumerate(AREAS)], schema)
        home.compute = ENGINES[(first + day + 1) % 2]
        home.run(business_date=f"2024-03-0{day}")
        expected += [(k, area, amount, str(at), day == 4) for k, area in enumerate(AREAS)]

    columns = f"k, area, `{price}`, CAST(at AS string) AS at, end IS NULL AS is_active"
    assert spark_rows(spark, home, columns) == in_order(expected)
    home.compute = "embedded"
    assert in_order(tuple(row.values()) for row in home.guzzle.sql(f"SELECT {columns} FROM out").to_json()) == in_order(
        expected
    )


def test_spark_finds_rows_by_the_statistics_and_partitions_that_we_write(spark, home):
    values = {
        "t": "timestamp '2024-03-01 10:00:00.999999'",
        "d": "date '2024-03-01'",
        "n": "9007199254740993",
        "m": "CAST(0.07 AS decimal(5,2))",
        "s": "'é\\'\"'",
        "b": "true",
    }
    items = [f"{sql} AS {prefix}{name}" for prefix in ("", "by_") for name, sql in values.items()]
    home.processing("append", sql=f"SELECT {', '.join(items)}", partition_columns=[f"by_{name}" for name in values])
    home.run()
    where = " AND ".join(f"{name} = {sql} AND by_{name} = {sql}" for name, sql in values.items())
    assert spark_rows(spark, home, "count(*)", where) == [(1,)]


FEATURES = {
    "deletion vectors": "'delta.enableDeletionVectors' = 'true'",
    "column mapping": "'delta.columnMapping.mode' = 'name'",
    "change data feed": "'delta.enableChangeDataFeed' = 'true'",
}


@pytest.mark.parametrize("feature", FEATURES)
def test_tables_with_features_are_continued(spark, home, feature):
    table, rows = f"delta.`{home.path()}`", "SELECT id AS k, 0L AS v FROM range(0, 4, 1, 1)"
    spark.sql(f"CREATE TABLE {table} USING delta TBLPROPERTIES ({FEATURES[feature]}) AS {rows}")
    spark.sql(f"DELETE FROM {table} WHERE k = 0")
    home.processing("merge", sql="SELECT * FROM VALUES (0, 5), (1, 5) AS s(k, v)", primary_key_columns="k")
    home.processing("append", name="add", sql="SELECT 9 AS k, count(*) AS v FROM out")

    run = home.run()
    home.run("add")

    assert (run.engine, run.inserted, run.updated) == ("embedded", 1, 1)
    assert spark_rows(spark, home, "k, v") == [(0, 5), (1, 5), (2, 0), (3, 0), (9, 4)]
    if feature == "change data feed":
        changes = (
            spark.read.format("delta")
            .options(readChangeFeed=True, startingVersion=2, endingVersion=2)
            .load(str(home.path()))
        )
        kinds = sorted((row.k, row._change_type) for row in changes.collect())
        assert kinds == [(0, "insert"), (1, "update_postimage"), (1, "update_preimage")]


def test_a_merge_finds_its_partition_under_column_mapping(spark, home):
    layout = f"PARTITIONED BY (shop, day) TBLPROPERTIES ({FEATURES['column mapping']})"
    rows = "SELECT 'shop ' || id % 2 AS shop, DATE '2024-01-01' + int(id div 2) AS day, 0 AS v FROM range(0, 4, 1, 1)"
    spark.sql(f"CREATE TABLE delta.`{home.path()}` USING delta {layout} AS {rows}")
    change = "SELECT 'shop 1' AS shop, DATE '2024-01-02' AS day, 5 AS v"
    home.processing("merge", sql=change, primary_key_columns=["shop", "day"])
    assert counts(home.run()) == (0, 1, 0)
    assert spark_rows(spark, home, "v") == [(0,), (0,), (0,), (5,)]


def test_what_the_embedded_engine_cannot_write_safely_is_refused(spark, home):
    table = f"delta.`{home.path()}`"
    spark.sql(f"CREATE TABLE {table} (k int) USING delta")
    spark.sql(f"ALTER TABLE {table} ADD CONSTRAINT positive CHECK (k > 0)")
    home.processing("append", sql="SELECT -1 AS k")
    home.fails("shop.out")

    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('delta.enableRowTracking' = 'true')")
    home.processing("append", sql="SELECT 1 AS k")
    home.fails("does not run", "rowTracking")
    home.compute = None
    assert home.run().engine == "spark"


def test_a_restore_by_spark_takes_the_state_back(spark, home):
    home.ingestion()
    for name, home.compute in zip("ab", ENGINES, strict=True):
        home.file(f"{name}.csv", f"id\n{name}\n")
        home.run()
    spark.sql(f"RESTORE TABLE delta.`{home.path()}` TO VERSION AS OF 0")
    assert home.run().inserted == 1
    assert home.rows() == [("a",), ("b",)]


def test_nested_fields_that_spark_added_are_null_in_older_files(spark, home):
    home.ingestion(pattern="*.json", target={"properties": {"merge_schema": True}})
    for name, home.compute in zip("ab", ENGINES, strict=True):
        home.file(f"{name}.json", f'{{"s": {{"{name}": 1}}, "list": [{{"{name}": 2}}]}}\n')
        home.run()
    home.compute = "embedded"
    found = home.guzzle.sql("SELECT s.a, s.b, list[0].a AS c, list[0].b AS d FROM out ORDER BY 2").to_json()
    assert [tuple(row.values()) for row in found] == [(1, None, 2, None), (None, 1, None, 2)]
