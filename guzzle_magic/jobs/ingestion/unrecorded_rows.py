"""Refuses an append to a table that may hold the same rows without the repository's knowing."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence

from guzzle_magic.errors import DataError, listing
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.conversions import as_text
from guzzle_magic.loading.deliveries import Selection, is_among, loaded_versions
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import FILE, KEEP, Relation, fetch, has_rows
from guzzle_magic.plugins.file_names import without_packing
from guzzle_magic.plugins.formats import SourceFile, column_key
from guzzle_magic.repository.records import Delivery
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import Column

# File times come from a coarser clock than commit times.
CLOCK_TICK_MS = 10
_ZIP_MEMBER = re.compile(r"(?<=\.zip)\[.*", re.IGNORECASE)
_FILE_CURES = ["mark-loaded {} [PATTERN]"]


def refuse_unless_empty(destination: Destination, lacks: str, cures: Sequence[str]) -> None:
    target = destination.target
    if target.state and has_rows(destination.context.engine, target.rows()):
        what = f"The table has rows, but this job has {lacks}, so it might add them again."
        raise _refusal(destination, what, cures)


def refuse_after_unrecorded_load(destination: Destination, cures: Sequence[str]) -> None:
    is_tracked = destination.section.only_adds and not destination.loads_again
    if is_tracked and (version := destination.ledger.unrecorded_version(destination.target)) is not None:
        what = (
            f"This job wrote the table's version {version}, but the repository has no record of that, so it might"
            " add the same rows again. The repository is an older copy, or the job also runs with another."
        )
        raise _refusal(destination, what, cures)


def _refusal(destination: Destination, what: str, cures: Sequence[str]) -> DataError:
    """`cures` are the `state` commands that say what is loaded, with {} for the job's name."""
    name = destination.context.run.name
    commands = " or ".join(f"`state {cure.format(name)}`" for cure in cures)
    return DataError(
        what,
        where=destination.target.name,
        cure=f"Say what is loaded with {commands},"
        f" or load everything after `state reset {name} --yes`. `state show {name}` shows the result.",
    )


def refuse_files_that_may_be_loaded(destination: Destination, selection: Selection) -> None:
    """Those that another job has loaded, and those that are older than rows of unknown origin."""
    ledger, state = destination.ledger, destination.target.state
    if destination.tracks_files:
        refuse_after_unrecorded_load(destination, _FILE_CURES)
    if state is None or not _is_first_append(destination):
        return
    first = ledger.first_load_by_any_job()
    if first is None and ledger.restores:  # Its loads have been undone, and are meant to run again.
        return
    by_others = loaded_versions(ledger.deliveries_by_any_job({delivery.path for delivery in selection.deliveries}))
    unknown_until = _commit_time_ms(destination, first.base_version if first else state.version)
    doubtful: list[SourceFile] = [
        file
        for file, delivery in zip(selection.files, selection.deliveries, strict=True)
        if file.modified_ns / 10**6 + CLOCK_TICK_MS < unknown_until
        or is_among(delivery, by_others.get(delivery.path, []))
    ]
    if doubtful:
        lacks = f"no record of loading {listing((file.name for file in doubtful), most=3)}"
        refuse_unless_empty(destination, lacks, _FILE_CURES)


def refuse_rows_that_are_there(
    destination: Destination, checked: Relation, job: IngestionJob, loaded: Collection[str], selection: Selection
) -> None:
    """A file's time and path say nothing once it has been copied, so its rows are looked for in the table."""

    def kept(condition: str = "true") -> Relation:
        return destination.context.engine.view(f"SELECT * FROM {checked} WHERE {KEEP.name} AND {condition}")

    def are_there() -> bool:
        return holds_any_of(destination, kept(), comparable_columns(job, loaded))

    if _is_first_append(destination):
        if are_there():
            refuse_unless_empty(destination, "no record of loading those that its files hold too", _FILE_CURES)
    elif job.source.properties.processed_file_path is None and (move := _moved(destination, selection)) and are_there():
        raise DataError(
            f"It seems to be {move[0]}, which this job has loaded, under another name. Nothing was loaded.",
            where=move[1],
            cure=f"If so, say `state mark-loaded {destination.context.run.name} [PATTERN]`."
            " If it is a new delivery, give it a new name and modification time.",
        )
    for number in _written_again(destination, job, selection):
        rows, compared = kept(f"{FILE.name} = {number}"), comparable_columns(job, loaded)
        if holds_all_of(destination, rows, compared) and has_rows(destination.context.engine, rows):
            raise DataError(
                "It has been written again at the same size, and the table has all its rows. Nothing was loaded.",
                where=selection.files[number].name,
                cure=f"If it is the same delivery, say `state mark-loaded {destination.context.run.name} PATTERN`."
                " If its rows are to be added again, set source.on_changed_file: append.",
            )


