"""Keeps a job's invalid rows in files, where it has no reject table."""

from __future__ import annotations

from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.rejects import DELIVERY_ID, Rejects
from guzzle_magic.loading.sections import RejectProperties
from guzzle_magic.plugins.datastores import OUTPUT_FILE, WritesFiles
from guzzle_magic.plugins.targets import Write, commit_change
from guzzle_magic.sql.quoting import literal

LONGEST_STEM = 100


def write_reject_files(context: RunContext, rejects: Rejects, endpoint: str, properties: RejectProperties) -> None:
    """One for each delivery, so that another attempt replaces its own rejects and no others."""
    if context.is_preview or not rejects.total:
        return
    format_ = properties.format_properties
    stem = f"right(regexp_replace(_source_file, '[^A-Za-z0-9]+', '_'), {LONGEST_STEM})"
    name = f"concat({stem}, '_', left(md5({DELIVERY_ID}), 12), {literal(f'.{format_.file_ending}')})"
    rows = context.engine.view(f"SELECT *, {name} AS {OUTPUT_FILE} FROM {rejects.as_table_rows()}")
    context.run_script(endpoint, properties.pre_sql)
    target = context.datastore(endpoint).require(WritesFiles).file_target(context.engine, str(properties.path), format_)
    target.define(rows.schema, ())
    commit_change(target, Write(rows, "true"))
    context.run_script(endpoint, properties.post_sql)
