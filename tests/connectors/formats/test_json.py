import gzip
import json
import random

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
        LINES.replace("\n", ""),
        LINES.replace("\n", " " * 40_000),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        "\n".join(json.dumps([record]) for record in RECORDS),
    ],
    ids=[
        "lines",
        "bom and blank lines",
        "no final newline",
        "array",
        "indented array",
        "joined",
        "long",
        "jq",
        "arrays",
    ],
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
        (LINES + '{"id"', {"multiline": True}, "a.json line 3"),
        ('[\n{"id": 1},\n{"id" 2}]', {}, "a.json line 3"),
        ('{"id": 1}\n[2]\n', {}, "record 2: not a JSON object"),
        ('{"id": 1}\n{"id": 2, "id": 3}\n', {}, "record 2: the object has a key twice"),
        ('{"id": 1, "to": [{"a": 1, "a": 2}]}\n', {}, "record 1: the object has a key twice"),
        ('{"id": 1}\n{"ID": 2}\n', {}, "would be one column"),
        ('{"": 1}', {}, "cannot name a column"),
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


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "2.5", 1.0, 2.5),
        ("1", '"x"', "1", "x"),
        ("1.5", "true", "1.5", "true"),
        ("null", "[1]", None, [1]),
        ('"2024-03-01"', "7", "2024-03-01", "7"),
        ('{"a": 1}', '{"b": "x"}', {"a": 1, "b": None}, {"a": None, "b": "x"}),
    ],
)
def test_a_type_that_changes_far_into_the_file_holds_both(home, monkeypatch, early, late, first, last):
    monkeypatch.setattr("guzzle_connectors.formats.text.FIRST_CHUNK_CHARACTERS", 40)
    lines = [f'{{"id": {n}, "v": {early}}}' for n in range(5)] + [f'{{"v": {late}, "id": 5, "new": 1}}']
    load(home, "\n".join(lines))
    home.run()
    assert home.rows("id", "v", "new") == [*((n, first, None) for n in range(5)), (5, last, 1)]


@pytest.mark.parametrize("lines", ['{"id": 2}{"id":\n4}', '{"id": 2, "a": {"b": 1}\n}'])
def test_an_object_that_spans_lines_among_lines_is_invalid(home, lines):
    load(home, f'{{"id": 1}}\n{lines}\n')
    home.fails("record 2: not a JSON object")


def test_numbers_become_decimals_only_where_nothing_is_lost(home):
    numbers = ["-0.29", "1.1", "7", "null", "0.30000000000000004", "1.005", "10000.0", "1e300"]
    home.file("a.json", "".join(f'{{"id": {n}, "v": {number}}}\n' for n, number in enumerate(numbers)))
    home.ingestion({"v": "decimal(6,2)"}, pattern="*.json", properties={"format": "json"}, reject={})
    assert home.run().rows_rejected == 3
    assert [str(value) for _, value in home.rows()] == ["-0.29", "1.10", "7.00", "None", "0.30"]


def test_an_array_is_cut_where_pythons_parser_cuts_it():
    from guzzle_connectors.formats.json_arrow import array_objects

    rng = random.Random(7)

    def value(depth):
        text = "".join(rng.choices('\\"{}[],é\n', k=rng.randrange(4)))
        return rng.choice([text, 1, *([[value(depth - 1)], {text: value(depth - 1)}] if depth else [])])

    for _ in range(200):
        elements = [value(3) if rng.random() < 0.1 else {"v": value(3)} for _ in range(rng.randrange(1, 4))]
        lines = array_objects(json.dumps(elements, indent=rng.choice([None, 1]), ensure_ascii=False).encode())
        expected = elements if all(isinstance(element, dict | list) for element in elements) else None
        assert (lines and list(map(json.loads, lines.to_pylist()))) == expected


