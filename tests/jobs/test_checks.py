import random
import sqlite3
from datetime import date

import pyarrow as pa
import pytest
import yaml

from guzzle_magic import GuzzleError
from support.home import framework

ROWS = {"id": pa.int64(), "v": pa.int64(), "part": pa.string()}


def with_checks(path, *checks):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"checks": list(checks)}))


def test_a_failed_check_writes_nothing_and_the_corrected_file_loads_once(home):
    properties = {"processed_file_path": "done", "partial_load": True}
    home.ingestion({"id": "int"}, checks=[{"unique": "id"}], reject={}, properties=properties)
    home.file("a.csv", "id\n1\n2\n")
    home.run()
    file = home.file("b.csv", "id\n2\n3\nx\n")
    files = set(home.path().rglob("*"))
    error = home.fails("Checks failed: unique id (2 rows). out was left as it was.")
    assert error.result.results["Violations"] == [{"rule": "unique id", "constraint_data": "id=2", "violations": 2}]
    assert set(home.path().rglob("*")) == files and file.exists()
    home.fails("unique id")
    assert home.rows("id", table="out_rejects") == [("x",)]
    home.file("b.csv", "id\n3\n")
    home.run()
    assert home.rows() == [(1,), (2,), (3,)]


def test_a_first_load_that_fails_makes_no_table_and_a_preview_says_so(home):
    with_checks(home.processing("append", sql="SELECT CAST(NULL AS int) AS id"), {"not_null": "ID"})
    home.fails("not_null ID (1 row)")
    with pytest.raises(GuzzleError, match="not_null ID"):
        home.guzzle.preview_job("job")
    assert not home.path().exists()


def test_a_new_column_is_checked_before_the_table_gains_it(home):
    home.put("out", [{"id": 1}])
    job = home.processing("append", sql="SELECT 2 AS id, 'a' AS name", properties={"merge_schema": True})
    with_checks(job, {"not_null": "name"})
    home.fails("not_null name (1 row)")
    with_checks(job, {"not_null": "name", "where": "id > 1"})
    assert home.run().inserted == 1


def test_a_warning_lets_the_rows_in(home):
    with_checks(home.processing("append", sql="SELECT -1 AS v"), {"sql": "v > 0", "on_violation": "warn"}, "v < 0")
    run = home.run()
    assert (run.status, run.message, home.rows()) == ("WARNING", "Checks failed: v > 0 (1 row).", [(-1,)])


KEYED = {"primary_key_columns": "id"}
IN_A = {"truncate_partition_columns": [{"name": "part", "value": "a"}]}
HISTORY = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts")
TARGETS = [
    ("append", {}),
    ("overwrite", {}),
    ("overwrite", IN_A),
    ("merge", KEYED | {"additional_columns": framework(flag="w_current_record_flag")}),
    ("merge", KEYED | IN_A | {"delete_when": "v = 0"}),
    ("update_only", KEYED),
    ("delete", KEYED),
    ("effective_date_merge", KEYED | {"additional_columns": HISTORY}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("operation", "options"), TARGETS)
def test_checks_see_exactly_the_rows_that_the_commit_leaves(home, operation, options):
    """A check that every row breaks lists them all, and deltalake then reads what was really written."""
    chance = random.Random(operation)
    names = ["id", "v", "part", *(column["name"] for column in options.get("additional_columns", ()))]
    if "additional_columns" not in options:
        home.put("out", [(1, 1, "a"), (2, 2, "b"), (None, 1, "a"), (7, 1, None)], ROWS)
    never = " AND ".join(["false", *(f"`{name}` IS NULL" for name in names)])
    with_checks(home.processing(operation, **options), {"sql": never, "on_violation": "warn"})
    for day in (1, 2, 3):
        keys = chance.sample([None, 1, 2, 3, 4], 3)
        home.put("src", [(key, chance.choice([0, 1, None]), "a") for key in keys], ROWS)
        found = home.run(business_date=f"2024-03-0{day}").to_json().get("results", {}).get("Violations", [])
        seen = sorted(row["constraint_data"] for row in found for _ in range(row["violations"]))
        assert seen == sorted(
            ", ".join(
                f"{name}={'NULL' if value is None else value}" for name, value in zip(sorted(names), row, strict=True)
            )
            for row in home.rows(*sorted(names))
        )


def test_a_history_is_unique_among_its_open_rows(home):
    job = home.processing("effective_date_merge", additional_columns=HISTORY, **KEYED)
    with_checks(job, {"unique": "id", "where": "`end` IS NULL"})
    for day in (1, 2):
        home.put("src", [{"id": 1, "v": day}])
        home.run(business_date=f"2024-03-0{day}")
    with_checks(job, {"unique": "id"})
    home.fails("unique id (2 rows)", business_date="2024-03-03")


@pytest.mark.parametrize(
    ("bounds", "rows", "passes"),
    [
        ({"min": "-10%"}, 9, True),
        ({"min": "-10%"}, 8, False),
        ({"max": "+2"}, 12, True),
        ({"min": 0, "max": "25.5 %"}, 13, False),
        ({"min": 1}, 10, False),
    ],
)
def test_row_count_change(home, bounds, rows, passes):
    home.put("out", [{"id": n} for n in range(10)])
    home.put("src", [{"id": n} for n in range(rows)])
    with_checks(home.processing("overwrite"), {"row_count_change": bounds})
    assert home.run().inserted == rows if passes else home.fails(f"row_count_change (from 10 to {rows} rows)")


def test_a_percentage_does_not_bound_the_first_load(home):
    with_checks(home.processing("append", sql="SELECT 1 AS id"), {"row_count_change": {"max": "10%"}})
    home.run()
    home.fails("from 1 to 2 rows")


def test_a_database_target_is_checked_against_a_delta_table_by_two_columns(home):
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": "sqlite:///shop.db"})
    home.put("pairs", [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}])
    check = {"references": {"columns": ["a", "b"], "table": "pairs", "endpoint": "lake"}}
    with_checks(home.processing("append", sql="SELECT 1 AS a, '${b}' AS b", endpoint="db"), check)
    home.run(b="x")
    home.fails("a, b references pairs (1 row)", b="y")
    assert sqlite3.connect(home.root / "shop.db").execute("SELECT * FROM out").fetchall() == [(1, "x")]


