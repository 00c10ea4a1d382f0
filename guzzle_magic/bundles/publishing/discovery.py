"""Finds which of a workspace's pipelines and jobs belong to a deployment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from guzzle_magic.bundles.publishing.references import Bundle
from guzzle_magic.bundles.publishing.state import State
from guzzle_magic.bundles.publishing.workspace import Live, Workspace


@dataclass
class Survey:
    ours: dict[str, Live] = field(default_factory=dict)
    """By address."""
    twins: list[tuple[str, Live]] = field(default_factory=list)
    """Further resources that carry the tags of one of ours."""
    other_pipelines: list[Live] = field(default_factory=list)


def survey(workspace: Workspace, bundle: Bundle, state: State, other_pipelines: Sequence[Live] = ()) -> Survey:
    """Goes by the state's ids and by tags, never by name. `other_pipelines` need not be fetched again."""
    addresses = {(address.partition(".")[0], id_): address for address, id_ in state.ids.items()}

    def address_of(live: Live) -> str | None:
        key = bundle.owned_key(live.body)
        return addresses.get((live.kind, live.id)) or (f"{live.kind}.{key}" if key else None)

    def rank(live: Live) -> tuple[bool, bool]:
        expected = bundle.resources.get(address_of(live) or "", {}).get("name")
        return (live.kind, live.id) not in addresses, live.name != expected

    pipelines = workspace.pipelines(leaving_out={live.id for live in other_pipelines})
    jobs = workspace.get_all("jobs", [header.id for header in workspace.job_headers() if address_of(header)])
    # A list leaves out what this user may not see, and that must not be taken for deleted and made again.
    for kind, listed in (("pipelines", pipelines), ("jobs", jobs)):
        recorded = {id_ for of_kind, id_ in addresses if of_kind == kind}
        listed += workspace.get_all(kind, recorded - {live.id for live in listed})
    found = Survey(other_pipelines=list(other_pipelines))
    for live in sorted([*pipelines, *jobs], key=rank):
        if (address := address_of(live)) is None:
            found.other_pipelines.append(live)
        elif found.ours.setdefault(address, live) is not live:
            found.twins.append((address, live))
    return found
