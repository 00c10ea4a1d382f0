"""Comparing a table's versions, and a job's environments."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import ConfigDict, Field, create_model

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.commands.listings import Id
from guzzle_magic.config.model import KeyPath
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError
from guzzle_magic.loading.sections import TableText
from guzzle_magic.orchestration.batch_contexts import CommaList
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.runtime.session import Session


class _ComparisonOptions(WithParameters):
    key: CommaList | None = Field(None, description="The columns that pair rows. By default, the job's keys.")
    ignore: CommaList | None = Field(None, description="Columns to leave out.")


class _DiffOptions(_ComparisonOptions):
    model_config = ConfigDict(populate_by_name=False)  # Or Pydantic 2.8 fails on a field named `from`.
    positional = ("table",)

    table: TableText | None = Field(None, description="A Delta table. With `run`, by default the job's target.")
    to: Id | None = Field(None, description="A version, or a run or batch that wrote it. By default, the latest.")
    run: Id | None = Field(None, description="In place of from and to: what this run or batch changed.")
    endpoint: str | None = Field(None, description="Needed where the home has more than one Delta endpoint.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.run is not None and (self.to, getattr(self, "from")) != (None, None):
            yield ("run",), "Give this, or from and to."
        if self.run is None and self.table is None:
            yield ("table",), "Name a table, or a job's run with run=ID."


# `from` is a keyword, so a class body cannot declare it.
_START = {"from": (Id | None, Field(None, description="Like `to`. By default, just before the last change."))}
DiffArguments = create_model("DiffArguments", __base__=_DiffOptions, **_START)  # type: ignore[call-overload]


@command(DiffArguments, role="contributor")
def diff(session: Session, arguments: _DiffOptions) -> Result:
    """Count the rows added, removed and changed between two versions of a table, by column."""
    from guzzle_magic.commands.engine_work import with_engine
    from guzzle_magic.commands.sql import only_delta_endpoint
    from guzzle_magic.repair.diff import VersionComparison, VersionRange, only_load
    from guzzle_magic.repair.past_runs import PastRuns

    past = PastRuns(session.home, session.history)
    if arguments.table is None:
        run, load = only_load(past, arguments.run or 0)
        scope = session.scope(arguments.parameters | {"environment": run.environment})
        place = past.scope(run), load.endpoint, load.table_name
    else:
        scope = session.scope(arguments.parameters)
        place = scope, arguments.endpoint or only_delta_endpoint(scope), arguments.table
    wanted = (
        VersionRange(getattr(arguments, "from"), arguments.to, arguments.run),
        arguments.key,
        arguments.ignore or (),
    )
    return with_engine(session, scope, lambda engine: VersionComparison(engine, past, *place).compare(*wanted))


class DiffJobArguments(_ComparisonOptions):
    positional = ("name",)

    name: str = Field(description="The job.")
    against: str = Field(description="The environment to compare with.")


@command(DiffJobArguments, role="contributor")
def diff_job(session: Session, arguments: DiffJobArguments) -> Result:
    """Compare a job's table with the same job's table in another environment."""
    from guzzle_magic.commands.engine_work import with_engine
    from guzzle_magic.config.parameters import job_layer
    from guzzle_magic.repair.diff import compare_environments

    name, given = arguments.name, arguments.parameters
    ours, theirs = (session.scope(given | other, job_layer(name)) for other in ({}, {"environment": arguments.against}))
    if ours.environment_name == theirs.environment_name:
        raise UsageError(f"Both sides are {ours.environment_name}.", cure="Name this side with environment=NAME.")
    return with_engine(
        session, ours, lambda engine: compare_environments(engine, name, ours, theirs, arguments.key, arguments.ignore)
    )


class DiffBuildArguments(WithParameters):
    positional = ("selector",)

    selector: tuple[str, ...] = Field((), description="As for `build`. By default, every job.")
    against: str | None = Field(None, description="The other environment. By default, the one that this one defers to.")
    ignore: CommaList | None = Field(None, description="Columns to leave out.")


@command(DiffBuildArguments, role="contributor")
def diff_build(session: Session, arguments: DiffBuildArguments) -> Result:
    """Compare every table that this environment has built with the same job's table in another."""
    from guzzle_magic.commands.engine_work import with_engine
    from guzzle_magic.config.parameters import job_layer
    from guzzle_magic.repair.diff import compare_builds

    given = arguments.parameters
    here = session.scope(given)
    if (against := arguments.against or here.environment.defer or here.environment_name) == here.environment_name:
        raise UsageError(f"Both sides are {against}.", cure="Name them with environment=NAME and against=NAME.")

    def scopes(job: str) -> tuple[Scope, Scope]:
        return session.scope(given, job_layer(job)), session.scope(given | {"environment": against}, job_layer(job))

    return with_engine(
        session, here, lambda engine: compare_builds(engine, arguments.selector, scopes, arguments.ignore)
    )
