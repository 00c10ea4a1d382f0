"""The mirror job, on each database that the tests can start."""

import ast
import json
import os
import subprocess
import sys
from collections import Counter
from datetime import datetime

import pytest
from deltalake import DeltaTable

from guzzle_connectors.datastores.database.postgresql_snapshot import SharedSnapshot
from guzzle_magic import GuzzleError
from guzzle_magic.jobs.mirror.table_load import TableLoad
from support.batches import contexts, group
from support.forms import open_ui
from support.home import counts
from support.manual import ROOT, Reader
from support.server import Api
from support.stores import STORES, keep_repository_on

on_postgres = pytest.mark.parametrize("database", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True)
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def mirror(home, *tables, target=None, name="job", **source):
    source = {"endpoint": "db", "tables": list(tables), **source}
    home.job(name, {"job": {"type": "mirror"}, "source": source, "target": {"endpoint": "lake", **(target or {})}})


def by_table(run):
    return {row["table"]: row for row in run.results["Tables"]}


@pytest.fixture
def shop(database, home):
    database.execute(
        f"CREATE TABLE orders (id integer PRIMARY KEY, qty integer, changed_at {database.zoneless})",
        "INSERT INTO orders VALUES (1, 1, '2024-01-01 00:00:00'), (2, 2, '2024-02-01 00:00:00'),"
        " (3, 3, '2024-03-01 00:00:00')",
        "CREATE TABLE items (id integer, line integer, sku varchar(9), PRIMARY KEY (id, line))",
        "INSERT INTO items VALUES (1, 1, 'a'), (1, 2, 'b')",
        "CREATE TABLE notes (note varchar(9))",
        "INSERT INTO notes VALUES ('x'), ('x'), (NULL)",
    )
    mirror(home)
    return database


def test_each_table_equals_its_source_whatever_its_key(shop, home):
    assert counts(home.run()) == (8, 0, 0)
    shop.execute(
        "UPDATE orders SET qty = 9 WHERE id = 1",
        "DELETE FROM items WHERE line = 1",
        "INSERT INTO items VALUES (2, 1, 'c')",
        "INSERT INTO notes VALUES ('x')",
    )
    tables = by_table(home.run())
    assert home.rows("id", "qty", table="orders") == [(1, 9), (2, 2), (3, 3)]
    assert home.rows(table="items") == [(1, 2, "b"), (2, 1, "c")]
    assert home.rows(table="notes") == [(None,), ("x",), ("x",), ("x",)]
    assert [tables["items"][count] for count in ("inserted", "updated", "deleted")] == [1, 0, 1]
    assert home.types("orders")["changed_at"] == "timestamp_ntz"


def test_unchanged_tables_get_no_commit_and_emptied_ones_are_emptied(shop, home):
    home.run()
    assert counts(home.run()) == (0, 0, 0)
    assert [home.version(table) for table in ("orders", "items", "notes")] == [0, 0, 0]
    shop.execute("DELETE FROM orders", "DELETE FROM notes")
    home.run()
    assert home.rows(table="orders") == home.rows(table="notes") == []


@on_sqlite
def test_an_edit_of_a_copy_is_put_right_though_the_source_is_unchanged(shop, home):
    home.run()
    for statement in ("UPDATE orders SET qty = 0", "INSERT INTO items VALUES (1, 1, 'a')", "DELETE FROM notes"):
        home.guzzle.command("sql", statement, "endpoint=lake")
    home.run()
    assert home.rows("qty", table="orders") == [(1,), (2,), (3,)]
    assert [len(home.rows(table=table)) for table in ("items", "notes")] == [2, 3]


@on_sqlite
def test_an_unchanged_copy_with_a_change_feed_gets_no_commit(shop, home):
    home.run()
    DeltaTable(home.path("orders")).alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    assert (counts(home.run()), home.version("orders")) == ((0, 0, 0), 1)