def test_accepted_values_have_the_column_s_type_and_stay_values(home):
    job = home.processing("append", sql="SELECT 1.50 AS price, '${text}' AS text")
    prices, texts = {"column": "price", "values": [1.5]}, {"column": "text", "values": ["it's", "${other}"]}
    with_checks(job, {"accepted_values": prices}, {"accepted_values": texts})
    home.run(text="it's", other="a")
    home.fails("accepted_values text (1 row)", text="b", other="a') OR true OR 'a' IN ('a")


def test_housekeeping_is_checked_before_it_copies_or_deletes(home):
    home.put("out", [{"day": date(2024, 3, day)} for day in range(1, 11)])
    section = {"endpoint": "lake", "housekeeping_column": "day", "operation": "move"}
    section |= {
        "properties": {"table": "out", "secondary_table": "old"},
        "reference_point": {"reference_type": "max_value"},
    }
    section |= {"retention_strategies": [{"retention_strategy": "4d"}]}
    job = home.job("job", {"job": "housekeeping", "housekeeping": section})
    with_checks(job, {"row_count_change": {"min": "-50%"}})
    home.fails("from 10 to 4 rows")
    assert home.version("old") is None
    with_checks(job, {"row_count_change": {"min": -6, "max": -6}})
    assert home.run().deleted == 6


def test_a_job_without_a_target_is_checked_afterwards(home):
    home.put("log", [{"id": 1}])
    script = {"endpoint": "lake", "properties": {"script": "INSERT INTO log VALUES (2)"}}
    table = {"endpoint": "lake", "table": "log"}
    checks = [{"unique": "id", **table}, {"row_count_change": {"min": 1, "max": 1}, **table}]
    home.job("job", {"job": "external", "config": script, "checks": checks})
    assert "2 checks passed" in home.run().message
    home.fails("unique id (2 rows). The job has run")


@pytest.mark.parametrize(
    ("check", "target", "message"),
    [
        ({"unique": "id", "not_null": "id"}, {}, r"job.yml:\d+: checks\[0\]: Give exactly one of"),
        ({"sql": "SELECT * FROM out WHERE id < 0"}, {}, r"checks\[0\]: Give a condition, not a query"),
        ("unique:id", {}, "Write `unique: ...` with a space"),
        ({"uniqe": "id"}, {}, "Did you mean 'unique'"),
        ({"row_count_change": {"max": "1.5"}}, {}, "neither a number of rows nor a percentage"),
        ({"unique": "id", "table": "x", "endpoint": "lake"}, {}, "about its target"),
        ({"unique": "id"}, {"properties": {"pre_sql": "TRUNCATE TABLE out"}}, "pre_sql would change the table"),
        ({"unique": "idd"}, {}, "unique names 'idd', which the rows lack. Did you mean 'id'"),
    ],
)
def test_mistakes(home, check, target, message):
    with_checks(home.processing("append", sql="SELECT 1 AS id", **target), check)
    with pytest.raises(GuzzleError, match=message):
        home.run()


@pytest.mark.parametrize(
    ("sql", "where", "verdict"),
    [
        ("sum(v) OVER () = 4", "part = 'a'", None),
        ("sum(v) OVER () = 11", "part = 'a'", "2 rows"),
        ("count(*) OVER (PARTITION BY part) = 1", "v > 0", None),
        ("sum(v) = 11", None, None),
        ("sum(v) = 11", "part = 'a'", "not true"),
        ("count(*) > 0", "part = 'z'", "not true"),
    ],
)
def test_windows_and_totals_see_only_the_rows_that_are_checked(home, sql, where, verdict):
    home.put("src", [(1, 5, "a"), (2, -1, "a"), (3, 7, "b")], ROWS)
    with_checks(home.processing("merge", primary_key_columns="id"), {"sql": sql, "where": where, "name": "c"})
    if verdict:
        home.fails(f"Checks failed: c ({verdict})")
    else:
        assert "1 check passed" in home.run().message


def test_violations_of_all_passes_are_listed_together(home):
    home.put("src", [(1, 5, "a"), (2, -1, "a"), (3, 7, "b")], ROWS)
    top = {"sql": "v = max(v) OVER ()", "where": "v > 0", "name": "top"}
    with_checks(home.processing("merge", primary_key_columns="id"), top, "v > 0", "count(*) > 3")
    error = home.fails("top (1 row)", "v > 0 (1 row)", "count(*) > 3 (not true)")
    assert [(row["id"], row["rule"]) for row in error.result.results["Violations"]] == [(1, "top"), (2, "v > 0")]


def test_a_retried_constraint_check_stores_its_findings_once(home):
    home.put("src", [{"id": -1}])
    source = {"endpoint": "lake", "properties": {"table": "src"}}
    home.job(
        "job", {"job": "constraint_checks", "source": source, "validation_rules": {"r": "id > 0"}, "results": "lake"}
    )
    home.conf("default/batch-config/job-groups/group", {"jobs": ["job"], "retry": 1})
    for runs in (1, 2):
        with pytest.raises(GuzzleError, match="Tried 2 times"):
            home.guzzle.command("run", "job_group", "group")
        assert home.rows("violations", table="constraint_check_summary") == [(1,)] * runs
