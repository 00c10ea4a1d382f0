"""Delta's entry point, and the rules that it refuses."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from guzzle_magic.config.model import KeyPath
from guzzle_magic.errors import GuzzleError, UnsupportedSql, UsageError
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.runtime.session import Session
from guzzle_magic.storage.scratch import scratch_folder
from guzzle_magic.system.host import is_on_databricks
from guzzle_magic.tail.delta.destination import DeltaDestination
from guzzle_magic.tail.delta.formats import format_mistakes
from guzzle_magic.tail.destinations import DestinationPlugin, Refusals, TailContext, TailDestination
from guzzle_magic.tail.rule_validation import under
from guzzle_magic.tail.rules import Action, LoadOptions, Rule
from guzzle_magic.tail.variables import RuleVariables

if TYPE_CHECKING:
    from guzzle_magic.runtime.cancellation import Supervisor
    from guzzle_magic.tail.delta.endpoint import DeltaEndpoint

_GOOGLE_ACTIONS = ("export", "load", "push")
_GOOGLE_KEYS = ("UseLegacy", "DatasetID", "Auth", "Scopes")
_DELTA_OPTIONS = {
    *("source_format", "skip_leading_rows", "field_delimiter", "quote", "encoding", "null_marker", "null_markers"),
    *("max_bad_records", "ignore_unknown_values", "allow_jagged_rows", "allow_quoted_newlines", "autodetect"),
    *("write_disposition", "create_disposition", "schema_update_options", "preserve_ascii_control_characters"),
}
_IDLE = {"Dataset", "TransientDataset", "ProjectID", "Region", "CopyMethod", "MaxReload", "Balancer"}
_IDLE |= {"AllowQuotedNewlines", "PreserveAsciiControlCharacters"}


class DeltaPlugin(DestinationPlugin):
    title, idle_keys = "Delta", _IDLE
    _supervisor: Supervisor | None = None

    def open(self, tail: TailContext) -> TailDestination:
        session, options = tail.session, tail.options
        if (endpoint := options.endpoint) is None:
            raise UsageError("There is no Delta endpoint to load.", cure="Name one with --endpoint.")
        if is_on_databricks() and not options.history and any(rule.has_table_per_group for rule in options.rules):
            cure = "Give -H a folder that lasts."
            raise UsageError("A table named by $GroupID needs a history that outlives the run.", cure=cure)
        datastore = session.scope(options.parameters).datastore(endpoint)
        if not isinstance(datastore, DeltaCatalog):
            raise UsageError(f"'{endpoint}' is not a Delta endpoint.", cure="Name one with `technology: delta`.")

        def connect() -> DeltaEndpoint:
            from guzzle_magic.runtime.execution_context import outermost_execution
            from guzzle_magic.tail.delta.endpoint import DeltaEndpoint

            execution = replace(outermost_execution(session, options.parameters), listener=tail.listener)
            self._supervisor = execution.supervisor
            return DeltaEndpoint(execution, endpoint, session.stop)

        return DeltaDestination(tail, datastore, connect)

    def refusals(self, rule: Rule) -> Refusals:
        yield from under(("Dest",), _of_dest(rule))
        for key, action in rule.actions():
            yield from under(key, _of_action(action))

    def history_folder(self, session: Session) -> str:
        """SQLite is not safe on Databricks' file systems. There the ledger alone outlives the process."""
        return str(scratch_folder() / "tail") if is_on_databricks() else self.ops_folder(session)

    def check(self) -> None:
        if self._supervisor:
            self._supervisor.check()


def _of_dest(rule: Rule) -> Refusals:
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
        if sql and (mistake := _in_spark_sql(f"SELECT ({RuleVariables.example(rule).in_sql(sql)}\n)")):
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


def _of_action(action: Action) -> Refusals:
    request = action.request
    if action.action in _GOOGLE_ACTIONS:
        yield ("Action",), f"The action {action.action} needs Google Cloud, so the Delta destination cannot do it."
        return
    for key in sorted(key for _, key in request.given() if key in _GOOGLE_KEYS):
        yield ("Request", key), "This needs Google Cloud, so the Delta destination cannot do it."
    names_partition = re.search(r"\$[\d$]\w*$", request.dest) and not re.search(r"\$\d\d?$", request.dest)
    if names_partition and not request.multi_partition:
        yield ("Request", "Dest"), "On Delta, an action writes whole tables. Use SQL to replace a partition."
    if re.search(r"\$\{?TempTable", f"{request.sql} {request.source} {request.table}"):
        yield ("Request",), "$TempTable does not exist on Delta. Use Transform or Split, or query $DestTable."
