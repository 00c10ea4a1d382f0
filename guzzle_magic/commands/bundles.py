"""Generating, previewing and publishing Databricks bundles."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic import Field

from guzzle_magic.commands.base import Arguments, Confirmable, command
from guzzle_magic.config.model import ReadContext
from guzzle_magic.display.consent import ConsentNeeded
from guzzle_magic.display.results import Message, Result
from guzzle_magic.errors import Stopped, UsageError
from guzzle_magic.events import Listener, Progress
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.runtime.cancellation import interruptibly
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.bundles.generation import Generation
    from guzzle_magic.bundles.publishing.deployment import Deployment, PublishOptions
    from guzzle_magic.bundles.publishing.plan import PublishPlan


class GenerateArguments(Arguments):
    positional = ("connector",)

    connector: str | None = Field(None, description="The Lakeflow source, such as salesforce or sql_server.")
    input_config: str | None = Field(None, description="The table list: CSV, Excel, or a Delta table's name or path.")
    output_dir: str = Field("dab_deployment", description="Gets one bundle per project.")
    output_config: str | None = Field(None, description="Saves the result table as CSV.")
    settings: str | None = Field(None, description="A JSON or YAML file of settings. Flags win over it.")
    targets: str | None = Field(None, description="JSON. Replaces the settings' targets.")
    default_values: str | None = Field(None, description="JSON. Merged over the settings' default_values.")
    override: str | None = Field(None, description="JSON. Replaces the settings' override_input_config.")
    max_tables_per_pipeline: int | None = Field(None, description="250 unless set.")
    max_tables_per_gateway: int | None = Field(None, description="250 unless set.")
    key_scheme: str | None = Field(None, description="A or B, for projects that have no earlier output.")
    encoding: str | None = Field(None, description="A CSV file's encoding, where it is not UTF-8.")
    sheet: str | None = Field(None, description="The workbook's sheet that holds the list.")
    endpoint: str | None = Field(None, description="The home's Delta endpoint that holds the named table.")
    environment: str | None = Field(None, description="The home's environment, for --endpoint.")
    allow_moves: bool = Field(False, description="Move the tables whose project, prefix or subgroup has changed.")
    reassign: bool = Field(False, description="Place every table afresh, whatever its earlier place.")
    published: str | None = Field(None, description="A target whose workspace says where tables already are.")
    profile: str | None = Field(None, description="The Databricks profile for --published.")
    list: bool = Field(False, description="Name the connectors.")
    info: bool = Field(False, description="Show the connector's columns and defaults.")
    verbose: bool = Field(False, description="Also list the files.")
    quiet: bool = Field(False, description="Show only warnings.")
    help: bool = Field(False, description="Show these flags.")

    @staticmethod
    def type_of_targets() -> Any:
        """What the JSON of `targets` holds, so that a form can show it as fields."""
        from guzzle_magic.bundles.settings import IngestionTarget

        return dict[str, IngestionTarget]


class _TapworksFlags(argparse.ArgumentParser):
    SHORT = ("list", "info", "output_dir", "settings", "verbose", "quiet", "help")

    def __init__(self, verb: str) -> None:
        super().__init__(f"guzzle bundle {verb}", "%(prog)s CONNECTOR --input-config LIST [flags]", add_help=False)
        for name, field in GenerateArguments.model_fields.items():
            flags = [f"-{name[0]}"] * (name in self.SHORT) + [f"--{name.replace('_', '-')}"]
            if name == "connector":
                self.add_argument(name, nargs="?", metavar="CONNECTOR", help=field.description)
            elif field.annotation is bool:
                self.add_argument(*flags, action="store_true", help=field.description)
            else:
                kind = int if name.startswith("max_") else str
                self.add_argument(*flags, type=kind, default=field.default, metavar="VALUE", help=field.description)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.", cure=f"`{self.prog} --help` lists the flags.")


def _flags_of(verb: str) -> Callable[[Sequence[str]], GenerateArguments]:
    def parse(words: Sequence[str]) -> GenerateArguments:
        flags = [f"--{word}" if word.startswith("environment=") else word for word in words]
        return GenerateArguments.model_construct(**vars(_TapworksFlags(verb).parse_args(flags)))

    return parse


@command(GenerateArguments, parser=_flags_of("generate"))
def generate(session: Session, arguments: GenerateArguments) -> Result:
    """Turn a table list into Databricks bundles of Lakeflow Connect pipelines."""
    from guzzle_magic.bundles.results import WrittenBundles

    if answer := _help_or_info("generate", arguments):
        return answer
    generation = _generation(session, arguments)
    generation.write(arguments.output_config)
    return WrittenBundles(generation, "quiet" if arguments.quiet else "verbose" if arguments.verbose else "normal")


@command(GenerateArguments, parser=_flags_of("preview"))
def preview(session: Session, arguments: GenerateArguments) -> Result:
    """Show the pipelines, schedules and YAML that `bundle generate` would write. Writes nothing."""
    from guzzle_magic.bundles.results import Preview

    return _help_or_info("preview", arguments) or Preview(_generation(session, arguments))


def _help_or_info(verb: str, arguments: GenerateArguments) -> Result | None:
    from guzzle_magic.bundles.connectors import get_connector_info, list_connectors
    from guzzle_magic.bundles.results import ConnectorInfo, ConnectorNames

    if arguments.help:
        return Message(_TapworksFlags(verb).format_help())
    if arguments.list:
        return ConnectorNames(list_connectors())
    return ConnectorInfo(get_connector_info(arguments.connector)) if arguments.info and arguments.connector else None


def _generation(session: Session, arguments: GenerateArguments) -> Generation:
    from guzzle_magic.bundles import generation
    from guzzle_magic.bundles.connectors import find_source, list_connectors
    from guzzle_magic.bundles.settings import (
        BundleSettings,
        checked_settings,
        given,
        parse_json_object,
        read_settings_file,
    )

    if not arguments.connector:
        raise UsageError("Name a connector.", cure=f"Choose from: {', '.join(list_connectors())}.")
    find_source(arguments.connector)
    if not arguments.input_config:
        raise UsageError("There is no table list.", cure="Add --input-config with a file or a Delta table.")
    values = read_settings_file(arguments.settings)
    if arguments.targets:
        values["targets"] = parse_json_object(arguments.targets, "--targets")
    if arguments.override:
        values["override_input_config"] = parse_json_object(arguments.override, "--override")
    if arguments.default_values and isinstance(in_file := values.get("default_values") or {}, dict):
        values["default_values"] = in_file | parse_json_object(arguments.default_values, "--default-values")
    flags = ("max_tables_per_pipeline", "max_tables_per_gateway", "key_scheme", "encoding", "sheet")
    settings = checked_settings(BundleSettings, values | given(**{name: getattr(arguments, name) for name in flags}))
    request = generation.GenerationRequest(
        arguments.connector,
        _located(session, arguments.input_config, arguments.endpoint, arguments.environment),
        settings,
        arguments.output_dir,
        arguments.allow_moves,
        arguments.reassign,
    )
    if arguments.published:
        from guzzle_magic.bundles.publishing.deployment import published_projects

        request = replace(
            request,
            published=partial(published_projects, settings, arguments.published, arguments.profile, session.stop),
        )
    return generation.generate(request)


def _located(session: Session, table: str, endpoint: str | None, environment: str | None) -> str:
    if endpoint is None:
        return table
    datastore = session.scope({"environment": environment} if environment else {}).datastore(endpoint)
    if not isinstance(datastore, DeltaCatalog):
        raise UsageError(f"The endpoint '{endpoint}' does not hold Delta tables.")
    location = datastore.locate(table.split("."))
    return location.path or str(location)


class JobsArguments(Arguments):
    target: str | None = Field(None, description="Write only this target of conf/databricks-jobs.yml.")
    output_dir: str = Field("dab_deployment", description="Gets the bundle's folder.")


@command(JobsArguments)
def jobs(session: Session, arguments: JobsArguments) -> Result:
    """Write a bundle that runs this home's groups and stages as Databricks jobs."""
    from guzzle_magic.authoring.editing.written_secrets import HomeSecrets, searched_files
    from guzzle_magic.bundles.home_jobs.bundle import write_bundle
    from guzzle_magic.orchestration.batch_contexts import batch_config, common_path

    home = session.home
    HomeSecrets(home).refuse(searched_files(home), "No bundle was written", "${secret:scope/key}")
    mappings = batch_config(home, ReadContext(home.root)).context_stage_mappings if common_path(home) else ()
    contexts = [(mapping.context, mapping.stage_names) for mapping in mappings]
    return write_bundle(home, contexts, Path(arguments.output_dir).expanduser(), arguments.target)


