"""Opens the home's repository, making it on first use."""

from __future__ import annotations

import atexit
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.validation import validate
from guzzle_magic.engines.spark.profile import DEFAULT_PROFILE, SparkProfile
from guzzle_magic.engines.spark.sessions import active_session, session_for
from guzzle_magic.errors import ConfigError
from guzzle_magic.repository.backend import unusable
from guzzle_magic.repository.sqlite import FileLocks, SqliteDatabase
from guzzle_magic.repository.store import Store
from guzzle_magic.repository.tables import script_from
from guzzle_magic.storage.scratch import scratch_folder
from guzzle_magic.system.host import is_on_databricks

if TYPE_CHECKING:
    from sqlalchemy import URL

SETTINGS_FILE = "conf/guzzle.yml"

_opening = threading.Lock()
# Stores are kept for their connections, locks and compiled statements.
_stores: dict[object, Store] = {}


def open_repository(home: Home, *, create: bool = True) -> Store:
    """Without `create`, a home that has no SQLite file yet gets an empty scratch one, and stays untouched."""
    with _opening:
        if schema := home.settings.repository.schema_:
            return _delta_store(home, schema)
        if not home.settings.repository.url:
            return _sqlite_store(home, ".guzzle/repository.db", create)
        url = _url(home.settings.repository.url)
        return _sqlite_store(home, str(url.database), create) if url.drivername == "sqlite" else _postgres_store(url)


def creation_script(home: Home) -> str:
    from guzzle_magic.repository.delta_database import view_statements
    from guzzle_magic.repository.spark_schema import SparkSchema

    if not (name := home.settings.repository.schema_):
        return script_from(0)
    schema = SparkSchema(None, name)
    statements = [schema.schema_statement(), *schema.table_statements(), *view_statements(schema)]
    return "\n\n".join(f"{statement};" for statement in statements)


def _url(text: str) -> URL:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    cure = "Write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."
    try:
        url = make_url(text)
    except (ArgumentError, ValueError) as error:
        raise ConfigError("repository.url is not a database URL.", where=SETTINGS_FILE, cure=cure) from error
    kind = {"sqlite": "sqlite", "postgres": "postgresql", "postgresql": "postgresql"}.get(url.get_backend_name())
    if kind is None or (kind == "sqlite" and url.database in (None, "", ":memory:")):
        raise ConfigError("repository.url must name a SQLite file or PostgreSQL.", where=SETTINGS_FILE, cure=cure)
    return url.set(drivername=kind)


def _sqlite_store(home: Home, file: str, create: bool) -> Store:
    if is_on_databricks():
        raise ConfigError(
            "A SQLite repository is not safe on Databricks, whose shared folders cannot lock a file.",
            where=SETTINGS_FILE,
            cure="Set `repository: {schema: CATALOG.SCHEMA}`, or a PostgreSQL `url`.",
        )
    path = home.root / file
    if not create and not path.exists():
        path = scratch_folder() / "empty.db"
    if path.exists() and (store := _stores.get(_identity(path))):
        return store
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unusable(str(path.parent), error.strerror) from error
    atexit.register((database := SqliteDatabase(path, home.relative(path))).close)
    store = Store(database, FileLocks(path.parent / "locks"))
    _stores[_identity(path)] = store
    return store


def _identity(path: Path) -> tuple[Path, int]:
    """The inode tells if the file was replaced."""
    return path, path.stat().st_ino


def _postgres_store(url: URL) -> Store:
    from guzzle_magic.repository.postgres import AdvisoryLocks, PostgresDatabase, postgres_engine

    if url not in _stores:
        location = url.create("postgresql", url.username, None, url.host, url.port, url.database).render_as_string()
        engine = postgres_engine(url)
        _stores[url] = Store(PostgresDatabase(engine, location), AdvisoryLocks(engine, location))
    return _stores[url]


def _delta_store(home: Home, name: str) -> Store:
    from guzzle_magic.repository.delta_database import DeltaDatabase, view_statements
    from guzzle_magic.repository.leases import Leases
    from guzzle_magic.repository.spark_schema import SparkSchema

    spark = active_session() or session_for(_default_compute(home))
    if (spark, name) not in _stores:
        folder = str(home.state_folder / "delta" / name.lower()) if _is_in_memory(spark, name) else None
        schema = SparkSchema(spark, name, folder)
        schema.create(view_statements(schema))
        _stores[spark, name] = Store(DeltaDatabase(schema), Leases(schema))
    return _stores[spark, name]


def _default_compute(home: Home) -> SparkProfile | None:
    name = home.settings.default_spark or DEFAULT_PROFILE
    if name == DEFAULT_PROFILE and not home.path_of(Folder.COMPUTE, name):
        return None
    return validate(SparkProfile, home.document(Folder.COMPUTE, name), ReadContext(home.root, Parameters([])))


def _is_in_memory(spark: Any, schema: str) -> bool:
    """Whether the schema's catalog ends with the session, as a plain local Spark's does."""
    if is_on_databricks():
        return False
    catalog = schema.rpartition(".")[0] or spark.catalog.currentCatalog()
    return catalog.lower() == "spark_catalog" and spark.conf.get("spark.sql.catalogImplementation") == "in-memory"
