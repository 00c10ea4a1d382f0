"""TPC-DS and TPC-H run embedded on Delta tables, and give Spark's rows and types.

Spark takes minutes over TPC-DS, so it answers only a few of those statements unless GUZZLE_LONG_TESTS is set.
"""

import os
import re

from benchmarks import tpc
from guzzle_magic import Guzzle
from guzzle_magic.sql.arrow import spark_schema
from support.differential.answers import Answer, Spark, python_rows
from support.differential.comparing import query_difference

IS_LONG = bool(os.environ.get("GUZZLE_LONG_TESTS"))
ALWAYS_COMPARED = ("q2", "q12", "q23a", "q36", "q49", "q66")
"""Decimal ratios: in a select list, a window, HAVING and a window's order."""


class ThroughSql:
    def __init__(self, home):
        self._guzzle = Guzzle(home, compute="embedded")

    def query(self, sql):
        rows = self._guzzle.sql(sql, endpoint="tpc").to_arrow()
        return Answer(rows.column_names, [str(c.type) for c in spark_schema(rows.schema)], python_rows(rows))


def in_any_order(query):
    """Rows that tie may come in either order, and so fall on either side of a LIMIT."""
    unlimited = re.sub(r"(?i)LIMIT \d+\s*$", "", query)
    return f"SELECT * FROM ({unlimited})"


def engines(spark, folder, suite, scale):
    tpc.write_tables(suite, scale, tables := folder / suite)
    real = Spark(spark, "UTC", {})
    for table in tables.iterdir():
        real.session.read.parquet(str(table)).createOrReplaceTempView(table.name)
    return real, ThroughSql(tpc.write_home(folder / "home", tables))


def compare(real, embedded, queries):
    """Returns the names of the queries that find nothing, and so prove little."""
    answers = {name: real.query(query) for name, query in queries.items()}
    assert [name for name, answer in answers.items() if answer is None] == []
    found = {name: query_difference(embedded, query, answers[name]) for name, query in queries.items()}
    assert {name: difference[:300] for name, difference in found.items() if difference} == {}
    return [name for name, answer in answers.items() if not any(map(any, answer.rows))]


def test_tpch(spark, tmp_path):
    queries = tpc.queries("tpch")
    assert len(queries) == 22
    assert compare(*engines(spark, tmp_path, "tpch", 0.01), queries) == []


def test_tpcds(spark, tmp_path):
    real, embedded = engines(spark, tmp_path, "tpcds", 0.3 if IS_LONG else 0.1)
    queries = tpc.queries("tpcds")
    assert len(queries) == 103
    queries["q90"] = queries["q90"].replace("5000 AND 5200", "0 AND 9000")  # Or, at this scale, it divides by zero.
    for query in queries.values():
        embedded.query(query)
    compared = {name: in_any_order(queries[name]) for name in (queries if IS_LONG else ALWAYS_COMPARED)}
    empty = compare(real, embedded, compared)
    assert len(empty) <= len(compared) // 5, empty
