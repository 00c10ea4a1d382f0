"""A mirror of PostgreSQL beside dlt's `sql_database` with connectorx, its fastest backend, into Delta.

Before a later run, 0.1% of the rows change, evenly over all tables: a third
each are updated, inserted and deleted. dlt's first run replaces and its later ones upsert, which finds no deletes.
SCALE=0.1 takes fewer tables, and ONLY=large, small or memory picks a part.
"""

import json
import os
import sys
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.contenders import expect_rows
from benchmarks.measuring import Comparison, measure

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # For its database servers.

SCALE = float(os.environ.get("SCALE", 1))
TABLES, ROWS = max(int(25 * SCALE), 2), 200_000
SMALL_TABLES, SMALL_ROWS = max(int(500 * SCALE), 2), 100
LIMIT = "300MB"
_UPSERT = {"disposition": "merge", "strategy": "upsert"}
_ORDERS = """SELECT i AS id, i * 7919 % 200000 AS customer_id, 'SKU-' || i * 104729 % 50000 AS sku,
                    (ARRAY['new', 'paid', 'shipped', 'returned'])[1 + i % 4] AS status, (1 + i % 20)::int AS qty,
                    (i * 15485863 % 1000000 / 100.0)::numeric(12, 2) AS amount,
                    DATE '2020-01-01' + (i * 31 % 1500)::int AS order_date,
                    TIMESTAMP '2020-01-01' + i * INTERVAL '1 second' AS updated_at
             FROM generate_series({}::bigint, {}) i"""


def compare(work):
    from support.stores import postgres_server

    with postgres_server() as server:
        for name, part in {"large": _large, "small": _small, "memory": _memory}.items():
            if os.environ.get("ONLY", "") in name:
                yield from part(work, server)


def _large(work, server):
    shop = (work, _filled(server, TABLES, ROWS), TABLES, ROWS)
    what = f"{TABLES} tables of {TABLES * ROWS:,} rows in all"
    ours, theirs = measure(guzzle_first, *shop), measure(dlt_first, *shop, repeats=1)
    yield Comparison(f"{what}, first run", ours.seconds, "dlt", theirs.seconds, 3)
    yield Comparison("The same, peak memory", ours.peak_gb, "dlt", theirs.peak_gb, unit="GB")
    ours, theirs = measure(guzzle_again, *shop), measure(dlt_again, *shop, repeats=1)
    yield Comparison("After 0.1% changed", ours.seconds, "dlt's merge", theirs.seconds, 3)
    ours, theirs = measure(guzzle_again, *shop, "updated_at"), measure(dlt_again, *shop, "updated_at", repeats=1)
    yield Comparison("The same, with a watermark", ours.seconds, "dlt's incremental merge", theirs.seconds, 3)


def _small(work, server):
    shop = (work, _filled(server, SMALL_TABLES, SMALL_ROWS), SMALL_TABLES, SMALL_ROWS)
    ours, theirs = measure(guzzle_first, *shop, repeats=1), measure(dlt_first, *shop, repeats=1)
    yield Comparison(f"{SMALL_TABLES} tables of {SMALL_ROWS} rows, first run", ours.seconds, "dlt", theirs.seconds, 10)
    ours, theirs = measure(guzzle_unchanged, *shop, repeats=1), measure(dlt_unchanged, *shop, repeats=1)
    yield Comparison("The same, unchanged", ours.seconds, "dlt's merge", theirs.seconds, 10)


def _memory(work, server):
    """Tables are copied two at a time, so four show the peak of any number."""
    shops = [(work, _filled(server, 4, rows), 4, rows) for rows in (ROWS, 10 * ROWS)]
    for run, contender in {"first run": guzzle_first, "after 0.1% changed": guzzle_again}.items():
        usual, large = (measure(contender, *shop, repeats=1).peak_gb for shop in shops)
        what = f"Peak memory with tables of {10 * ROWS:,} rows, {run}"
        yield Comparison(what, large, f"tables of {ROWS:,}", usual, at_most=1.5, unit="GB")
    limited = measure(guzzle_in_little_memory, *shops[1], repeats=1).peak_gb
    yield Comparison(f"The same, with a limit of {LIMIT}", limited, f"tables of {ROWS:,}", usual, unit="GB")


def _filled(server, tables, rows):
    url = server.new_database()
    for number in range(tables):
        # No two tables have the same columns, so that nothing planned for one serves the next.
        table, source = f"t{number}", "TABLE t0" if number else _ORDERS.format(1, rows)
        created = f"CREATE TABLE {table} (id, customer_{number}) AS {source}"
        server.execute(f"{created}; ALTER TABLE {table} ADD PRIMARY KEY (id)", url)
    server.execute("VACUUM FREEZE ANALYZE", url)
    return url


