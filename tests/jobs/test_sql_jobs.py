"""Jobs that are `.sql` files."""

import pytest

from guzzle_magic import GuzzleError

ORDERS = [
    {"id": 1, "day": "mon", "cents": 150},
    {"id": 2, "day": "mon", "cents": 50},
    {"id": 3, "day": "tue", "cents": 7},
]


@pytest.fixture
def home(home):
    home.put("orders", ORDERS)
    return home


def test_a_query_replaces_the_table_of_its_name_with_its_columns(home):
    home.code("marts/sales/out.sql", "SELECT day, sum(cents) AS cents FROM orders GROUP BY day;\n")
    home.run("out")
    assert home.rows() == [("mon", 200), ("tue", 7)]

    home.code("marts/sales/out.sql", "SELECT id FROM orders WHERE id > 9")
    home.run("out")
    assert (home.rows(), home.types()) == ([], {"id": "long"})


def test_a_header_takes_the_keys_of_a_yaml_job(home):
    home.put("out", [{"day": "sun", "cents": 1}, {"day": "mon", "cents": 1}])
    home.code(
        "revenue.sql",
        """
        /*---
        description: Revenue by day.
        target: {operation: merge, primary_key_columns: [day], incremental: true, properties: {table: out}}
        ---*/
        SELECT day, sum(cents) AS cents FROM orders WHERE cents > ${least} GROUP BY day
        """,
    )
    home.run("revenue", least=10)
    assert home.rows() == [("mon", 200), ("sun", 1)]


def test_two_jobs_of_one_name_are_refused(home):
    home.code("a/out.sql", "SELECT 1 AS n")
    home.code("b/out.sql", "SELECT 2 AS n")
    with pytest.raises(GuzzleError, match=r"a/out.sql: conf/default/jobs/b/out.sql has the same name"):
        home.run("out")


def test_two_delta_endpoints_need_a_default(home):
    home.conf("instance/physical-endpoints/other", {"technology": "delta", "path": "data/other"})
    home.code("out.sql", "SELECT id FROM orders")
    home.fails("out.sql:1", "lake", "other", "default_endpoint", name="out")
    home.conf("guzzle", {"default_endpoint": "lake"})
    home.run("out")
    assert home.rows() == [(1,), (2,), (3,)]