def test_a_new_table_is_picked_up_and_a_vanished_one_kept(shop, home):
    home.run()
    shop.execute("DROP TABLE notes", 'CREATE TABLE "Order Lines" ("unit price" integer)')
    for _ in range(2):
        run = home.run()
        assert run.status == "WARNING" and "No longer in the source, and kept: notes." in run.message
    assert len(home.rows(table="notes")) == 3 and list(home.types("Order Lines")) == ["unit price"]
    mirror(home, exclude_tables="notes")
    assert home.run().status == "SUCCESS"


@on_postgres
@pytest.mark.parametrize("watermark", [None, "at"])
def test_a_table_that_gains_a_key_loses_its_duplicates(database, home, watermark):
    database.execute("CREATE TABLE out AS SELECT 1 AS id, 5 AS at FROM generate_series(1, 2)")
    mirror(home, {"name": "out", "watermark": watermark})
    home.run()
    database.execute("DELETE FROM out; INSERT INTO out VALUES (1, 5); ALTER TABLE out ADD PRIMARY KEY (id)")
    home.run()
    assert home.rows() == [(1, 5)]


@on_sqlite
def test_a_history_whose_key_has_narrowed_is_refused_until_it_has_caught_up(shop, home):
    mirror(home, "items", target={"history": True})
    home.run(business_date="2024-05-01")
    shop.execute("DELETE FROM items WHERE line = 2")
    mirror(home, {"name": "items", "primary_key_columns": "id"}, target={"history": True})
    home.fails("several current rows", business_date="2024-05-02")
    for keys in (["id", "line"], ["id"]):
        mirror(home, {"name": "items", "primary_key_columns": keys}, target={"history": True})
        home.run(business_date="2024-05-02")
    assert [line for line, end in home.rows("line", "_valid_to", table="items") if not end] == [1]


def test_a_watermark_reads_only_changes_and_still_finds_deletes_and_late_commits(shop, home):
    mirror(home, {"name": "orders", "watermark": "changed_at"})
    home.run()
    assert (home.run().rows_read, home.version("orders")) == (1, 0)
    shop.execute("DELETE FROM orders WHERE id = 1", "UPDATE orders SET qty = 30 WHERE id = 3")
    assert counts(home.run()) == (0, 1, 1)
    shop.execute("UPDATE orders SET qty = 20, changed_at = '2024-02-02 00:00:00' WHERE id = 2")
    shop.execute("INSERT INTO orders VALUES (4, 4, '2023-01-01 00:00:00'), (5, 5, NULL)")
    assert counts(home.run()) == (2, 1, 0)
    shop.execute("ALTER TABLE orders ADD COLUMN shop integer DEFAULT 7")
    home.run()
    assert home.rows("id", "qty", "shop", table="orders") == [(2, 20, 7), (3, 30, 7), (4, 4, 7), (5, 5, 7)]


@on_sqlite
def test_a_full_load_reads_what_the_watermark_cannot_show(shop, home):
    mirror(home, {"name": "*", "watermark": "changed_at"})
    assert "no timestamp, date or number column 'changed_at'" in by_table(home.run())["items"]["note"]
    shop.execute("UPDATE orders SET qty = 10 WHERE id = 1")
    assert counts(home.run()) == (0, 0, 0)
    assert counts(home.run(**{"guzzle.ingestion.load_type": "F"})) == (0, 1, 0)


def test_filters_and_excluded_columns_add_up(shop, home):
    own = {"name": "orders", "filter": "id > ${low}", "exclude_columns": "qty", "target_table": "sales"}
    mirror(home, own, {"name": "ord*", "filter": "id < 3 OR id > 9", "exclude_columns": "changed_at"})
    home.run(low=0)
    assert home.rows(table="sales") == [(1,), (2,)]
    home.run(low=1)
    assert home.rows(table="sales") == [(2,)]


def test_a_parameter_in_a_filter_stays_a_value(shop, home):
    mirror(home, {"name": "items", "filter": "sku IN ('a', '${sku}')"})
    home.run(sku="\\') OR ('1' = '1")
    assert home.rows("sku", table="items") == [("a",)]


