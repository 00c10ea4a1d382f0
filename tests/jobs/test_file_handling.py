import csv
import gzip
import hashlib
import os
import shutil
import sys

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from guzzle_connectors.formats import unpacking
from support.batches import failure
from support.sources import command, copy_job, zipped

COLUMNS = {"id": "int"}


def inbox(home, run=None):
    folder = home.root / "data/inbox"
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    return [name.replace(f"_{run.job_instance_id}", "_ID") if run else name for name in names]


@pytest.mark.parametrize("control", ["count, 2", "\ufeffCount;2\r\n", "count, 2".encode("utf-16"), '"count","2"'])
def test_a_control_file_gives_the_number_of_records(home, control):
    home.ingestion(COLUMNS | {"src_control_filename": "string"}, pattern="*", properties={"control_file": ".ctl"})
    home.file("a.csv", "id\n1\n")
    home.fails("a.csv", "a.ctl is missing")
    home.file("a.ctl", control)
    home.fails("has 1 record, but a.ctl says 2")
    home.file("a.csv", "id\n1\n\n2\n")
    home.run()
    assert home.rows() == [(1, "a.ctl"), (2, "a.ctl")]


def test_partial_load_leaves_out_each_failing_file_and_moves_all_by_outcome(home):
    properties = {"partial_load": True, "processed_file_path": "done"}
    home.ingestion(COLUMNS, pattern="**/*.csv", properties=properties, reject={"failure_threshold": 50})
    for name, content in {"good": "id\n1\n", "some": "id\n2\nx\n", "bad": "id\n3\nx\ny\n", "odd": b"\xff"}.items():
        home.file(f"{name}.csv", content)
    run = home.run()
    assert (run.status, run.inserted) == ("WARNING", 2)
    assert "bad.csv was left out" in run.message and "odd.csv was left out" in run.message
    assert home.rows() == [(1,), (2,)]
    assert home.rows("_source_file", table="out_rejects") == [("bad.csv",), ("bad.csv",), ("some.csv",)]
    moved = ["done/partial/some_ID.csv", "done/processed/good_ID.csv", "done/rejected/bad_ID.csv"]
    assert inbox(home, run) == [*moved, "odd.csv"]
    home.fails("odd.csv")


def test_a_failed_job_leaves_its_good_files_in_place(home):
    home.ingestion(COLUMNS, properties={"processed_file_path": "done"}, reject={"failure_threshold": 0})
    home.file("good.csv", "id\n1\n")
    home.file("bad.csv", "id\nx\n")
    home.fails("Moved 1 file to done/rejected")
    assert inbox(home)[1:] == ["good.csv"]
    command(home, "preview job job")
    assert inbox(home)[1:] == ["good.csv"]


def test_a_file_that_was_loaded_but_not_moved_is_moved_by_the_next_run(home):
    properties = {"processed_file_path": "done", "control_file": {"extension": "ctl", "path": "controls"}}
    home.file("a.csv.gz", gzip.compress(b"id\n1\n"))
    home.file("controls/a.ctl", "count, 1")
    home.ingestion(
        COLUMNS, pattern="*.gz", properties=properties, target={"properties": {"post_sql": "SELECT * FROM no"}}
    )
    with pytest.raises(Exception, match="were committed"):
        home.run()
    home.ingestion(COLUMNS, pattern="*.gz", properties=properties)
    assert inbox(home, home.run()) == ["done/processed/a_ID.csv.gz", "done/processed/controls/a_ID.ctl"]
    assert home.rows() == [(1,)]


def test_a_full_merge_deletes_nothing_when_a_file_is_left_out(home):
    flag = [{"name": "current", "framework_column": "w_current_record_flag"}]
    target = {"operation": "merge", "primary_key_columns": "id", "additional_columns": flag}
    home.ingestion(COLUMNS, properties={"partial_load": True}, target=target)
    home.file("a.csv", "id\n1\n")
    home.file("b.csv", "id\n2\n")
    home.run()
    home.file("b.csv", "id\n2\nx\n")
    home.run()
    assert home.rows("id", "current") == [(1, "Y"), (2, "Y")]


