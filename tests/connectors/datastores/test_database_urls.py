import pytest
from certifi import where

from guzzle_connectors.datastores.database.urls import parse_url
from guzzle_magic import GuzzleError

ODBC = {"driver": "ODBC Driver 18 for SQL Server"}
PG, MY, MS, ORACLE = "postgresql+psycopg", "mysql+pymysql", "mssql+pyodbc", "oracle+oracledb"
DESCRIPTOR = "(DESCRIPTION=(ADDRESS=(HOST=h)(PORT=1))(CONNECT_DATA=(SERVICE_NAME=s)))"
URLS = {
    "postgresql://h:5/d?user=u&ssl=true": (PG, "u", None, "h", 5, "d", {"sslmode": "verify-full"}),
    "postgresql://h/d?password=a@b&ApplicationName=x&reWriteBatchedInserts=true&targetServerType=primary": (
        *(PG, None, "a@b", "h", None, "d"),
        {"application_name": "x", "target_session_attrs": "primary"},
    ),
    "mysql://h/d": (MY, None, None, "h", None, "d", {}),
    "mysql://h/d?useSSL=false&serverTimezone=UTC": (MY, None, None, "h", None, "d", {"ssl_disabled": "true"}),
    "mysql://h/d?useSSL=true&connectTimeout=1500": (MY, None, None, "h", None, "d", {"connect_timeout": "2"}),
    "mysql://h/d?useSSL=true&requireSSL=true": (MY, None, None, "h", None, "d", {"ssl_check_hostname": "false"}),
    "mysql://h/d?sslMode=VERIFY_CA": (
        MY,
        None,
        None,
        "h",
        None,
        "d",
        {"ssl_check_hostname": "false", "ssl_ca": where()},
    ),
    "mariadb://h:1/d?useSsl=true&serverSslCert=ca.pem": (
        *(MY, None, None, "h", 1, "d"),
        {"ssl_check_hostname": "true", "ssl_ca": "ca.pem"},
    ),
    "sqlserver://h:1433;databaseName=d;user=u;encrypt=True;": (
        MS,
        "u",
        None,
        "h",
        1433,
        "d",
        ODBC | {"Encrypt": "yes"},
    ),
    "sqlserver://h;instanceName=i;database=d": (MS, None, None, "h\\i", None, "d", ODBC),
    "sqlserver://h\\i;database=d; portNumber = 2": (MS, None, None, "h", 2, "d", ODBC),
    "sqlserver://;serverName=h;user=u;password={a;b}}=c}": (
        MS,
        "u",
        "a;b}=c",
        "h",
        None,
        None,
        ODBC | {"database": ""},
    ),
    "oracle:thin:@//h:1521/s": (ORACLE, None, None, "h", 1521, None, {"service_name": "s"}),
    "oracle:thin:@h:1521:SID": (ORACLE, None, None, "h", 1521, "SID", {}),
    'oracle:thin:u/"p@w"@h/s.example': (ORACLE, "u", "p@w", "h", None, None, {"service_name": "s.example"}),
    f"oracle:thin:@{DESCRIPTOR}": (ORACLE, None, None, DESCRIPTOR, None, None, {}),
    "oracle:thin:@tcps://h:2484/s": (ORACLE, None, None, "tcps://h:2484/s", None, None, {}),
}


@pytest.mark.parametrize("given", URLS)
def test_jdbc_urls(given):
    url = parse_url(f"jdbc:{given}", None, None)
    assert (*url[:-1], dict(url.query)) == URLS[given]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("sqlserver://h;password=hunter2;instanceNam=i", "'instanceNam'.*'instanceName'"),
        ("sqlserver://h;password={hunter2;user=u", "not a database URL"),
        ("mysql://h/d?password=hunter2&sessionVariables=a", "'sessionVariables'"),
        ("mysql://h/d?sslMode=sometimes", "sslmode is 'sometimes'"),
        ("mysql:replication://a,b/d", "not a database URL"),
        ("postgresql://h/d?socketFactory=x", "'socketFactory'"),
        ("oracle:thin:h", "not a database URL"),
    ],
)
def test_what_cannot_be_translated_is_refused(given, said):
    with pytest.raises(GuzzleError, match=f"(?i){said}") as caught:
        parse_url(f"jdbc:{given}", None, None)
    assert "hunter2" not in str(caught.value)
