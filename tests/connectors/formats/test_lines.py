"""Fixed width, regex and grok."""

import pytest

WIDTHS = [{"id": 3}, {"name": 5}, {"note": 4}]


def job(home, content, format_, types=None, **options):
    home.file("a.txt", content)
    home.ingestion(types, pattern="*.txt", properties={"format": format_, "format_properties": options}, reject={})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_widths_count_characters(home, end):
    job(home, end.join(["\ufeff  1Zoë  new ", "", " 22Al   ", ""]), "fixed", {"id": "int"}, columns=WIDTHS)
    assert home.run().status == "SUCCESS"
    assert home.rows() == [(1, "Zoë", "new"), (22, "Al", None)]


def test_a_line_of_another_length_is_invalid(home):
    job(home, "ID NAME NOTE\n  1Ann  new \n  2Bo\n  3Cy   new surplus\n", "fixed", columns=WIDTHS, contains_header=True)
    home.run()
    assert home.rows("_position", "_raw_record", table="out_rejects") == [(3, "  2Bo"), (4, "  3Cy   new surplus")]


def test_places_may_overlap_and_leave_gaps(home):
    job(home, "20240301xxAB rest\n", "fixed", columns={"day": "1-8", "year": "1-4", "code": "11-2"})
    home.run()
    assert home.rows() == [("20240301", "2024", "AB")]


def test_without_a_parser_each_line_is_raw(home):
    job(home, 'a,"b\n\nc', "text")
    home.run()
    assert home.rows("raw") == [('a,"b',), ("c",)]


def test_named_groups_are_columns_and_other_lines_are_invalid(home):
    job(home, "id=1 (ok)\nnoise\nid=2\n", "text", parser={"pattern": r"id=(?<id>\d+)( [(](?P<state>\w+)\))?"})
    home.run()
    assert home.rows("id", "state") == [("1", "ok"), ("2", None)]
    assert home.rows("_position", "_raw_record", table="out_rejects") == [(2, "noise")]


def test_unnamed_groups_are_numbered(home):
    job(home, "a-b\n", "text", parser={"type": "regex", "pattern": r"(\w)-(\w)"})
    home.run()
    assert home.rows("col1", "col2") == [("a", "b")]


def test_grok_reads_an_access_log(home):
    line = '10.1.2.3 - ann [14/Mar/2024:09:30:00 +0100] "GET /a?b=1 HTTP/1.1" 200 - "-" "curl/8"'
    job(home, line, "text", {"response": "int"}, parser={"type": "grok", "pattern": "%{COMBINEDAPACHELOG}"})
    home.run()
    assert home.rows("clientip", "auth", "timestamp", "request", "response", "bytes", "agent") == [
        ("10.1.2.3", "ann", "14/Mar/2024:09:30:00 +0100", "/a?b=1", 200, None, '"curl/8"')
    ]


@pytest.mark.parametrize(
    ("parser", "message"),
    [
        ({"type": "grok", "pattern": "%{WROD:a}"}, "Did you mean 'WORD'"),
        ({"type": "grok", "pattern": "%{A:a}", "definitions": {"A": "%{A}%{A}"}}, "refers to itself"),
        ({"pattern": "(?<=a)(?<b>.)"}, "look-around"),
        ({"pattern": "abc"}, "names no column"),
    ],
)
def test_a_bad_pattern_is_a_mistake_in_the_job(home, parser, message):
    job(home, "x", "text", parser=parser)
    home.fails("job.yml", message)


def test_an_endless_line_is_refused(home):
    job(home, "x" * 9 * 2**20, "text")
    home.fails("longer than 4 MB")


def test_spaces_at_a_lines_end_do_not_make_it_miss(home):
    options = {"parser": {"pattern": r"^(?<id>\d+) (?<word>\w+)$"}}
    home.ingestion(pattern="*.log", properties={"format": "text", "format_properties": options}, reject={})
    home.file("a.log", "1 a\n2 b \t\n3 c d\n")
    assert (home.run().rows_rejected, home.rows()) == (1, [("1", "a"), ("2", "b")])
