"""What a job type is: the model of its file, what it reads and writes, and how it runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import KeyPath, Mistakes, Model, Names
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.config.settings import ConfigFile
from guzzle_magic.errors import GuzzleError
from guzzle_magic.jobs.checks.section import Check
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.sections import TargetSection, as_comments
from guzzle_magic.plugins.targets import WHOLE_TABLE, Comments
from guzzle_magic.sql.parsing import tables_in
from guzzle_magic.sql.temporary_views import views_in, with_views

if TYPE_CHECKING:
    from guzzle_magic.ingest.schema_section import SchemaSection


@dataclass(frozen=True)
class Dataset:
    endpoint: str
    name: str
    """A table's name or a file pattern, as the job gives it."""
    kind: Literal["table", "files"] = "table"


@dataclass(frozen=True)
class SqlText:
    key: KeyPath
    sql: str
    endpoint: str | None = None
    """Where it runs. None for an expression, which the engine works out."""
    is_script: bool = False
    """Pre or post SQL."""


@dataclass(frozen=True)
class ColumnFlow:
    """For column lineage: one source of a job, and what the job does with its columns, in the order of the fields."""

    endpoint: str
    query: str | None
    """None where the source is files or a web service."""
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    renames: Mapping[str, str] = field(default_factory=dict)
    schema: SchemaSection | None = None
    filters: Sequence[str] = ()
    """Expressions that decide which rows the job takes."""
    expressions: Sequence[str] = ()
    """Other expressions that the job evaluates. They may call the source `alias`."""
    alias: str = ""
    target: Dataset | None = None


class JobHeader(Model):
    shorthand = "type"

    type: str = Field(description="The job type.")
    description: str = Field("", exclude=True, description="What the job makes. It becomes its Delta table's comment.")
    tags: Names = ()

    asks: ClassVar = {
        "type": Ask(
            choices={
                "ingestion": "Load data",
                "processing": "Transform with SQL",
                "python": "Transform with Python",
                "mirror": "Mirror a database",
                "external": "Run a script or notebook",
                "recon": "Reconcile",
                "constraint_checks": "Check constraints",
                "housekeeping": "Remove old rows",
            }
        ),
        "description": Ask(),
    }


class Job(ConfigFile, ABC):
    job: JobHeader
    checks: tuple[Check, ...] = Field((), description="What must hold for the target before a load is committed.")

    @property
    def full_target(self) -> TargetSection | None:
        """The job's target section, completed with what its other sections say about the target."""
        return None

    @property
    def checked_target(self) -> TargetSection | None:
        """The table that `checks` are about: the one to which the job commits, if there is one."""
        return self.full_target

    @property
    def descriptions(self) -> Comments:
        """Of its target table and that table's columns. They decide no row, so `model_dump` leaves them out."""
        target = self.full_target
        return as_comments({**target.column_descriptions, WHOLE_TABLE: self.job.description}) if target else {}

    def questions(self) -> Iterator[tuple[KeyPath, str]]:
        """Settings that the job lacks and will come to need. `validate` and the forms ask for them."""
        return iter(())

    def column_flows(self) -> Sequence[ColumnFlow] | None:
        """How the job uses the columns of each source. With None, lineage assumes that it may use any column."""
        return None

    @abstractmethod
    def reads(self) -> Iterator[Dataset]: ...

    @abstractmethod
    def writes(self) -> Iterator[Dataset]: ...

    @abstractmethod
    def sql_texts(self) -> Iterator[SqlText]:
        """The SQL in the job type's own sections."""

    @abstractmethod
    def run(self, context: RunContext) -> None:
        """Does the work and fills in `context.report`. In a preview it must change nothing."""

    def perform(self, context: RunContext) -> None:
        """Runs the job under its checks."""
        with self.checked(context) as checking:
            self.run(checking)

    @contextmanager
    def checked(self, context: RunContext) -> Iterator[RunContext]:
        """Yields a context whose commit the checks can stop. Without a target, they run after the block."""
        if not self.checks:
            yield context
            return
        from guzzle_magic.jobs.checks import evaluation

        if self.checked_target:
            yield evaluation.before_commit(context, self.checks, self.checked_target)
        else:
            with evaluation.afterwards(context, () if context.is_preview else self.checks):
                yield context

    def all_sql(self) -> Iterator[SqlText]:
        """All the job's SQL, from which its engine is chosen."""
        yield from self.sql_texts()
        for number, check in enumerate(self.checks):
            yield from (SqlText(("checks", number, key), f"({sql}\n)") for key, sql in check.expressions().items())

    def temporary_names(self) -> set[str]:
        """The names in its SQL that are its own temporary views and no table's, in lower case."""
        views = views_in(text.sql for text in self.sql_texts() if text.is_script)
        tables = tables_named(with_views(views, "SELECT 1")) if views else []
        return {view.name for view in views} - {name.lower() for name in tables}

    def needs(self) -> Iterator[Dataset]:
        """What must be loaded first: what the job reads, and what its checks look up."""
        yield from self.reads()
        for check in self.checks:
            endpoint = self.checked_target.endpoint if self.checked_target else str(check.endpoint)
            if check.table:
                yield Dataset(endpoint, check.table)
            if check.references:
                yield Dataset(check.references.endpoint or endpoint, check.references.table)
            for sql in check.expressions().values():
                yield from (Dataset(endpoint, name) for name in tables_named(f"SELECT {sql}\n"))

    @model_validator(mode="after")
    def _checks_fit_the_job(self) -> Self:
        if found := [(("checks", n), why) for n, check in enumerate(self.checks) if (why := self._misfit(check))]:
            raise Mistakes(found)
        return self

    def _misfit(self, check: Check) -> str | None:
        if (target := self.checked_target) is None:
            return None if check.table else "This job has no target, so name the `endpoint` and `table` to check."
        if check.table:
            return "This job's checks are about its target. Check other tables in a constraint_checks job."
        if target.properties.pre_sql and check.on_violation == "fail":
            return (
                "The target's pre_sql would change the table before this check could stop the load. Use"
                " `operation: overwrite` or truncate_partition_columns in its place, or set `on_violation: warn`."
            )
        return None


def tables_named(query: str) -> list[str]:
    """The tables that a query reads, even while it holds parameters."""
    with suppress(GuzzleError):  # SQL that cannot be parsed relies on table_dependency.
        return list(map(str, tables_in(REFERENCE.sub(r"_", query))))
    return []
