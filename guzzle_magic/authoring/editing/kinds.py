"""The kinds of file in a home: where each lives, its model, and how it is checked."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal

from guzzle_magic.config.code_files import CODE_SUFFIXES
from guzzle_magic.config.documents import Section, parse_document
from guzzle_magic.config.home import JOB_SUFFIXES, SUFFIXES, Folder, Home, is_plain_name
from guzzle_magic.config.model import Model, ReadContext
from guzzle_magic.config.validation import NeedsParameters, problem_texts, validate
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.orchestration.batch_contexts import COMMON_FILE, common_path
from guzzle_magic.plugins.registry import DATASTORES, JOB_TYPES, technology_of

KindName = Literal[
    "job",
    "job_group",
    "contexts",
    "endpoint",
    "logical_endpoint",
    "environment",
    "compute",
    "settings",
    "atlas",
    "databricks_jobs",
    "schedule",
    "upload_template",
]
RenamedKind = Literal["job", "job_group", "endpoint", "logical_endpoint", "compute", "schedule"]
"""Batches and uploads are recorded by the name of their environment or template, so those keep their names."""


@dataclass(frozen=True)
class Kind:
    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES

    name: str
    noun: str
    model: str
    """As `module:class`, so that listing names imports none of it."""
    folder: Folder | None = None
    file: str = ""
    """The path, for a kind of which a home has only one file."""
    holds_rows: bool = False
    """Whether the file holds rows of data. Saving would lose its NULLs and quotes, so it is not in `KindName`."""

    @property
    def base_model(self) -> type[Model]:
        return resolve_name(self.model)

    @property
    def patterns(self) -> list[str]:
        """Globs for its files, from the home."""
        return [f"{self.folder.value}/*{suffix}" for suffix in SUFFIXES] if self.folder else [self.file]

    def holds(self, file: str) -> bool:
        """Whether a file, named from the home, is of this kind."""
        return any(map(PurePosixPath(file).match, self.patterns))

    def names(self, home: Home) -> list[str]:
        return list(home.files(self.folder)) if self.folder else [self.file] * self.path(home, "").exists()

    def path(self, home: Home, name: str, *, must_exist: bool = False) -> Path:
        if self.folder is None:
            return home.root / self.file
        if not is_plain_name(name):
            raise UsageError(f"'{name}' cannot be the {self.noun}'s name.", cure="Use a plain file name, without '/'.")
        name = self.plain_name(home, name)
        if must_exist:
            home.require(self.folder, name)
        ending = "-endpoints" if self.folder is Folder.ENVIRONMENT else ""
        return home.path_of(self.folder, name) or home.root / self.folder.value / f"{name}{ending}.yml"

    def plain_name(self, home: Home, name: str) -> str:
        """The name without a file ending that was typed after it."""
        stem, suffix = os.path.splitext(name)
        is_ending = self.folder and suffix.lower() in self.suffixes and not home.path_of(self.folder, name)
        return stem if is_ending else name

    def model_for(self, home: Home, values: dict[str, Any]) -> type[Model]:
        """The model that the values select, such as a job type's. The base model if they select none."""
        return self.base_model

    def problems(self, home: Home, name: str, document: Section) -> Sequence[str]:
        try:
            return self._check(home, name, document)
        except NeedsParameters:
            return []
        except GuzzleError as error:
            return problem_texts(error)

    def review(self, home: Home, name: str, document: Section) -> tuple[Sequence[str], Sequence[str]]:
        """The problems, and questions that do not keep the file from being saved."""
        return self.problems(home, name, document), ()

    def _check(self, home: Home, name: str, document: Section) -> Sequence[str]:
        validate(self.model_for(home, document), document, ReadContext())
        return []


class _Endpoints(Kind):
    def model_for(self, home: Home, values: dict[str, Any]) -> type[Model]:
        with suppress(GuzzleError):
            return DATASTORES.load(technology_of(values))
        return super().model_for(home, values)

    def _check(self, home: Home, name: str, document: Section) -> Sequence[str]:
        from guzzle_magic.runtime.scope import read_datastore

        read_datastore(document, ReadContext())
        return []


