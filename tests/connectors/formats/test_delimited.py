"""Delimited files as people really save them."""

import gzip
import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from guzzle_magic.engines import file_batches
from guzzle_magic.sql.arrow import arrow_type

COLUMNS = {"order_id": "int", "name": "string", "amount": "decimal(8,2)", "day": "date"}
CLEAN = "order_id,name,amount,day\n1,Zoë,1234.50,2024-03-01\n2,O'Neil #2,7.00,2024-03-25\n"
ROWS = [(1, "Zoë", Decimal("1234.50"), date(2024, 3, 1)), (2, "O'Neil #2", Decimal("7.00"), date(2024, 3, 25))]


def spelled(first, second):
    return CLEAN.replace("2024-03-01", first).replace("2024-03-25", second)


SAME_AS_CLEAN = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "bom": "\ufeff" + CLEAN,
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "ctrl-a": CLEAN.replace(",", "\x01"),
    "a declared separator": "sep=~\n" + CLEAN.replace(",", "~"),
    "comments": "# Orders, all, of them\n" * 40 + "# exported, 2024-04-01\n" + CLEAN,
    "comments above semicolons": "# a, b, c\n# d, e, f\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped": CLEAN.replace("1234.50", '"1,234.50"'),
    "grouped by spaces": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\u00a0234"),
    "all quoted": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "header case and spaces": CLEAN.replace("order_id,name", " Order ID , NAME"),
    "title": "Orders, March 2024\n\n" + CLEAN,
    "padded title": "Orders,,,\nPrinted,2024-04-01,,\n,,,\n" + CLEAN,
    "excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n,,,\n  \n , , , \n2") + "\n,,,\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separator on rows": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "trailing separator on the header": CLEAN.replace("day", "day,"),
    "trailing separator on one row": CLEAN.replace("03-01", "03-01,"),
    "exports end to end": CLEAN.replace("\n2,", "\n\ufeff" + CLEAN.splitlines()[0] + "\n2,"),
    "padded numbers": CLEAN.replace("1234.50", " 1234.50 ").replace("\n2,", "\n+2 ,"),
    "integers saved as floats": CLEAN.replace("\n1,", "\n1.0,"),
    "day first": spelled("01/03/2024", "25/03/2024"),
    "month first": spelled("3/1/2024", "3/25/2024"),
    "dotted": spelled("1.3.2024", "25.3.2024"),
    "month names": spelled("01-MAR-2024", "25-Mar-2024"),
    "long month names": spelled('"March 1, 2024"', '"March 25, 2024"'),
    "compact": spelled("20240301", "20240325"),
    "midnight": spelled("2024-03-01 00:00:00", "2024-03-25T00:00:00"),
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_loads_like_the_clean_file(home, text):
    home.file("a.csv", text)
    home.ingestion(COLUMNS)
    home.run()
    assert home.rows() == ROWS


@pytest.mark.parametrize(
    "name",
    [
        *("title", "padded title", "empty rows", "trailing separators", "decimal commas"),
        *("ctrl-a", "a declared separator", "comments", "comments above semicolons"),
    ],
)
def test_the_header_is_found_without_a_schema(home, name):
    home.file("a.csv", SAME_AS_CLEAN[name])
    home.ingestion()
    assert home.run().inserted == 2
    assert list(home.types()) == list(COLUMNS)


WIDE_TITLE = "Orders,March 2024,Printed,today\n"


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(
    ("first", "rest", "skip_lines", "inserted"),
    [(WIDE_TITLE, CLEAN, 1, 2), ("qty,item\n", "pending,pen\n2,ink\n3,pad\n", 0, 3)],
)
def test_two_lines_that_each_look_like_the_header_need_a_word(home, first, gap, rest, skip_lines, inserted):
    home.file("a.csv", first + gap + rest)
    home.ingestion()
    home.fails("a title or the header", "skip_lines")
    home.ingestion(properties={"format_properties": {"skip_lines": skip_lines}})
    assert home.run().inserted == inserted


