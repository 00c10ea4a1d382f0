"""Checks a home's files offline: no data is read, and parameters need no values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from guzzle_magic.config.documents import Section, read_document
from guzzle_magic.config.home import SUFFIXES, Folder, Home
from guzzle_magic.config.imports import with_imports
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.settings import Environment, LogicalEndpoint, MappedEndpoint
from guzzle_magic.config.validation import NeedsParameters, problem_at, problem_texts, validate
from guzzle_magic.display.blocks import Block, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import ConfigErrors, GuzzleError, UsageError, counted
from guzzle_magic.jobs.function_calls import check_function
from guzzle_magic.jobs.job_files import job_document, read_job, review_sql
from guzzle_magic.plugins.registry import DATASTORES, technology_of
from guzzle_magic.runtime.scope import physical_endpoint, read_datastore


@dataclass(frozen=True)
class FileValidation:
    name: str
    problems: Sequence[str] = ()
    engine: str = ""
    reason: str = ""
    questions: Sequence[str] = ()
    """Questions about settings that the job does not need yet, but will."""


@dataclass(frozen=True, repr=False)
class Validation(Result):
    verdicts: Sequence[FileValidation]

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(problem for verdict in self.verdicts for problem in verdict.problems))

    @property
    def failure(self) -> str | None:
        return "\n".join([f"{counted(len(self.problems), 'mistake')}:", *self.problems]) if self.problems else None

    @property
    def exit_status(self) -> int:
        return 2 if self.problems else 0

    def to_json(self) -> dict[str, Any]:
        status = "FAILED" if self.problems else "SUCCESS"
        return {"status": status, "message": self.failure or "", "files": [vars(v) for v in self.verdicts]}

    def blocks(self) -> Iterable[Block]:
        outcome = counted(len(self.problems), "mistake") if self.problems else "no mistakes"
        yield Heading(f"{counted(len(self.verdicts), 'file')} checked, {outcome}", self.to_json()["status"])
        yield from map(Paragraph, self.problems)
        yield from (Paragraph(question) for verdict in self.verdicts for question in verdict.questions)
        if jobs := sorted((v for v in self.verdicts if v.engine), key=lambda verdict: not verdict.reason):
            columns = ["job", "engine", "why"][: 3 if jobs[0].reason else 2]
            yield Grid(columns, [[v.name, v.engine, v.reason][: len(columns)] for v in jobs])


def check_file(path: Path) -> FileValidation:
    """Checks a job, endpoint or environment file without its home."""

    def sibling(name: str) -> Section:
        for candidate in (path.parent / f"{name}{suffix}" for suffix in SUFFIXES):
            if candidate.is_file():
                return read_document(candidate, str(candidate))
        raise UsageError(f"There is no job '{name}' beside this file.")

    def check() -> FileValidation | None:
        document = read_document(path, str(path))
        if "technology" in document and not document.keys() <= LogicalEndpoint.model_fields.keys():
            read_datastore(document, ReadContext())
        elif "technology" in document:
            validate(LogicalEndpoint, document, ReadContext())
        elif document.keys() & Environment.model_fields.keys() - {"version"}:
            validate(Environment, document, ReadContext())
        else:
            return check_job(str(path), with_imports(document, sibling), ReadContext(), lambda _: True)
        return None

    return validation_of(str(path), check)


def check_job(
    name: str, document: Section, reading: ReadContext, speaks_spark_sql: Callable[[str], bool]
) -> FileValidation:
    review = review_sql(job := read_job(document, reading), document, speaks_spark_sql)
    if review.mistakes:
        raise ConfigErrors(review.mistakes)
    questions = [problem_at(document, key, question).text for key, question in job.questions()]
    if review.gaps:
        return FileValidation(
            name, (), "spark", f"It uses {review.gaps[0].construct} ({review.gaps[0].where}).", questions
        )
    return FileValidation(name, (), "embedded", questions=questions)


class HomeCheck:
    def __init__(self, home: Home, environment: str | None) -> None:
        self._home, self._environment = home, environment
        self._speaks: dict[str, bool] = {}
        if environment:
            home.environment(environment)

    def everything(self) -> Iterator[FileValidation]:
        home = self._home
        if (home.root / "conf/guzzle.yml").exists():
            yield validation_of("conf/guzzle.yml", self._check_settings)
        for name, path in home.files(Folder.ENVIRONMENT).items():
            yield validation_of(home.relative(path), partial(home.environment, name))
        checks: dict[Folder, Callable[[Section], object]] = {
            Folder.LOGICAL_ENDPOINT: lambda document: validate(LogicalEndpoint, document, ReadContext()),
            Folder.PHYSICAL_ENDPOINT: lambda document: read_datastore(document, ReadContext()),
        }
        for folder, check in checks.items():
            for path in home.files(folder).values():
                yield validation_of(
                    home.relative(path), partial(lambda check, path: check(home.read(path)), check, path)
                )
        yield from map(self.functions, home.function_files)
        yield from map(self.job, home.files(Folder.JOB))

    def functions(self, path: Path) -> FileValidation:
        home, file = self._home, self._home.relative(path)

        def check_all() -> FileValidation:
            own = (function for function in home.functions.all if function.where.startswith(f"{file}:"))
            verdicts = [validation_of(file, partial(check_function, home.functions, function)) for function in own]
            return FileValidation(file, [problem for verdict in verdicts for problem in verdict.problems])

        return validation_of(file, check_all)

    def _check_settings(self) -> None:
        home = self._home
        document, settings = home.read(home.root / "conf/guzzle.yml"), home.settings
        checks = {"default_environment": home.environment, "default_endpoint": self._physical_endpoint}
        for key, check in checks.items():
            try:
                if name := getattr(settings, key):
                    check(name)
            except GuzzleError as error:
                raise problem_at(document, (key,), str(error)) from error

    def job(self, name: str, document: Section | None = None) -> FileValidation:
        reading = ReadContext(check_endpoint=self._physical_endpoint)
        return validation_of(
            name,
            lambda: check_job(
                name, job_document(self._home, name) if document is None else document, reading, self._speaks_spark_sql
            ),
        )

    @cached_property
    def _mapping(self) -> tuple[str, dict[str, MappedEndpoint]]:
        """The chosen environment's name and endpoints. If none is chosen, those of all environments together."""
        mapping: dict[str, MappedEndpoint] = {}
        names = [self._environment] if self._environment else list(self._home.files(Folder.ENVIRONMENT))
        for name in names:
            with suppress(GuzzleError):  # Reported when the environment's file is checked.
                mapping |= self._home.environment(name)[1].endpoint_mapping
        return "' or '".join(names) or "default", mapping

    def _physical_endpoint(self, name: str) -> str:
        return physical_endpoint(self._home, name, *self._mapping)

    def _speaks_spark_sql(self, endpoint: str) -> bool:
        if endpoint not in self._speaks:
            self._speaks[endpoint] = False
            with suppress(GuzzleError):
                document = self._home.document(Folder.PHYSICAL_ENDPOINT, self._physical_endpoint(endpoint))
                self._speaks[endpoint] = DATASTORES.load(technology_of(document)).speaks_spark_sql
        return self._speaks[endpoint]


def validation_of(name: str, check: Callable[[], object]) -> FileValidation:
    try:
        verdict = check()
    except NeedsParameters:
        return FileValidation(name)
    except GuzzleError as error:
        return FileValidation(name, problem_texts(error))
    return verdict if isinstance(verdict, FileValidation) else FileValidation(name)
