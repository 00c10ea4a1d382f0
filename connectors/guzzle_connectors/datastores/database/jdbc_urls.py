"""Turns JDBC URLs into SQLAlchemy's. Each option is translated, known to be only for Java, or refused."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable

import certifi
from sqlalchemy import URL, make_url

from guzzle_magic.errors import ConfigError, nearest

# These tune the Java driver. None changes which server is reached, or how safely.
_JAVA_ONLY = {
    "postgresql": """autosave binaryTransfer defaultRowFetchSize loggerLevel preferQueryMode prepareThreshold
        preparedStatementCacheQueries reWriteBatchedInserts socketTimeout stringtype tcpKeepAlive""",
    "mysql": """allowMultiQueries allowPublicKeyRetrieval autoReconnect cachePrepStmts characterEncoding
        characterSetResults connectionTimeZone defaultFetchSize prepStmtCacheSize prepStmtCacheSqlLimit
        rewriteBatchedStatements serverTimezone socketTimeout tcpKeepAlive tinyInt1isBit useBulkStmts useCompression
        useCursorFetch useJDBCCompliantTimezoneShift useLegacyDatetimeCode useServerPrepStmts useTimezone useUnicode
        yearIsDateType zeroDateTimeBehavior permitMysqlScheme""",
    "sqlserver": """disableStatementPooling loginTimeout packetSize responseBuffering selectMethod
        sendStringParametersAsUnicode sendTimeAsDatetime socketTimeout useBulkCopyForBatchInsert""",
}
_LIBPQ = """application_name channel_binding connect_timeout gssencmode keepalives keepalives_idle options sslcert
    sslkey sslmode sslpassword sslrootcert target_session_attrs"""
_PYMYSQL = "charset connect_timeout read_timeout ssl_ca ssl_cert ssl_check_hostname ssl_key unix_socket write_timeout"
_ODBC = {
    "applicationIntent": "ApplicationIntent",
    "applicationName": "APP",
    "authentication": "Authentication",
    "encrypt": "Encrypt",
    "failoverPartner": "Failover_Partner",
    "hostNameInCertificate": "HostnameInCertificate",
    "integratedSecurity": "Trusted_Connection",
    "multiSubnetFailover": "MultiSubnetFailover",
    "trustServerCertificate": "TrustServerCertificate",
    "workstationID": "WSID",
}
_SQL_SERVER_OPTION = re.compile(r"\s*([^=;]+?)\s*=\s*(?:\{((?:[^}]|\}\})*)\}\s*|([^;{][^;]*|))(?:;|$)|\s*;|\s+$")
_ORACLE = re.compile(
    r"""oracle:(?:thin|oci):(?:(?P<user>[^/@]+)/(?P<password>"[^"]*"|[^@]*))?@
        (?: (?P<host>[\w.-]+|\[.*\]) : (?P<port>\d+) : (?P<sid>[\w.$#]+)
          | (?://)? (?P<place>[\w.:\[\]-]+) / (?P<service>[\w.$#-]+)
          | (?P<dsn>\(.*\) | [\w.-]+ | (?:tcps?:)?//.+) )""",
    re.VERBOSE | re.DOTALL,
)


class _Options:
    """A URL's options, in any letter case. Each is taken out as it is translated."""

    def __init__(self, pairs: Iterable[tuple[str, object]]) -> None:
        self._left = {name.lower(): (name, str(value)) for name, value in pairs}
        self._known: list[str] = []

    def take(self, *names: str) -> str | None:
        self._known += names
        found = [self._left.pop(name.lower())[1] for name in names if name.lower() in self._left]
        return found[0] if found else None

    def is_on(self, *names: str) -> bool | None:
        value = self.take(*names)
        return None if value is None else value.lower() in ("true", "yes", "1", "")

    def chosen(self, name: str, choices: dict[str, str]) -> str | None:
        if (value := self.take(name)) is not None and value.lower() not in choices:
            raise ConfigError(f"The url's {name} is '{value}'.", cure=nearest(value, choices))
        return value and choices[value.lower()]

    def finish(self, kind: str, query: dict[str, str | None]) -> dict[str, str]:
        """The query without its unset options, once nothing unknown is left."""
        self.take(*_JAVA_ONLY[kind].split())
        for name, _ in self._left.values():
            cure = nearest(name, self._known, otherwise="Leave it out, or write a SQLAlchemy URL.")
            raise ConfigError(f"The url has the option '{name}', which cannot be translated from JDBC.", cure=cure)
        return {name: value for name, value in query.items() if value is not None}


def from_jdbc(text: str) -> URL:
    """Raises ValueError if it has no known form."""
    kind = text.partition(":")[0]
    if kind == "sqlserver":
        return _sql_server(text.removeprefix("sqlserver://"))
    if kind == "oracle":
        return _oracle(text)
    # A password may have an @, which SQLAlchemy would take for the end of a user's name.
    place, _, query = text.partition("?")
    url = make_url(place).update_query_string(query)
    login = {"username": url.query.get("user"), "password": url.query.get("password")}
    url = url.difference_update_query(["user", "password"]).set(**login)  # type: ignore[arg-type]
    translate: Callable[[URL, _Options], URL] | None = _TRANSLATORS.get(kind)
    return translate(url, _Options(url.query.items())) if translate else url


def _postgresql(url: URL, options: _Options) -> URL:
    query = {name: options.take(name) for name in _LIBPQ.split()}
    is_unverified = "NonValidatingFactory" in (options.take("sslfactory") or "")
    servers = {"any": "any", "primary": "primary", "master": "primary", "secondary": "standby"}
    translated = {
        "sslmode": ("require" if is_unverified else "verify-full") if options.is_on("ssl") else None,
        "application_name": options.take("ApplicationName"),
        "connect_timeout": options.take("connectTimeout", "loginTimeout"),
        "target_session_attrs": options.chosen("targetServerType", servers | {"prefersecondary": "prefer-standby"}),
    }
    query |= {name: query[name] or value for name, value in translated.items()}
    if schema := options.take("currentSchema"):
        search_path = schema.replace(" ", "\\ ")
        query["options"] = f"{query['options'] or ''} -c search_path={search_path}".strip()
    return url.set(query=options.finish("postgresql", query))


def _mysql(url: URL, options: _Options) -> URL:
    query = {name: options.take(name) for name in _PYMYSQL.split()}
    if milliseconds := int(options.take("connectTimeout") or 0):
        query["connect_timeout"] = str(math.ceil(milliseconds / 1000))
    mode, certificates = _tls_mode(options, url.drivername), options.take("serverSslCert")
    if mode == "disabled":
        query["ssl_disabled"] = "true"
    elif mode != "preferred":
        query["ssl_check_hostname"] = str(mode == "verify_identity").lower()
    if mode.startswith("verify"):  # The driver verifies only against certificates that it is given.
        query["ssl_ca"] = query["ssl_ca"] or certificates or certifi.where()
    return url.set("mysql", query=options.finish("mysql", query))


def _tls_mode(options: _Options, kind: str) -> str:
    """As MySQL's sslMode names it. To MariaDB's driver, useSsl means the strictest mode."""
    modes = {name: name for name in ("disabled", "preferred", "required", "verify_ca", "verify_identity")}
    modes |= {"disable": "disabled", "trust": "required", "verify-ca": "verify_ca", "verify-full": "verify_identity"}
    mode, uses, requires = options.chosen("sslMode", modes), options.is_on("useSSL"), options.is_on("requireSSL")
    verifies, trusts = options.is_on("verifyServerCertificate"), options.is_on("trustServerCertificate")
    if mode or uses is False:
        return mode or "disabled"
    if uses and kind == "mariadb":
        return "required" if trusts else "verify_identity"
    return "verify_ca" if verifies else "required" if requires else "preferred"


def _sql_server(text: str) -> URL:
    place, _, rest = text.partition(";")
    found = list(_SQL_SERVER_OPTION.finditer(rest))
    address = re.fullmatch(r"([^\\:]*)(?:\\([^:]+))?(?::(\d+))?", place)
    if not address or "".join(match[0] for match in found) != rest:
        raise ValueError
    options = _Options((m[1], m[3].strip() if m[2] is None else m[2].replace("}}", "}")) for m in found if m[1])
    host, instance = options.take("serverName", "server") or address[1], options.take("instanceName") or address[2]
    port, database = options.take("portNumber", "port") or address[3], options.take("databaseName", "database")
    user, password = options.take("user", "userName"), options.take("password")
    query = {odbc: options.take(jdbc) for jdbc, odbc in _ODBC.items()}
    query = {name: value and {"true": "yes", "false": "no"}.get(value.lower(), value) for name, value in query.items()}
    # Without a database, SQLAlchemy would take the host for the name of an ODBC data source.
    query |= {"driver": "ODBC Driver 18 for SQL Server", "database": None if database else ""}
    host = f"{host or 'localhost'}\\{instance}" if instance and not port else host or "localhost"  # The port decides.
    number = int(port) if port else None
    return URL.create("mssql+pyodbc", user, password, host, number, database, options.finish("sqlserver", query))


def _oracle(text: str) -> URL:
    if not (found := _ORACLE.fullmatch(text.strip())):
        raise ValueError
    if found["sid"]:
        url = make_url(f"oracle://{found['host']}:{found['port']}").set(database=found["sid"])
    elif found["service"]:
        url = make_url(f"oracle://{found['place']}").set(query={"service_name": found["service"]})
    else:  # The driver reads descriptors, aliases and Easy Connect strings itself.
        url = URL.create("oracle", host=found["dsn"])
    return url.set(username=found["user"], password=found["password"] and found["password"].strip('"'))


_TRANSLATORS = {"postgresql": _postgresql, "mysql": _mysql, "mariadb": _mysql}