@on_sqlite
def test_a_key_of_the_jobs_own_is_checked_and_one_failure_stops_no_other_table(shop, home):
    mirror(home, "*", {"name": "notes", "primary_key_columns": "note"})
    error = home.fails("1 of 3 tables failed (notes)", "duplicate key")
    assert (home.version("notes"), len(home.rows(table="orders")), error.result.inserted) == (None, 3, 5)
    inside = home.guzzle.command("runs", error.result.job_instance_id).runs
    assert {run.name: run.status for run in inside} == {
        "job: items": "SUCCESS",
        "job: notes": "FAILED",
        "job: orders": "SUCCESS",
    }


@pytest.mark.parametrize("watermark", [None, "changed_at"])
def test_a_history_keeps_every_version(shop, home, watermark):
    mirror(home, {"name": "orders", "watermark": watermark}, target={"history": True})
    home.run(business_date="2024-05-01")
    shop.execute("UPDATE orders SET qty = 9, changed_at = '2024-05-02 00:00:00' WHERE id = 1")
    shop.execute("DELETE FROM orders WHERE id = 2")
    for day in ("2024-05-02", "2024-05-03"):
        home.run(business_date=day)
    first, end = datetime(2024, 5, 1), datetime(2024, 5, 1, 23, 59, 59, 999_999)
    assert home.rows("id", "qty", "_valid_from", "_valid_to", table="orders") == [
        (1, 1, first, end),
        (1, 9, datetime(2024, 5, 2), None),
        (2, 2, first, end),
        (3, 3, first, None),
    ]
    assert home.version("orders") == 1


@on_sqlite
def test_a_history_needs_a_key_and_is_never_flattened(shop, home):
    mirror(home, target={"history": True})
    home.fails("notes: A history needs a key")
    mirror(home, "orders")
    home.fails("The copy was made with `history`")


@on_sqlite
def test_a_misspelt_name_lets_nothing_through(shop, home):
    mirror(home, "*", {"name": "oders", "exclude_columns": "qty"})
    home.fails("no table 'oders'", "Did you mean 'orders'?")
    mirror(home, exclude_tables="order")
    home.fails("exclude_tables names 'order'")
    assert not (home.root / "data/lake").exists()


@on_sqlite
def test_it_takes_over_only_its_own_tables(shop, home):
    home.put("orders", [{"id": 99}])
    home.fails("orders", "is not a copy of this one")
    assert home.rows(table="orders") == [(99,)]
    mirror(home, "items", name="renamed")
    assert home.run("renamed").status == "SUCCESS"
    mirror(home, {"name": "notes", "target_table": "items"}, name="other")
    home.fails("written by the job 'renamed: items'", name="other")


@on_sqlite
def test_schema_changes_can_be_refused(shop, home):
    mirror(home, target={"on_schema_change": "fail"})
    home.run()
    shop.execute("ALTER TABLE items ADD COLUMN price integer")
    home.fails("1 of 3 tables failed (items)", "price")


@on_postgres
@pytest.mark.parametrize(
    ("before", "after", "value"), [("integer", "text", "'007'"), ("numeric(5, 2)", "float8", "1.005")]
)
def test_a_retyped_column_is_refused_until_the_copy_follows(database, home, before, after, value):
    database.execute(f"CREATE TABLE out (id integer PRIMARY KEY, x {before}); INSERT INTO out VALUES (1, 7)")
    mirror(home)
    home.run()
    database.execute(f"ALTER TABLE out ALTER x TYPE {after}; UPDATE out SET x = {value}")
    new_type = "string" if after == "text" else "double"
    home.fails(f"ALTER COLUMN `x` TYPE {new_type}")
    home.guzzle.command("sql", f"ALTER TABLE out ALTER COLUMN x TYPE {new_type}", "endpoint=lake")
    home.run()
    assert home.rows() == [(1, ast.literal_eval(value))]


