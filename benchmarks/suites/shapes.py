"""Inputs of awkward shapes on the embedded engine, each against the bare libraries doing the same load unchecked."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.contenders import expect_rows, scratch
from benchmarks.measuring import Comparison, measure

ORDER = {
    "id": ("bigint", "i"),
    "sku": ("string", "'SKU-' || hash(i, salt) % 50000"),
    "amount": ("decimal(12,2)", "(hash(i, 4, salt) % 1000000 / 100)::DECIMAL(12, 2)"),
    "day": ("date", "DATE '2020-01-01' + (hash(i, 5) % 1000)::INT"),
}
WIDE = {"id": ORDER["id"]} | {
    f"c{n}": (type_, sql.replace("hash(i", f"hash(i + {n}"))
    for n in range(499)
    for type_, sql in [list(ORDER.values())[1 + n % 3]]
}
BY_DAY = ORDER | {"day": ("date", "DATE '2020-01-01' + (i // 50000)::INT")}
AGAIN = {"guzzle.ingestion.load_type": "F", "yes": True}
TEXT_KEYS = {"shop": ("string", "md5((i % 900)::VARCHAR)"), "receipt": ("string", "md5((i // 900)::VARCHAR)")}


@dataclass(frozen=True)
class Shape:
    """`columns` gives each column's type, and its value in DuckDB's SQL for the row `i`."""

    columns: Mapping[str, tuple[str, str]]
    ids: range
    files: int = 1
    partition_by: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    stored: int = 0
    """Rows that the table has before."""
    commits: int = 1
    rejects: int = 0


SHAPES = {
    "500 columns, 50,000 rows": Shape(WIDE, range(50_000)),
    "500 columns, 100 rows": Shape(WIDE, range(100)),
    "500 columns, 5,000 rows merged into 50,000": Shape(WIDE, range(0, 55_000, 11), keys=["id"], stored=50_000),
    "20,000 texts of 16 kB": Shape(ORDER | {"note": ("string", "repeat(md5(i::VARCHAR) || ', ', 480)")}, range(20_000)),
    "2M rows into 1,000 partitions": Shape(ORDER, range(2_000_000), partition_by=["day"]),
    "5,000 files of 20 rows": Shape(ORDER, range(100_000), files=5000),
    "1,000 rows onto 5,000 commits": Shape(ORDER, range(1000), stored=1000, commits=5000),
    "200k rows merged into 2M by two text keys": Shape(
        TEXT_KEYS | ORDER, range(0, 2_200_000, 11), keys=list(TEXT_KEYS), stored=2_000_000
    ),
    "2M rows, 30% rejected": Shape(
        ORDER | {"qty": ("int", "if(i % 10 < 3, 'n/a', (i % 20)::VARCHAR)")}, range(2_000_000), rejects=600_000
    ),
    "5,000 rows merged into one of 100 partitions of 5M": Shape(
        BY_DAY, range(350_000, 355_000), partition_by=["day"], keys=["day", "id"], stored=5_000_000
    ),
    "The same, with a key that lacks the partition column": Shape(
        BY_DAY, range(350_000, 355_000), partition_by=["day"], keys=["id"], stored=5_000_000
    ),
}


def compare(work):
    for title, shape in SHAPES.items():
        if re.search(os.environ.get("ONLY", ""), title):
            prepare(start := work / "start", shape)
            ours, theirs = (measure(contender, start, title) for contender in (guzzle_load, bare_load))
            yield Comparison(title, ours.seconds, "bare libraries", theirs.seconds)
            shutil.rmtree(start)


def rows_of(shape, ids, salt):
    values = ", ".join(f"{sql} AS {name}" for name, (_, sql) in shape.columns.items())
    return f"SELECT {values} FROM (SELECT range AS i, {salt} AS salt FROM range({ids.start}, {ids.stop}, {ids.step}))"


def prepare(home, shape):
    import duckdb
    from deltalake import DeltaTable, write_deltalake

    (home / "inbox").mkdir(parents=True)
    size = len(shape.ids) // shape.files
    for number in range(shape.files):
        rows = rows_of(shape, shape.ids[number * size : (number + 1) * size], salt=1)
        duckdb.sql(f"COPY ({rows}) TO '{home}/inbox/{number}.csv'")
    if shape.stored:
        rows = duckdb.sql(rows_of(shape, range(shape.stored), salt=0)).to_arrow_reader()
        write_deltalake(home / "lake/default/t", rows, partition_by=shape.partition_by)
        table = DeltaTable(home / "lake/default/t")
        for _ in range(shape.commits - 1):
            table.create_write_transaction([], "append", table.schema())
            table.update_incremental()
    target = {"endpoint": "lake", "properties": {"table": "t"}, "partition_columns": shape.partition_by}
    if shape.keys:
        target |= {"operation": "merge", "primary_key_columns": shape.keys, "incremental": True}
    files = {
        "instance/physical-endpoints/inbox": {"technology": "file", "path": str(home / "inbox")},
        "instance/physical-endpoints/lake": {"technology": "delta", "path": "lake"},
        "default/jobs/load": {
            "job": "ingestion",
            "source": {"endpoint": "inbox", "properties": {"source_file_pattern": "*.csv"}},
            "schema": {"columns": [{"name": name, "data_type": type_} for name, (type_, _) in shape.columns.items()]},
            "target": target,
            "reject": {"failure_threshold": 50},
        },
    }
    for name, content in files.items():
        (path := home / "conf" / f"{name}.yml").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))


def copies(start, shape):
    """Fresh copies of the prepared home. Each is checked once its load has run."""
    new = sum(i >= shape.stored for i in shape.ids) if shape.keys else len(shape.ids) - shape.rejects
    while True:
        with scratch(start) as home:
            yield shutil.copytree(start, home, ignore=shutil.ignore_patterns("inbox"), dirs_exist_ok=True)
            expect_rows(home / "lake/default/t", shape.stored + new * min(shape.commits, 2))


def guzzle_load(start, title):
    from guzzle_magic import Guzzle

    for home in copies(start, SHAPES[title]):
        (guzzle := Guzzle(home)).command("init", "repository")
        if SHAPES[title].commits > 1:
            guzzle.run_job("load", **AGAIN)  # The first load reads the table's whole history, once.
        yield lambda guzzle=guzzle: guzzle.run_job("load", **AGAIN)


def bare_load(start, title):
    import duckdb
    from deltalake import DeltaTable, write_deltalake

    shape = SHAPES[title]
    types = {name: type_ for name, (type_, _) in shape.columns.items()}

    def read(columns):
        return f"read_csv('{Path(start, 'inbox/*.csv')}', header = true, auto_detect = false, columns = {columns})"

    def load(table):
        rows = f"FROM {read(types)}"
        if shape.rejects:
            duckdb.sql(f"CREATE OR REPLACE TABLE lines AS FROM {read(types | {'qty': 'string'})}")
            invalid = duckdb.sql("FROM lines WHERE try_cast(qty AS int) IS NULL")
            write_deltalake(f"{table}_rejects", invalid.to_arrow_reader(122_880))
            rows = "SELECT * REPLACE (qty::INT AS qty) FROM lines WHERE try_cast(qty AS int) IS NOT NULL"
        reader = duckdb.sql(rows).to_arrow_reader(122_880)
        if not shape.keys:
            return write_deltalake(table, reader, mode="append", partition_by=shape.partition_by)
        on = " AND ".join(f"s.{key} = t.{key}" for key in shape.keys)
        # Given the whole source, deltalake works out which files it can skip.
        merging = DeltaTable(table).merge(reader.read_all(), on, "s", "t", streamed_exec=False)
        return merging.when_matched_update_all().when_not_matched_insert_all().execute()

    for home in copies(start, shape):
        if shape.commits > 1:
            load(str(home / "lake/default/t"))
        yield lambda home=home: load(str(home / "lake/default/t"))
