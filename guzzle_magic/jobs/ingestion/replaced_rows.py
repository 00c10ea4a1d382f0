"""Finds the stored rows that a corrected file replaces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from guzzle_magic.errors import DataError, LoadRefused, UsageError, listing
from guzzle_magic.ingest.file_tracking import Decision, Verdict, current_versions
from guzzle_magic.jobs.ingestion.file_selection import FileSelection, JobFiles
from guzzle_magic.loading.context import retry_name
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.ledger import MARKER
from guzzle_magic.loading.source import Removal
from guzzle_magic.plugins.engines import count_rows
from guzzle_magic.repository.records import Delivery
from guzzle_magic.sql.conversions import aligned
from guzzle_magic.sql.quoting import any_of, literal
from guzzle_magic.sql.types import find

REPLACES_RUN = "guzzle.ingestion.replaces"


def with_replacements(destination: Destination, files: JobFiles, decisions: Sequence[Decision]) -> FileSelection:
    """For `on_changed_file: replace`. Each row holds its file's marker, which a correction inherits."""
    new = [one for one in decisions if one.verdict is Verdict.NEW]
    history = current_versions(files.at_paths({one.delivery.path for one in new if one.earlier}))
    replaced = {one.file: _corrected_version(one, history[one.delivery.path]) for one in new if one.earlier}
    markers = {file: old.marker for file, old in replaced.items()}
    chosen = {
        one.file: replace(one.delivery, marker=markers.get(one.file) or files.marker_of(one.delivery)) for one in new
    }
    conditions, removed = [], []
    if any(old.marker is None and not old.is_copy for old in replaced.values()):
        # Rows loaded before `replace` was set do not name their file, so all of them are loaded afresh.
        removed = [old for old in files.loaded() if old.marker is None and not old.is_copy]
        at_hand = {one.delivery.digest: one for one in decisions if one.verdict is Verdict.LOADED}
        corrected = {old.path for old in replaced.values() if _is_one_file(history[old.path])}
        others = [at_hand.get(old.digest) for old in removed if old.path not in corrected]
        _require_whole(destination, removed, None not in others, next(iter(replaced)).name)
        chosen |= {one.file: replace(one.delivery, marker=files.marker_of(one.delivery)) for one in others if one}
        conditions.append(f"{MARKER} IS NULL")
    if renamed := {old.marker for old in replaced.values() if old.is_copy and old.marker}:
        removed += [old for old in files.loaded() if old.marker in renamed]
    if replaced:
        conditions.append(f"{MARKER} IN ({', '.join(literal(one.marker) for one in chosen.values())})")
    deliveries = [replace(one, start=0, original=None) for one in chosen.values()]
    return FileSelection(list(chosen), deliveries, any_of(conditions) if conditions else None, removed)


def _corrected_version(new: Decision, versions: Sequence[Delivery]) -> Delivery:
    """A path may have one version in the table for each date, from `append` or from format 1's `replace`."""
    dated = [old for old in versions if old.business_date == new.delivery.business_date]
    if dated or _is_one_file(versions):
        return (dated or versions)[-1]
    dates = listing((old.business_date or "no date" for old in versions), most=3)
    raise LoadRefused(
        f"The table keeps this file's versions by date ({dates}), so which one it corrects is unclear.",
        where=new.file.name,
        cure="If each date has its own, set source.on_changed_file: append. To correct one, pass its business_date.",
    )


def _is_one_file(versions: Sequence[Delivery]) -> bool:
    """Whether the versions are one delivery, or the steps in which one file grew."""
    return all(old.start for old in versions[1:])


def _require_whole(destination: Destination, unmarked: Sequence[Delivery], are_at_hand: bool, name: str) -> None:
    target = destination.target
    condition = f"{MARKER} IS NULL" if find(target.schema, MARKER) else "true"
    if not are_at_hand or count_rows(destination.context.engine, target.rows(), condition) != sum(
        old.rows for old in unmarked
    ):
        raise DataError(
            "The file's earlier rows cannot be told from the others: they were loaded before"
            " `on_changed_file: replace` was set, and their neighbours' files or rows have changed since.",
            where=name,
            cure=f"If one run loaded only that file, pass {REPLACES_RUN}=RUN_ID."
            " Or delete those rows yourself, and load this version with source.on_changed_file: append.",
        )


def replacing_run(destination: Destination, selection: FileSelection, run_id: str) -> FileSelection:
    """The selected files take the place of all that one run loaded, its retried rejects included."""
    context, ledger = destination.context, destination.ledger
    loads, name = ledger.loads(), context.state_name
    if not (own := [load for load in loads if load.job == name and str(load.job_instance_id) == run_id]):
        raise UsageError(
            f"Run {run_id} of {context.run.name} has no rows in the table.", cure=f"Correct {REPLACES_RUN}."
        )
    if not (removed := [old for old in ledger.deliveries() if old.load_id == own[-1].load_id]):
        raise UsageError(f"The files of run {run_id} have already been replaced.", cure="Name the run that did so.")
    # With a marker, these files can in turn be replaced without a look at the table's history.
    deliveries = [replace(new, marker=f"{new.path} {context.run.job_instance_id}") for new in selection.deliveries]
    if all(old.marker for old in removed):
        condition = f"{MARKER} IN ({', '.join(literal(old.marker) for old in removed)})"
        return FileSelection(selection.files, deliveries, condition, removed)
    own += [load for load in loads if load.job == retry_name(name) and load.state.get("origin") == own[-1].load_id]
    schema = destination.target.schema

    def rows_at(version: int | None) -> str:
        rows = destination.rows_at(version or 0)
        return f"SELECT {aligned(schema, rows.schema)} FROM {rows}"

    added = (
        f"({rows_at(load.version)} EXCEPT ALL {rows_at(load.base_version)})"
        if load.base_version >= 0
        else rows_at(load.version)
        for load in own
    )
    return FileSelection(selection.files, deliveries, Removal(context.engine.view(" UNION ALL ".join(added))), removed)
