"""Files become rows: checks, rejects, and the ways of writing them."""

import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from support.home import counts

REJECT = {"failure_threshold": 100}


def test_rules_keep_invalid_rows_as_they_came(home):
    home.file(
        "a.csv",
        "id,code,amount,day,note\n"
        "1,007,10.50,2024-03-01,fine\n"
        "1.5,x,1,2024-03-01,\n"
        ",x,1,2024-03-01,\n"
        "4,x,-1,2024-03-01,\n"
        "5,x,1.239,2024,\n"
        "6,x,1,2024-03-01,twin\n"
        "6,x,2,2024-03-01,twin\n"
        "7,x\n"
        "\n"
        "8,toolong,1,2024-03-01,\n"
        "9, y ,NA,,warned\n"
        "10,x,1,2024-03-01,filtered\n",
    )
    columns = {
        "id": {"data_type": "int", "nullable": False, "primary_key": True},
        "code": {"data_type": "varchar(3)", "transform_sql": "upper(trim(@))"},
        "amount": {"data_type": "decimal(6,2)", "validate_sql": "@ >= 0"},
        "day": "date",
        "note": {"validate_sql": {"value": "@ <> 'warned'", "discard": False}},
        "origin": {"transform_sql": "concat(src_filename, '@${colour}')"},
    }
    home.ingestion(
        columns,
        properties={"format_properties": {"null_values": ["NA"]}},
        schema={"filter_sql": "note IS DISTINCT FROM 'filtered'"},
        reject=REJECT,
    )

    run = home.run(colour="it's red")

    assert (run.status, run.rows_read, run.rows_rejected, run.inserted) == ("WARNING", 11, 9, 2)
    assert home.rows() == [
        (1, "007", Decimal("10.50"), date(2024, 3, 1), "fine", "a.csv@it's red"),
        (9, "Y", None, None, "warned", "a.csv@it's red"),
    ]
    assert home.rows("_position", "id", "amount", "_validation_error", "_raw_record", table="out_rejects") == [
        (3, "1.5", "1", "id: '1.5' is not a valid int", None),
        (4, None, "1", "id: a value is required", None),
        (5, "4", "-1", "amount: fails @ >= 0", None),
        (6, "5", "1.239", "amount: '1.239' is not a valid decimal(6,2), day: '2024' is not a valid date", None),
        (7, "6", "1", "id: duplicate key in this file", None),
        (8, "6", "2", "id: duplicate key in this file", None),
        (9, None, None, "expected 5 fields, found 2", "7,x"),
        (11, "8", "1", "code: 'TOOLONG' is longer than 3", None),
        (12, "9", "NA", "note: fails @ <> 'warned'", None),
    ]


def test_without_a_reject_section_an_invalid_row_fails_the_job(home):
    home.file("a.csv", "id\n1\nx\n")
    home.ingestion({"id": "int"})
    home.fails("a.csv line 3: id: 'x' is not a valid int", "reject")
    assert not home.path().exists()


def test_the_threshold_is_per_file_and_a_second_attempt_replaces_its_rejects(home):
    home.file("a.csv", "id\n1\n2\n3\n4\n")
    home.file("b.csv", "id\n5\nx\n")
    home.ingestion({"id": "int"}, reject={"failure_threshold": 49})
    home.fails("1 of 2 rows (50.0%) in b.csv", "b.csv line 3")

    home.ingestion({"id": "int"}, reject={"failure_threshold": 50})
    assert home.run().inserted == 5
    assert home.rows("id", "_source_file", table="out_rejects") == [("x", "b.csv")]


