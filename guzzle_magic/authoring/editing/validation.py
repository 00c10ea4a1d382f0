"""Checks every kind of file offline."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from guzzle_magic.authoring.editing.kinds import KINDS, Kind
from guzzle_magic.config.documents import read_document
from guzzle_magic.config.home import Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.validation import validate
from guzzle_magic.orchestration.group_validation import batch_verdicts, check_batch_file
from guzzle_magic.orchestration.job_validation import FileValidation, HomeCheck, check_file, validation_of
from guzzle_magic.orchestration.schedules.schedule_file import schedule_verdicts
from guzzle_magic.orchestration.uploads.template import template_verdicts

_CHECKED_BY_MODEL = [KINDS[name] for name in ("compute", "job_tests", "atlas", "databricks_jobs")]


def home_verdicts(home: Home, environment: str | None) -> Iterator[FileValidation]:
    yield from HomeCheck(home, environment).everything()
    yield from batch_verdicts(home)
    yield from schedule_verdicts(home)
    yield from template_verdicts(home)
    for kind in _CHECKED_BY_MODEL:
        for path in (kind.path(home, name) for name in kind.names(home)):
            yield _by_model(kind, path, home.relative(path))


def file_verdict(path: Path) -> FileValidation:
    """A file on its own. Its place tells its kind, or else its keys do."""
    for kind in (KINDS["settings"], KINDS["schedule"], KINDS["upload_template"], *_CHECKED_BY_MODEL):
        if any(map(path.absolute().match, kind.patterns)):
            return _by_model(kind, path, str(path))
    return check_batch_file(path) or check_file(path)


def _by_model(kind: Kind, path: Path, shown_as: str) -> FileValidation:
    def check() -> None:
        validate(kind.base_model, read_document(path, shown_as, holds_rows=kind.holds_rows), ReadContext())

    return validation_of(shown_as, check)
