"""The same loads by guzzle-magic, by dlt, and by a bare script. See `measuring.measure`."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.orders import TYPES, write_home


@contextmanager
def scratch(file):
    with TemporaryDirectory(dir=Path(file).parent) as folder:
        yield Path(folder)


def expect_rows(table, rows):
    from deltalake import DeltaTable

    found = DeltaTable(table).count()
    assert found == int(rows), f"{table} has {found} rows, not {rows}"


def new_copies(file, folder):
    """The file under a new name each time, as a day's delivery would be."""
    for number in range(10**6):
        yield Path(shutil.copy(file, folder / f"{number}.csv")), number + 1


def guzzle_load(file, rows, job="append", changes=None, compute=None):
    from guzzle_magic import Guzzle

    while True:
        with scratch(file) as home:
            guzzle = Guzzle(write_home(home, Path(file).parent), compute=compute)
            if changes:
                guzzle.run_job(job, file=Path(file).name, business_date="2024-03-01")
            yield lambda g=guzzle: g.run_job(job, file=Path(changes or file).name, business_date="2024-03-02")
            expect_rows(home / "lake/shop/orders", rows)


def guzzle_in_kernel(file):
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "guzzle_magic")
    with scratch(file) as home:
        os.environ["GUZZLE_HOME"] = str(write_home(home, home))
        for copy, loads in new_copies(file, home):
            yield lambda name=copy.name: shell.run_line_magic("guzzle", f"run job append file={name}")._repr_html_()
            expect_rows(home / "lake/shop/orders", 1000 * loads)


def load_extension():
    import sys

    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    yield lambda: shell.run_line_magic("load_ext", "guzzle_magic")
    assert not {"duckdb", "deltalake", "pyarrow", "sqlglot", "pyspark"} & set(sys.modules)


def bare_load(file, rows):
    import duckdb
    from deltalake import write_deltalake

    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")
    columns = TYPES | {"updated_at": "timestamptz"}
    query = f"FROM read_csv('{file}', header = true, auto_detect = false, columns = {columns})"
    while True:
        with scratch(file) as table:
            yield lambda table=table: write_deltalake(table, connection.sql(query).to_arrow_reader(122_880))
            expect_rows(table, rows)


def dlt_run(folder, file, *, upsert=False):
    """dlt at its fastest: typed Arrow batches, which it passes on without normalising rows."""
    import dlt
    import pyarrow as pa
    from pyarrow import csv

    types = {"id": pa.int64(), "customer_id": pa.int64(), "sku": pa.string(), "status": pa.string(), "qty": pa.int32()}
    types |= {"amount": pa.decimal128(12, 2), "order_date": pa.date32(), "updated_at": pa.timestamp("us")}
    options = {"primary_key": "id", "write_disposition": {"disposition": "merge", "strategy": "upsert"}}

    @dlt.resource(name="orders", table_format="delta", **(options if upsert else {}))
    def orders():
        yield from csv.open_csv(
            file, csv.ReadOptions(block_size=32 << 20), None, csv.ConvertOptions(column_types=types)
        )

    destination = dlt.destinations.filesystem(f"{folder}/lake")
    dlt.pipeline("bench", f"{folder}/pipelines", destination=destination, dataset_name="shop").run(orders())


def dlt_load(file, rows, changes=None):
    import dlt  # noqa: F401 - Its import is not part of the time.

    while True:
        with scratch(file) as folder:
            if changes:
                dlt_run(folder, file, upsert=True)
            yield lambda folder=folder: dlt_run(folder, changes or file, upsert=bool(changes))
            expect_rows(folder / "lake/shop/orders", rows)


def dlt_in_kernel(file):
    with scratch(file) as folder:
        for copy, loads in new_copies(file, folder):
            yield lambda copy=copy: dlt_run(folder, copy)
            expect_rows(folder / "lake/shop/orders", 1000 * loads)
