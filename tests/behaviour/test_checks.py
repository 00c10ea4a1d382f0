"""Checks see the table that the commit would leave, on every engine."""

import pyarrow as pa

ORDERS = {"id": "bigint", "customer": "bigint", "status": "string"}


def test_every_kind_of_check_stops_a_bad_load_and_passes_the_corrected_one(home):
    home.put("customers", [(1,), (2,)], {"id": pa.int64()})
    home.put("out", [(1, 1, "new")], {"id": pa.int64(), "customer": pa.int64(), "status": pa.string()})
    checks = [
        {"unique": "id", "name": "one row per order"},
        {"not_null": "status"},
        {"accepted_values": {"column": "status", "values": ["new", "paid"]}},
        {"references": {"columns": "customer", "table": "customers", "to": "id"}},
        "id < 100",
    ]
    merge = {"operation": "merge", "primary_key_columns": ["id", "customer"], "incremental": True}
    home.ingestion(ORDERS, checks=checks, target=merge)
    home.file("a.csv", "id,customer,status\n1,2,\n2,7,lost\n300,,paid\n")
    home.fails(
        "one row per order (2 rows), not_null status (1 row), accepted_values status (1 row),"
        " customer references customers (1 row), id < 100 (1 row)"
    )
    home.file("a.csv", "id,customer,status\n1,1,paid\n3,,new\n")
    assert "5 checks passed" in home.run().message
    assert home.rows() == [(1, 1, "paid"), (3, None, "new")]


def test_an_append_that_refers_to_its_own_table_finds_old_and_new_rows(home):
    home.put("out", [{"id": 1, "boss": 1}])
    reference = {"references": {"columns": "boss", "table": "OUT", "to": "id"}, "on_violation": "warn"}
    home.ingestion({"id": "bigint", "boss": "bigint"}, checks=[reference])
    home.start_afresh()
    home.file("a.csv", "id,boss\n2,1\n3,2\n4,\n5,9\n")
    assert [row["constraint_data"] for row in home.run().results["Violations"]] == ["boss=9"]
