"""VACUUM and checkpoints on a table with deletion vectors, by us, by deltalake and by Spark."""

import json
import os

import pytest
from connectors.datastores.test_object_stores import bucket, scheme, server  # noqa: F401
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from support.home import Home
from support.vector_model import vectors

ON = {"delta.enableDeletionVectors": "true"}


class Table:
    """Two partitions of 50 rows, and the party whose turn it is."""

    def __init__(self, home, party, spark):
        self.home, self.party, self.spark = home, party, spark
        self.sql, self.path, self.spark_name = home.guzzle.sql, home.path(), f"delta.`{home.path()}`"
        home.put("out", [{"k": k, "part": k % 2} for k in range(100)], configuration=ON, partition_by="part")

    def delete(self, key):
        if self.spark:
            self.spark.sql(f"DELETE FROM {self.spark_name} WHERE k = {key}")
        elif self.party == "deltalake":
            DeltaTable(self.path).delete(f"k = {key}")
        else:
            self.sql(f"DELETE FROM out WHERE k = {key}")

    def vacuum(self):
        if self.spark:
            self.spark.sql(f"VACUUM {self.spark_name}")
        elif self.party == "deltalake":
            for is_full in (False, True):  # Only a full one looks for vectors.
                DeltaTable(self.path).vacuum(dry_run=False, full=is_full)
        else:
            self.sql("VACUUM out")

    def checkpoint(self):
        if self.spark:
            logs = self.spark._jvm.org.apache.spark.sql.delta.DeltaLog
            logs.forTable(self.spark._jsparkSession, str(self.path)).checkpoint()
        else:
            DeltaTable(self.path).create_checkpoint()  # As we do.

    def make_old(self, until_version):
        """Every file is then past the retention period, and so is each removal up to that version."""
        for path in self.path.rglob("*.*"):
            if "_delta_log" not in path.parts:
                os.utime(path, (0, 0))
        for entry in sorted(self.path.glob("_delta_log/*.json"))[: until_version + 1]:
            actions = list(map(json.loads, entry.read_text().splitlines()))
            for action in actions:
                action.get("remove", {})["deletionTimestamp"] = 1
            entry.write_text("\n".join(map(json.dumps, actions)))

    def missing_keys(self, as_of=""):
        keys = sorted(self.sql(f"SELECT k FROM out {as_of}").to_arrow()["k"].to_pylist())
        assert len(keys) == len(set(keys))
        if not as_of:
            assert self.home.rows("k") == [(k,) for k in keys]
        if self.spark:
            assert sorted(row.k for row in self.spark.sql(f"SELECT k FROM {self.spark_name} {as_of}").collect()) == keys
        return sorted(set(range(100)) - set(keys))


@pytest.fixture(params=["guzzle", "deltalake", pytest.param("spark", marks=pytest.mark.spark)])
def table(home, request):
    return Table(home, request.param, request.getfixturevalue("spark") if request.param == "spark" else None)


def test_vacuum_keeps_every_file_of_the_recent_versions(table):
    table.sql("DELETE FROM out WHERE k = 0")
    table.sql("DELETE FROM out WHERE k IN (1, 2)")  # One file holds both partitions' vectors.
    table.sql("DELETE FROM out WHERE k = 4")
    table.sql("DELETE FROM out WHERE part = 0")  # A Parquet file that was removed long ago, and again just now.
    table.make_old(until_version=3)

    table.vacuum()

    assert table.missing_keys() == [0, 1, *range(2, 100, 2)]
    assert table.missing_keys("VERSION AS OF 3") == [0, 1, 2, 4]
    assert len(list(table.path.glob("deletion_vector_*"))) == 2
    with pytest.raises(GuzzleError, match="as happens after a VACUUM"):
        table.sql("RESTORE TABLE out TO VERSION AS OF 1")
    table.sql("RESTORE TABLE out TO VERSION AS OF 3")
    assert table.missing_keys() == [0, 1, 2, 4]


def test_a_checkpoint_alone_carries_the_vectors_on(table):
    table.sql("DELETE FROM out WHERE k < 2")
    table.delete(2)
    table.checkpoint()
    (checkpoint,) = table.path.glob("_delta_log/*.checkpoint.parquet")
    for entry in table.path.glob("_delta_log/[0-9]*"):
        if entry.name[:20] < checkpoint.name[:20]:
            entry.unlink()

    table.sql("DELETE FROM out WHERE k = 3")
    assert 2 in vectors(table.path)
    table.delete(4)
    assert table.missing_keys() == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_vectors_in_an_object_store_are_respected_and_restored_only_if_there(home, bucket, tmp_path):  # noqa: F811
    local = Table(Home(tmp_path / "local"), "guzzle", None)
    for key in (0, 2):
        local.delete(key)
    first_vector = min(local.path.glob("deletion_vector_*"), key=lambda path: path.stat().st_size)
    for path in set(local.path.rglob("*.*")) - {first_vector}:
        bucket.put_object(Key=f"lake/default/out/{path.relative_to(local.path)}", Body=path.read_bytes())
    sql = home.guzzle.sql

    sql("DELETE FROM out WHERE k = 4")
    assert sql("SELECT count(*) AS n, sum(k) AS total FROM out").to_json() == [{"n": 97, "total": 4950 - 6}]
    with pytest.raises(GuzzleError, match="as happens after a VACUUM"):
        sql("RESTORE TABLE out TO VERSION AS OF 1")
    sql("RESTORE TABLE out TO VERSION AS OF 2")
    assert sql("SELECT count(*) AS n, sum(k) AS total FROM out").to_json() == [{"n": 98, "total": 4950 - 2}]
