"""Reads the tables that are kept in folders, from a cache where a local table's log is unchanged."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

from guzzle_magic.catalog.stored import StoredTable, described, read_folder
from guzzle_magic.config.home import Home
from guzzle_magic.engines.views import inside_view
from guzzle_magic.errors import GuzzleError
from guzzle_magic.orchestration.build.definition_cache import read_cache
from guzzle_magic.orchestration.build.records import is_local, observe_log
from guzzle_magic.plugins.targets import Catalog, TableLocation, missing_table
from guzzle_magic.sql.types import Column, Schema


class FolderTables:
    def __init__(self, home: Home) -> None:
        self._home, self._path = home, home.state_folder / "tables.json"
        self._release, self._cached = version("guzzle-magic"), read_cache(self._path)
        self._has_changed = False
        self._schemas: dict[TableLocation, Schema] = {}

    def read(self, catalog: Catalog, parts: Sequence[str]) -> StoredTable | None:
        table = self._stored(catalog.locate(parts))
        if table is None or not table.is_view:
            return table
        try:
            return replace(table, columns=described(self._schema(catalog, parts)))
        except GuzzleError as error:
            return replace(table, problem=f"Its columns cannot be told. {error.what}")

    def save(self) -> None:
        if self._has_changed and self._home.state_folder.is_dir():
            present = {path: entry for path, entry in self._cached.items() if os.path.isdir(path)}
            with suppress(GuzzleError, OSError):  # A read-only home is only slower.
                self._home.write(self._path, json.dumps(present))

    def _stored(self, location: TableLocation) -> StoredTable | None:
        if not (is_local(location) and (seen := observe_log(location))):
            return read_folder(location)
        key, entry = [self._release, seen.mark, seen.version], self._cached.get(str(location.path))
        if entry and entry[0] == key:
            return StoredTable.from_json(entry[1])
        if (table := read_folder(location)) and not table.problem:
            self._cached[str(location.path)], self._has_changed = [key, vars(table)], True
        return table

    def _schema(self, catalog: Catalog, parts: Sequence[str]) -> Schema:
        """A view's query is typed over empty tables, since an engine would copy the rows of some to plan it."""
        from guzzle_magic.engines.embedded.snapshot import no_rows
        from guzzle_magic.engines.embedded.translator.translate import translate_query
        from guzzle_magic.sql.parsing import parse_type, tables_in

        if (location := catalog.locate(parts)) in self._schemas:
            return self._schemas[location]
        if (table := self._stored(location)) is None:
            if location.deferred is None:
                raise missing_table(location)
            return self._schema(*location.deferred())
        if table.problem:
            raise GuzzleError(f"{location}: {table.problem}")
        if table.is_view:
            with inside_view(location):
                inputs = {name: no_rows(self._schema(catalog, name.parts)) for name in tables_in(table.query)}
            schema = translate_query(table.query, inputs, "UTC").schema
        else:
            schema = tuple(Column(column.name, parse_type(column.type)) for column in table.columns)
        self._schemas[location] = schema
        return schema
