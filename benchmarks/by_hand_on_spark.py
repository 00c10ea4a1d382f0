"""The benchmark's jobs as an engineer would write them in PySpark and delta-spark, checks included."""

from delta.tables import DeltaTable
from pyspark.sql import functions as f

from benchmarks.orders import TYPES

VALUES = [name for name in TYPES if name != "id"]
DIFFERS = " OR ".join(f"NOT (s.{name} <=> t.{name})" for name in VALUES)


def checked(spark, file, table):
    """The valid rows, typed. Invalid ones go to a reject table, and more than 5% fail the job."""
    schema = ", ".join(f"{name} string" for name in [*TYPES, "_corrupt_record"])
    raw = spark.read.csv(str(file), schema, header=True, escape='"')
    typed = {name: f.col(name).try_cast(type_) for name, type_ in TYPES.items()}
    problems = [f.when(f.col(name).isNotNull() & value.isNull(), f.lit(name)) for name, value in typed.items()]
    problem = f.nullif(f.concat_ws(", ", f.when(f.col("_corrupt_record").isNotNull(), "ragged"), *problems), f.lit(""))
    rows = raw.select(
        *(value.alias(name) for name, value in typed.items()),
        problem.alias("problem"),
        f.when(problem.isNotNull(), f.to_json(f.struct("*"))).alias("raw"),
    ).localCheckpoint()
    total, invalid = rows.agg(f.count("*"), f.count("problem")).first()
    if invalid:
        rows.where("problem IS NOT NULL").select("problem", "raw").write.format("delta").save(f"{table}_rejects")
    assert invalid <= total * 0.05
    return rows.where("problem IS NULL").select(*TYPES)


def one_per_key(rows):
    assert rows.groupBy("id").count().where("count > 1").isEmpty()
    return rows


def append(spark, file, table):
    checked(spark, file, table).write.format("delta").mode("append").save(table)


def merge(spark, file, table):
    rows = one_per_key(checked(spark, file, table))
    merging = DeltaTable.forPath(spark, table).alias("t").merge(rows.alias("s"), "s.id <=> t.id")
    merging.whenMatchedUpdateAll(DIFFERS).whenNotMatchedInsertAll().execute()


def scd2(spark, file, table):
    rows, target = one_per_key(checked(spark, file, table)), DeltaTable.forPath(spark, table)
    today = "TIMESTAMP '2024-03-02 00:00:00'"
    active = target.toDF().where("valid_to IS NULL").alias("t")
    changed = rows.alias("s").join(active, f.expr(f"s.id <=> t.id AND ({DIFFERS})"))
    changed = changed.select("s.*", "t.valid_from").localCheckpoint()
    assert changed.where(f"valid_from > {today}").isEmpty()
    staged = rows.withColumn("closes", f.lit(True)).unionByName(
        changed.drop("valid_from").withColumn("closes", f.lit(False))
    )
    merging = target.alias("t").merge(staged.alias("s"), "s.id <=> t.id AND s.closes AND t.valid_to IS NULL")
    merging = merging.whenMatchedUpdate(DIFFERS, {"valid_to": f"{today} - INTERVAL 1 MICROSECOND"})
    merging.whenNotMatchedInsert(values={name: f"s.{name}" for name in TYPES} | {"valid_from": today}).execute()
