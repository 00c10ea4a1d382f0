"""Python jobs: the rows that a function returns, into a table."""

from __future__ import annotations

import ast
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import StringIO
from types import ModuleType
from typing import Any, ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.home import Folder
from guzzle_magic.config.model import EndpointName, KeyPath, Model, Names
from guzzle_magic.config.settings import Unrendered
from guzzle_magic.display.blocks import Code
from guzzle_magic.errors import ConfigError, GuzzleError, Stopped, UnsupportedSql, WriteConflict, nearest
from guzzle_magic.jobs.base import Dataset, Job, SqlText
from guzzle_magic.jobs.processing import table_load_mistakes
from guzzle_magic.jobs.self_reference import is_same_table
from guzzle_magic.jobs.tabular import SqlRelationProperties, target_sql, target_tables
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.frames import Rows, is_frame, relation_of, spark_of
from guzzle_magic.loading.load import Source, load, update_child_tables
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.external import MOST_CHARACTERS_SHOWN
from guzzle_magic.secret_masking import redact
from guzzle_magic.sql.parsing import tables_in
from guzzle_magic.sql.quoting import name_parts, table_text


class PythonSource(Model):
    endpoint: EndpointName = Field(description="Where the tables in `reads` are.")
    code: Unrendered = Field(description="Python that defines `run(context)`.")
    reads: Names | None = Field(None, description="The tables that it reads, each as TABLE or ENDPOINT/TABLE.")
    parameters: dict[str, str] = Field({}, description="The values of `context.parameters`.")
    optional_columns: Names = Field((), description="Columns that may stop coming.")

    asks: ClassVar = {
        "endpoint": Ask("Read from"),
        "reads": Ask(picks="table"),
        "code": Ask(language="python"),
    }

    def dataset(self, name: str) -> Dataset:
        endpoint, _, table = name.rpartition("/")
        return Dataset(endpoint or self.endpoint, table)

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        try:
            module = ast.parse(self.code)
        except (SyntaxError, ValueError, RecursionError) as error:
            line = f" on line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else ""
            yield ("code",), f"The Python has a syntax error{line}."
            return
        if not any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in module.body):
            yield ("code",), "The Python must have `def run(context):`, which returns the rows."


class PythonJob(Job):
    """Writes the pandas, Polars, Arrow or Spark rows that a function returns to a table, by any operation."""

    source: PythonSource
    target: TargetSection

    @property
    def full_target(self) -> TargetSection:
        return self.target

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        yield from ((("target", *key), message) for key, message in self.target.operation_mistakes())
        yield from table_load_mistakes(self.target)

    def reads(self) -> Iterator[Dataset]:
        return map(self.source.dataset, self.source.reads or ())

    def writes(self) -> Iterator[Dataset]:
        return target_tables(self.target)

    def sql_texts(self) -> Iterator[SqlText]:
        return target_sql(self.target)

    def run(self, context: RunContext) -> None:
        with Destination.open(context, self.target) as destination:
            update_child_tables(destination)
            if not destination.has_appended_in_stage():
                rows = self._rows(destination)
                load(destination, Source(rows, rows.names, self.source.optional_columns))
            context.run_script(self.target.endpoint, self.target.properties.post_sql)

    def _rows(self, destination: Destination) -> Relation:
        context, printed = destination.context, StringIO()
        path = context.home.path_of(Folder.JOB, context.run.name)
        file = context.home.relative(path or context.run.name)
        context.progress("running Python")
        try:
            with _explaining(file):
                # Its own `print`, since sys.stdout is shared with other jobs and with the command's output.
                run = _defined(self.source.code, file, partial(print, file=printed))
                frame = run(PythonContext(self.source, destination))
        finally:
            if output := printed.getvalue().strip():
                context.report.artifacts.append(Code(redact(output)[-MOST_CHARACTERS_SHOWN:]))
        context.progress("reading")
        if not is_frame(frame):
            what = f"run returned {'nothing' if frame is None else f'a {type(frame).__name__}'}."
            raise ConfigError(what, where=file, cure="Return a pandas, Polars or Spark DataFrame, or an Arrow table.")
        return relation_of(context.engine, frame)


class PythonContext:
    """What `run` is given."""

    def __init__(self, source: PythonSource, destination: Destination) -> None:
        self._source, self._destination, self._context = source, destination, destination.context
        self.parameters: Mapping[str, str] = dict(source.parameters)
        self.is_first_run = destination.is_new

    def table(self, name: str) -> Rows:
        """One of the tables in `reads`. Before the first run, the job's own has no rows and no columns."""
        dataset = self._declared(name)
        if self.is_first_run and is_same_table(self._context, dataset, next(target_tables(self._destination.section))):
            return Rows(self._context.engine, None)
        table = table_text(name_parts(dataset.name))
        return Rows(self._context.engine, SqlRelationProperties(table=table).read(self._context, dataset.endpoint))

    def sql(self, query: str) -> Rows:
        """A query over the tables in `reads`, so that only the rows needed are brought into memory."""
        for name in tables_in(query):
            self._declared(str(name))
        rows = SqlRelationProperties(sql=query).read(self._context, self._source.endpoint)
        return Rows(self._context.engine, rows)

    @property
    def spark(self) -> Any:
        return spark_of(self._context.engine)

    def _declared(self, name: str) -> Dataset:
        """Only listed tables may be read, or lineage and the order of a build would be wrong."""
        reads, wanted = self._source.reads or (), self._source.dataset(name)
        if not any(is_same_table(self._context, wanted, self._source.dataset(listed)) for listed in reads):
            cure = nearest(name, reads, otherwise="Add it.") if reads else f"Write `reads: [{name}]` in its header."
            raise ConfigError(f"'{name}' is not in the job's `reads`.", cure=cure)
        return wanted


def _defined(code: str, file: str, own_print: Callable[..., None]) -> Callable[[PythonContext], Any]:
    module = ModuleType(f"guzzle_job_{id(own_print)}")
    vars(module)["print"] = own_print
    # A dataclass looks its module up as it is defined. Afterwards the module must be unknown, so that Spark sends
    # its functions to workers whole.
    sys.modules[module.__name__] = module
    try:
        exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    finally:
        del sys.modules[module.__name__]
    return vars(module)["run"]


@contextmanager
def _explaining(file: str) -> Iterator[None]:
    """Gives an error the last line of the job's file that it passed through."""
    try:
        yield
    except (Stopped, UnsupportedSql, WriteConflict):
        raise
    except (Exception, SystemExit) as error:
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
        where = f"{file}:{lines[-1]}" if lines else file
        kind = ConfigError if isinstance(error, ConfigError) else GuzzleError
        what = str(error) if isinstance(error, GuzzleError) else f"{type(error).__name__}: {error}"
        raise kind(what, where=where) from error
