"""Delta tables, in a folder or in Spark's catalog."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from guzzle_connectors.datastores.folders import Bucket
from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import HomePath
from guzzle_magic.config.secret_fields import StorageOptions
from guzzle_magic.errors import SqlError
from guzzle_magic.plugins.datastores import Datastore, Deferral, DeltaCatalog
from guzzle_magic.plugins.engines import Catalog, Engine, Relation
from guzzle_magic.plugins.targets import TableLocation, Target
from guzzle_magic.sql.inspection import refuse_catalog_statement
from guzzle_magic.sql.quoting import name_parts, quote, table_text

_FOLDER_NAME = r"\w[\w -]*"
_FOLDER_PATTERN = r"[\w*?][\w *?-]*"
"""A mirror writes tables that it knows only by a pattern."""


class DeltaStore(Datastore):
    """Delta tables at `<path>/<database>/<table>`, or in Spark's catalog where there is no `path`."""

    speaks_spark_sql: ClassVar[bool] = True

    path: HomePath | None = Field(None, description="The folder of the databases, or an s3://, abfss:// or gs:// URL.")
    database: str = Field("default", description="The database of tables that are named without one.")
    catalog: str | None = Field(None, description="The catalog of tables that are named without one.")
    storage_options: StorageOptions = Field({}, description="An object store's credentials and settings.")

    asks: ClassVar = {**Datastore.asks, "path": Ask("Folder", picks="folder"), "database": Ask(), "catalog": Ask()}

    def database_name(self) -> str:
        return self.database

    def locate(self, parts: Sequence[str]) -> TableLocation:
        name = self._qualified(parts, _FOLDER_NAME)
        deferred = partial(self._deferred, self._deferral, parts) if self._deferral else None
        if self.path is None:
            return TableLocation(name, None, deferred=deferred)
        folder = self.path.rstrip("/")
        for part in name:
            folder = f"{folder}/{_as_stored(folder, part)}"
        return TableLocation(name, folder, self.storage_options, deferred)

    def deferred_name(self, name: str) -> str:
        """This endpoint's own catalog and database stand for those of the other environment."""
        parts, database = name_parts(name), tuple(self.database.lower().split("."))
        if len(parts) > 2 and parts[0].lower() == (self.catalog or "").lower():
            parts = parts[1:]
        return table_text(parts[-1:] if tuple(part.lower() for part in parts[:-1]) == database else parts)

    def _deferred(self, deferral: Deferral, parts: Sequence[str]) -> tuple[Catalog, tuple[str, ...]]:
        return deferral.datastore().require(DeltaCatalog), name_parts(self.deferred_name(table_text(parts)))

    def table_names(self, engine: Engine) -> list[str]:
        """Those of the endpoint's own database come first, and without its name."""
        return [table_text(parts) for parts in (self._in_catalog(engine) if self.path is None else self.in_folders())]

    def in_folders(self) -> Iterator[tuple[str, ...]]:
        yield from ((name,) for name in _usable(self.table_folders(self.database.split("."))))
        for database in _usable(self.database_folders()):
            if database.lower() != self.database.lower():
                yield from ((database, name) for name in _usable(self.table_folders([database])))

    def _in_catalog(self, engine: Engine) -> Iterator[tuple[str, ...]]:
        def shown(subject: str, place: Sequence[str]) -> list[tuple[Any, ...]]:
            rows = engine.execute(f"SHOW {subject}{' IN ' * bool(place)}{'.'.join(map(quote, place))}", self)
            return sorted(engine.to_tuples(rows)) if isinstance(rows, Relation) else []

        *catalog, own = self.locate(["_"]).parts[:-1]
        databases = [name_parts(name)[-1] for name, *_ in shown("DATABASES", catalog) if name != "information_schema"]
        for database in sorted(databases, key=lambda name: name.lower() != own.lower()):
            prefix = () if database.lower() == own.lower() else (*([] if self.catalog else catalog), database)
            tables = shown("TABLES", [*catalog, database])
            yield from ((*prefix, name) for _, name, is_temporary, *_ in tables if not is_temporary)

    def table_folders(self, database: Sequence[str]) -> list[str]:
        if "://" in str(self.path):
            return Bucket(str(self.path), self.storage_options).folders("/".join(database).lower())
        return self.locate([*database, "_"]).neighbours()

    def database_folders(self) -> list[str]:
        """The endpoint's own database, and those that hold a table."""
        if "://" in str(self.path):
            found = Bucket(str(self.path), self.storage_options).folders("")
        else:
            found = [log.parent.parent.name for log in Path(str(self.path)).glob("*/*/_delta_log")]
        return sorted({name.lower(): name for name in (self.database, *found)}.values())

    def address(self, table: str) -> str:
        name = [part.lower() for part in self._qualified(name_parts(table), _FOLDER_PATTERN)]
        return (
            "/".join([self.path.rstrip("/") if "://" in self.path else os.path.normpath(self.path), *name])
            if self.path
            else ".".join(name)
        )

    def table(self, engine: Engine, name: str) -> Target:
        return engine.delta_table(self.locate(name_parts(name)))

    def query(self, engine: Engine, sql: str) -> Relation:
        return engine.view(sql, self)

    def execute(self, engine: Engine, statement: str) -> Relation | int | None:
        rows = None
        for one in self._statements(statement):
            rows = engine.execute(one, self)
        return rows

    def verify(self, engine: Engine, statement: str) -> None:
        for one in self._statements(statement):
            engine.verify(one, self)

    def _statements(self, script: str) -> list[str]:
        from guzzle_magic.sql.parsing import split_statements  # It takes a tenth of a second to load.

        statements = split_statements(script)
        for statement in statements if self.path else ():
            refuse_catalog_statement(statement)
        return statements

    def _qualified(self, parts: Sequence[str], valid_part: str) -> tuple[str, ...]:
        name = (*(self.database.split(".") if len(parts) == 1 else ()), *parts)
        if self.path is None:
            return (self.catalog, *name) if self.catalog and len(name) == 2 else name
        if not all(re.fullmatch(valid_part, part) for part in name):
            raise SqlError(f"'{'.'.join(name)}' is not a table name.", cure="Use letters, digits and '_'.")
        return name[1:] if len(name) > 2 and name[0].lower() == (self.catalog or "").lower() else name


def _usable(folders: Iterable[str]) -> list[str]:
    """Without those that no query could name, such as `orders.bak`."""
    return [name for name in folders if re.fullmatch(_FOLDER_NAME, name)]


def _as_stored(folder: str, name: str) -> str:
    """Names ignore letter case, though most file systems do not."""
    if "://" in folder:
        return name.lower()
    if os.path.exists(f"{folder}/{name}") or not os.path.isdir(folder):
        return name
    return next((entry for entry in os.listdir(folder) if entry.lower() == name.lower()), name)
