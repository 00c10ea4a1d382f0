"""One table of a mirror, as the ingestion job that its run and its lineage are about."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import PrivateAttr

from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.mirror.settings import MirrorSettings
from guzzle_magic.loading.additional_columns import AdditionalColumn, Framework
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.sections import Operation
from guzzle_magic.plugins.datastores import SourceTable
from guzzle_magic.plugins.targets import Comments
from guzzle_magic.repository.store import Store
from guzzle_magic.sql.quoting import table_text

VALID_FROM, VALID_TO = "_valid_from", "_valid_to"
_SOURCE = "mirrors"
_HISTORY = {
    "operation": Operation.SCD2,
    "additional_columns": (
        AdditionalColumn(name=VALID_FROM, framework_column=Framework.START),
        AdditionalColumn(name=VALID_TO, framework_column=Framework.END),
    ),
}


class TableJob(IngestionJob):
    """Its rows come from the mirror's snapshot, so the mirror gives it the function that loads them."""

    _load: Callable[[TableJob, RunContext], None] = PrivateAttr()

    @classmethod
    def of(cls, mirror: MirrorSettings, table: SourceTable) -> TableJob:
        settings = mirror.source.settings_of(table)
        has_history = mirror.target.history if settings.history is None else settings.history
        source = {"table": settings.name, "filter": settings.filter, "exclude_columns": settings.exclude_columns}
        target = {
            "endpoint": mirror.target.endpoint,
            "properties": {"table": settings.target_table or settings.name},
            "primary_key_columns": settings.primary_key_columns,
            "on_schema_change": mirror.target.on_schema_change,
            "allow_empty_source": True,
        }
        job = cls.model_validate(
            {
                "job": {"type": "ingestion", "description": mirror.job.description, "tags": mirror.job.tags},
                "source": {"endpoint": mirror.source.endpoint, "properties": source},
                "target": target,
            }
        )
        # The operation is set after validation, which would ask for a key that only the run will know.
        merge = _HISTORY if has_history else {"operation": Operation.MERGE}
        return job.model_copy(update={"target": job.target.model_copy(update=merge)})

    @property
    def descriptions(self) -> Comments:
        """The mirror's description is about none of its tables in particular."""
        return {}

    def loaded_by(self, load: Callable[[TableJob, RunContext], None]) -> TableJob:
        self._load = load
        return self

    def run(self, context: RunContext) -> None:
        self._load(self, context)


def run_name(mirror: str, table: SourceTable) -> str:
    return f"{mirror}: {table_text(table.parts)}"


def source_state(endpoint: str, table: SourceTable) -> dict[str, object]:
    """What a load records of the table that it copies."""
    return {_SOURCE: [endpoint, table.schema, table.name, table.is_in_default_schema]}


def copied_tables(repository: Store, mirror: str, environment: str | None) -> list[SourceTable]:
    """The source tables that the mirror has ever loaded."""
    sources: Iterator[Any] = (load.state.get(_SOURCE) for load in repository.last_loads(f"{mirror}: ", environment))
    return [SourceTable(*source[1:]) for source in sources if source]