def test_a_title_of_two_lines_is_not_taken_for_the_header_and_a_row(home):
    home.file("a.csv", "Report:,Orders,\nRun by:,finance,\n,,\nid,name,amount\n1,pen,1.50\n2,ink,2.50\n")
    home.ingestion()
    home.fails("a title or the header", "skip_lines")


def test_an_offset_may_be_part_of_a_patterns_text(home):
    home.file("a.csv", "at\n2024-03-01 10:00 +0000\n")
    home.ingestion(
        {"at": "timestamp"}, properties={"format_properties": {"timestamp_format": "yyyy-MM-dd HH:mm +0000"}}
    )
    home.run()
    assert str(home.rows()[0][0]) == "2024-03-01 10:00:00"


def test_a_sign_before_the_year_makes_a_date_invalid(home):
    home.file("a.csv", "day\n25.03.2024\n26.03.-2024\n")
    home.ingestion({"day": "date"}, reject={})
    assert (home.run().rows_rejected, home.rows()) == (1, [(date(2024, 3, 25),)])


@pytest.mark.parametrize("first", ["N/A,pen", ",pen", "pen,pen"])
def test_a_first_row_without_numbers_is_no_header(home, first):
    home.file("a.csv", f"qty,item\n{first}\n2,ink\n3,pad\n")
    home.ingestion()
    assert home.run().inserted == 3


@pytest.mark.parametrize("charset", ["UTF-16", "windows-1252", "utf-16-be"])
def test_a_charset_is_named_not_guessed(home, charset):
    home.file("a.csv", CLEAN.encode(charset))
    home.ingestion(COLUMNS)
    home.fails("a.csv", "charset")
    home.ingestion(COLUMNS, properties={"charset": charset})
    home.run()
    assert home.rows() == ROWS


BAD_FILES = {
    "unclosed quote": ('id,v\n1,"a\n2,b\n3,c\n', "a.csv line 2: A quoted value is not closed"),
    "quote closed by a later one": ('id,v\n1,"a\n2,"b"\n', "a.csv line 2: A quoted value is not closed"),
    "backslash quoting": ('id,v\n1,"say \\"hi\\""\n', "escape_char"),
    "late bad bytes": (b"id,v\n" + b"1,a\n" * 9000 + b"2,\xe9\n", "charset"),
    "bad bytes in a ragged line": (b"id,v\n" + b"1,a\n" * 9000 + b"2,\xe9,x\n", "charset"),
    "repeated header name": ("id,ID\n1,2\n", "Columns 1 and 2"),
    "empty": ("", "needs at least its header"),
    "a workbook": (b"PK\x03\x04\x00\x00", "not delimited text"),
    "an endless line": ("id,v\n" + "x" * 5_000_000, "longer than 4 MB"),
    "thousands or decimals": ('id,v\n"1,234",a\n', "decimal_separator"),
    "line numbers after a quoted break": (
        'id,v\n1,"a\nb"\n\nx,c\n3\n',
        "line 5: id: 'x' is not a valid int\n  a.csv line 6: expected 2",
    ),
    "surplus value": ("id,v\n1,a\n2,b,c\n", "line 3: expected 2 fields, found 3"),
    "missing column": ("idd,v\n1,a\n", "Did you mean 'idd'?"),
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("content", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_names_its_fault(home, content, message):
    home.file("a.csv", content)
    home.ingestion({"id": "int"})
    home.fails(message)


def test_a_truncated_gzip_loads_nothing(home):
    home.file("a.csv.gz", gzip.compress(b"id\n" + b"".join(b"%d\n" % n for n in range(50_000)))[:-200])
    home.ingestion(pattern="*.gz")
    home.fails("a.csv.gz", "cannot be read")


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ('a,b\n"x ""y""\nz",5" nail\n', {}, [('x "y"\nz', '5" nail')]),
        ('a,b\n"x \\"y\\"",C:\\data\n', {"escape_char": "\\\\"}, [('x "y"', "C:\\data")]),
        ('a,b\n"x,y"\n', {"quote_delimiter": ""}, [('"x', 'y"')]),
        ("1;2\n3;4\n", {"contains_header": False}, [("1", "2"), ("3", "4")]),
        ("1,2,3\n", {"contains_header": False, "columns": [{"z": 3}, {"x": 1}]}, [("3", "1")]),
        ("a\tb\n x \t \n", {"column_delimiter": "\\t", "trim_whitespace": "both"}, [("x", None)]),
        ("a,b\nNA,NA\n", {"null_values": "NA"}, [(None, None)]),
        ("a,b\nNA,NULL\n", {}, [("NA", "NULL")]),
        ("amount\n1,5\n2,5\n", {}, [("1,5",), ("2,5",)]),
        ("x,y\na,b\n1,2\n", {"skip_lines": 1}, [("1", "2")]),
        (
            "a,b,c,d\n1,1.5,007,2024-03-01\n2,2,8,\n",
            {"infer_schema": True},
            [(1, 1.5, "007", date(2024, 3, 1)), (2, 2, "8", None)],
        ),
    ],
)
def test_options(home, text, options, rows):
    home.file("a.csv", text)
    home.ingestion(properties={"format_properties": options})
    home.run()
    assert home.rows() == rows


