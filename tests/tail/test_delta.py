"""What a rule does to Delta tables."""

import gzip
import io
import os
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from support.tailing import lines

pytestmark = pytest.mark.slow
COLUMNS = {"id": pa.int64(), "name": pa.string()}


def dated(path, *moment):
    seconds = datetime(*moment, tzinfo=UTC).timestamp()
    os.utime(path, (seconds, seconds))


def test_every_format_reaches_one_table(home, tail):
    home.put("out", [], COLUMNS)
    home.file("a.csv", "Name;ID\nann;1\n")
    home.file("deep/b.json.gz", gzip.compress(lines((2, "bob")).encode()))
    pq.write_table(pa.table({"id": [3], "name": ["cy"]}), tail.inbox / "c.parquet")
    fields = [{"name": "id", "type": "long"}, {"name": "name", "type": "string"}]
    fastavro.writer(avro := io.BytesIO(), {"type": "record", "name": "r", "fields": fields}, [{"id": 4, "name": "di"}])
    home.file("d.avro", avro.getvalue())
    home.file("headless.csv", "5,eve\n")
    home.file("empty.csv", "")
    for other in ("README.md", ".hidden.csv", "e.csv.part", "_temporary/f.csv"):
        home.file(other, "id,name\n9,no\n")
    report = tail()
    assert home.rows() == [(1, "ann"), (2, "bob"), (3, "cy"), (4, "di"), (5, "eve")]
    assert (report.status, report.loaded, report.rows, report.unmatched) == ("SUCCESS", 6, 5, 1)
    assert len(tail.names()) == 10


def test_small_files_give_together_what_each_gives_alone(home, tail):
    home.put("out", [], COLUMNS | {"day": pa.date32()})
    header, day = "id,name,day\n", date(2024, 3, 25)
    for number in range(6):
        home.file(f"plain{number}.csv", f"{header}{number},x,2024-03-25" + "\n" * (number % 3))
    home.file("breaks.csv", f'{header}10,"two\nlines",2024-03-25\n')
    home.file("european.csv", f"{header}11,x,25/03/2024\n")
    home.file("american.csv", f"{header}12,x,03/25/2024\n")
    for number in (13, 14):
        home.file(f"titled{number}.csv", f"Export of orders\n{header}{number},x,2024-03-25\n")
    bad = {
        "ambiguous.csv": f"{header}20,x,03/04/2024\n",
        "open_quote.csv": f'{header}21,a"b,"2024-03-25\n',
        "ragged.csv": f"{header}22,x,2024-03-25\n23\n",
        "type.csv": f"{header}24,x,2024-03-25\nabc,x,2024-03-25\n",
        "bytes.csv": header.encode() + b"25,\xff\xfe,2024-03-25\n",
    }
    for name, content in bad.items():
        home.file(name, content)
    report = tail()
    assert home.rows("id", "day") == [(number, day) for number in (*range(6), *range(10, 15))]
    assert tail.names("corrupted") == sorted(f"{str(tail.inbox)[1:]}/{name}" for name in bad)
    assert report.loads == 1 and re.search(r"type\.csv +line 3: id", str(report))

    tail.rule({"FormatProperties": {"date_format": "dd/MM/yyyy"}})()
    assert (20, date(2024, 4, 3)) in home.rows("id", "day")


def test_error_pages_are_quarantined_even_where_they_outnumber_the_data(home, tail):
    for name in "ab":
        home.file(f"{name}.csv", "<html>\n<body>Bad gateway</body>\n</html>\n")
    home.file("c.csv", "id,name\n1,x\n")
    report = tail("-d", "out", "-a")
    assert report.quarantined == 2 and "holds HTML or XML" in str(report)
    assert home.rows() == [(1, "x")]


def test_a_bad_file_does_not_shape_a_new_table(home, tail):
    home.file("a.csv", 'id,name\n9,"x\n')
    home.file("b.csv", "id,name\n1,x\n")
    home.file("c.csv", "id,name\n2,y\n")
    home.file("d.csv", "<html>\nBad gateway\n")
    assert tail("-d", "out", "-a").quarantined == 2
    assert (home.rows(), home.types()) == ([(1, "x"), (2, "y")], {"id": "long", "name": "string"})


