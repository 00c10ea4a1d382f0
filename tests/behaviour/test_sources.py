"""The parts of sources and targets whose SQL or rows pass through the engine."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pyarrow as pa

from support.home import Home
from support.sources import copy_job


def test_a_watermark_is_shared_by_the_engines(home):
    schema = {"id": pa.int64(), "price": pa.float64(), "at": pa.timestamp("us", "UTC")}
    moment = datetime(2024, 3, 1, 9, tzinfo=UTC)
    rows = [(1, 2.5, moment), (2, 1e7, None)]
    copy_job(home, "lake", {"table": "src"}, source_keys={"incremental_load": "at"})
    home.put("src", rows, schema)
    Home(home.root).run()
    home.put("src", [*rows, (3, None, moment)], schema)
    assert home.run().inserted == 1
    assert Home(home.root).run().inserted == 0


def test_xml_is_merged_into_a_database_and_exported(home):
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": "sqlite:///shop.db"})
    with closing(sqlite3.connect(home.root / "shop.db")) as database:
        database.executescript("CREATE TABLE out (id integer, day date); INSERT INTO out VALUES (1, '2024-01-01')")
    home.file("a.xml", "<a><r><id>1</id><day>2024-03-01</day></r><r><id>2</id></r></a>")
    merge = {"operation": "merge", "primary_key_columns": "id"}
    copy_job(home, "inbox", {"source_file_pattern": "*.xml", "format": "xml"}, "db", target_keys=merge)
    home.run()
    copy_job(home, "db", {"table": "out"}, "inbox", written={"path": "b.csv"})
    home.run()
    assert sorted((home.root / "data/inbox/b.csv").read_text().split()) == ["1,2024-03-01", "2,", "id,day"]


def test_a_first_append_asks_about_the_tables_rows(home):
    home.put("out", [{"id": 1}])
    home.file("a.csv", "id\n2\nx\n")
    home.ingestion(reject={"endpoint": "inbox", "properties": {"path": "bad"}})
    home.fails("no record of which files")
    home.start_afresh()
    assert home.run().inserted == 1
    assert len(list((home.root / "data/inbox/bad").glob("a_csv_*.csv"))) == 1


def test_an_outdated_repository_does_not_load_files_again(home):
    home.ingestion({"id": "int"})
    home.file("a.csv", "id\n1\n")
    home.run()
    go_back = home.copy_repository()
    home.file("b.csv", "id\n2\n")
    home.run()
    go_back()
    home.file("c.csv", "id\n3\n")
    home.fails("version 1", "older copy", "state mark-loaded job")
    home.guzzle.command("state", "mark-loaded", "job", "b.csv")
    home.run()
    assert home.rows() == [(1,), (2,), (3,)]
