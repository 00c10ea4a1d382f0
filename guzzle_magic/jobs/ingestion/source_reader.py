"""Opens an ingestion job's source: its files, or a web service's answer."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from guzzle_magic.config.secret_fields import masked
from guzzle_magic.errors import LoadRefused
from guzzle_magic.ingest.file_columns import align_columns, with_folder_columns, with_mapped_columns
from guzzle_magic.ingest.file_content import copy_new_lines
from guzzle_magic.ingest.rule_planning import known_columns
from guzzle_magic.jobs.ingestion.file_handling import FileHandling, without_ending
from guzzle_magic.jobs.ingestion.file_selection import FileSelection
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.ledger import MARKER
from guzzle_magic.loading.rejects import RowOrigin, by_file, delivery_id
from guzzle_magic.plugins.datastores import OUTPUT_FILE, Downloads
from guzzle_magic.plugins.engines import FileInput, FileRead, Relation
from guzzle_magic.plugins.formats import Expectations, Format, OpenedFile, SourceFile, column_key
from guzzle_magic.plugins.targets import Target
from guzzle_magic.plugins.web import Download, WebRequest
from guzzle_magic.repository.records import Run
from guzzle_magic.sql.types import find

PROGRESS_SECONDS = 0.05


@dataclass(frozen=True)
class OpenedSource:
    rows: Relation
    """The source's columns, and the READ_COLUMNS."""
    loaded_columns: Sequence[str]
    origins: Sequence[RowOrigin]
    selection: FileSelection = field(default_factory=FileSelection)
    files: Sequence[FileInput] = ()
    added_columns: Mapping[str, str] = field(default_factory=dict)
    state: Mapping[str, object] = field(default_factory=dict)
    is_idle: bool = False
    """See `Source.is_idle`."""


def open_files(
    job: IngestionSettings, destination: Destination, selection: FileSelection, handling: FileHandling
) -> OpenedSource:
    context, properties = destination.context, job.source.properties
    expected = _expectations(job, destination.target)
    if job.reads_new_lines:
        opened = list(_open_new_lines(properties.format_properties, selection, expected))
    else:
        opened = properties.format_properties.open_all(_with_progress(context, selection.files), expected)
    origins = [
        RowOrigin(file.name, delivery_id(context.state_name, context.run.environment, delivery))
        for file, delivery in zip(selection.files, selection.deliveries, strict=True)
    ]
    opened_source = _read(
        job, destination, with_folder_columns(opened, expected, _folder_filter(job, destination)), origins
    )

    mentioned = " ".join([*(c.name for c in job.schema_.columns), *(text.sql for text in job.sql_texts())]).lower()
    about_files = {
        "src_filename": [file.name.rpartition("/")[2] for file in selection.files],
        "src_fullfilepath": [file.location for file in selection.files],
    }
    if properties.control_file:
        about_files["src_control_filename"] = [handling.control_name(f).rpartition("/")[2] for f in selection.files]
    added = {
        name: texts
        for name, texts in about_files.items()
        if name in mentioned and not find(opened_source.rows.schema, name)
    }
    if selection.deliveries[0].marker:
        added[MARKER] = [str(delivery.marker) for delivery in selection.deliveries]
    if job.target.properties.preserve_hierarchy and isinstance(
        written := job.target.properties.format_properties, Format
    ):
        added[OUTPUT_FILE] = [f"{without_ending(file.name)}.{written.file_ending}" for file in selection.files]
    return replace(
        opened_source, selection=selection, added_columns={name: by_file(texts) for name, texts in added.items()}
    )


def _open_new_lines(format_: Format, selection: FileSelection, expected: Expectations) -> Iterator[OpenedFile]:
    for file, delivery in zip(selection.files, selection.deliveries, strict=True):
        if (header_lines := format_.header_lines(file, expected)) is None or expected.has_wide_characters:
            raise LoadRefused(
                "`on_changed_file: grow` needs a file with one record after another, such as CSV or JSON lines,"
                " and not in UTF-16.",
                where=file.name,
                cure="For a cumulative export in another form, set source.on_changed_file: replace.",
            )
        new_lines = copy_new_lines(file, delivery, header_lines)
        yield new_lines.numbered(format_.open(new_lines.file, expected))


def open_service(job: IngestionSettings, destination: Destination, request: WebRequest) -> OpenedSource | None:
    """None where the service has no records, and so no columns either."""
    context, properties = destination.context, job.source.properties
    expected = _expectations(job, destination.target)
    download = Download(
        request,
        context.parameters,
        properties.format_properties,
        expected,
        context.progress,
        context.report.warnings.append,
    )
    opened = context.datastore(job.source.endpoint).require(Downloads).download(download)
    origin = RowOrigin(opened.file.name, attempt_of(job, context))
    return _read(job, destination, [opened], [origin]) if opened.schema else None


def _with_progress(context: RunContext, files: Sequence[SourceFile]) -> Iterator[SourceFile]:
    report = _now_and_then(context, "opening files")
    for number, file in enumerate(files):
        report(number / len(files))
        yield file


