"""Compares a bundle with its workspace, and says what publishing would change and what that puts at risk."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from guzzle_magic.bundles.layout import destination_of, objects_of
from guzzle_magic.bundles.publishing import permissions
from guzzle_magic.bundles.publishing.references import Bundle, with_ids
from guzzle_magic.bundles.publishing.settings_merge import ALWAYS_MANAGED, differences, merged, sendable, settings_in
from guzzle_magic.bundles.publishing.state import PublishState
from guzzle_magic.bundles.publishing.workspace import RemoteResource, Workspace
from guzzle_magic.bundles.resources import Document
from guzzle_magic.errors import counted, listing

IMMUTABLE = {
    "storage",
    *(f"ingestion_definition.{name}" for name in ("connection_name", "ingestion_gateway_id")),
    "ingestion_definition.ingest_from_uc_foreign_catalog",
    *(f"ingestion_definition.data_staging_options.{name}" for name in ("catalog_name", "schema_name")),
    *(f"gateway_definition.{name}" for name in ("connection_name", "connection_id")),
    *(f"gateway_definition.gateway_storage_{name}" for name in ("catalog", "schema")),
}
"""Changing one of these takes a new pipeline."""
_REBUILDS_A_TABLE = (
    "scd_type",
    "primary_keys",
    "row_filter",
    "source_catalog",
    "source_schema",
    "source_table",
    "source_url",
)

Action = Literal["create", "update", "recreate", "delete", "deduplicate"]


@dataclass(frozen=True)
class ResourceChange:
    action: Action
    address: str
    name: str
    live: RemoteResource | None = None
    body: Document = field(default_factory=dict)
    """What is sent, once the ids that it refers to exist."""
    detail: str = ""
    at_risk: Mapping[str, str] = field(default_factory=dict)
    """Each table whose data may be lost, and why."""

    @property
    def is_destructive(self) -> bool:
        return self.action in ("recreate", "delete") or bool(self.at_risk)


@dataclass
class PublishPlan:
    bundle: Bundle
    state: PublishState
    deployed: DeployedResources
    changes: list[ResourceChange] = field(default_factory=list)
    uploads: dict[str, str] = field(default_factory=dict)
    """The digest of each file that is new or changed."""
    stale_files: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    has_unrecorded_ids: bool = False
    permissions: dict[str, str] = field(default_factory=dict)
    """By address, how its permissions change."""

    @property
    def destructive(self) -> list[ResourceChange]:
        return [change for change in self.changes if change.is_destructive]

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.uploads or self.stale_files or self.permissions or self.has_unrecorded_ids)


def plan_files(bundle: Bundle, state: PublishState, deployed: DeployedResources) -> PublishPlan:
    digests = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in bundle.definition.files().items()}
    uploads = {name: digest for name, digest in digests.items() if state.files.get(name) != digest}
    return PublishPlan(
        bundle, state, deployed, uploads=uploads, stale_files=sorted(state.files.keys() - digests.keys())
    )


def plan_changes(bundle: Bundle, state: PublishState, deployed: DeployedResources) -> PublishPlan:
    plan = plan_files(bundle, state, deployed)
    places = {table: body["name"] for body in bundle.resources.values() for table in tables_of(body)}
    ids: dict[str, str] = {}
    for address, body in bundle.resources.items():
        desired = with_ids(body, ids)
        if (live := deployed.ours.get(address)) is None:
            detail = counted(len(objects_of(body)), "table") if objects_of(body) else ""
            plan.changes.append(ResourceChange("create", address, body["name"], body=desired, detail=detail))
            continue
        change = _change(address, live, desired, state, places)
        if change:
            plan.changes.append(change)
        else:
            plan.unchanged.append(address)
        if change is None or change.action == "update":
            ids[address] = live.id
    for address in sorted(deployed.ours.keys() - bundle.resources.keys()):
        live = deployed.ours[address]
        at_risk = {table: _risk_reason(table, places, "its pipeline is deleted") for table in tables_of(live.body)}
        plan.changes.append(ResourceChange("delete", address, live.name, live, {}, "no longer in the bundle", at_risk))
    plan.has_unrecorded_ids = state.ids != {address: live.id for address, live in deployed.ours.items()}
    _plan_duplicates(plan)
    plan.warnings += _warnings(plan)
    return plan


def plan_permissions(plan: PublishPlan, workspace: Workspace) -> None:
    recreated = {change.address for change in plan.changes if change.action == "recreate"}
    ids: dict[str, str | None] = {address: live.id for address, live in plan.deployed.ours.items()}
    for address, wanted in plan.bundle.grants.items():
        if wanted or plan.state.granted.get(address):
            id_ = workspace.folder_id(plan.bundle.root) if address == permissions.ROOT_FOLDER else ids.get(address)
            live = workspace.grants(address.partition(".")[0], id_) if id_ and address not in recreated else {}
            new = permissions.updated(live, wanted, plan.state.granted.get(address, ()))
            if changes := ", ".join(permissions.differences(live, new)):
                plan.permissions[address] = changes


def tables_of(body: Document) -> dict[str, Document]:
    return {destination_of(ingested).lower(): next(iter(ingested.values())) for ingested in objects_of(body)}


def _change(
    address: str, live: RemoteResource, desired: Document, state: PublishState, places: Mapping[str, str]
) -> ResourceChange | None:
    remote = sendable(live.body)
    was_given = any(setting.startswith("run_as.") for setting in state.managed.get(address, ()))
    if live.runs_as and "run_as" not in remote and (was_given or "run_as" in desired):
        remote["run_as"] = {next(iter(desired.get("run_as", ())), "user_name"): live.runs_as}
    body = merged(remote, desired, {*ALWAYS_MANAGED, *state.managed.get(address, ()), *settings_in(desired)})
    if not (changed := list(differences(remote, body))):
        return None
    before, after = tables_of(remote), tables_of(body)
    at_risk = {table: _risk_reason(table, places, "it leaves its pipeline") for table in before if table not in after}
    if fixed := [setting for setting in changed if setting in IMMUTABLE]:
        at_risk = dict.fromkeys(before, "its pipeline is recreated") | at_risk
        return ResourceChange("recreate", address, desired["name"], live, desired, f"{listing(fixed)} changes", at_risk)
    for table in after.keys() & before.keys():
        settings = (path.rpartition(".")[2] for path in differences(before[table], after[table]))
        if rebuilding := [setting for setting in settings if setting in _REBUILDS_A_TABLE]:
            at_risk[table] = f"its {listing(rebuilding)} changes"
    if live.kind == "pipelines" and {"catalog", "schema"} & set(changed):
        at_risk = dict.fromkeys(before or [live.name], "its pipeline's catalog or schema changes") | at_risk
    counts = {"added": len(after.keys() - before.keys()), "removed": len(before.keys() - after.keys())}
    counts["changed"] = sum(before[table] != after[table] for table in after.keys() & before.keys())
    details = [f"{counted(count, 'table')} {how}" for how, count in counts.items() if count]
    details += dict.fromkeys(path.partition(".")[0] for path in changed if path != "ingestion_definition.objects")
    return ResourceChange(
        "update", address, desired["name"], live, body, ", ".join(details), dict(sorted(at_risk.items()))
    )


def _risk_reason(table: str, places: Mapping[str, str], otherwise: str) -> str:
    return f"it moves to {places[table]}" if table in places else otherwise


def _plan_duplicates(plan: PublishPlan) -> None:
    """Deletes the exact copy of a job that a retried create left. Any other duplicate is someone's clone, and stays."""
    for address, duplicate in plan.deployed.duplicates:
        kept = plan.deployed.ours[address]
        was_being_created = bool(plan.state.files) and plan.state.ids.get(address) != kept.id
        if duplicate.kind == "jobs" and duplicate.body == kept.body and was_being_created:
            plan.changes.append(
                ResourceChange("deduplicate", address, duplicate.name, duplicate, detail="created twice by a retry")
            )
        else:
            plan.warnings.append(f"{duplicate.name} ({duplicate.id}) carries the tags of {address}, and is left alone.")


