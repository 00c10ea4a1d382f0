"""Loading and querying DataFrames, and turning results into frames and plots."""

from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from IPython.core.interactiveshell import InteractiveShell

from guzzle_magic import Guzzle
from guzzle_magic.errors import GuzzleError, UsageError
from support.home import counts

ROWS = {"id": [1, 2], "name": ["a", None]}


@pytest.fixture
def notebook(home, monkeypatch):
    monkeypatch.setenv("GUZZLE_HOME", str(home.root))
    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext guzzle_magic")
    shell.user_ns["frame"] = pd.DataFrame(ROWS)
    return shell


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch, lambda r: pa.table(r).to_reader()]
)
def test_each_kind_of_frame_loads(home, make):
    assert counts(home.guzzle.load(make(ROWS), "out")) == (2, 0, 0)
    assert home.rows() == [(1, "a"), (2, None)]


def test_a_cell_that_is_run_twice_doubles_nothing_unasked(home, notebook):
    notebook.run_cell("%guzzle load {{frame}} out").raise_error()
    assert "operation=append" in str(notebook.run_cell("%guzzle load {{frame}} out").error_in_exec)
    assert home.version() == 0
    notebook.run_cell("%guzzle load {{frame}} out operation=append").raise_error()
    assert home.rows("id") == [(1,), (1,), (2,), (2,)]


def test_a_cell_queries_a_frame_and_its_result_is_a_frame_too(home, notebook):
    notebook.user_ns["found"] = notebook.run_cell("%%guzzle sql\nSELECT id * 2 AS twice FROM {{frame}}").result
    notebook.run_cell("%guzzle load {{found}} out").raise_error()
    assert home.rows() == [(2,), (4,)]
    assert notebook.run_cell('%guzzle sql "SELECT max(twice) AS n FROM {{found}}"').result.to_json() == [{"n": 4}]


def test_an_overwrite_replaces_the_columns_and_an_append_evolves_when_told(home):
    home.guzzle.load(pa.table(ROWS), "out")
    home.guzzle.load(pa.table({"id": [3]}), "out", operation="overwrite")
    with pytest.raises(GuzzleError, match="name"):
        home.guzzle.load(pa.table(ROWS), "out", operation="append")
    home.guzzle.load(pa.table(ROWS), "out", operation="append", on_schema_change="evolve")
    assert home.rows() == [(1, "a"), (2, None), (3, None)]


def test_a_merge_keeps_absent_keys_unless_told(home):
    merge = {"operation": "merge", "primary_key_columns": "id,name"}
    home.guzzle.load(pa.table(ROWS), "out", **merge)
    assert counts(home.guzzle.load(pa.table(ROWS)[:1], "out", **merge)) == (0, 0, 0)
    assert counts(home.guzzle.load(pa.table(ROWS)[:1], "out", delete_absent=True, **merge)) == (0, 0, 1)


def test_a_history_gets_its_dates(home):
    history = {"operation": "effective_date_merge", "primary_key_columns": "id"}
    home.guzzle.load(pa.table(ROWS), "out", business_date="2024-03-01", **history)
    home.guzzle.load(pa.table({"id": [1], "name": ["b"]}), "out", business_date="2024-03-02", **history)
    assert home.rows("id", "name", "valid_from", "valid_to") == [
        (1, "a", datetime(2024, 3, 1), datetime(2024, 3, 1, 23, 59, 59, 999999)),
        (1, "b", datetime(2024, 3, 2), None),
        (2, None, datetime(2024, 3, 1), None),
    ]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%guzzle load {{frame}} out operation=merge", "merge needs primary_key_columns"),
        ("%guzzle load {{frame}} out operation=upsert", "merge"),
        ("%guzzle load {{frame}} out opration=append", "Did you mean 'operation'"),
        ("%guzzle load {{frame}} out dry_run=true", "no option"),
        ("%guzzle load {{frame}} ../out", "not a table name"),
        ("%guzzle load {{absent}} out", "no Python variable 'absent'"),
        ("%guzzle load {{series}} out", "given no DataFrame"),
        ("%guzzle load frame out", "given no DataFrame"),
        ("%%guzzle sql\nSELECT {{least}}", "write ${least} in the SQL"),
    ],
)
def test_mistakes_are_named(home, notebook, cell, message):
    notebook.user_ns |= {"least": 1, "series": pd.Series([1])}
    assert message in str(notebook.run_cell(cell).error_in_exec)
    assert home.version() is None


def test_a_shell_has_no_frames(home):
    with pytest.raises(UsageError, match="Only Python and notebooks"):
        home.guzzle.command("sql", "SELECT * FROM {{frame}}")


def test_a_database_takes_a_frame_but_cannot_query_one(home):
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": "sqlite:///shop.db"})
    (home.root / "shop.db").touch()
    home.guzzle.load(pa.table(ROWS), "items", endpoint="db")
    assert home.guzzle.sql("SELECT count(*) AS n FROM items", "db").to_json() == [{"n": 2}]
    with pytest.raises(UsageError, match="cannot read a DataFrame"):
        home.guzzle.sql("SELECT * FROM {{frame}}", "db", frame=pa.table(ROWS))


def test_decimals_plot(home, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    rows = "VALUES (DATE '2024-03-02', 'York', 2.25), (DATE '2024-03-01', 'Hull', 1.50) AS t(day, city, revenue)"
    [line] = home.guzzle.sql(f"SELECT day, revenue FROM {rows}").plot().lines
    assert list(line.get_ydata()) == [1.5, 2.25]
    result = home.guzzle.sql(f"SELECT * FROM {rows}")
    assert [bar.get_height() for bar in result.plot("city").patches] == [2.25, 1.5]
    with pytest.raises(UsageError, match="Did you mean 'revenue'"):
        result.plot(y="revenu")
    with pytest.raises(UsageError, match="no numbers"):
        home.guzzle.sql(f"SELECT day, city FROM {rows}").plot()


def test_a_result_becomes_polars(home):
    result = home.guzzle.sql("SELECT 1.50 AS price, DATE '2024-03-01' AS day")
    assert result.to_polars().rows() == [(Decimal("1.50"), date(2024, 3, 1))]


def test_a_result_becomes_a_spark_frame_and_loads_again(home, spark):
    frame = home.guzzle.sql("SELECT 1.50 AS price, array(1) AS items").to_spark()
    assert frame.sparkSession is spark and frame.dtypes == [("price", "decimal(3,2)"), ("items", "array<int>")]
    home.guzzle.load(frame, "out")
    Guzzle(home.root, compute="spark_default").load(frame, "out", operation="append")
    assert home.rows() == [(Decimal("1.50"), [1])] * 2


def test_a_stream_is_whole_when_its_query_starts_again_on_spark(home, spark):
    query = "SELECT count(*) AS n FROM {{rows}} TABLESAMPLE (100 PERCENT)"
    result = Guzzle(home.root).sql(query, rows=pa.table(ROWS).to_reader())
    assert (result.engine, result.to_json()) == ("spark", [{"n": 2}])