def test_a_title_above_a_header_of_years(home):
    home.file("a.csv", "Sales\n\nregion,2023,2024\nnorth,1,2\n")
    home.ingestion()
    home.run()
    assert home.rows("region", "2024") == [("north", "2")]


def test_a_source_column_named_like_one_of_the_reject_tables_own(home):
    home.file("a.csv", "id,_position\n1,a\nx,b\n")
    home.ingestion({"id": "int"}, reject={})
    home.run()
    assert home.rows("source_position", "_position", table="out_rejects") == [("b", 3)]


@pytest.mark.parametrize("text", ["name\nSmith, J\nJones, K\n", "id,v\na,b,c,d\ne,f,g,h\n"])
def test_a_few_words_above_words_are_ambiguous(home, text):
    home.file("a.csv", text)
    home.ingestion()
    home.fails("skip_lines")


def test_a_file_that_lacks_a_column_of_the_others_fails(home):
    home.file("a.csv", "id,v\n1,a\n")
    home.file("b.csv", "id\n2\n")
    home.ingestion()
    home.fails("b.csv", "lacks the column 'v'")


@pytest.mark.slow
def test_a_large_file_keeps_its_line_numbers_and_its_spelling(home):
    lines = [f"{n};{n},5;{1 + n % 28}/03/2024 10:00" for n in range(300_000)]
    lines[150_000], lines[250_000] = "ragged", "x;1,5;01/03/2024 10:00"
    home.file("a.csv", "id;amount;at\n" + "\n".join(lines))
    home.ingestion({"id": "int", "amount": "double", "at": "timestamp"}, reject={})
    assert home.run().inserted == 299_998
    assert home.rows("_position", table="out_rejects") == [(150_002,), (250_002,)]
    assert home.rows()[-1] == (299_999, 299_999.5, datetime(2024, 3, 8, 10))


@pytest.mark.slow
@pytest.mark.parametrize("type_", ["int", "decimal(6,2)", "double", "date", "timestamp"])
def test_preparsing_in_arrow_changes_no_outcome(home, monkeypatch, type_):
    rng = random.Random(type_)
    usual = {"date": "2024-02-29", "timestamp": "2024-02-29 23:59:59"}.get(type_, "1024.50")
    texts = ["0x1F", "1e3", "1e999", "inf", "nan", "-0", "1_0", ".5", "5.", "99999999999", "20240229", "2024-02-29T10"]
    for _ in range(150):
        at = rng.randrange(len(usual))
        texts.append(usual[:at] + rng.choice(["", *"0123469 -.:T+Z"]) + usual[at + rng.choice([0, 1, 1, 3, 20]) :])
    for number, text in enumerate(texts):  # A file each, since one odd value spoils a whole batch.
        home.file(f"{number}.csv", f"n,v\n{number},{text}\n")
    monkeypatch.setattr(file_batches, "GROUP_CELLS", 1)
    options = {"format_properties": {"column_delimiter": ","}}
    monkeypatch.setattr("guzzle_magic.jobs.ingestion.source_load.redetect_formats", lambda *arguments: arguments[-1])
    for table in ("preparsed", "checked"):
        if table == "checked":
            monkeypatch.setattr(file_batches, "preparse", lambda texts, type_: pa.nulls(len(texts), arrow_type(type_)))
        home.ingestion({"n": "int", "v": type_}, properties=options, target={"properties": {"table": table}}, reject={})
        home.run()
    assert repr(home.rows(table="preparsed")) == repr(home.rows(table="checked"))