def _warnings(plan: PublishPlan) -> Iterator[str]:
    updates = [(change, change.live.body) for change in plan.changes if change.live and change.action == "update"]
    if gateways := [change.name for change, _ in updates if "gateway_definition" in change.body]:
        yield f"Updating a gateway can restart a snapshot that it is taking: {listing(gateways)}."
    resources = plan.bundle.resources.values()
    if idle := [body["name"] for body in resources if "gateway_definition" in body and not body.get("continuous")]:
        yield (
            f"A gateway runs only if it is continuous, so these will read nothing: {listing(idle)}."
            + " Development mode switches that off; a target with `mode: production` keeps it."
            * bool(plan.bundle.developer)
        )
    widened = [
        table
        for change, remote in updates
        for before in [tables_of(remote)]
        for table, spec in tables_of(change.body).items()
        if table in before and any(path.endswith("clude_columns") for path in differences(before[table], spec))
    ]
    if widened:
        yield f"Newly included columns stay empty for old rows until a full refresh of {listing(widened)}."


@dataclass
class DeployedResources:
    ours: dict[str, RemoteResource] = field(default_factory=dict)
    """By address."""
    duplicates: list[tuple[str, RemoteResource]] = field(default_factory=list)
    """Extra resources with the same ownership tags as one of ours, each with that one's address."""
    other_pipelines: list[RemoteResource] = field(default_factory=list)


def find_deployed(
    workspace: Workspace, bundle: Bundle, state: PublishState, other_pipelines: Sequence[RemoteResource] = ()
) -> DeployedResources:
    """Finds resources by the state's ids and by tags, never by name. `other_pipelines` are not fetched again."""
    addresses = {(address.partition(".")[0], id_): address for address, id_ in state.ids.items()}

    def address_of(live: RemoteResource) -> str | None:
        key = bundle.owned_key(live.body)
        return addresses.get((live.kind, live.id)) or (f"{live.kind}.{key}" if key else None)

    def rank(live: RemoteResource) -> tuple[bool, bool]:
        expected = bundle.resources.get(address_of(live) or "", {}).get("name")
        return (live.kind, live.id) not in addresses, live.name != expected

    pipelines = workspace.pipelines(leaving_out={live.id for live in other_pipelines})
    jobs = workspace.get_all("jobs", [header.id for header in workspace.job_headers() if address_of(header)])
    # Listings omit what this user may not see. Fetching by id keeps those from being created again.
    for kind, listed in (("pipelines", pipelines), ("jobs", jobs)):
        recorded = {id_ for of_kind, id_ in addresses if of_kind == kind}
        listed += workspace.get_all(kind, recorded - {live.id for live in listed})
    found = DeployedResources(other_pipelines=list(other_pipelines))
    for live in sorted([*pipelines, *jobs], key=rank):
        if (address := address_of(live)) is None:
            found.other_pipelines.append(live)
        elif found.ours.setdefault(address, live) is not live:
            found.duplicates.append((address, live))
    return found