class DeploymentArguments(Arguments):
    positional = ("folder",)

    folder: str = Field(description="A bundle's folder, or a folder of bundles.")
    target: str | None = Field(None, description="By default, the bundle's default target.")
    profile: str | None = Field(None, description="A profile in ~/.databrickscfg. By default, the one for the host.")
    parameters: dict[str, str] = Field({}, description="Any further key=value sets a variable of the bundle.")


class PlanArguments(DeploymentArguments):
    drop_tables: bool = Field(False, description="Drop the tables of deleted and recreated pipelines.")
    upload_only: bool = Field(False, description="Send the files, and leave pipelines and jobs alone.")


class PublishArguments(Confirmable, PlanArguments):
    force_lock: bool = Field(False, description="Take the lock from a deployment that has died.")


class AdoptArguments(DeploymentArguments):
    hand_back: bool = Field(False, description="Instead, show the commands that give our resources to the CLI.")
    force_lock: bool = Field(False, description="Take the lock from a deployment that has died.")


@command(PlanArguments)
def plan(session: Session, arguments: PlanArguments) -> Result:
    """Show what `bundle publish` would change, and which tables that puts at risk. Writes nothing."""
    from guzzle_magic.bundles.publishing.deployment import PublishOptions
    from guzzle_magic.bundles.publishing.results import PublishResult

    plans = interruptibly(
        session, lambda _: _plans(session, arguments, PublishOptions(upload_only=arguments.upload_only))
    )
    return PublishResult(list(plans.values()), "planned", arguments.drop_tables)


