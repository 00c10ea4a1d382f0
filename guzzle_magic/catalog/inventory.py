"""Finds the tables of every Delta endpoint in one environment."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any, cast

from guzzle_magic.catalog.folder_tables import FolderTables
from guzzle_magic.catalog.stored import StoredTable, read_in_catalog
from guzzle_magic.engines.inspection import FolderCatalog
from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.plugins.datastores import Datastore, DeltaCatalog
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.plugins.targets import WHOLE_TABLE, Comments
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.sql.quoting import name_parts, table_text

WithEngine = Callable[[Callable[[Engine], Any]], Any]


@dataclass(frozen=True)
class Table:
    endpoint: str
    name: str
    """With its database."""
    address: str
    stored: StoredTable
    deferred_to: str = ""
    """The environment that it is read from, while this one lacks it."""

    @property
    def title(self) -> str:
        return f"{self.endpoint}.{self.name}"

    def described_by(self, descriptions: Comments) -> Table:
        """A job's descriptions stand in for missing comments, such as those of a view's columns."""
        texts, stored = {name.lower(): text for name, text in descriptions.items()}, self.stored
        columns = [c._replace(comment=c.comment or texts.get(c.name.lower(), "")) for c in stored.columns]
        comment = stored.comment or texts.get(WHOLE_TABLE, "")
        return replace(self, stored=replace(stored, columns=columns, comment=comment))


@dataclass(frozen=True)
class _Found:
    table: Table
    """Not yet read."""
    read: Callable[[], StoredTable | None]
    is_in_own_database: bool


class Inventory:
    def __init__(self, scope: Scope, with_engine: WithEngine) -> None:
        """An engine is asked for only where an endpoint's tables are in Spark's catalog."""
        self._scope, self._with_engine = scope, with_engine
        self.environment, self._folders = scope.environment_name, FolderTables(scope.home)
        self.address = cache(self._address)
        self.problems: dict[str, str] = {}
        """By endpoint, why its tables are missing."""
        self._found: dict[str, _Found] = {}
        for endpoint in scope.home.distinct_delta_endpoints:
            try:
                self._add(endpoint)
            except Stopped:
                raise
            except GuzzleError as error:
                self.problems[endpoint] = str(error)

    @property
    def names(self) -> list[str]:
        return [found.table.name for found in self._found.values()]

    def tables(self, pattern: str = "*") -> list[Table]:
        """The pattern may leave out the endpoint and the database. `*` is any text."""
        wanted = f"*.{pattern.replace('`', '').lower()}"
        chosen = (one for one in self._found.values() if fnmatchcase(f".{one.table.title.lower()}", wanted))
        tables = [replace(one.table, stored=stored) for one in chosen if (stored := one.read())]
        self._folders.save()
        return sorted(tables, key=lambda table: table.title.lower())

    def table_at(self, endpoint: str, name: str) -> Table:
        """A table that need not exist, with nothing known of it."""
        tables = self._scope.datastore(endpoint).require(DeltaCatalog)
        return Table(endpoint, str(tables.locate(name_parts(name))), tables.address(name), StoredTable())

    def _address(self, endpoint: str, name: str) -> str | None:
        """Of a table as a job names it. None unless it is one Delta table."""
        with suppress(GuzzleError):
            return self.table_at(endpoint, name).address if self._scope.datastore(endpoint).speaks_spark_sql else None
        return None

    def _add(self, endpoint: str) -> None:
        if not (datastore := self._scope.datastore(endpoint)).speaks_spark_sql:
            return  # It holds Delta tables only in another environment.
        for environment, holder in self._holders(datastore):
            for parts in self._names(holder):
                table = replace(self.table_at(endpoint, table_text(parts)), deferred_to=environment)
                # Endpoints may share a folder. A table then goes under the one whose own database it is in.
                is_own, earlier = len(parts) == 1, self._found.get(table.address)
                if earlier is None or (
                    is_own and not earlier.is_in_own_database and earlier.table.endpoint != endpoint
                ):
                    self._found[table.address] = _Found(table, partial(self._read, holder, parts), is_own)

    def _holders(self, datastore: Datastore) -> Iterator[tuple[str, DeltaCatalog]]:
        """The endpoint here, and then in each environment that is deferred to."""
        holder, environment = datastore.require(DeltaCatalog), self._scope.environment
        yield "", holder
        while (deferred := holder.locate(["_"]).deferred) and (name := environment.defer):
            holder, environment = cast(DeltaCatalog, deferred()[0]), self._scope.home.environment(name)[1]
            yield name, holder

    def _names(self, holder: DeltaCatalog) -> list[tuple[str, ...]]:
        if isinstance(holder, FolderCatalog) and holder.locate(["_"]).path:
            return list(holder.in_folders())
        return list(map(name_parts, self._with_engine(holder.table_names)))

    def _read(self, holder: DeltaCatalog, parts: Sequence[str]) -> StoredTable | None:
        if holder.locate(parts).path:
            return self._folders.read(holder, parts)
        return cast(StoredTable, self._with_engine(partial(read_in_catalog, holder, table_text(parts))))
