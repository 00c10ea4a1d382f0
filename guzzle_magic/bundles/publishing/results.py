"""What `bundle plan`, `bundle publish` and `bundle adopt` show."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from guzzle_magic.bundles.publishing.plan import PublishPlan, ResourceChange
from guzzle_magic.bundles.publishing.references import Bundle
from guzzle_magic.bundles.publishing.workspace import RemoteResource
from guzzle_magic.bundles.resources import Document
from guzzle_magic.display.blocks import Block, Code, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.consent import Proposal
from guzzle_magic.display.results import Result
from guzzle_magic.errors import counted, listing
from guzzle_magic.next_steps import NextStep

_DONE = {
    "create": "created",
    "update": "updated",
    "recreate": "recreated",
    "delete": "deleted",
    "deduplicate": "deduplicated",
}


@dataclass(frozen=True, repr=False)
class PublishResult(Result):
    plans: Sequence[PublishPlan]
    outcome: Literal["planned", "published", "refused"]
    drop_tables: bool = False

    @property
    def changes(self) -> list[dict[str, Any]]:
        return [_record(plan, change) for plan in self.plans for change in plan.changes]

    @property
    def destructive(self) -> list[dict[str, Any]]:
        """The changes that need consent."""
        return [_record(plan, change) for plan in self.plans for change in plan.destructive]

    @cached_property
    def to_publish(self) -> Proposal:
        """The same for `bundle plan` and `bundle publish`, so that one's fingerprint confirms the other."""
        at_risk = sum(len(change.at_risk) for plan in self.plans for change in plan.changes)
        risk = f", with {counted(at_risk, 'table')} at risk" if at_risk else ""
        question = f"Publish {counted(len(self.changes), 'change')} to {counted(len(self.plans), 'bundle')}{risk}?"
        facts = [
            (plan.bundle.definition.workspace["host"], plan.bundle.root, plan.bundle.resources, plan.uploads)
            for plan in self.plans
        ]
        return Proposal(
            question,
            list(self.blocks()),
            [facts, self.changes, [plan.permissions for plan in self.plans], self.drop_tables],
        )

    @property
    def proposal(self) -> Proposal | None:
        return self.to_publish if self.outcome == "refused" else None

    @property
    def failure(self) -> str | None:
        if self.outcome != "refused":
            return None
        changes = [change for plan in self.plans for change in plan.destructive]
        lines = (
            f"  {change.action} {_noun(change)} {change.name}"
            + (f": {listing(change.at_risk, most=20)}" if change.at_risk else "")
            for change in changes
        )
        return "\n".join(["Nothing was published, because this needs consent:", *lines, self.to_publish.advice])

    @property
    def exit_status(self) -> int:
        return 2 if self.failure else 0

    def to_json(self) -> Any:
        bundles = [
            {
                "bundle": plan.bundle.definition.name,
                "target": plan.bundle.definition.target,
                "root": plan.bundle.root,
                "uploads": list(plan.uploads),
                "unchanged": len(plan.unchanged),
                "permissions": plan.permissions,
                "ids": plan.state.ids,
            }
            for plan in self.plans
        ]
        return {
            "status": "FAILED" if self.failure else "SUCCESS",
            "message": self.failure or "",
            "fingerprint": None if self.outcome == "published" else self.to_publish.fingerprint,
            "bundles": bundles,
            "changes": self.changes,
            "destructive": self.destructive,
            "warnings": [warning for plan in self.plans for warning in plan.warnings],
        }

    def blocks(self) -> Iterable[Block]:
        for plan in self.plans:
            yield from self._blocks_of(plan)
        if self.next_steps:
            yield Paragraph("\nA deleted pipeline's tables are kept.")

    @property
    def next_steps(self) -> Sequence[NextStep]:
        deletes_tables = any(c.at_risk and c.action != "update" for plan in self.plans for c in plan.changes)
        keeps_tables = deletes_tables and not self.drop_tables and self.outcome != "published"
        return [NextStep.adding("Plan to drop those tables", "--drop-tables")] * keeps_tables

    def _blocks_and_advice(self) -> Iterable[Block]:
        yield from super()._blocks_and_advice()
        if self.outcome == "planned" and self.changes:
            yield Paragraph(
                f"\n`bundle publish` with confirm={self.to_publish.fingerprint} carries out just this plan."
            )

    def _blocks_of(self, plan: PublishPlan) -> Iterable[Block]:
        definition, is_done = plan.bundle.definition, self.outcome == "published"
        needs_care = plan.warnings or (plan.destructive and not is_done)
        status = "WARNING" if needs_care else "SUCCESS" if is_done else "PLAN"
        yield Heading(
            f"{definition.name} to {definition.target}", status, f"{definition.workspace['host']}, {plan.bundle.root}"
        )
        actions = Counter(_DONE[change.action] if is_done else change.action for change in plan.changes)
        files = {"files uploaded" if is_done else "files to upload": len(plan.uploads)}
        stale = {"stale files": len(plan.stale_files)} if plan.stale_files else {}
        yield Facts({**actions, "unchanged": len(plan.unchanged), **files, **stale})
        yield from (Paragraph(f"Warning: {warning}") for warning in plan.warnings)
        if plan.changes:
            ordered = sorted(plan.changes, key=lambda change: not change.is_destructive)
            yield Grid(
                ("action", "resource", "name", "detail"), [(c.action, _noun(c), c.name, c.detail) for c in ordered]
            )
        if plan.permissions:
            names = {address: body["name"] for address, body in plan.bundle.resources.items()}
            rows = [(names.get(address, plan.bundle.root), change) for address, change in plan.permissions.items()]
            yield Grid(("on", "permissions"), rows)
        at_risk = [(table, why, self._data(c)) for c in plan.changes for table, why in c.at_risk.items()]
        if at_risk:
            yield Grid(("table", "because", "its data"), at_risk, f"{counted(len(at_risk), 'table')} at risk")

    def _data(self, change: ResourceChange) -> str:
        if change.action == "update":
            return "may be dropped or rebuilt by Databricks"
        return "is dropped" if self.drop_tables else "is kept, and blocks any new pipeline from writing there"


