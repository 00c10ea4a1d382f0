"""Loading a DataFrame into a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.commands.parser import refuse_missing_options
from guzzle_magic.commands.sql import FRAME, only_delta_endpoint
from guzzle_magic.config.documents import FilePosition, Section
from guzzle_magic.config.model import AnyCase
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError
from guzzle_magic.orchestration.batch_contexts import CommaList
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.loading.sections import TargetSection

_Operation = Literal["append", "overwrite", "merge", "update_only", "delete", "effective_date_merge"]


class LoadArguments(WithParameters):
    positional = ("frame", "table")

    frame: str = Field(description="In a notebook, the pandas, Polars, Arrow or Spark rows, as `{{variable}}`.")
    table: str = Field(description="The table to write.")
    operation: Annotated[_Operation, AnyCase] | None = Field(None, description="Needed if the table exists.")
    primary_key_columns: CommaList = Field((), description="The columns that identify a row.")
    delete_absent: bool = Field(False, description="The rows are complete, so a merge ends the keys that they lack.")
    on_schema_change: Literal["fail", "evolve"] = Field("fail", description="`evolve` adds columns and widens types.")
    partition_columns: CommaList = Field((), description="How a new table is partitioned.")
    endpoint: str | None = Field(None, description="By default, `default_endpoint` or the only Delta endpoint.")


@command(LoadArguments)
def load(session: Session, arguments: LoadArguments) -> Result:
    """Load a DataFrame into a table, in a run that `undo` can take back."""
    from guzzle_magic.jobs.base import JobHeader
    from guzzle_magic.jobs.frame_load import FrameLoad
    from guzzle_magic.loading.frames import frame_named
    from guzzle_magic.orchestration.job_runner import JobRunner
    from guzzle_magic.runtime.execution_context import supervised

    refuse_missing_options(session, arguments)
    if not (variable := FRAME.fullmatch(arguments.frame)):
        cure = "In a notebook, name a variable with pandas, Polars, Arrow or Spark rows: %guzzle load {{frame}} TABLE"
        raise UsageError("`load` was given no DataFrame.", cure=cure)
    frame = frame_named(variable[1], session.variables)
    target = _target(arguments, arguments.endpoint or only_delta_endpoint(session.scope(arguments.parameters)))
    job, name = FrameLoad(job=JobHeader(type="load"), frame=frame, target=target), f"load {arguments.table}"
    return supervised(
        session, arguments.parameters, lambda run: JobRunner(run, name, Section(FilePosition(name)), job=job).run()
    )


def _target(arguments: LoadArguments, endpoint: str) -> TargetSection:
    from guzzle_magic.loading.sections import TargetSection

    operation, is_whole = arguments.operation, arguments.delete_absent
    keys: dict[str, Any] = {
        "endpoint": endpoint,
        "properties": {"table": arguments.table, "overwrite_schema": operation == "overwrite"},
        "primary_key_columns": arguments.primary_key_columns,
        "partition_columns": arguments.partition_columns,
        "on_schema_change": arguments.on_schema_change,
        "incremental": not is_whole,
        # A history ends the versions of absent keys, and deletes nothing.
        "delete_absent": is_whole and operation != "effective_date_merge",
    }
    if operation:
        keys = TargetSection.after_change("operation", keys | {"operation": operation})
    target = TargetSection.model_validate({key: value for key, value in keys.items() if value is not None})
    for key, message in target.operation_mistakes():
        raise UsageError(f"{key[0]}: {message}")
    return target
