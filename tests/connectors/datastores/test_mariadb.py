"""What only MySQL and MariaDB do."""

import io
import struct
from datetime import date, datetime
from decimal import Decimal

import pytest

from guzzle_connectors.datastores.database.row_writer import RowWriter
from guzzle_connectors.datastores.database.vendors.base import Vendor
from guzzle_magic import GuzzleError
from support.home import counts, framework
from support.sources import command, copy_job, on_mariadb

pymysql = pytest.importorskip("pymysql")

from guzzle_connectors.datastores.database.vendors import mysql_results  # noqa: E402
from guzzle_connectors.datastores.database.vendors.mysql import MySql  # noqa: E402

FILES = {"source_file_pattern": "*.csv"}
T = {"table": "t"}
TYPES = {
    "longblob": ("x'00ff'", "binary", b"\0\xff"),
    "binary(2)": ("'a'", "binary", b"a\0"),
    "bit(1)": ("1", "boolean", True),
    "bit(12)": ("4095", "long", 4095),
    "bit(64)": ("18446744073709551615", "decimal(20,0)", 2**64 - 1),
    "time(6)": ("'-838:59:58.5'", "string", "-838:59:58.500000"),
    "bigint unsigned": ("18446744073709551615", "decimal(20,0)", 2**64 - 1),
    "int(8) unsigned zerofill": ("12", "long", 12),
    "tinyint(1)": ("5", "long", 5),
    "year": ("2155", "long", 2155),
    "float": ("16777215", "float", 16777215.0),
    "decimal(5,2) unsigned": ("999.99", "decimal(5,2)", Decimal("999.99")),
    "decimal(65,30)": ("1.5", "string", "1.5" + "0" * 29),
    "enum('a', 'b')": ("'b'", "string", "b"),
    "set('a', 'b')": ("'a,b'", "string", "a,b"),
    "json": ("'{\"é\": 1}'", "string", '{"é": 1}'),
    "uuid": ("'123e4567-e89b-12d3-a456-426655440000'", "string", "123e4567-e89b-12d3-a456-426655440000"),
    "varchar(3) character set latin1": ("'é'", "string", "é"),
    "varchar(3) collate utf8mb4_bin": ("'😀'", "string", "😀"),
    "timestamp(6) NULL": ("'2038-01-19 03:14:07.999999'", "timestamp", datetime(2038, 1, 19, 3, 14, 7, 999999)),
}


@on_mariadb
@pytest.mark.parametrize("source", [T, {"query": "SELECT * FROM t"}])
def test_types_come_from_the_catalog(home, database, source):
    kinds = {kind: case for kind, case in TYPES.items() if "table" in source or "65" not in kind}
    database.execute(f"CREATE TABLE t ({', '.join(f'c{n} {kind}' for n, kind in enumerate(kinds))})")
    copy_job(home, "db", source)
    home.run()
    assert list(home.types().values()) == [type_ for _, type_, _ in kinds.values()]
    database.execute(
        "INSERT INTO t VALUES ()", f"INSERT INTO t VALUES ({', '.join(sql for sql, _, _ in kinds.values())})"
    )
    home.run()
    assert home.rows() == [(None,) * len(kinds), tuple(value for _, _, value in kinds.values())]
    sampled = [column.data_type.replace("bigint", "long") for column in command(home, "sample db t").columns]
    assert sampled == [type_ for _, type_, _ in kinds.values()]
    database.execute("CREATE TABLE copy LIKE t")
    copy_job(home, "db", T, "db", written={"table": "copy"})
    home.run()
    assert database.rows("SELECT * FROM copy") == database.rows("SELECT * FROM t")


@on_mariadb
def test_a_sum_is_a_number(home, database):
    database.execute("CREATE TABLE t (n decimal(30,2))", "INSERT INTO t VALUES (1.25), (2)")
    copy_job(home, "db", {"query": "SELECT sum(n) AS n, NULL AS nothing FROM t"})
    home.run()
    assert home.rows() == [(Decimal("3.25"), None)]


