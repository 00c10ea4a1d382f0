"""`guzzle tail`, with BqTail's flags."""

from __future__ import annotations

import argparse
import re
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.commands.parser import PARAMETER_NAME, build_arguments
from guzzle_magic.display.results import Message, Result
from guzzle_magic.errors import UsageError
from guzzle_magic.plugins.registry import TAIL_DESTINATIONS
from guzzle_magic.runtime.session import Session
from guzzle_magic.secret_masking import redact
from guzzle_magic.system.host import is_on_databricks

if TYPE_CHECKING:
    from guzzle_magic.tail.destinations import DestinationPlugin
    from guzzle_magic.tail.google import Google
    from guzzle_magic.tail.rule_files import RuleBook


class TailArguments(WithParameters):
    src: str | None = Field(None, description="The file or folder to load: a path or a gs:// URL.")
    rule: str | None = Field(None, description="A rule file, in JSON or YAML. It wins over the flags that build one.")
    dest: str | None = Field(None, description="The table, as dataset.table.")
    endpoint: str | None = Field(None, description="Load this Delta endpoint of the home, and not BigQuery.")
    dest_type: str | None = Field(None, description="The destination plugin: delta with --endpoint, and else bigquery.")
    dest_partition: bool = Field(False, description="Load each file into the partition of its date.")
    dest_override: bool = Field(False, description="Each load replaces the table or partition.")
    template: str | None = Field(None, description="A table whose definition creates a missing destination.")
    transient_template: str | None = Field(None, description="A table that has the files' columns.")
    dedupe_columns: tuple[str, ...] = Field((), description="Keep one row of a load for each value. Repeatable.")
    prefix: str | None = Field(None, description="Only paths that start so.")
    suffix: str | None = Field(None, description="Only paths that end so.")
    pattern: str | None = Field(None, description="Only paths with this regular expression. Its groups are $1, $2.")
    source_format: str | None = Field(None, description="CSV, NEWLINE_DELIMITED_JSON, AVRO, PARQUET or ORC.")
    autodetect: bool = Field(False, description="Find a new table's columns and types from the files.")
    window: float | None = Field(None, ge=0, description="Load the files of this many seconds together.")
    project: str | None = Field(None, description="The Google Cloud project. By default, the credentials'.")
    bucket: str | None = Field(None, description="Where files are staged. By default, the source's or PROJECT_bqtail.")
    history: str | None = Field(None, description="The history's folder. By default, .guzzle/tail or ~/.bqtail.")
    stream: bool = Field(False, description="Keep scanning. In a notebook, in the background.")
    background: bool = Field(False, description="With -X, return at once, as in a notebook. For Python callers.")
    settle: float = Field(5, ge=0, description="Seconds for which a file must stay unchanged before it is loaded.")
    validate_: bool = Field(False, alias="validate", description="Check and print the rule, and load nothing.")
    ops: str | None = Field(
        None, description="The folder of quarantine, errors and journal. By default, the history's."
    )
    client: str | None = Field(None, description="An OAuth client file, to sign in with a browser.")
    logging: Literal["info", "debug", "off"] = Field("info", description="info, debug or off.")
    version: bool = Field(False, description="Show the version.")
    help: bool = Field(False, description="Show the flags.")


_SEE_HELP = "`guzzle tail -h` lists the flags."
_SHORT = {
    "src": "s",
    "rule": "r",
    "dest": "d",
    "dest_partition": "n",
    "dest_override": "o",
    "template": "t",
    "transient_template": "T",
    "dedupe_columns": "D",
    "prefix": "P",
    "suffix": "S",
    "pattern": "R",
    "source_format": "f",
    "autodetect": "a",
    "window": "w",
    "project": "p",
    "bucket": "b",
    "history": "H",
    "stream": "X",
    "validate": "V",
    "ops": "i",
    "client": "c",
    "logging": "l",
    "version": "v",
    "help": "h",
}


