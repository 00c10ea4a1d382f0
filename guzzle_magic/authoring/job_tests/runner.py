"""Runs a home's job tests."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from deltalake import write_deltalake
from deltalake.exceptions import DeltaError

from guzzle_magic.authoring.job_tests.cases import FixtureTable, InputFile, JobTest, JobTestStep, Row, read_tests
from guzzle_magic.authoring.job_tests.fixtures import schema_of, typed_rows
from guzzle_magic.authoring.job_tests.row_comparison import difference
from guzzle_magic.authoring.job_tests.sandbox import Sandbox, scratch_repository
from guzzle_magic.config.documents import Section, locate
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import KeyPath
from guzzle_magic.config.parameters import Layer, job_layer
from guzzle_magic.config.validation import problem_at
from guzzle_magic.display.blocks import Block, Heading, Paragraph
from guzzle_magic.display.rendering import as_text
from guzzle_magic.display.results import Result
from guzzle_magic.engines.embedded.engine import EmbeddedEngine
from guzzle_magic.errors import DataError, GuzzleError, Stopped, UsageError, counted, listing, nearest
from guzzle_magic.events import Listener, Progress, ignore
from guzzle_magic.jobs.base import Dataset, Job
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.orchestration.job_runner import JobRunner
from guzzle_magic.plugins.datastores import Datastore, DeltaCatalog, HasAddresses, HoldsTables, visible_rows
from guzzle_magic.runtime.cancellation import Supervisor, interruptibly
from guzzle_magic.runtime.engine_selection import EMBEDDED
from guzzle_magic.runtime.engine_selection import NAME as COMPUTE
from guzzle_magic.runtime.execution_context import ExecutionContext
from guzzle_magic.runtime.results import RunResult
from guzzle_magic.runtime.session import Session
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.storage.scratch import folder_in_memory

THREADS = 4
"""Most of a test's time is spent in DuckDB and deltalake, which let other threads run."""


@dataclass(frozen=True)
class Case:
    job: str
    name: str
    test: JobTest
    document: Section


def run_tests(session: Session, patterns: Sequence[str], arguments: Mapping[str, str]) -> JobTestResults:
    cases = _chosen(list(_cases(session.home)), patterns)
    supervisor = Supervisor(scratch_repository(), session.stop)
    arguments = {COMPUTE: EMBEDDED, **session.defaults, **arguments}
    execution = ExecutionContext(session.home, scratch_repository(), supervisor, ignore, arguments)

    def outcome(case: Case) -> JobTestResult:
        findings = [] if session.stop.is_set() else _findings(execution, case)
        return JobTestResult(case.job, case.name, str(locate(case.document, ("tests", case.name))), findings)

    def outcomes(listener: Listener) -> list[JobTestResult]:
        done: list[JobTestResult] = []
        with ThreadPoolExecutor(THREADS, "guzzle-test") as pool:
            for each in pool.map(outcome, cases):
                done.append(each)
                listener(Progress(0, "test", f"{len(done)} of {len(cases)}", len(done) / len(cases)))
        if session.stop.is_set():
            raise Stopped("The tests were stopped.")
        return done

    return JobTestResults(interruptibly(session, outcomes, check=supervisor.check))


def _cases(home: Home) -> Iterator[Case]:
    for stem, path in home.files(Folder.JOB_TEST).items():
        document, file = read_tests(home, path)
        yield from (Case(file.job or stem, name, test, document) for name, test in file.tests.items())


def _chosen(cases: list[Case], patterns: Sequence[str]) -> list[Case]:
    def fits(case: Case, pattern: str) -> bool:
        names = (case.job, f"{case.job}/{case.name}", case.document.place.file)
        return any(fnmatchcase(name, pattern) for name in names)

    if not cases:
        raise UsageError("The home has no tests.", cure=f"Add {Folder.JOB_TEST.value}/JOB.yml.")
    for pattern in patterns:
        if not any(fits(case, pattern) for case in cases):
            known = (f"{case.job}/{case.name}" if "/" in pattern else case.job for case in cases)
            raise UsageError(f"There is no test for '{pattern}'.", cure=nearest(pattern, known))
    return [case for case in cases if not patterns or any(fits(case, pattern) for pattern in patterns)]


def _findings(execution: ExecutionContext, case: Case) -> list[Block]:
    """Runs the test's steps, and returns the differences of the first that fails."""
    parameters: dict[str, str] = {}
    with tempfile.TemporaryDirectory(dir=folder_in_memory()) as folder:
        sandbox = Sandbox(execution.home.root, is_served=execution.home.is_served, folder=Path(folder))
        for number, step in enumerate([case.test, *case.test.then]):
            parameters |= step.parameters
            arguments = {**execution.arguments, **{k: v for k, v in parameters.items() if k == "environment"}}
            own = replace(execution, home=sandbox, arguments=arguments, given=(Layer("the test", parameters),))
            key: KeyPath = ("tests", case.name, *(("then", number - 1) if number else ()))
            try:
                findings = _StepRunner(own, case, key).run(step)
            except GuzzleError as error:
                findings = [Paragraph(str(error))]
            if findings:
                return [Paragraph(f"In run {number + 1}:"), *findings] if case.test.then else findings
    return []