def _now_and_then(context: RunContext, activity: str) -> Callable[..., None]:
    """An event wakes another thread, which takes as long as reading a small file."""
    due = 0.0

    def report(fraction: float, rows: int = 0) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due or fraction == 1:
            due = now + PROGRESS_SECONDS
            context.progress(activity, fraction, rows)

    return report


def attempt_of(job: IngestionSettings, context: RunContext, start: str | None = None) -> str:
    """The same for each try at one load. Parameters may give one job several loads on one date."""
    run, properties = context.run, job.source.properties
    occasion = start or (run.business_date if context.has_explicit_date else run.job_instance_id)
    call = [context.parameters.substitute(text) for text in (properties.uri, properties.body) if text]
    asked = [*call, properties.parameters, properties.headers] if call else properties.full_query()
    ends = [masked(context.datastore(job.source.endpoint).model_dump()), job.target.properties.place]
    digest = hashlib.sha256(_without_ids(repr([asked, *ends]), run).encode()).hexdigest()[:8]
    return f"{run.environment}/{context.state_name}/{occasion}/{digest}"


def _without_ids(text: str, run: Run) -> str:
    """A caller may choose a short id, which could as well be any number."""
    for id_ in (run.job_instance_id, run.batch_id):
        text = text.replace(str(id_), "") if id_ >= 10**9 else text
    return text


def _folder_filter(job: IngestionSettings, destination: Destination) -> Callable[[str], bool]:
    """Whether a partition folder's column is loaded. A table that cannot gain it carries on without it."""
    target, properties = destination.target, job.target.properties
    takes_all = target.state is None or job.target.evolves or properties.overwrite_schema
    known = {*_expectations(job, target).columns, *map(column_key, job.source.properties.exclude_columns)}

    @cache
    def is_wanted(name: str) -> bool:
        if not (wanted := takes_all or column_key(name) in known):
            destination.context.report.notes.append(
                f"The folders give '{name}'. To load it, set target.on_schema_change: evolve."
            )
        return wanted

    return is_wanted


def _expectations(job: IngestionSettings, target: Target) -> Expectations:
    types = {key: type_ for key, (_, type_) in known_columns(job.row_settings, target).items()}
    renamed = {column_key(old): types.get(column_key(new)) for old, new in job.source.column_mapping.items()}
    return Expectations(job.source.properties.charset, types | renamed)


def _read(
    job: IngestionSettings, destination: Destination, opened: Sequence[OpenedFile], origins: Sequence[RowOrigin]
) -> OpenedSource:
    context, properties = destination.context, job.source.properties
    known, optional = (
        known_columns(job.row_settings, destination.target),
        {column_key(name) for name in optional_columns(job)},
    )
    # Spark has other credentials than the endpoint's, so it reads only local files by itself.
    opened = [replace(one, native=None) if "://" in one.file.location else one for one in opened]
    absent = _absent_as_null(job, destination)
    schema, files = align_columns(
        [with_mapped_columns(one, job.source.column_mapping, {*optional, *absent}) for one in opened],
        {key: name for key, (name, _) in known.items()},
        partial(_may_lack, job, optional),
        clean_names=properties.format_properties.clean_column_name,
        implied=absent,
    )
    types = {name: type_ for name, type_ in known.values() if type_}
    declared = {rules.name for rules in job.schema_.columns if rules.data_type and rules.data_type.value}
    rows = context.engine.read(FileRead(files, schema, types, _now_and_then(context, "reading"), declared=declared))
    names = [column.name for column in schema]
    return OpenedSource(
        rows, names if job.source.incremental_load else properties.wanted_columns(context, names), origins, files=files
    )


def _may_lack(job: IngestionSettings, optional: Collection[str], key: str) -> bool:
    """Whether one file may be without a column that the others have."""
    if key in optional or key in _identifying(job):
        return key in optional
    is_listed = any(column_key(column.name) == key for column in job.schema_.columns)
    return job.source.properties.format_properties.omits_nulls or (job.target.evolves and not is_listed)


def _absent_as_null(job: IngestionSettings, destination: Destination) -> list[str]:
    """The table's columns that earlier JSON supplied, by `column_key`. Records that lack them have NULL there."""
    if not job.source.properties.format_properties.omits_nulls or (last := destination.ledger.last_load()) is None:
        return []
    stored = {column_key(column.name) for column in destination.stored_schema} - _identifying(job)
    return [key for name in last.source_columns if (key := column_key(name)) in stored]


def _identifying(job: IngestionSettings) -> set[str]:
    """The columns without which a row would be taken for another."""
    return {column_key(name) for name in (*job.full_target.primary_key_columns, *job.target.keep_latest_by)}


def optional_columns(job: IngestionSettings) -> list[str]:
    return [*(column.name for column in job.schema_.columns if column.optional), *job.source.properties.exclude_columns]
