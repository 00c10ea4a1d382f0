"""One bundle at one target: planning, publishing and adopting it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event

from databricks.sdk.errors import ResourceConflict

from guzzle_magic.bundles.layout import Project, earlier_project, objects_of
from guzzle_magic.bundles.publishing.apply import PlanExecutor
from guzzle_magic.bundles.publishing.client import connect
from guzzle_magic.bundles.publishing.definition import KINDS, BundleDefinition, definition_of
from guzzle_magic.bundles.publishing.lock import DeploymentLock
from guzzle_magic.bundles.publishing.ownership import check_ownership
from guzzle_magic.bundles.publishing.plan import (
    DeployedResources,
    PublishPlan,
    find_deployed,
    plan_changes,
    plan_files,
    plan_permissions,
)
from guzzle_magic.bundles.publishing.references import ReferenceResolver, resolve
from guzzle_magic.bundles.publishing.state import PublishState, ids_in_cli_state
from guzzle_magic.bundles.publishing.workspace import RemoteResource, Workspace, refuse_dropped_settings
from guzzle_magic.bundles.resources import id_of
from guzzle_magic.bundles.settings import BundleSettings
from guzzle_magic.bundles.targets import BundleVariables, usual_values
from guzzle_magic.errors import ConfigError, GuzzleError, Stopped, listing
from guzzle_magic.next_steps import NextStep
from guzzle_magic.system.databricks_waits import StoppableClock

_ATTEMPTS = 3
_RESUME = "Publish again when that is settled: it resumes."


@dataclass(frozen=True)
class PublishOptions:
    drop_tables: bool = False
    force_lock: bool = False
    upload_only: bool = False
    before_step: Callable[[str], None] = lambda step: None


class Deployment:
    def __init__(self, definition: BundleDefinition, profile: str | None, stop: Event) -> None:
        host = str(ReferenceResolver(definition).fill(definition.workspace["host"]))
        clock = StoppableClock(partial(_raise_if_set, stop))
        self.workspace = Workspace(connect(host, profile or definition.workspace.get("profile"), clock), clock)
        with self.workspace.reporting_errors("Check the credentials."):
            self.bundle = resolve(definition, self.workspace.user_name)
        for address, body in self.bundle.resources.items():
            refuse_dropped_settings(address, body)
        self._subject = [str(definition.folder), f"target={definition.target}", *[f"profile={profile}"] * bool(profile)]
        self._lock = DeploymentLock(self.workspace, self.bundle.root)

    def plan(self, options: PublishOptions, other_pipelines: Sequence[RemoteResource] = ()) -> PublishPlan:
        with self.workspace.reporting_errors():
            state = PublishState.read(self.workspace, self.bundle)
            if options.upload_only:
                return plan_files(self.bundle, state, DeployedResources())
            if (of_cli := ids_in_cli_state(self.workspace, self.bundle)) and not state.is_adopted:
                raise ConfigError(
                    "The Databricks CLI deployed this bundle, and publishing beside it would make duplicates.",
                    where=self.bundle.root,
                    cure="Take it over with `bundle adopt`, or leave its pipelines and jobs to the CLI.",
                ).offering(
                    NextStep("Adopt it", ["bundle", "adopt", *self._subject]),
                    NextStep.adding("Send just the files", "--upload-only"),
                )
            plan = plan_changes(self.bundle, state, find_deployed(self.workspace, self.bundle, state, other_pipelines))
            check_ownership(plan, self.workspace)
            plan_permissions(plan, self.workspace)
        if of_cli:
            plan.warnings.append("The Databricks CLI still counts these resources as its own. See `bundle adopt`.")
        return plan

    def publish(self, confirmed: PublishPlan, options: PublishOptions) -> PublishPlan:
        """Plans again under the lock and applies that, unless it risks more than `confirmed`.

        Returns the applied plan.
        """
        with self.workspace.reporting_errors(_RESUME):
            if confirmed.is_empty:
                self._lock.clear_if_abandoned()
                return confirmed
            with self._lock.held(force=options.force_lock):
                for _ in range(_ATTEMPTS - 1):
                    try:
                        return self._apply(confirmed, options)
                    except ResourceConflict:  # Someone changed a pipeline after we had read it.
                        continue
                return self._apply(confirmed, options)

    def _apply(self, confirmed: PublishPlan, options: PublishOptions) -> PublishPlan:
        plan = self.plan(options, confirmed.deployed.other_pipelines)
        if unconfirmed := _risks(plan) - _risks(confirmed):
            raise GuzzleError(
                f"The workspace has changed, and this would now put more at risk: {listing(sorted(unconfirmed))}.",
                cure="Look at `bundle plan` again.",
            )
        executor = PlanExecutor(plan, self.workspace, options.drop_tables, options.before_step)
        executor.upload_files()
        if not options.upload_only:
            executor.change_resources()
            executor.grant_permissions()
        executor.remove_stale_files()
        executor.save()
        return plan

    def adopt(self, *, force_lock: bool) -> dict[str, RemoteResource]:
        """Records the CLI's resources as ours, by their ids, and changes none of them."""
        with self.workspace.reporting_errors():
            if not (ids := ids_in_cli_state(self.workspace, self.bundle)):
                raise ConfigError(
                    "The Databricks CLI has deployed nothing here.",
                    where=self.bundle.root,
                    cure="If someone else deployed it, set root_path to the folder that they used.",
                )
            adopted: dict[str, RemoteResource] = {}
            for kind in KINDS:
                addresses = {id_: address for address, id_ in ids.items() if address.startswith(kind)}
                adopted |= {addresses[live.id]: live for live in self.workspace.get_all(kind, addresses)}
            with self._lock.held(force=force_lock):
                state = PublishState.read(self.workspace, self.bundle)
                state.ids = {address: live.id for address, live in adopted.items()} | state.ids
                state.is_adopted = True
                state.save(self.workspace, self.bundle)
        return adopted

    def published(self) -> dict[str, RemoteResource]:
        """The deployment's resources, whether we or the Databricks CLI deployed them."""
        with self.workspace.reporting_errors():
            state = PublishState.read(self.workspace, self.bundle)
            if not state.is_adopted:
                state.ids |= ids_in_cli_state(self.workspace, self.bundle)
            return find_deployed(self.workspace, self.bundle, state).ours


