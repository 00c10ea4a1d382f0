import shutil
import subprocess
from datetime import datetime
from itertools import zip_longest

import pytest
import yaml
from openpyxl import load_workbook

from guzzle_magic import GuzzleError
from support.programs import require
from support.workbooks import HEADER, LOOKUPS, blocks, save, stacked

PLAIN = [["Source Endpoint", "lake"], ["Target Endpoint", "lake"], ["Target Schema.Target Table", "out"]]
PLAIN += [["Loading Strategy", "append"]]


@pytest.fixture
def converted(home, convert, tmp_path):
    def job_of(rows, *words, merged=(), **sheets):
        convert(save(tmp_path / "m.xlsx", {"job": rows, **sheets}, merged), *words)
        return job_file(home)

    return job_of


def job_file(home):
    return yaml.safe_load((home.root / "conf/default/jobs/job.yml").read_text())


def mistakes(converted, *arguments, **sheets):
    with pytest.raises(GuzzleError) as caught:
        converted(*arguments, **sheets)
    assert caught.value.exit_status == 2
    return dict(mistake.split(": ", 1) for mistake in caught.value.result.mistakes)


def test_a_full_workbook_converts_runs_and_gives_the_expected_table(shop, converted):
    job = converted(stacked(blocks()))
    assert (job["job"]["tags"], job["target"]["merge_columns"]) == (["sales", "daily"], ["description", "spend"])
    shop.run(zone="us", business_date="2024-03-01")
    shop.run(zone="eu", business_date="2024-03-01")
    shop.put("customers", [{"id": 1, "name": "anna"}, {"id": 2, "name": "bob"}])
    shop.put("orders", [{"id": 1, "customer_id": 1, "amount": 15}, {"id": 2, "customer_id": 2, "amount": 8}])
    shop.run(zone="eu", business_date="2024-03-02")
    first, closed, second = datetime(2024, 3, 1), datetime(2024, 3, 1, 23, 59, 59, 999999), datetime(2024, 3, 2)
    assert shop.rows("zone", "customer", "description", "spend", "valid_from", "valid_to", "is_current", "origin") == [
        ("eu", 1, "ANNA", 15, first, None, "Y", "web"),
        ("eu", 2, "BOB", 7, first, closed, "N", "web"),
        ("eu", 2, "BOB", 8, second, None, "Y", "web"),
        ("eu", 4, "VIP", 1, first, closed, "N", "web"),
        ("us", 1, "ANN", 15, first, None, "Y", "web"),
        ("us", 2, "BOB", 7, first, None, "Y", "web"),
        ("us", 4, "VIP", 1, first, None, "Y", "web"),
    ]
    assert shop.rows(table="audit") == [(3,)]


def relabelled(change):
    return [
        [change(c) if c and (n == 0 or row is HEADER) else c for n, c in enumerate(row)] for row in stacked(blocks())
    ]


def reordered(*names):
    parts = blocks()
    parts["clauses"] = parts["clauses"][:2:-1] + parts["clauses"][:3]
    return stacked({name: parts[name] for name in names})


def side_by_side(left, right, *below):
    parts = blocks()
    pairs = zip_longest(parts[left], parts[right], fillvalue=[None, None])
    return [*([*a, *[None] * (6 - len(a)), *b] for a, b in pairs), [], *stacked({name: parts[name] for name in below})]


