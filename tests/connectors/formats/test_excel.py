import io
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
from openpyxl import Workbook

COLUMNS = {"id": "int", "name": "string", "amount": "decimal(12,3)", "day": "date"}
HEADER = ["id", "name", "amount", "day"]
ROWS = [[1, "Zoë", 1.234, date(2024, 3, 14)], [2, "007", 1500, date(2024, 3, 2)]]
CLEAN = [(1, "Zoë", Decimal("1.234"), date(2024, 3, 14)), (2, "007", Decimal(1500), date(2024, 3, 2))]


def workbook(rows, **other_sheets):
    book = Workbook()
    for sheet, content in [(book.active, rows), *((book.create_sheet(n), r) for n, r in other_sheets.items())]:
        for row in content:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def job(home, content, types=COLUMNS, reject=None, **options):
    home.file("a.xlsx", content)
    home.file("~$a.xlsx", "It is open in Excel.")
    properties = {"format": "excel", "format_properties": options}
    home.ingestion(types, pattern="*.xlsx", properties=properties, **({} if reject is None else {"reject": reject}))


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["Sales report"], [], HEADER, ROWS[0], [], [" "], ROWS[1]],
        [[], *([None, *row] for row in [HEADER, *ROWS])],
        [[" ID", "Name ", "AMOUNT", "Day"], *ROWS],
        [row[::-1] for row in [HEADER, *ROWS]],
        [HEADER, ["1", "Zoë", "1,234", "14/03/2024"], ["2", "007", "1500,0", "02/03/2024"]],
        [HEADER, ROWS[0], ["2", "007", "1500", "2024-03-02"]],
    ],
    ids=["clean", "title", "margins", "header", "order", "text", "mixed"],
)
def test_sheets_as_people_keep_them(home, rows):
    job(home, workbook(rows, Empty=[]))
    home.run()
    assert home.rows(*HEADER) == CLEAN


def test_number_and_date_cells_follow_the_spelling_of_text_cells(home):
    rows = [HEADER, ROWS[0], [2, "007", "1.500,0", "02/03/2024"]]
    job(home, workbook(rows))
    home.fails("'02/03/2024' is not a valid date")
    job(home, workbook(rows), decimal_separator=",", date_format="dd/MM/yyyy")
    home.run()
    assert home.rows(*HEADER) == CLEAN


@pytest.mark.parametrize("types", [dict.fromkeys("abc", "double"), dict.fromkeys("abc", "decimal(9,3)"), None])
def test_number_cells_keep_their_value_beside_decimal_commas(home, types):
    rows = [list("abcd"), [1.234, "2,5", -0.05, 1.234], [2.345, "1.500,25", "3,5", "none"]]
    job(home, workbook(rows), types, infer_schema=True)
    home.run()
    assert [(*map(float, row[:3]), row[3]) for row in home.rows()] == [
        (1.234, 2.5, -0.05, "1.234"),
        (2.345, 1500.25, 3.5, "none"),
    ]


def test_number_cells_do_not_say_what_a_comma_in_a_text_cell_means(home):
    job(home, workbook([["a", "b"], [2.5, "1,234"]]), dict.fromkeys("ab", "double"))
    home.fails("decimal_separator")


def test_unlisted_columns_are_plain_text(home):
    cells = [12345678901234, 0.1 + 0.2, True, datetime(2024, 3, 1, 9, 30), time(9, 30), 1.234]
    job(home, workbook([list("abcdef"), cells]), None)
    home.run()
    assert home.rows() == [("12345678901234", "0.3", "true", "2024-03-01 09:30:00", "09:30:00", "1.234")]


def test_an_error_cell_is_an_invalid_row_with_its_row_number(home):
    job(home, workbook([["Title"], HEADER, ROWS[0], [3, "x", "#DIV/0!", None]]), reject={})
    assert home.run().rows_rejected == 1
    assert home.rows("_position", "amount", table="out_rejects") == [(4, "#DIV/0!")]


def test_a_formula_without_a_result_is_not_read_as_null(home):
    job(home, workbook([HEADER, [1, "x", "=1+1", None]]))
    home.fails("C2 has no saved result")


def test_several_sheets_need_a_name(home):
    content = workbook([["notes"], ["x"]], Q1=[HEADER, *ROWS])
    job(home, content)
    home.fails("Several sheets", "sheet_name")
    job(home, content, sheet_name="Q11")
    home.fails("Did you mean 'Q1'")
    job(home, content, sheet_name="q1")
    home.run()
    assert home.rows(*HEADER) == CLEAN


def test_a_range_and_positions(home):
    rows = [[], [None, "x"], [None, "aside", 1, "a"], [None, None, 2, "b"], [None, None, "Total", 3]]
    job(home, workbook(rows), None, data_address="C3:D4", contains_header=False, columns=[{"name": 2}, {"id": 1}])
    home.run()
    assert home.rows("id", "name") == [("1", "a"), ("2", "b")]


def test_an_encrypted_workbook(home):
    from msoffcrypto.format.ooxml import OOXMLFile

    OOXMLFile(io.BytesIO(workbook([HEADER, *ROWS]))).encrypt("sesame", locked := io.BytesIO())
    job(home, locked.getvalue())
    home.fails("encrypted", "workbook_password")
    job(home, locked.getvalue(), workbook_password="other")
    home.fails("does not open")
    job(home, locked.getvalue(), workbook_password="sesame")
    home.run()
    assert home.rows(*HEADER) == CLEAN


def test_a_file_that_is_no_workbook(home):
    job(home, b"id,name\n1,x\n")
    home.fails("a.xlsx", "cannot be read as a workbook")


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)])
def test_dates_before_1900_and_times(home, epoch):
    book = Workbook()
    book.epoch = epoch
    book.active.title = "Empty"
    sheet = book.create_sheet("Dates")
    for row in [
        [None, "day", "at", "clock", "span"],
        [None, date(1800, 10, 1), datetime(1885, 3, 9, 12, 30), time(0), timedelta(hours=30, seconds=1.5)],
        [None, date(2024, 3, 1), datetime(1885, 3, 9), time(9, 30), timedelta(hours=-3)],
    ]:
        sheet.append(row)
    book.save(content := io.BytesIO())
    job(home, content.getvalue(), {"day": "date", "at": "timestamp"})
    home.run()
    assert home.rows() == [
        (date(1800, 10, 1), datetime(1885, 3, 9, 12, 30), "00:00:00", "30:00:01.500000"),
        (date(2024, 3, 1), datetime(1885, 3, 9), "09:30:00", "-03:00:00"),
    ]


@pytest.mark.parametrize("types", [None, {"id": "string"}])
def test_a_header_of_two_rows_with_merged_cells(home, types):
    book = Workbook()
    for row in [["id", "name", None], [None, "first", "last"], ["a", "Ann", "Lee"]]:
        book.active.append(row)
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("B1:C1")
    book.save(content := io.BytesIO())
    job(home, content.getvalue(), types)
    home.fails("header in row 1 has merged cells", "skip_lines")
    job(home, content.getvalue(), types, skip_lines=1)
    home.run()
    assert home.arrow().to_pylist() == [{"id": "a", "first": "Ann", "last": "Lee"}]
