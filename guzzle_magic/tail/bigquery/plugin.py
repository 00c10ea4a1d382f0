"""BigQuery's entry point, and the rules that it refuses. It does not need Google's libraries."""

from __future__ import annotations

from contextlib import suppress

from guzzle_magic.errors import GuzzleError
from guzzle_magic.runtime.session import Session
from guzzle_magic.tail.destinations import DestinationPlugin, Refusals, TailContext, TailDestination
from guzzle_magic.tail.rule_validation import named_tables, under
from guzzle_magic.tail.rules import Dest, Rule
from guzzle_magic.tail.tables import TableId
from guzzle_magic.tail.variables import RuleVariables


class BigQueryPlugin(DestinationPlugin):
    title = "BigQuery"

    def open(self, tail: TailContext) -> TailDestination:
        tail.google.sign_in()  # First, since it says what to install if the import would fail.
        from guzzle_magic.tail.bigquery.destination import BigQueryDestination

        return BigQueryDestination(tail)

    def refusals(self, rule: Rule) -> Refusals:
        for key, name in named_tables(rule.dest).items():
            with suppress(GuzzleError):  # A name that is wrong for every destination has been reported.
                if name and not TableId.parse(RuleVariables.example(rule).in_text(name)).dataset:
                    yield ("Dest", *key), "Write dataset.table, or pass --endpoint to load Delta."
        yield from under(("Dest",), _of_dest(rule.dest))

    def ops_folder(self, session: Session) -> str:
        return "~/.bqtail"


def _of_dest(dest: Dest) -> Refusals:
    if dest.format_properties:
        yield ("FormatProperties",), "This is for Delta. BigQuery takes its own load options, such as DateFormat."
    if dest.needs_query and not dest.staging_dataset:
        yield ("Transient",), "UniqueColumns, Transform, SideInputs, Split and Criteria need Transient.Dataset."
    if dest.destination_table_properties and dest.staging_dataset:
        yield ("DestinationTableProperties",), "Only a load sets these, so they do not go with Transient.Dataset."
    if dest.needs_query and dest.detects_schema:
        yield ("Schema", "Autodetect"), "This does not go with UniqueColumns, Transform, SideInputs or Split."
