"""The expected rows are those of the same query in a job that has never run."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from guzzle_magic import GuzzleError
from guzzle_magic.orchestration.build.steps import BuildStep

SALES = {"k": pa.int64(), "shop": pa.string(), "v": pa.int32(), "price": pa.decimal128(9, 2), "f": pa.float64()}
SALES |= {"day": pa.date32()}
OLD = [
    (1, "a", 10, "1.10", 0.1, 1),
    (2, "", None, None, None, 2),
    (None, None, 5, "0.05", 1e17, 2),
    (4, "b", 1, "1", 0, 1),
]
NEW = [(1, "a", 10, "1.10", 0.1, 1), (None, None, -7, "9.99", -1e17, 3), (3, "", None, None, float("inf"), 2)]


def sales(rows):
    typed = ((k, shop, v, price and Decimal(price), f, date(2026, 1, day)) for k, shop, v, price, f, day in rows)
    return pa.Table.from_pylist([dict(zip(SALES, row, strict=True)) for row in typed], pa.schema(SALES))


@pytest.fixture
def shop(home):
    home.put("sales", sales(OLD))
    home.put("shops", [{"shop": "a", "city": "Oslo"}, {"shop": "a", "city": "Rome"}, {"shop": "c", "city": "Bern"}])
    return home


def append(home, rows=NEW, table="sales"):
    write_deltalake(home.path(table), sales(rows) if isinstance(rows, list) else rows, mode="append")


def refreshed(home, sql, change=append, header=""):
    """Builds the query, makes the change, and gives the next build's account, having checked its table."""
    header = header and f"/*---\n{header}\n---*/\n"
    home.code("out.sql", header + sql)
    home.guzzle.build()
    change(home)
    home.code("afresh.sql", header + sql)
    job = home.guzzle.build().jobs["out"]
    assert (home.rows(), home.arrow().schema) == (home.rows(table="afresh"), home.arrow("afresh").schema)
    assert home.guzzle.build().ran == []
    return job


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM sales",
        "SELECT k, upper(shop) AS shop, f * 2 AS f FROM shop.sales WHERE v > 0 ORDER BY k",
        "SELECT k FROM sales WHERE k = 4",
        "SELECT sales.k, city FROM sales LEFT JOIN shops USING (shop)",
        "SELECT k, city FROM shops JOIN sales s ON s.shop = shops.shop",
        "SELECT k, city FROM shops RIGHT JOIN sales USING (shop)",
        "SELECT k FROM sales ANTI JOIN shops USING (shop)",
        "SELECT k, (SELECT count(*) FROM shops o WHERE o.shop = s.shop) AS n FROM sales s",
        "SELECT k, x FROM sales LATERAL VIEW explode(array(v, 1)) t AS x",
        "WITH sales AS (SELECT * FROM shop.sales WHERE v > 0), b AS (SELECT k FROM sales) SELECT k FROM b",
        "SELECT k, sum(v) AS v, sum(price) AS p, count(*) AS n, count(v) AS m, min(day) AS d FROM sales GROUP BY k",
        "SELECT shop, 'all' AS kind, max(f) AS f, min(shop) AS low, count_if(v > 5) AS n FROM sales GROUP BY ALL",
        "SELECT sum(v) FILTER (WHERE k = 3) AS v, count(*) AS n FROM sales",
        "SELECT k % 2 AS odd, year(day) AS y, sum(v) AS v FROM sales GROUP BY odd, 2",
        "SELECT v % 2 AS v, sum(k) AS k FROM sales GROUP BY V % 2",
        "WITH t AS (SELECT city, sum(price) AS p FROM sales JOIN shops USING (shop) GROUP BY city) SELECT * FROM t",
    ],
)
def test_only_the_new_rows_are_processed(shop, sql):
    job = refreshed(shop, sql)
    assert job == {
        "action": "run",
        "reason": job["reason"].split()[0] + " has changed. It is refreshed incrementally, from 3 new rows.",
        "incremental": True,
    }


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("SELECT k, sum(f) AS f FROM sales GROUP BY k", "f is a double"),
        ("SELECT f, count(*) AS n FROM sales GROUP BY f", "f is a double"),
        ("SELECT k, avg(v) AS v FROM sales GROUP BY k", "`avg(v)` is not a plain sum"),
        ("SELECT count(DISTINCT k) AS n FROM sales", "is not a plain sum"),
        ("SELECT k, sum(v) + 1 AS n FROM sales GROUP BY k", "is not a plain sum"),
        ("SELECT k, sum(v) AS s, s * 2 AS twice FROM sales GROUP BY k", "`s * 2` is not a plain sum"),
        ("SELECT k, count(*) AS n FROM sales GROUP BY k HAVING count(*) > 1", "it has HAVING"),
        ("SELECT * FROM (SELECT k, count(*) AS n FROM sales GROUP BY k) WHERE n > 1", "GROUP BY below its last step"),
        ("SELECT n + 1 AS n FROM (SELECT count(*) AS n FROM sales)", "aggregates below its last step"),
        ("SELECT sum(v) AS v FROM sales GROUP BY k", "groups by `k`, which is not among its columns"),
        ("SELECT k % 2 AS k, sum(v) AS v FROM sales GROUP BY k", "groups by `k`"),
        ("SELECT x % 2 AS x, sum(v) AS v FROM (SELECT k AS x, v FROM sales) GROUP BY x", "groups by `x`"),
        ("SELECT k, count(*) AS n FROM sales GROUP BY ROLLUP (k)", "grouping sets"),
        ("SELECT DISTINCT k FROM sales", "it has DISTINCT"),
        ("SELECT k FROM sales ORDER BY k LIMIT 2", "it has LIMIT"),
        ("SELECT k, count(*) OVER () AS n FROM sales", "a window function"),
        ("SELECT k FROM sales WHERE rand() < 2", "it calls rand"),
        ("SELECT a.k FROM sales a JOIN shop.sales b USING (k)", "more than once"),
        ("WITH s AS (SELECT * FROM sales) SELECT a.k FROM s a JOIN s b USING (k)", "does not read s exactly once"),
        ("SELECT city, k FROM shops LEFT JOIN sales USING (shop)", "on the right of a LEFT JOIN"),
        ("SELECT city, k FROM sales FULL OUTER JOIN shops USING (shop)", "on the left of a FULL OUTER JOIN"),
        ("SELECT city FROM shops SEMI JOIN sales USING (shop)", "on the right of a SEMI JOIN"),
        ("SELECT city FROM shops WHERE shop IN (SELECT shop FROM sales)", "read in a subquery"),
        ("SELECT city, (SELECT count(*) FROM sales) AS n FROM shops", "read in a subquery"),
        ("SELECT shop FROM sales UNION ALL SELECT shop FROM shops", "it has UNION"),
        ("SELECT k FROM sales JOIN (SELECT first(shop) AS c FROM shops WHERE city = 'Bern')", "first in a subquery"),
    ],
)
def test_any_other_query_is_rebuilt_in_full(shop, sql, why):
    job = refreshed(shop, sql)
    assert not job["incremental"]
    assert "It is rebuilt in full, because " in job["reason"]
    assert why in job["reason"]


