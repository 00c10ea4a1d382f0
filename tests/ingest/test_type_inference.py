"""`infer_schema` gives a file in a local spelling the clean file's types and values."""

from datetime import date, datetime

import pytest

from support.tailing import Tail

TYPES = {"n": "long", "price": "double", "day": "date", "at": "timestamp"}
ROWS = [
    (1234, 1234.5, date(2024, 3, 25), datetime(2024, 3, 25, 13, 5)),
    (2000, 2.5, date(2024, 4, 3), datetime(2024, 4, 3, 9)),
]
CLEAN = "n,price,day,at\n1234,1234.5,2024-03-25,2024-03-25 13:05:00\n2000,2.5,2024-04-03,2024-04-03 09:00:00\n"
GERMAN = "n;price;day;at\n1.234;1.234,5;25.03.2024;25.03.2024 13:05\n2.000;2,5;03.04.2024;03.04.2024 09:00\n"
AMERICAN = 'n,price,day,at\n"1,234","1,234.5",25-Mar-2024,3/25/2024 1:05 PM\n2000,2.5,3-Apr-2024,4/3/2024 9:00 AM\n'


def inferring(home, *texts, **options):
    for number, text in enumerate(texts):
        home.file(f"{number}.csv", text)
    home.ingestion(properties={"format_properties": {"infer_schema": True, **options}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("texts", "options"),
    [
        ([GERMAN], {}),
        ([GERMAN], {"decimal_separator": ",", "date_format": "dd.MM.yyyy"}),
        ([CLEAN, GERMAN, AMERICAN], {}),
    ],
)
def test_each_file_has_its_own_spelling(home, monkeypatch, texts, options):
    monkeypatch.setattr("guzzle_magic.ingest.type_inference.HEAD_ROWS", 2)
    inferring(home, *texts, **options)
    home.run()
    assert (home.types(), home.rows()) == (TYPES, sorted(ROWS * len(texts)))


@pytest.mark.slow
def test_tail_detects_the_same(home):
    home.file("a.csv", GERMAN)
    home.file("b.csv", CLEAN.replace(",", ";"))
    Tail(home, "--endpoint", "lake")("-d", "out", "-a")
    assert (home.types(), home.rows()) == (TYPES, sorted(ROWS * 2))


@pytest.mark.parametrize(
    ("values", "option"), [("03/04/2024", "date_format"), ("25.03.24", "date_format"), ("5\n7\n1,234", "decimal_sep")]
)
def test_what_is_ambiguous_is_named(home, values, option):
    inferring(home, f"x\n{values}\n", column_delimiter=";")
    home.fails("column 'x'", option, "If the column is text")


def test_text_that_resembles_numbers_or_dates_stays_text(home):
    columns = {
        "lists": ("1,2", "1,2,3"),
        "address": ("192.168.100.200", "192.168.100.201"),
        "version": ("1.2.10", "1.2.3"),
        "phone": ("+49 170 123", "030 123 456"),
        "remark": ("03/04/2024", "unknown"),
        "weight": ("1.234", "2.345"),
    }
    inferring(home, "".join(f"{';'.join(row)}\n" for row in (columns, *zip(*columns.values(), strict=True))))
    home.run()
    assert home.rows()[0] == (*(texts[0] for texts in list(columns.values())[:-1]), 1.234)
