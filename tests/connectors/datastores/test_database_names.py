"""Names are resolved in the database's catalog, and its sessions are in the environment's zone."""

from datetime import datetime

import pytest

from guzzle_connectors.datastores.database.store import DatabaseStore
from guzzle_magic.sql.parsing import TableName
from support.sources import command, copy_job, on, on_mariadb, on_postgres, on_servers

NAMES = ["user", "order", "Order Lines", "UserPrefs", "current_date", "dual", "per%cent:x", "a-b", "Größe", "it's"]


def other_schema(database, name):
    """On MariaDB a schema is a database, which all tests share."""
    name += f"_{database.engine.url.database}" * (database.kind == "mariadb")
    database.execute(f'CREATE SCHEMA "{name}"')
    return name


def test_a_table_of_any_name_is_read_and_written(home, database):
    for number, name in enumerate(NAMES):
        columns = '"select" int PRIMARY KEY, "Unit %" int'
        database.execute(f'CREATE TABLE "{name}" ({columns})', f'INSERT INTO "{name}" VALUES ({number}, 1)')
        copy_job(
            home, "db", {"table": name}, written={"table": f"t{number}"}, source_keys={"incremental_load": "select"}
        )
        assert [home.run().inserted, home.run().inserted] == [1, 0]
        assert home.rows(table=f"t{number}") == [(number, 1)]
        home.put("src", [{"select": number, "Unit %": 2}, {"select": -1, "Unit %": 3}])
        merge = {"operation": "merge", "primary_key_columns": "select"}
        copy_job(home, "lake", {"table": "src"}, "db", written={"table": name}, target_keys=merge, name="back")
        home.run("back")
        assert database.rows(f'SELECT * FROM "{name}" ORDER BY 1') == [(-1, 3), (number, 2)]


@on_servers
def test_schemas_are_browsed_and_found_in_any_spelling(home, database):
    sales = other_schema(database, "Sales")
    database.execute(
        f'CREATE TABLE "{sales}"."Orders" (id int PRIMARY KEY)',
        f'INSERT INTO "{sales}"."Orders" VALUES (7)',
        f'CREATE VIEW "Order Lines" AS SELECT * FROM "{sales}"."Orders"',
    )
    for name in (f"{sales}.Orders", f"{sales.lower()}.ORDERS", f'"{sales}".[Orders]', "`order lines`"):
        copy_job(home, "db", {"table": name, "filter": "id > 0"}, target_keys={"operation": "overwrite"})
        home.run()
        assert home.rows() == [(7,)]
    copy_job(home, "lake", {"table": "out"}, "db", written={"table": f"{sales.lower()}.Copy"})
    home.run()
    assert database.rows(f'SELECT * FROM "{sales}".copy') == [(7,)]
    listed = [row["name"] for row in command(home, "browse db").to_json()]
    assert [name for name in listed if "." not in name or name.startswith(sales)] == [
        *("`Order Lines`", f"{sales}.Orders", f"{sales}.copy")
    ]
    assert not [name for name in listed if name.startswith(("information_schema", "pg_", "mysql", "sys"))]
    assert command(home, "sample db 'Order Lines'").rows == [(7,)]


def test_the_catalog_gives_tables_columns_and_keys(home, database):
    database.execute("CREATE TABLE t (a bigint, b date, PRIMARY KEY (b, a))", "CREATE VIEW v AS SELECT * FROM t")
    url = database.engine.url.render_as_string(hide_password=False)
    with DatabaseStore(technology="database", url=url).server.catalog() as catalog:
        assert [name for name in catalog.tables(with_views=False) if len(name.parts) == 1] == [TableName(("t",))]
        table = catalog.table(TableName(("T",)))
        assert [(column.name, str(column.type)) for column in catalog.columns(table)] == [
            ("a", "bigint"),
            ("b", "date"),
        ]
        assert catalog.primary_key(table) == ["b", "a"]


@on_servers
def test_names_that_differ_only_in_case_are_told_apart(home, database):
    database.execute('CREATE TABLE "Ab" AS SELECT 1 AS n', 'CREATE TABLE "aB" AS SELECT 2 AS n')
    copy_job(home, "db", {"table": "ab"})
    home.fails("'ab' could be any of Ab, aB")
    copy_job(home, "db", {"table": "aB"})
    home.run()
    assert home.rows() == [(2,)]


@pytest.mark.parametrize("name", ["user", "current_date", "orders WHERE 1 = 1"])
def test_a_name_that_is_no_table_is_not_run_as_sql(home, database, name):
    database.execute("CREATE TABLE users (id int)", "CREATE TABLE orders (id int)")
    copy_job(home, "db", {"table": name})
    home.fails(f"There is no table {name}", *["'users'"] * (name == "user"))


