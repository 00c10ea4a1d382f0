"""How a Lakeflow Connect source is declared: which columns of a table list name an object in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class LakeflowSource:
    title: str
    source_fields: Mapping[str, str]
    """Each `source_*` field of an ingested object, and the column that must supply it."""
    default_schedule: str
    fixed_fields: Mapping[str, str] = field(default_factory=dict)
    """Fields that are the same for every object."""
    object_kind: Literal["table", "report"] = "table"
    destination_table: str | None = None
    """Formatted with the source fields where `target_table_name` is blank. None makes that column required."""
    also_required: tuple[str, ...] = ()
    list_column: str | None = None
    """A column whose cell may list several objects."""
    column_aliases: Mapping[str, str] = field(default_factory=dict)
    """Other headers, and the column that each stands for."""
    has_gateway: bool = False
    has_replication_slots: bool = False

    @property
    def required_columns(self) -> tuple[str, ...]:
        table = () if self.destination_table else ("target_table_name",)
        target = ("target_catalog", "target_schema", *table)
        return ("project_name", *self.source_fields.values(), *target, "connection_name", *self.also_required)
