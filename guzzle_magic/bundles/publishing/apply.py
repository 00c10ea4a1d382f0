"""Carries out a plan. The state is saved after every change, so that a rerun resumes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from guzzle_magic.bundles.publishing.permissions import ROOT_FOLDER, updated
from guzzle_magic.bundles.publishing.plan import PublishPlan, ResourceChange
from guzzle_magic.bundles.publishing.references import with_ids
from guzzle_magic.bundles.publishing.settings_merge import settings_in
from guzzle_magic.bundles.publishing.workspace import RemoteResource, Workspace
from guzzle_magic.bundles.resources import Document


@dataclass
class PlanExecutor:
    plan: PublishPlan
    workspace: Workspace
    drop_tables: bool
    before_step: Callable[[str], None]
    """Called with a description of each step. It may raise to stop the publish."""

    def upload_files(self) -> None:
        plan, files = self.plan, self.plan.bundle.definition.files()
        for name, digest in plan.uploads.items():
            self.before_step(f"upload {name}")
            self.workspace.write(f"{plan.bundle.root}/files/{name}", files[name].read_bytes())
            plan.state.files[name] = digest

    def remove_stale_files(self) -> None:
        for name in self.plan.stale_files:
            self.workspace.remove(f"{self.plan.bundle.root}/files/{name.removesuffix('.ipynb')}")
            del self.plan.state.files[name]

    def change_resources(self) -> None:
        plan, state = self.plan, self.plan.state
        self._delete(change for change in plan.changes if change.action == "deduplicate")
        state.ids |= {address: live.id for address, live in plan.deployed.ours.items()}
        self.save()
        # Pipeline names are unique, so whatever holds a name that is needed has to go first.
        needed = {(change.address.partition(".")[0], change.name) for change in plan.changes if change.body}
        deletions = [change for change in plan.changes if change.action in ("recreate", "delete")]
        early = [c for c in deletions if c.action == "recreate" or (c.live and (c.live.kind, c.name) in needed)]
        self._delete(early)
        for change in _removals_first([change for change in plan.changes if change.body]):
            self._send(change)
        self._delete(change for change in deletions if change not in early)
        # Deleted pipelines' ids are dropped last: until here, they prove that the tables left behind are ours.
        state.ids = {address: state.ids[address] for address in plan.bundle.resources}
        state.managed = {address: sorted(settings_in(body)) for address, body in plan.bundle.resources.items()}

    def grant_permissions(self) -> None:
        bundle, state = self.plan.bundle, self.plan.state
        for address in self.plan.permissions:
            self.before_step(f"set the permissions of {address}")
            kind, wanted = address.partition(".")[0], bundle.grants[address]
            id_ = str(self.workspace.folder_id(bundle.root)) if address == ROOT_FOLDER else state.ids[address]
            live = self.workspace.grants(kind, id_)
            self.workspace.set_grants(kind, id_, updated(live, wanted, state.granted.get(address, ())))
        state.granted = {address: sorted(grants) for address, grants in bundle.grants.items() if grants}

    def save(self) -> None:
        self.plan.state.save(self.workspace, self.plan.bundle)

    def _send(self, change: ResourceChange) -> None:
        self.before_step(f"{change.action} {change.name}")
        state = self.plan.state
        body = with_ids(change.body, state.ids)
        if change.live and change.action == "update":
            self.workspace.update(change.live, body)
        else:
            state.ids[change.address] = self._create(change.address, body)
        state.managed[change.address] = sorted(settings_in(self.plan.bundle.resources[change.address]))
        self.save()

    def _create(self, address: str, body: Document) -> str:
        """Creates a resource once.

        The API is not idempotent: a failed call may have worked, and a retry may duplicate.
        """
        kind = address.partition(".")[0]
        try:
            created = self.workspace.create(kind, body)
        except OSError:
            if not (found := self._tagged(address, body["name"])):
                raise
            created = found[0].id
        clones = {duplicate.id for _, duplicate in self.plan.deployed.duplicates}
        for copy in self._tagged(address, body["name"]) if kind == "jobs" else ():
            if copy.id != created and copy.id not in clones:
                self.workspace.delete(copy)
        return created

    def _tagged(self, address: str, name: str) -> list[RemoteResource]:
        kind, _, key = address.partition(".")
        named = self.workspace.job_headers(named=name) if kind == "jobs" else self.workspace.pipelines(named=name)
        return [live for live in named if self.plan.bundle.owned_key(live.body) == key]

    def _delete(self, changes: Iterable[ResourceChange]) -> None:
        """Jobs, then ingestion pipelines, then gateways."""
        resources = [change.live for change in changes if change.live]
        for live in sorted(resources, key=lambda live: (live.kind != "jobs", "gateway_definition" in live.body)):
            self.before_step(f"delete {live.name}")
            state = self.plan.state
            if live.kind == "pipelines" and not self.drop_tables and live.id not in state.deleted_pipelines:
                state.deleted_pipelines.append(live.id)
                self.save()
            self.workspace.delete(live, drop_tables=self.drop_tables)


def _removals_first(changes: list[ResourceChange]) -> list[ResourceChange]:
    """Puts updates that remove tables first, so that a table leaves one pipeline before it joins another."""
    return sorted(changes, key=lambda change: not (change.action == "update" and change.at_risk))