def test_unknown_columns_are_quarantined_added_or_ignored(home, tail):
    home.put("out", [], COLUMNS)
    home.file("shop/a.json", lines(id=1))
    home.file("shop/b.json", lines(id=2, colour="red"))
    home.file("shop/c.csv", "id\n3\n")
    tail.rule(When={"Prefix": "/shop/"}, InvalidSchemaURL=str(home.root / "odd"))()
    assert home.rows() == [(1, None)]
    assert tail.names(home.root / "odd") == ["shop/b.json", "shop/c.csv"]
    tail.rule({"IgnoreUnknownValues": True, "AllowJaggedRows": True})()
    assert home.rows() == [(1, None), (2, None), (3, None)]
    home.file("d.json", lines(id=4, size=2.5))
    tail.rule({"AllowFieldAddition": True})()
    assert home.rows("id", "size")[2:] == [(3, None), (4, 2.5)]


def test_a_run_that_only_quarantines_fails_and_a_corrected_file_loads(home, tail):
    home.file("a.json", '{"id": 1}\n{"id": ')
    assert tail.fails("Every new file was quarantined", "record 2: not a JSON object").exit_status == 1
    assert tail().quarantined == 0
    home.file("a.json", lines(id=1))
    tail()
    assert home.rows() == [(1,)]


def test_max_bad_records_keeps_the_rows_as_rejects(home, tail):
    home.put("out", [], COLUMNS)
    home.file("a.csv", "x|y\n1|NA\noops|b\n")
    home.file("b.csv", "x|y\nno|a\nnever|b\n")
    report = tail.rule({"MaxBadRecords": 1, "SkipLeadingRows": 1, "FieldDelimiter": "|", "NullMarker": "NA"})()
    assert (home.rows(), report.rejected, report.quarantined) == ([(1, None)], 1, 1)
    assert home.rows("id", "_position", table="out_rejects") == [("oops", 3)]


def test_patterns_transforms_side_inputs_and_deduplication(home, tail):
    home.put("model", [], {"id": pa.int64(), "cents": pa.int64(), "at": pa.timestamp("us", "UTC"), "kind": pa.int64()})
    home.put("kinds", [(1, "toy")], {"kind": pa.int64(), "label": pa.string()})
    header = "id,cents,at,kind\n"
    dated(home.file("orders/de/a.csv", f"{header}1,900,2024-31-01,1\n2,5,2024-31-01,2\n"), 2024, 3, 1, 14)
    dated(home.file("orders/de/b.csv", f"{header}1,100,2024-30-01,1\n3,-1,2024-31-01,1\n"), 2024, 3, 1, 14, 0, 5)
    dated(home.file("orders/o'x/c.csv", f"{header}1,7,2024-31-01,1\n"), 2024, 3, 1, 14)
    dest = {
        "Table": "proj:shop.out_$Date$Hour",
        "Pattern": "/orders/([^/]+)/",
        "Parameters": [{"Name": "Country", "Expression": "$1"}],
        "Schema": {"Template": "shop.model"},
        "Transient": {"Dataset": "temp", "Criteria": "t.cents > 0"},
        "UniqueColumns": ["id"],
        "Transform": {"country": "'$Country'", "label": "k.label", "at": "to_timestamp(at, 'yyyy-dd-MM')"},
        "SideInputs": [{"Table": "shop.kinds", "Alias": "k", "On": "t.kind = k.kind"}],
    }
    assert tail.rule(dest, Batch={"Window": {"DurationInSec": 60}})().loads == 2
    assert home.rows("id", "cents", "country", "label", "at", table="out_2024030114") == [
        (1, 7, "o'x", "toy", datetime(2024, 1, 31)),
        (1, 100, "de", "toy", datetime(2024, 1, 30)),
        (2, 5, "de", None, datetime(2024, 1, 31)),
    ]


def test_a_file_on_which_the_rules_sql_fails_is_quarantined_but_a_wrong_rule_blames_no_file(home, tail):
    home.put("out", [], {"id": pa.int64(), "share": pa.decimal128(5, 2)})
    for number in range(3):
        home.file(f"{number}.json", lines(id=number))
    tail.rule({"Transform": {"share": "1 / nothing"}}).fails("nothing")
    assert tail.names("corrupted") == []
    report = tail.rule({"Transform": {"share": "1 / id"}})()
    assert (home.rows(), report.quarantined) == ([(1, Decimal(1)), (2, Decimal("0.5"))], 1)