@on_mariadb
@pytest.mark.parametrize("keys", [{}, {"incremental_load": "id"}])
@pytest.mark.parametrize(
    ("type_", "value"),
    [("date", "0000-00-00"), ("date", "0000-01-01"), ("datetime", "2024-02-30"), ("timestamp NULL", "0000-00-00")],
)
def test_a_date_that_does_not_exist_is_an_invalid_row(home, database, type_, value, keys):
    home.conf("instance/environments/dev", {"timezone": "Asia/Tokyo"})
    database.execute(
        f"CREATE TABLE t (id int, day {type_})",
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        f"INSERT INTO t VALUES (1, '2024-03-01'), (2, '{value}'), (3, NULL)",
    )
    copy_job(home, "db", T, source_keys=keys)
    home.fails(f"day: '{value}", "is not a valid")
    home.processing("overwrite", source={"endpoint": "db"}, sql="SELECT * FROM t", name="other")
    home.fails(f"day: '{value}", name="other")
    copy_job(home, "db", T, source_keys=keys, reject={})
    assert (home.run().rows_rejected, home.rows("id")) == (1, [(1,), (3,)])
    ((record,),) = home.rows("_raw_record", table="out_rejects")
    assert record.startswith(f"2,{value}")
    assert not keys or home.run().rows_rejected == 0


@on_mariadb
def test_every_statement_of_a_script_runs_and_can_fail(home, database):
    procedure = "CREATE PROCEDURE p() BEGIN INSERT INTO t VALUES (2); SELECT n, DATE '2024-03-01' AS d FROM t; END"
    script = f"CREATE TABLE t (n int); SELECT 1; INSERT INTO t VALUES (1); {procedure};"
    copy_job(home, "db", {"query": "CALL p()", "pre_sql": script})
    home.run()
    assert home.rows() == [(1, date(2024, 3, 1)), (2, date(2024, 3, 1))]
    assert home.guzzle.sql("SELECT 1; SELECT min(n) AS n FROM t", "db").to_json() == [{"n": 1}]
    copy_job(home, "db", {"query": "SET @n = 1; SELECT CAST(@n AS float) AS f"})
    home.fails("six digits", "'f'")
    copy_job(home, "db", {"query": "# One row.\n(SELECT CAST(16777215 AS float) AS f)"}, written={"table": "f"})
    home.run()
    assert home.rows(table="f") == [(16777215,)]
    with pytest.raises(GuzzleError, match="missing' doesn't exist"):
        home.guzzle.sql("SELECT 1; DELETE FROM missing; SELECT 2", "db")


@on_mariadb
def test_an_error_after_many_rows_fails_the_job(home, database):
    copy_job(home, "db", {"query": "SELECT if(seq = 900000, (SELECT 1 UNION SELECT seq), seq) n FROM seq_1_to_999999"})
    home.fails("Subquery returns more than 1 row")


@on_mariadb
def test_values_of_every_length_are_read(home, database):
    """The lengths at which the protocol changes how it gives them, or splits a row."""
    lengths = [0, 250, 251, 2**16 - 1, 2**16, *range(2**24 - 7, 2**24 - 3), 2**24, 1]
    rows = " UNION ALL ".join(f"SELECT {length} AS n" for length in lengths)
    copy_job(home, "db", {"query": f"SELECT repeat(x'fe', n) AS b, nullif('x', 'x') AS nothing FROM ({rows}) r"})
    home.run()
    assert sorted(map(len, found := home.arrow()["b"].to_pylist())) == sorted(lengths)
    assert set(b"".join(found)) == {0xFE}


def packet(payload):
    return struct.pack("<I", len(payload)) + payload


