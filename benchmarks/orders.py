"""The benchmarks' data, eight columns of orders, and a home that loads it."""

import json
from pathlib import Path

TYPES = {
    "id": "bigint",
    "customer_id": "bigint",
    "sku": "string",
    "status": "string",
    "qty": "int",
    "amount": "decimal(12,2)",
    "order_date": "date",
    "updated_at": "timestamp",
}
HISTORY_COLUMNS = [
    {"name": "valid_from", "framework_column": "w_eff_start_date_ts"},
    {"name": "valid_to", "framework_column": "w_eff_end_date_ts"},
]


def write_orders(path, rows, *, every=1, salt=0, first=0):
    """Orders from `first` on, `every` apart. Another salt gives the same orders other values."""
    import duckdb

    duckdb.sql(f"""
        COPY (SELECT i AS id, hash(i, {salt}) % 200000 AS customer_id, 'SKU-' || hash(i, 1, {salt}) % 50000 AS sku,
                     ['new', 'paid', 'shipped', 'returned'][1 + (hash(i, 2, {salt}) % 4)::INT] AS status,
                     1 + hash(i, 3) % 20 AS qty, (hash(i, 4, {salt}) % 1000000 / 100)::DECIMAL(12, 2) AS amount,
                     DATE '2020-01-01' + (hash(i, 5) % 1500)::INT AS order_date,
                     TIMESTAMP '2020-01-01' + to_seconds((hash(i, 6, {salt}) % 130000000)::BIGINT) AS updated_at
              FROM (SELECT {first} + range * {every} AS i FROM range({rows})))
        TO '{path}' (HEADER)""")
    return path


def write_scattered_orders(path, rows, *, every=1, salt=0):
    """The same columns, but with ids in no order and texts that no dictionary can hold."""
    import duckdb

    write_orders(path, rows, every=every, salt=salt)
    duckdb.sql(f"""
        CREATE OR REPLACE TABLE scattered AS
        SELECT * REPLACE ((hash(id) >> 1)::BIGINT AS id, md5(sku || id) AS sku, 'Note ' || hash(id, {salt}) AS status)
        FROM '{path}';
        COPY scattered TO '{path}' (HEADER); DROP TABLE scattered""")
    return path


def write_home(root, inbox, **table_settings):
    """Jobs `append`, `merge` and `scd2`, each loading the file named by the parameter `file`."""
    files = {
        "instance/physical-endpoints/inbox": {"technology": "file", "path": str(inbox)},
        "instance/physical-endpoints/lake": {"technology": "delta", "path": "lake", "database": "shop"},
    }
    keyed = {"primary_key_columns": ["id"], "incremental": True}
    targets = {
        "append": {},
        "merge": {"operation": "merge", **keyed},
        "scd2": {"operation": "effective_date_merge", "additional_columns": HISTORY_COLUMNS, **keyed},
    }
    for name, target in targets.items():
        files[f"default/jobs/{name}"] = {
            "job": {"type": "ingestion"},
            "source": {"endpoint": "inbox", "properties": {"source_file_pattern": "${file}"}},
            "schema": {"columns": [{"name": column, "data_type": type_} for column, type_ in TYPES.items()]},
            "target": {"endpoint": "lake", "properties": {"table": "orders", **table_settings}, **target},
            "reject": {"failure_threshold": 5},
        }
    for name, content in files.items():
        path = Path(root, "conf", f"{name}.yml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    return root
