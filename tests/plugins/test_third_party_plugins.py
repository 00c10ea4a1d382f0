"""Datastores and tail destinations of another package, each with only the methods that it needs."""

import sys

import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.plugins import registry

ENTRY_POINTS = """
[guzzle_magic.datastores]
numbers = acme_plugins:Numbers
shelf = acme_plugins:Shelf
[guzzle_magic.tail_destinations]
memory = acme_plugins:MemoryPlugin
"""
MODULE = """
from pathlib import Path

import pyarrow as pa

from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.tail.destinations import DestinationPlugin, TailDestination

LOADED = {}


class Numbers(Datastore):
    count: int

    def query(self, engine: Engine, sql: str) -> Relation:
        return engine.from_arrow(pa.table({"id": range(self.count)}))


class Shelf(Datastore):
    holds_files = True
    folder: str

    def files(self, pattern):
        return [SourceFile.local(path, path.name) for path in sorted(Path(self.folder).glob(pattern))]


class Memory(TailDestination):
    def scope(self, rule):
        return f"memory {rule.dest.table}"

    def load(self, work):
        LOADED[work.batch.id] = [Path(file.url).name for file in work.batch.good_files]


class MemoryPlugin(DestinationPlugin):
    title = "Memory"

    def open(self, tail):
        return Memory()

    def refusals(self, rule):
        if rule.dest.replaces:
            yield ("Dest", "Override"), "Memory only appends."
"""


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    (info := tmp_path / "site/acme-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (info.parent / "acme_plugins.py").write_text(MODULE)
    monkeypatch.syspath_prepend(info.parent)
    registry.look_again()
    yield
    monkeypatch.undo()
    sys.modules.pop("acme_plugins", None)
    registry.look_again()


def ingest(home, name, **properties):
    target = {"endpoint": "lake", "properties": {"table": "out"}}
    home.job("job", {"job": "ingestion", "source": {"endpoint": name, "properties": properties}, "target": target})


def test_a_datastore_that_only_runs_queries_is_a_source_and_refuses_the_rest(home):
    home.conf("instance/physical-endpoints/numbers", "technology: numbers\ncount: 3\n")
    ingest(home, "numbers", table="any")
    home.run()
    assert home.rows(table="out") == [(0,), (1,), (2,)]
    ingest(home, "numbers", source_file_pattern="*.csv")
    home.fails("technology 'numbers' holds no files")


def test_a_datastore_that_only_lists_files_loads_each_once(home):
    home.file("a.csv", "name\nAnn\n")
    home.conf("instance/physical-endpoints/shelf", f"technology: shelf\nfolder: {home.root / 'data/inbox'}\n")
    ingest(home, "shelf", source_file_pattern="*.csv")
    assert [home.run().inserted, home.run().inserted] == [1, 0]
    with pytest.raises(GuzzleError, match="technology 'shelf' runs no SQL"):
        home.guzzle.command("sql", "SELECT 1", "endpoint=shelf")


def test_a_tail_destination_gets_each_file_once_and_refuses_rules_of_its_own(home):
    home.file("a.csv", "name\nAnn\n")
    line = ("tail", "-s", str(home.root / "data/inbox"), "-d", "out", "--dest-type", "memory", "--settle", "0")
    assert [home.guzzle.command(*line).loaded for _ in range(2)] == [1, 0]
    assert list(sys.modules["acme_plugins"].LOADED.values()) == [["a.csv"]]
    with pytest.raises(GuzzleError, match="Memory only appends"):
        home.guzzle.command(*line, "-o")
