"""Answers `overview`: the home's sources, jobs and tables as one graph, with the state of each job."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from guzzle_magic.config.home import Folder
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.display.blocks import Block, Facts, Grid, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.lineage.outline import DatasetFields, JobOutline, read_outlines
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.runtime.results import run_fields
from guzzle_magic.runtime.session import Session

Link = tuple[str, str]


class JobState(StrEnum):
    FAILED = "failed"
    RUNNING = "running"
    OUT_OF_DATE = "out of date"
    UNKNOWN = "unknown"
    FRESH = "fresh"


Verdict = tuple[JobState, str]
"""A state, and the reason for it."""


@dataclass(frozen=True, repr=False)
class Overview(Result):
    """A job and the tables that only it writes are one node. Any other table or set of files is a node of its own."""

    nodes: Sequence[Mapping[str, Any]]
    links: Sequence[Link]
    note: str = ""
    """Why freshness could not be told, if so."""

    def to_json(self) -> dict[str, Any]:
        return {"nodes": list(self.nodes), "links": list(self.links), "note": self.note}

    def blocks(self) -> Iterable[Block]:
        jobs = sorted((node for node in self.nodes if "state" in node), key=lambda j: list(JobState).index(j["state"]))
        if not jobs:
            return [Paragraph(f"No jobs yet in {Folder.JOB.value}.")]
        rows = [[job["label"], job["state"], ", ".join(job["writes"]), job["reason"]] for job in jobs]
        notes = [Paragraph(self.note)] if self.note else []
        return [Facts(Counter(job["state"] for job in jobs)), *notes, Grid(["job", "state", "writes", "why"], rows)]


def read_overview(session: Session, arguments: Mapping[str, str], group: str | None, *, plans: bool) -> Overview:
    given = {**session.defaults, **arguments}
    outlines = read_outlines(session.home, {key: given[key] for key in given.keys() & {"environment"}})
    waits: list[Link] = []
    if group:
        members, waits = _group(session, group, given)
        outlines = [outline for outline in outlines if outline.job in members]
    runs: Mapping[str, Run] = {}
    plan: Mapping[str, Verdict] = {}
    note = ""
    try:
        runs = session.history.latest_job_runs(session.scope(arguments).environment_name)
        if plans and outlines:
            plan = _plan(session, arguments, {outline.job for outline in outlines})
    except Stopped:
        raise
    except GuzzleError as error:
        note = f"What is out of date cannot be told. {error}"
    jobs = [_job_node(outline, runs.get(outline.name), plan.get(outline.job)) for outline in outlines]
    datasets, links = _datasets_and_links(outlines)
    known = {job["id"] for job in jobs}
    return Overview([*jobs, *datasets], list(dict.fromkeys([*links, *(w for w in waits if known >= set(w))])), note)


def _group(session: Session, name: str, arguments: Mapping[str, str]) -> tuple[set[str], list[Link]]:
    """The group's jobs, and the links that its `depends_on` adds."""
    from guzzle_magic.config.model import ReadContext
    from guzzle_magic.orchestration.group_selectors import read_group
    from guzzle_magic.orchestration.offline_home import Inspector

    home = session.home
    with Inspector.open(home, arguments) as inspector:
        reading = ReadContext(home.root, inspector.parameters({}))
        entries = read_group(home, home.document(Folder.JOB_GROUP, name), reading, arguments).entries
    job_of = {entry.id: job for job, entry in entries if entry.id}
    waits = [(_id(job_of.get(on.job, on.job)), _id(job)) for job, entry in entries for on in entry.depends_on]
    return {job for job, _ in entries}, waits


def _plan(session: Session, arguments: Mapping[str, str], names: set[str]) -> dict[str, Verdict]:
    """What `build --dry-run` says of the jobs. Unlike that command, it goes on past those that lack a parameter."""
    from guzzle_magic.display.consent import Consent
    from guzzle_magic.orchestration.build.definition_cache import read_definitions
    from guzzle_magic.orchestration.build.results import Action
    from guzzle_magic.orchestration.build.runner import BuildRequest, build

    found = read_definitions(session.scope(arguments))
    plan = {name: (JobState.UNKNOWN, str(error)) for name, error in found.problems.items()}
    if readable := sorted(names & found.jobs.keys()):
        result = build(session, BuildRequest(readable, is_dry_run=True), arguments, Consent())
        states = {Action.UP_TO_DATE: JobState.FRESH} | dict.fromkeys((Action.RUN, Action.MAYBE), JobState.OUT_OF_DATE)
        failures = {run.name: run.message for run in result.runs}
        for name, decision in result.decisions.items():
            plan[name] = states.get(decision.action, JobState.UNKNOWN), failures.get(name) or decision.explanation
    return plan


def _verdict(outline: JobOutline, run: Run | None, planned: Verdict | None) -> Verdict:
    if run and run.status is Status.RUNNING:
        return JobState.RUNNING, ""
    if outline.mistake:
        return JobState.FAILED, outline.mistake
    # A failed run may have been overtaken, as when the edit that broke the job was taken back.
    if run and run.status.is_failure and not (planned and planned[0] is JobState.FRESH):
        return JobState.FAILED, run.message
    return planned or (JobState.UNKNOWN, "")


def _id(job: str) -> str:
    return f"job {job}"


def _job_node(outline: JobOutline, run: Run | None, planned: Verdict | None) -> dict[str, Any]:
    state, reason = _verdict(outline, run, planned)
    writes = [dataset["title"] for dataset in outline.writes]
    return {
        "id": _id(outline.name),
        "kind": "job",
        "label": outline.name,
        "group": outline.folder,
        "detail": ", ".join(writes) or outline.type or "has mistakes",
        "job": outline.job,
        "type": outline.type,
        "description": outline.description,
        "writes": writes,
        "dataset": next(iter(outline.writes), None),
        "starts": [outline.job],
        "state": str(state),
        "reason": reason,
        "last_run": run and run_fields(run),
    }


def _datasets_and_links(outlines: Sequence[JobOutline]) -> tuple[list[dict[str, Any]], list[Link]]:
    datasets: dict[str, DatasetFields] = {}
    readers: dict[str, list[JobOutline]] = defaultdict(list)
    writers: dict[str, list[JobOutline]] = defaultdict(list)
    for outline in outlines:
        for side, index in ((outline.writes, writers), (outline.reads, readers)):
            for dataset in side:
                datasets.setdefault(dataset["address"], dataset)
                index[dataset["address"]].append(outline)
    nodes: list[dict[str, Any]] = []
    links: list[Link] = []
    for address, dataset in datasets.items():
        if len(writers[address]) == 1:
            origin = _id(writers[address][0].name)
        else:
            origin, endpoint = f"data {address}", dataset["endpoint"]
            group = f"Shared tables in {endpoint}" if writers[address] else f"Sources in {endpoint}"
            label = REFERENCE.sub("*", dataset["name"].replace("}*", "}"))
            box = {"id": origin, "kind": dataset["kind"], "label": label, "detail": endpoint, "group": group}
            nodes.append(box | {"dataset": dataset, "starts": list({job.job: 0 for job in readers[address]})})
            links += ((_id(job.name), origin) for job in writers[address])
        links += ((origin, _id(job.name)) for job in readers[address] if job not in writers[address])
    return nodes, links
