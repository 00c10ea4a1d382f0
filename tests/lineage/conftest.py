import pytest

from support.governance import rows_of


@pytest.fixture
def pipeline(home):
    """Files to `raw` to `clean` to `totals`, with a check. Nothing has been run."""
    columns = {
        "id": {"data_type": "int", "primary_key": True},
        "amount": {"transform_sql": "@ * rate"},
        "kind": "string",
    }
    home.ingestion(columns, name="load", target={"properties": {"table": "raw"}})
    sql = "WITH good AS (SELECT * FROM raw WHERE kind = '${kind}') SELECT id, amount AS net, note FROM good"
    home.processing("append", name="clean", sql=sql, properties={"table": "clean"})
    both = "SELECT * FROM shop.CLEAN UNION ALL SELECT 0, fee, '' FROM fees"
    sql = f"SELECT id, sum(net) AS total FROM ({both}) c GROUP BY id"
    home.processing("merge", name="sum", sql=sql, properties={"table": "totals"}, primary_key_columns=["id"])
    home.job("check", {"job": "constraint_checks", "source": rows_of("totals"), "validation_rules": {"r": "total > 0"}})
    return home
