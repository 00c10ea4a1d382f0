"""Opens the home's repository, making it on first use."""

from __future__ import annotations

import atexit
import threading
from pathlib import Path
from typing import Any

from sqlalchemy import URL, create_mock_engine, make_url
from sqlalchemy.exc import ArgumentError

from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import Reading
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.validation import validate
from guzzle_magic.engines.spark.profile import DEFAULT_PROFILE, SparkProfile
from guzzle_magic.engines.spark.sessions import active_session, is_on_databricks, session_for
from guzzle_magic.errors import ConfigError
from guzzle_magic.repository import tables
from guzzle_magic.repository.backend import unusable
from guzzle_magic.repository.file_locks import FileLocks
from guzzle_magic.repository.sql_database import SqlDatabase, sqlite_engine
from guzzle_magic.repository.store import Store
from guzzle_magic.scratch import scratch_folder

SETTINGS_FILE = "conf/guzzle.yml"

_opening = threading.Lock()
# Stores are kept for their connections, locks and compiled statements.
_stores: dict[object, Store] = {}


def open_repository(home: Home, *, create: bool = True) -> Store:
    """Without `create`, a home that has no SQLite file yet is lent an empty one and stays untouched."""
    with _opening:
        if schema := home.settings.repository.schema_:
            return _delta_store(home, schema)
        url = _url(home)
        return _sqlite_store(home, url, create) if url.drivername == "sqlite" else _postgres_store(url)


def creation_script(home: Home) -> str:
    from guzzle_magic.repository.delta_database import view_statements
    from guzzle_magic.repository.spark_schema import SparkSchema

    if name := home.settings.repository.schema_:
        schema = SparkSchema(None, name)
        return _script([schema.schema_statement(), *schema.table_statements(), *view_statements(schema)])
    statements: list[str] = []

    def collect(statement: Any, *_: object, **__: object) -> None:
        statements.append(str(statement.compile(dialect=mock.dialect)).strip())

    mock = create_mock_engine(_url(home), collect)
    tables.metadata.create_all(mock, checkfirst=False)
    return _script([*statements, f"INSERT INTO {tables.schema_version.name} VALUES ({tables.VERSION})"])


def _script(statements: list[str]) -> str:
    return "".join(f"{statement};\n\n" for statement in statements).rstrip()


def _url(home: Home) -> URL:
    cure = "Write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."
    try:
        url = make_url(home.settings.repository.url or "sqlite:///.guzzle/repository.db")
    except (ArgumentError, ValueError):
        raise ConfigError("repository.url is not a database URL.", where=SETTINGS_FILE, cure=cure) from None
    kind = {"sqlite": "sqlite", "postgres": "postgresql", "postgresql": "postgresql"}.get(url.get_backend_name())
    if kind is None or (kind == "sqlite" and url.database in (None, "", ":memory:")):
        raise ConfigError("repository.url must name a SQLite file or PostgreSQL.", where=SETTINGS_FILE, cure=cure)
    return url.set(drivername=kind)


def _sqlite_store(home: Home, url: URL, create: bool) -> Store:
    if is_on_databricks():
        raise ConfigError(
            "A SQLite repository is not safe on Databricks, whose shared folders cannot lock a file.",
            where=SETTINGS_FILE,
            cure="Set `repository: {schema: CATALOG.SCHEMA}`, or a PostgreSQL `url`.",
        )
    path = home.root / str(url.database)
    if not create and not path.exists():
        path = scratch_folder() / "empty.db"
    if path.exists() and (store := _stores.get(_identity(path))):
        return store
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unusable(str(path.parent), error.strerror) from None
    # Closing moves the write-ahead log into the file, which is then whole for whoever copies it.
    atexit.register((engine := sqlite_engine(path)).dispose)
    store = Store(SqlDatabase(engine, home.relative(path)), FileLocks(path.parent / "locks"))
    _stores[_identity(path)] = store
    return store


def _identity(path: Path) -> tuple[Path, int]:
    """The inode tells if the file was replaced."""
    return path, path.stat().st_ino


def _postgres_store(url: URL) -> Store:
    from guzzle_magic.repository.postgres import AdvisoryLocks, postgres_engine

    if url not in _stores:
        location = URL.create("postgresql", url.username, None, url.host, url.port, url.database).render_as_string()
        engine = postgres_engine(url)
        _stores[url] = Store(SqlDatabase(engine, location), AdvisoryLocks(engine, location))
    return _stores[url]


def _delta_store(home: Home, name: str) -> Store:
    from guzzle_magic.repository.delta_database import DeltaDatabase, view_statements
    from guzzle_magic.repository.leases import Leases
    from guzzle_magic.repository.spark_schema import SparkSchema

    spark = active_session() or session_for(_default_compute(home))
    if (spark, name) not in _stores:
        folder = str(home.state_folder / "delta" / name.lower()) if _is_forgetful(spark, name) else None
        schema = SparkSchema(spark, name, folder)
        schema.create(view_statements(schema))
        _stores[spark, name] = Store(DeltaDatabase(schema), Leases(schema))
    return _stores[spark, name]


def _default_compute(home: Home) -> SparkProfile | None:
    name = home.settings.default_spark or DEFAULT_PROFILE
    if name == DEFAULT_PROFILE and not home.path_of(Folder.COMPUTE, name):
        return None
    return validate(SparkProfile, home.document(Folder.COMPUTE, name), Reading(home.root, Parameters([])))


def _is_forgetful(spark: Any, schema: str) -> bool:
    """Whether the schema's catalog ends with the session, as a plain local Spark's does."""
    if is_on_databricks():
        return False
    catalog = schema.rpartition(".")[0] or spark.catalog.currentCatalog()
    return catalog.lower() == "spark_catalog" and spark.conf.get("spark.sql.catalogImplementation") == "in-memory"
