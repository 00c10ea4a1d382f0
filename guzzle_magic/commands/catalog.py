"""The home's Delta tables: as a list, and as a page."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from guzzle_magic.commands.base import Confirmable, WithParameters, command
from guzzle_magic.commands.engine_work import with_engine
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.catalog.inventory import Inventory

DEFAULT_FILE = "catalog.html"


def _inventory(session: Session, arguments: WithParameters) -> Inventory:
    from guzzle_magic.catalog.inventory import Inventory

    scope = session.scope(arguments.parameters)
    return Inventory(scope, partial(with_engine, session, scope))


class TablesArguments(WithParameters):
    positional = ("name",)

    name: str | None = Field(None, description="One table to show in full, or a pattern such as sales.*.")


@command(TablesArguments, role="reader")
def tables(session: Session, arguments: TablesArguments) -> Result:
    """List the Delta tables, with their rows, size, last write, columns and jobs."""
    from guzzle_magic.catalog.listing import list_tables

    given = {**session.defaults, **arguments.parameters}
    environment = {key: given[key] for key in given.keys() & {"environment"}}
    return list_tables(session.home, _inventory(session, arguments), environment, arguments.name)


class DocsArguments(WithParameters, Confirmable):
    positional = ("file",)

    file: str | None = Field(None, description=f"The page to write. By default, {DEFAULT_FILE}.")


@command(DocsArguments, role="reader")
def docs(session: Session, arguments: DocsArguments) -> Result:
    """Write a searchable catalog of the Delta tables and their lineage, as one HTML file."""
    from guzzle_magic.catalog.links import LinkedTables
    from guzzle_magic.catalog.page import Written, is_catalog, render_page
    from guzzle_magic.lineage.graph import Graph
    from guzzle_magic.orchestration.offline_home import Inspector
    from guzzle_magic.storage.atomic_writes import write_files
    from guzzle_magic.storage.local_files import file_errors

    home, path = session.home, Path(arguments.file or DEFAULT_FILE).expanduser()
    if home.is_served and arguments.file:
        raise UsageError("The server writes no file.", cure="Leave out `file`. The answer holds the page as `html`.")
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"'{path.name}' does not end in .html.", cure="Name the page to write.")
    with file_errors("read", str(path)):
        if not home.is_served and path.is_file() and not is_catalog(path):
            arguments.consent.require_to_replace([path], "It is not a catalog that `docs` wrote.")

    inventory = _inventory(session, arguments)
    with Inspector.open(home, {**session.defaults, **arguments.parameters}) as inspector:
        linked = LinkedTables(inventory, graph := Graph(inspector))
    problems = inventory.problems | graph.problems
    made = f"The environment {inventory.environment}, at {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
    page = render_page(linked, f"Catalog of {home.root.name}", made, problems)
    if home.is_served:
        return Written(None, page, len(linked.tables), list(problems.items()))
    write_files({path: page.encode()})
    return Written(str(path), None, len(linked.tables), list(problems.items()))
