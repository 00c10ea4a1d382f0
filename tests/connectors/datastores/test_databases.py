from datetime import date, datetime
from decimal import Decimal

import pytest

from guzzle_connectors.datastores.database import row_writer, target
from guzzle_connectors.datastores.database.vendors import postgresql_copy
from guzzle_magic import GuzzleError
from guzzle_magic.loading.ledger import Ledger
from support.home import counts, framework
from support.sources import copy_job, on_postgres, on_servers

FILES = {"source_file_pattern": "*.csv"}
LOADED = {"table": "loaded"}
TYPED = {"columns": {"id": "int", "price": "decimal(8,2)", "at": "timestamp"}}


def test_a_table_keeps_its_types_even_while_empty(home, database):
    database.execute(
        f"CREATE TABLE t (id bigint, price numeric(8,2), day date, at {database.zoneless}, ok boolean, secret text)"
    )
    copy_job(home, "db", {"table": "t", "exclude_columns": "SECRET"})
    home.run()
    database.execute("INSERT INTO t VALUES (1, 2.5, '2024-03-01', '2024-03-01 09:30:00.25', true, 'x')")
    home.run()
    assert home.rows() == [(1, Decimal("2.50"), date(2024, 3, 1), datetime(2024, 3, 1, 9, 30, 0, 250000), True)]


def test_a_parameter_stays_a_value_in_the_databases_dialect(home, database):
    value = "x\\' OR 1=1 --%s"
    database.execute("CREATE TABLE t (name text)", "INSERT INTO t VALUES ('x\\'' OR 1=1 --%s'), ('other')")
    post_sql = "DELETE FROM t WHERE name = '${name}'; DELETE FROM t WHERE name = 'a;b';"
    copy_job(home, "db", {"query": "SELECT * FROM t WHERE name = '${name}' AND name LIKE 'x%';", "post_sql": post_sql})
    home.guzzle.run_job("job", name=value)
    assert home.rows() == [(value,)]
    assert home.guzzle.sql("SELECT name FROM t WHERE name <> '${v}'", "db", v=value).to_json() == [{"name": "other"}]


def test_a_watermark_on_a_timestamp(home, database):
    database.execute(
        'CREATE TABLE t (id int, "Changed At" timestamp)', "INSERT INTO t VALUES (1, '2024-03-01T09:00:00')"
    )
    copy_job(home, "db", {"table": "t"}, source_keys={"incremental_load": "changed_at"})
    home.run()
    database.execute("INSERT INTO t VALUES (0, '2024-03-01 08:00:00'), (2, '2024-03-01 09:00:00'), (3, NULL)")
    assert [home.run().inserted, home.run().inserted] == [2, 0]
    assert home.rows("id") == [(1,), (2,), (3,)]


@on_postgres
def test_postgres_types_that_spark_lacks_are_text_and_zones_are_kept(home, database):
    query = """SELECT '{"a": 1}'::jsonb j, ARRAY[[1], [2]] a, '1 day'::interval i, 1 / 3.0 n, 'ab'::bytea b,
                      '2024-03-01 09:00+02'::timestamptz at, '00000000-0000-0000-0000-000000000007'::uuid u"""
    copy_job(home, "db", {"query": query}, source_keys={"incremental_load": "at"})
    assert [home.run().inserted, home.run().inserted] == [1, 0]
    third, key = Decimal("0." + "3" * 20), "00000000-0000-0000-0000-000000000007"
    assert home.rows() == [('{"a": 1}', "{{1},{2}}", "1 day", third, b"ab", datetime(2024, 3, 1, 7), key)]


@on_postgres
@pytest.mark.parametrize(
    "value", ["'infinity'::date", "'-infinity'::timestamp", "'NaN'::numeric", "1e30 + 1e-9", "1 / (n - 9000)"]
)
def test_postgres_values_that_cannot_be_held_fail_the_job(home, database, value):
    copy_job(home, "db", {"query": f"SELECT {value} AS x FROM generate_series(1, 9000) n"})
    home.fails("division by zero" if "/" in value else "cannot hold")


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_sqlite_value_of_the_wrong_type_is_an_invalid_row(home, database):
    database.execute("CREATE TABLE t (id integer)", "INSERT INTO t VALUES (1), ('n/a'), (2.5)")
    copy_job(home, "db", {"table": "t"}, schema={"columns": {"id": "int"}}, reject={})
    assert (home.run().rows_rejected, home.rows()) == (2, [(1,)])


