"""`.sql` and `.py` jobs, SQL functions, views and deferring environments, on each engine."""

from datetime import datetime
from decimal import Decimal

import pytest

from guzzle_magic import GuzzleError
from support.home import Home, counts

ORDERS = [
    {"id": 1, "day": "mon", "cents": 150},
    {"id": 2, "day": "mon", "cents": 55},
    {"id": 3, "day": "tue", "cents": 7},
]
VIEW = "/*---\ntarget: {operation: view}\n---*/\n"


@pytest.fixture
def home(home):
    home.put("orders", ORDERS)
    return home


def query(home, sql, **parameters):
    found = home.guzzle.sql(sql, **parameters).table
    return sorted(zip(*(column.to_pylist() for column in found.columns), strict=True))


def test_a_query_with_a_function_replaces_its_table_and_its_columns(home):
    home.code("money.sql", "CREATE FUNCTION dollars(c BIGINT) RETURNS DECIMAL(12, 2) RETURN c / 100", "functions")
    home.code("marts/out.sql", "SELECT day, dollars(sum(cents)) AS revenue FROM orders GROUP BY day;\n-- The end.\n")
    home.run("out")
    assert home.rows() == [("mon", Decimal("2.05")), ("tue", Decimal("0.07"))]

    home.code("marts/out.sql", "SELECT id FROM orders WHERE id > 9")
    home.run("out")
    assert (home.rows(), home.types()) == ([], {"id": "long"})


def test_a_query_may_drop_the_column_that_its_table_was_partitioned_by(home):
    home.code("out.sql", "/*---\ntarget: {partition_columns: [day]}\n---*/ SELECT * FROM orders")
    home.run("out")
    home.code("out.sql", "SELECT id FROM orders")
    home.run("out")
    assert home.rows() == [(1,), (2,), (3,)]


def test_a_job_that_reads_its_own_table_finds_it_empty_at_first(home):
    home.code(
        "out.sql",
        """
        /*---
        target: {operation: append}
        ---*/
        SELECT * FROM orders WHERE id > (SELECT coalesce(max(out.id), 0) FROM out)
        """,
    )
    assert counts(home.run("out")) == (3, 0, 0)
    home.put("orders", [*ORDERS, {"id": 4, "day": "wed", "cents": 1}])
    assert counts(home.run("out")) == (1, 0, 0)
    assert home.rows("id") == [(1,), (2,), (3,), (4,)]


@pytest.mark.parametrize(
    ("sql", "first", "second"),
    [
        (
            "SELECT o.id, o.cents + coalesce(s.total, 0) AS total FROM orders o LEFT JOIN shop.OUT s USING (id)",
            [(1, 150), (2, 55), (3, 7)],
            [(1, 300), (2, 110), (3, 14)],
        ),
        (
            "SELECT id, at FROM (SELECT id, TIMESTAMP '2024-03-01' AS at FROM orders WHERE id = 1)"
            " WHERE at > (SELECT coalesce(max(at) + INTERVAL 1 DAY, TIMESTAMP '2000-01-01') FROM out)",
            [(1, datetime(2024, 3, 1))],
            [],
        ),
        (
            "WITH new AS (SELECT id FROM orders WHERE id = 1) SELECT * FROM out UNION ALL SELECT * FROM new",
            [(1,)],
            [(1,), (1,)],
        ),
    ],
)
def test_a_job_may_select_from_its_own_table(home, sql, first, second):
    home.code("out.sql", sql)
    home.run("out")
    assert home.rows() == first
    home.run("out")
    assert home.rows() == second


def test_a_view_shows_the_present_rows_of_its_tables(home):
    home.code("large.sql", f"{VIEW}SELECT id, cents FROM orders WHERE cents > ${{least}} -- it's a comment")
    home.code("ids.sql", f"{VIEW}SELECT large.id FROM large")
    home.code("out.sql", "SELECT ids.id, l.cents FROM ids JOIN large l ON ids.id = l.id")
    assert counts(home.run("large", least=50)) == (0, 0, 0)
    home.run("ids")
    home.put("orders", [*ORDERS, {"id": 4, "day": "wed", "cents": 99}])
    home.run("out")
    assert home.rows() == [(1, 150), (2, 55), (4, 99)]


