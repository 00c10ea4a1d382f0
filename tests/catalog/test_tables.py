import os
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from guzzle_magic import GuzzleError
from support.home import Home


def listed(home, *words):
    return {f"{t['endpoint']}.{t['table']}": t for t in home.guzzle.command("tables", *words).to_json()["tables"]}


def test_every_endpoint_and_database_is_listed_once_from_the_logs_alone(home):
    home.conf("instance/physical-endpoints/gold", {"technology": "delta", "path": "data/lake", "database": "marts"})
    home.conf("instance/physical-endpoints/far", {"technology": "delta", "path": "data/far"})
    home.conf("instance/physical-endpoints/unset", {"technology": "delta", "path": "data/${region}"})
    for number, folder in enumerate(["lake/shop/a", "lake/marts/Big Orders", "far/raw/a", "lake/shop/a.bak"], 1):
        write_deltalake(home.root / "data" / folder, pa.table({"id": range(number)}))
    size = sum(file.stat().st_size for file in home.path("a").glob("*.parquet"))
    for file in home.root.rglob("*.parquet"):
        file.unlink()
    (home.path("broken") / "_delta_log").mkdir(parents=True)
    (home.path("broken") / "_delta_log" / f"{0:020}.json").write_text("{")

    found = listed(home)
    rows = {"far.raw.a": 3, "gold.marts.Big Orders": 2, "lake.shop.a": 1, "lake.shop.broken": None}
    assert {name: table["rows"] for name, table in found.items()} == rows
    assert found["lake.shop.a"]["bytes"] == size and found["lake.shop.broken"]["problem"]
    assert "region" in home.guzzle.command("tables").to_json()["not_listed"]["unset"]
    assert list(listed(home, "A")) == ["far.raw.a", "lake.shop.a"] and list(listed(home, "raw.*")) == ["far.raw.a"]
    assert [row["name"] for row in home.guzzle.command("browse", "lake").to_json()] == [
        *("a", "broken", "marts.`Big Orders`")
    ]
    with pytest.raises(GuzzleError, match="Did you mean 'broken'"):
        home.guzzle.command("tables", "brokn")


def test_rows_leave_out_deletion_vectors_and_follow_a_table_that_is_made_again(home):
    home.put("src", [{"id": n} for n in range(10)])
    home.processing("append", properties={"deletion_vectors": True})
    home.run()
    assert listed(home)["lake.shop.out"]["rows"] == 10
    home.guzzle.sql("DELETE FROM out WHERE id < 3")
    assert list(home.path().glob("**/deletion_vector*")) and listed(home)["lake.shop.out"]["rows"] == 7
    shutil.rmtree(home.path("src"))
    home.put("src", [{"id": 1}])
    assert listed(home)["lake.shop.src"]["rows"] == 1


def test_compaction_and_comments_do_not_make_a_table_fresh(home):
    home.put("out", [{"id": 1}])
    log = home.path() / "_delta_log" / f"{0:020}.json"
    log.write_text(
        log.read_text().replace(str(next(iter(DeltaTable(home.path()).history()))["timestamp"]), "1709287200000")
    )
    os.utime(log, (1709287200, 1709287200))
    for number in range(5):
        home.guzzle.sql(f"COMMENT ON TABLE out IS '{number}'")
    assert listed(home)["lake.shop.out"]["updated"] == "2024-03-01 10:00:00"


def test_a_view_has_the_columns_of_its_query_and_one_table_names_its_jobs(home):
    home.put("src", [{"id": 1, "tags": [{"a b": "x"}]}])
    view = "/*---\ndescription: Twice\ncolumns: {n: Doubled}\ntarget: {operation: view}\n---*/\n"
    home.code("inner.sql", f"{view}SELECT id * 2 AS n, tags FROM src")
    home.code("outer.sql", f"{view}SELECT * FROM shop.`inner`")
    home.guzzle.build()
    inner = home.guzzle.command("tables", "inner").to_json()
    assert [inner[key] for key in ("kind", "rows", "comment")] == ["view", None, "Twice"]
    assert (inner["written_by"], inner["read_by"], home.comments("inner")) == (["inner"], ["outer"], {"": "Twice"})
    assert inner["columns"][0] == {"name": "n", "type": "bigint", "comment": "Doubled"}
    assert [column["name"] for column in listed(home)["lake.shop.outer"]["columns"]] == ["n", "tags"]
    shutil.rmtree(home.path("src"))
    assert "no table shop.src" in listed(home)["lake.shop.outer"]["problem"]


def test_an_environment_lists_what_it_defers_and_sets_no_comment_there(home):
    home.conf("instance/physical-endpoints/mine", {"technology": "delta", "path": "data/mine", "database": "dev"})
    home.conf("instance/environments/prod", {"endpoint_mapping": {}})
    mapping = {"lake": {"physical_endpoint": "mine"}}
    home.conf("instance/environments/dev", {"defer": "prod", "endpoint_mapping": mapping})
    home.code("a.sql", "/*---\ndescription: One\n---*/\nSELECT 1 AS id")
    home.code("b.sql", "SELECT id FROM a")
    home.guzzle.build(environment="prod")
    home.code("a.sql", "/*---\ndescription: Two\n---*/\nSELECT 1 AS id")
    home.code("b.sql", "SELECT id FROM a UNION ALL SELECT 2")
    assert home.guzzle.build(environment="dev").ran == ["b"]
    found = {
        name: (t["rows"], t["deferred_to"], t["written_by"]) for name, t in listed(home, "environment=dev").items()
    }
    assert found == {"lake.dev.a": (1, "prod", ["a"]), "lake.dev.b": (2, None, ["b"])}
    assert home.comments("a") == {"": "One"}


def test_the_tables_of_sparks_catalog(spark, tmp_path):
    home = Home(tmp_path, "spark_default")
    home.conf("instance/physical-endpoints/lake", {"technology": "delta", "database": "listed_a"})
    home.code("t.sql", "/*---\ndescription: Two\ncolumns: {id: Key}\n---*/\nSELECT id FROM range(2)")
    home.code("v.sql", "/*---\ntarget: {operation: view, properties: {table: listed_b.v}}\n---*/\nSELECT id FROM t")
    try:
        home.run("t"), home.run("v")
        found = listed(home, "listed_*")
    finally:
        for database in ("listed_b", "listed_a"):
            spark.sql(f"DROP DATABASE IF EXISTS {database} CASCADE")
    table, view = found["lake.listed_a.t"], found["lake.listed_b.v"]
    assert [table[key] for key in ("rows", "comment", "read_by", "problem")] == [2, "Two", ["v"], None]
    assert table["columns"] == [{"name": "id", "type": "bigint", "comment": "Key"}] and table["updated"]
    assert (view["kind"], view["problem"]) == ("view", None)