class _BqTailFlags(argparse.ArgumentParser):
    def __init__(self) -> None:
        usage = "%(prog)s -s SOURCE (-r RULE | -d TABLE) [--endpoint E] [flags] [key=value ...]"
        super().__init__("guzzle tail", usage, add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
        for name, field in TailArguments.model_fields.items():
            name = field.alias or name
            flags = [f"-{_SHORT[name]}"] if name in _SHORT else []
            flags.append(f"--{name.replace('_', '-')}")
            if field.annotation is bool:
                self.add_argument(*flags, action="store_true", help=field.description)
            elif name != "parameters":
                action = "append" if name == "dedupe_columns" else "store"
                self.add_argument(*flags, action=action, metavar="VALUE", help=field.description)
        self.add_argument("--reg expr pattern", dest="pattern", help=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.", cure=_SEE_HELP)


def _parse(words: Sequence[str]) -> Any:
    parser = _BqTailFlags()
    # BqTail's README gives -h for the history.
    flags, others = parser.parse_known_args([re.sub("^-h=", "-H=", word) for word in words])
    for word in others:
        if not re.match(f"{PARAMETER_NAME.pattern}=", word):
            parser.error(f"'{word}' is not a flag of tail")
    parameters = dict(word.split("=", 1) for word in others)
    try:
        return build_arguments("tail", TailArguments, vars(flags), parameters)
    except UsageError as error:
        raise UsageError(f"--{error.what}", cure=_SEE_HELP) from error


@command(TailArguments, parser=_parse)
def tail(session: Session, arguments: TailArguments) -> Result:
    """Load arriving files into Delta or BigQuery by rule, each exactly once."""
    if arguments.help:
        return Message(_BqTailFlags().format_help())
    if arguments.version:
        from importlib.metadata import version

        return Message(f"guzzle-magic {version('guzzle-magic')}")
    from guzzle_magic.tail import loader
    from guzzle_magic.tail.destinations import TailOptions
    from guzzle_magic.tail.google import Google
    from guzzle_magic.tail.report import TailReport, ValidRules
    from guzzle_magic.tail.storage import resolved

    google = Google(arguments.project, arguments.client)
    plugin = TAIL_DESTINATIONS.load(arguments.dest_type or ("delta" if arguments.endpoint else "bigquery"))()
    book = _rules(arguments, google, plugin)
    if arguments.validate_:
        return ValidRules(book.as_data(), book.as_yaml(), plugin.title, book.warnings, book.idle_keys)
    if not arguments.src:
        raise UsageError("There is no source.", cure="Pass -s with a file or folder, or -V to check the rule.")
    in_background = arguments.stream and (arguments.background or _can_outlive_its_cell())
    is_quiet = arguments.logging == "off" or in_background or (arguments.logging == "info" and _is_in_a_kernel())
    options = TailOptions(
        plugin,
        *(book.rules, resolved(arguments.src), google, arguments.endpoint, arguments.parameters, arguments.bucket),
        *(arguments.history, arguments.ops, arguments.settle, _logger(not is_quiet and arguments.logging == "debug")),
    )
    title = f"tail {', '.join(dict.fromkeys(rule.info.workflow for rule in book.rules))}"
    report = TailReport(
        title, arguments.stream, _logger(not is_quiet and (arguments.stream or arguments.logging == "debug"))
    )
    for warning in book.warnings:
        report.warn(warning)
    if in_background:
        from guzzle_magic.tail.background import Stream

        home = session.home.root if arguments.endpoint else None
        key = repr(
            (
                home,
                options.source,
                plugin.title,
                arguments.endpoint,
                arguments.parameters,
                arguments.rule or arguments.dest,
            )
        )
        return Stream.start(key, repr((arguments, book.rules)), session, options, report)
    return loader.run(session, options, report)


def _rules(arguments: TailArguments, google: Google, plugin: DestinationPlugin) -> RuleBook:
    from guzzle_magic.tail.rule_files import read_rules, rule_from
    from guzzle_magic.tail.storage import Storage, resolved

    if arguments.rule:
        return read_rules(Storage(google), resolved(arguments.rule), plugin)
    if not arguments.dest:
        raise UsageError("There is no rule.", cure="Pass -r with a rule file, or -d with a table.")
    return rule_from(_default_rule(arguments), plugin)


def _default_rule(given: TailArguments) -> dict[str, Any]:
    """The rule that BqTail builds from its flags, except that loaded files are not deleted."""
    in_bucket = re.fullmatch(r"gs://[^/]+(/.*?)[^/]*/?", given.src or "")
    rule = {
        "When": {
            "Prefix": given.prefix or (in_bucket and in_bucket[1]),
            "Suffix": given.suffix,
            "Filter": given.pattern,
        },
        "Batch": {"Window": {"DurationInSec": given.window}},
        "Dest": {
            "Table": given.dest,
            "Partition": given.dest_partition and "$Date",
            "Override": given.dest_override,
            "UniqueColumns": [name.strip() for names in given.dedupe_columns for name in names.split(",")],
            "Pattern": given.pattern,
            "SourceFormat": (given.source_format or "").upper(),
            "Transient": {
                "Dataset": not given.endpoint and given.dest_type in (None, "bigquery") and "temp",
                "Template": given.transient_template,
            },
            "Schema": {"Template": given.template, "Autodetect": given.autodetect},
        },
    }
    return _without_blanks(rule)


def _without_blanks(section: dict[str, Any]) -> dict[str, Any]:
    values = {key: _without_blanks(value) if isinstance(value, dict) else value for key, value in section.items()}
    return {key: value for key, value in values.items() if value}


def _logger(is_on: bool) -> Callable[[str], None]:
    def log(line: str) -> None:
        if is_on:
            print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", redact(line)), file=sys.stderr, flush=True)

    return log


def _is_in_a_kernel() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _can_outlive_its_cell() -> bool:
    """Not on Databricks, where a stream must keep its cell: a job's cluster would not wait for a thread."""
    return _is_in_a_kernel() and threading.current_thread() is threading.main_thread() and not is_on_databricks()
