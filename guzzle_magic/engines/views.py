"""Views on either engine: those kept in a folder, as a Delta table whose row holds the query, and temporary ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from guzzle_magic.errors import SqlError
from guzzle_magic.plugins.engines import Catalog, Engine, Relation
from guzzle_magic.plugins.targets import TableLocation
from guzzle_magic.sql.parsing import first_word
from guzzle_magic.sql.scripts import tables_written
from guzzle_magic.sql.temporary_views import TemporaryView, dropped_view, leading_view

_being_read: ContextVar[tuple[TableLocation, ...]] = ContextVar("views", default=())


@contextmanager
def inside_view(location: TableLocation) -> Iterator[None]:
    """Reading the same view again within this block is an error."""
    if location in (outer := _being_read.get()):
        raise SqlError(f"The view {location} reads itself, through {outer[-1]}.")
    token = _being_read.set((*outer, location))
    try:
        yield
    finally:
        _being_read.reset(token)


def view_rows(engine: Engine, stored: Relation, location: TableLocation, catalog: Catalog) -> Relation:
    if len(queries := engine.to_tuples(stored)) != 1:
        raise SqlError(f"The view {location} has lost its query.", cure="Run its job again.")
    with inside_view(location):
        try:
            return engine.view(queries[0][0], catalog)
        except SqlError as error:
            error.where = error.where or f"view {location}"
            raise


@dataclass(frozen=True)
class _Definition:
    query: str
    catalog: Catalog
    earlier: frozenset[str]
    """The temporary views that there were before it. In its query, any other name is a table's."""


class TemporaryViews:
    """One run's. They are not left to Spark, whose session is shared with jobs that may use the same names."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._views: dict[str, _Definition] = {}
        self._planned: dict[str, _Definition] = {}
        self._reading: _Definition | None = None

    @property
    def names(self) -> list[str]:
        return list(self._views)

    def has(self, parts: Sequence[str]) -> bool:
        name = ".".join(parts).lower()
        return name in self._views and (self._reading is None or name in self._reading.earlier)

    def rows(self, name: str) -> Relation:
        """The query is read again each time, so it sees what statements have changed meanwhile."""
        outer, self._reading = self._reading, self._views[name.lower()]
        try:
            with inside_view(TableLocation((name.lower(),), None)):
                return self._engine.view(self._reading.query, self._reading.catalog)
        finally:
            self._reading = outer

    def run(self, statement: str, catalog: Catalog) -> bool:
        """Whether the statement was one that makes or drops a temporary view."""
        if view := leading_view(statement)[0]:
            self._create(view, catalog)
            return True
        if dropped := dropped_view(statement):
            return self._drop(*dropped, catalog)
        for name in tables_written(statement) if self._views and first_word(statement) != "CREATE" else ():
            if self.has([name.strip("`")]):
                raise SqlError(f"{name} is a temporary view.", cure="Use DROP VIEW, or give the table's database.")
        return False

    @contextmanager
    def planning(self) -> Iterator[None]:
        """Views that are made while statements are only verified are kept apart."""
        self._views, self._planned = self._planned, self._views
        try:
            yield
        finally:
            self._views, self._planned = self._planned, self._views

    def _drop(self, name: str, may_be_missing: bool, catalog: Catalog) -> bool:
        if self._views.pop(name, None):
            return True
        if (location := catalog.locate([name])).path is None:
            return False  # It may be a view in Spark's catalog.
        if not may_be_missing or self._engine.delta_table(location).state:
            raise SqlError(f"There is no temporary view {name}.", cure="A view that a job made goes with DROP TABLE.")
        return True

    def _create(self, view: TemporaryView, catalog: Catalog) -> None:
        if view.name in self._views and not view.replaces:
            raise SqlError(f"The temporary view {view.name} already exists.", cure="Add OR REPLACE.")
        before = dict(self._views)
        self._views[view.name] = _Definition(view.query, catalog, frozenset(before))
        try:
            self.rows(view.name)
        except BaseException:
            self._views = before
            raise
