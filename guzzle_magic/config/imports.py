"""A job's `import`: sections inherited from another job."""

from __future__ import annotations

from collections.abc import Callable

from pydantic import Field

from guzzle_magic.config.documents import Section, overlay
from guzzle_magic.config.model import Model, Names, ReadContext
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.errors import UsageError, nearest


class Import(Model):
    shorthand = "parent"

    parent: str = Field(description="The job to inherit from.")
    sections: Names = Field((), description="The sections to inherit. By default, all.")


class _Importing(Model, extra="ignore"):
    import_: Import = Field(alias="import")


def with_imports(job: Section, find_job: Callable[[str], Section], children: tuple[str, ...] = ()) -> Section:
    """The job laid over the sections that it imports."""
    if "import" not in job:
        return job
    wanted = validate(_Importing, job, ReadContext()).import_
    if wanted.parent in children:
        raise problem_at(job, ("import", "parent"), f"The imports form a cycle through '{wanted.parent}'.")
    try:
        document = find_job(wanted.parent)
    except UsageError as error:
        raise problem_at(job, ("import", "parent"), str(error)) from error
    parent = with_imports(document, find_job, (*children, wanted.parent))
    for name in set(wanted.sections) - set(parent):
        message = f"'{wanted.parent}' has no section '{name}'. {nearest(name, parent)}"
        raise problem_at(job, ("import", "sections"), message)
    for name in set(parent) - set(wanted.sections or parent):
        del parent[name]
    combined = overlay(parent, job)
    del combined["import"]
    return combined
