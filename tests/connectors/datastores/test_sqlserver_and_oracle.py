"""With no server: the SQL and types that each is given, and results from cursors that act as its driver's."""

from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import mssql, oracle

from guzzle_connectors.datastores.database.ledger import LEDGER
from guzzle_connectors.datastores.database.vendors.oracle import Oracle
from guzzle_connectors.datastores.database.vendors.sqlserver import SqlServer
from guzzle_magic.sql.parsing import TableName, parse_type

SQL_SERVER, ORACLE = SqlServer(mssql.pyodbc.dialect()), Oracle(oracle.oracledb.dialect())


class Cursor:
    """Each result is a description with rows, or an error that is raised only when it is reached."""

    def __init__(self, *results):
        self._results, self.statements = list(results), []

    def execute(self, sql):
        self.statements.append(sql)
        self.nextset()

    def nextset(self):
        if not self._results:
            return False
        if isinstance(result := self._results.pop(0), Exception):
            raise result
        self.description, self._rows = result
        return True

    def fetchmany(self, size):
        rows, self._rows = self._rows, []
        return rows


def selected(vendor, cursor):
    rows = vendor.select(SimpleNamespace(connection=SimpleNamespace(cursor=lambda: cursor)), "Q", None, list)
    (chunk,) = rows.chunks
    return rows, [(c.name, str(c.type), values[0].as_py()) for c, values in zip(rows.schema, chunk, strict=True)]


@pytest.mark.parametrize(
    ("type_", "on_sql_server", "on_oracle"),
    [
        ("string", "NVARCHAR(max)", "NVARCHAR2(2000)"),
        ("varchar(3000)", "NVARCHAR(max)", "NCLOB"),
        ("timestamp", "DATETIMEOFFSET(6)", "TIMESTAMP WITH TIME ZONE"),
        ("timestamp_ntz", "DATETIME2(6)", "TIMESTAMP"),
        ("date", "DATE", "DATE"),
        ("double", "DOUBLE PRECISION", "BINARY_DOUBLE"),
        ("decimal(38,4)", "NUMERIC(38, 4)", "NUMERIC(38, 4)"),
        ("bigint", "BIGINT", "NUMBER(19)"),
        ("binary", "VARBINARY(max)", "BLOB"),
    ],
)
def test_new_columns_keep_unicode_and_precision(type_, on_sql_server, on_oracle):
    made = [vendor.database_type(parse_type(type_)).compile(vendor.dialect) for vendor in (SQL_SERVER, ORACLE)]
    assert made == [on_sql_server, on_oracle]


@pytest.mark.parametrize(
    ("vendor", "declared", "type_"),
    [
        (ORACLE, oracle.NUMBER(12, 2), "decimal(12,2)"),
        (ORACLE, oracle.NUMBER(30, 0), "decimal(30,0)"),
        (ORACLE, sa.INTEGER(), "decimal(38,0)"),
        (ORACLE, oracle.DATE(), "timestamp_ntz"),
        (ORACLE, oracle.TIMESTAMP(local_timezone=True), "timestamp"),
        (ORACLE, oracle.RAW(16), "binary"),
        (SQL_SERVER, mssql.MONEY(), "decimal(19,4)"),
        (SQL_SERVER, mssql.BIT(), "boolean"),
        (SQL_SERVER, mssql.DATETIMEOFFSET(), "timestamp"),
        (SQL_SERVER, mssql.SMALLDATETIME(), "timestamp_ntz"),
        (SQL_SERVER, mssql.ROWVERSION(), "binary"),
        (SQL_SERVER, mssql.TIME(), "string"),
    ],
)
def test_the_catalogs_types(vendor, declared, type_):
    assert str(vendor.spark_type(declared)) == type_


@pytest.mark.parametrize(
    ("value", "on_sql_server", "on_oracle"),
    [
        (datetime(2024, 3, 1, 9, 0, 5, 997000), "'2024-03-01T09:00:05.000'", "TIMESTAMP '2024-03-01 09:00:05.997000'"),
        (
            datetime(2024, 3, 1, 9, tzinfo=UTC),
            "'2024-03-01T09:00:00.000+00:00'",
            "TIMESTAMP '2024-03-01 09:00:00 +00:00'",
        ),
        (date(2024, 3, 1), "'20240301'", "DATE '2024-03-01'"),
        ("é'%", "N'é''%'", "'é''%'"),
    ],
)
def test_a_watermarks_condition(value, on_sql_server, on_oracle):
    assert SQL_SERVER.at_least("at", value) == f"[at] >= {on_sql_server}"
    assert ORACLE.at_least("at", value) == f'"AT" >= {on_oracle}'


