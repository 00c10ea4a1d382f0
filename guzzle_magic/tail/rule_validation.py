"""Checks a rule beyond its syntax. Nothing here needs credentials or data."""

from __future__ import annotations

import re

from guzzle_magic.config.model import KeyPath
from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.destinations import DestinationPlugin, Refusals
from guzzle_magic.tail.rules import Action, Dest, LoadOptions, Rule
from guzzle_magic.tail.tables import TableId
from guzzle_magic.tail.variables import RuleVariables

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
_IDLE = {"Async", "StalledThresholdInSec", "CounterURL", "OnLoad", "RollOver", "MaxDelayInSec"}
_IDLE |= {"ClusterColumns", "TimeColumn", "ProjectionFields", "UseAvroLogicalTypes"}


def refusals(rule: Rule, plugin: DestinationPlugin) -> Refusals:
    dest = rule.dest
    if dest.transient.copy_method == "DML" and (dest.replaces or dest.partition):
        why = "DML only appends to a whole table. For Override or Partition, use QUERY."
        yield ("Dest", "Transient", "CopyMethod"), why
    yield from under(("Dest",), _of_names(rule))
    yield from plugin.refusals(rule)
    for key, action in rule.actions():
        yield from under(key, _of_action(action))
        takes_files = action.takes_loaded_files or (action.action == "load" and not action.request.source_uris)
        if "OnDone" in key and takes_files:
            yield (*key, "Action"), "A group has no files of its own. Put this action under OnSuccess."


def idle_keys(rule: Rule, plugin: DestinationPlugin) -> list[str]:
    parts = (rule, rule.batch, rule.dest, rule.dest.transient, rule.dest.schema_.split)
    return [key for part in parts if part for _, key in part.given() if key in _IDLE or key in plugin.idle_keys]


def under(parent: KeyPath, found: Refusals) -> Refusals:
    return (((*parent, *key), message) for key, message in found)


def named_tables(dest: Dest) -> dict[KeyPath, str]:
    return {
        ("Table",): dest.table,
        ("Schema", "Template"): dest.schema_.template,
        ("Transient", "Template"): dest.transient.template,
        **{("SideInputs", n, "Table"): side.table for n, side in enumerate(dest.side_inputs)},
        **{("Schema", "Split", "Mapping", n, "Then"): route.then for n, route in enumerate(dest.routes)},
    }


def _of_names(rule: Rule) -> Refusals:
    dest, variables = rule.dest, RuleVariables.example(rule)
    tables = named_tables(dest)
    others: dict[KeyPath, str] = {("Partition",): dest.partition}
    others |= {("Parameters", n, "Expression"): one.expression for n, one in enumerate(dest.parameters)}
    for key, text in (tables | others).items():
        if unknown := re.search(r"\$\{?[A-Za-z_][\w()]*\}?|\$\d{1,2}(?!\d)", variables.in_text(text)):
            yield key, f"{unknown[0]} has no value. Use $Date, $Hour, $Mod(n), a group of Pattern or a parameter."
        elif text and key in tables:
            try:
                TableId.parse(variables.in_text(text))
            except GuzzleError as error:
                yield key, str(error)


def _of_action(action: Action) -> Refusals:
    name, request = action.action, action.request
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
    if name in ("delete", "move", "notify") and (action.after_success or action.after_failure):
        yield ("Action",), f"The action {name} cannot have actions of its own. List them after it."
    if name == "insert" and request.data and not all(isinstance(record, dict) for record in request.records):
        yield ("Request", "Data"), "Give a row as `column: value` lines, or a list of rows."
    if {key.lower() for key in request.credentials} - {"token"}:
        yield ("Request", "Credentials"), "Secrets in Cloud KMS are not read. Write Token: ${env:NAME}."