TOTALS = "SELECT city, sum(v) AS v FROM sales LEFT JOIN shops USING (shop) GROUP BY city"
GAIN_UNSEEN = "sales has not just gained rows"
VECTORS = "ALTER TABLE sales SET TBLPROPERTIES (delta.enableDeletionVectors = true)"


def statements(*steps):
    def change(home):
        for step in steps:
            step(home) if callable(step) else home.guzzle.sql(step)

    return change


def vacuum(home):
    DeltaTable(home.path("sales")).vacuum(0, dry_run=False, enforce_retention_duration=False)


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        ([append, "OPTIMIZE sales", append], "from 6 new rows"),
        (["OPTIMIZE shops", append, vacuum], "from 3 new rows"),
        ([append, "DELETE FROM sales WHERE k = 4", "RESTORE TABLE sales TO VERSION AS OF 1"], "from 3 new rows"),
        ([append, "UPDATE shops SET city = city", "UPDATE out SET v = v"], "from 3 new rows"),
        ([append, "OPTIMIZE sales", vacuum], GAIN_UNSEEN),
        ([append, "DELETE FROM sales WHERE k = 4"], GAIN_UNSEEN),
        ([append, "ALTER TABLE sales ADD COLUMNS (city2 string)"], GAIN_UNSEEN),
        (["DROP TABLE sales", append, append], GAIN_UNSEEN),
        ([VECTORS, append, "DELETE FROM sales WHERE k = 4"], GAIN_UNSEEN),
        ([VECTORS, append, "DELETE FROM sales WHERE k = 3"], "from 2 new rows"),
        ([append, "INSERT INTO shops VALUES ('b', 'Graz')"], "has changed too"),
        ([append, "UPDATE out SET v = 0"], "its table was changed by something else"),
    ],
)
def test_what_happened_to_the_tables_decides(shop, steps, why):
    assert why in refreshed(shop, TOTALS, statements(*steps))["reason"]


def test_the_old_files_are_not_opened(shop):
    shop.code("clean.sql", "SELECT k, v FROM sales WHERE v > 0")
    shop.code("out.sql", "SELECT k, sum(v) AS v FROM clean GROUP BY k")
    shop.guzzle.build()
    for file in (*shop.path("sales").glob("*.parquet"), *shop.path("clean").glob("*.parquet")):
        file.write_text("")
    append(shop)
    plan = shop.guzzle.build(dry_run=True)
    assert (plan.jobs["clean"]["incremental"], shop.version("clean")) == (True, 0)
    assert "It is refreshed incrementally, from 1 new row." in str(shop.guzzle.build())
    assert shop.rows() == [(None, 5), (1, 20), (4, 1)]


@pytest.mark.parametrize("type_", [pa.int64(), pa.decimal128(38, 0)])
def test_a_sum_overflows_only_where_a_full_rebuild_would(home, type_):
    most = 2**63 - 1 if type_ == pa.int64() else 10**38 - 1

    def gain(*values):
        return lambda home: append(home, pa.table({"v": pa.array(values, type_)}), "big")

    gain(-most)(home)
    assert "fails on the new rows alone" in refreshed(home, "SELECT sum(v) AS v FROM big", gain(most, 9))["reason"]
    assert home.rows() == [(9,)]
    gain(most)(home)
    with pytest.raises(GuzzleError, match="2 jobs failed"):
        home.guzzle.build()
    assert home.rows() == [(9,)]


