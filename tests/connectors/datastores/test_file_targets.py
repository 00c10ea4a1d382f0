import gzip
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from openpyxl import load_workbook
from pyarrow import orc

from support.sources import command, copy_job

ROWS = [
    {"id": 1, "name": '=1+1, "x"', "price": Decimal("2.50"), "day": date(2024, 3, 1), "tags": ["a"]},
    {"id": 12345678901234567, "name": "#N/A", "price": None, "day": None, "tags": None},
]


def export(home, path, format_, **options):
    home.put("src", ROWS)
    written = {"path": path, "format": format_, "format_properties": options}
    copy_job(home, "lake", {"query": "SELECT * FROM src ORDER BY id"}, "inbox", written=written)
    assert home.run().inserted == 2
    return home.root / "data/inbox" / path


def test_delimited_with_a_local_spelling(home):
    path = export(
        home, "a/b.csv.gz", "delimited", column_delimiter=";", decimal_separator=",", date_format="dd.MM.yyyy"
    )
    assert gzip.decompress(path.read_bytes()).decode().splitlines()[:2] == [
        "id;name;price;day;tags",
        '1;"=1+1, ""x""";2,50;01.03.2024;"[""a""]"',
    ]


def test_json_in_a_folder_is_named_after_the_job(home):
    first = (export(home, "exports", "json") / "job.json").read_text().splitlines()[0]
    assert json.loads(first) == ROWS[0] | {"price": 2.5, "day": "2024-03-01"}


@pytest.mark.parametrize(("format_", "read"), [("parquet", pq.read_table), ("orc", orc.read_table)])
def test_columnar_files_keep_their_types_and_are_replaced(home, format_, read):
    path = export(home, "a.bin", format_)
    home.run()
    assert read(path).to_pylist() == ROWS


def test_text_stays_text_in_a_workbook_and_no_digit_is_lost(home):
    _, first, second = load_workbook(export(home, "a.xlsx", "excel", sheet_name="Q1"))["Q1"].rows
    assert [cell.value for cell in first] == [1, '=1+1, "x"', 2.5, datetime(2024, 3, 1), '["a"]']
    assert [(cell.value, cell.data_type) for cell in (first[1], *second[:2])] == [
        ('=1+1, "x"', "s"),
        ("12345678901234567", "s"),
        ("#N/A", "s"),
    ]


def test_source_folders_are_mirrored_and_a_failure_writes_nothing(home):
    home.file("in/a/x.csv", "id\n1\n")
    home.file("in/b/x.csv", "id\nbad\n")
    written = {"path": "copy", "format": "parquet", "preserve_hierarchy": True}
    copy_job(
        home, "inbox", {"source_file_pattern": "in/**"}, "inbox", written=written, schema={"columns": {"id": "int"}}
    )
    home.fails("invalid row")
    home.file("in/b/x.csv", "id\n2\n")
    command(home, "preview job job")
    assert not (home.root / "data/inbox/copy").exists()
    home.run()
    assert pq.read_table(home.root / "data/inbox/copy/in/b/x.parquet").to_pylist() == [{"id": 2}]


def test_a_path_cannot_leave_its_endpoint(home):
    home.put("src", ROWS)
    copy_job(home, "lake", {"table": "src"}, "inbox", written={"path": "../a.csv"})
    home.fails("leads out of its endpoint")


def test_a_files_ending_is_true_to_its_content(home):
    assert gzip.decompress(export(home, "a.tsv.gz", "delimited").read_bytes()).startswith(b"id\tname\t")
    for path in ("a.csv.zip", "a.xls"):
        copy_job(home, "lake", {"table": "src"}, "inbox", written={"path": path})
        home.fails("can be read, but not written")