class _Jobs(Kind):
    suffixes = JOB_SUFFIXES

    def path(self, home: Home, name: str, *, must_exist: bool = False) -> Path:
        """A name that ends in .sql or .py asks for a job of that language."""
        path = super().path(home, name, must_exist=must_exist)
        suffix = name.removeprefix(path.stem).lower()
        if suffix not in CODE_SUFFIXES or suffix == path.suffix:
            return path
        if path.exists():
            cure = "Delete that file, or choose another name."
            raise UsageError(f"The job {path.stem} is {home.relative(path)}.", cure=cure)
        if name.startswith("_"):
            raise UsageError(f"A {suffix} file whose name starts with _ is no job.", cure="Choose another name.")
        return path.with_suffix(suffix)

    @property
    def patterns(self) -> list[str]:
        return [f"{Folder.JOB.value}/**/*{suffix}" for suffix in SUFFIXES]

    def holds(self, file: str) -> bool:
        return file.startswith(f"{Folder.JOB.value}/") and file.endswith(JOB_SUFFIXES)

    def model_for(self, home: Home, values: dict[str, Any]) -> type[Model]:
        from guzzle_magic.jobs.job_files import completed, job_type_of

        with suppress(GuzzleError):
            header = parse_document(as_yaml({key: values[key] for key in ("job", "import") if key in values}), "")
            return JOB_TYPES.load(job_type_of(header) or job_type_of(completed(home, "", header)))
        return super().model_for(home, values)

    def review(self, home: Home, name: str, document: Section) -> tuple[Sequence[str], Sequence[str]]:
        from guzzle_magic.jobs.job_files import completed
        from guzzle_magic.orchestration.job_validation import HomeCheck, validation_of

        verdict = validation_of(name, lambda: HomeCheck(home, None).job(name, completed(home, name, document)))
        return verdict.problems, verdict.questions

    def _check(self, home: Home, name: str, document: Section) -> Sequence[str]:
        return self.review(home, name, document)[0]


class _Groups(Kind):
    def _check(self, home: Home, name: str, document: Section) -> Sequence[str]:
        from guzzle_magic.orchestration.group_validation import check_group

        check_group(document, home)
        return []


class _Contexts(Kind):
    def path(self, home: Home, name: str, *, must_exist: bool = False) -> Path:
        return common_path(home) or super().path(home, name)

    def _check(self, home: Home, name: str, document: Section) -> Sequence[str]:
        from guzzle_magic.orchestration.group_validation import check_common

        check_common(document, home)
        return []


KINDS = {
    kind.name: kind
    for kind in (
        _Jobs("job", "job", "guzzle_magic.jobs.base:Job", Folder.JOB),
        _Groups("job_group", "job group", "guzzle_magic.orchestration.group_file:JobGroup", Folder.JOB_GROUP),
        _Contexts(
            "contexts", "list of contexts", "guzzle_magic.orchestration.batch_contexts:BatchConfig", file=COMMON_FILE
        ),
        _Endpoints("endpoint", "endpoint", "guzzle_magic.plugins.datastores:Datastore", Folder.PHYSICAL_ENDPOINT),
        Kind(
            "logical_endpoint",
            "logical endpoint",
            "guzzle_magic.config.settings:LogicalEndpoint",
            Folder.LOGICAL_ENDPOINT,
        ),
        Kind("environment", "environment", "guzzle_magic.config.settings:Environment", Folder.ENVIRONMENT),
        Kind("compute", "compute", "guzzle_magic.engines.spark.profile:SparkProfile", Folder.COMPUTE),
        Kind("settings", "settings file", "guzzle_magic.config.settings:HomeConfig", file="conf/guzzle.yml"),
        Kind("schedule", "schedule", "guzzle_magic.orchestration.schedules.schedule_file:Schedule", Folder.SCHEDULE),
        Kind(
            "upload_template",
            "upload template",
            "guzzle_magic.orchestration.uploads.template:UploadTemplate",
            Folder.UPLOAD_TEMPLATE,
        ),
        Kind(
            "job_tests",
            "file of tests",
            "guzzle_magic.authoring.job_tests.cases:JobTests",
            Folder.JOB_TEST,
            holds_rows=True,
        ),
        Kind("atlas", "Atlas settings file", "guzzle_magic.lineage.atlas:AtlasSettings", file="conf/atlas.yml"),
        Kind(
            "databricks_jobs",
            "list of Databricks jobs",
            "guzzle_magic.bundles.home_jobs.settings:HomeSettings",
            file="conf/databricks-jobs.yml",
        ),
    )
}
