"""Lineage, and metadata for other tools."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.config.model import AnyCase
from guzzle_magic.display.results import Result
from guzzle_magic.orchestration.batch_contexts import CommaList
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.orchestration.offline_home import Inspector


def _inspecting(session: Session, arguments: WithParameters) -> AbstractContextManager[Inspector]:
    from guzzle_magic.orchestration.offline_home import Inspector

    return Inspector.open(session.home, {**session.defaults, **arguments.parameters})


class LineageArguments(WithParameters):
    positional = ("name",)

    name: str | None = Field(None, description="A table, or TABLE.COLUMN. By default, the whole home.")


@command(LineageArguments, role="reader")
def lineage(session: Session, arguments: LineageArguments) -> Result:
    """Show where a table or column comes from, and what breaks if it changes."""
    from guzzle_magic.lineage.graph import Graph
    from guzzle_magic.lineage.trace import trace

    with _inspecting(session, arguments) as inspector:
        return trace(Graph(inspector), arguments.name)


@command(WithParameters, role="operator")
def sync_atlas(session: Session, arguments: WithParameters) -> Result:
    """Send the jobs' table lineage to the Apache Atlas server of conf/atlas.yml."""
    from guzzle_magic.lineage.atlas import sync

    with _inspecting(session, arguments) as inspector:
        return sync(inspector)


class ExportMetadataArguments(WithParameters):
    job_type: CommaList = Field((), description="Only jobs of these types, with commas between.")
    job_name: CommaList = Field((), description="Only these jobs, with commas between. * matches any letters.")
    target: str = Field(".", description="The folder to write to.")
    format: Annotated[Literal["csv", "xlsx", "excel"], AnyCase] = Field("csv", description="The kind of file.")


@command(ExportMetadataArguments)
def export_job_metadata(session: Session, arguments: ExportMetadataArguments) -> Result:
    """Write a file with one row for each job."""
    return _export(session, arguments, "job_metadata")


@command(ExportMetadataArguments)
def export_column_metadata(session: Session, arguments: ExportMetadataArguments) -> Result:
    """Write a file with one row for each column that a job fills."""
    return _export(session, arguments, "column_metadata")


def _export(session: Session, arguments: ExportMetadataArguments, kind: str) -> Result:
    from guzzle_magic.lineage.metadata import export

    path = Path(arguments.target).expanduser() / f"{kind}.{'csv' if arguments.format == 'csv' else 'xlsx'}"
    with _inspecting(session, arguments) as inspector:
        return export(inspector, path, [name.lower() for name in arguments.job_type], arguments.job_name)
