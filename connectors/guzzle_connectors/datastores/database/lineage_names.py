"""Names a database's tables as OpenLineage's naming specification does, so that other producers' lineage joins ours."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sqlalchemy import URL

# By SQLAlchemy's name: the namespace's scheme, the default port, and the default schema where names have one.
_CONVENTIONS = {
    "postgresql": ("postgres", 5432, "public"),
    "mysql": ("mysql", 3306, None),
    "mariadb": ("mysql", 3306, None),
    "mssql": ("mssql", 1433, "dbo"),
    "oracle": ("oracle", 1521, None),
}


def lineage_name(url: URL, table: Sequence[str]) -> tuple[str, str]:
    """A namespace and a name. It does not connect, so a default schema that only the server knows is not seen."""
    kind, database = url.get_backend_name(), url.database or str(url.query.get("service_name", ""))
    if kind == "sqlite":
        return "file", f"{database}/{'.'.join(table)}"
    scheme, port, schema = _CONVENTIONS.get(kind, (kind, None, None))
    if kind == "oracle":
        schema, table = (url.username or "").upper(), [part.upper() for part in table]
    elif kind == "postgresql":
        search_path = re.search(r"search_path=(\w+)", str(url.query.get("options", "")))
        schema, table = search_path[1] if search_path else schema, [part.lower() for part in table]
    defaults = [part for part in (database, schema) if part]
    port = url.port or port
    name = [*defaults[: max(len(defaults) + 1 - len(table), 0)], *table]
    return f"{scheme}://{url.host or 'localhost'}{f':{port}' if port else ''}", ".".join(name)
