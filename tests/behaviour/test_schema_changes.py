"""Sources whose columns change, and full merges that lose rows."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from support.home import counts

EVOLVE = {"on_schema_change": "evolve"}
KEYED = {"primary_key_columns": ["k"]}


def table_id(home):
    return DeltaTable(home.path()).metadata().id


def test_a_full_merge_removes_absent_rows_or_says_that_it_keeps_them(home):
    home.put("out", [{"k": "a", "v": 1}, {"k": "b", "v": 2}, {"k": None, "v": 3}])
    home.put("src", [{"k": "a", "v": 5}, {"k": "c", "v": 6}])
    home.processing("merge", **KEYED)
    assert "delete_absent: true" in home.run().run.message
    assert len(home.rows()) == 4

    home.processing("merge", delete_absent=True, **KEYED)
    run = home.run()
    assert (counts(run), run.run.message or "") == ((0, 0, 2), "")
    assert home.rows() == [("a", 5), ("c", 6)]

    home.processing("merge", delete_absent=True, incremental=True, **KEYED)
    home.fails("delete_absent", "every row")


def test_no_row_is_removed_while_its_key_may_be_among_the_rejects(home):
    home.put("out", [{"k": "a", "v": 1}, {"k": "b", "v": 2}])
    home.file("a.csv", "k,v\na,x\nc,3\n")
    home.ingestion(target={"operation": "merge", "delete_absent": True, **KEYED}, reject={})
    home.run()
    assert home.rows() == [("a", 1), ("b", 2), ("c", 3)]


@pytest.mark.parametrize("operation", ["append", "merge"])
def test_evolve_adds_keeps_and_widens_and_is_undone(home, operation):
    keys = {"incremental": True, **KEYED} if operation == "merge" else {}
    first = "SELECT 1 AS k, 1.5 AS d, DATE'2024-03-01' AS t, named_struct('n', 1) AS s, 7 AS f, 'x' AS gone"
    home.processing(operation, sql=first, partition_columns=["k"], **EVOLVE, **keys)
    home.run()
    identity, types = table_id(home), home.types()

    second = """SELECT 3000000000 AS k, 10.25 AS d, TIMESTAMP'2024-03-02 10:00:00' AS t,
                       named_struct('m', 'y', 'n', 3000000000) AS s, 4.5D AS f, true AS new"""
    home.processing(operation, sql=second, **EVOLVE, **keys)
    run = home.run()

    assert home.rows("k", "d", "t", "s", "f", "gone", "new") == [
        (1, Decimal("1.50"), datetime(2024, 3, 1), {"n": 1, "m": None}, 7.0, "x", None),
        (3000000000, Decimal("10.25"), datetime(2024, 3, 2, 10), {"n": 3000000000, "m": "y"}, 4.5, None, True),
    ]
    assert run.run.message == (
        "Schema of shop.out: widened k from int to bigint; widened d from decimal(2,1) to decimal(4,2);"
        " widened t from date to timestamp; widened s.n from int to bigint; added s.m (string);"
        " widened f from int to double; added new (boolean); kept gone, which no longer comes."
    )
    assert (table_id(home), counts(run)) == (identity, (1, 0, 0))

    home.guzzle.command("undo", str(run.run.job_instance_id), "--yes")
    assert home.types() == types
    assert home.rows("k", "t", "s") == [(1, date(2024, 3, 1), {"n": 1})]


def test_a_type_is_not_widened_where_a_stored_value_would_change(home):
    home.put("out", [(2**53 + 1,)], {"n": pa.int64()})
    home.processing("append", sql="SELECT 2.0D AS n", **EVOLVE)
    home.run()
    home.processing("append", sql="SELECT 4.5D AS n", **EVOLVE)
    home.fails("'4.5' is not a valid bigint", "ALTER TABLE out ALTER COLUMN `n` TYPE string")
    assert home.rows() == [(2,), (2**53 + 1,)]


def test_under_evolve_one_file_may_lack_a_column_unless_it_is_listed(home):
    home.file("a.csv", "id,name\n1,a\n")
    home.file("b.csv", "id,city\n2,b\n")
    home.ingestion({"name": "string"}, target=EVOLVE)
    home.fails("b.csv", "lacks the column 'name'")
    home.ingestion(target=EVOLVE)
    home.run()
    assert home.rows() == [("1", "a", None), ("2", None, "b")]


def test_types_inferred_from_json_widen_with_no_setting(home):
    home.ingestion(pattern="*.jsonl")
    home.file("a.jsonl", '{"id": 1, "n": 5, "o": {"n": 1}, "l": [1]}\n')
    home.run()
    home.file("b.jsonl", '{"id": 2.0, "n": 4.5, "o": {"n": 0.5}, "l": [1.5]}\n')
    assert "widened n from bigint to double" in home.run().run.message

    assert home.rows() == [(1, 5.0, {"n": 1.0}, [1.0]), (2, 4.5, {"n": 0.5}, [1.5])]
    assert home.types()["id"] == "long"
    assert counts(home.run()) == (0, 0, 0)


def test_an_inferred_type_stays_where_a_stored_value_would_change(home):
    home.ingestion(pattern="*.jsonl")
    home.file("a.jsonl", f'{{"n": {2**53 + 1}}}\n')
    home.run()
    home.file("b.jsonl", '{"n": 4.5}\n')
    home.fails("'4.5' is not a valid bigint", "ALTER TABLE out ALTER COLUMN `n` TYPE string")


def test_a_type_that_someone_chose_does_not_widen_unasked(home):
    home.put("out", [], {"id": pa.int64()})
    home.ingestion(pattern="*.jsonl")
    home.file("a.jsonl", '{"id": 1}\n')
    home.run()
    home.file("b.jsonl", '{"id": 4.5}\n')
    home.fails("'4.5' is not a valid bigint", "ALTER TABLE out ALTER COLUMN `id` TYPE double")


def test_types_inferred_from_text_widen_with_no_setting(home):
    home.ingestion(properties={"format_properties": {"infer_schema": True}})
    home.file("a.csv", "id,n,at\n1,5,2024-03-01\n")
    home.run()
    home.file("b.csv", "id,n,at\n2,4.5,2024-03-02 10:00:00\n3,6,2024-03-03\n")
    home.run()
    assert home.rows() == [
        (1, 5.0, datetime(2024, 3, 1)),
        (2, 4.5, datetime(2024, 3, 2, 10)),
        (3, 6.0, datetime(2024, 3, 3)),
    ]

    home.file("c.csv", "id,n,at\nx,1,2024-03-01\n")
    home.fails("'x' is not a valid bigint")


def test_a_key_that_json_lacks_is_null(home):
    target = {"operation": "merge", "incremental": True, **KEYED}
    home.ingestion({"v": "int"}, pattern="a.jsonl", target=target)
    home.file("a.jsonl", '{"k": "a", "v": 1, "o": {"n": 1}}\n{"k": "b", "v": 2, "o": {"n": 2}}\n')
    home.run()
    for key in "ac":
        home.file("a.jsonl", f'{{"k": "{key}"}}\n')
        home.run()
    assert home.rows() == [("a", None, None), ("b", 2, {"n": 2}), ("c", None, None)]

    home.file("a.jsonl", '{"v": 3}\n')
    with pytest.raises(GuzzleError, match="'k'"):
        home.run()


def test_a_feeds_deleted_keys_widen_with_its_table(home):
    feed = {"keep_latest_by": ["seq"], "delete_when": "gone", **KEYED, **EVOLVE}
    for key, sequence, gone in ((1, 1, True), (3000000000, 3000000001, True), (3000000000, 3000000000, False)):
        home.processing("merge", sql=f"SELECT {key} AS k, {sequence} AS seq, {gone} AS gone", **feed)
        home.run()
    assert home.rows() == []


def test_a_wider_data_type_names_the_statement_that_widens_the_table(home):
    home.file("a.csv", "k\n1\n")
    home.ingestion({"k": "int"})
    home.run()
    home.file("b.csv", "k\n30000000000\n")
    home.ingestion({"k": "bigint"})
    home.fails("30000000000", "ALTER COLUMN `k` TYPE bigint")

    home.ingestion({"k": "bigint"}, target=EVOLVE)
    home.run()
    assert home.rows() == [(1,), (30000000000,)]
