"""Refuses an append to a table that may hold the same rows without the repository's knowing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from guzzle_magic.errors import DataError, listing
from guzzle_magic.loading.conversions import as_text
from guzzle_magic.loading.deliveries import Selection, is_among, loaded_versions
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import FILE, Relation, fetch, has_rows
from guzzle_magic.plugins.formats import SourceFile, column_key
from guzzle_magic.sql.quoting import all_of, quote
from guzzle_magic.sql.types import Column

# File times come from a coarser clock than commit times.
CLOCK_TICK_MS = 10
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
    if state is None or not is_first_append(destination):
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


def refuse_first_append_of_stored_rows(destination: Destination, rows: Relation, compared: Collection[str]) -> None:
    """A file's time and path say nothing once it has been copied, so its rows are looked for in the table."""
    if holds_any_of(destination, rows, compared):
        refuse_unless_empty(destination, "no record of loading those that its files hold too", _FILE_CURES)


def holds_any_of(destination: Destination, rows: Relation, compared: Collection[str]) -> bool:
    """Whether the table has a row that equals one of these in the compared columns, given by `column_key`."""
    return _finds_rows(destination, rows, "INTERSECT", compared)


def holds_all_of(destination: Destination, rows: Relation, compared: Collection[str]) -> bool:
    return not _finds_rows(destination, rows, "EXCEPT", compared)


def files_held_whole(destination: Destination, rows: Relation, compared: Collection[str]) -> list[int]:
    """The files that have rows, all of which the table has."""
    new, old = _comparable_values(destination, rows, compared)
    same = all_of(f"s.c{number} <=> t.c{number}" for number in range(len(new)))
    given = f"SELECT {FILE.name}, {', '.join(new)} FROM {rows}"
    stored = f"SELECT DISTINCT {', '.join(old)} FROM {destination.target.rows()}"
    joined = f"({given}) s LEFT JOIN ({stored}) t ON {same}"
    query = f"SELECT {FILE.name} FROM {joined} GROUP BY 1 HAVING count(t.c0) = count(*)"
    return sorted(file for (file,) in fetch(destination.context.engine, query))


def _finds_rows(destination: Destination, rows: Relation, operator: str, compared: Collection[str]) -> bool:
    new, old = map(", ".join, _comparable_values(destination, rows, compared))
    found = f"SELECT {new} FROM {rows} {operator} SELECT {old} FROM {destination.target.rows()}"
    return bool(fetch(destination.context.engine, f"SELECT 1 FROM ({found}) LIMIT 1"))


def _comparable_values(
    destination: Destination, rows: Relation, compared: Collection[str]
) -> tuple[list[str], list[str]]:
    """Select lists for the rows and for the table, named c0, c1 and so on. The first is never NULL."""
    stored = {column_key(column.name): column for column in destination.target.schema}
    pairs = [(new, stored[key]) for new in rows.data if (key := column_key(new.name)) in compared and key in stored]

    def value(column: Column, other: Column) -> str:
        is_comparable = column.type == other.type and not column.type.is_nested
        return quote(column.name) if is_comparable else as_text(quote(column.name), column.type)

    def listed(values: Iterable[str]) -> list[str]:
        return [f"{sql} AS c{number}" for number, sql in enumerate(["1", *values])]

    return listed(value(new, old) for new, old in pairs), listed(value(old, new) for new, old in pairs)


def is_tracked_append(destination: Destination) -> bool:
    return bool(destination.target.state) and destination.tracks_files and not destination.loads_again


def is_first_append(destination: Destination) -> bool:
    return is_tracked_append(destination) and not destination.ledger.last_load()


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
