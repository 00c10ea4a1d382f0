"""Reads a view that is kept in a folder, as a Delta table whose one row holds its query."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from guzzle_magic.errors import SqlError
from guzzle_magic.plugins.engines import Catalog, Engine, Relation
from guzzle_magic.plugins.targets import TableLocation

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
