"""Edits a Guzzle job so that it runs here, and lists what it then does differently."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from typing import Any

from guzzle_magic.authoring.migration.drafts import MigratedFile, section_of
from guzzle_magic.config.documents import Section, changing_texts
from guzzle_magic.config.model import KeyPath, Model
from guzzle_magic.config.parameters import REFERENCE, Layer, Parameters, ParameterValue
from guzzle_magic.config.secret_fields import SecretSearch
from guzzle_magic.config.secrets import PREFIXES
from guzzle_magic.errors import ConfigError, listing
from guzzle_magic.jobs.job_files import job_type_of
from guzzle_magic.loading.sections import Operation
from guzzle_magic.plugins.external import Task
from guzzle_magic.plugins.web import WebRequest

_TUNING = {"num_partitions", "partition_column", "max_rows_in_memory", "api_response_logical_endpoint", "lineage"}
# Guzzle's editor keeps these when a job's format is changed.
_OPTIONS_OF_OTHER_FORMATS = {
    *("column_delimiter", "quote_delimiter", "escape_char", "contains_header", "multiline"),
    *("root_tag", "row_tag", "sheet_name", "data_address", "empty_as_null"),
}
_MAY_HOLD_SECRETS = ["basic_authentication", "headers", "parameters", "uri", "workbook_password"]


def convert_job(draft: MigratedFile, job: Section, model: type[Model], *, drops_columns: bool) -> None:
    """`job` is the file together with what it imports."""
    unused = [path for path in draft.unknown_keys(model) if _has_no_effect(path, draft.section(*path[:-1])[path[-1]])]
    draft.leave_out(unused, "no effect on the rows")
    source, target = section_of(job, "source", "properties"), section_of(job, "target")
    is_delimited = "source_file_pattern" in source and source.get("format", "delimited").lower() == "delimited"
    if is_delimited and "escape_char" not in section_of(source, "format_properties"):
        draft.put(("source", "properties", "format_properties", "escape_char"), "\\")
        draft.changes.append("Added `escape_char: \\`, which was Guzzle's default.")
    is_load = "table" in section_of(target, "properties") and job_type_of(job) != "recon"
    if drops_columns and is_load and "columns_to_be_loaded" not in target:
        draft.put(("target", "columns_to_be_loaded"), "common")
        draft.changes.append("Added `columns_to_be_loaded: common`, to drop the columns that the table lacks.")
    if str(target.get("operation", "")).lower() == Operation.SCD2 and "version_gap" not in section_of(
        target, "properties"
    ):
        draft.put(("target", "properties", "version_gap"), "second")
        draft.changes.append("Added `version_gap: second`, so that a version still ends a second before the next.")
    if draft.section("target").get("merge_columns") == []:
        draft.leave_out([("target", "merge_columns")], "an empty list meant all columns, and here means none")
    _add_file_settings(draft, job)
    draft.changes += _differences(job)
    draft.obstacles += dict.fromkeys(unsupported_expressions(job))


def _add_file_settings(draft: MigratedFile, job: Section) -> None:
    """Writes out the `operation` or `on_changed_file` that Guzzle implied."""
    source, target = section_of(job, "source", "properties"), section_of(job, "target")
    if str(target.get("operation", "append")).lower() != "append":
        return
    if "path" in section_of(target, "properties"):
        draft.put(("target", "operation"), "overwrite")
        draft.changes.append("Set `operation: overwrite`, since each run replaces the files that it writes.")
        return
    pattern = str(source.get("source_file_pattern", "*"))
    is_one_name = not glob.has_magic(REFERENCE.sub("", pattern)) and "business_date" not in pattern
    is_settled = "processed_file_path" in source or target.get("truncate_partition_columns")
    if is_one_name and not is_settled and "on_changed_file" not in section_of(job, "source"):
        draft.put(("source", "on_changed_file"), "append")
        draft.changes.append("Added `on_changed_file: append`: each version of its file is a new delivery.")


def refer_to_job_secrets(draft: MigratedFile) -> None:
    for side in ("source", "target"):
        for section in (draft.section(side, "properties"), draft.section(side, "properties", "format_properties")):
            if isinstance(section, dict):
                draft.refer_to_secrets(section, _MAY_HOLD_SECRETS, SecretSearch(WebRequest))
    if isinstance(task := draft.section("config", "properties"), dict):
        draft.refer_to_secrets(task, [key for key in task if key != "script"], SecretSearch(Task))


def _has_no_effect(path: KeyPath, value: Any) -> bool:
    return (
        path[-1] in _TUNING
        or value in ("false", "", [], {})
        or ("format_properties" in path and path[-1] in _OPTIONS_OF_OTHER_FORMATS)
        or (path[-1] == "charset" and str(value).lower() in ("utf-8", "utf8"))
    )


def _differences(job: Section) -> Iterator[str]:
    if job_type_of(job) in ("recon", "constraint_checks"):
        yield "Its findings are kept with the run. For summary and detail tables, add `results: ENDPOINT`."
    source, target = section_of(job, "source", "properties"), section_of(job, "target")
    is_append = str(target.get("operation", "append")).lower() == "append"
    is_plain_append = is_append and not target.get("truncate_partition_columns")
    keeps_files = "source_file_pattern" in source and "processed_file_path" not in source
    if keeps_files and is_plain_append and "table" in section_of(target, "properties"):
        yield "A file that it has loaded is skipped, not appended again."
    if target.get("merge_columns"):
        yield "Its merge_columns limit only updates. A new row gets all the source's columns."
    if source.get("post_sql") and job_type_of(job) == "ingestion":
        yield "The source's post_sql runs after the commit, not before the write."
    if "_validation_error" in str(source).lower():
        yield "It reads a reject table. Those now hold rows as they came, as text and without computed columns."
    if section_of(source, "format_properties", "parser"):
        yield "A line that misses the pattern is an invalid row, and is not dropped."
    if increments := section_of(job, "source", "incremental_load"):
        yield "Its watermark must be imported."
        if len(section_of(increments, "watermarking_columns")) > 1 and "filter" not in increments:
            yield "A row is new when any watermark column has advanced, not only when all have."
    yield from _stricter_rules(job)


def _stricter_rules(job: Section) -> Iterator[str]:
    listed = section_of(job, "schema", "columns")
    if isinstance(listed, list):
        listed = {column.get("name"): column for column in listed if isinstance(column, dict)}
    columns = {name: column for name, column in listed.items() if isinstance(column, dict)}

    def rule(column: dict[str, Any], key: str) -> str:
        given = column.get(key, "")
        return str(given.get("value", "") if isinstance(given, dict) else given).lower()

    def is_validated(column: dict[str, Any]) -> bool:
        return "true" in (rule(column, "validate"), rule(section_of(column, "data_type"), "validate"))

    def has_rule(column: dict[str, Any]) -> bool:
        is_restricted = rule(column, "nullable") == "false" or rule(column, "primary_key") == "true"
        return is_restricted or bool(rule(column, "validate_sql"))

    typed = (name for name, c in columns.items() if rule(c, "data_type") not in ("", "string"))
    if unchecked := [n for n in typed if not is_validated(columns[n]) and not rule(columns[n], "transform_sql")]:
        yield f"A value that does not fit {listing(unchecked)} makes its row invalid, and does not become NULL."
    if dormant := [
        name for name, column in columns.items() if rule(column, "validate") == "false" and has_rule(column)
    ]:
        yield f"The rules of {listing(dormant)} apply in spite of `validate: false`."
    if "reject" not in job and any(is_validated(column) or has_rule(column) for column in columns.values()):
        yield "It has no `reject` section, so an invalid row fails it instead of being dropped."


class _AnyParameters(Parameters):
    """Gives every name a value, to see whether an expression can be worked out at all."""

    def _look_up(self, name: str) -> ParameterValue:
        return ParameterValue("2024-03-01 00:00:00")


def unsupported_expressions(values: dict[str, Any]) -> list[str]:
    problems: list[str] = []

    def look(key: str, text: str) -> str:
        for found in REFERENCE.finditer(text):
            try:
                if not (found[1] or "").strip().startswith(PREFIXES):
                    _AnyParameters([Layer("", {})]).substitute(found[0])
            except ConfigError as error:
                problems.append(str(error))
        return text

    changing_texts(values, look)
    return problems
