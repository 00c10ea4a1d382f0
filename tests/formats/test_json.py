import gzip
import json

import pytest

RECORDS = [{"id": 1, "name": "Zoë", "day": "2024-03-01"}, {"id": 2, "name": None, "day": "2024-03-02"}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def load(home, content, name="a.json", **options):
    home.file(name, content)
    home.ingestion(pattern="*.json*", properties={"format": "json", "format_properties": options})


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        LINES.strip(),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
    ],
    ids=["lines", "bom and blank lines", "no final newline", "array", "indented array"],
)
def test_layouts_load_alike(home, content):
    load(home, content)
    home.run()
    assert home.rows() == [(1, "Zoë", "2024-03-01"), (2, None, "2024-03-02")]


def test_one_indented_object_in_gzip(home):
    load(home, gzip.compress(json.dumps(RECORDS[0], indent=1).encode()), "a.json.gz")
    assert home.run().inserted == 1


def test_mixed_types_and_huge_numbers_become_text(home):
    load(home, '{"a": 1, "b": 12345678901234567890123, "c": true}\n{"a": "x", "b": 1, "c": 2}\n')
    home.run()
    assert home.rows() == [("1", "12345678901234567890123", "true"), ("x", "1", "2")]


def test_nested_fields_go_by_name(home):
    load(home, '{"to": {"a": "1", "b": "2"}, "items": [{"x": 1, "y": 2}]}')
    home.file("b.json", '{"to": {"b": "4", "a": "3"}, "items": [{"y": 4, "x": 3}]}')
    home.run()
    home.file("c.json", '{"to": {"b": "6"}, "items": [{"y": 6, "x": 5}]}')
    home.run()
    assert [(to["b"], items[0]["y"]) for to, items in home.rows()] == [("2", 2), ("4", 4), ("6", 6)]

    home.file("d.json", '{"to": {"c": "7"}, "items": []}')
    home.fails("nested field 'c'")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (json.dumps(RECORDS, indent=2), {"multiline": False}, "multiline: true"),
        (LINES, {"multiline": True}, "multiline: false"),
        ('[\n{"id": 1},\n{"id" 2}]', {}, "a.json line 3"),
        ('{"id": 1}\n[2]\n', {}, "record 2: not a JSON object"),
        ('{"id": 1}\n{"ID": 2}\n', {}, "both named"),
        (b'{"id": "\xe9"}', {}, "charset"),
    ],
)
def test_a_bad_file_names_its_fault(home, content, options, message):
    load(home, content, **options)
    home.fails(message)


def test_lone_carriage_returns_end_lines_and_a_file_without_objects_is_named(home):
    home.ingestion(pattern="*.json", properties={"format": "json"})
    home.file("a.json", "id,name\n1,x\n")
    home.fails("a.json", "Record 1 is: id,name")
    home.file("a.json", '{"id": 1}\r{"id": 2}\r')
    home.run()
    assert home.rows() == [(1,), (2,)]


def test_keys_that_hold_nothing_yet(home):
    load(home, '{"id": 1, "note": null, "tags": [], "to": {"zip": null, "all": [null]}}')
    home.run()
    home.file("b.json", '{"id": 2, "note": null, "tags": [], "to": {"zip": null, "all": []}}')
    home.file("c.json", '{"id": 3, "note": "x", "tags": ["a"], "to": {"zip": "1", "all": ["b"]}}')
    home.run()
    assert home.rows() == [
        (1, None, [], {"zip": None, "all": [None]}),
        (2, None, [], {"zip": None, "all": []}),
        (3, "x", ["a"], {"zip": "1", "all": ["b"]}),
    ]
