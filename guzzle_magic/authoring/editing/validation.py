"""Checks every kind of file offline."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from guzzle_magic.authoring.editing.kinds import KINDS, Kind
from guzzle_magic.config.code_files import CODE_SUFFIXES
from guzzle_magic.config.documents import read_document
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.validation import validate
from guzzle_magic.errors import UsageError
from guzzle_magic.orchestration.group_validation import check_batch_file, validate_groups
from guzzle_magic.orchestration.job_validation import FileValidation, HomeCheck, check_file, validation_of
from guzzle_magic.orchestration.schedules.schedule_file import read_schedule
from guzzle_magic.orchestration.uploads.template import read_template

_CHECKED_BY_MODEL = [KINDS[name] for name in ("compute", "job_tests", "atlas", "databricks_jobs")]


def validate_home(home: Home, environment: str | None) -> Iterator[FileValidation]:
    yield from HomeCheck(home, environment).everything()
    yield from validate_groups(home)
    for folder, read in ((Folder.SCHEDULE, read_schedule), (Folder.UPLOAD_TEMPLATE, read_template)):
        for name, path in home.files(folder).items():
            yield validation_of(home.relative(path), partial(read, home, name))
    for kind in _CHECKED_BY_MODEL:
        for path in (kind.path(home, name) for name in kind.names(home)):
            yield _by_model(kind, path, home.relative(path))


def validate_file(path: Path) -> FileValidation:
    """Checks a file without its home. Its kind is known from its path, or else from its keys."""
    if path.suffix in CODE_SUFFIXES:
        return validation_of(str(path), lambda: _code_in_its_home(path.resolve()))
    for kind in (KINDS["settings"], KINDS["schedule"], KINDS["upload_template"], *_CHECKED_BY_MODEL):
        if any(map(path.absolute().match, kind.patterns)):
            return _by_model(kind, path, str(path))
    return check_batch_file(path) or check_file(path)


def _code_in_its_home(path: Path) -> FileValidation:
    """Checks a SQL or Python job in the home above it, which supplies its endpoint and functions."""
    from guzzle_magic.jobs.job_files import completed

    if (root := next((folder for folder in path.parents if (folder / "conf").is_dir()), None)) is None:
        raise UsageError("This file lies in no home.", where=str(path), cure=f"Put it in {Folder.JOB.value}.")
    check = HomeCheck(home := Home(root), None)
    if path in home.function_files:
        return check.functions(path)
    return check.job(path.stem, completed(home, path.stem, home.read(path)))


def _by_model(kind: Kind, path: Path, shown_as: str) -> FileValidation:
    def check() -> None:
        validate(kind.base_model, read_document(path, shown_as, holds_rows=kind.holds_rows), ReadContext())

    return validation_of(shown_as, check)
