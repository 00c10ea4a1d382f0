"""What differs between databases, in one class for each."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec

from sqlalchemy import URL

from guzzle_connectors.datastores.database.vendors.base import Vendor
from guzzle_connectors.extras import from_extra

# Named and not imported, since each would load one of SQLAlchemy's dialects.
_CLASSES = {
    "mariadb": "mysql.MySql",
    "mssql": "sqlserver.SqlServer",
    "mysql": "mysql.MySql",
    "oracle": "oracle.Oracle",
    "postgresql": "postgresql.PostgreSql",
    "sqlite": "sqlite.Sqlite",
}
_EXTRAS = {"oracledb": "oracle", "psycopg": "postgres", "pymysql": "mysql", "pyodbc": "sqlserver"}


def vendor_class(url: URL) -> type[Vendor]:
    driver = url.drivername.partition("+")[2]
    if driver in _EXTRAS and not find_spec(driver):
        from_extra(_EXTRAS[driver], driver)
    module, _, name = _CLASSES.get(url.get_backend_name(), "base.Vendor").partition(".")
    return getattr(import_module(f"{__name__}.{module}"), name)
