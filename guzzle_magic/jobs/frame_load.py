"""Loads a notebook's DataFrame into a table, as a job that has no file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from guzzle_magic.errors import UsageError
from guzzle_magic.jobs.base import Dataset, Job, SqlText
from guzzle_magic.jobs.tabular import target_tables
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.frames import relation_of
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.sections import TargetSection


class FrameLoad(Job):
    frame: Any = Field(exclude=True, repr=False)
    target: TargetSection

    def reads(self) -> Iterator[Dataset]:
        return iter(())

    def writes(self) -> Iterator[Dataset]:
        return target_tables(self.target)

    def sql_texts(self) -> Iterator[SqlText]:
        return iter(())

    def run(self, context: RunContext) -> None:
        with Destination.open(context, self.target) as destination:
            # A cell that is run twice must not double its rows unasked.
            if not (destination.is_new or "operation" in self.target.model_fields_set):
                raise UsageError(
                    "The table exists. Nothing was loaded.",
                    where=destination.target.name,
                    cure="Add operation=append, operation=overwrite, or operation=merge with primary_key_columns.",
                )
            rows = relation_of(context.engine, self.frame)
            load(destination, Source(rows, rows.names, optional_hint="add on_schema_change=evolve"))
