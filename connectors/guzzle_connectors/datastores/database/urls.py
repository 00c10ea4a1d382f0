"""Reads SQLAlchemy's URLs, and turns JDBC's into them."""

from __future__ import annotations

import re

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from guzzle_magic.errors import ConfigError
from guzzle_magic.redaction import conceal

_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}
_SQL_SERVER_OPTIONS = {"encrypt": "Encrypt", "trustservercertificate": "TrustServerCertificate"}


def parse_url(text: str, username: str | None, password: str | None) -> URL:
    try:
        url = _from_jdbc(text.removeprefix("jdbc:")) if text.startswith("jdbc:") else make_url(text)
    except (ArgumentError, ValueError):
        raise ConfigError(
            "The endpoint's url is not a database URL.", cure="Write it as postgresql://host:5432/shop."
        ) from None
    url = url.set(_DRIVERS.get(url.drivername), username, password)
    conceal(url.password or "")
    if url.password is not None and "@" in f"{url.host}{'' if password else url.database}":
        # The rest of the password would be sent out as a host's name.
        raise ConfigError("The endpoint's url has an @ in its password.", cure="Write it as %40, or set `password`.")
    return url


def _from_jdbc(text: str) -> URL:
    if text.startswith("sqlserver://"):
        place, *pairs = text.split(";")
        given = {key.strip().lower(): value for key, _, value in (pair.partition("=") for pair in pairs)}
        flags = {name: given[key].strip().lower() for key, name in _SQL_SERVER_OPTIONS.items() if key in given}
        options = {name: {"true": "yes", "false": "no"}.get(flag, flag) for name, flag in flags.items()}
        return make_url(place).set(
            *("mssql+pyodbc", given.get("user"), given.get("password")),
            database=given.get("databasename") or given.get("database"),
            query={"driver": "ODBC Driver 18 for SQL Server", **options},
        )
    if oracle := re.fullmatch(r"oracle:thin:@(?://)?([^/]+)/(.+)", text):
        return make_url(f"oracle+oracledb://{oracle[1]}").set(query={"service_name": oracle[2]})
    url = make_url(text)
    options = {key: str(value) for key, value in url.query.items()}
    if url.drivername == "postgresql":
        if options.pop("ssl", "false").lower() == "true":
            options.setdefault("sslmode", "verify-full")
        if schema := options.pop("currentSchema", None):
            options["options"] = f"{options.get('options', '')} -c search_path={schema}".strip()
    return url.set(username=options.pop("user", None), password=options.pop("password", None)).set(query=options)