@pytest.mark.parametrize(
    ("other", "long", "read"), [("2.5", "9007199254740993", "2.5"), ("null", 9007199254740993, None)]
)
def test_a_long_integer_beside_a_fraction_keeps_its_digits(home, other, long, read):
    home.file("flat.json", f'{{"n": 9007199254740993, "x": 0.5}}\n{{"n": {other}, "x": 3}}\n')
    home.file("nested.json", f'{{"s": {{"n": [9007199254740993], "x": 0.5}}}}\n{{"s": {{"n": [{other}]}}}}\n')
    home.ingestion(pattern="flat.json")
    home.run()
    assert set(home.rows()) == {(long, 0.5), (read, 3.0)}
    home.ingestion(pattern="nested.json", target={"properties": {"table": "nested"}})
    home.run()
    assert home.arrow("nested")["s"].to_pylist() == [{"n": [long], "x": 0.5}, {"n": [read], "x": None}]


@pytest.mark.parametrize("text", ["", "\n", "[]"])
def test_a_file_without_records_adds_nothing_and_empties_no_table(home, text):
    home.file("a.json", '{"id": 1}\n')
    home.ingestion({"id": "int"}, pattern="*.json")
    home.run()
    home.file("b.json", text)
    assert (home.run().status, home.rows()) == ("SUCCESS", [(1,)])
    home.ingestion({"id": "int"}, pattern="b.json", target={"operation": "overwrite"})
    home.fails("no records", "would delete")


@pytest.mark.parametrize(("usual", "late"), [('{"id": 1}', '{"ID": 2}'), ('{"a": [{"id": 1}]}', '{"a": [{"ID": 2}]}')])
def test_a_late_key_in_another_letter_case_is_not_lost(home, usual, late):
    home.file("a.json", f"{usual}\n" * 300 + late)
    home.ingestion(pattern="*.json")
    home.fails("a.json", "'id' and 'ID'")
    if late.startswith('{"a"'):
        home.ingestion({"a": "string"}, pattern="*.json")
        home.run()
        assert set(home.rows()) == {('[{"id":1}]',), ('[{"ID":2}]',)}


def test_objects_side_by_side_may_fill_more_than_a_record_may(home):
    load(home, "".join(f'{{"id": {n}, "text": "}}{{{"x" * 1000}"}}' for n in range(5000)))
    home.run()
    assert home.rows("id") == [(n,) for n in range(5000)]


def test_keys_that_are_data_need_a_map_or_text(home):
    load(home, "".join(f'{{"id": {n}, "m": {{"k{n}": {n}}}}}\n' for n in range(30_000)))
    home.fails("'m' have more than 1,000 different keys", "map<string")
    home.ingestion({"m": "string"}, pattern="*.json", target={"properties": {"table": "text"}})
    home.run()
    assert home.rows(table="text")[17] == (17, '{"k17":17}')
    home.ingestion({"m": "map<string, bigint>"}, pattern="*.json")
    home.run()
    home.file("b.json", '{"id": -1, "m": {}}')
    home.ingestion(pattern="*.json")
    home.run()
    assert home.rows()[:2] == [(-1, []), (0, [("k0", 0)])]


@pytest.mark.parametrize("number", ["1e999", "-1.5E+400", "1e-999", "2e-324", f"0.{'0' * 330}1", f"1e{'9' * 20}"])
@pytest.mark.parametrize("shape", ["{}\n{}\n", "[{},\n{}]"])
def test_a_number_beyond_the_range_of_a_double_keeps_its_text(home, number, shape):
    load(home, shape.format(f'{{"id": 1, "x": 1e300, "v": {number}}}', '{"id": 2, "x": 0e999, "v": 1.5}'))
    home.run()
    assert home.rows() == [(1, 1e300, number), (2, 0.0, "1.5")]


@pytest.mark.parametrize("number", ["1e999", "1e-999"])
def test_a_number_beyond_the_range_of_a_double_is_invalid_in_a_double_column(home, number):
    home.file("a.json", f'{{"v": {number}}}\n{{"v": 1.5}}\n')
    home.ingestion({"v": "double"}, pattern="*.json", properties={"format": "json"}, reject={})
    assert home.run().rows_rejected == 1
    assert home.rows() == [(1.5,)]
