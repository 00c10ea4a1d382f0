"""Replaces the selectors in a group's list by the jobs that they match."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.jobs.base import Dataset
from guzzle_magic.orchestration.build.selectors import is_selector, selected
from guzzle_magic.orchestration.dependencies import Access, derived_edges
from guzzle_magic.orchestration.group_file import GroupEntry, JobGroup
from guzzle_magic.orchestration.offline_home import Inspector
from guzzle_magic.plugins.datastores import HasAddresses


def read_group(home: Home, document: Section, reading: ReadContext, arguments: Mapping[str, str]) -> JobGroup:
    """A group that has a selector orders its jobs by their tables, and lists each job of a selector only once."""
    group = validate(JobGroup, document, reading)
    is_listed = {job: not is_selector(job) or bool(home.path_of(Folder.JOB, job)) for job, _ in group.entries}
    if all(is_listed.values()):
        return group
    with Inspector.open(home, arguments) as inspector:
        tags, access = _read_jobs(inspector)
    matches: dict[str, list[str]] = {}
    entries: list[tuple[str, GroupEntry]] = []
    for number, (job, entry) in enumerate(group.entries):
        if is_listed[job]:
            entries.append((job, entry))
            continue
        try:
            matches[entry.id or job] = names = selected([job], tags, lambda: derived_edges(access, ()))
        except UsageError as error:
            raise problem_at(document, ("jobs", number), str(error)) from error
        taken = {name for name, other in [*group.entries, *entries] if other.job_parameters == entry.job_parameters}
        entries += ((name, entry.model_copy(update={"id": None})) for name in names if name not in taken)

    def with_dependencies(job: str, entry: GroupEntry) -> dict[str, GroupEntry]:
        on = ((one, name) for one in entry.depends_on for name in matches.get(one.job, [one.job]))
        kept = tuple(one.model_copy(update={"job": name}) for one, name in on if name != job or one.job == job)
        return {job: entry.model_copy(update={"depends_on": kept})}

    return group.model_copy(update={"auto_dependency": True, "jobs": tuple(with_dependencies(*e) for e in entries)})


def _read_jobs(inspector: Inspector) -> tuple[dict[str, tuple[str, ...]], dict[str, Access]]:
    """A job that cannot be read is an error, since a selector might have matched it. A parent need not be whole."""

    def address(dataset: Dataset) -> str:
        datastore = inspector.datastore(dataset.endpoint)
        with suppress(GuzzleError):
            if dataset.kind == "table" and isinstance(datastore, HasAddresses):
                return datastore.address(dataset.name)
        return f"{dataset.endpoint}:{dataset.name}"

    home, tags, access = inspector.home, {}, {}
    for name in home.files(Folder.JOB):
        try:
            job, _ = inspector.job_with_any_operation(name, {})
        except GuzzleError:
            if name in _parents(home):
                continue
            raise
        tags[name] = job.job.tags
        access[name] = Access(*({address(one): one.name for one in side} for side in (job.needs(), job.writes())))
    return tags, access


def _parents(home: Home) -> set[str]:
    imports = (home.read(path).get("import") for path in home.files(Folder.JOB).values())
    return {str(one.get("parent") if isinstance(one, dict) else one) for one in imports if one}
