"""The model of a mirror job's file."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import AnyCase, EndpointName, KeyPath, Model, Names, OneOrMany, Sql, checked
from guzzle_magic.jobs.base import Job
from guzzle_magic.loading.sections import TableText
from guzzle_magic.plugins.datastores import SourceTable
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.quoting import name_parts, table_text


def _valid_pattern(pattern: str) -> str:
    if "${" not in pattern and len(checked(name_parts)(pattern)) > 2:
        raise ValueError(f"'{pattern}' has too many parts. Write TABLE or SCHEMA.TABLE.")
    return pattern


Pattern = Annotated[str, AfterValidator(_valid_pattern)]


def has_wildcards(pattern: str) -> bool:
    return "`" not in pattern and ("*" in pattern or "?" in pattern)


def matches(pattern: str, table: SourceTable) -> bool:
    """A pattern without a schema is for the default one. With backticks, it is an exact name."""
    parts = name_parts(pattern)
    names = (table.schema, table.name) if len(parts) == 2 else table.parts
    if "`" in pattern or len(parts) != len(names):
        return parts == names
    pairs = zip(names, parts, strict=True)
    return all(fnmatchcase(name.lower(), part.lower().replace("[", "[[]")) for name, part in pairs)


class TableEntry(Model):
    """Selects tables, and may give them settings."""

    shorthand = "name"

    name: Pattern = Field(description="TABLE or SCHEMA.TABLE. `*` matches any letters, and `?` one.")
    watermark: str | None = Field(None, description="A timestamp, date or number column that every update changes.")
    primary_key_columns: Names = Field((), description="The columns that identify a row. By default, the primary key.")
    filter: Sql | None = Field(None, description="A condition on the rows, in the database's SQL.")
    exclude_columns: Names = Field((), description="Leave these columns out.")
    history: bool | None = Field(None, description="Keep every version of a row. By default, as the target says.")
    target_table: TableText | None = Field(None, description="Another name for the copy.")

    asks: ClassVar = {
        "name": Ask("Table", picks="table"),
        "watermark": Ask(),
        "primary_key_columns": Ask("Key columns"),
        "filter": Ask("Only rows where"),
        "exclude_columns": Ask("Leave out"),
        "history": Ask(),
    }

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.target_table and has_wildcards(self.name):
            yield ("target_table",), "This needs the `name` of one table."
        needed = {column_key(name) for name in (*self.primary_key_columns, self.watermark) if name}
        for name in (name for name in self.exclude_columns if column_key(name) in needed):
            yield ("exclude_columns",), f"'{name}' is the key or the watermark, so the copy needs it."


class MirrorSource(Model):
    endpoint_sql_key: ClassVar[str] = "tables"

    endpoint: EndpointName = Field(description="The database.")
    tables: Annotated[tuple[TableEntry, ...], OneOrMany] = Field(
        (), description="The tables to copy, and their settings. By default, all of the database's."
    )
    exclude_tables: Annotated[tuple[Pattern, ...], OneOrMany] = Field((), description="Leave these tables out.")
    parallel: int = Field(2, ge=1, le=32, description="How many tables are copied at a time, each over a connection.")

    asks: ClassVar = {
        "endpoint": Ask("Database"),
        "tables": Ask(),
        "exclude_tables": Ask("Leave out tables", picks="table"),
        "parallel": rare("Tables at a time"),
    }

    def selects(self, table: SourceTable) -> bool:
        is_listed = (
            any(matches(entry.name, table) for entry in self.tables) if self.tables else not table.is_in_other_database
        )
        return is_listed and not any(matches(pattern, table) for pattern in self.exclude_tables)

    def settings_of(self, table: SourceTable) -> TableEntry:
        """Filters and excluded columns add up over the entries that match. For other keys, the last one wins."""
        entries = [entry for entry in self.tables if matches(entry.name, table)]
        settings: dict[str, Any] = {key: getattr(entry, key) for entry in entries for key in entry.model_fields_set}
        settings |= {
            "name": table_text(table.parts),
            "filter": " AND ".join(f"({entry.filter}\n)" for entry in entries if entry.filter) or None,
            "exclude_columns": tuple(name for entry in entries for name in entry.exclude_columns),
        }
        return TableEntry.model_construct(**settings)


class MirrorTarget(Model):
    endpoint: EndpointName = Field(description="Where the copies are.")
    history: bool = Field(False, description="Keep every version of a row, dated by _valid_from and _valid_to.")
    on_schema_change: Annotated[Literal["fail", "evolve"], AnyCase] = Field(
        "evolve", description="What to do when a table's columns have changed."
    )

    asks: ClassVar = {
        "endpoint": Ask("Write to"),
        "history": Ask("Keep a history"),
        "on_schema_change": Ask("If columns change"),
    }


class MirrorSettings(Job):
    """The sections of a mirror job. The code that runs the job reads them from here."""

    source: MirrorSource = Field(description="What to copy.")
    target: MirrorTarget = Field(description="Where to.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.source.endpoint == self.target.endpoint:
            yield ("target", "endpoint"), "This is the source. Name another endpoint."
