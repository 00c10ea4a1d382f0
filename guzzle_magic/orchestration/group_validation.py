"""Checks group files and `common.yml` offline: no data is read, and parameters need no values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from guzzle_magic.config.documents import Section, read_document
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.settings import HomeConfig
from guzzle_magic.config.validation import NeedsParameters, problem_at, validate
from guzzle_magic.errors import ConfigErrors, GuzzleError, nearest
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.orchestration.batch_contexts import Stage, common_path, read_batch_config
from guzzle_magic.orchestration.dependencies import Access, derived_edges, refuse_cycles
from guzzle_magic.orchestration.group_file import JobGroup
from guzzle_magic.orchestration.group_plan import GroupStep, explicit_edges, job_documents, with_labels
from guzzle_magic.orchestration.group_selectors import read_group
from guzzle_magic.orchestration.job_validation import FileValidation, validation_of


def validate_groups(home: Home) -> Iterator[FileValidation]:
    def validation(path: Path, check: Callable[[Section, Home], None]) -> FileValidation:
        return validation_of(home.relative(path), lambda: check(home.read(path), home))

    yield from (validation(path, check_group) for path in home.files(Folder.JOB_GROUP).values())
    if common := common_path(home):
        yield validation(common, check_common)


def check_batch_file(path: Path) -> FileValidation | None:
    """Checks a group's file or `common.yml` without its home. Returns None for any other file."""
    try:
        document = read_document(path, str(path))
    except GuzzleError:
        return None
    if "context_stage_mappings" in document:
        return validation_of(str(path), lambda: check_common(document))
    return validation_of(str(path), lambda: check_group(document)) if document.keys() & {"jobs", "parallel"} else None


def check_group(document: Section, home: Home | None = None) -> None:
    """Without a home, the jobs that the group names are not checked."""
    group = read_group(home, document, ReadContext(), {}) if home else validate(JobGroup, document, ReadContext())
    steps = with_labels(
        [GroupStep(job, entry, n, entry.job_parameters, {}) for n, (job, entry) in enumerate(group.entries)]
    )
    edges = explicit_edges(group, steps)
    if home:
        named = [step for step in steps if "{" not in step.job]
        documents = job_documents(document, named, partial(job_document, home))
        if group.auto_dependency:
            edges += derived_edges({step.label: _literal_access(documents[step.job]) for step in named}, edges)
    refuse_cycles(edges, document.place.file)


def check_common(document: Section, home: Home | None = None) -> None:
    config = read_batch_config(document, ReadContext(), home.settings if home else HomeConfig())
    known = home.files(Folder.JOB_GROUP) if home else None
    problems = [
        problem_at(
            document,
            ("context_stage_mappings", context_number, "stages", stage_number, "job_groups", number),
            f"There is no job group '{name}'. {nearest(name, known)}".strip(),
        )
        for context_number, context in enumerate(config.context_stage_mappings)
        for stage_number, stage in enumerate(context.stages)
        for number, name in enumerate(stage.job_groups)
        if known is not None and name not in known and "${" not in name
    ]
    if problems:
        raise ConfigErrors(problems)


def refuse_broken_groups(home: Home, stages: Iterable[Stage]) -> None:
    for name in dict.fromkeys(name for stage in stages for name in stage.job_groups):
        with suppress(NeedsParameters):
            check_group(home.document(Folder.JOB_GROUP, name), home)


def _literal_access(document: Section) -> Access:
    """What the job reads and writes. Empty if its tables depend on parameters, or its file has mistakes."""
    with suppress(GuzzleError):
        job = read_job(document, ReadContext())
        reads, writes = (
            {f"{d.endpoint}:{d.name}".lower(): d.name for d in side} for side in (job.needs(), job.writes())
        )
        if not any("${" in address for address in (*reads, *writes)):
            return Access(reads, writes)
    return Access({}, {})
