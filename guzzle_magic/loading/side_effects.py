"""Records what a run writes besides its target, so that `undo` can tell its commits from those of others."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from guzzle_magic.errors import GuzzleError
from guzzle_magic.loading.ledger import REJECTS, SQL, based_on, new_load, stamp_of
from guzzle_magic.plugins.datastores import HoldsTables
from guzzle_magic.plugins.targets import Stamp, Target
from guzzle_magic.repository.records import Load, LoadStatus
from guzzle_magic.sql.parsing import first_word, split_statements
from guzzle_magic.sql.scripts import tables_written

if TYPE_CHECKING:
    from guzzle_magic.loading.context import RunContext


@contextmanager
def recording_rejects(context: RunContext, endpoint: str, table: str, target: Target) -> Iterator[Stamp]:
    """Gives the stamp for the one commit that the block makes."""
    load = _intend(context, endpoint, table, target, REJECTS)
    yield stamp_of(load)
    _confirm(context, load, target)


@contextmanager
def recording_sql(context: RunContext, endpoint: str, script: str) -> Iterator[None]:
    with ExitStack() as recordings:
        if context.datastore(endpoint).speaks_spark_sql:
            for table in tables_written(script):
                recordings.enter_context(_recording_table(context, endpoint, table, len(split_statements(script))))
        elif first_word(script) != "SELECT":
            load = new_load(context, endpoint, "", SQL)
            context.repository.open_load(replace(load, job="", status=LoadStatus.DONE), ())
        yield


@contextmanager
def _recording_table(context: RunContext, endpoint: str, table: str, statements: int) -> Iterator[None]:
    def look() -> Target:
        return context.datastore(endpoint).require(HoldsTables).table(context.engine, table)

    load = None
    with suppress(GuzzleError):  # What is no Delta table has no versions, and the statement reports real mistakes.
        load = _intend(context, endpoint, table, look(), SQL, statements=statements)
    try:
        yield
    finally:
        with suppress(GuzzleError):  # The record then stays open, as after a crash.
            if load:
                _confirm(context, load, look())


def _intend(context: RunContext, endpoint: str, table: str, target: Target, operation: str, **state: object) -> Load:
    load = replace(based_on(new_load(context, endpoint, table, operation), target.state), job="", state=state)
    context.repository.open_load(load, ())
    return load


def _confirm(context: RunContext, load: Load, target: Target) -> None:
    table_id, version = (target.state.id, target.state.version) if target.state else (None, -1)
    if table_id != load.table_id:
        load = replace(load, base_version=-1, state={"dropped": load.table_id} if load.table_id else {})
    has_changed = version != load.base_version or "dropped" in load.state
    status = LoadStatus.DONE if has_changed else LoadStatus.ABANDONED
    context.repository.close_load(replace(load, status=status, table_id=table_id, version=version))
