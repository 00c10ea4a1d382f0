"""A Delta table's versions, on either engine: listing them, reading one and going back to one."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from guzzle_magic.engines.delta_history import UNDO_WRITER, is_maintenance
from guzzle_magic.errors import DataError, GuzzleError, Stopped, UnsupportedSql, WriteConflict
from guzzle_magic.plugins.datastores import Datastore, DeltaCatalog
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.plugins.targets import (
    Stamp,
    TableLocation,
    TableState,
    Write,
    commit_change,
    missing_table,
)
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import quote

SET_ASIDE = "_undone"
"""The folder, beside a database's tables, to which a table moves when its creation is undone."""


@dataclass(frozen=True)
class Version:
    number: int
    operation: str
    stamp: str | None
    made: str
    is_maintenance: bool = False


class VersionedTable:
    def __init__(self, engine: Engine, datastore: Datastore, name: str) -> None:
        self._engine, self._datastore, self._sql_name = engine, datastore, name
        self._tables = datastore.require(DeltaCatalog)
        self.target = self._tables.table(engine, name)
        self.name = self.target.name

    @property
    def state(self) -> TableState:
        if self.target.state is None:
            raise missing_table(self.location)
        return self.target.state

    @property
    def location(self) -> TableLocation:
        return self._tables.locate(TableName.parse(self._sql_name).parts)

    def versions(self, after: int) -> list[Version]:
        """Oldest first, as far as the log still has them."""
        latest = self.state.version
        if latest <= after:
            return []
        # A few more, in case another writer has committed since the table was opened.
        history = self._tables.execute(self._engine, f"DESCRIBE HISTORY {self._sql_name} LIMIT {latest - after + 10}")
        found = fetch(
            self._engine,
            "SELECT version, operation, userMetadata, date_format(`timestamp`, 'yyyy-MM-dd HH:mm:ss'),"
            f" operationParameters FROM {history} WHERE version > {after} AND version <= {latest} ORDER BY version",
        )
        return [
            Version(number, operation, stamp, made, is_maintenance(operation, parameters))
            for number, operation, stamp, made, parameters in found
        ]

    def rows_at(self, version: int) -> Relation:
        return self._tables.query(self._engine, f"SELECT * FROM {self._sql_name} VERSION AS OF {version}")

    def count_at(self, version: int) -> int:
        """Raises if the version's log entry or any of its files is gone."""
        try:
            rows = self.rows_at(version)
            # The log alone could answer count(*), and would not notice a missing file.
            probe = next(name for name in rows.names if name not in self.target.partition_by)
            return int(fetch(self._engine, f"SELECT count(*), count_if({quote(probe)} IS NULL) FROM {rows}")[0][0])
        except (UnsupportedSql, Stopped):
            raise
        except GuzzleError as error:
            raise DataError(
                f"Version {version} can no longer be read, as happens after a VACUUM. Nothing was changed.\n  {error}",
                where=self.name,
                cure="Choose a later point, or load the table afresh.",
            ) from error

    def restore_statement(self, version: int) -> str:
        return f"RESTORE TABLE {self._sql_name} TO VERSION AS OF {version}"

    def verify_restore(self, version: int) -> None:
        self._datastore.verify(self._engine, self.restore_statement(version))

    def removal(self) -> str:
        """What `restore` does with the table to undo its creation."""
        path = self.location.path
        return "dropped" if path is None else "emptied" if "://" in path else f"moved to {SET_ASIDE}/"

    def restore(self, version: int, run_id: int) -> None:
        """Restores a version in one step that rewrites no file. A negative version undoes the table's creation."""
        if self._tables.table(self._engine, self._sql_name).state != self.state:
            raise WriteConflict(where=self.name, cure="Run this again.")
        path = self.location.path
        if version >= 0:
            self._tables.execute(self._engine, self.restore_statement(version))
        elif path is None:
            self._tables.execute(self._engine, f"DROP TABLE {self._sql_name}")
        elif "://" in path:  # An object store cannot rename a folder.
            nothing = self._engine.view(f"SELECT * FROM {self.target.rows()} LIMIT 0")
            commit_change(self.target, Write(nothing, "true"), Stamp(UNDO_WRITER, run_id))
        else:
            self._set_aside(Path(path), run_id)
        self.target = self._tables.table(self._engine, self._sql_name)

    def _set_aside(self, folder: Path, run_id: int) -> None:
        try:
            (folder.parent / SET_ASIDE).mkdir(exist_ok=True)
            folder.rename(folder.parent / SET_ASIDE / f"{folder.name}_{run_id}")
        except OSError as error:
            raise DataError(f"The table's folder cannot be moved: {error.strerror}.", where=self.name) from error