LAYOUTS = {
    "upper case and colons": relabelled(lambda label: f" {label.upper()}:" if label[0].isupper() else label),
    "corrected spelling": relabelled(lambda label: label.replace("Startegy", "Strategy").replace("Clumn", "Column")),
    "moved right and down": [[]] * 12 + [[None, None, *row] for row in stacked(blocks())],
    "blocks and clauses in another order": reordered("mapping", "target", "job", "clauses", "source"),
    "clauses first": reordered("clauses", "mapping", "source", "target", "job"),
    "side by side": side_by_side("source", "target", "job", "mapping", "clauses"),
    "fields beside the mapping": side_by_side("source", "mapping", "job", "target", "clauses"),
    "fields after the mapping": side_by_side("mapping", "target", "clauses", "job", "source"),
    "empty rows": [spaced for row in stacked(blocks()) for spaced in (row, [])],
    "remarks": [[*row, "a remark"] if row else row for row in stacked(blocks())],
    "word processor": [
        [c.replace("'vip'", "\u2018vip\u2019").replace(" ", "\u00a0") if isinstance(c, str) else c for c in row]
        for row in stacked(blocks())
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts_give_the_same_job(converted, layout):
    assert converted(LAYOUTS[layout]) == converted(stacked(blocks()))


def test_merged_titles_and_labels_give_the_same_job(converted):
    rows = [["Source to target mapping"], *stacked(blocks())]
    rows[1] = ["Description", None, "Spend by customer"]
    assert converted(rows, merged=["A1:E1", "A2:B2", "C2:E2", "A10:A11"]) == converted(stacked(blocks()))


@pytest.mark.slow
def test_the_workbook_saved_again_by_libreoffice_gives_the_same_job(home, convert, converted, tmp_path):
    require(shutil.which("soffice"), "workbook", "LibreOffice")
    expected = converted(stacked(blocks()))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    words = ["--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "again", tmp_path / "m.xlsx"]
    subprocess.run(["soffice", profile, *words], check=True, capture_output=True)
    assert convert(tmp_path / "again/m.xlsx").jobs[0]["file"] == "same"
    assert job_file(home) == expected


def test_what_excel_does_to_typed_values_is_undone(home, convert, tmp_path):
    mapping = [HEADER, ["t", "ALL'", None, "scope"], ["t", datetime(2024, 3, 1), None, "since"]]
    mapping += [["t", "'it\u2019s'", None, "order"], ["t", 2.0, None, "two words"]]
    workbook = load_workbook(path := save(tmp_path / "m.xlsx", {"job": [*PLAIN, *mapping]}))
    workbook["job"]["B6"].quotePrefix = True
    workbook.save(path)
    convert(path)
    assert " ".join(job_file(home)["source"]["properties"]["sql"].split()) == (
        "SELECT 'ALL' AS scope, DATE '2024-03-01' AS since, 'it\u2019s' AS `order`, 2 AS `two words` FROM t"
    )


def test_the_configuration_file_names_other_labels(converted, tmp_path):
    settings = {
        "general": {"value_delimiter": ";", "range_delimiter": "-"},
        "fields": {"t_schemaName.tableName": "Ziel", "s_table": "Quelle"},
        "sheet_detail": {"additional_columns": {"sheet_name": "Extra", "header_row_index": "1"}},
    }
    (tmp_path / "config.yml").write_text(yaml.safe_dump(settings))
    rows = [*PLAIN[:2], PLAIN[3], ["Ziel", "out"], ["Quelle", "t"], ["Add Columns", "7-8; a"]]
    job = converted(rows, Extra=[["Title"], ["Key", "Name", "Value"], [7, "x", 1], [8, "y", 2], ["a", "z", 3]])
    assert [column["name"] for column in job["source"]["additional_columns"]] == ["x", "y", "z"]


def test_every_mistake_is_named_by_its_cell_and_nothing_is_written(home, converted, tmp_path):
    rows = [
        *PLAIN[:3],
        ["Loading Strategy", "marge"],
        ["Add Columns", "1..9"],
        ["PreSQL", "DELETE FROM t"],
        [None, "WHERE x = 1"],
        HEADER,
        ["t", "sum(a", None, "a", "X"],
        ["t", "b", None, None],
        ["t", "c", None, "A"],
        ["Filter", "a >"],
        ["Grup By", "a"],
    ]
    found = mistakes(converted, rows, good=[*PLAIN, ["SQL", "SELECT 1"]], **{"a b": [*PLAIN, ["SQL", "#REF!"]]})
    assert sorted(found) == [
        "'a b'!B5",
        *(f"job!{c}" for c in ("A13", "B10", "B12", "B4", "B5", "B7", "B9", "D11", "E9")),
    ]
    assert "Did you mean 'merge'?" in found["job!B4"]
    assert "Did you mean 'Group By'?" in found["job!A13"]
    assert not (home.root / "conf/default/jobs").exists()
    assert "job!B9: Syntax error" in (tmp_path / "log/m.log").read_text()


def test_columns_are_checked_against_the_tables_that_exist(shop, converted):
    shop.put("out", [{"total": 1, "who": "x"}])
    rows = [*PLAIN, HEADER, [None, "o.amuont", None, "totl"], [None, "name", None, "who"], [None, None, None, "k", "P"]]
    rows += [["From", "orders o"], ["JOINS", "JOIN customers c ON c.key = o.id"]]
    assert mistakes(converted, rows) == {
        "job!B6": "The source has no column 'o.amuont'. Did you mean 'amount'?",
        "job!D6": "The table out has no column 'totl'. Did you mean 'total'?",
        "job!D8": "The table out has no column 'k'. To add it, put `target: {on_schema_change: evolve}`"
        " under Other Settings.",
        "job!B10": "The source has no column 'c.key'. If it is text, put it in quotes.",
    }


def test_two_columns_in_one_cell_are_a_mistake(converted):
    rows = [*PLAIN, HEADER, ["t", "id, amount", None, "total"], ["t", "concat(a, b)", None, "both"]]
    assert mistakes(converted, rows) == {"job!B6": "This is a list of columns. Give each column a row of its own."}


def test_a_lookup_row_is_blamed_for_its_own_mistake(converted):
    columns = {"Additional Columns": [*LOOKUPS["Additional Columns"], [5, "x", None, "w_create_ts"]]}
    found = mistakes(converted, [*PLAIN, ["SQL", "SELECT 1"], ["Add Columns", 5]], **columns)
    assert "Did you mean 'w_created_ts'?" in found["'Additional Columns'!D6"]


def test_a_clause_past_the_sheets_end_is_not_dropped_silently(converted):
    rows = [*PLAIN, ["From", "t"], *[[]] * 10, ["Filter", "x > 0"]]
    assert "Ten blank rows" in mistakes(converted, rows)["job!A16"]


def test_without_a_home_the_jobs_go_beside_the_workbook(home, tmp_path):
    path = save(tmp_path / "m.xlsx", {"job": stacked(blocks()), "Read me": [["Description", "Hello"]]})
    (home.root / "conf").rename(home.root / "other")
    done = home.cli("import", "excel", f"excel={path}")
    assert (done.returncode, "Read me: Skipped" in done.stdout) == (0, True)
    assert [file.name for file in (tmp_path / "output").iterdir()] == ["job.yml"]


def test_a_file_that_is_no_workbook_is_named(convert, tmp_path):
    (tmp_path / "m.xlsx").write_text("a,b")
    with pytest.raises(GuzzleError, match="not a readable Excel workbook"):
        convert(tmp_path / "m.xlsx")
    with pytest.raises(GuzzleError, match="No such file"):
        convert(tmp_path / "none.xlsx")


def test_sql_beside_its_place_is_not_dropped_silently(converted):
    rows = [*PLAIN, ["From", "t"], ["Filter", None, "x > 0"], ["JOINS", "JOIN u ON true"], ["JOIN v USING (id)"]]
    assert sorted(mistakes(converted, rows)) == ["job!A8", "job!C6"]
    rows = [*PLAIN, ["From", "t"], ["Filter", None, "x IN (1, 2)"], ["JOINS", "JOIN u", "ON u.id = t.id"]]
    assert sorted(mistakes(converted, rows)) == ["job!C6", "job!C7"]


def test_a_column_of_a_table_that_is_not_joined_is_not_taken_from_another(converted):
    mapping = [HEADER, ["orders", "id", None, "id"], ["customers", "name", None, "name"]]
    (told,) = mistakes(converted, [*PLAIN, *mapping, [], ["From", "orders"]]).values()
    assert "'customers' is in neither" in told


@pytest.mark.parametrize("rows", [[["Filter On Source", '="amount"&" > 0"']], [HEADER, [None, "=A1", None, "id"]]])
def test_a_formula_that_was_never_computed_is_not_taken_for_an_empty_cell(converted, rows):
    with pytest.raises(GuzzleError, match=r"job!B\d: The formula has no saved result"):
        converted([*PLAIN, ["Source Schema.Source Table", "orders"], *rows])


def test_a_cell_merged_down_the_mapping_counts_for_each_of_its_rows(converted):
    mapping = [["b", "x", None, "one", "P"], [None, "y", None, "two"], ["a", "z", None, "z"], [None, None, None, "w"]]
    rows = [*PLAIN, HEADER, *mapping, ["From", "a JOIN b ON a.k = b.k"]]
    job = converted(rows, merged=["A6:A7", "E6:E7", "A8:A9", "B8:B9"])
    assert job["target"]["primary_key_columns"] == ["one", "two"]
    assert "b.x AS one, b.y AS two, a.z, a.z AS w FROM" in " ".join(job["source"]["properties"]["sql"].split())


def mapping(*sources, **clauses):
    rows = [[None, source, None, f"c{number}"] for number, source in enumerate(sources)]
    return [*PLAIN, HEADER, *rows, *([label.replace("_", " "), text] for label, text in clauses.items())]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (mapping("id", From="ordrs"), "job!B7: There is no table 'ordrs'. Did you mean 'orders'?"),
        (mapping("id", From="shop.ordrs"), "job!B7: There is no table 'shop.ordrs'."),
        (mapping("id", "summ(amount)", From="orders"), "job!B7: The function 'summ' is not known here. Did you mean"),
        (mapping("o.id", From="orders o", JOINS="JOIN customers c"), "job!B8: The join of customers has no ON"),
        (mapping("o.id", From="orders o", JOINS="LEFT JOIN customers"), "job!B8: The join of customers has no ON"),
    ],
)
def test_a_doubtful_query_is_imported_with_a_warning_that_names_its_cell(shop, convert, tmp_path, rows, expected):
    (warning,) = convert(save(tmp_path / "m.xlsx", {"job": rows})).warnings
    assert warning.startswith(expected)


JOINED = {"From": "orders o", "JOINS": "JOIN customers c ON c.id = o.customer_id"}


@pytest.mark.parametrize(
    ("rows", "cell", "expected"),
    [
        (mapping("sum(amount)", "customer_id", From="orders"), "job!B7", "'customer_id' is neither aggregated nor"),
        (mapping("id", "amount + 1", From="orders", Group_By="id"), "job!B7", "'amount' is neither aggregated nor"),
        (mapping("name", "id", **JOINED), "job!B7", "More than one table has the column 'id'. Write o.id or c.id."),
    ],
)
def test_a_query_that_spark_would_refuse_names_its_cell(shop, converted, rows, cell, expected):
    ((found, message),) = mistakes(converted, rows).items()
    assert (found, message[: len(expected)]) == (cell, expected)


@pytest.mark.parametrize(
    "rows",
    [
        mapping("id % 2", "sum(amount) FILTER (WHERE id > 0)", "c1 * 2", From="orders", Group_By="1"),
        mapping("id % 2", "count(*)", From="orders", Group_By="c0"),
        mapping("id", "max(amount)", From="orders", Group_By="ALL"),
        mapping("id", "max(amount)", From="orders", Group_By="ROLLUP(id)"),
        mapping("id", "sum(amount) OVER (PARTITION BY customer_id)", "(SELECT max(id) FROM blocked)", From="orders"),
        mapping("dateadd(day, max(id), current_date)", "transform(collect_list(id), x -> x)", From="orders"),
        mapping("id", "name", From="orders", JOINS="JOIN customers USING (id)"),
        mapping("o.id", "name", From="orders o", JOINS="CROSS JOIN customers"),
        mapping("o.id", "name", From="orders o, customers c", Where="c.id = o.id"),
        mapping("id", From="orders o", JOINS="LEFT ANTI JOIN blocked b ON b.id = o.id"),
    ],
)
def test_a_right_query_is_imported_without_a_word_and_runs(shop, convert, tmp_path, rows):
    assert convert(save(tmp_path / "m.xlsx", {"job": rows})).status == "SUCCESS"
    shop.run()
    assert shop.rows()
