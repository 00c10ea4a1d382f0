"""A home's jobs as a graph, and the selectors that choose among them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache

from guzzle_magic.errors import ConfigError, ConfigErrors, GuzzleError, listing
from guzzle_magic.orchestration.build.definition_cache import read_definitions
from guzzle_magic.orchestration.build.definitions import Definition, Resource
from guzzle_magic.orchestration.build.selectors import selected
from guzzle_magic.orchestration.dependencies import Access, Edge, address_in, derived_edges, refuse_cycles
from guzzle_magic.repository.digests import digest
from guzzle_magic.runtime.scope import Scope


class Project:
    """The jobs of one environment."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self._found = scope, read_definitions(scope)
        self.address = cache(self._address)
        jobs = self._found.jobs
        self._access = {
            name: Access(*({self.address(one): one.name for one in side} for side in (job.needs, job.writes)))
            for name, job in jobs.items()
        }
        self.writers: dict[str, list[str]] = defaultdict(list)
        """The jobs that have each table as their target, by its address."""
        for name, job in jobs.items():
            if job.target:
                self.writers[self.address(job.target)].append(name)
        self.jobs = {name: self._through_views(job, {name}) for name, job in jobs.items()}

    def select(self, selectors: Sequence[str]) -> list[str]:
        """In name order. No selector stands for every job."""
        problems = self._found.problems
        if selectors:
            tags = {name: job.tags for name, job in self.jobs.items()} | dict.fromkeys(problems, ())
            names = selected(selectors, tags, lambda: self.edges(self.jobs))
        else:
            names = sorted({*self.jobs, *(problems.keys() - self._found.parents)})
        _raise_all([problems[name] for name in names if name in problems])
        return names

    def unread(self, selectors: Sequence[str]) -> list[str]:
        """The jobs that a selector might have matched, if their files could be read."""
        is_by_name = all(selector in self.jobs for selector in selectors)
        return [] if is_by_name else sorted(self._found.problems.keys() - self._found.parents)

    def edges(self, names: Iterable[str]) -> list[Edge]:
        return derived_edges({name: self._access[name] for name in names}, ())

    def refuse_conflicts(self, names: Collection[str], edges: Sequence[Edge]) -> None:
        refuse_cycles(edges, "build")
        for writers in (writers for writers in self.writers.values() if len(writers) > 1):
            chosen = [name for name in writers if name in names]
            adding = [name for name in chosen if self.jobs[name].accumulates]
            if adding and (replacing := [name for name in chosen if name not in adding]):
                raise ConfigError(
                    f"{listing(replacing)} would replace the rows that {listing(adding)} adds to the same table.",
                    cure="Select one of them, or run them in a job group.",
                )

    def is_view(self, table: Resource) -> bool:
        return self._view_job(table) is not None

    def _view_job(self, table: Resource) -> str | None:
        writers = self.writers.get(self.address(table), ())
        return next((name for name in writers if self._found.jobs[name].effect == "view"), None)

    def _through_views(self, job: Definition, seen: set[str]) -> Definition:
        """A job also reads what its views read. Its own table is no input."""
        own = job.target and self.address(job.target)
        for name in filter(None, map(self._view_job, job.inputs)):
            if name not in seen:
                view = self._through_views(self._found.jobs[name], seen | {name})
                has_names = job.columns is not None and view.columns is not None
                job = replace(
                    job,
                    digest=digest([job.digest, view.digest]) if job.accumulates else job.digest,
                    parameters={**view.parameters, **job.parameters},
                    inputs=[*job.inputs, *view.inputs],
                    columns=[*(job.columns or ()), *(view.columns or ())] if has_names else None,
                    always_runs=job.always_runs or view.always_runs,
                )
        return replace(job, inputs=[one for one in dict.fromkeys(job.inputs) if self.address(one) != own])

    def _address(self, resource: Resource) -> str:
        return address_in(self.scope, resource.endpoint, resource.name, resource.kind)


def _raise_all(errors: Sequence[GuzzleError]) -> None:
    if len(errors) == 1:
        raise errors[0]
    if errors:
        raise ConfigErrors([ConfigError(str(error)) for error in errors])