def test_an_append_lands_once_through_a_crash_with_its_rejects(home, database, monkeypatch):
    copy_job(home, "inbox", FILES, "db", written=LOADED, schema=TYPED, reject={})
    home.file("a.csv", 'id,price,at,note\n1,2.50,2024-03-01 09:00:00,"a ""b"",\nc"\nx,,,\n')
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ledger, "confirm", lambda *_: 1 / 0)
        home.run()
    assert "already loaded" in home.run().message
    assert database.rows("SELECT id, price FROM loaded WHERE note LIKE 'a \"b\",_c'") == [(1, 2.5)]
    assert database.rows("SELECT id FROM loaded_rejects") == [("x",)]
    database.execute("DROP TABLE loaded")
    assert home.run().inserted == 1
    assert database.rows("SELECT id FROM loaded_rejects") == [("x",)]


def test_only_a_lone_change_says_how_many_rows_it_affected(home, database):
    for statement, said in (
        ("CREATE TABLE t (n int)", "Done."),
        ("INSERT INTO t VALUES (1), (2), (3), (4)", "4 rows affected."),
        ("DELETE FROM t WHERE n < 3;", "2 rows affected."),
        ("DELETE FROM t WHERE n = 3; DELETE FROM t WHERE n = 9", "Done."),
    ):
        assert repr(home.guzzle.sql(statement, "db")) == said


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_merge_is_one_transaction(home, database, key):
    key = key or ("NOT NULL UNIQUE" if database.kind == "mariadb" else "")
    database.execute(
        f"CREATE TABLE loaded (id int {key}, price numeric(8,2) CHECK (price < 99), at timestamp, kept text)",
        "INSERT INTO loaded VALUES (1, 1, '2024-03-01 09:00:00', 'k'), (2, 2, NULL, 'k'), (3, 3, NULL, 'k')",
    )
    merge = {"operation": "merge", "primary_key_columns": "id", "delete_when": "price < 0"}
    copy_job(
        home, "inbox", FILES, "db", written={"table": "LOADED", "merge_schema": True}, target_keys=merge, schema=TYPED
    )
    changes = "id,price,at,extra\n1,1,2024-03-01 09:00:00,\n2,2.5,2024-03-02 00:00:00,e\n3,-1,,\n4,{},,\n"
    home.file("a.csv", changes.format(100))
    with pytest.raises(GuzzleError, match=r"(?i)check constraint|constraint `loaded.price`"):
        home.run()
    added = (None,) * (database.kind == "mariadb")  # Its ALTER TABLE cannot be taken back.
    untouched = [(2, 2, None, "k", *added), (3, 3, None, "k", *added)]
    assert database.rows("SELECT * FROM loaded WHERE id > 1 ORDER BY id") == untouched
    home.file("a.csv", changes.format(4))
    assert [counts(home.run()), counts(home.run())] == [(1, 1, 1), (0, 0, 0)]
    assert database.rows("SELECT id, price, kept, extra FROM loaded ORDER BY id") == [
        (1, 1, "k", None),
        (2, 2.5, "k", "e"),
        (4, 4, None, None),
    ]


def test_history_and_overwrites_in_a_database(home, database):
    dated = framework(valid_from="w_eff_start_date_ts", valid_to="w_eff_end_date_ts")
    home.processing(
        "effective_date_merge", endpoint="db", properties=LOADED, primary_key_columns="id", additional_columns=dated
    )
    copy_job(
        home,
        "lake",
        {"table": "src"},
        "db",
        written={"table": "now"},
        name="now",
        target_keys={"operation": "overwrite"},
    )
    for day, name in (("2024-03-01", "a"), ("2024-03-02", "b")):
        home.put("src", [{"id": 1, "name": name}])
        home.run(business_date=day)
        home.run("now")
    history = database.rows("SELECT name, substr(CAST(valid_to AS char(26)), 1, 19) FROM loaded ORDER BY name")
    assert history == [("a", "2024-03-01 23:59:59"), ("b", None)]
    assert database.rows("SELECT * FROM now") == [(1, "b")]


