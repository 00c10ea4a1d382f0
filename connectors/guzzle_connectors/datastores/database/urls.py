"""Reads an endpoint's URL, which may be SQLAlchemy's or JDBC's, and derives OpenLineage's names from it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from guzzle_connectors.datastores.database.jdbc_urls import from_jdbc
from guzzle_magic.errors import ConfigError
from guzzle_magic.secret_masking import conceal

_USUAL_DRIVERS = {
    "mssql": "mssql+pyodbc",
    "oracle": "oracle+oracledb",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
}


def parse_url(text: str, username: str | None, password: str | None) -> URL:
    try:
        url = from_jdbc(text.removeprefix("jdbc:")) if text.startswith("jdbc:") else make_url(text)
    except (ArgumentError, ValueError) as error:
        raise ConfigError(
            "The endpoint's url is not a database URL.", cure="Write it as postgresql://host:5432/shop."
        ) from error
    kind = url.get_backend_name()
    driver = f"{kind}+pymysql" if kind in ("mysql", "mariadb") else _USUAL_DRIVERS.get(url.drivername)
    url = url.set(driver, username, password)
    conceal(url.password or "")
    if url.password is not None and "@" in f"{url.host}{'' if password else url.database}":
        # The rest of the password would be sent out as a host's name.
        raise ConfigError("The endpoint's url has an @ in its password.", cure="Write it as %40, or set `password`.")
    return url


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