@pytest.mark.parametrize(
    ("header", "why"),
    [
        ("target: {properties: {post_sql: ['SELECT 1']}}", "it sets post_sql"),
        ("target: {partition_columns: [shop]}", "do not tell an empty shop from NULL"),
        ("target: {partition_columns: [day]}", "from 3 new rows"),
    ],
)
def test_settings(shop, header, why):
    sql = "SELECT shop, day, count(*) AS n FROM sales GROUP BY shop, day"
    assert why in refreshed(shop, sql, header=header)["reason"]


@pytest.mark.parametrize(("body", "why"), [("x * 2", "from 3 new rows"), ("x + floor(rand() / 2)", "it calls rand")])
def test_shared_functions_are_looked_into(shop, body, why):
    (folder := shop.root / "conf/default/functions").mkdir(parents=True)
    (folder / "own.sql").write_text(f"CREATE FUNCTION own(x BIGINT) RETURN {body};")
    assert why in refreshed(shop, "SELECT k, sum(own(v)) AS v FROM sales GROUP BY k")["reason"]


@pytest.mark.parametrize("keys", ["", " GROUP BY k"])
def test_the_first_rows_of_groups_that_had_none(shop, keys):
    sql = f"SELECT {'k, ' * bool(keys)}count(*) AS n, sum(price) AS p, min(day) AS d FROM sales WHERE v < 0{keys}"
    assert refreshed(shop, sql, header="target: {allow_empty_source: true}")["incremental"]
    assert shop.rows() == [(*[None] * bool(keys), 1, Decimal("9.99"), date(2026, 1, 3))]


def test_a_view_is_not_looked_into(shop):
    shop.code("every.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT * FROM sales")
    assert "it reads the view every" in refreshed(shop, "SELECT k FROM sales JOIN every USING (k)")["reason"]


def test_a_yaml_job_whose_new_rows_are_all_filtered_out(shop):
    shop.processing("overwrite", sql="SELECT k FROM sales WHERE k = 4")
    shop.guzzle.build()
    append(shop)
    assert (shop.guzzle.build().jobs["job"]["incremental"], shop.rows()) == (True, [(4,)])


def test_checks_see_the_whole_table(shop):
    shop.code("out.sql", "/*---\nchecks: [{unique: [k]}]\n---*/\nSELECT k FROM sales WHERE k > 0")
    shop.guzzle.build()
    append(shop)
    with pytest.raises(GuzzleError, match="out was left as it was"):
        shop.guzzle.build()
    assert shop.rows() == [(1,), (2,), (4,)]


def test_an_undone_refresh_is_made_again(shop):
    shop.code("out.sql", "SELECT k FROM sales WHERE k > 2")
    shop.guzzle.build()
    append(shop)
    shop.guzzle.command("undo", str(shop.guzzle.build().job_instance_id), "--yes")
    assert shop.rows() == [(4,)]
    assert (shop.guzzle.build().jobs["out"]["incremental"], shop.rows()) == (True, [(3,), (4,)])


def meanwhile(monkeypatch, work):
    """Does the work once, after a job has looked at its inputs and before it reads them."""
    pin, due = BuildStep._pin_inputs, [work]

    def late(*arguments):
        pin(*arguments)
        if due:
            due.pop()()

    monkeypatch.setattr(BuildStep, "_pin_inputs", late)


@pytest.mark.parametrize("compute", ["embedded", pytest.param("spark", marks=pytest.mark.spark)])
def test_a_job_reads_the_versions_that_its_record_names(home, monkeypatch, compute, request):
    if compute == "spark":
        request.getfixturevalue("spark")
        home.compute = "spark_default"
    home.put("today", [{"k": 1}])
    home.code("out.sql", "/*---\ntarget: {operation: append}\n---*/\nSELECT today.k FROM today")
    meanwhile(monkeypatch, lambda: home.put("today", [{"k": 2}]))
    home.guzzle.build()
    assert home.rows() == [(1,)]
    home.guzzle.build()
    assert home.rows() == [(1,), (2,)]


def test_rows_that_come_during_a_refresh_are_processed_once(shop, monkeypatch):
    shop.code("out.sql", "SELECT count(*) AS n FROM sales")
    meanwhile(monkeypatch, lambda: append(shop))
    shop.guzzle.build()
    assert (shop.guzzle.build().jobs["out"]["incremental"], shop.rows()) == (True, [(7,)])


def test_a_run_that_comes_just_before_a_refresh_is_not_added_to(shop, monkeypatch):
    shop.code("out.sql", "SELECT count(*) AS n FROM sales")
    shop.guzzle.build()
    append(shop)
    meanwhile(monkeypatch, lambda: shop.run("out"))
    assert (shop.guzzle.build().jobs["out"]["incremental"], shop.rows()) == (False, [(7,)])