def test_a_zip_holds_files(home):
    home.ingestion(COLUMNS | {"src_filename": "string"}, pattern="*.zip/*.csv")
    home.file("x.zip", zipped({"a.csv": "id\n1\n", "in/b.csv": "id;\n2;\n", "__MACOSX/._a.csv": "?", "read.me": "?"}))
    assert [home.run().inserted, home.run().inserted] == [2, 0]
    assert home.rows() == [(1, "a.csv"), (2, "b.csv")]
    home.file("y.zip", b"PK broken")
    home.fails("y.zip", "zip cannot be read")


def test_a_zip_that_unpacks_too_far_is_refused(home, monkeypatch):
    monkeypatch.setattr(unpacking, "HARMLESS_BYTES", 10**6)
    home.ingestion(pattern="*.zip")
    home.file("x.zip", zipped({"a.csv": "0" * 2 * 10**6}))
    home.fails("more than 500 times its size")


def test_files_can_be_marked_as_loaded_and_forgotten(home):
    home.ingestion(COLUMNS)
    home.file("a.csv", "id\n1\n")
    home.run()
    home.file("b.csv", "id\n2\n")
    home.file("c.csv", "id\n3\n")
    assert command(home, "state mark-loaded job b*").message == "Marked 1 file as loaded: b.csv."
    home.run()
    assert home.rows() == [(1,), (3,)]
    assert [file["rows"] for file in command(home, "state show job").files] == [1, 0, 1]
    command(home, "state reset job --yes")
    assert command(home, "state show job").files == []
    assert [home.run().inserted, home.run().inserted] == [3, 0]


def test_a_root_path_and_a_column_mapping(home):
    mapping = {"ID": "order_id", "$.to.city": "city", "items[1].sku": "second"}
    properties = {"format": "json", "format_properties": {"root_path": "$.data.orders[*]"}}
    properties["exclude_columns"] = ["to", "items"]
    home.ingestion(pattern="*.json", properties=properties, source={"column_mapping": mapping})
    orders = '{"id": 1, "to": {"city": "Oslo"}, "items": [{"sku": "a"}, {"sku": "b"}]}, {"id": 2, "items": []}'
    home.file("a.json", f'{{"data": {{"orders": [{orders}]}}}}')
    home.run()
    assert home.rows("order_id", "city", "second") == [(1, "Oslo", "b"), (2, None, None)]
    home.file("b.json", '{"error": "no"}')
    home.fails("b.json", "nothing at '$.data.orders[*]'")


def test_deep_json_is_refused(home):
    home.ingestion(pattern="*.json", properties={"format": "json"})
    home.file("a.json", '{"a":' * 100_000 + "1" + "}" * 100_000)
    home.fails("nested more than 50 deep")


def test_a_rule_can_look_into_the_targets_lake(home):
    home.put("customers", [{"id": 1}])
    home.ingestion({"id": {"data_type": "int", "validate_sql": "@ IN (SELECT id FROM customers)"}}, reject={})
    home.file("a.csv", "id\n1\n2\n")
    assert (home.run().rows_rejected, home.rows()) == (1, [(1,)])


@pytest.mark.parametrize(
    ("algorithm", "control"),
    [("md5", "count, 1\r\nchecksum, {}\r\n"), ("sha256", "{}  a.csv.gz\n"), ("sha1", "SHA1 (a.csv.gz) = {}")],
)
def test_a_checksum_is_of_the_file_as_it_was_sent(home, algorithm, control):
    home.ingestion(COLUMNS, pattern="*.gz", properties={"control_file": "ctl"})
    sent, damaged = gzip.compress(b"id\n1\n"), gzip.compress(b"id\n7\n")
    home.file("a.csv.gz", damaged)
    home.file("a.ctl", "count, 1\nchecksum, 1234")
    home.fails("'1234', which cannot be checked")
    home.file("a.ctl", control.format(hashlib.new(algorithm, sent).hexdigest().upper()))
    home.fails(f"{algorithm} is {hashlib.new(algorithm, damaged).hexdigest()}, but a.ctl says")
    home.file("a.csv.gz", sent)
    assert home.run().inserted == 1


