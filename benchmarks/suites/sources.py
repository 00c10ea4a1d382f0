"""Each format against its library used bare, at two sizes, and databases against dlt and their own speed.

A bare contender reads with the same library, casts in DuckDB and writes with deltalake, and checks
nothing. Each of our loads is the first in its home, and so also makes the repository. JSON is
compared with DuckDB's reader too, which is faster than the Arrow one that it uses.
SCALE=0.01 shrinks every size, to try the suite out.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from benchmarks.contenders import expect_rows, scratch
from benchmarks.measuring import Comparison, measure, measure_in_turns
from benchmarks.orders import TYPES, write_home, write_orders

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # For its database servers.

SCALE = float(os.environ.get("SCALE", 1))
USUAL_ROWS = {"excel": 20_000, "xml": 40_000, "avro": 50_000, "json": 100_000}
USUAL_ROWS |= {"fixed": 100_000, "text": 100_000, "orc": 300_000}
DATABASE_ROWS = 2_000_000
WIDTH = 20
REGEX = ",".join(f"(?P<{name}>[^,]*)" for name in TYPES)
OPTIONS = {"fixed": {"columns": dict.fromkeys(TYPES, WIDTH)}, "text": {"parser": {"pattern": REGEX}}}
OPTIONS |= {"xml": {"row_tag": "order"}}


def compare(work):
    for format_, usual in USUAL_ROWS.items():
        if os.environ.get("ONLY", "") not in format_:
            continue
        timings = []
        for rows, repeats in ((int(usual * SCALE), 11), (int(10 * usual * SCALE), 3)):
            file = _write(format_, write_orders(work / "orders.csv", rows), work / f"{rows}.{format_}")
            entries = [(guzzle_file, format_, file, rows), (bare_file, format_, file, rows)]
            if format_ == "json":
                entries += [(bare_file, "arrow json", file, rows), (guzzle_file, format_, file, rows, "used")]
            ours, bare, *further = measure_in_turns(*entries, repeats=repeats)
            yield Comparison(f"{rows:,} rows of {format_}", ours.seconds, "bare script", bare.seconds, at_most=1.5)
            if further:
                arrow, used = (timing.seconds for timing in further)
                yield Comparison(f"{rows:,} rows of json", ours.seconds, "bare Arrow reader", arrow, at_most=1.5)
                yield Comparison(
                    "The same, in a home that has run before", used, "bare Arrow reader", arrow, at_most=1.5
                )
            timings.append(ours)
        small, large = timings
        yield Comparison(f"{format_}, ten times the rows", large.seconds, "the usual size", small.seconds, at_most=11)
        yield Comparison(f"{format_}, peak memory", large.peak_gb, "the usual size", small.peak_gb, unit="GB")
    if os.environ.get("ONLY", "") in "postgresql":
        yield from _postgres(work, int(DATABASE_ROWS * SCALE))
    if os.environ.get("ONLY", "") in "mariadb":
        yield from _mariadb(work, int(DATABASE_ROWS * SCALE))


def _postgres(work, rows):
    import psycopg

    from support.stores import postgres_server

    file, name = write_orders(work / "orders.csv", rows), f"{rows:,} rows of PostgreSQL to Delta"
    with postgres_server() as server:
        with psycopg.connect(server.url(), autocommit=True) as connection:
            columns = ", ".join(f"{column} {type_.replace('string', 'text')}" for column, type_ in TYPES.items())
            connection.execute(f"CREATE TABLE orders ({columns})")
            with connection.cursor().copy("COPY orders FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(file.read_bytes())
            connection.execute("VACUUM FREEZE ANALYZE orders")
        ours = measure(guzzle_table, server.url(), file, rows).seconds
        theirs = {
            backend: measure(dlt_table, server.url(), file, rows, backend, repeats=repeats).seconds
            for backend, repeats in {"connectorx": 3, "pyarrow": 1}.items()
        }
        fastest = min(theirs, key=theirs.get)
        yield Comparison(name, ours, f"dlt with {fastest}", theirs[fastest], 2)
        yield Comparison(name, ours, "COPY, kept nowhere", measure(bare_copy, server.url()).seconds)


def _mariadb(work, rows):
    from support.stores import mariadb_server

    name, types = f"{rows:,} rows of MariaDB to Delta", {"string": "varchar(20)", "timestamp": "datetime"}
    columns = ", ".join(f"{column} {types.get(type_, type_)}" for column, type_ in TYPES.items())
    with mariadb_server("--innodb-buffer-pool-size=2G") as server:

        def filled(count):
            url, file = server.new_database(), write_orders(work / "orders.csv", count)
            load = f"LOAD DATA LOCAL INFILE '{file}' INTO TABLE orders FIELDS TERMINATED BY ',' IGNORE 1 LINES"
            server.execute(f"CREATE TABLE orders ({columns}, PRIMARY KEY (id)); {load}", url.rpartition("/")[2])
            return url, file, count

        table = filled(rows)
        ours, connectorx = measure_in_turns((guzzle_table, *table), (dlt_table, *table, "connectorx"), repeats=5)
        theirs = {"connectorx": connectorx, "pyarrow": measure(dlt_table, *table, "pyarrow", repeats=1)}
        fastest = min(theirs, key=lambda backend: theirs[backend].seconds)
        yield Comparison(name, ours.seconds, f"dlt with {fastest}", theirs[fastest].seconds, 2)
        yield Comparison(name, ours.seconds, "connectorx, kept nowhere", measure(bare_mariadb, table[0]).seconds)
        memory = "MariaDB, peak memory"
        yield Comparison(memory, ours.peak_gb, f"dlt with {fastest}", theirs[fastest].peak_gb, unit="GB")
        large = measure(guzzle_table, *filled(4 * rows), repeats=1).peak_gb
        yield Comparison(
            f"{memory} at four times the rows", large, "the usual size", ours.peak_gb, at_most=1.5, unit="GB"
        )


def _guzzle(file, rows, source, endpoint=None, *, is_used=False):
    from guzzle_magic import Guzzle

    def prepared(home):
        job = write_home(home, Path(file).parent) / "conf/default/jobs/append.yml"
        job.write_text(
            json.dumps(json.loads(job.read_text()) | {"source": {"endpoint": "inbox", "properties": source}})
        )
        if endpoint:
            (home / "conf/instance/physical-endpoints/inbox.yml").write_text(json.dumps(endpoint))
        return Guzzle(home)

    # Untimed, like the bare script's imports.
    with scratch(file) as home:
        (guzzle := prepared(home)).run_job("append")
        while is_used:
            shutil.rmtree(home / "lake")
            yield lambda: guzzle.run_job("append")
            expect_rows(home / "lake/shop/orders", rows)
    while True:
        with scratch(file) as home:
            guzzle = prepared(home)
            yield lambda guzzle=guzzle: guzzle.run_job("append")
            expect_rows(home / "lake/shop/orders", rows)


def guzzle_file(format_, file, rows, home="new"):
    source = {"source_file_pattern": Path(file).name, "format": format_, "format_properties": OPTIONS.get(format_, {})}
    return _guzzle(file, rows, source, is_used=home == "used")


def guzzle_table(url, file, rows):
    return _guzzle(file, rows, {"table": "orders"}, {"technology": "database", "url": url})


def dlt_table(url, file, rows, backend):
    import connectorx  # noqa: F401 - Imported before the clock starts.
    import deltalake  # noqa: F401
    import dlt
    from dlt.sources.sql_database import sql_table

    with_driver = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")

    def run(folder):
        lake = dlt.destinations.filesystem(str(folder / "lake"))
        pipeline = dlt.pipeline("orders", pipelines_dir=str(folder / "state"), destination=lake, dataset_name="shop")
        options = {"backend_kwargs": {"conn": url}} if backend == "connectorx" else {}
        source = sql_table(with_driver, "orders", backend=backend, **options)
        pipeline.run(source, table_format="delta")

    while True:
        with scratch(file) as folder:
            yield lambda folder=folder: run(folder)
            expect_rows(folder / "lake/shop/orders", rows)


def bare_copy(url):
    import adbc_driver_postgresql.dbapi as adbc

    def run():
        with adbc.connect(url) as connection, connection.cursor() as cursor:
            # The driver is slow at binary decimals, so this is its fastest form.
            cursor.execute(f"SELECT {', '.join(TYPES).replace('amount', 'amount::text')} FROM orders")
            for _ in cursor.fetch_record_batch():
                pass

    while True:
        yield run


def bare_mariadb(url):
    import connectorx

    while True:
        yield lambda: sum(map(len, connectorx.read_sql(url, "SELECT * FROM orders", return_type="arrow_stream")))


def bare_file(format_, file, rows):
    import duckdb
    from deltalake import write_deltalake

    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")
    casts = ", ".join(f"{name}::{type_} AS {name}" for name, type_ in (TYPES | {"updated_at": "timestamptz"}).items())

    def run(table):
        source = f"read_json('{file}')" if format_ == "json" else "source"
        if format_ != "json":
            connection.register("source", _read_bare(format_, file))
        write_deltalake(table, connection.sql(f"SELECT {casts} FROM {source}").to_arrow_reader(122_880))

    with scratch(file) as table:
        run(table)
    while True:
        with scratch(file) as table:
            yield lambda table=table: run(table)
            expect_rows(table, rows)


def _read_bare(format_, file):
    import fastavro
    import pyarrow as pa
    import pyarrow.compute as pc
    from lxml import etree
    from pyarrow import json as arrow_json
    from pyarrow import orc
    from python_calamine import CalamineWorkbook

    def xml_rows():
        for _, order in etree.iterparse(file, tag="order"):
            yield {child.tag: child.text for child in order}
            order.clear()

    with open(file, "rb") as stream:
        match format_:
            case "orc":
                return orc.read_table(file)
            case "arrow json":
                return arrow_json.read_json(file)
            case "avro":
                return pa.Table.from_pylist(list(fastavro.reader(stream)))
            case "xml":
                return pa.Table.from_pylist(list(xml_rows()))
            case "excel":
                names, *cells = CalamineWorkbook.from_filelike(stream).get_sheet_by_index(0).to_python()
                *columns, moments = zip(*cells, strict=True)
                # calamine gives a date for a time at midnight.
                return pa.table([*columns, list(map(str, moments))], names)
        lines = pc.split_pattern(pa.array([stream.read().decode().rstrip("\n")]), "\n").flatten()
    if format_ == "text":
        return pa.Table.from_struct_array(pc.extract_regex(lines, REGEX))
    cells = (pc.utf8_slice_codeunits(lines, n * WIDTH, (n + 1) * WIDTH) for n in range(len(TYPES)))
    return pa.table(list(map(pc.ascii_trim_whitespace, cells)), list(TYPES))


def _write(format_, csv, path):
    import duckdb
    import fastavro
    from openpyxl import Workbook
    from pyarrow import orc

    orders = duckdb.sql(f"FROM read_csv('{csv}', columns = {TYPES})")
    lines = {
        "json": "to_json(orders)",
        "text": f"concat_ws(',', {', '.join(TYPES)})",
        "fixed": " || ".join(f"rpad({name}::text, {WIDTH}, ' ')" for name in TYPES),
        "xml": "'<order>' || "
        + " || ".join(f"'<{name}>' || {name} || '</{name}>'" for name in TYPES)
        + " || '</order>'",
    }
    if format_ in lines:
        text = "".join(
            f"{line}\n" for (line,) in orders.query("orders", f"SELECT {lines[format_]} FROM orders").fetchall()
        )
        path.write_text(f"<orders>{text}</orders>" if format_ == "xml" else text)
    elif format_ == "orc":
        orc.write_table(orders.to_arrow_table(), path)
    elif format_ == "excel":
        sheet = (book := Workbook(write_only=True)).create_sheet()
        for row in [list(TYPES), *orders.fetchall()]:
            sheet.append(row)
        book.save(path)
    else:
        kinds = {"bigint": "long", "date": {"type": "int", "logicalType": "date"}}
        kinds["timestamp"] = {"type": "long", "logicalType": "timestamp-micros"}
        kinds["decimal(12,2)"] = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
        fields = [{"name": name, "type": kinds.get(type_, type_)} for name, type_ in TYPES.items()]
        with path.open("wb") as stream:
            fastavro.writer(
                stream, {"type": "record", "name": "order", "fields": fields}, orders.to_arrow_table().to_pylist()
            )
    return path