def _change(url, tables, rows):
    """Leaves each table with as many rows as it had."""
    import psycopg

    each = max(int(rows) // 3000, 1)
    with psycopg.connect(url, autocommit=True) as connection:
        for table in (f"t{number}" for number in range(int(tables))):
            [(top,)] = connection.execute(f"SELECT max(id) FROM {table}")
            turn = (top - int(rows)) // each
            gone, changed = (f"id IN (SELECT {2 * turn + n} + 3000 * generate_series(0, {each - 1}))" for n in (1, 2))
            assert connection.execute(f"DELETE FROM {table} WHERE {gone}").rowcount == each
            connection.execute(f"INSERT INTO {table} {_ORDERS.format(top + 1, top + each)}")
            for some in (changed, f"id > {top}"):
                connection.execute(f"UPDATE {table} SET qty = qty + 1, updated_at = clock_timestamp() WHERE {some}")


def _expect(folder, tables, rows):
    for number in range(int(tables)):
        expect_rows(folder / f"lake/shop/t{number}", rows)


def _guzzle(work, url, watermark=None):
    from guzzle_magic import Guzzle

    source = {"endpoint": "db", "tables": [{"name": "*", "watermark": watermark}]}
    files = {
        "instance/physical-endpoints/db": {"technology": "database", "url": url},
        "instance/physical-endpoints/lake": {"technology": "delta", "path": "lake", "database": "shop"},
        "default/jobs/shop": {"job": {"type": "mirror"}, "source": source, "target": {"endpoint": "lake"}},
    }
    home = Path(mkdtemp(dir=work))
    for name, content in files.items():
        (path := home / f"conf/{name}.yml").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    return home, Guzzle(home)


def guzzle_first(work, url, tables, rows):
    import adbc_driver_postgresql.dbapi  # noqa: F401 - Imported before the clock starts, as dlt's are.
    import psycopg  # noqa: F401

    import guzzle_connectors.datastores.database.postgresql_snapshot  # noqa: F401
    import guzzle_magic.engines.embedded.engine
    import guzzle_magic.jobs.mirror.run  # noqa: F401

    while True:
        home, guzzle = _guzzle(work, url)
        yield lambda guzzle=guzzle: guzzle.run_job("shop")
        _expect(home, tables, rows)


def guzzle_again(work, url, tables, rows, watermark=None):
    home, guzzle = _guzzle(work, url, watermark)
    guzzle.run_job("shop")
    runs = []
    while True:
        _change(url, tables, rows)
        yield lambda: runs.append(guzzle.run_job("shop"))
        assert runs[-1].updated and runs[-1].deleted
        _expect(home, tables, rows)


def guzzle_in_little_memory(*shop):
    os.environ["GUZZLE_MEMORY_LIMIT"] = LIMIT
    return guzzle_again(*shop)


def guzzle_unchanged(work, url, tables, rows):
    home, guzzle = _guzzle(work, url)
    guzzle.run_job("shop")
    while True:
        yield lambda: guzzle.run_job("shop")
        _expect(home, tables, rows)


def _dlt(folder, url, disposition, cursor=None):
    import dlt
    from dlt.sources.sql_database import sql_database

    lake = dlt.destinations.filesystem(str(folder / "lake"))
    pipeline = dlt.pipeline("shop", pipelines_dir=str(folder / "state"), destination=lake, dataset_name="shop")
    with_driver = url.replace("postgresql:", "postgresql+psycopg:")
    source = sql_database(with_driver, backend="connectorx", backend_kwargs={"conn": url}).parallelize()
    for resource in source.resources.values() if cursor else ():
        resource.apply_hints(incremental=dlt.sources.incremental(cursor))
    pipeline.run(source, table_format="delta", write_disposition=disposition)


def dlt_first(work, url, tables, rows):
    import connectorx  # noqa: F401 - Imported before the clock starts.
    import deltalake  # noqa: F401
    import dlt.sources.sql_database  # noqa: F401

    while True:
        folder = Path(mkdtemp(dir=work))
        yield lambda folder=folder: _dlt(folder, url, "replace")
        _expect(folder, tables, rows)


def dlt_again(work, url, tables, rows, cursor=None):
    folder = Path(mkdtemp(dir=work))
    _dlt(folder, url, _UPSERT, cursor)
    for changes in count(1):
        _change(url, tables, rows)
        yield lambda: _dlt(folder, url, _UPSERT, cursor)
        _expect(folder, tables, int(rows) + changes * max(int(rows) // 3000, 1))


def dlt_unchanged(work, url, tables, rows):
    _dlt(folder := Path(mkdtemp(dir=work)), url, _UPSERT)
    while True:
        yield lambda: _dlt(folder, url, _UPSERT)
        _expect(folder, tables, rows)
