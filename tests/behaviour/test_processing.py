"""Each operation's outcome table."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from support.home import counts, framework, in_order

KV = {"k": pa.string(), "v": pa.int64()}
FEED = {"k": pa.string(), "v": pa.int64(), "seq": pa.int64(), "op": pa.string()}
KEYED = {"primary_key_columns": ["k"]}
DATED = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts")


def day(number):
    return datetime(2024, 3, number)


def eve_of(number):
    return datetime(2024, 3, number - 1, 23, 59, 59, 999999)


def load(home, rows, schema=KV, on=1):
    home.put("src", rows, schema)
    return counts(home.run(business_date=day(on)))


def test_append_and_overwrite(home):
    extra = [{"name": "origin", "value": "o'clock"}, *framework(made="w_created_ts", flag="w_current_record_flag")]
    home.processing(
        "append", additional_columns=extra, source={"additional_columns": [{"name": "twice", "value": "v * 2"}]}
    )
    assert load(home, [("007", 1)]) == (1, 0, 0)
    assert home.rows("k", "twice", "origin", "flag") == [("007", 2, "o'clock", "Y")]
    assert home.types()["made"] == "timestamp"

    home.processing("overwrite", name="other")
    home.put("src", [("b", 2), ("c", 3)], KV)
    assert counts(home.run("other")) == (2, 0, 1)
    home.put("src", [], KV)
    home.fails("allow_empty_source", name="other")


def test_overwrite_of_one_partition(home):
    home.processing(
        "overwrite", truncate_partition_columns=[{"name": "day", "value": "${business_date}", "data_type": "date"}]
    )
    load(home, [("a", 1)], on=1)
    load(home, [("b", 2)], on=2)
    assert load(home, [("c", 3)], on=1) == (1, 0, 1)
    assert home.rows() == [("b", 2, date(2024, 3, 2)), ("c", 3, date(2024, 3, 1))]


def test_a_null_in_a_key_loaded_twice_and_keys_that_concatenate_alike(home):
    schema = {"a": pa.string(), "b": pa.string(), "v": pa.int64()}
    home.processing("merge", primary_key_columns=["a", "b"])
    assert load(home, [("ab", "c", 1), ("a", "bc", 2), ("a", None, 3)], schema) == (3, 0, 0)
    assert load(home, [("ab", "c", 1), ("a", "bc", 2), ("a", None, 4)], schema) == (0, 1, 0)
    assert home.rows() == [("a", None, 4), ("a", "bc", 2), ("ab", "c", 1)]


def test_duplicate_keys_fail_the_first_load(home):
    home.processing("merge", **KEYED)
    home.put("src", [("a", 1), ("a", 2), (None, 1), (None, 1), ("b", 1)], KV)
    home.fails("2 duplicate keys", "k=NULL (2 rows); k=a (2 rows)", "keep_latest_by")


def test_a_key_deleted_still_absent_then_back(home):
    columns = framework(flag="w_current_record_flag", n="w_sequence_key", made="w_created_ts", seen="w_refresh_ts")
    home.processing("merge", additional_columns=columns, **KEYED)
    load(home, [("b", 1), ("a", 1)])
    ((_, made),) = [row for row in home.rows("k", "made") if row[0] == "b"]

    assert load(home, [("a", 1), ("c", 1)]) == (1, 1, 1)
    assert load(home, [("a", 1), ("c", 1)]) == (0, 3, 0)
    assert home.rows("k", "flag") == [("a", "Y"), ("b", "N"), ("c", "Y")]
    load(home, [("b", 2)])

    assert home.rows("k", "v", "flag", "n") == [("a", 1, "N", 1), ("b", 2, "Y", 2), ("c", 1, "N", 3)]
    _, (_, still_made, seen), _ = home.rows("k", "made", "seen")
    assert still_made == made < seen


def test_update_only_and_both_deletes(home):
    home.put("out", [("a", 1, 1, "Y"), ("b", 2, 2, "Y"), ("c", 3, 3, "Y")], KV | {"w": pa.int64(), "flag": pa.string()})
    home.processing("update_only", sql="SELECT k, v, 9 AS w FROM src", merge_columns=["v"], **KEYED)
    assert load(home, [("a", 5), ("z", 5)]) == (0, 1, 0)
    home.processing("delete", **KEYED)
    assert load(home, [("b", 0), ("z", 0)]) == (0, 0, 1)
    home.processing("delete", soft_delete=True, additional_columns=framework(flag="w_current_record_flag"), **KEYED)
    assert load(home, [("c", 0)]) == (0, 0, 1)
    assert home.rows() == [("a", 5, 1, "Y"), ("c", 3, 3, "N")]


def test_a_change_feed(home):
    home.processing("merge", keep_latest_by=["seq"], delete_when="op = 'D'", **KEYED)
    load(home, [("a", 1, 1, "I"), ("a", 2, 5, "U"), ("b", 1, 1, "I"), ("c", 1, 5, "I"), ("d", 0, 1, "D")], FEED)
    assert load(home, [("a", 9, 4, "U"), ("b", None, 2, "D"), ("c", None, 4, "D")], FEED) == (0, 0, 1)
    assert home.rows("k", "v") == [("a", 2), ("c", 1)]

    assert load(home, [("b", 7, 1, "U"), ("d", 7, 2, "I")], FEED) == (1, 0, 0)
    assert home.rows("k", "v") == [("a", 2), ("c", 1), ("d", 7)]

    home.put("src", [("a", 1, 7, "U"), ("a", 2, 7, "U")], FEED)
    home.fails("tie on seq")


def test_history_follows_the_worked_example(home):
    columns = DATED + framework(
        flag="w_current_record_flag", version="w_version_key", made="w_created_ts", seen="w_refresh_ts"
    )
    schema = {"sku": pa.string(), "price": pa.int64(), "label": pa.string()}
    home.processing(
        "effective_date_merge",
        primary_key_columns=["sku"],
        additional_columns=columns,
        properties={"history_columns": ["price"]},
    )
    load(home, [("A", 10, "Mug"), ("B", 20, "Pot"), ("C", 30, "Pan")], schema, on=1)
    assert load(home, [("A", 12, "Mug"), ("B", 20, "Teapot")], schema, on=2) == (1, 2, 1)
    load(home, [("A", 12, "Mug"), ("B", 20, "Teapot"), ("C", 30, "Pan")], schema, on=3)

    t1, t2, t3 = sorted({moment for row in home.rows("made", "seen") for moment in row})
    assert home.rows("sku", "start", "price", "label", "end", "flag", "version", "made", "seen") == [
        ("A", day(1), 10, "Mug", eve_of(2), "N", 1, t1, t2),
        ("A", day(2), 12, "Mug", None, "Y", 2, t1, t3),
        ("B", day(1), 20, "Teapot", None, "Y", 1, t1, t3),
        ("C", day(1), 30, "Pan", eve_of(2), "N", 1, t1, t2),
        ("C", day(3), 30, "Pan", None, "Y", 2, t3, t3),
    ]


def test_three_versions_from_null_to_a_value_and_back(home):
    home.processing("effective_date_merge", additional_columns=DATED + framework(n="w_sequence_key"), **KEYED)
    for number, value in enumerate([None, 1, None], 1):
        load(home, [(None, value)], on=number)
    assert home.rows("n", "v", "start", "end") == [
        (1, None, day(1), eve_of(2)),
        (2, 1, day(2), eve_of(3)),
        (3, None, day(3), None),
    ]


def test_the_same_date_corrects_and_an_earlier_one_is_refused(home):
    home.processing("effective_date_merge", additional_columns=DATED, **KEYED)
    load(home, [("a", 1), ("b", 1)], on=2)
    assert load(home, [("a", 2)], on=2) == (0, 1, 1)
    assert home.rows() == [("a", 2, day(2), None)]

    home.put("src", [("a", 3)], KV)
    home.fails("2024-03-01 00:00:00 is earlier than the history of k=a", business_date=day(1))


def test_history_from_a_change_feed(home):
    home.processing(
        "effective_date_merge", additional_columns=DATED, keep_latest_by=["seq"], delete_when="op = 'D'", **KEYED
    )
    first = [("a", 1, 1, "I"), ("b", 1, 1, "I")]
    load(home, first, FEED, on=1)
    assert load(home, [("a", None, 2, "D")], FEED, on=2) == (0, 0, 1)
    assert load(home, first, FEED, on=3) == (0, 0, 0)
    assert home.rows("k", "end") == [("a", eve_of(2)), ("b", None)]


def test_values_that_do_not_fit_the_table_fail(home):
    home.put("out", [(1, Decimal("1.00"))], {"n": pa.int32(), "d": pa.decimal128(5, 2)})
    home.processing("append", sql="SELECT 2.7 AS n")
    home.fails("n: '2.7' is not a valid int")

    home.processing("append", sql="SELECT 2.0 AS N, 2 / 3 AS d")
    home.run()
    assert home.rows() == [(1, Decimal("1.00")), (2, Decimal("0.67"))]


def test_merge_schema_adds_and_widens_columns(home):
    home.put("out", [("a", 1), ("b", 1)], {"k": pa.string(), "v": pa.int8()})
    home.processing("merge", sql="SELECT 'a' AS k, 1000 AS v, 'x' AS w", properties={"merge_schema": True}, **KEYED)
    home.run()
    assert home.rows() == [("a", 1000, "x"), ("b", 1, None)]
    assert home.types()["v"] == "integer"


def test_statements_and_errors_read_alike(home):
    home.put("src", [("a", 1), ("b", 2)], KV)
    script = """
        CREATE TABLE out AS SELECT * FROM src; UPDATE out SET v = v + 10 WHERE k = 'a'; DELETE FROM out WHERE v = 2;
        MERGE INTO out USING (SELECT 'c' AS k, 3 AS v) s ON out.k = s.k WHEN NOT MATCHED THEN INSERT *;
        DROP TABLE src; SELECT sum(v) AS total FROM shop.out"""
    assert home.guzzle.sql(script).to_arrow().to_pylist() == [{"total": 14}]

    home.processing("append", sql="SELECT * FROM ot")
    home.fails("There is no table shop.ot", "Did you mean 'out'?")


@pytest.mark.parametrize("operation", ["merge", "effective_date_merge"])
def test_a_merge_reads_and_rewrites_only_the_partitions_of_its_keys(home, operation):
    schema, history = {"shop": pa.string(), **KV}, {"additional_columns": DATED} if operation != "merge" else {}
    layout = {"primary_key_columns": ["shop", "k"], "partition_columns": ["shop"], "incremental": True}
    home.processing(operation, **layout, **history)
    load(home, [(shop, k, 1) for shop in ("a", "b'", "c", "d", "e", None) for k in ("x", None)], schema)
    others = {file: file.read_bytes() for file in home.path().glob("shop=[ace]/*.parquet")}
    assert len(others) >= 3
    for file in others:
        file.write_bytes(b"unreadable")
    changes = [("b'", "x", 2), ("d", None, 2), (None, "x", 2), ("d", "y", 2)]
    assert load(home, changes, schema, on=2) == (4 if history else 1, 3, 0)
    for file, content in others.items():
        file.write_bytes(content)
    assert [row for row in home.rows("shop", "k", "v") if row[2] == 2] == in_order(changes)
    assert len(home.rows()) == (16 if history else 13)