class _StepRunner:
    """One run of the job."""

    def __init__(self, execution: ExecutionContext, case: Case, key: KeyPath) -> None:
        self._execution, self._case, self._key = execution, case, key
        self._scope = execution.scope(job_layer(case.job))
        self._zone = ZoneInfo(self._scope.environment.timezone)
        self._document = job_document(execution.home, case.job)
        self._job: Job = read_job(self._document, self._scope.reading)

    def run(self, step: JobTestStep) -> list[Block]:
        with closing(EmbeddedEngine(self._scope.environment.timezone)) as self._engine:
            for name, table in step.given.items():
                with self._errors_at("given", name):
                    self._put_table(name, table)
            for name, file in step.files.items():
                with self._errors_at("files", name):
                    self._put_file(name, file)
            result = JobRunner(self._execution, self._case.job, self._document).run()
            if problem := _unexpected_outcome(step, result):
                return [Paragraph(problem), *result.artifacts]
            return [found for name, rows in step.expect.items() if (found := self._compare(name, rows))]

    def _put_table(self, name: str, table: FixtureTable) -> None:
        datastore, name = self._place(name, [*self._job.needs(), *self._job.writes()])
        path = datastore.require(DeltaCatalog).locate(TableName.parse(name).parts).path
        rows = typed_rows(schema_of(table), table.rows, self._zone)
        try:
            write_deltalake(
                str(path),
                rows,
                partition_by=list(table.partition_columns) or None,
                mode="overwrite",
                schema_mode="overwrite",
            )
        except (DeltaError, ValueError) as error:
            raise DataError(f"The table cannot be made: {error}") from error

    def _put_file(self, name: str, file: InputFile) -> None:
        if not (endpoints := [dataset.endpoint for dataset in self._job.reads() if dataset.kind == "files"]):
            raise DataError("The job reads no files.", cure="Put its tables under `given`.")
        path = Path(
            self._scope.datastore(endpoints[0]).require(HasAddresses).address(self._scope.parameters.substitute(name))
        )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.copy_of:
                shutil.copyfile(self._execution.home.root / Folder.JOB_TEST.value / file.copy_of, path)
            else:
                charset = self._document["source"]["properties"].get("charset", "utf-8")
                path.write_bytes(str(file.text).encode(self._scope.parameters.substitute(charset)))
        except (OSError, UnicodeError) as error:
            raise DataError(f"The file cannot be made: {error}.") from error

    def _compare(self, name: str, expected: Sequence[Row]) -> Block | None:
        with self._errors_at("expect", name):
            datasets = [*self._job.writes(), *self._job.needs()]
            datastore, table = self._place(name, datasets)
            if (target := datastore.require(HoldsTables).table(self._engine, table)).state:
                rows = visible_rows(self._engine, datastore, table, target)
                return difference(self._engine, name, rows, expected, self._zone)
            # A missing table counts as empty, but only if the job names it. Otherwise the name may be a typo.
            if expected or self._dataset(name, datasets) is None:
                raise DataError("There is no such table after the run.", cure=nearest(name, (d.name for d in datasets)))
            return None

    def _place(self, key: str, datasets: Sequence[Dataset]) -> tuple[Datastore, str]:
        """The table's datastore and name. A table that the job does not name gets the endpoint of its first table."""
        endpoint, _, name = self._scope.parameters.substitute(key).rpartition("/")
        tables = [dataset for dataset in datasets if dataset.kind == "table"]
        if not endpoint and not tables:
            raise DataError("The job names no table.", cure=f"Write ENDPOINT/{name}.")
        endpoint = endpoint or (self._dataset(key, tables) or tables[0]).endpoint
        return self._scope.datastore(endpoint), name

    def _dataset(self, key: str, datasets: Iterable[Dataset]) -> Dataset | None:
        name = self._scope.parameters.substitute(key).rpartition("/")[2].lower()
        return next((dataset for dataset in datasets if dataset.name.lower() == name), None)

    @contextmanager
    def _errors_at(self, *key: str) -> Iterator[None]:
        try:
            yield
        except GuzzleError as error:
            raise problem_at(self._case.document, (*self._key, *key), str(error)) from error


def _unexpected_outcome(step: JobTestStep, result: RunResult) -> str | None:
    run = result.run
    if result.is_misconfigured or not (run.status == step.status if step.status else run.status.is_done):
        instead = f", not {step.status}" if step.status not in (None, run.status) else ""
        return f"The run ended as {run.status}{instead}. {run.message}"
    if step.message and step.message not in run.message:
        return f"The run's message lacks '{step.message}'. It is: {run.message or 'empty.'}"
    return None


@dataclass(frozen=True)
class JobTestResult:
    job: str
    test: str
    where: str
    findings: Sequence[Block]
    """Empty if the test passed."""


@dataclass(frozen=True, repr=False)
class JobTestResults(Result):
    outcomes: Sequence[JobTestResult]

    @property
    def failed(self) -> list[JobTestResult]:
        return [outcome for outcome in self.outcomes if outcome.findings]

    @property
    def failure(self) -> str | None:
        names = [f"{outcome.job}/{outcome.test}" for outcome in self.failed]
        return f"{counted(len(names), 'test')} failed: {listing(names)}." if names else None

    def to_json(self) -> dict[str, Any]:
        tests = [
            {"job": each.job, "test": each.test, "passed": not each.findings, "message": as_text(each.findings)}
            for each in self.outcomes
        ]
        totals = {"passed": len(tests) - len(self.failed), "failed": len(self.failed)}
        return {"status": "FAILED" if self.failed else "SUCCESS", **totals, "tests": tests}

    def blocks(self) -> Iterable[Block]:
        for outcome in self.failed:
            yield Heading(f"{outcome.job}/{outcome.test}", "FAILED", outcome.where)
            yield from outcome.findings
        summary = f"{len(self.outcomes) - len(self.failed):,} of {counted(len(self.outcomes), 'test')} passed"
        yield Heading(summary, "FAILED" if self.failed else "SUCCESS")