@pytest.mark.parametrize("read_bytes", range(1, 12))
def test_packets_may_be_cut_anywhere_and_must_end(read_bytes, monkeypatch):
    monkeypatch.setattr(mysql_results, "_READ_BYTES", read_bytes)
    monkeypatch.setattr(mysql_results, "BLOCK_BYTES", 12)
    sent = packet(b"\x01a\xfb") + packet(b"\x00\x02\xfe\xff") + packet(b"\xfb\x00") + packet(b"\xfe\0\0\0\0")

    def rows(data):
        blocks = mysql_results.read_blocks(io.BufferedReader(io.BytesIO(data)), 2)
        return [row for block in blocks for row in zip(*(column.to_pylist() for column in block), strict=True)]

    assert rows(sent) == [(b"a", None), (b"", b"\xfe\xff"), (None, b"")]
    for end in range(len(sent)):
        with pytest.raises(pymysql.OperationalError, match="lost"):
            rows(sent[:end])


@on_mariadb
@pytest.mark.parametrize("before", ["nothing", "a load", "a dropped table"])
def test_a_failed_load_that_changed_the_tables_shape_is_not_recorded(home, database, monkeypatch, before):
    schema = {"columns": [{"name": "name", "optional": True}]} if before == "a dropped table" else {}
    copy_job(home, "inbox", FILES, "db", written=T | {"merge_schema": True}, schema=schema)
    if before != "nothing":
        home.file("a.csv", "id\n1\n")
        home.run()
    if before == "a dropped table":
        database.execute("DROP TABLE t")
    home.file("b.csv", "id,name\n2,b\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RowWriter, "insert", lambda *_: 1 / 0)
        home.run()
    home.run()
    assert home.run().inserted == 0
    assert database.rows("SELECT * FROM t ORDER BY id") == [("1", None)] * (before != "nothing") + [("2", "b")]


@on_mariadb
@pytest.mark.parametrize("operation", ["merge", "effective_date_merge"])
def test_a_new_table_can_be_merged_into_again(home, database, operation):
    dated = framework(valid_from="w_eff_start_date_ts", valid_to="w_eff_end_date_ts") * (operation != "merge")
    keys = {"operation": operation, "primary_key_columns": "k", "additional_columns": dated}
    columns = {"columns": {"at": "timestamp", "ok": "boolean"}}
    copy_job(home, "inbox", FILES, "db", written=T, target_keys=keys, schema=columns)
    for day, (ok, changed) in enumerate([("true", 4), ("true", 0), ("false", 4)], 1):
        rows = (f"{key},2024-03-01 09:00:00.000001,{ok}\n" for key in ("a", "A", "", "x" * 5000))
        home.file("a.csv", "k,at,ok\n" + "".join(rows) + "\n" * day)
        assert max(counts(home.run(business_date=f"2024-03-0{day}"))) == changed
    assert database.rows("SELECT at, count(*) FROM t WHERE NOT ok GROUP BY at") == [
        (datetime(2024, 3, 1, 9, 0, 0, 1), 4)
    ]
    assert [row[4] for row in database.rows("SHOW INDEX FROM t")] == ["_guzzle_row", "k"]
    assert "_guzzle_row" not in [column.name for column in command(home, "sample db t").columns]


@on_mariadb
def test_a_table_without_a_key_is_told_how_to_get_one(home, database):
    database.execute("CREATE TABLE t (id int, at datetime, n int)")
    copy_job(home, "inbox", FILES, "db", written=T, target_keys={"operation": "merge", "primary_key_columns": "at"})
    home.file("a.csv", "id,at,n\n0,2024-03-01 09:00:00.7,1\n")
    database.execute(str(home.fails("primary key")).partition("such as: ")[2])
    home.run()
    home.file("a.csv", "id,at,n\n0,2024-03-01 09:00:00.7,2\n")
    assert counts(home.run()) == (0, 1, 0)


@on_mariadb
def test_a_lenient_server_changes_no_value(home, database, mariadb):
    database.execute("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n tinyint)")
    copy_job(home, "inbox", FILES, "db", written=T)
    mariadb.execute("SET GLOBAL sql_mode = ''")
    try:
        home.file("a.csv", "id,n\n0,300\n")
        home.fails("column 'n'")
        home.file("a.csv", "id,n\n0,3\n")
        home.run()
    finally:
        mariadb.execute("SET GLOBAL sql_mode = DEFAULT")
    assert database.rows("SELECT * FROM t") == [(0, 3)]


@on_mariadb
def test_a_table_without_transactions_is_refused(home, database):
    database.execute("CREATE TABLE t (id int) ENGINE = MyISAM")
    copy_job(home, "inbox", FILES, "db", written=T)
    home.file("a.csv", "id\n1\n")
    home.fails("MyISAM", "InnoDB")


@on_mariadb
def test_a_password_in_any_script_and_a_demand_for_tls(home, database, mariadb):
    mariadb.execute("SET NAMES utf8mb4; CREATE OR REPLACE USER zoe@'127.0.0.1' IDENTIFIED BY 'pä&@ß€'")
    url = f"jdbc:mysql://127.0.0.1:{mariadb.port}/?user=zoe&password=p%C3%A4%26@%C3%9F%E2%82%AC"
    home.conf("instance/physical-endpoints/db", {"technology": "jdbc", "url": url})
    assert home.guzzle.sql("SELECT 1 AS n", "db").to_json() == [{"n": 1}]
    assert command(home, "browse db").to_json() == []
    with pytest.raises(GuzzleError, match="no such table"):
        command(home, "sample db t")
    home.conf("instance/physical-endpoints/db", {"technology": "jdbc", "url": f"{url}&sslMode=REQUIRED"})
    with pytest.raises(GuzzleError, match="SSL"):
        home.guzzle.sql("SELECT 1", "db")


@on_mariadb
def test_spark_reads_and_writes_the_same(home, database, spark):
    home.conf("instance/environments/dev", {"timezone": "Asia/Tokyo"})
    database.execute(
        "CREATE TABLE t (id bigint unsigned PRIMARY KEY, at timestamp(6) NULL, day date, b blob)",
        "CREATE TABLE copy LIKE t",
        "SET sql_mode = ''",
        "INSERT INTO t VALUES (1, '2024-03-01 09:00:00.5', '2024-03-01', x'ff'), (2, NULL, '0000-00-00', NULL)",
    )
    home.compute = "spark_default"
    merge = {"operation": "merge", "primary_key_columns": "id"}
    copy_job(home, "db", T, "db", written={"table": "copy"}, target_keys=merge, reject={})
    assert (home.run().rows_rejected, counts(home.run())) == (1, (0, 0, 0))
    assert database.rows("SELECT * FROM copy") == database.rows("SELECT * FROM t WHERE id = 1")


@on_mariadb
@pytest.mark.parametrize(
    ("columns", "cursor", "stored"),
    [("id, at", "at", "at='2024-03-01 09:00:00'"), ("id, opens", "id", "id='1'"), ("id", "id", None)],
)
def test_a_watermark_from_before_types_came_from_the_catalog(home, database, monkeypatch, columns, cursor, stored):
    database.execute(
        "CREATE TABLE t (id int, at timestamp NULL, opens time)", "INSERT INTO t VALUES (1, '2024-03-01 09:00', '9:00')"
    )
    copy_job(home, "db", {"query": f"SELECT {columns} FROM t"}, source_keys={"incremental_load": cursor})
    with monkeypatch.context() as patch:  # Those types were the driver's.
        patch.setattr(MySql, "reader_version", 0)
        patch.setattr(MySql, "select", Vendor.select)
        home.run()
    database.execute("INSERT INTO t VALUES (2, '2024-03-01 09:01', '9:00')")
    if stored:
        home.fails(f"state set job {stored}")
        command(home, f"state set job {stored}")
    assert [home.run().inserted, home.run().inserted] == [1, 0]