def test_each_file_has_its_own_layout_and_spellings(home):
    home.file("a.csv", "id,amount,day,at\n1,1234.5,2024-03-01,2024-03-01T10:00:00+02:00\n")
    home.file(
        "b.csv", "Orders\r\n\r\n At ;DAY;Amount;ID\r\n13.03.2024 09:30;13.03.2024;1.234,5;2\r\n;01.03.2024;1.000;3\r\n"
    )
    home.file("c.csv.gz", gzip.compress(b'id\tamount\tday\tat\n4\t"1,234.5"\t3/14/2024\t3/14/2024 1:05 PM\n'))
    home.ingestion({"id": "int", "amount": "decimal(8,1)", "day": "date", "at": "timestamp"}, pattern="*.csv*")

    home.run()

    assert home.rows("id", "amount", "day", "at") == [
        (1, Decimal("1234.5"), date(2024, 3, 1), datetime(2024, 3, 1, 8)),
        (2, Decimal("1234.5"), date(2024, 3, 13), datetime(2024, 3, 13, 9, 30)),
        (3, Decimal("1000.0"), date(2024, 3, 1), None),
        (4, Decimal("1234.5"), date(2024, 3, 14), datetime(2024, 3, 14, 13, 5)),
    ]


def test_an_ambiguous_date_asks_for_its_format(home):
    home.file("a.csv", "day\n03/04/2024\n")
    home.ingestion({"day": "date"}, reject=REJECT)
    home.fails("a.csv", "'03/04/2024'", "date_format")

    home.ingestion({"day": "date"}, properties={"format_properties": {"date_format": "MM/dd/yyyy"}})
    home.run()
    assert home.rows() == [(date(2024, 3, 4),)]


def test_json_keeps_structure_digits_and_bad_lines(home):
    lines = [
        '{"id": 1, "price": 12345678901234567.89, "tags": ["a"], "to": {"city": "Hull", "zip": "007"}}',
        '{"id": 2, "to": {"zip": "1", "city": "York"}, "late": true}',
        '{"id": 2.5}',
        '{"id": 4',
    ]
    home.file("a.json", "\n".join(lines))
    home.ingestion(
        {"id": "int", "price": "decimal(20,2)"}, pattern="*.json", properties={"format": "json"}, reject=REJECT
    )

    home.run()

    assert home.rows("id", "price", "tags", "to", "late") == [
        (1, Decimal("12345678901234567.89"), ["a"], {"city": "Hull", "zip": "007"}, None),
        (2, None, None, {"city": "York", "zip": "1"}, True),
    ]
    assert home.rows("_position", "_validation_error", table="out_rejects") == [
        (3, "id: '2.5' is not a valid int"),
        (4, "not a JSON object"),
    ]
    assert json.loads(lines[2])["id"] == float(home.rows("id", table="out_rejects")[1][0])


def test_parquet_values_convert_only_without_loss(home):
    file = io.BytesIO()
    at = [datetime(2024, 3, 1, 10)] * 3
    pq.write_table(pa.table({"n": [1, 300, 2], "x": [1.0, 2.0, 2.5], "at": pa.array(at, pa.timestamp("ns"))}), file)
    home.file("a.parquet", file.getvalue())
    home.ingestion({"n": "tinyint", "x": "int"}, pattern="*.parquet", properties={"format": "parquet"}, reject=REJECT)

    home.run()

    assert home.rows() == [(1, 1, at[0])]
    assert home.types() == {"n": "byte", "x": "integer", "at": "timestamp"}
    assert home.rows("_position", table="out_rejects") == [(2,), (3,)]


def test_running_twice_loads_each_file_once(home):
    home.file("a.csv", "id\n1\n")
    home.ingestion()
    home.run()
    again = home.run()
    assert (again.status, again.inserted) == ("SUCCESS", 0)
    assert "already loaded: a.csv" in again.message

    home.file("b.csv", "id\n2\n")
    home.file("a.csv", "id\n3\n")
    home.fails("a.csv", "source.on_changed_file: append if", business_date="2024-03-02")
    home.ingestion(source={"on_changed_file": "append"})
    home.run()
    assert home.rows() == [("1",), ("2",), ("3",)]