def test_a_space_after_each_separator_is_not_part_of_the_value(home):
    home.ingestion({"id": "int"})
    home.file("a.csv", 'id, name, note\n1, Zoë, "a, b"\n"2", ,  x\n')
    home.run()
    assert home.rows() == [(1, "Zoë", "a, b"), (2, None, " x")]


def test_a_broken_only_row_does_not_turn_the_header_into_one_name(home):
    home.ingestion()
    home.file("a.csv", 'id,name,day\n9,"x\n')
    home.fails("a.csv line 2: expected 3 fields")


def test_inferred_types_hold_beyond_the_first_rows(home, monkeypatch):
    monkeypatch.setattr("guzzle_magic.ingest.type_inference.HEAD_ROWS", 1)
    home.ingestion(properties={"format_properties": {"infer_schema": True}})
    home.file("a.csv", "a,b,c,d,e\n1,1,1,,\n2,2.5,x,true,\n")
    home.run()
    assert list(home.types().values()) == ["long", "double", "string", "boolean", "string"]


SIBLINGS = {
    "plain": ("3,c\n4,d\n", [(3, "c"), (4, "d")], []),
    "no rows": ("", [], []),
    "only blank rows": (",\n", [], []),
    "no final line feed": ("3,c", [(3, "c")], []),
    "other line ends": ("3,c\r\n4,d\r5,e\r\n\r\n", [(3, "c"), (4, "d"), (5, "e")], []),
    "blank lines": ("\n3,c\n,\nx,d\n", [(3, "c")], [5]),
    "a quoted line break": ('3,"c\nc"\nx,d\n', [(3, "c\nc")], [4]),
    "a ragged line": ("3,c\n4,d,e\n", [(3, "c")], [3]),
    "a misfit": ("3,c\nx,d\n", [(3, "c")], [3]),
}


@pytest.mark.parametrize(("body", "rows", "rejected_lines"), SIBLINGS.values(), ids=SIBLINGS)
def test_a_small_file_among_siblings_gives_what_it_gives_alone(home, body, rows, rejected_lines):
    for name, lines in {"a": "1,a\n", "b": "2,b\n", "c": body, "d": "9,z\nlast,z\n"}.items():
        home.file(f"{name}.csv", f"id,name\n{lines}")
    home.ingestion({"id": "int"}, reject={})
    home.run()
    assert home.rows() == [(1, "a"), (2, "b"), *rows, (9, "z")]
    rejects = home.rows("_source_file", "_position", table="out_rejects")
    assert rejects == [*(("c.csv", line) for line in rejected_lines), ("d.csv", 3)]


def test_an_open_quote_does_not_reach_into_the_next_file(home):
    for name, lines in {"a": "1,a\n", "b": '2,"b\n', "c": '3,c"\n'}.items():
        home.file(f"{name}.csv", f"id,name\n{lines}")
    home.ingestion({"id": "int"})
    home.fails("b.csv line 2", "not closed")


def test_a_first_line_that_starts_with_a_number_is_not_taken_for_a_header_unasked(home):
    home.file("a.csv", "1,Ann\n2,Bob\n")
    home.ingestion()
    home.fails("a.csv", "may be a row", "contains_header")
    home.ingestion(properties={"format_properties": {"contains_header": False}})
    home.run()
    assert home.rows() == [("1", "Ann"), ("2", "Bob")]


