"""Applying the home's `retention` now, or seeing what it would free."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.config.settings import FEWEST_RETAINED_DAYS
from guzzle_magic.display.blocks import Block, Grid, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import ConfigError, Stopped, counted, in_bytes
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.plugins.targets import TableLocation
    from guzzle_magic.runtime.scope import Scope


class CleanupArguments(WithParameters):
    dry_run: bool = Field(False, description="Say what would be deleted. Delete nothing.")


@dataclass(frozen=True)
class TableSpace:
    table: str
    live_bytes: int
    old_bytes: int
    undo_since: str
    """The date from which the table's versions stay readable."""


@dataclass(frozen=True, repr=False)
class CleanupResult(Result):
    tables: Sequence[TableSpace]
    old_runs: int
    notes: Sequence[str]

    def blocks(self) -> Iterable[Block]:
        rows = [[t.table, in_bytes(t.live_bytes), in_bytes(t.old_bytes), t.undo_since] for t in self.tables]
        if rows:
            yield Grid(["table", "live data", "old versions", "undo reaches back to"], rows)
        yield from map(Paragraph, self.notes)


@command(CleanupArguments, role="admin")
def cleanup(session: Session, arguments: CleanupArguments) -> Result:
    """Delete the old table versions and runs that `retention` does not keep, or show what it would free."""
    from guzzle_magic.loading.retention import cutoff_for
    from guzzle_magic.repository.records import in_utc
    from guzzle_magic.repository.retention import HistoryRetention

    settings, scope, acts = session.home.settings.retention, session.scope(arguments.parameters), not arguments.dry_run
    table_cutoff, history_cutoff = cutoff_for(settings.table_days), cutoff_for(settings.history_days)
    tables = list(_clean_tables(session, scope, table_cutoff, deletes=acts and bool(settings.table_days)))
    history = session.history.part(HistoryRetention)
    runs = history.expired_runs(in_utc(history_cutoff))
    if acts and settings.history_days:
        history.delete_runs(runs)

    def outcome(what: str, key: str, days: int | None) -> str:
        if days is None:
            return f"retention.{key} is not set. At {FEWEST_RETAINED_DAYS}, it would delete {what}."
        return f"{'Deleted' if acts else 'Would delete'} {what} from before the last {days} days."

    notes = [
        outcome(f"{in_bytes(sum(t.old_bytes for t in tables))} of table versions", "table_days", settings.table_days),
        outcome(counted(len(runs), "run"), "history_days", settings.history_days),
    ]
    if days := [days for days in (settings.table_days, settings.history_days) if days]:
        notes.append(f"`undo`, `replay` and `diff` reach the runs since {cutoff_for(min(days)):%Y-%m-%d}.")
    return CleanupResult(tables, len(runs), notes)


def _clean_tables(session: Session, scope: Scope, cutoff: datetime, *, deletes: bool) -> Iterator[TableSpace]:
    from guzzle_magic.engines.embedded.old_files import old_files
    from guzzle_magic.loading.destination import lock_of

    def wait() -> None:
        if session.stop.is_set():
            raise Stopped("The cleanup was stopped.")

    for address, location in dict(_loaded_tables(session, scope)).items():
        with session.history.lock(lock_of(address), wait) if deletes else nullcontext():
            if (old := old_files(location, cutoff)) and deletes:
                old.delete()
        if old:
            yield TableSpace(str(location), old.live_bytes, old.old_bytes, f"{old.kept_since:%Y-%m-%d}")


def _loaded_tables(session: Session, scope: Scope) -> Iterator[tuple[str, TableLocation]]:
    """The Delta tables that the environment's runs have written, with their addresses."""
    from guzzle_magic.plugins.datastores import DeltaCatalog
    from guzzle_magic.repository.retention import HistoryRetention
    from guzzle_magic.sql.quoting import name_parts

    for table in session.history.part(HistoryRetention).loaded_tables(scope.environment_name):
        with suppress(ConfigError):  # The endpoint is gone, or is a database.
            catalog = scope.datastore(table["endpoint"]).require(DeltaCatalog)
            if scope.home.relative(catalog.address(table["table_name"])) == table["address"]:
                yield table["address"], catalog.locate(name_parts(table["table_name"]))
