"""Jobs that are `.py` files."""

import json
from datetime import date
from decimal import Decimal
from textwrap import dedent, indent

import pyarrow as pa
import pytest

from support.home import counts, framework


def python_job(home, body, header="reads: [src]", above=""):
    home.code("job.py", f'"""---\n{header}\n---"""\n{above}\ndef run(context):\n{indent(dedent(body), "    ")}\n')


@pytest.mark.parametrize(
    "suffix", ["", ".to_arrow()", ".to_arrow().to_reader()", ".to_pandas()", ".to_polars().lazy()"]
)
def test_rows_keep_their_values_and_types_through_each_library(home, suffix):
    schema = {"id": pa.int64(), "name": pa.string(), "day": pa.date32(), "tags": pa.list_(pa.string())}
    schema |= {"price": pa.decimal128(3, 2), "at": pa.timestamp("us", "UTC"), "ok": pa.bool_()}
    home.put("src", [(2**62 + 1, "007", date(2024, 3, 1), ["a"], Decimal("1.50"), 1, True), (None,) * 7], schema)
    python_job(home, f'return context.table("src"){suffix}')
    home.run()
    assert (home.rows(table="job"), home.types("job")) == (home.rows(table="src"), home.types("src"))


def test_a_history_is_kept_and_checked(home):
    target = {
        "operation": "effective_date_merge",
        "primary_key_columns": ["id"],
        "properties": {"table": "out"},
        "additional_columns": framework(since="w_eff_start_date_ts", until="w_eff_end_date_ts"),
    }
    header = f"reads: [src]\ntarget: {json.dumps(target)}\nchecks: [not_null: city]"
    python_job(home, 'return context.sql("SELECT id, upper(city) AS city FROM src").to_pandas()', header)
    for day, city in (("01", "oslo"), ("02", "rome")):
        home.put("src", [{"id": 1, "city": city}])
        home.run(business_date=f"2024-03-{day}")
    assert home.rows("city") == [("OSLO",), ("ROME",)]
    home.put("src", [(1, None)], {"id": pa.int64(), "city": pa.string()})
    home.fails("Checks failed", business_date="2024-03-03")


def test_its_own_table_is_empty_at_first(home):
    body = 'return pa.table({"n": [context.table("job").to_arrow().num_rows], "first": [context.is_first_run]})'
    python_job(home, body, "reads: [job]\ntarget: {operation: append}", "import pyarrow as pa")
    assert [counts(home.run()) for _ in range(2)] == [(1, 0, 0)] * 2
    assert home.rows(table="job") == [(0, True), (1, False)]


def test_reading_a_home_runs_no_python(home):
    marker = home.root / "ran"
    python_job(home, "return None", above=f"open({str(marker)!r}, 'w')")
    for words in (["validate"], ["jobs"], ["lineage", "job"], ["config", "show", "job", "job"]):
        home.guzzle.command(*words)
    assert not marker.exists()
    home.fails("run returned nothing")
    assert marker.exists()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("x = 1\nreturn x / 0", "job.py:7: ZeroDivisionError: division by zero"),
        ("raise SystemExit(3)", "job.py:6: SystemExit: 3"),
        ("return (", "syntax error on line 6"),
        ('return context.table("other")', "job.py:6: 'other' is not in the job's `reads`"),
        ('return context.sql("SELECT * FROM src, other")', "'other' is not in the job's `reads`"),
        ("return pd.Series([1])", "run returned a Series"),
        ("return pd.DataFrame()", "no columns"),
        ('return pd.DataFrame({"a": [1, "x"]})', "column a"),
        ('return pd.DataFrame({"a": [1], "A": [2]})', "more than one column named a"),
        ('return pd.DataFrame({"a": [pd.Timedelta(1)]})', "durations"),
        ('return pd.DataFrame({"a": pd.period_range("2024-01", periods=1, freq="M")})', "periods"),
        ('return pd.DataFrame({"a": pd.cut([1], [0, 2])})', "intervals"),
        ('return pd.DataFrame({"a": [1], "b": [2]}).groupby("a").agg(["sum"])', "several levels"),
    ],
)
def test_a_failure_says_where_and_what(home, body, said):
    python_job(home, body, above="import pandas as pd")
    home.fails(said)
    assert home.version("job") is None


def test_what_it_prints_is_in_the_result_and_not_among_the_json(home):
    above = "import dataclasses, pyarrow\n@dataclasses.dataclass\nclass Row:\n    n: 'int'"
    python_job(home, 'print(f"${Row(7).n}")\nreturn pyarrow.table({"n": [1]})', above=above)
    assert "$7" in str(home.run())
    assert json.loads(home.cli("run", "job", "job", "--json").stdout)["status"] == "SUCCESS"


@pytest.mark.parametrize(("index", "row"), [("['x']", ("x", 1)), ("[5]", (1,)), ("pd.Index([5], name='id')", (5, 1))])
def test_a_pandas_index_is_kept_unless_it_only_numbers_the_rows(home, index, row):
    python_job(home, f"return pd.DataFrame({{'n': [1]}}, index={index})", above="import pandas as pd")
    home.run()
    assert home.rows(table="job") == [row]


@pytest.mark.spark
def test_asking_for_spark_rows_moves_the_run_to_spark_with_its_own_functions(home, spark):
    home.compute = None
    home.put("src", [{"id": 1}])
    above = "from pyspark.sql.functions import udf\ndef plus_one(n):\n    return n + 1"
    python_job(
        home, 'return context.table("src").to_spark().select(udf(plus_one, "long")("id").alias("n"))', above=above
    )
    assert "It ran on Spark" in home.run().message
    assert home.rows(table="job") == [(2,)]