@pytest.mark.parametrize(
    ("vendor", "declared", "given", "stored"),
    [
        (SQL_SERVER, mssql.DATETIME(), "59.995", "09:00:59.997"),  # The examples in the manual's page on datetime.
        (SQL_SERVER, mssql.DATETIME(), "59.999", "09:01:00"),
        (SQL_SERVER, mssql.SMALLDATETIME(), "29.998", "09:00:00"),
        (SQL_SERVER, mssql.SMALLDATETIME(), "30", "09:01:00"),
        (ORACLE, oracle.DATE(), "59.9", "09:00:59"),
    ],
)
def test_times_are_compared_as_they_are_stored(home, vendor, declared, given, stored):
    value = vendor.as_stored(sa.Column("at", declared)).replace("@", f"TIMESTAMP_NTZ '2024-03-01 09:00:{given}'")
    assert home.guzzle.sql(f"SELECT CAST({value} AS string) AS at").to_json() == [{"at": f"2024-03-01 {stored}"}]


def test_a_jobs_own_filter_on_sql_server_gets_the_digits_that_its_column_has():
    texts = [SQL_SERVER.time_text(datetime(2024, 3, 1, 9, 0, 5, micros), "UTC") for micros in (997000, 997001)]
    assert texts == ["2024-03-01T09:00:05.997", "2024-03-01T09:00:05.997001"]


def test_names_are_always_quoted():
    name = TableName(("sales", "Order Lines"))
    assert (SQL_SERVER.table_sql(name), SQL_SERVER.quoted("a]b")) == ("[sales].[Order Lines]", "[a]]b]")
    assert (ORACLE.table_sql(name), ORACLE.quoted("orders")) == ('"SALES"."Order Lines"', '"ORDERS"')


def test_a_new_table_on_sql_server_has_a_key_and_the_ledger_is_unicode():
    made = []
    connection = sa.create_mock_engine(
        "mssql://", lambda ddl, *_: made.append(str(ddl.compile(dialect=SQL_SERVER.dialect)))
    )
    SQL_SERVER.create(connection, SQL_SERVER.table(TableName(("t",)), [sa.Column("id", sa.Integer)]), ["id"])
    SQL_SERVER.create_ledger(connection, LEDGER)
    assert " ".join(made[0].split()) == (
        "CREATE TABLE [t] ( id INTEGER NULL, _guzzle_row BIGINT NOT NULL IDENTITY, PRIMARY KEY (_guzzle_row) )"
    )
    assert "table_name NVARCHAR(255)" in made[1]


def test_sql_server_raises_the_error_of_a_later_statement():
    counted, one = (None, []), ([("n", int, None, 10, 10, 0, True)], [(1,)])
    (cursor := Cursor(counted, one, counted, OSError("the fourth"))).execute("script")
    with pytest.raises(OSError, match="fourth"):
        list(SQL_SERVER.results(cursor))
    with pytest.raises(OSError, match="third"):
        selected(SQL_SERVER, Cursor(counted, one, OSError("third")))


def test_sql_server_describes_a_querys_columns():
    at = datetime.fromisoformat("2024-03-01 09:00:00.5+02:00")
    columns = [("m", Decimal, 19, 4), ("at", str, 34, 7), ("s", str, 34, 0), ("b", bytearray, 8, 0)]
    description = [(name, kind, None, size, size, scale, True) for name, kind, size, scale in columns]
    assert selected(SQL_SERVER, Cursor((description, [(Decimal("1.5"), at, None, None)])))[1] == [
        *[("m", "decimal(19,4)", Decimal("1.5")), ("at", "timestamp", at), ("s", "string", None), ("b", "binary", None)]
    ]


def test_oracle_reads_exact_numbers_and_instants():
    oracledb = pytest.importorskip("oracledb")
    number, at = oracledb.DB_TYPE_NUMBER, datetime(2024, 3, 1, 9)
    columns = [("PRICE", number, 12, 2), ("N", number, 0, -127), ("At", oracledb.DB_TYPE_TIMESTAMP_TZ, 0, 6)]
    description = [(name, kind, None, None, precision, scale, True) for name, kind, precision, scale in columns]
    cursor = Cursor((description, []), (description, [(Decimal("1.5"), Decimal("1E-7"), at)]))
    rows, found = selected(ORACLE, cursor)
    assert cursor.statements[1] == 'SELECT "PRICE", "N", SYS_EXTRACT_UTC("At") FROM (Q\n)'
    assert found == [
        *[("price", "decimal(12,2)", 1.5), ("n", "string", "0.0000001"), ("At", "timestamp", at.replace(tzinfo=UTC))]
    ]
    assert rows.unbounded_numbers == ["n"]
    bound = ORACLE.bound_type(pa.timestamp("us")).dialect_impl(ORACLE.dialect)
    assert bound.get_dbapi_type(oracledb) is oracledb.DB_TYPE_TIMESTAMP


def test_scripts_are_split_as_the_vendors_tools_do():
    assert SQL_SERVER.statements("A; B\ngo\nC '\nGO\n'\nGO\n") == ["A; B\n", "\nC '\nGO\n'\n"]
    script = (
        "A ';' q'[';]'; -- b;\nB;\nBEGIN C; D; END;\n/\nCREATE OR REPLACE PROCEDURE p AS BEGIN E; END;\n/\nF; -- end"
    )
    assert ORACLE.statements(script) == [
        *("A ';' q'[';]'", "-- b;\nB", "BEGIN C; D; END;", "CREATE OR REPLACE PROCEDURE p AS BEGIN E; END;", "F")
    ]
