"""Refuses a job's first append to a table that may already hold the same rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from guzzle_magic.errors import DataError, listing
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.conversions import as_text
from guzzle_magic.loading.deliveries import Selection, is_among, loaded_versions
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import KEEP, Relation, fetch
from guzzle_magic.plugins.formats import SourceFile, column_key
from guzzle_magic.sql.quoting import quote

# File times come from a coarser clock than commit times.
CLOCK_TICK_MS = 10
_FILE_CURES = ["mark-loaded {} [PATTERN]"]


def refuse_unless_empty(destination: Destination, lacks: str, cures: Sequence[str]) -> None:
    """`cures` are the `state` commands that say what is loaded, with {} for the job's name."""
    target, name = destination.target, destination.context.run.name
    if target.state and fetch(destination.context.engine, f"SELECT 1 FROM {target.rows()} LIMIT 1"):
        commands = " or ".join(f"`state {cure.format(name)}`" for cure in cures)
        raise DataError(
            f"The table has rows, but this job has {lacks}, so it might add them again.",
            where=target.name,
            cure=f"Say what is loaded with {commands},"
            f" or load everything after `state reset {name} --yes`. `state show {name}` shows the result.",
        )


def refuse_files_that_may_be_loaded(destination: Destination, selection: Selection) -> None:
    """Those that another job has loaded, and those that are older than rows of unknown origin."""
    ledger, state = destination.ledger, destination.target.state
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
    destination: Destination, checked: Relation, job: IngestionJob, loaded: Collection[str]
) -> None:
    """A file's time and path say nothing once it has been copied, so its rows are looked for in the table."""
    if not _is_first_append(destination):
        return
    engine, target = destination.context.engine, destination.target
    stored = {column_key(column.name): column for column in target.schema}
    # A transform or a file's name may give the same row another value each time.
    as_sent = set(map(column_key, loaded)) - {column_key(c.name) for c in job.schema_.columns if c.transform_sql}
    new_values, old_values = ["1"], ["1"]
    for new in checked.data:
        if (key := column_key(new.name)) in as_sent and (old := stored.get(key)):
            are_comparable = new.type == old.type and not new.type.is_nested
            for column, values in ((new, new_values), (old, old_values)):
                values.append(quote(column.name) if are_comparable else as_text(quote(column.name), column.type))
    incoming = f"SELECT {', '.join(new_values)} FROM {checked} WHERE {KEEP.name}"
    if fetch(
        engine, f"SELECT 1 FROM (SELECT {', '.join(old_values)} FROM {target.rows()} INTERSECT {incoming}) LIMIT 1"
    ):
        refuse_unless_empty(destination, "no record of loading those that its files hold too", _FILE_CURES)


def _is_first_append(destination: Destination) -> bool:
    is_tracked = destination.target.state and destination.tracks_files and not destination.loads_again
    return bool(is_tracked) and not destination.ledger.last_load()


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
