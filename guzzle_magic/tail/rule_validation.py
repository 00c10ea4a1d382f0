"""What a rule may ask of each destination. Nothing here needs credentials or data."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from guzzle_magic.config.model import KeyPath
from guzzle_magic.errors import GuzzleError, UnsupportedSql
from guzzle_magic.tail.rules import Action, Dest, LoadOptions, Rule
from guzzle_magic.tail.tables import Table
from guzzle_magic.tail.variables import Variables

DestinationKind = Literal["Delta", "BigQuery"]
Refusals = Iterator[tuple[KeyPath, str]]

# For each action: the keys that it needs (one of each group), and those that it also takes.
_REQUESTS = {
    "delete": ("", "URLs SourceURL"),
    "move": ("DestURL", "IsDestAbsoluteURL SourceURL SourceURLs"),
    "query": ("SQL|SQLURL", "Dest Append Template DatasetID UseLegacy"),
    "copy": ("Source Dest", "Append Template MultiPartition PartitionSQL"),
    "export": ("Source DestURL", "Format Compression FieldDelimiter IncludeHeader UseAvroLogicalTypes"),
    "insert": ("Dest Data|SQL", "Template"),
    "drop": ("Table", ""),
    "tableExists": ("Table", ""),
    "load": ("Dest", " ".join(["SourceUris Append", *(str(f.alias) for f in LoadOptions.model_fields.values())])),
    "notify": ("Channels", "From Title Message Body Filename Credentials"),
    "call": ("URL", "Method Body BodyURL Auth Scopes"),
    "push": ("Topic Message|Data", "ProjectID Attributes"),
}
_GOOGLE_ACTIONS = ("export", "load", "push")
_GOOGLE_KEYS = ("UseLegacy", "DatasetID", "Auth", "Scopes")
_DELTA_OPTIONS = {
    *("source_format", "skip_leading_rows", "field_delimiter", "quote", "encoding", "null_marker", "null_markers"),
    *("max_bad_records", "ignore_unknown_values", "allow_jagged_rows", "allow_quoted_newlines", "autodetect"),
    *("write_disposition", "create_disposition", "schema_update_options", "preserve_ascii_control_characters"),
}
_IDLE = {"Async", "StalledThresholdInSec", "CounterURL", "OnLoad", "RollOver", "MaxDelayInSec"}
_IDLE |= {"ClusterColumns", "TimeColumn", "ProjectionFields", "UseAvroLogicalTypes"}
_IDLE_ON_DELTA = {"Dataset", "TransientDataset", "ProjectID", "Region", "CopyMethod", "MaxReload", "Balancer"}
_IDLE_ON_DELTA |= {"AllowQuotedNewlines", "PreserveAsciiControlCharacters"}


def refusals(rule: Rule, kind: DestinationKind) -> Refusals:
    yield from ((("Dest", *key), message) for key, message in _of_dest(rule, kind))
    for key, action in rule.actions():
        yield from (((*key, *more), message) for more, message in _of_action(action, kind))
        takes_files = action.takes_loaded_files or (action.action == "load" and not action.request.source_uris)
        if "OnDone" in key and takes_files:
            yield (*key, "Action"), "A group has no files of its own. Put this action under OnSuccess."


def idle_keys(rule: Rule, kind: DestinationKind) -> list[str]:
    parts = (rule, rule.batch, rule.dest, rule.dest.transient, rule.dest.schema_.split)
    idle = _IDLE | _IDLE_ON_DELTA if kind == "Delta" else _IDLE
    return [key for part in parts if part for _, key in part.given() if key in idle]


def _of_dest(rule: Rule, kind: DestinationKind) -> Refusals:
    dest = rule.dest
    if dest.transient.copy_method == "DML" and (dest.replaces or dest.partition):
        yield ("Transient", "CopyMethod"), "DML only appends to a whole table. For Override or Partition, use QUERY."
    yield from _of_names(rule, kind)
    yield from _on_delta(rule) if kind == "Delta" else _on_bigquery(dest)


def _of_names(rule: Rule, kind: DestinationKind) -> Refusals:
    dest, variables = rule.dest, Variables.example(rule)
    tables: dict[KeyPath, str] = {
        ("Table",): dest.table,
        ("Schema", "Template"): dest.schema_.template,
        ("Transient", "Template"): dest.transient.template,
        **{("SideInputs", n, "Table"): side.table for n, side in enumerate(dest.side_inputs)},
        **{("Schema", "Split", "Mapping", n, "Then"): route.then for n, route in enumerate(dest.routes)},
    }
    others: dict[KeyPath, str] = {("Partition",): dest.partition}
    others |= {("Parameters", n, "Expression"): one.expression for n, one in enumerate(dest.parameters)}
    for key, text in (tables | others).items():
        if unknown := re.search(r"\$\{?[A-Za-z_][\w()]*\}?|\$\d{1,2}(?!\d)", variables.in_text(text)):
            yield key, f"{unknown[0]} has no value. Use $Date, $Hour, $Mod(n), a group of Pattern or a parameter."
        elif text and key in tables:
            try:
                if not Table.parse(variables.in_text(text)).dataset and kind == "BigQuery":
                    yield key, "Write dataset.table, or pass --endpoint to load Delta."
            except GuzzleError as error:
                yield key, str(error)


def _on_bigquery(dest: Dest) -> Refusals:
    if dest.format_properties:
        yield ("FormatProperties",), "This is for Delta. BigQuery takes its own load options, such as DateFormat."
    if dest.needs_query and not dest.staging_dataset:
        yield ("Transient",), "UniqueColumns, Transform, SideInputs, Split and Criteria need Transient.Dataset."
    if dest.destination_table_properties and dest.staging_dataset:
        yield ("DestinationTableProperties",), "Only a load sets these, so they do not go with Transient.Dataset."
    if dest.needs_query and dest.detects_schema:
        yield ("Schema", "Autodetect"), "This does not go with UniqueColumns, Transform, SideInputs or Split."


def _on_delta(rule: Rule) -> Refusals:
    from guzzle_magic.tail.delta.formats import format_mistakes

    dest = rule.dest
    for name, key in dest.given():
        if name == "expiry" or (name in LoadOptions.model_fields and name not in _DELTA_OPTIONS):
            yield (key,), "Only BigQuery can do this. Remove the key to load Delta."
    yield from format_mistakes(dest)
    expressions: dict[KeyPath, str] = {
        ("Transient", "Criteria"): dest.transient.criteria,
        **{("Transform", name): sql for name, sql in dest.transform.items()},
        **{("SideInputs", n, "On"): side.on for n, side in enumerate(dest.side_inputs)},
        **{("Schema", "Split", "Mapping", n, "When"): route.when for n, route in enumerate(dest.routes)},
    }
    for place, sql in expressions.items():
        if sql and (mistake := _in_spark_sql(f"SELECT ({Variables.example(rule).in_sql(sql)}\n)")):
            yield place, f"{mistake} On Delta, expressions are Spark SQL."


def _in_spark_sql(query: str) -> str | None:
    from guzzle_magic.engines.embedded.translator.translate import refuse_unsupported

    try:
        refuse_unsupported(query)
    except UnsupportedSql:
        pass  # Spark may run it.
    except GuzzleError as error:
        return str(error)
    return None


def _of_action(action: Action, kind: DestinationKind) -> Refusals:
    name, request = action.action, action.request
    if kind == "Delta" and name in _GOOGLE_ACTIONS:
        yield ("Action",), f"The action {name} needs Google Cloud, so the Delta destination cannot do it."
        return
    needed, optional = _REQUESTS[name]
    given = {key for _, key in request.given()} - {"OnSuccess", "OnFailure"}
    for choices in (group.split("|") for group in needed.split()):
        if not given.intersection(choices):
            yield ("Request",), f"The action {name} needs {' or '.join(choices)}."
    for key in sorted(given):
        if key not in re.split("[ |]", f"{needed} {optional}"):
            yield ("Request", key), f"The action {name} does not take this key."
        elif key == "PartitionSQL" and not request.multi_partition:
            yield ("Request", key), "This needs MultiPartition: true."
        elif kind == "Delta" and key in _GOOGLE_KEYS:
            yield ("Request", key), "This needs Google Cloud, so the Delta destination cannot do it."
    if name in ("delete", "move", "notify") and (action.after_success or action.after_failure):
        yield ("Action",), f"The action {name} cannot have actions of its own. List them after it."
    if name == "insert" and request.data and not all(isinstance(record, dict) for record in request.records):
        yield ("Request", "Data"), "Give a row as `column: value` lines, or a list of rows."
    if {key.lower() for key in request.credentials} - {"token"}:
        yield ("Request", "Credentials"), "Secrets in Cloud KMS are not read. Write Token: ${env:NAME}."
    names_partition = re.search(r"\$[\d$]\w*$", request.dest) and not re.search(r"\$\d\d?$", request.dest)
    if kind == "Delta" and names_partition and not request.multi_partition:
        yield ("Request", "Dest"), "On Delta, an action writes whole tables. Use SQL to replace a partition."
    if kind == "Delta" and re.search(r"\$\{?TempTable", f"{request.sql} {request.source} {request.table}"):
        yield ("Request",), "$TempTable does not exist on Delta. Use Transform or Split, or query $DestTable."