@on_postgres
def test_values_that_only_change_places_are_found_among_many_rows(database, home):
    database.execute(
        "CREATE TABLE out AS SELECT i AS id, i AS a, nullif(i + 1, 4) AS b FROM generate_series(1, 5000) i",
        "ALTER TABLE out ADD PRIMARY KEY (id)",
    )
    mirror(home)
    home.run()
    database.execute(
        "UPDATE out SET a = b, b = a WHERE id IN (2, 3)",
        "UPDATE out SET a = 21 - a WHERE id IN (10, 11)",
        "UPDATE out SET id = 0 WHERE id = 5000",
    )
    run = home.run()
    assert (run.rows_read, counts(run)) == (5000, (1, 4, 1))
    expected = {i: (i, i + 1) for i in range(1, 5000)}
    expected |= {0: (5000, 5001), 2: (3, 2), 3: (None, 3), 10: (11, 11), 11: (10, 12)}
    assert {key: (a, b) for key, a, b in home.rows()} == expected


@on_sqlite
def test_a_preview_counts_and_writes_nothing(shop, home):
    assert home.guzzle.command("preview", "job", "job").inserted == 8
    assert not (home.root / "data/lake").exists()


@on_sqlite
def test_undo_takes_back_every_table_and_the_next_run_catches_up(shop, home):
    mirror(home, "*", {"name": "orders", "watermark": "changed_at"})
    home.run()
    shop.execute("DELETE FROM orders WHERE id = 1", "DELETE FROM notes")
    run = home.run()
    assert home.guzzle.command("undo", run.job_instance_id, "--yes").run.status == "SUCCESS"
    assert len(home.rows(table="orders")) == len(home.rows(table="notes")) == 3
    assert counts(home.run()) == counts(run) == (0, 0, 4)


@on_sqlite
def test_a_reader_waits_for_the_mirror_in_a_group_and_a_batch(shop, home):
    home.processing("overwrite", name="total", sql="SELECT sum(qty) AS qty FROM orders")
    group(home, "daily", ["total", "job"], auto_dependency=True)
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": ["daily"]}]})
    home.guzzle.command("validate")
    home.guzzle.init_batch(business_date="2024-05-01")
    home.guzzle.command("run", "stage")
    assert home.rows() == [(6,)]


@on_sqlite
def test_lineage_has_each_table_once_it_has_been_copied(shop, home):
    home.processing("overwrite", name="total", sql="SELECT sum(qty) AS qty FROM orders")
    assert "db.main.*" in str(home.guzzle.command("lineage").to_json())
    home.run()
    steps = home.guzzle.command("lineage", "out.qty").upstream
    assert [(step.sources, step.job) for step in steps] == [
        (("db.main.orders.qty",), "job: orders"),
        (("lake.shop.orders.qty",), "total"),
    ]


@on_postgres
def test_schemas_become_databases_and_partitions_are_not_copied_twice(database, home):
    database.execute(
        "CREATE SCHEMA hr; CREATE TABLE hr.staff AS SELECT 1 AS id; CREATE VIEW one AS SELECT 1",
        "CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE events_low PARTITION OF events FOR VALUES FROM (0) TO (10); INSERT INTO events VALUES (1)",
        "CREATE TABLE cities (id int PRIMARY KEY); CREATE TABLE capitals () INHERITS (cities)",
        "INSERT INTO cities VALUES (1); INSERT INTO capitals VALUES (1)",
    )
    mirror(home)
    assert {table: row["inserted"] for table, row in by_table(home.run()).items()} == dict.fromkeys(
        ["capitals", "cities", "events", "hr.staff"], 1
    )
    assert home.rows(table="../hr/staff") == [(1,)]


