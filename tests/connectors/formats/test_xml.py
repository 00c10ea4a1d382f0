import pytest

ROWS = '<order id="1"><name>Zoë &amp; Co</name><qty>2</qty></order>\n<order id="2"><name/><qty>3</qty></order>'
PLAIN = f"<orders>\n{ROWS}\n</orders>"


def job(home, content, columns=None, **options):
    home.file("a.xml", content)
    home.ingestion(columns, pattern="*.xml", properties={"format": "xml", "format_properties": options})


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        f'<?xml version="1.0" encoding="UTF-16"?>{PLAIN}'.encode("utf-16"),
        f'<?xml version="1.0" encoding="windows-1252"?>{PLAIN}'.encode("cp1252"),
        PLAIN.replace("<orders>", '<orders xmlns="urn:shop"><!-- export -->'),
        PLAIN.replace("Zoë &amp; Co", "\n  <![CDATA[Zoë & Co]]>\n"),
        PLAIN.replace("<name/>", '<name xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="true"/>'),
        PLAIN.replace("<name/>", ""),
    ],
    ids=["plain", "windows", "utf-16", "cp1252", "namespace", "cdata", "nil", "absent"],
)
@pytest.mark.parametrize("options", [{}, {"row_tag": "order"}], ids=["found", "named"])
def test_files_as_programs_write_them(home, content, options):
    job(home, content, {"id": "int", "qty": "int"}, **options)
    home.run()
    assert home.rows("id", "name", "qty") == [(1, "Zoë & Co", 2), (2, None, 3)]


def test_nested_and_repeated_elements_keep_their_structure(home):
    rows = '<r k="a"><tag>x</tag><p cur="EUR">5</p></r><r k="b"><tag>y</tag><tag>z</tag><p>6</p></r>'
    job(home, f"<doc><old><r k='c'/></old><new>{rows}</new></doc>", row_tag="r", root_tag="new")
    home.run()
    assert home.rows("_k", "tag", "p") == [
        ("a", ["x"], {"_cur": "EUR", "_VALUE": "5"}),
        ("b", ["y", "z"], {"_cur": None, "_VALUE": "6"}),
    ]


def test_an_invalid_row_names_its_line(home):
    job(home, PLAIN.replace(">3<", ">three<"), {"qty": "int"})
    home.fails("a.xml line 3", "three")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (PLAIN, {"row_tag": "ordr"}, "Did you mean 'order'"),
        (PLAIN[:-3], {}, "not well-formed"),
        (f"<a><title>x</title>{ROWS}</a>", {}, "Set row_tag"),
        ('<!DOCTYPE a [<!ENTITY e "text">]><a><r><v>&e;</v></r></a>', {}, "never expanded"),
        ('<!DOCTYPE a [<!ENTITY e "text">]><a><r v="&e;"/></a>', {}, "never expanded"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "a.xml">]><a><r><v>&e;</v></r></a>', {}, "never expanded"),
        ("<a>" * 60 + "x" + "</a>" * 60, {}, "more than 50 deep"),
    ],
)
def test_refusals(home, content, options, message):
    job(home, content, **options)
    home.fails("a.xml", message)


@pytest.mark.parametrize(
    ("late", "first", "last"),
    [
        ("<v>b</v><v>c</v>", ["a"], ["b", "c"]),
        ('<v k="1">b</v>', {"_k": None, "_VALUE": "a"}, {"_k": "1", "_VALUE": "b"}),
        ("<v><w>b</w></v>", {"w": None, "_VALUE": "a"}, {"w": "b", "_VALUE": None}),
        ('<n:v xmlns:n="urn:n"> b </n:v><other/>', "a", "b"),
    ],
)
def test_a_shape_that_changes_far_into_the_file_holds_both(home, monkeypatch, late, first, last):
    monkeypatch.setattr("guzzle_connectors.formats.xml_reader.GROUP_ROWS", 2)
    monkeypatch.setattr("guzzle_connectors.formats.xml_reader.BATCH_ROWS", 3)
    rows = "".join(f'<r id="{n}">{late if n == 6 else "<v>a</v>"}</r>' for n in range(7))
    job(home, f"<doc>{rows}</doc>", {"id": "int"})
    home.run()
    assert home.rows("id", "v") == [*((n, first) for n in range(6)), (6, last)]


def test_what_repeats_or_is_left_out_may_differ_from_file_to_file(home):
    job(home, '<d><r id="1"><items><item><p>5</p></item></items></r></d>')
    items = '<item><p cur="EUR">6</p></item><item><p>7</p></item>'
    home.file("b.xml", f'<d><r id="2"><items>{items}</items><note>x</note></r></d>')
    home.run()
    home.file("c.xml", '<d><r id="3"><items><item><p>8</p></item></items><note/></r></d>')
    home.run()
    prices = [[item["p"]["_VALUE"] for item in items["item"]] for _, items in home.rows("_id", "items")]
    assert prices == [["5"], ["6", "7"], ["8"]]


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ("<r><a:id>1</a:id><b:id>2</b:id><a:n>3</a:n></r>", {"a:id": ["1"], "b:id": ["2"], "n": ["3"]}),
        ("<r><a:id>1</a:id></r><r><b:id>2</b:id></r>", {"a:id": ["1", None], "b:id": [None, "2"]}),
        ("<r><id>1</id><b:id>2</b:id></r>", {"id": ["1"], "b:id": ["2"]}),
        (
            '<r a:id="1" b:id="2" lang="x" xml:lang="y"/>',
            {"_a:id": ["1"], "_b:id": ["2"], "_lang": ["x"], "_xml:lang": ["y"]},
        ),
        ("<r><a:id>1</a:id><to><b:id>2</b:id></to></r>", {"id": ["1"], "to": [{"id": "2"}]}),
    ],
)
def test_a_namespace_is_kept_where_it_tells_two_tags_apart(home, monkeypatch, rows, columns):
    monkeypatch.setattr("guzzle_connectors.formats.xml_reader.GROUP_ROWS", 1)
    job(home, f'<doc xmlns:a="urn:a" xmlns:b="urn:b">{rows}</doc>', row_tag="r")
    home.run()
    assert home.arrow().to_pydict() == columns


def test_a_column_keeps_its_prefix_in_a_file_that_lacks_its_namesake(home):
    job(home, '<doc xmlns:a="urn:a" xmlns:b="urn:b"><r><a:id>1</a:id><b:id>2</b:id></r></doc>')
    home.run()
    home.file("b.xml", '<doc xmlns:b="urn:b"><r><b:id>3</b:id></r></doc>')
    home.ingestion({"a:id": {"optional": True}}, pattern="*.xml")
    home.run()
    assert home.rows("a:id", "b:id") == [(None, "3"), ("1", "2")]