def test_rejects_can_go_to_a_file_for_each_delivery(home):
    reject = {"endpoint": "inbox", "failure_threshold": 50, "properties": {"path": "bad"}}
    home.ingestion(COLUMNS, reject=reject)
    home.file("a.csv", "id\n1\nx\n")
    home.file("b.csv", "id\n2\ny\nz\n")
    home.fails("All are in bad")
    home.ingestion(COLUMNS, reject=reject | {"failure_threshold": 70})
    assert "3 invalid rows set aside in bad" in home.run().message
    files = sorted((home.root / "data/inbox/bad").iterdir())
    found = [[(row["id"], row["_position"]) for row in csv.DictReader(file.read_text().splitlines())] for file in files]
    assert found == [[("x", "3")], [("y", "3"), ("z", "4")]]


def test_a_name_in_another_letter_case_is_neither_passed_over_nor_loaded_unasked(home):
    for name, number in ("orders1.csv", 1), ("orders2.CSV", 2), ("Orders3.csv", 3):
        home.file(name, f"id\n{number}\n")
    home.ingestion(COLUMNS, pattern="orders*.csv")
    home.fails("Orders3.csv", "another letter case")
    home.ingestion(COLUMNS, pattern="[o]rders*.csv")
    assert home.run().inserted == 2
    home.ingestion(COLUMNS, pattern="[Oo]rders*.csv")
    home.run()
    assert home.rows() == [(1,), (2,), (3,)]


def test_a_link_to_a_file_that_matches_too_adds_no_rows(home):
    home.ingestion(COLUMNS, pattern="**/*.csv")
    file = home.file("march/orders.csv", "id\n1\n")
    (file.parents[1] / "current").symlink_to(file.parent)
    file.with_name("latest.csv").symlink_to(file)
    home.run()
    assert home.rows() == [(1,)]
    assert "march/orders.csv" in home.run().message


def test_temporary_files_are_loaded_only_where_the_pattern_names_them(home):
    for number, name in enumerate(["a.csv", "a.csv~", "b.csv.PART", "_temporary/0/c.csv", "d.tmp"]):
        home.file(name, f"id\n{number}\n")
    home.ingestion(COLUMNS, pattern="**/*")
    assert "Passed over 4 temporary files" in home.run().message
    home.ingestion(COLUMNS, pattern="*.tmp")
    home.run()
    assert home.rows() == [(0,), (4,)]


def test_a_job_does_not_read_what_it_wrote(home):
    home.file("a.csv", "id\n1\n")
    copy_job(home, "inbox", {"source_file_pattern": "*.csv"}, "inbox", written={"path": "all.csv"})
    home.run()
    home.fails("all.csv", "the job itself writes")
    home.ingestion(COLUMNS, pattern="**/b*.csv", reject={"endpoint": "inbox", "properties": {"path": "bad"}})
    home.file("b.csv", "id\n1\nx\n")
    home.run()
    home.fails("bad/b_csv", "the job itself writes")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name themselves.")
def test_a_name_in_another_charset_is_refused(home):
    home.ingestion(COLUMNS)
    home.file(os.fsdecode(b"caf\xe9.csv"), "id\n1\n")
    home.fails("caf", "name is not UTF-8")
    assert "is not UTF-8" in str(failure(home.guzzle.command, "runs", os.fsdecode(b"name=\xff")))


@pytest.mark.parametrize("folder", ["", "t/"])
def test_a_delta_table_is_not_read_as_parquet_files(home, folder):
    for n in (1, 2):
        write_deltalake(
            home.root / "data/inbox" / folder, pa.table({"id": [n], "k": ["a"]}), partition_by="k", mode="overwrite"
        )
    home.ingestion(pattern="**/*.parquet", properties={"format": "parquet"})
    home.fails("belongs to a Delta table")
    shutil.rmtree(home.root / "data/inbox" / folder / "_delta_log")
    assert home.run().inserted == 2
