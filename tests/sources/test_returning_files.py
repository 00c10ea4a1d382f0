"""A loaded file that comes back looking new adds no row twice, and a really new one still loads."""

import sys
import threading

import pytest

COLUMNS = {"id": "int"}
FIRST, SECOND = {"business_date": "2024-03-01"}, {"business_date": "2024-03-02"}


@pytest.mark.parametrize(
    ("name", "successor"), [("a_20240301.csv", None), ("a_01.03.24.csv", None), ("a_17.csv", "a_18.csv")]
)
def test_a_corrected_file_is_not_the_next_dates_delivery(home, name, successor):
    home.ingestion(COLUMNS, reject={})
    home.file(name, "id\n1\ntwo\n")
    first = home.run(**FIRST)
    home.file(name, "id\n1\n2\n")
    if successor:
        home.file(successor, "id\n3\n")
    home.fails(name, "has changed since", "`undo`", **SECOND)
    home.guzzle.command("undo", first.job_instance_id, "--yes")
    home.run(**SECOND)
    assert home.rows() == [(1,), (2,), (3,)][: 2 + bool(successor)]


def test_files_that_each_day_overwrites_may_repeat_a_row(home):
    home.ingestion(COLUMNS)
    home.file("store_1234.csv", "id\n1\n")
    home.run(**FIRST)
    home.file("store_1234.csv", "id\n1\n2\n")
    home.file("web.csv", "id\n1\n")
    assert home.run(**SECOND).inserted == 3


@pytest.mark.parametrize("sql", ["src_filename", "upper(id)", "current_timestamp()", "${job_instance_id}"])
def test_a_touched_file_is_known_in_spite_of_computed_columns(home, sql):
    home.ingestion(COLUMNS | {"more": {"transform_sql": sql}})
    home.file("a.csv", "id\n1\n")
    home.run(**FIRST)
    home.file("a.csv", "id\n1\n")
    home.fails("written again", **SECOND)


def test_a_second_download_is_known_after_the_first_was_moved_away(home):
    home.ingestion(COLUMNS, properties={"processed_file_path": "done"})
    home.file("a.csv", "id\n1\n")
    home.run()
    home.file("a (1).csv", "id\n1\n")
    home.fails("a (1).csv", "the table has all its rows")
    home.file("a (1).csv", "id\n2\n")
    assert home.run().inserted == 1


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE IF NOT EXISTS out (id int)",
        "CREATE TABLE IF NOT EXISTS out (id int); INSERT INTO log SELECT 'drop'",
        "CREATE TABLE IF NOT EXISTS out (id int); DELETE FROM out",
        "DROP TABLE IF EXISTS shop.out",
    ],
)
def test_pre_sql_makes_files_load_again_only_if_it_may_remove_rows(home, script):
    home.put("log", [{"line": "first"}])
    home.ingestion(COLUMNS, target={"properties": {"pre_sql": script}})
    home.file("a.csv", "id\n1\n")
    for _ in range(2):
        home.run()
    assert home.rows() == [(1,)]
    assert len(home.rows(table="log")) == 1 + 2 * ("log" in script)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells whether a file is open.")
def test_a_file_that_is_still_open_is_refused_or_waited_for(home):
    home.ingestion(COLUMNS)
    with home.file("a.csv", "id\n2").open("ab", buffering=0) as writer:
        home.fails("a.csv", "still open for writing")
        home.ingestion(COLUMNS, source={"on_missing": "wait"})
        finishing = threading.Timer(0.2, lambda: (writer.write(b"00\n"), writer.close()))
        finishing.start()
        home.run()
        finishing.join()
    assert home.rows() == [(200,)]


def test_a_new_store_does_not_make_the_others_snapshots_corrections(home):
    home.ingestion(COLUMNS, target={"additional_columns": [{"name": "day", "value": "${business_date}"}]})
    home.file("store_1.csv", "id\n1\n")
    home.run(**FIRST)
    for name in ("store_1.csv", "store_2.csv"):
        home.file(name, "id\n1\n")
    assert home.run(**SECOND).inserted == 2