@command(PublishArguments)
def publish(session: Session, arguments: PublishArguments) -> Result:
    """Deploy a bundle to a Databricks workspace. Anything destructive needs consent."""
    from guzzle_magic.bundles.publishing.deployment import PublishOptions
    from guzzle_magic.bundles.publishing.results import PublishResult

    def work(listener: Listener) -> PublishResult:
        def before_step(step: str) -> None:
            if session.stop.is_set():
                raise Stopped("Publishing was stopped.", cure="Publish again to resume.")
            listener(Progress(0, "bundle publish", step))

        options = PublishOptions(arguments.drop_tables, arguments.force_lock, arguments.upload_only, before_step)
        plans = _plans(session, arguments, options)
        planned = PublishResult(list(plans.values()), "refused", arguments.drop_tables)
        if planned.destructive and not arguments.consent.is_given:
            raise ConsentNeeded(planned)
        arguments.consent.refuse_if_changed(planned.proposal)
        done = [deployment.publish(confirmed, options) for deployment, confirmed in plans.items()]
        return PublishResult(done, "published", arguments.drop_tables)

    return interruptibly(session, work)


@command(AdoptArguments)
def adopt(session: Session, arguments: AdoptArguments) -> Result:
    """Take over a bundle that the Databricks CLI deployed, recreating nothing."""
    from guzzle_magic.bundles.publishing.results import Handover

    def work(listener: Listener) -> Handover:
        deployments = _deployments(session, arguments)
        if arguments.hand_back:
            return Handover([(deployment.bundle, deployment.published()) for deployment in deployments], "bind")
        return Handover([(each.bundle, each.adopt(force_lock=arguments.force_lock)) for each in deployments], "unbind")

    return interruptibly(session, work)


def _plans(session: Session, arguments: PlanArguments, options: PublishOptions) -> dict[Deployment, PublishPlan]:
    """One for each bundle, and one for each removed project that still has resources in the workspace."""
    from guzzle_magic.bundles.publishing.definition import removed_definitions
    from guzzle_magic.bundles.publishing.deployment import Deployment

    plans = {deployment: deployment.plan(options) for deployment in _deployments(session, arguments)}
    for definition in removed_definitions(arguments.folder, arguments.target, arguments.parameters):
        deployment = Deployment(definition, arguments.profile, session.stop)
        if (removal := deployment.plan(options)).changes:
            plans[deployment] = removal
    return plans


def _deployments(session: Session, arguments: DeploymentArguments) -> list[Deployment]:
    from guzzle_magic.bundles.publishing.definition import bundle_folders, read_definition
    from guzzle_magic.bundles.publishing.deployment import Deployment

    folders = bundle_folders(arguments.folder)
    definitions = [read_definition(folder, arguments.target, arguments.parameters) for folder in folders]
    return [Deployment(definition, arguments.profile, session.stop) for definition in definitions]
