"""Runs a build: one recorded run, with a run inside it for each job that is out of date."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from guzzle_magic.display.consent import Consent
from guzzle_magic.errors import GuzzleError, Stopped, listing
from guzzle_magic.events import Progress
from guzzle_magic.orchestration.build.definitions import Resource
from guzzle_magic.orchestration.build.project import Project
from guzzle_magic.orchestration.build.records import (
    BuildRecord,
    Observation,
    deferred_address,
    is_local,
    location_of,
    observe_quickly,
)
from guzzle_magic.orchestration.build.results import UNBUILT, UNCHANGED_THERE, Action, BuildResult, Decision, summary
from guzzle_magic.orchestration.dispatcher import Dispatcher
from guzzle_magic.orchestration.results import warnings_of, with_totals
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.runtime.cancellation import ActiveRun
from guzzle_magic.runtime.execution_context import ExecutionContext, supervised
from guzzle_magic.runtime.results import RunResult
from guzzle_magic.runtime.session import Session

PARALLEL = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True)
class BuildRequest:
    selectors: Sequence[str] = ()
    is_dry_run: bool = False
    is_full_refresh: bool = False
    parallel: int = PARALLEL

    @property
    def name(self) -> str:
        return " ".join(["build", *self.selectors])


def build(session: Session, request: BuildRequest, arguments: Mapping[str, str], consent: Consent) -> BuildResult:
    def run(execution: ExecutionContext) -> BuildResult:
        def wait() -> None:
            if session.stop.is_set():
                raise Stopped("The build was stopped.")
            execution.listener(Progress(0, request.name, "waiting for another build"))

        project = Project(execution.scope())
        # Two builds at once would both find an append out of date, and both make it.
        lock = f"build {project.scope.environment_name}"
        with nullcontext() if request.is_dry_run else execution.repository.lock(lock, wait):
            builder = Builder(execution, project, request)
            if request.is_full_refresh:
                from guzzle_magic.orchestration.build.full_refresh import losses

                proposal = losses(execution, project, builder.names, session.stop)
                if proposal and not request.is_dry_run:
                    consent.require(proposal)
                elif proposal:
                    return replace(builder.run(), artifacts=proposal.details)
            return builder.run()

    return supervised(session, arguments, run, is_preview=request.is_dry_run)


class Builder:
    def __init__(self, execution: ExecutionContext, project: Project, request: BuildRequest) -> None:
        self._execution, self._project, self._request = execution, project, request
        self.names = project.select(request.selectors)
        self._edges = project.edges(self.names)
        project.refuse_conflicts(set(self.names), self._edges)
        self._upstream: dict[str, list[str]] = defaultdict(list)
        for edge in self._edges:
            self._upstream[edge.target].append(edge.source)
        self._decisions: dict[str, Decision] = {}
        self._results: dict[str, RunResult] = {}

    def run(self) -> BuildResult:
        execution, scope = self._execution, self._project.scope
        with execution.running(execution.new_run(self._request.name, "build", scope), scope) as active:
            order = list(TopologicalSorter({name: self._upstream[name] for name in self.names}).static_order())
            self._settle_unchanged(order)
            done = list(self._decisions)
            dispatcher = Dispatcher(order, self._edges, done, halts=False)
            inside = execution.inside(active.run)
            parallel = self._request.parallel
            dispatcher.run(lambda name: self._step(inside, name, active), parallel, active, execution.listener)
            skipped = [
                self._never_started(inside, name, dispatcher.why_not_started(name))
                for name in order
                if name not in self._decisions
            ]
            decisions = {name: self._decisions[name] for name in order}
            ran = [self._results[name].run for name in order if name in self._results]
            unread = self._project.unread(self._request.selectors)
            notes = [summary(decisions, is_plan=execution.is_preview), *warnings_of(ran)]
            notes += [f"Left out, since `validate` finds mistakes in them: {listing(unread)}."] * bool(unread)
            statuses = {run.status for run in ran} | ({Status.WARNING} if unread else set())
            status = _status(statuses, is_cut_short=active.stop.is_set() and bool(skipped))
            run = replace(with_totals(active.run, ran), status=status, message=" ".join(notes))
            run = execution.finish(run, None, skipped)
        is_misconfigured = any(result.is_misconfigured for result in self._results.values())
        return BuildResult(run, (), execution.is_preview, is_misconfigured, [*ran, *skipped], decisions=decisions)

    def _settle_unchanged(self, order: Sequence[str]) -> None:
        """Decides, without a thread or an engine, the jobs that are up to date and have only such jobs before them."""
        observed: dict[Resource, Observation | None] = {}
        for name in order:
            if all(source in self._decisions for source in self._upstream[name]):
                decision = self._quick_decision(name, observed)
                if decision and decision.action is Action.UP_TO_DATE:
                    self._decisions[name] = decision

    def _quick_decision(self, name: str, observed: dict[Resource, Observation | None]) -> Decision | None:
        """None if it takes an engine to tell. `observed` spares looking at a table twice."""
        job, scope = self._project.jobs[name], self._project.scope

        def observe(resource: Resource) -> Observation | None:
            if resource not in observed:
                observed[resource] = observe_quickly(scope.datastore(resource.endpoint), resource)
            return observed[resource]

        if self._request.is_full_refresh:
            return Decision(Action.RUN, "A full refresh was asked for.")
        if job.always_runs or job.target is None:
            return Decision(Action.RUN, job.always_runs)
        location = location_of(scope.datastore(job.target.endpoint), job.target.name)
        if location is None or not is_local(location):
            return None
        address, reason = self._project.address(job.target), "Nothing has changed."
        if location.is_vacant:
            if not location.deferred:
                return Decision(Action.RUN, UNBUILT)
            address, reason = deferred_address(scope, job), UNCHANGED_THERE.format(scope.environment.defer)
        record = BuildRecord.of(self._execution.repository.latest_load(scope.home.state_name(name), address))
        if record and record.descriptions != job.descriptions and not location.is_vacant:
            return None
        if record and record.matches(job, {one.key: observe(one) for one in job.inputs}, observe(job.target)):
            return Decision(Action.UP_TO_DATE, reason, bool(record.first_definition))
        return None

    def _step(self, execution: ExecutionContext, name: str, active: ActiveRun) -> Status:
        from guzzle_magic.orchestration.build.steps import BuildStep, failed_run

        decision = Decision(Action.FAILED, "Whether it is up to date could not be told.")
        try:
            step = BuildStep(execution, self._project, name, active.stop)
            decision = self._quick_decision(name, {}) or step.decide()
            if execution.is_preview or decision.action is Action.UP_TO_DATE:
                self._decisions[name] = self._planned(name, decision) if execution.is_preview else decision
                return Status.SUCCESS
            result, decision = step.run(decision, starts_afresh=self._request.is_full_refresh)
        except GuzzleError as error:
            result = failed_run(execution, self._project, name, error)
        self._results[name] = result
        self._decisions[name] = replace(decision, action=Action.FAILED) if result.run.status.is_failure else decision
        return result.run.status

    def _planned(self, name: str, decision: Decision) -> Decision:
        """A plan cannot know what the jobs before this one will write."""
        pending = [source for source in self._upstream[name] if self._decisions[source].action is not Action.UP_TO_DATE]
        if decision.action is Action.UP_TO_DATE and pending:
            return replace(decision, action=Action.MAYBE, reason=f"If {listing(pending)} changes what it reads.")
        return decision

    def _never_started(self, execution: ExecutionContext, name: str, reason: str) -> Run:
        self._decisions[name] = Decision(Action.NOT_STARTED, reason)
        module, scope = self._project.jobs[name].module, self._project.scope
        return execution.new_run(name, module, scope, status=Status.NOT_STARTED, message=reason)


def _status(statuses: set[Status], *, is_cut_short: bool) -> Status:
    if is_cut_short or Status.ABORTED in statuses:
        return Status.ABORTED
    return next((status for status in (Status.FAILED, Status.WARNING) if status in statuses), Status.SUCCESS)
