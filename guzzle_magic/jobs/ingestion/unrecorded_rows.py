"""Refuses an append to a table that may already hold its rows, though the repository has no record of them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from guzzle_magic.errors import DataError
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.conversions import as_text
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import Column

FOUND_ROWS = "found_rows"
"""In the state of a table's first load on record, if the table had rows before it."""


def refuse_unless_empty(destination: Destination, lacks: str, cures: Sequence[str]) -> None:
    if destination.count_rows():
        what = f"The table has rows, but this job has {lacks}, so it might add them again."
        raise _refusal(destination, what, cures)


def refuse_after_unrecorded_load(destination: Destination, cures: Sequence[str]) -> None:
    is_tracked = destination.section.only_adds and not destination.loads_again
    if is_tracked and (version := destination.ledger.unrecorded_version()) is not None:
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


def holds_any_of(destination: Destination, rows: Relation, compared: Collection[str]) -> bool:
    """Whether the table has a row that equals one of these in the compared columns, given by `column_key`."""
    return _finds_rows(destination, rows, "INTERSECT", compared)


def holds_all_of(destination: Destination, rows: Relation, compared: Collection[str]) -> bool:
    return not _finds_rows(destination, rows, "EXCEPT", compared)


def _finds_rows(destination: Destination, rows: Relation, operator: str, compared: Collection[str]) -> bool:
    new, old = map(", ".join, comparable_values(destination, rows, compared))
    found = f"SELECT {new} FROM {rows} {operator} SELECT {old} FROM {destination.target.rows()}"
    return bool(fetch(destination.context.engine, f"SELECT 1 FROM ({found}) LIMIT 1"))


def comparable_values(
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