@on_servers
def test_a_serial_key_is_left_to_the_database_and_lengths_are_checked(home, database):
    database.execute("CREATE TABLE loaded (id serial PRIMARY KEY, code varchar(2))")
    copy_job(home, "inbox", FILES, "db", written=LOADED, reject={"endpoint": "lake"})
    home.file("a.csv", "code\nab\nabc\n")
    assert home.run().rows_rejected == 1
    assert database.rows("SELECT * FROM loaded") == [(1, "ab")]


@on_postgres
@pytest.mark.parametrize(
    ("values", "type_"),
    [(["-1.50", "0"], "38,18"), (["0." + "1" * 38], "38,38"), (["-1" + "0" * 29 + ".5", "0.25" + "0" * 40], "38,8")],
)
def test_a_numeric_without_a_precision_keeps_every_digit(home, database, values, type_):
    database.execute("CREATE TABLE t (n numeric)", f"INSERT INTO t VALUES (NULL), ({'), ('.join(values)})")
    copy_job(home, "db", {"table": "t"})
    home.run()
    assert set(home.arrow()["n"].to_pylist()) == {None, *map(Decimal, values)}
    assert home.types() == {"n": f"decimal({type_})"}


@on_postgres
@pytest.mark.parametrize("kind", ["ingestion", "processing"])
def test_a_numeric_without_a_precision_gains_places_as_its_values_need_them(home, database, kind):
    database.execute("CREATE TABLE t (id int, n numeric)")
    values = ["1.5", "0." + "1" * 20, "2.5"]
    for number, value in enumerate(values):
        database.execute(f"INSERT INTO t VALUES ({number}, {value})")
        if kind == "ingestion":
            copy_job(home, "db", {"table": "t"}, source_keys={"incremental_load": {"watermarking_columns": ["id"]}})
        else:
            home.processing("append", sql=f"SELECT * FROM t WHERE id = {number}", source={"endpoint": "db"})
        home.run()
    assert home.rows() == list(enumerate(map(Decimal, values)))
    assert home.types()["n"] == "decimal(38,20)"

    database.execute(f"INSERT INTO t VALUES (3, {'9' * 25})")
    if kind == "processing":
        home.processing("append", sql="SELECT * FROM t WHERE id = 3", source={"endpoint": "db"})
    home.fails("is not a valid decimal(38,20)", "ALTER COLUMN `n` TYPE string")


@pytest.mark.parametrize("type_", ["int", "text"])
def test_a_merge_reads_only_the_rows_of_its_keys(home, database, monkeypatch, type_):
    keys = [str(n) if type_ == "int" else f"{n}'%s\\" for n in range(300)]
    stored = ", ".join("('{}', 'old')".format(key.replace("'", "''")) for key in keys[1:])
    row_key = ", n serial PRIMARY KEY" if database.kind == "mariadb" else ""
    database.execute(
        f"CREATE TABLE loaded (k {type_}, v text{row_key})", f"INSERT INTO loaded (k, v) VALUES (NULL, 'old'), {stored}"
    )
    merge = {"operation": "merge", "primary_key_columns": "k", "delete_when": "v = 'gone'"}
    copy_job(home, "inbox", FILES, "db", written=LOADED, target_keys=merge)
    home.file("a.csv", f"k,v\n,new\n{keys[0]},new\n{keys[1]},new\n{keys[299]},gone\n")
    read, read_query = [], target.read_query

    def counting(engine, *arguments, **options):
        read.append(len(engine.to_arrow(rows := read_query(engine, *arguments, **options))))
        return rows

    monkeypatch.setattr(target, "read_query", counting)
    monkeypatch.setattr(row_writer, "FEWEST_BULK_CHANGES", 1)
    assert counts(home.run()) == (1, 2, 1)
    assert read[-1] == 3
    assert database.rows("SELECT v, count(*) FROM loaded GROUP BY v ORDER BY v") == [("new", 3), ("old", 297)]


@on_postgres
def test_a_table_that_was_created_again_is_loaded_again(home, database):
    copy_job(home, "inbox", FILES, "db", written=LOADED)
    home.file("a.csv", "id\n1\n")
    assert [home.run().inserted, home.run().inserted] == [1, 0]
    database.execute("DROP TABLE loaded", "CREATE TABLE loaded (id int)")
    assert home.run().inserted == 1