def _written_again(destination: Destination, job: IngestionJob, selection: Selection) -> list[int]:
    """The files that a new date makes new deliveries, though neither their size nor a column tells them apart."""
    is_dated = any(column.sql for column in job.full_target.additional_columns) or any(
        column.transform_sql for column in job.schema_.columns
    )
    if is_dated or job.source.on_changed_file or not _is_tracked(destination):
        return []
    paths = {new.path for new in selection.deliveries if new.business_date}
    earlier = loaded_versions(destination.ledger.deliveries(paths) if paths else ())
    sizes = {path: versions[-1].size for path, versions in earlier.items()}
    return [number for number, new in enumerate(selection.deliveries) if sizes.get(new.path) == new.size]


def _moved(destination: Destination, selection: Selection) -> tuple[str, str] | None:
    """The old and the new path of a file that may be a loaded one that is gone: moved, packed or unpacked."""
    if not _is_tracked(destination):
        return None
    # An object store gives a moved file a new time.
    context, local = destination.context, [new for new in selection.deliveries if "://" not in new.path]
    paths = context.repository.paths_resembling(local) - {new.path for new in local}
    gone = {path for path in paths if not os.path.exists(os.path.join(context.home.root, _ZIP_MEMBER.sub("", path)))}
    if not gone:
        return None
    by_trait = {trait: new.path for new in local for trait in _traits(new, new.path.rpartition("/")[2])}
    for *_, old in loaded_versions(destination.ledger.deliveries(gone)).values():
        member = found[0][1:-1].rpartition("/")[2] if (found := _ZIP_MEMBER.search(old.path)) else None
        for trait in by_trait.keys() & _traits(old, member):
            return old.path, by_trait[trait]
    return None


def _traits(file: Delivery, name_in_zip: str | None) -> set[tuple[object, ...]]:
    """What outlasts a move, gzip or gunzip, and unzip."""
    return {(file.modified_ns, file.size), (file.modified_ns, without_packing(file.path)), (name_in_zip, file.size)}


def comparable_columns(job: IngestionJob, loaded: Iterable[str]) -> set[str]:
    """A transform may give the same row another value each time."""
    made = {column_key(column.name) for column in job.schema_.columns if column.transform_sql}
    return set(map(column_key, loaded)) - made


def holds_any_of(destination: Destination, rows: Relation, compared: Collection[str]) -> bool:
    """Whether the table has a row that equals one of these in the compared columns, given by `column_key`."""
    return _finds_rows(destination, rows, "INTERSECT", compared)


def holds_all_of(destination: Destination, rows: Relation, compared: Collection[str]) -> bool:
    return not _finds_rows(destination, rows, "EXCEPT", compared)


def _finds_rows(destination: Destination, rows: Relation, operator: str, compared: Collection[str]) -> bool:
    stored = {column_key(column.name): column for column in destination.target.schema}
    pairs = [(new, stored[key]) for new in rows.data if (key := column_key(new.name)) in compared and key in stored]

    def value(column: Column, other: Column) -> str:
        is_comparable = column.type == other.type and not column.type.is_nested
        return quote(column.name) if is_comparable else as_text(quote(column.name), column.type)

    old_values = ", ".join(["1", *(value(old, new) for new, old in pairs)])
    new_values = ", ".join(["1", *(value(new, old) for new, old in pairs)])
    found = f"SELECT {new_values} FROM {rows} {operator} SELECT {old_values} FROM {destination.target.rows()}"
    return bool(fetch(destination.context.engine, f"SELECT 1 FROM ({found}) LIMIT 1"))


def _is_tracked(destination: Destination) -> bool:
    return bool(destination.target.state) and destination.tracks_files and not destination.loads_again


def _is_first_append(destination: Destination) -> bool:
    return _is_tracked(destination) and not destination.ledger.last_load()


def _commit_time_ms(destination: Destination, version: int) -> float:
    """Infinite where the table does not say."""
    context, section = destination.context, destination.section
    if version < 0:
        return float("-inf")
    store, statement = context.datastore(section.endpoint), f"DESCRIBE HISTORY {section.properties.table}"
    if not store.speaks_spark_sql:
        return float("inf")
    commits = f"SELECT min(unix_millis(`timestamp`)) FROM {store.execute(context.engine, statement)}"
    return float(fetch(context.engine, f"{commits} WHERE version >= {version}")[0][0] or "inf")
