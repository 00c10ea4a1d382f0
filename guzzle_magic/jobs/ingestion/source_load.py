"""Puts an opened source through the job's rules, and loads its valid rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from guzzle_magic.errors import DataError, SqlError
from guzzle_magic.ingest.format_detection import ValueFormats, detect_formats_from_heads, redetect_formats
from guzzle_magic.ingest.rule_planning import plan_rules, types_not_kept
from guzzle_magic.jobs.ingestion.file_handling import FileHandling
from guzzle_magic.jobs.ingestion.file_selection import FileSelection
from guzzle_magic.jobs.ingestion.row_validation import RowValidator
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.ingestion.source_reader import OpenedSource, optional_columns
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.duplicate_keys import DuplicateKeys
from guzzle_magic.loading.ledger import MARKER
from guzzle_magic.loading.load import Source, load, load_nothing
from guzzle_magic.loading.row_rules import RowRules
from guzzle_magic.loading.type_widening import TypeWidening, inferred_decimals
from guzzle_magic.plugins.engines import KEEP, PROBLEM, Relation
from guzzle_magic.plugins.formats import SourceFile


def load_source(
    job: IngestionSettings,
    destination: Destination,
    opened_source: OpenedSource,
    handling: FileHandling,
    control_totals: Mapping[SourceFile, int] | None = None,
    after_pre_sql: Callable[[], FileSelection | None] | None = None,
) -> None:
    """`after_pre_sql` gives the selection as it then stands, or None if other files are due."""
    context, selection, control_totals = destination.context, opened_source.selection, control_totals or {}
    may_be_empty = job.source.properties.format_properties.may_be_empty and not selection.replacing
    if selection.files and may_be_empty and not opened_source.rows.data:
        handling.compare_totals(control_totals, dict.fromkeys(selection.files, 0))
        load_nothing(destination, "The files have no records")
        return
    if not opened_source.loaded_columns:
        raise DataError(
            "The source has no columns to load: it is empty, or all are excluded.",
            where=opened_source.origins[0].name,
            cure="A file without rows needs at least its header.",
        )
    rules, formats = _rules(job, destination, opened_source)
    notes = types_not_kept(job.row_settings, destination.target)
    context.report.notes += [note for note in notes if note not in context.report.notes]
    try:
        validator = RowValidator(
            job, destination, opened_source, rules, formats, handling, control_totals, after_pre_sql
        )
        source = Source(
            validator.valid_rows,
            opened_source.loaded_columns,
            optional_columns(job),
            "list it in schema.columns with `optional: true`",
            validator,
            opened_source.state,
            overwrites_by_partition=True,
            replacing=selection.replacing,
            own_columns=[MARKER],
            inferred_columns={column.name for column in rules.plan.columns if column.is_inferred},
            is_typed_for_table=True,
        )
        load(destination, source)
    except SqlError as error:
        raise rules.with_transform_named(error) from error
    except DuplicateKeys as error:
        if len(selection.files) < 2:
            raise
        cure = (
            f"A merge reads all {len(selection.files):,} files that match, also those of earlier runs."
            " If they share the key, put the date in source_file_pattern, or set processed_file_path."
        )
        raise DataError(error.what, cure=f"{error.cure} {cure}") from error


def valid_rows(job: IngestionSettings, destination: Destination, opened_source: OpenedSource) -> Relation:
    """The rows that a load would add, with the FINDING_COLUMNS."""
    engine = destination.context.engine
    rules, formats = _rules(job, destination, opened_source)
    invalid = engine.view(f"SELECT * FROM {rules.apply(formats)} WHERE {PROBLEM.name} IS NOT NULL")
    formats = redetect_formats(engine, rules, invalid, opened_source.origins, formats)
    return engine.stage(engine.view(f"SELECT * FROM {rules.apply(formats)} WHERE {KEEP.name}"))


def _rules(
    job: IngestionSettings, destination: Destination, opened_source: OpenedSource
) -> tuple[RowRules, ValueFormats]:
    """With a first guess at how each file writes dates and numbers."""
    context = destination.context
    loaded, added = opened_source.loaded_columns, opened_source.added_columns
    rows, widening = opened_source.rows, TypeWidening(destination)
    if job.source.properties.source_file_pattern or job.source.properties.uri is not None:
        inferred = rows.names if job.source.properties.format_properties.infers_types else []
    else:
        inferred = inferred_decimals(context, job.source.endpoint, rows)
    plan = plan_rules(job.row_settings, context, rows, loaded, destination.target, added, widening, inferred)
    rules = RowRules(context.engine, rows, plan)
    try:
        is_sure = rules.is_surely_standard
        return rules, {} if is_sure else detect_formats_from_heads(context.engine, opened_source.files, rows, plan)
    except SqlError as error:
        raise rules.with_transform_named(error) from error
