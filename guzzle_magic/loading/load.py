"""Puts a source's rows into a target, by any operation, in one commit."""

from __future__ import annotations

from guzzle_magic.loading.child_tables import ParentChange, child_load
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.pending_write import PendingWrite, empty_source_error
from guzzle_magic.loading.retention import apply_retention
from guzzle_magic.loading.source import Source

__all__ = ["Source", "load", "load_nothing", "update_child_tables"]


def load(destination: Destination, source: Source) -> None:
    """Reads, checks and commits the source's rows.

    The numbered steps are those of "Crashes" in docs/safety.md. A crash between any two loses nothing.
    """
    context, validator = destination.context, source.validator
    with PendingWrite(destination, source) as pending:
        # 1. Read and check the source. Pre SQL may destroy rows, so every check that can come before it does.
        pending.read(source.rows)
        while rows := validator.rows_to_reread():
            pending.read(rows)
        validator.judge()
        pending.check()
        if destination.run_pre_sql() and validator.is_outdated():
            return
        if pending.changes_nothing():
            validator.store_rejects(pending.staged)  # There are none, and those of a failed attempt go.
            destination.check_stored_rows()
            return
        context.progress("writing")
        target, ledger, before = destination.target, destination.ledger, destination.target.state
        previous = ledger.last_load()
        # 2. Record what is about to be loaded.
        state = {**source.state, **validator.state, **pending.state()}
        stamp = ledger.record_intent(target, source.columns, validator.files, state, validator.removed)
        # 3. Write the rejects.
        validator.store_rejects(pending.staged)
        # 4. Change the table, in one commit that bears the load's stamp.
        context.report.counts = pending.commit(stamp)
    context.report.rows_read = context.report.rows_read or context.report.counts.inserted
    context.report.is_committed = context.report.has_side_effects = not context.is_preview
    # 5. Record that it is done.
    ledger.confirm(target)
    target.tidy()
    apply_retention(destination, previous)
    update_child_tables(destination, ParentChange(before, pending.changed_rows))


def update_child_tables(parent: Destination, change: ParentChange | None = None) -> None:
    """A job calls this first, without a change, to catch up with a run that was cut short."""
    for child in () if parent.context.is_preview else parent.section.child_tables:
        with child_load(parent, child, change) as due:
            if due:
                destination, source = due
                load(destination, source)
                counts = vars(destination.context.report.counts)
                told = ", ".join(f"{rows:,} {verb}" for verb, rows in counts.items() if rows) or "no change"
                parent.context.report.notes.append(f"Child table {destination.target.name}: {told}.")


def load_nothing(destination: Destination, reason: str) -> None:
    """Handles a source that has no records, and so no columns either. An overwrite may still empty the table."""
    context, section, target = destination.context, destination.section, destination.target
    if section.replaces_rows and section.properties.path is not None:
        raise empty_source_error(destination, reason, cure="If that is intended, delete the files yourself.")
    if section.replaces_rows and not section.allow_empty_source:
        raise empty_source_error(destination, reason)
    if section.replaces_rows and target.state:
        last, rows = destination.ledger.last_load(), context.engine.view(f"SELECT * FROM {target.rows()} LIMIT 0")
        columns, state = (last.source_columns, last.state) if last else ((), {})
        destination.section = section.model_copy(update={"keep_latest_by": ()})
        load(destination, Source(rows, columns, state=state, overwrites_by_partition=True))
    context.report.notes.append(f"{reason}, so nothing was loaded.")