@on_postgres
def test_all_tables_are_read_as_of_one_moment(shop, home, monkeypatch):
    read, refusals = SharedSnapshot.read, []

    def read_while_others_write(*arguments):
        shop.execute("DELETE FROM orders", "DELETE FROM items")
        with pytest.raises(Exception, match="lock timeout") as caught:
            shop.execute("SET lock_timeout = 50; TRUNCATE notes")
        refusals.append(caught)
        return read(*arguments)

    monkeypatch.setattr(SharedSnapshot, "read", read_while_others_write)
    mirror(home, parallel=1)
    assert home.run().inserted == 8 and len(refusals) == 3


@on_postgres
def test_an_unreadable_table_or_value_fails_alone(shop, home):
    role = f"reader_{shop.engine.url.database}"
    shop.execute(
        "CREATE TABLE forever AS SELECT 'infinity'::date AS day",
        f"CREATE ROLE {role} LOGIN; GRANT SELECT ON forever, orders, notes TO {role}",
    )
    url = shop.engine.url.set(drivername="postgresql", username=role)
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": str(url)})
    mirror(home, parallel=1)
    home.fails("2 of 4 tables failed (forever, items)", "permission denied", "'day'")
    assert len(home.rows(table="orders")) == len(home.rows(table="notes")) == 3


def test_a_source_must_be_a_database(home):
    mirror(home, endpoint="inbox")
    with pytest.raises(GuzzleError, match="is not a database that can be mirrored"):
        home.run()


@pytest.mark.slow
@pytest.mark.parametrize("server", [pytest.param(s, marks=getattr(pytest.mark, s)) for s in ("postgres", "mariadb")])
def test_random_changes_of_rows_and_columns_with_kills(server, request, tmp_path):
    acts = Counter()
    for seed in range(40 if os.environ.get("GUZZLE_LONG_TESTS") else 3):
        url = request.getfixturevalue(server).new_database()
        command = [sys.executable, "-m", "support.mirrors", tmp_path, url, str(seed)]
        played = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
        assert played.returncode == 0, f"seed {seed}\n{played.stderr}"
        acts += json.loads(played.stdout)
    rows, columns = ("insert", "update", "delete"), ("add_column", "drop_column", "rename_column", "widen_column")
    assert all(acts[act] for act in (*rows, *columns, "change_key", "replace_table", "kill", "unchanged")), acts


@on_postgres
def test_the_guide_prints_what_it_shows(database, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path_factory.mktemp("reader"))
    monkeypatch.setenv("SHOP_URL", str(database.engine.url))
    reader = Reader(monkeypatch, capsys, database)
    reader.follow("guides/mirror.md")
    assert reader.compared == 3


@on_sqlite
def test_the_job_form_edits_a_mirror(shop, home):
    ui = open_ui(home, "jobs").choose("job")
    ui.click("+ Add to tables").cell(0, "Table").value = "orders"
    ui.card("Target").set("Keep a history", True)
    ui.click("Save")
    home.run()
    assert "_valid_to" in home.types("orders") and home.version("items") is None


@on_sqlite
@pytest.mark.slow
def test_the_server_runs_a_mirror(shop, home):
    api = Api(home)
    assert api.outcome(api.submit())["status"] == "SUCCESS"
    assert len(home.rows(table="orders")) == 3


@on_sqlite
def test_a_stop_keeps_the_finished_tables_and_starts_no_other(shop, home, monkeypatch):
    run = TableLoad.run

    def run_and_stop(load, watermark):
        run(load, watermark)
        context = load._context
        context.repository.request_stop(context.run.parent_job_instance_id, "FAILED")
        assert context.stop.wait(30)

    monkeypatch.setattr(TableLoad, "run", run_and_stop)
    mirror(home, parallel=1)
    assert home.fails("ABORTED").result.inserted == 2
    assert [home.version(table) for table in ("items", "notes", "orders")] == [0, None, None]


@pytest.mark.parametrize("store", STORES[1:])
@on_sqlite
def test_every_repository_remembers_the_copied_tables(shop, home, store, request):
    keep_repository_on(store, home, request)
    mirror(home, "n*")
    home.run()
    shop.execute("DROP TABLE notes")
    assert "No longer in the source, and kept: notes." in home.run().message
