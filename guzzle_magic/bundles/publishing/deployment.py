"""One bundle at one target: planning, publishing and adopting it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event

from databricks.sdk.errors import ResourceConflict

from guzzle_magic.bundles.publishing.apply import Application
from guzzle_magic.bundles.publishing.client import connect
from guzzle_magic.bundles.publishing.definition import KINDS, BundleDefinition
from guzzle_magic.bundles.publishing.discovery import Survey, survey
from guzzle_magic.bundles.publishing.lock import DeploymentLock
from guzzle_magic.bundles.publishing.ownership import refuse_trespass
from guzzle_magic.bundles.publishing.plan import Plan, plan_changes, plan_files, plan_permissions
from guzzle_magic.bundles.publishing.references import References, resolve
from guzzle_magic.bundles.publishing.state import State, ids_in_cli_state
from guzzle_magic.bundles.publishing.workspace import Live, Workspace, refuse_dropped_settings
from guzzle_magic.errors import ConfigError, GuzzleError, Stopped, listing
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
        host = str(References(definition).fill(definition.workspace["host"]))
        clock = StoppableClock(partial(_raise_if_set, stop))
        self.workspace = Workspace(connect(host, profile or definition.workspace.get("profile"), clock), clock)
        with self.workspace.reporting_errors("Check the credentials."):
            self.bundle = resolve(definition, self.workspace.user_name)
        for address, body in self.bundle.resources.items():
            refuse_dropped_settings(address, body)
        self._lock = DeploymentLock(self.workspace, self.bundle.root)

    def plan(self, options: PublishOptions, other_pipelines: Sequence[Live] = ()) -> Plan:
        with self.workspace.reporting_errors():
            state = State.read(self.workspace, self.bundle)
            if options.upload_only:
                return plan_files(self.bundle, state, Survey())
            if (of_cli := ids_in_cli_state(self.workspace, self.bundle)) and not state.is_adopted:
                raise ConfigError(
                    "The Databricks CLI deployed this bundle, and publishing beside it would make duplicates.",
                    where=self.bundle.root,
                    cure="Take it over with `bundle adopt`, or pass --upload-only to send just the files.",
                )
            plan = plan_changes(self.bundle, state, survey(self.workspace, self.bundle, state, other_pipelines))
            refuse_trespass(plan, self.workspace)
            plan_permissions(plan, self.workspace)
        if of_cli:
            plan.warnings.append("The Databricks CLI still counts these resources as its own. See `bundle adopt`.")
        return plan

    def publish(self, confirmed: Plan, options: PublishOptions) -> Plan:
        """Does what the plan says, and nothing destructive that it does not. Returns what was done."""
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

    def _apply(self, confirmed: Plan, options: PublishOptions) -> Plan:
        plan = self.plan(options, confirmed.survey.other_pipelines)
        if unconfirmed := _risks(plan) - _risks(confirmed):
            raise GuzzleError(
                f"The workspace has changed, and this would now put more at risk: {listing(sorted(unconfirmed))}.",
                cure="Look at `bundle plan` again.",
            )
        application = Application(plan, self.workspace, options.drop_tables, options.before_step)
        application.upload_files()
        if not options.upload_only:
            application.change_resources()
            application.grant_permissions()
        application.remove_stale_files()
        application.save()
        return plan

    def adopt(self, *, force_lock: bool) -> dict[str, Live]:
        """Records the CLI's resources as ours, by their ids, and changes none of them."""
        with self.workspace.reporting_errors():
            if not (ids := ids_in_cli_state(self.workspace, self.bundle)):
                raise ConfigError(
                    "The Databricks CLI has deployed nothing here.",
                    where=self.bundle.root,
                    cure="If someone else deployed it, set root_path to the folder that they used.",
                )
            adopted: dict[str, Live] = {}
            for kind in KINDS:
                addresses = {id_: address for address, id_ in ids.items() if address.startswith(kind)}
                adopted |= {addresses[live.id]: live for live in self.workspace.get_all(kind, addresses)}
            with self._lock.held(force=force_lock):
                state = State.read(self.workspace, self.bundle)
                state.ids = {address: live.id for address, live in adopted.items()} | state.ids
                state.is_adopted = True
                state.save(self.workspace, self.bundle)
        return adopted

    def published(self) -> dict[str, Live]:
        """The deployment's resources, whether we or the Databricks CLI deployed them."""
        with self.workspace.reporting_errors():
            state = State.read(self.workspace, self.bundle)
            if not state.is_adopted:
                state.ids |= ids_in_cli_state(self.workspace, self.bundle)
            return survey(self.workspace, self.bundle, state).ours


def _raise_if_set(stop: Event) -> None:
    if stop.is_set():
        raise Stopped("Stopped.", cure="A publish resumes when it is run again.")


def _risks(plan: Plan) -> set[str]:
    removals = {f"{change.action} {change.name}" for change in plan.destructive if change.action != "update"}
    return removals | {table for change in plan.changes for table in change.at_risk}