@on_postgres
def test_what_the_catalog_does_not_list_can_be_read(home, database):
    database.execute("CREATE MATERIALIZED VIEW \"Sums\" AS SELECT 'pg_am' AS relname")
    for name in ("sums", "PG_CLASS", f"{database.engine.url.database}.public.sums"):
        properties = {"table": name, "filter": "relname = 'pg_am'", "include_columns": "relname"}
        copy_job(home, "db", properties, target_keys={"operation": "overwrite"})
        home.run()
        assert home.rows() == [("pg_am",)]
    copy_job(home, "db", {"table": "another.public.sums"})
    home.fails("There is no table another.public.sums")


@on("sqlite")
def test_a_sqlite_query_has_the_types_of_its_columns_while_empty(home, database):
    database.execute("CREATE TABLE t (id integer, price decimal(8,2), name varchar(2))")
    copy_job(home, "db", {"query": "SELECT id, price AS cost, name FROM t"})
    home.run()
    database.execute("INSERT INTO t VALUES (1, 2, 'abc')")
    home.run()
    assert (home.types(), home.rows()) == ({"id": "long", "cost": "double", "name": "string"}, [(1, 2.0, "abc")])


def instants(home, database, zone, *times):
    home.conf("instance/environments/dev", {"timezone": zone})
    type_ = "timestamp(6) NULL" if database.kind == "mariadb" else "timestamptz"
    database.execute(f"CREATE TABLE t (ts {type_})")
    add_instants(database, *times)


def add_instants(database, *times):
    offset = "" if database.kind == "mariadb" else "Z"
    database.execute(*(f"INSERT INTO t VALUES ('{time}{offset}')" for time in times))


@on_servers
def test_a_query_and_its_scripts_run_in_the_environments_zone(home, database):
    instants(home, database, "Asia/Tokyo", "2024-02-29 14:59:59", "2024-02-29 15:00:00.25", "2024-03-01 15:00:00")
    query = {
        "query": "SELECT * FROM t WHERE ts >= '${business_date}'",
        "pre_sql": "DELETE FROM t WHERE ts >= '2024-03-02'",
    }
    copy_job(home, "db", query)
    home.run(business_date="2024-03-01")
    assert home.rows() == [(datetime(2024, 2, 29, 15, 0, 0, 250000),)]


@on_servers
def test_an_endpoint_may_have_a_zone_of_its_own(home, database):
    instants(home, database, "Europe/Vienna", "2024-02-29 23:30:00", "2024-03-01 00:30:00")
    url = database.engine.url.render_as_string(hide_password=False)
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": url, "timezone": "UTC"})
    copy_job(home, "db", {"table": "t", "filter": "ts >= '2024-03-01'"})
    home.run()
    assert home.rows() == [(datetime(2024, 3, 1, 0, 30),)]


@on_servers
@pytest.mark.parametrize("zone", ["Europe/Paris", "Europe/Vienna"])
def test_a_watermark_on_instants_when_the_clocks_go_back(home, database, zone, request):
    if (database.kind, zone) == ("mariadb", "Europe/Paris"):  # It never learns Vienna.
        request.getfixturevalue("mariadb").learn_zone(zone)
    instants(home, database, zone, "2024-10-27 00:40:00")
    copy_job(home, "db", {"table": "t"}, source_keys={"incremental_load": "ts"})
    home.run()
    for time in ("2024-10-27 01:10:00", "2024-10-27 01:40:00"):
        add_instants(database, time)
        assert [home.run().inserted, home.run().inserted] == [1, 0]
    assert home.rows() == [(datetime(2024, 10, 27, *time),) for time in ((0, 40), (1, 10), (1, 40))]
    database.execute("CREATE TABLE copy AS SELECT * FROM t WHERE 1 = 0")
    copy_job(home, "lake", {"table": "out"}, "db", written={"table": "copy"})
    home.run()
    assert database.rows("SELECT * FROM copy ORDER BY 1") == database.rows("SELECT * FROM t ORDER BY 1")


@on_servers
def test_a_jobs_own_watermark_filter_gets_the_instant(home, database):
    instants(home, database, "America/Lima", "2024-03-01 12:00:00.5")
    incremental = {"watermarking_columns": "ts", "filter": "ts >= @1"}
    copy_job(home, "db", {"table": "t"}, source_keys={"incremental_load": incremental})
    home.run()
    add_instants(database, "2024-03-01 12:00:00", "2024-03-01 12:00:01")
    assert [home.run().inserted, home.run().inserted] == [1, 0]


@on_mariadb
def test_a_server_that_lacks_the_zone_compares_no_instant_by_todays_offset(home, database, mariadb):
    instants(home, database, "Europe/Madrid", "2024-01-01 22:30:00", "2024-07-01 22:30:00")
    copy_job(home, "db", {"query": "SELECT ts AS at FROM t ORDER BY ts"}, written={"table": "plain"})
    assert home.run().inserted == 2
    copy_job(home, "db", {"query": "SELECT day(ts) AS day FROM t"})
    home.fails("'ts'", "Europe/Madrid", "mysql_tzinfo_to_sql")
    mariadb.learn_zone("Europe/Madrid")
    home.run()
    assert home.rows() == [(1,), (2,)]
