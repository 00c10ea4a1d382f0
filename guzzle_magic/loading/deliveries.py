"""Decides which files to load, so that running a job twice doubles nothing."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from guzzle_magic.config.parameters import DATE_FORMAT
from guzzle_magic.errors import DataError, counted, listing
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.sections import Operation
from guzzle_magic.plugins.engines import count_rows
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repository.records import Delivery
from guzzle_magic.sql.quoting import any_of, literal
from guzzle_magic.sql.types import find

MARKER = "_delivery"
"""The target column that tells which file a row came from, kept for `on_changed_file: replace`."""
FORGOTTEN = -1
"""As a delivery's size, it cancels the earlier deliveries of that path."""

OnChange = Literal["append", "replace"] | None


@dataclass(frozen=True)
class Selection:
    files: Sequence[SourceFile]
    deliveries: Sequence[Delivery]
    replacing: str | None = None
    is_repeat: bool = False
    """Whether an append that truncates a partition has loaded some of the files before."""


def delivery_id(job: str, environment: str, delivery: Delivery) -> str:
    identity = (job, environment, delivery.path, delivery.size, delivery.modified_ns)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def delivery_of(context: RunContext, file: SourceFile) -> Delivery:
    date = context.business_date.strftime(DATE_FORMAT) if context.has_explicit_date else None
    return Delivery(context.home.relative(file.location), file.size, file.modified_ns, date)


def loaded_versions(deliveries: Iterable[Delivery]) -> dict[str, list[Delivery]]:
    """Each path's versions that are in the table, oldest first."""
    history: dict[str, list[Delivery]] = {}
    for delivery in deliveries:
        versions = history.pop(delivery.path, [])
        if delivery.marker:  # A replaced version is no longer in the table, so it may be sent again.
            versions = [old for old in versions if _marker(old) != delivery.marker]
        if delivery.size != FORGOTTEN:
            versions.append(delivery)
            history[delivery.path] = versions
    return history


def is_among(delivery: Delivery, versions: Iterable[Delivery]) -> bool:
    return any((old.size, old.modified_ns) == (delivery.size, delivery.modified_ns) for old in versions)


def select_files(destination: Destination, files: Sequence[SourceFile], on_change: OnChange) -> Selection:
    context, loads_again = destination.context, destination.loads_again
    offered = {file: delivery_of(context, file) for file in files}
    if not destination.tracks_files:
        return Selection(files, list(offered.values()), is_repeat=_is_repeat(destination, offered.values()))

    paths = None if on_change == "replace" else {delivery.path for delivery in offered.values()}
    history = loaded_versions(destination.ledger.deliveries(paths))
    loads_again = loads_again or (bool(history) and destination.was_emptied_for_it())
    chosen: dict[SourceFile, Delivery] = {}
    replaced: list[Delivery] = []
    for file, delivery in offered.items():
        earlier = history.get(delivery.path, [])
        superseded = _superseded(delivery, earlier)
        if not loads_again and is_among(delivery, earlier):
            continue
        if superseded and on_change is None and not loads_again:
            raise DataError(
                "This job has loaded an earlier version of the file. Nothing was loaded.",
                where=file.name,
                cure="Pass a new business_date if it is a new delivery,"
                " or set source.on_changed_file: append | replace.",
            )
        if on_change == "replace":
            replaced += superseded
            delivery = replace(delivery, marker=_marker(superseded[0] if superseded else delivery))
        chosen[file] = delivery

    conditions = []
    if any(old.marker is None for old in replaced):
        chosen |= _unmarked_files(destination, history, offered, replaced)
        conditions.append(f"{MARKER} IS NULL")
    if replaced:
        # New files are named too, so that repeating this load after a crash doubles nothing.
        conditions.append(f"{MARKER} IN ({', '.join(literal(new.marker) for new in chosen.values())})")
    if skipped := [file.name for file in files if file not in chosen]:
        context.report.notes.append(
            f"Skipped {counted(len(skipped), 'file')} already loaded: {listing(skipped, most=3)}."
        )
    return Selection(list(chosen), list(chosen.values()), any_of(conditions) if conditions else None)


def _superseded(delivery: Delivery, earlier: Iterable[Delivery]) -> list[Delivery]:
    """The version, if any, that this one corrects. Under a new date it is a delivery of its own."""
    return [old for old in earlier if delivery.business_date in (None, old.business_date)][-1:]


def _is_repeat(destination: Destination, offered: Collection[Delivery]) -> bool:
    section = destination.section
    if section.operation is not Operation.APPEND or not section.truncate_partition_columns or destination.loads_again:
        return False
    history = loaded_versions(destination.ledger.deliveries({new.path for new in offered}))
    pairs = ((new, history.get(new.path, [])) for new in offered)
    return any(is_among(new, earlier) or _superseded(new, earlier) for new, earlier in pairs)


def _marker(delivery: Delivery) -> str:
    return delivery.marker or " ".join(filter(None, (delivery.path, delivery.business_date)))


def _unmarked_files(
    destination: Destination,
    history: dict[str, list[Delivery]],
    offered: dict[SourceFile, Delivery],
    replaced: Sequence[Delivery],
) -> dict[SourceFile, Delivery]:
    """Rows loaded before `replace` was set do not name their file, so all of them are loaded afresh."""
    target = destination.target
    unmarked = [old for deliveries in history.values() for old in deliveries if old.marker is None]
    at_hand = {(d.path, d.size, d.modified_ns): file for file, d in offered.items()}
    others = {at_hand.get((old.path, old.size, old.modified_ns)): old for old in unmarked if old not in replaced}
    stored = count_rows(
        destination.context.engine, target.rows(), f"{MARKER} IS NULL" if find(target.schema, MARKER) else "true"
    )
    if None in others or stored != sum(old.rows for old in unmarked):
        raise DataError(
            "The file's earlier rows cannot be told from the others: they were loaded before"
            " `on_changed_file: replace` was set, and their neighbours' files or rows have changed since.",
            where=replaced[0].path,
            cure="Delete those rows yourself, and load this version with source.on_changed_file: append.",
        )
    return {file: replace(old, marker=_marker(old)) for file, old in others.items() if file}
