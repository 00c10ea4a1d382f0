"""A home to write jobs and files into, and to look at afterwards."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import duckdb
import pyarrow as pa
import pytest
import yaml
from deltalake import DeltaTable, write_deltalake

from guzzle_magic import Guzzle, GuzzleError


class Home:
    """Tables are written and read with `deltalake` itself, never through the code under test."""

    def __init__(self, root, compute="embedded"):
        self.root, self.compute = Path(root), compute
        self.conf("instance/physical-endpoints/inbox", {"technology": "file", "path": "data/inbox"})
        self.conf("instance/physical-endpoints/lake", {"technology": "delta", "path": "data/lake", "database": "shop"})
        (self.root / "data/inbox").mkdir(parents=True, exist_ok=True)

    @property
    def guzzle(self):
        return Guzzle(self.root, compute=self.compute)

    def conf(self, name, content):
        path = self.root / "conf" / f"{name}.yml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(content) if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        return path

    def copy_repository(self):
        """Gives the function that makes the home use the repository as it is now."""
        with closing(sqlite3.connect(self.root / ".guzzle/repository.db")) as database:
            database.execute("VACUUM INTO ?", [str(self.root / "copy.db")])
        return lambda: self.conf("guzzle", {"repository": {"url": "sqlite:///copy.db"}})

    def job(self, name, content):
        return self.conf(f"default/jobs/{name}", content)

    def code(self, file, text, folder="jobs"):
        """Writes a `.sql` or `.py` file."""
        path = self.root / "conf/default" / folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"))
        return path

    def ingestion(self, columns=None, *, name="job", pattern="*.csv", source=None, properties=None, **sections):
        """`columns` maps names to a type or to rules. Other arguments are laid over a plain append."""
        listed = [{"name": n, **(r if isinstance(r, dict) else {"data_type": r})} for n, r in (columns or {}).items()]
        properties = {"source_file_pattern": pattern, **(properties or {})}
        job = {
            "job": {"type": "ingestion"},
            "source": {"endpoint": "inbox", "properties": properties, **(source or {})},
            "schema": {"columns": listed, **sections.pop("schema", {})},
            "target": _target(sections.pop("target", {})),
        }
        return self.job(name, job | sections)

    def processing(self, operation, *, name="job", sql="SELECT * FROM src", source=None, **target):
        source = {"endpoint": "lake", **(source or {})}
        source["properties"] = {"sql": sql, **source.get("properties", {})}
        job = {"job": {"type": "processing"}, "source": source, "target": _target({"operation": operation, **target})}
        return self.job(name, job)

    def file(self, name, content):
        """Each version gets a later modification time, however coarse the clock."""
        path = self.root / "data/inbox" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = path.stat().st_mtime_ns if path.exists() else 0
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, ns=(0, max(path.stat().st_mtime_ns, earlier + 1_000_000)))
        return path

    def path(self, table="out"):
        return self.root / "data/lake/shop" / table

    def put(self, table, rows, schema=None, **options):
        """Replaces a table's rows by dicts, or by tuples under a schema such as {"id": pa.int64()}."""
        if schema:
            rows = pa.Table.from_pylist([dict(zip(schema, row, strict=True)) for row in rows], pa.schema(schema))
        rows = pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
        write_deltalake(self.path(table), rows, mode="overwrite", schema_mode="overwrite", **options)

    def start_afresh(self, name="job"):
        """Says that none of the job's files is among the rows that a test has put into its table."""
        self.guzzle.command("state", "reset", name, "--yes")

    def arrow(self, table="out"):
        with duckdb.connect() as connection:
            connection.execute("SET TimeZone = 'UTC'")
            return connection.from_arrow(pa.table(DeltaTable(self.path(table)).scan())).to_arrow_table()

    def rows(self, *columns, table="out"):
        """Sorted tuples, NULLs first, with timestamps in UTC and without their zone."""
        found = self.arrow(table)
        values = (map(_without_zone, found[name].to_pylist()) for name in columns or found.column_names)
        return in_order(zip(*values, strict=True))

    def types(self, table="out"):
        return {field.name: getattr(field.type, "type", None) for field in DeltaTable(self.path(table)).schema().fields}

    def comments(self, table="out"):
        """By column. The table's own is under the empty name."""
        stored = DeltaTable(self.path(table))
        found = {field.name: field.metadata.get("comment") for field in stored.schema().fields}
        return {name: text for name, text in {"": stored.metadata().description, **found}.items() if text}

    def version(self, table="out"):
        return DeltaTable(self.path(table)).version() if any(self.path(table).glob("_delta_log/*.json")) else None

    def run(self, name="job", **parameters):
        return self.guzzle.run_job(name, **parameters)

    def fails(self, *fragments, name="job", **parameters):
        """Runs a job that must fail with these words and leave the table `out` as it was."""
        before = self.version()
        with pytest.raises(GuzzleError) as caught:
            self.run(name, **parameters)
        for fragment in fragments:
            assert fragment in str(caught.value), caught.value
        assert self.version() == before
        return caught.value

    def cli(self, *words, stdin="", **environment):
        command = [sys.executable, "-m", "guzzle_magic", *map(str, words)]
        return subprocess.run(
            command, cwd=self.root, input=stdin, env=os.environ | environment, capture_output=True, text=True
        )


def in_order(rows):
    return sorted(rows, key=lambda row: [(value is not None, value if _sorts(value) else repr(value)) for value in row])


def counts(run):
    return run.inserted, run.updated, run.deleted


def framework(**kinds):
    return [{"name": name, "framework_column": kind} for name, kind in kinds.items()]


def _sorts(value):
    return value is not None and not isinstance(value, dict | list)


def _without_zone(value):
    return value.replace(tzinfo=None) if hasattr(value, "tzinfo") else value


def _target(target):
    return {"endpoint": "lake", **target, "properties": {"table": "out", **target.get("properties", {})}}
