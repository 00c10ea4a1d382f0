"""Finds which of a workspace's pipelines and jobs belong to a deployment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from guzzle_magic.bundles.publishing.references import Bundle
from guzzle_magic.bundles.publishing.state import PublishState
from guzzle_magic.bundles.publishing.workspace import RemoteResource, Workspace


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
