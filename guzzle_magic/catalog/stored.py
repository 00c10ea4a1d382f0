"""What a Delta table says about itself. No data file is read, except the one that holds a view's query."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from guzzle_magic.engines.delta_history import History, is_maintenance
from guzzle_magic.errors import GuzzleError, SqlError, Stopped, UnsupportedSql
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.plugins.targets import TableLocation, is_view
from guzzle_magic.sql.types import Schema

_COMMITS_AT_FIRST = 4


class DescribedColumn(NamedTuple):
    name: str
    type: str
    comment: str = ""


@dataclass(frozen=True)
class StoredTable:
    columns: Sequence[DescribedColumn] = ()
    comment: str = ""
    rows: int | None = None
    """None for a view, and where the table's writer logged no counts."""
    size: int | None = None
    """The bytes of the present version's files."""
    updated: str | None = None
    """When it was last written, in UTC. Compaction and comments do not count."""
    partition_by: Sequence[str] = ()
    is_view: bool = False
    query: str = ""
    problem: str = ""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> StoredTable:
        return cls(**{**fields, "columns": [DescribedColumn(*column) for column in fields["columns"]]})


def described(schema: Schema) -> list[DescribedColumn]:
    return [DescribedColumn(column.name, str(column.type), column.comment or "") for column in schema]


def read_folder(location: TableLocation) -> StoredTable | None:
    """None if there is no table. A view comes without its columns."""
    import pyarrow as pa

    from guzzle_magic.engines.embedded.snapshot import Snapshot

    table = StoredTable()
    try:
        if (snapshot := Snapshot.open(location)) is None:
            return None
        handle = snapshot.handle
        table = StoredTable(comment=handle.metadata().description or "", updated=_last_write(handle.history))
        if is_view(field.name for field in handle.schema().fields):
            queries = pa.table(handle.scan())[0].to_pylist()
            return replace(table, is_view=True, query=queries[0] if queries else "")
        counts = [file.rows for file in snapshot.files]
        rows = None if None in counts else sum(filter(None, counts))
        table = replace(table, rows=rows, size=sum(file.size for file in snapshot.files))
        return replace(table, columns=described(snapshot.schema), partition_by=snapshot.partition_by)
    except Exception as error:  # deltalake raises plain exceptions too, and one damaged table must not hide the rest.
        return replace(table, problem=error.what if isinstance(error, GuzzleError) else str(error))


def read_in_catalog(tables: DeltaCatalog, name: str, engine: Engine) -> StoredTable:
    """For Spark's catalog. Delta answers the count from its log."""

    def ask(statement: str) -> Relation:
        rows = tables.execute(engine, statement)
        assert isinstance(rows, Relation)
        return rows

    def history(limit: int) -> History:
        commits = ask(f"DESCRIBE HISTORY {name} LIMIT {limit}")
        found = fetch(engine, f"SELECT unix_millis(`timestamp`), operation, operationParameters FROM {commits}")
        return [dict(zip(("timestamp", "operation", "operationParameters"), row, strict=True)) for row in found]

    table = StoredTable()
    try:
        rows = tables.query(engine, f"SELECT * FROM {name}")
        table = StoredTable(described(rows.schema))
        try:
            detail = ask(f"DESCRIBE DETAIL {name}")
        except SqlError as error:
            if "view" not in error.what.lower():
                raise
            return replace(table, is_view=True)
        [(comment, size, parts)] = fetch(engine, f"SELECT description, sizeInBytes, partitionColumns FROM {detail}")
        updated = _last_write(history)  # It fails for a table that is not Delta, whose count would read its rows.
        return StoredTable(table.columns, comment or "", count_rows(engine, rows), size, updated, parts)
    except (Stopped, UnsupportedSql):  # The second sends the work to Spark.
        raise
    except GuzzleError as error:
        return replace(table, problem=error.what)


def _last_write(latest_commits: Callable[[int], Iterable[Mapping[str, Any]]]) -> str | None:
    limit = _COMMITS_AT_FIRST
    while True:
        commits = list(latest_commits(limit))
        writes = (c for c in commits if not is_maintenance(c.get("operation"), c.get("operationParameters")))
        if times := [commit["timestamp"] for commit in writes]:
            return f"{datetime.fromtimestamp(max(times) / 1000, UTC):%Y-%m-%d %H:%M:%S}"
        if len(commits) < limit:
            return None
        limit *= 8
