import duckdb
import pytest
from deltalake import DeltaTable, write_deltalake

ROWS = 3_200_000


@pytest.mark.slow
def test_a_merge_into_a_table_larger_than_the_memory_limit(home):
    rows = duckdb.sql(f"SELECT range AS k, sha256(range::VARCHAR) || md5(range::VARCHAR) AS v FROM range({ROWS})")
    write_deltalake(home.path(), rows.to_arrow_reader())
    assert sum(file.stat().st_size for file in home.path().glob("*.parquet")) > 300e6
    home.processing("merge", sql="SELECT k + 10 AS k, v FROM out WHERE k % 10 = 0", primary_key_columns="k")
    done = home.cli("run", "job", "job", GUZZLE_MEMORY_LIMIT="300MB")
    assert f"inserted: 1  updated: {ROWS // 10 - 1:,}" in done.stdout, done.stderr
    assert DeltaTable(home.path()).count() == ROWS + 1


def test_a_limit_that_is_no_size(home):
    home.processing("append", sql="SELECT 1 AS k")
    assert "Give a size of at least 300MB" in home.cli("run", "job", "job", GUZZLE_MEMORY_LIMIT="lots").stderr