def test_a_table_becomes_a_view_and_undo_brings_it_back(home):
    home.code("out.sql", "SELECT id FROM orders WHERE id = 1")
    home.run("out")
    home.code("out.sql", f"{VIEW}SELECT day FROM orders WHERE id = 3")
    run = home.run("out")
    assert query(home, "SELECT * FROM out") == [("tue",)]
    home.guzzle.command("undo", str(run.job_instance_id), "--yes")
    assert query(home, "SELECT * FROM out") == home.rows() == [(1,)]


def test_python_merges_pandas_rows_under_the_tables_types(home):
    home.put("out", [{"day": "mon", "cents": Decimal("1.00")}, {"day": "sun", "cents": Decimal("200.00")}][::-1])
    home.code(
        "out.py",
        '''
        """---
        reads: [orders]
        parameters: {least: "${least}"}
        target: {operation: merge, primary_key_columns: [day], incremental: true}
        ---"""


        def run(context):
            orders = context.table("orders").to_pandas()
            return orders[orders.cents > int(context.parameters["least"])].groupby("day")[["cents"]].sum()
        ''',
    )
    assert counts(home.run("out", least=10)) == (0, 1, 0)
    assert home.rows() == [("mon", Decimal("205.00")), ("sun", Decimal("200.00"))]


def test_python_returns_arrow_rows_with_nanoseconds(home):
    home.code(
        "out.py",
        """
        import pyarrow as pa

        def run(context):
            return pa.table({"at": pa.array([1_000_001_999], pa.timestamp("ns", "UTC"))})
        """,
    )
    home.run("out")
    assert home.rows() == [(datetime(1970, 1, 1, 0, 0, 1, 1),)]


def test_python_works_on_spark_rows(home):
    home.code(
        "out.py",
        '''
        """---
        reads: [orders]
        ---"""
        def run(context):
            return context.table("orders").to_spark().where("id < 3").groupBy("day").count()
        ''',
    )
    if home.compute == "embedded":
        home.fails("Spark DataFrames", name="out")
    else:
        home.run("out")
        assert home.rows() == [("mon", 2)]


@pytest.fixture(params=["path", "database"])
def dev(request, home):
    """The tables of `dev`, which defers to `prod`, whose tables are the home's."""
    own = {"path": "dev/data/lake", "database": "shop"}
    if request.param == "database":
        own = {"path": "data/lake", "database": "dev"}
    home.conf("instance/physical-endpoints/dev_lake", {"technology": "delta", **own})
    home.conf("instance/environments/prod", {"endpoint_mapping": {"lake": "lake"}})
    home.conf("instance/environments/dev", {"defer": "prod", "endpoint_mapping": {"lake": "dev_lake"}})
    home.conf("guzzle", {"default_environment": "dev"})
    tables = Home(home.root / "unused")
    tables.path = lambda table="out": home.root / own["path"] / own["database"] / table
    return tables


def test_a_table_that_an_environment_lacks_is_read_from_the_one_that_it_defers_to(home, dev):
    home.put("out", [{"id": 3}])
    home.code(
        "out.sql",
        """
        /*---
        target: {operation: append}
        ---*/
        SELECT orders.id FROM ${endpoint.lake}.orders WHERE id NOT IN (SELECT id FROM out)
        """,
    )
    home.run("out")
    assert (dev.rows(), home.rows()) == ([(1,), (2,), (3,)], [(3,)])

    dev.put("orders", [{"id": 9}])
    home.run("out")
    assert dev.rows() == [(1,), (2,), (3,), (9,)]


def test_statements_read_but_never_change_a_deferred_table(home, dev):
    for statement in ("DELETE FROM orders", "UPDATE orders SET id = 0", "INSERT INTO orders SELECT * FROM orders"):
        with pytest.raises(GuzzleError, match="orders"):
            home.guzzle.sql(statement)
    home.guzzle.sql("DROP TABLE IF EXISTS orders")
    home.guzzle.sql("CREATE TABLE out AS SELECT id FROM orders")
    assert (dev.rows(), home.version("orders")) == ([(1,), (2,), (3,)], 0)
