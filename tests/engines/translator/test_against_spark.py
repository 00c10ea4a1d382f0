"""The embedded engine gives Spark's values and types, raises where Spark does, or refuses."""

import os
import random
import re
from bisect import bisect
from collections import Counter
from functools import cache

import pyarrow as pa
import pytest

from guzzle_magic.errors import GuzzleError, UnsupportedSql
from support.differential.answers import RAISES, Embedded, Spark
from support.differential.cases import as_expression, case_files, read_cases, registry_examples
from support.differential.comparing import expression_differences, is_unspecified, query_difference, runs_embedded
from support.differential.generating import random_expressions
from support.differential.statements import outcomes
from support.differential.tables import edge_tables
from support.home import Home

WITH_DAYLIGHT_SAVING = "America/New_York"
ETL_GROUPS = (
    *("agg", "array", "bitwise", "collection", "conditional", "conversion", "csv", "datetime", "generator", "hash"),
    *("json", "lambda", "map", "math", "predicate", "string", "struct", "url", "variant", "window"),
)
SEEDS = range(int(os.environ.get("GUZZLE_SQL_SEEDS", "1")))


@pytest.fixture(scope="module")
def engines(spark):
    return cache(lambda zone="UTC": (Spark(spark, zone, edge_tables()), Embedded(zone, edge_tables())))


def answers(embedded, query):
    try:
        embedded.query(query)
    except GuzzleError:
        return False
    return True


def differences(spark, embedded, table, cases, *, names=False):
    """The cases that differ or are refused, each with the reason."""
    expected = map(spark.query, cases) if table == "queries" else spark.expressions(table, cases)
    found = {}
    for case, answer in zip(cases, expected, strict=True):
        try:
            if table == "queries":
                found[case] = query_difference(embedded, case, answer, names=names)
            else:
                found[case] = expression_differences(embedded, table, case, answer)
        except UnsupportedSql as refusal:
            found[case] = str(refusal)
    return {case: reason for case, reason in found.items() if reason}


@pytest.mark.parametrize(
    ("name", "zone"),
    [*((name, "UTC") for name in case_files()), ("casts", WITH_DAYLIGHT_SAVING), ("datetimes", WITH_DAYLIGHT_SAVING)],
)
def test_cases(engines, name, zone):
    found = {}
    for table, cases in read_cases(name).items():
        found |= differences(*engines(zone), table, cases, names=True)
    assert found == {}


@pytest.mark.parametrize("zone", ["UTC", WITH_DAYLIGHT_SAVING])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions(engines, zone, seed):
    spark, embedded = engines(zone)
    generated = random_expressions(f"{zone} {seed}", 150)
    translated = [e for e in generated if runs_embedded(embedded, f"SELECT {e} FROM edge WHERE false")]
    assert len(translated) > 0.9 * len(generated)
    found = differences(spark, embedded, "edge", translated)
    # Beside a NULL, Spark may skip an operand that would fail. The embedded engine then fails.
    stricter = {case for case, rows in found.items() if all(f"embedded '{RAISES}'" in row for row in rows)}
    assert {case: rows for case, rows in found.items() if case not in stricter} == {}
    assert len(stricter) < 0.04 * len(translated), stricter


def test_the_examples_in_sparks_function_registry(engines, record_property):
    spark, embedded = engines()
    examples = registry_examples(spark.session)
    running = [(group, query) for group, query in examples if runs_embedded(embedded, query)]
    # Alone, a query goes to both engines in the same moment, and so on the same side of midnight.
    dated = re.compile("current_date|curdate")
    alone = [query for _, query in running if is_unspecified(query) or dated.search(query) or not as_expression(query)]
    together = [as_expression(query) for _, query in running if query not in alone]
    assert differences(spark, embedded, "one", together) | differences(spark, embedded, "queries", alone) == {}

    # Some examples need a table, or a setting such as the one that allows TIME.
    counted = [(group, query) for group, query in examples if group in ETL_GROUPS]
    answered = [(group, query) for group, query in counted if answers(embedded, query)]
    gaps = [(group, query) for group, query in counted if (group, query) not in answered and spark.runs(query)]
    run, missed = (Counter(group for group, _ in some) for some in (answered, gaps))
    shares = {group: f"{run[group]} of {run[group] + missed[group]}" for group in ETL_GROUPS}
    record_property("shares", shares)
    assert run.total() / (run.total() + missed.total()) >= 0.9, shares


def test_approximate_aggregates_are_exact_and_so_within_sparks_error(spark):
    generator = random.Random(1)
    values = [int(generator.lognormvariate(9, 2)) for _ in range(50_000)]
    tables, ordered = {"sample": pa.table({"v": values})}, sorted(values)
    query = "SELECT approx_count_distinct(v, 0.02), percentile_approx(v, array(0.1, 0.5, 0.9), 100) FROM sample"
    [(count, percentiles)] = Embedded("UTC", tables).query(query).rows
    assert (count, percentiles) == (len(set(values)), [ordered[4_999], ordered[24_999], ordered[44_999]])

    [(estimate, estimates)] = Spark(spark, "UTC", tables).query(query).rows
    assert estimate == pytest.approx(count, rel=3 * 0.02)
    ranks, estimated_ranks = ([bisect(ordered, value) for value in some] for some in (percentiles, estimates))
    assert estimated_ranks == pytest.approx(ranks, abs=len(values) / 100)


def test_statements_leave_the_same_tables(spark, tmp_path):
    homes = [Home(tmp_path / compute, compute) for compute in ("spark_default", "embedded")]
    for (statement, failure, table), (_, our_failure, our_table) in zip(*map(outcomes, homes), strict=True):
        assert (bool(our_failure), our_table) == (bool(failure), table), (statement, failure, our_failure)

    theirs, ours = (home.guzzle.sql("DESCRIBE HISTORY t LIMIT 2", endpoint="lake").to_arrow() for home in homes)
    assert ours.column_names == theirs.column_names
    assert ours["operation"][0] == theirs["operation"][0]
    assert ours.num_rows == theirs.num_rows


def test_descriptions_are_sparks_own(spark, tmp_path):
    home = Home(tmp_path)
    table = f"delta.`{home.path('t')}`"
    columns = "a INT NOT NULL COMMENT 'c', v VARCHAR(3), s STRUCT<x: DECIMAL(5,2), m: MAP<INT, DATE>>, p STRING"
    spark.sql(f"CREATE TABLE {table} ({columns}) USING delta PARTITIONED BY (p) TBLPROPERTIES ('k' = 'v')")
    home.guzzle.sql("INSERT INTO t VALUES (1, 'a', NULL, 'x')")
    for statement in (
        *("DESCRIBE {}", "DESC TABLE {} a", "DESC {} s", "DESCRIBE DETAIL {}", "DESCRIBE QUERY SELECT s, 1 b FROM {}"),
        *("SHOW COLUMNS IN {}", "SHOW TBLPROPERTIES {}"),
    ):
        theirs = spark.sql(statement.format(table)).toArrow().to_pylist()
        assert home.guzzle.sql(statement.format("t")).to_arrow().to_pylist() == theirs, statement
    theirs = spark.sql(f"DESCRIBE HISTORY {table}").toArrow()["timestamp"].to_pylist()
    assert home.guzzle.sql("DESCRIBE HISTORY t").to_arrow()["timestamp"].to_pylist() == theirs
    for statement in ("SHOW TABLES", "SHOW VIEWS", "SHOW DATABASES"):
        assert home.guzzle.sql(statement).to_arrow().column_names == spark.sql(statement).columns
