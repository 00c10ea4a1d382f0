"""Shared SQL functions. Spark's own `CREATE FUNCTION` says what each call must give."""

from decimal import Decimal

import pytest

from guzzle_magic import GuzzleError

FUNCTIONS = """
-- Money; in cents.
CREATE FUNCTION dollars(cents BIGINT) RETURNS DECIMAL(12, 2) COMMENT 'Cents (US), in dollars.' RETURN cents / 100;
CREATE FUNCTION twice(x INT) RETURN x * 2 -- A comment.
;
CREATE OR REPLACE FUNCTION plus(x INT COMMENT 'a, b', n INT DEFAULT 1) RETURNS INT DETERMINISTIC
RETURN plus.x + N;
CREATE FUNCTION four_times(x INT) RETURN twice(twice(x));
CREATE FUNCTION shifted(xs ARRAY<INT>, n INT) RETURN transform(xs, x -> x + n);
CREATE FUNCTION field_a(s STRUCT<a: INT, b: INT>, a INT) RETURN s.a + a;
CREATE FUNCTION labelled(x STRING) RETURN concat('x;(', x);
CREATE FUNCTION answer() RETURN 42;
"""
CALLS = [
    ("dollars(x * 100 + 5)", Decimal("3.05")),
    ("twice(x + 1)", 8),
    ("1 - TWICE (1 - x)", 5),
    ("twice('4')", 8),
    ("twice(twice(x))", 12),
    ("four_times(four_times(x))", 48),
    ("plus(x)", 4),
    ("plus(n => 10, x => x)", 13),
    ("plus(/* one, */ x, -- two)\n 2)", 5),
    ("shifted(array(1, 2), x)", [4, 5]),
    ("field_a(named_struct('a', 1, 'b', 2), x)", 4),
    ("labelled('twice(1), )')", "x;(twice(1), )"),
    ("labelled(x)", "x;(3"),
    ("twice(NULL)", None),
    ("answer( )", 42),
    ("(WITH twice (n) AS (SELECT 1) SELECT twice(n) FROM twice)", 2),
]
QUERY = f"SELECT {', '.join(f'{call} AS c{n}' for n, (call, _) in enumerate(CALLS))} FROM (SELECT 3 AS x)"


@pytest.fixture
def home(home):
    home.code("shared.sql", FUNCTIONS, "functions")
    return home


def test_calls_give_their_values(home):
    assert list(home.guzzle.sql(QUERY).table.to_pylist()[0].values()) == [value for _, value in CALLS]
    assert home.guzzle.command("validate").problems == []


@pytest.mark.spark
def test_sparks_own_functions_give_the_same(spark):
    from guzzle_magic.sql.functions import functions_in

    own = spark.newSession()
    for function in functions_in(FUNCTIONS, ""):
        own.sql(function.statement.replace("FUNCTION", "TEMPORARY FUNCTION", 1))
    # Spark cannot call a SQL function whose lambda uses a parameter.
    for call, value in (pair for pair in CALLS if "shifted" not in pair[0]):
        assert own.sql(f"SELECT {call} FROM (SELECT 3 AS x)").first()[0] == value, call


def test_the_rules_and_checks_of_a_yaml_job_call_them(home):
    home.file("a.csv", "n\n1\n2\n")
    rules = {"data_type": "int", "transform_sql": "twice(@)"}
    added = [{"name": "text", "value": "twice(1)"}]
    home.ingestion({"n": rules}, target={"additional_columns": added}, checks=[{"sql": "twice(n) IN (4, 8)"}])
    home.run()
    assert home.rows() == [(2, "twice(1)"), (4, "twice(1)")]


def test_a_database_keeps_its_own_function_of_that_name(home):
    home.code("own.sql", "CREATE FUNCTION sqlite_version() RETURN 'ours'", "functions")
    (home.root / "db.sqlite").touch()
    home.conf("instance/physical-endpoints/db", {"technology": "jdbc", "url": "sqlite:///db.sqlite"})
    home.code("out.sql", "/*--- source: {endpoint: db} ---*/ SELECT substr(sqlite_version(), 1, 1) AS v")
    home.run("out")
    assert home.rows() == [("3",)]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("twice(1, 2)", "twice takes 1 argument, not 2"),
        ("plus(n => 1)", "plus needs a value for 'x'"),
        ("plus(1, m => 1)", "plus has no parameter 'm'"),
        ("square(rand())", "another random value"),
    ],
)
def test_a_wrong_call_is_named_in_its_job(home, call, said):
    home.code("more.sql", "CREATE FUNCTION square(x DOUBLE) RETURN x * x", "functions")
    home.code("out.sql", f"SELECT {call} AS n")
    home.fails("out.sql:1", said, name="out")


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("CREATE FUNCTION f(cents INT) RETURN cent + 1", "f has no parameter 'cent'. Did you mean 'cents'?"),
        ("CREATE FUNCTION f(x INT) RETURN f(x)", "calls itself"),
        ("CREATE FUNCTION f(x) RETURN x", "needs a name and a type"),
        ("CREATE FUNCTION f(x INTT) RETURN x", "'INTT' is not a data type"),
        ("CREATE FUNCTION f(x INT) RETURN (SELECT max(id) FROM t)", "holds a query"),
        ("CREATE FUNCTION f(x INT) RETURNS TABLE (a INT) RETURN SELECT 1", "must RETURN one value"),
        ("CREATE FUNCTION twice(x INT) RETURN x", "also defines twice"),
        ("CREATE FUNCTION upper(x INT) RETURN x", "one of Spark's functions"),
        ("SELECT 1", "creates no function"),
    ],
)
def test_a_wrong_function_is_named_by_validate_and_stops_no_other_job(home, statement, said):
    home.code("more.sql", f"-- First.\n{statement}", "functions")
    with pytest.raises(GuzzleError) as caught:
        home.guzzle.command("validate")
    assert "functions/more.sql:2: " in str(caught.value) and said in str(caught.value)
    home.code("out.sql", "SELECT plus(1) AS n")
    home.run("out")
    assert home.rows() == [(2,)]