@on_postgres
@pytest.mark.spark
def test_executors_read_ranges_of_one_snapshot(home, database, spark, monkeypatch):
    database.execute(
        """CREATE TABLE t AS SELECT n AS id, timestamptz '2024-03-01Z' + nullif(n, 7) * interval '1 hour' AS at,
                                    n / 4.0 AS share, timestamp '2024-03-01' AS plain FROM generate_series(1, 20) n"""
    )
    copy_job(home, "db", {"table": "t", "parallel_read": {"column": "AT", "partitions": 3}})
    home.run()
    expected, parts, split = home.rows(), [], postgresql_copy.Extract.split

    def changing_the_table(*arguments):
        parts.extend(split(*arguments))
        database.execute("UPDATE t SET at = at + interval '9 hours', share = 0")
        return parts

    monkeypatch.setattr(postgresql_copy.Extract, "split", changing_the_table)
    home.compute = "spark_default"
    assert (home.run().inserted, len(parts)) == (20, 3)
    assert home.rows() == [row for row in expected for _ in "ab"]
    monkeypatch.undo()
    database.execute("UPDATE t SET plain = 'infinity'")
    home.fails("'plain' has a value that a timestamp_ntz cannot hold")


@pytest.mark.parametrize("endpoint", ["lake", "db"])
def test_an_outdated_watermark_does_not_load_rows_again(home, database, endpoint):
    copy_job(home, "lake", {"table": "src"}, endpoint, source_keys={"incremental_load": "id"})
    home.put("src", [{"id": 1}])
    home.run()
    go_back = home.copy_repository()
    home.put("src", [{"id": 1}, {"id": 2}])
    home.run()
    go_back()
    home.put("src", [{"id": 1}, {"id": 2}, {"id": 3}])
    home.fails("older copy", "state set job")
    home.guzzle.command("state", "set", "job", "id=2")
    assert home.run().inserted == 1


def into_table(home, operation="append", **target):
    home.ingestion(target={"endpoint": "db", "operation": operation, "properties": {"table": "t"}, **target})


@pytest.mark.parametrize("target", [{}, {"operation": "merge", "primary_key_columns": "id"}])
def test_a_column_that_the_job_does_not_fill_gets_its_default(home, database, target):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, given text DEFAULT 'x', status text DEFAULT 'new')")
    into_table(home, **target)
    home.file("a.csv", "id,given\n1,\n")
    home.run()
    assert database.rows("SELECT * FROM t") == [(1, None, "new")]


@on_postgres
def test_keys_are_compared_as_the_database_stores_them(home, database):
    database.execute("CREATE TABLE t (id uuid, at timestamp(0), n int)")
    into_table(home, "merge", primary_key_columns=["id", "at"])
    for n in (1, 2):
        home.file("a.csv", f"id,at,n\n{{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}},2024-03-01 10:00:59.7,{n}\n")
        home.run()
    expected = ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", datetime(2024, 3, 1, 10, 1), 2)
    assert database.rows("SELECT id::text, at, n FROM t") == [expected]


@on_servers
def test_an_overwrite_does_not_cascade(home, database):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE child (id int REFERENCES t (id) ON DELETE CASCADE)"
    )
    database.execute("INSERT INTO t VALUES (1)", "INSERT INTO child VALUES (1)")
    into_table(home, "overwrite")
    home.file("a.csv", "id\n1\n")
    home.fails("those of child", "merge")
    assert database.rows("SELECT * FROM child") == [(1,)]
    into_table(home, truncate_partition_columns=[{"name": "id", "value": "${id}"}])
    home.fails("those of child", id=1)
    home.file("a.csv", "id\n2\n")
    home.run(id=2)
    into_table(home, "overwrite", properties={"table": "t", "pre_sql": "DELETE FROM child"})
    home.run()
    assert database.rows("SELECT * FROM t") == [(2,)]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_rounds_no_long_decimal(home, database):
    database.execute("CREATE TABLE t (n decimal(20,2))")
    into_table(home, "overwrite")
    home.file("a.csv", "n\n1234567890123.45\n")
    home.run()
    home.file("a.csv", "n\n123456789012345678.91\n")
    home.fails("SQLite would round")
    assert database.rows("SELECT n FROM t") == [(1234567890123.45,)]
