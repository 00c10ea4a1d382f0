"""DataFrames are loaded and queried on each engine."""

from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa

from support.home import counts


def test_a_frame_is_loaded_merged_and_undone(home):
    days = [date(2024, 3, 1), None]
    home.guzzle.load(pd.DataFrame({"id": [1, 2], "price": [Decimal("1.50"), None], "day": days}), "out")
    assert home.types() == {"id": "long", "price": "decimal(3,2)", "day": "date"}
    changes = pl.DataFrame({"id": [2, 3], "price": [Decimal("2.25"), Decimal("3.00")], "day": days})
    run = home.guzzle.load(changes, "out", operation="merge", primary_key_columns=["id"])
    assert counts(run) == (1, 1, 0)
    assert home.rows("id", "price") == [(1, Decimal("1.5")), (2, Decimal("2.25")), (3, Decimal(3))]
    home.guzzle.command("undo", str(run.job_instance_id), "--yes")
    assert home.rows("id", "price") == [(1, Decimal("1.5")), (2, None)]


def test_a_frame_is_a_table_in_sql_and_hides_none(home):
    home.put("orders", [{"id": 1, "note": "stored"}])
    frame = pa.table({"id": [1, 2], "note": ["a", "b"]})
    script = """INSERT INTO orders SELECT * FROM {{orders}} WHERE id > ${least};
                SELECT o.note, {{orders}}.note AS given, '{{orders}}' AS text -- {{nothing}}
                FROM orders o JOIN {{ orders }} USING (id) ORDER BY id"""
    assert home.guzzle.sql(script, orders=frame, least=1).to_json() == [
        {"note": "stored", "given": "a", "text": "{{orders}}"},
        {"note": "b", "given": "b", "text": "{{orders}}"},
    ]