def test_quotes_inside_quotes_that_are_not_doubled_are_refused(home):
    home.ingestion()
    home.file("a.csv", 'id,text\n1,"a "b" c"\n')
    home.fails("a.csv line 2", "Correct the quotes")
    home.file("a.csv", 'id,text\n1,"a ""b"""\n2,5"\n')
    home.run()
    assert home.rows() == [("1", 'a "b"'), ("2", '5"')]


def test_commas_in_every_row_do_not_make_the_header_a_title(home):
    home.file("a.csv", "a;b\nMar 5, 2024;x\nMar 25, 2024;y\n")
    home.ingestion()
    home.run()
    assert home.rows("a", "b") == [("Mar 25, 2024", "y"), ("Mar 5, 2024", "x")]


def test_between_semicolons_a_point_before_three_digits_is_in_doubt(home):
    home.file("a.csv", "id;price\n0;1,50\n")
    home.file("b.csv", "id;price\n1;1.500\n2;250\n")
    home.ingestion({"price": "decimal(9,2)"})
    home.fails("b.csv: '1.500' could have a decimal point or a thousands separator", "decimal_separator")
    home.ingestion(properties={"format_properties": {"infer_schema": True}})
    home.fails("b.csv: '1.500' could")
    home.ingestion({"price": "decimal(9,2)"}, properties={"format_properties": {"decimal_separator": ","}})
    home.run()
    assert home.rows("price") == [(1.5,), (250,), (1500,)]


def test_a_value_may_equal_its_columns_name(home):
    home.file("one.csv", "name\nname\nAnn\n")
    home.file("two.csv", "name,kind\nname,word\n")
    home.ingestion({"kind": {"optional": True}})
    home.run()
    assert home.rows("name", "kind") == [("Ann", None), ("name", None), ("name", "word")]


@pytest.mark.parametrize("spilt", ["1,Smith, John,Leeds,", "1,Smith, John,Leeds"])
def test_a_trailing_separator_does_not_hide_a_ragged_line(home, spilt):
    home.file("a.csv", f"id,name,city,\n{spilt}\n2,Ann,York,\n")
    home.ingestion(reject={})
    assert home.run().rows_rejected == 1
    assert home.rows() == [("2", "Ann", "York")]


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("# exported by Ann, Leeds\nname,city\nBob,York\n", "skip_lines"),
        ("// by Ann, Leeds\nid,city\n1,York\n", "skip_lines"),
        ("# a note\n# x,y\n1,2\n", "skip_lines"),
        ("id,2023,,2024,\n,in,out,in,out\n1,2,3,4,5\n2,3,4,5,6\n", "skip_lines"),
        ("Orders,March\nRun by,finance\nid,name\n1,a\n2,b\n", "skip_lines"),
        ("id~name\n1~a\n2~b\n", "column_delimiter"),
        ("id\x1fname\n1\x1fa\n", "column_delimiter"),
    ],
)
def test_a_start_that_can_be_read_in_two_ways_names_the_option(home, text, option):
    home.file("a.csv", text)
    home.ingestion()
    home.fails("a.csv", option)


@pytest.mark.parametrize("header", ["#,name", "<TICKER>,<NAME>"])
def test_a_header_may_start_with_a_mark(home, header):
    home.file("a.csv", f"{header}\n1,Ann\n#2,<b>Bob</b>\n")
    home.ingestion()
    home.run()
    assert (list(home.types()), home.rows()) == (header.split(","), [("#2", "<b>Bob</b>"), ("1", "Ann")])


@pytest.mark.parametrize(
    ("page", "kind"),
    [
        ("\n<!DOCTYPE html>\n<title>502</title>\nBad gateway\n", "HTML or XML"),
        ('\ufeff<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "HTML or XML"),
        ("<h1>Forbidden</h1>\nAsk, please\n", "HTML or XML"),
        ('{"error": "expired", "status": 401}', "JSON"),
    ],
)
def test_an_error_page_defines_no_table(home, page, kind):
    home.file("a.csv", page)
    home.ingestion()
    home.fails(f"a.csv: The file holds {kind}", "error page")
