"""Opens an ingestion job's source: its files, or its table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from guzzle_magic.jobs.ingestion.file_columns import line_up
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.planning import known_columns
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.deliveries import MARKER, Selection, delivery_id
from guzzle_magic.loading.rejects import Origin, by_file
from guzzle_magic.plugins.engines import FILE, READ_COLUMNS, FileInput, FileRead, Relation
from guzzle_magic.plugins.formats import Expectations, OpenedFile, column_key
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.types import find


@dataclass(frozen=True)
class Intake:
    rows: Relation
    """The source's columns, and the READ_COLUMNS."""
    loaded_columns: Sequence[str]
    origins: Sequence[Origin]
    selection: Selection = field(default_factory=lambda: Selection((), ()))
    files: Sequence[FileInput] = ()
    added_columns: Mapping[str, str] = field(default_factory=dict)


def open_files(job: IngestionJob, context: RunContext, target: Target, selection: Selection) -> Intake:
    properties, run = job.source.properties, context.run
    known = known_columns(job, target)
    expected = Expectations(properties.charset, {key: type_ for key, (_, type_) in known.items()})
    opened: list[OpenedFile] = []
    for file in selection.files:
        context.progress("opening files", len(opened) / len(selection.files))
        opened.append(properties.format_properties.open(file, expected))
    optional = {column_key(name) for name in optional_columns(job)}
    schema, files = line_up(
        opened,
        {key: name for key, (name, _) in known.items()},
        optional,
        clean_names=properties.format_properties.clean_column_name,
    )
    types = {name: type_ for name, type_ in known.values() if type_}
    rows = context.engine.read(FileRead(files, schema, types, partial(context.progress, "reading")))

    mentioned = " ".join([*(c.name for c in job.schema_.columns), *(text.sql for text in job.sql_texts())]).lower()
    about_files = {
        "src_filename": [file.name.rpartition("/")[2] for file in selection.files],
        "src_fullfilepath": [file.location for file in selection.files],
    }
    added = {
        name: by_file(texts) for name, texts in about_files.items() if name in mentioned and not find(schema, name)
    }
    if selection.deliveries[0].marker:
        added[MARKER] = by_file([str(delivery.marker) for delivery in selection.deliveries])
    origins = [
        Origin(file.name, delivery_id(run.name, run.environment, delivery))
        for file, delivery in zip(selection.files, selection.deliveries, strict=True)
    ]
    loaded = properties.wanted_columns(context, [column.name for column in schema])
    return Intake(rows, loaded, origins, selection, files, added)


def open_table(job: IngestionJob, context: RunContext) -> Intake:
    properties, run = job.source.properties, context.run
    rows = properties.read(context, job.source.endpoint)
    origin = ", ".join(f"CAST({0 if c == FILE else 'NULL'} AS {c.type}) AS {c.name}" for c in READ_COLUMNS)
    load_id = f"{run.environment}/{run.name}/{run.business_date if context.has_explicit_date else run.job_instance_id}"
    return Intake(
        context.engine.view(f"SELECT *, {origin} FROM {rows}"),
        rows.names,
        [Origin(properties.table or "the query", load_id)],
    )


def optional_columns(job: IngestionJob) -> list[str]:
    return [*(column.name for column in job.schema_.columns if column.optional), *job.source.properties.exclude_columns]
