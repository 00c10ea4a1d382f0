"""Reads an endpoint's URL, which may be SQLAlchemy's or JDBC's."""

from __future__ import annotations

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
