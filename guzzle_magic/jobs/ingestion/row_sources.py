"""Opens the sources that are not files: a table, a query or a web service, whole or from a watermark on."""

from __future__ import annotations

from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.ingestion.source_reader import OpenedSource, attempt_of, open_service
from guzzle_magic.jobs.ingestion.watermarks import IncrementalReader
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.rejects import RowOrigin
from guzzle_magic.plugins.engines import FILE, READ_COLUMNS


def open_rows(job: IngestionSettings, destination: Destination) -> OpenedSource | None:
    """None where a service has no records."""
    context, properties = destination.context, job.source.properties
    is_idle = False
    if job.source.incremental_load:
        increment = IncrementalReader(job, destination).increment()
        if increment is None:
            return None
        rows, state, attempt = increment.rows, increment.state, attempt_of(job, context, increment.start)
        is_idle = increment.is_idle
    elif properties.uri is not None:
        return open_service(job, destination, properties)
    else:
        # A load that takes no notice of a watermark also makes the stored one untrue.
        rows, state, attempt = properties.read_all(context, job.source.endpoint), {}, attempt_of(job, context)
    lacking = (column for column in READ_COLUMNS if column.name not in rows.names)
    origin = "".join(f", CAST({0 if c == FILE else 'NULL'} AS {c.type}) AS {c.name}" for c in lacking)
    return OpenedSource(
        context.engine.view(f"SELECT *{origin} FROM {rows}"),
        [column.name for column in rows.data],
        [RowOrigin(properties.table or properties.uri or "the query", attempt)],
        state=state,
        is_idle=is_idle,
    )