def _raise_if_set(stop: Event) -> None:
    if stop.is_set():
        raise Stopped("Stopped.", cure="A publish resumes when it is run again.")


def _risks(plan: PublishPlan) -> set[str]:
    removals = {f"{change.action} {change.name}" for change in plan.destructive if change.action != "update"}
    return removals | {table for change in plan.changes for table in change.at_risk}


def published_projects(
    settings: BundleSettings, target: str, profile: str | None, stop: Event, names: Collection[str]
) -> dict[str, Project]:
    projects = {name: _published(name, settings, target, profile, stop) for name in sorted(names)}
    return {name: project for name, project in projects.items() if project.pipelines}


def _published(name: str, settings: BundleSettings, target: str, profile: str | None, stop: Event) -> Project:
    root = BundleVariables(settings.targets).root_document(name)
    definition = definition_of(root, Path(name), target, {})
    deployment = Deployment(definition, profile, stop)
    live = {
        a.removeprefix("pipelines."): found for a, found in deployment.published().items() if found.kind == "pipelines"
    }
    references = {found.id: id_of(key) for key, found in live.items()}
    # Maps this target's catalog names back to the names in the table list.
    usual = usual_values(root)
    listed = {str(value): usual[f"var.{variable}"] for variable, value in definition.variables.items() if value}
    for body in (found.body for found in live.values()):
        body["name"] = body["name"].removeprefix(deployment.bundle.name_prefix)
        ingestion = body.get("ingestion_definition", {})
        if "ingestion_gateway_id" in ingestion:
            ingestion["ingestion_gateway_id"] = references.get(ingestion["ingestion_gateway_id"])
        for place in (body, *(spec for ingested in objects_of(body) for spec in ingested.values())):
            for field in place.keys() & {"catalog", "schema", "destination_catalog", "destination_schema"}:
                place[field] = listed.get(place[field], place[field])
    return earlier_project(name, {key: found.body for key, found in live.items()}, {})
