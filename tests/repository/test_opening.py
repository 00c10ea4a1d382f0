import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import make_url

from guzzle_magic.repository import records, tables
from guzzle_magic.runtime.session import Session
from support.batches import failure, grid
from support.home import Home

FORMATS = Path(__file__).with_name("formats")


def execute(home, script):
    (home.root / ".guzzle").mkdir(exist_ok=True)
    with closing(sqlite3.connect(home.root / ".guzzle/repository.db")) as database:
        database.executescript(script)


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, tables.VERSION + 1))
def test_a_home_of_each_released_format_carries_on(tmp_path, version):
    """Each is three days of `support.crashes.write_backfill`, killed on day 2 just after the commit to `journal`."""
    with tarfile.open(FORMATS / f"{version}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    home = Home(tmp_path)
    assert [row[:2] for row in grid(home)] == [(1, "WARNING"), (2, "FAILED"), (3, "OPEN")]
    (first, *_) = home.guzzle.command("runs", "name=stg", "business_date=2024-03-01").runs
    past = home.guzzle.command("runs", str(first.job_instance_id))
    assert (past.rows_rejected, past.parameters["system"], past.edges[0]["source"]) == (1, "shop", "land")
    assert "already loaded" in home.run("land", business_date="2024-03-01").message
    home.guzzle.run_stage()
    assert home.rows(table="journal") == home.rows(table="landed")
    assert (len(home.rows(table="journal")), len(home.rows(table="totals"))) == (24, 3)


def test_the_generated_script_makes_a_working_repository(home):
    execute(home, home.guzzle.command("init", "repository", "generate").code)
    home.processing("append", sql="SELECT 1 AS n")
    assert home.run().inserted == 1


def test_a_newer_format_is_refused(home):
    execute(home, "CREATE TABLE guzzle_schema_version (version); INSERT INTO guzzle_schema_version VALUES (99)")
    assert "Upgrade guzzle-magic" in str(failure(home.guzzle.command, "runs"))


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"url": "mysql://host/db"}, "a SQLite file or PostgreSQL"),
        ({"url": "nonsense"}, "not a database URL"),
        ({"url": "sqlite:///a.db", "schema": "s"}, "not both"),
    ],
)
def test_wrong_settings(home, settings, told):
    home.conf("guzzle", {"repository": settings})
    assert told in str(failure(home.guzzle.command, "init", "repository"))


def test_sqlite_is_refused_on_databricks(home, monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    assert "repository: {schema:" in str(failure(home.guzzle.command, "init", "repository"))


def test_an_id_that_another_process_drew_too_is_replaced(home, monkeypatch):
    home.processing("append", sql="SELECT ${job_instance_id} AS id")
    taken = home.run().run.job_instance_id
    monkeypatch.setattr("guzzle_magic.runtime.execution_context.new_id", lambda: taken)
    fresh = home.run().run.job_instance_id
    assert home.rows() == [(taken,), (fresh,)] and taken < fresh < records.new_id()


def test_a_password_may_hold_any_character(home, monkeypatch):
    monkeypatch.setenv("PASSWORD", "p@ss/w:rd%41?")
    home.conf("guzzle", {"repository": {"url": "postgresql://etl:${env:PASSWORD}@127.0.0.1/guzzle"}})
    url = make_url(Session(home.root).home.settings.repository.url)
    assert (url.password, url.host) == ("p@ss/w:rd%41?", "127.0.0.1")
