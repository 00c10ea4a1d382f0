"""Tells when a merge of files would only repeat the last one, so that no file has to be parsed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version

from guzzle_magic.errors import DataError, SqlError, UnsupportedSql
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.destination import Destination, open_table
from guzzle_magic.plugins.engines import has_rows
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.plugins.targets import FindsAddedRows, is_view
from guzzle_magic.repository.digests import digest
from guzzle_magic.repository.records import Delivery, Load, Status
from guzzle_magic.sql.volatility import reads_clock, tables_read, volatile_call

MERGED_INPUT = "merged_input"
"""The load state that holds `input_digest`."""


def input_digest(
    job: IngestionSettings, destination: Destination, files: Sequence[Delivery], totals: Mapping[SourceFile, int]
) -> str | None:
    """Covers all that decides a merge's rows. None for a job whose repetition could change its table."""
    section = destination.section
    scripts = [text for text in job.sql_texts() if text.is_script and text.key[0] != "source"]
    if (
        not (section.operation.needs_keys and destination.is_delta)
        or section.column_for(Framework.REFRESHED)
        or any(text.key[:3] != ("target", "properties", "post_sql") for text in scripts)
        or job.source.properties.processed_file_path is not None  # Each delivery is recorded, for `undo`.
        or (lookups := _lookup_versions(job, destination)) is None
    ):
        return None
    settings = repr(job.model_dump(exclude_defaults=True, warnings=False))
    contents = [[file.path, file.digest, file.modified_ns] for file in files]
    zone = destination.context.engine.timezone
    return digest([version("guzzle-magic"), settings, zone, contents, list(totals.values()), lookups])


def repeats_last_merge(destination: Destination, merged_input: str | None) -> bool:
    """A run that warned or failed is repeated, so that it reports its rejects and its faults again."""
    context = destination.context
    if merged_input is None or destination.loads_again or context.is_preview:
        return False
    if (last := destination.ledger.last_load()) is None or last.state.get(MERGED_INPUT) != merged_input:
        return False
    run = context.repository.run(last.job_instance_id)
    return run is not None and run.status is Status.SUCCESS and _is_as_left_by(destination, last)


def _lookup_versions(job: IngestionSettings, destination: Destination) -> list[object] | None:
    """The state of each table that the job's expressions look up. None if they also depend on anything else."""
    statements = [f"SELECT {text.sql}\n" for text in job.sql_texts() if not text.is_script]
    with suppress(SqlError, DataError, UnsupportedSql):  # The load reports a mistake, or runs on Spark.
        if not any(reads_clock(sql) or volatile_call(sql) for sql in statements):
            names = [str(name) for sql in statements for name in tables_read(sql)]
            tables = [open_table(destination.context, destination.section.endpoint, name) for name in names]
            if all(table.state and not is_view(column.name for column in table.schema) for table in tables):
                return [vars(table.state) for table in tables]
    return None


def _is_as_left_by(destination: Destination, last: Load) -> bool:
    target, left = destination.target, last.version or 0
    assert target.state
    # The version on record is the one found after the load, which another writer may have made.
    if left != last.base_version and getattr(target.stamps(left - 1).get(left), "load_id", None) != last.load_id:
        return False
    if target.state.version == left:
        return True
    added = target.added_rows(left, target.state.version) if isinstance(target, FindsAddedRows) else None
    return added is not None and not has_rows(destination.context.engine, added)
