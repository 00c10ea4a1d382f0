"""SQL whose meaning depends on the endpoint and the run: temporary views, time travel, SHOW and DESCRIBE."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from guzzle_magic import GuzzleError

ORDERS = [{"id": 1, "city": "Oslo", "n": 5}, {"id": 2, "city": "Rome", "n": 7}]


@pytest.fixture
def sql(home):
    home.put("orders", ORDERS)
    return lambda text: [tuple(row.values()) for row in home.guzzle.sql(text, endpoint="lake").to_json()]


def test_a_change_says_how_many_rows_it_affected(home, sql):
    merge = "MERGE INTO orders USING (SELECT explode(array(2, 3)) AS k) ON id = k WHEN MATCHED THEN DELETE"
    for statement, said in (
        ("UPDATE orders SET n = n + 1", "2 rows affected."),
        (f"{merge} WHEN NOT MATCHED THEN INSERT (id) VALUES (k)", "2 rows affected."),
        ("DELETE FROM orders WHERE id = 2", "0 rows affected."),
        ("DELETE FROM orders WHERE id = 1;", "1 row affected."),
    ):
        assert repr(home.guzzle.sql(statement, "lake")) == said
    assert sql("SELECT id FROM orders") == [(3,)]


def test_a_temporary_view_follows_its_table_and_ends_with_the_command(sql):
    script = """CREATE TEMP VIEW big (k COMMENT 'x', n) AS SELECT id, n FROM orders WHERE n > 6;
        CREATE OR REPLACE TEMPORARY VIEW orders AS SELECT id * 10 AS id FROM orders; -- It hides the table.
        INSERT INTO shop.orders SELECT 3, 'Bern', n + 1 FROM big;
        WITH big AS (SELECT k FROM BIG) SELECT k, orders.id FROM big JOIN orders ON k * 10 = id ORDER BY k"""
    assert sql(script) == [(2, 20), (3, 30)]
    with pytest.raises(GuzzleError, match=r"no table shop\.big"):
        sql("SELECT * FROM big")


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("CREATE TEMP VIEW orders AS SELECT 2", "already exists"),
        ("CREATE OR REPLACE TEMP VIEW orders AS SELECT * FROM orders", "reads itself"),
        ("DROP TABLE orders", "orders is a temporary view"),
        ("DROP VIEW IF EXISTS other; DROP VIEW orders; DROP VIEW orders", "no temporary view orders"),
    ],
)
def test_a_statement_about_a_view_never_reaches_the_table_of_that_name(home, sql, statement, words):
    with pytest.raises(GuzzleError, match=words):
        sql(f"CREATE TEMP VIEW orders AS SELECT 1 AS id; {statement}")
    assert home.version("orders") == 0


def test_timestamp_as_of_goes_by_the_times_in_the_history(home, sql):
    home.put("orders", ORDERS[:1])
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    first, second = times = [today - timedelta(days=3), today - timedelta(days=1)]
    for version, time in enumerate(times):
        os.utime(home.path("orders") / f"_delta_log/{version:020}.json", (time.timestamp(),) * 2)
    assert [row[1] for row in sql("DESCRIBE HISTORY orders")] == [second, first]
    for moment, rows in {f"'{first}'": 2, f"DATE '{second:%F}' - INTERVAL 1 SECOND": 2, f"'{second:%F}'": 1}.items():
        assert sql(f"SELECT count(orders.id) FROM orders TIMESTAMP AS OF {moment}") == [(rows,)]
    for moment in (f"'{first - timedelta(seconds=1)}'", f"'{second:%F} 00:00:00.001'"):
        with pytest.raises(GuzzleError, match=r"before the|after the"):
            sql(f"SELECT * FROM orders TIMESTAMP AS OF {moment}")


def test_show_lists_the_endpoints_folders(home, sql):
    home.put("../hr/staff", [{"id": 1}])
    home.code("recent.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT id FROM orders")
    home.run("recent")
    assert sql("SHOW DATABASES") == [("hr",), ("shop",)]
    assert sql("SHOW SCHEMAS LIKE 'H*|x'") == [("hr",)]
    assert sql("DESCRIBE DATABASE hr")[-1] == ("Location", str(home.root / "data/lake/hr"))
    assert sql("SHOW TABLES IN hr") == [("hr", "staff", False)]
    assert sql("CREATE TEMP VIEW o AS SELECT 1; SHOW TABLES 'o*'") == [("shop", "orders", False), ("", "o", True)]
    assert sql("SHOW VIEWS") == [("shop", "recent", False)]
    assert sql("SHOW COLUMNS IN staff FROM hr") == sql("SHOW COLUMNS FROM recent") == [("id",)]
    assert sql("SELECT hr.staff.id, orders.n FROM hr.staff JOIN (TABLE orders) orders USING (id)") == [(1, 5)]


@pytest.mark.parametrize(
    "statement",
    [
        *("USE shop", "DROP SCHEMA IF EXISTS shop CASCADE", "ALTER TABLE orders RENAME TO old"),
        *("CREATE VIEW v AS SELECT 1", "CREATE GLOBAL TEMP VIEW v AS SELECT 1", "CACHE TABLE v AS SELECT 1"),
    ],
)
def test_a_statement_that_needs_a_catalog_stops_the_script_before_it_starts(home, sql, statement):
    with pytest.raises(GuzzleError, match="needs a catalog"):
        sql(f"DELETE FROM orders; {statement}")
    assert home.version("orders") == 0


def test_a_view_of_values_keeps_the_names_of_its_columns(sql):
    script = """CREATE TEMP VIEW fixes AS VALUES (9, 2) AS t(n, id);
        MERGE INTO orders USING fixes ON orders.id = fixes.id WHEN MATCHED THEN UPDATE SET n = fixes.n;
        SELECT id, n FROM orders ORDER BY id"""
    assert sql(script) == [(1, 5), (2, 9)]


def test_a_result_may_hold_intervals_and_variants(sql):
    query = """SELECT TIMESTAMP '2024-03-02 01:00' - TIMESTAMP '2024-03-01' AS a, INTERVAL 14 MONTHS AS b,
        parse_json('{"k": {"z": 1.50, "a": "x"}}'):k AS c, array(INTERVAL 1 DAY) AS d"""
    assert sql(query) == [(timedelta(hours=25), "INTERVAL '14' MONTH", '{"a":"x","z":1.5}', "[INTERVAL '1' DAY]")]


def test_sql_jobs_with_views_pivots_and_recursion_are_built_in_order(home):
    home.put("raw", [{"id": n, "boss": n - 1, "attrs": f'{{"site": "{"ab"[n % 2]}"}}', "unused": 0} for n in (1, 2, 3)])
    home.code(
        "tree.sql",
        """CREATE TEMP VIEW sites AS SELECT id, boss, parse_json(attrs):site::string AS site FROM raw;
        WITH RECURSIVE tree AS (
            SELECT id, site, 1 AS depth FROM sites WHERE boss = 0
            UNION ALL SELECT s.id, s.site, depth + 1 FROM sites s JOIN tree ON s.boss = tree.id)
        SELECT site, depth FROM tree;""",
    )
    home.code("sites.sql", "SELECT * FROM tree PIVOT (sum(depth) FOR site IN ('a', 'b'))")
    assert home.guzzle.build().ran == ["tree", "sites"]
    assert (home.rows("a", "b", table="sites"), home.guzzle.build().ran) == ([(2, 4)], [])
