"""Valid SQL that the embedded engine cannot run goes to Spark, and no message blames it."""

import pytest

from guzzle_magic import Guzzle, GuzzleError

# Each fails at another step: parsing, typing, naming, DuckDB's planning, a rare value, an overflow
# that Spark skips, and a known gap.
VALID = {
    "SELECT sum(n) OVER (CLUSTER BY n) AS n FROM src": 1,
    "SELECT n FROM (SELECT n, n FROM src)": 1,
    "(SELECT n + 1 AS m FROM src) ORDER BY n": 2,
    "SELECT n + 1 AS n FROM src GROUP BY 1 + n": 2,
    "SELECT int(get_json_object(concat('{''a'':', n, '}'), '$.a')) AS n FROM src": 1,
    "SELECT int(n % 2 = 0 AND tinyint(n * 500) > 0) AS n FROM src": 0,
    "SELECT n + 1 AS n FROM src |> WHERE n > 1": 2,
}


@pytest.fixture
def guzzle(home):
    home.put("src", [{"n": 1}])
    return Guzzle(home.root)


@pytest.mark.parametrize("query", VALID)
def test_it_runs_on_spark(spark, home, guzzle, query):
    result = guzzle.sql(query)
    assert (result.to_arrow()[0].to_pylist(), result.engine) == ([VALID[query]], "spark")
    home.processing("overwrite", sql=query)
    assert "It ran on Spark" in guzzle.run_job("job").message
    assert home.rows() == [(VALID[query],)]


@pytest.mark.parametrize("query", VALID)
def test_without_spark_the_message_offers_it(home, guzzle, query):
    with pytest.raises(GuzzleError, match="run it on Spark") as caught:
        home.guzzle.sql(query)
    assert "DuckDB" not in str(caught.value)


@pytest.mark.parametrize("query", ["SELECT m FROM src", "SELECT * FROM srcs", "SELECT 1 / (n - 1) FROM src"])
def test_a_sure_mistake_starts_no_spark(home, guzzle, query):
    with pytest.raises(GuzzleError) as caught:
        home.guzzle.sql(query)
    assert "Spark" not in str(caught.value)


def test_a_syntax_error_stops_the_job_before_its_pre_sql(spark, home, guzzle):
    home.put("out", [{"n": 9}])
    home.processing("append", sql="SELECT n FROM src WHERE n > AND 1 2", properties={"pre_sql": ["DELETE FROM out"]})
    with pytest.raises(GuzzleError, match="PARSE_SYNTAX_ERROR"):
        guzzle.run_job("job")
    assert home.rows() == [(9,)]


def test_a_script_that_has_changed_a_table_does_not_start_again(home, guzzle):
    with pytest.raises(GuzzleError, match="run it on Spark"):
        guzzle.sql("INSERT INTO src VALUES (2); SELECT get_json_object(concat('{''a'':', n, '}'), '$.a') FROM src")
    assert home.rows(table="src") == [(1,), (2,)]


@pytest.mark.parametrize("value", ["INTERVAL 1 DAY", "parse_json('1')", "array(parse_json('1'))"])
@pytest.mark.parametrize("statement", ["CREATE TABLE out AS SELECT {} AS v", None])
def test_the_embedded_engine_stores_no_interval_or_variant(home, value, statement):
    home.processing("overwrite", sql=f"SELECT {value} AS v")
    with pytest.raises(GuzzleError, match=r"does not run storing a column of type|cannot hold an interval"):
        home.guzzle.sql(statement.format(value)) if statement else home.run()
    assert home.version() is None


def test_a_table_with_a_variant_column_is_written_and_read_by_spark(spark, home, guzzle):
    home.code("out.sql", "SELECT parse_json(concat('{\"a\":', n, '}')) AS v FROM src")
    guzzle.run_job("out")
    result = guzzle.sql("SELECT * FROM out")
    assert (result.to_json(), result.engine) == ([{"v": '{"a":1}'}], "spark")


def test_sql_that_only_spark_parses_finds_its_tables_and_views(spark, home, guzzle):
    home.put("hidden", [{"n": 100}])
    home.code("doubled.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT n * 2 AS n FROM src")
    guzzle.run_job("doubled")
    query = """WITH hidden AS (SELECT 5 AS n) SELECT src.n AS a, doubled.n AS b, hidden.n AS c, old.n !> 1 AS d
        FROM src, doubled JOIN hidden, shop.src VERSION AS OF 0 old"""
    assert guzzle.sql(query).to_json() == [{"a": 1, "b": 2, "c": 5, "d": True}]