def test_a_changed_file_can_replace_its_rows(home):
    home.file("a.csv", "id\n1\n")
    home.file("b.csv", "id\n2\n")
    home.ingestion()
    home.run()
    home.ingestion(source={"on_changed_file": "replace"})
    home.file("a.csv", "id\n3\n")
    home.run()
    assert home.rows("id") == [("2",), ("3",)]

    home.file("b.csv", "id\n4\n")
    home.file("c.csv", "id\n5\n")
    assert counts(home.run()) == (2, 0, 1)
    assert home.rows("id") == [("3",), ("4",), ("5",)]


def test_a_grown_file_gives_its_new_lines_and_a_deleted_day_its_file(home):
    home.guzzle.sql("CREATE TABLE out (id int, day int)")
    deleting = {"properties": {"pre_sql": "DELETE FROM out WHERE day = ${day}"}}
    home.ingestion(source={"on_changed_file": "grow"}, target=deleting)
    home.file("a.csv", "id,day\n1,1\n")
    home.file("b.csv", "id,day\n2,2\n")
    home.run(day=0)
    home.file("a.csv", "id,day\n1,1\n3,1\n")
    assert home.run(day=2).inserted == 2
    assert home.rows() == [(1, 1), (2, 2), (3, 1)]


def test_a_file_can_take_the_place_of_one_runs_rows(home):
    home.ingestion({"id": "int"})
    for name, text in {"a.csv": "id\n1\n", "b.csv": "id\n1\n2\n"}.items():
        file, run = home.file(name, text), home.run()
        file.unlink()
    home.file("c.csv", "id\n3\n")
    assert counts(home.run(**{"guzzle.ingestion.replaces": run.job_instance_id})) == (1, 0, 2)
    assert home.rows("id") == [(1,), (3,)]


def test_overwrite_replaces_only_the_incoming_partitions(home):
    columns = {"id": "int", "day": {"data_type": "date", "partition_column": True}, "area": {"partition_column": True}}
    home.ingestion(columns, target={"operation": "overwrite"})
    home.file("a.csv", "id,day,area\n1,2024-03-01,a/b\n2,2024-03-01,\n3,2024-03-02,a/b\n4,2024-03-01,é x\n")
    home.run()
    home.file("a.csv", "id,day,area\n5,2024-03-01,a/b\n6,2024-03-01,\n")

    assert counts(home.run()) == (2, 0, 2)
    assert home.rows("id", "area") == [(3, "a/b"), (4, "é x"), (5, "a/b"), (6, None)]

    home.file("a.csv", "id,day,area\n")
    home.fails("empty", "allow_empty_source")


def test_truncated_rows_go_in_the_same_commit_as_the_new_ones(home):
    home.put("out", [{"id": 1, "area": "n"}, {"id": 2, "area": "s"}, {"id": 3, "area": None}])
    home.file("a.csv", "id,area\n4,n\n5,n\n")
    home.ingestion(target={"truncate_partition_columns": [{"name": "area", "value": "${area}"}]})

    assert counts(home.run(area="n")) == (2, 0, 1)
    assert home.rows() == [(2, "s"), (3, None), (4, "n"), (5, "n")]
    assert home.version() == 1


def test_no_column_vanishes_unasked(home):
    home.put("out", [{"id": 1, "name": "a"}])
    home.file("a.csv", "id,name,extra\n2,b,x\n")
    home.ingestion()
    home.start_afresh()
    home.fails("'extra'", "on_schema_change: evolve", "exclude_columns", "columns_to_be_loaded")

    home.ingestion(target={"properties": {"merge_schema": True}})
    home.run()
    home.ingestion()
    home.file("b.csv", "id,extra\n3,y\n")
    home.fails("used to supply 'name'", "optional: true")

    home.ingestion({"name": {"optional": True}})
    home.run()
    assert home.rows() == [(1, "a", None), (2, "b", "x"), (3, None, "y")]