def _noun(change: ResourceChange) -> str:
    return _noun_of(change.address, change.body or (change.live.body if change.live else {}))


def _noun_of(address: str, body: Document) -> str:
    return "job" if address.startswith("jobs.") else "gateway" if "gateway_definition" in body else "pipeline"


def _record(plan: PublishPlan, change: ResourceChange) -> dict[str, Any]:
    return {
        "bundle": plan.bundle.definition.name,
        "action": change.action,
        "resource": _noun(change),
        "key": change.address.partition(".")[2],
        "name": change.name,
        "detail": change.detail,
        "tables_at_risk": dict(change.at_risk),
    }


@dataclass(frozen=True, repr=False)
class Handover(Result):
    """Resources that move between the Databricks CLI and guzzle, with the CLI commands that complete the move."""

    bundles: Sequence[tuple[Bundle, Mapping[str, RemoteResource]]]
    verb: Literal["unbind", "bind"]

    def _commands(self, bundle: Bundle, resources: Mapping[str, RemoteResource]) -> list[str]:
        return [
            shlex.join(
                ["databricks", "bundle", "deployment", self.verb, address.partition(".")[2]]
                + [live.id] * (self.verb == "bind")
                + ["-t", bundle.definition.target]
            )
            for address, live in resources.items()
        ]

    def to_json(self) -> Any:
        return [
            {
                "bundle": bundle.definition.name,
                "ids": {address: live.id for address, live in resources.items()},
                "commands": self._commands(bundle, resources),
            }
            for bundle, resources in self.bundles
        ]

    def blocks(self) -> Iterable[Block]:
        for bundle, resources in self.bundles:
            definition, is_adoption = bundle.definition, self.verb == "unbind"
            detail = f"{counted(len(resources), 'resource')} {'adopted' if is_adoption else 'to hand over'}"
            yield Heading(f"{definition.name} at {definition.target}", "SUCCESS", detail)
            rows = [(_noun_of(address, live.body), live.name, live.id) for address, live in resources.items()]
            yield Grid(("resource", "name", "id"), rows)
            risk = "change or destroy them" if is_adoption else "make duplicates"
            yield Paragraph(f"\nRun these in {definition.folder}, or the Databricks CLI's next deployment will {risk}:")
            yield Code("\n".join(self._commands(bundle, resources)))