def test_split_sends_a_row_to_every_match_and_keeps_the_rest(home, tail):
    home.file("a.json", lines((1, "a"), (5, "b"), (9, "c"), (None, "d")))
    routes = [{"When": "id < 6", "Then": "shop.low"}, {"When": "id = 5 -- why not", "Then": "shop.five"}]
    report = tail.rule({"Schema": {"Split": {"Mapping": routes}}})()
    assert (home.rows(table="low"), home.rows(table="five")) == ([(1, "a"), (5, "b")], [(5, "b")])
    assert home.rows("name", "_position", table="out_rejects") == [("c", 3), ("d", 4)]
    assert (report.status, report.rejected) == ("WARNING", 2)


def test_override_replaces_a_partition_or_the_table(home, tail):
    for name, day in (("a", 1), ("b", 2)):
        dated(home.file(f"{name}.json", lines((day, name))), 2024, 3, day)
    tail("-d", "out", "-n", "-o")
    dated(home.file("c.json", lines((3, "c"))), 2024, 3, 2, 9)
    tail("-d", "out", "-n", "-o")
    assert home.rows() == [(1, "a", "20240301"), (3, "c", "20240302")]
    assert "Each load replaced whole" in str(tail("-d", "whole", "-o"))
    assert home.rows(table="whole") == [(3, "c")]


def test_a_template_gives_its_partition_column_the_date(home, tail):
    home.put("model", [], COLUMNS | {"day": pa.date32()}, partition_by=["day"])
    dated(home.file("a.csv", "id,name\n1,a\n"), 2024, 3, 1)
    tail("-d", "out", "-t", "model", "-n")
    assert home.rows("id", "day") == [(1, date(2024, 3, 1))]
    assert DeltaTable(home.path()).metadata().partition_columns == ["day"]


def test_a_staging_template_supplies_columns_that_the_table_lacks(home, tail):
    home.put("out", [], COLUMNS)
    home.put("raw", [], {"id": pa.int64(), "first": pa.string(), "last": pa.string()})
    home.file("a.csv", "id,first,last\n1,Ann,Lee\n")
    tail.rule({"Transient": {"Template": "raw"}, "Transform": {"name": "first || ' ' || last"}})()
    assert home.rows() == [(1, "Ann Lee")]


def test_sql_that_needs_spark_runs_there(home, tail, spark):
    home.file("a.json", lines((1, "Robert")))
    home.compute = None
    tail.rule({"Transform": {"name": "regexp_replace(name, '(?<=R).+', '.')"}, "UniqueColumns": ["id"]})()
    assert home.rows() == [(1, "R.")]
    assert home.guzzle.command("runs").to_json()[0]["engine"] == "spark"


def test_a_split_that_stops_halfway_is_finished_with_the_version_that_it_began_with(home, tail):
    home.put("odd", [(-1, "old")], COLUMNS)
    home.file("a.json", lines((1, "a"), (2, "b")))
    routes = [{"When": "id % 2 = 0", "Then": "even"}, {"When": "id % 2 = 1", "Then": "odd"}]
    split = {"Schema": {"Split": {"Mapping": routes}}}
    tail.rule(split | {"WriteDisposition": "WRITE_EMPTY"}).fails("odd", "WRITE_EMPTY")
    home.file("a.json", lines((1, "a"), (2, "b"), (3, "c"), (4, "d")))
    tail.rule(split)()
    assert (home.rows("id", table="even"), home.rows("id", table="odd")) == ([(2,), (4,)], [(-1,), (1,), (3,)])


def test_a_file_of_other_types_takes_no_neighbour_down_with_it(home, tail):
    home.put("out", [], {"id": pa.int64(), "box": pa.struct({"a": pa.int64()})})
    pq.write_table(pa.table({"id": [-1], "box": [{"a": 1}]}), tail.inbox / "good.parquet")
    pq.write_table(pa.table({"id": [-2], "box": [[1]]}), tail.inbox / "list.parquet")
    odd = {7: "text", 30: {"a": 1, "b": 2}}
    for number in range(40):
        home.file(f"{number}.json", lines(id=number, box=odd.get(number, {"a": 1})))
    home.file("cut.json.gz", gzip.compress(lines(id=99).encode())[:-9])
    tail.rule(When={"Prefix": "/in/"})()
    assert home.rows() == [(number, {"a": 1}) for number in range(-1, 40) if number not in odd]
    assert tail.names("corrupted") == ["in/30.json", "in/7.json", "in/cut.json.gz", "in/list.parquet"]