def test_pre_sql_waits_until_the_file_has_passed(home):
    home.put("out", [{"id": 1}])
    home.put("log", [{"n": 0}])
    scripts = {"pre_sql": ["TRUNCATE TABLE out"], "post_sql": ["INSERT INTO log SELECT sum(out.id) FROM out"]}
    home.ingestion(target={"properties": scripts})
    home.file("a.csv", "id\nx\n")
    home.fails("'x' is not a valid bigint")

    home.file("a.csv", "id\n2\n3\n")
    home.run()
    assert home.rows() == [(2,), (3,)]
    assert home.rows(table="log") == [(0,), (5,)]


def test_a_table_can_be_the_source(home):
    home.put("src", [{"id": "1", "skip": 1}, {"id": "x", "skip": 2}])
    source = {"endpoint": "lake"}
    properties = {"source_file_pattern": None, "table": "src", "exclude_columns": ["skip"]}
    home.ingestion({"id": "int"}, source=source, properties=properties, reject=REJECT)

    assert home.run().rows_rejected == 1
    assert home.rows() == [(1,)]


def test_time_is_in_the_environments_zone(home):
    home.conf("instance/environments/dev", {"timezone": "Asia/Singapore"})
    home.file("a.csv", "at\n2024-03-01 06:00:00\n")
    home.ingestion({"at": "timestamp", "day": {"transform_sql": "to_date(to_timestamp(at))"}})
    home.run()
    assert home.rows() == [(datetime(2024, 2, 29, 22), date(2024, 3, 1))]


def test_a_preview_counts_but_writes_nothing(home):
    home.put("out", [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}])
    home.file("a.csv", "id,v\n2,c\n3,d\nx,e\n")
    target = {"operation": "merge", "primary_key_columns": ["id"], "properties": {"pre_sql": ["DELETE FROM out"]}}
    home.ingestion(target=target, reject=REJECT)
    before = sorted(home.root.rglob("*"))

    preview = home.guzzle.preview_job("job")

    assert (preview.rows_read, preview.rows_rejected, *counts(preview)) == (3, 1, 1, 1, 0)
    assert "DELETE FROM out" in repr(preview)
    assert sorted(home.root.rglob("*")) == before


def test_merge_schema_adds_nested_fields(home):
    home.file("a.jsonl", '{"id": 1, "meter": {"n": 5}, "tags": [{"k": "x"}]}\n{"id": 2}\n')
    merging = {"operation": "merge", "primary_key_columns": "id", "incremental": True}
    home.ingestion(pattern="*.jsonl", target=merging)
    home.run()
    home.file("a.jsonl", '{"id": 3, "meter": {"site": "Oslo", "n": 7}, "tags": [{"v": true}]}\n')
    home.fails("nested field 'site'", "on_schema_change: evolve")
    home.ingestion(pattern="*.jsonl", target=merging | {"properties": {"merge_schema": True}})
    home.run()
    assert home.rows() == [
        (1, {"n": 5, "site": None}, [{"k": "x", "v": None}]),
        (2, None, None),
        (3, {"n": 7, "site": "Oslo"}, [{"k": None, "v": True}]),
    ]
    assert home.guzzle.sql("SELECT max(meter.site) AS s FROM out", endpoint="lake").to_arrow()["s"][0].as_py() == "Oslo"


def test_a_row_outside_the_truncated_partition_is_invalid(home):
    day = {"truncate_partition_columns": [{"name": "day", "value": "2"}]}
    home.file("a.csv", "id,day\n1,2\n2,1\n3,\n")
    home.ingestion({"id": "int", "day": "int"}, target=day)
    home.fails("line 3", "day: outside the partition that this run replaces, which is '2'")

    home.ingestion({"id": "int", "day": "int"}, target=day, reject=REJECT)
    assert [home.run().rows_rejected for _ in range(2)] == [2, 2]
    assert home.rows("id", "day") == [(1, 2)]

    home.ingestion({"id": "int"}, target=day | {"additional_columns": [{"name": "day", "value": "3"}]})
    home.fails("outside the partition")
