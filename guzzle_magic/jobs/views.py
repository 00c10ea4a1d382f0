"""`operation: view`: stores a query in place of its rows.

Spark's catalog has views of its own. A folder has none, so there a view is a Delta table whose one row holds the query,
and both engines read the query's rows in its place. It is then locked, recorded and undone like any other table.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from guzzle_magic.config.model import KeyPath
from guzzle_magic.engines.views import inside_view
from guzzle_magic.errors import ConfigError, SqlError
from guzzle_magic.jobs.tabular import SqlRelationProperties
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.loading.destination import Destination, locking
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.preview import sample
from guzzle_magic.loading.sections import Operation, TargetSection
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.plugins.engines import Relation, count_rows
from guzzle_magic.plugins.targets import VIEW_COLUMN
from guzzle_magic.secret_masking import redact
from guzzle_magic.sql.parsing import with_tables
from guzzle_magic.sql.quoting import literal, name_parts, table_text

_ABOUT_STORED_ROWS = (
    *("primary_key_columns", "merge_columns", "incremental", "soft_delete", "keep_latest_by", "delete_when"),
    *("additional_columns", "partition_columns", "truncate_partition_columns"),
)


def view_mistakes(source: SqlRelationProperties, target: TargetSection) -> Iterator[tuple[KeyPath, str]]:
    keys: list[KeyPath] = [("target", key) for key in _ABOUT_STORED_ROWS if getattr(target, key)]
    keys += [("target", "properties", "path")] * (target.properties.path is not None)
    keys += (("source", "properties", key) for key in ("include_columns", "exclude_columns") if getattr(source, key))
    return ((key, "A view stores a query and no rows, so this does not go with it.") for key in keys)


def create_view(context: RunContext, endpoint: str, source: SqlRelationProperties, target: TargetSection) -> None:
    tables, name = context.datastore(target.endpoint).require(DeltaCatalog), target.properties.table
    query = _with_full_names(context, endpoint, source.full_query(), target)
    if redact(query) != query:
        raise ConfigError("The query holds a secret, which the view would store.", cure="Load a table instead.")
    with inside_view(location := tables.locate(name_parts(name))):
        rows = source.read(context, endpoint)
    if context.check_outcome:
        context.check_outcome(_present_rows(context, tables, name) or _none_of(context, rows), rows)
    if context.is_preview:
        context.report.artifacts.append(
            sample(context.engine, rows, f"Rows of {name}", count_rows(context.engine, rows))
        )
    elif location.path is None:
        with locking(context, target.endpoint, name):
            with suppress(SqlError):  # Unity Catalog wants the right to create a schema even where it exists.
                tables.execute(context.engine, f"CREATE SCHEMA IF NOT EXISTS {table_text(location.parts[:-1])}")
            script = (*target.properties.pre_sql, f"CREATE OR REPLACE VIEW {name} AS {query}")
            context.run_script(target.endpoint, script)
    else:
        _store(context, target, query)
    context.report.is_committed = context.report.has_side_effects = not context.is_preview
    context.report.notes.append(f"{name} is a view, so no rows are written.")


def _store(context: RunContext, target: TargetSection, query: str) -> None:
    properties = target.properties.model_copy(update={"overwrite_schema": True})
    section = target.model_copy(update={"operation": Operation.OVERWRITE, "properties": properties})
    # The one row is not the user's, so it is neither checked nor counted.
    quiet = replace(context, check_outcome=None, report=Report())
    try:
        with Destination.open(quiet, section) as destination:
            load(destination, Source(context.engine.view(f"SELECT {literal(query)} AS {VIEW_COLUMN}"), ()))
    finally:
        context.report.has_side_effects |= quiet.report.has_side_effects


def _with_full_names(context: RunContext, endpoint: str, query: str, target: TargetSection) -> str:
    """Each table gets its database, since a reader's endpoint may have another default."""
    source, own = (context.datastore(name).require(DeltaCatalog) for name in (endpoint, target.endpoint))

    def full_name(parts: tuple[str, ...]) -> str:
        name = table_text(source.locate(parts).parts)
        if (address := source.address(name)) != own.address(name):
            what = f"A view in '{target.endpoint}' cannot read {name}, which is in another endpoint's folder."
            raise ConfigError(what, cure="Put the view beside its tables, or load a table instead.")
        if address == own.address(target.properties.table):
            raise ConfigError(f"The view {name} reads itself.", cure="Give it another name than its table.")
        return name

    return with_tables(query, full_name)


def _present_rows(context: RunContext, tables: DeltaCatalog, name: str) -> Relation | None:
    with suppress(SqlError):  # It is new, or its earlier query no longer fits its tables.
        return tables.query(context.engine, f"SELECT * FROM {name}")
    return None


def _none_of(context: RunContext, rows: Relation) -> Relation:
    return context.engine.view(f"SELECT * FROM {rows} LIMIT 0")
