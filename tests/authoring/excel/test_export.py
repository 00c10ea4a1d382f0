import shutil

import pytest
import yaml
from openpyxl import load_workbook

from guzzle_magic import GuzzleError
from support.home import framework

JOBS = {
    "clauses": {
        "sql": """SELECT c.id, trim(BOTH 'a' FROM name) AS `the name`, sum(amount) AS description, ', from' AS tags
            FROM orders o LEFT OUTER JOIN customers c ON c.id = o.customer_id
            JOIN (SELECT id FROM customers WHERE id < ${top}) k ON k.id = c.id
            WHERE amount > 0 OR left(name, 1) = 'v' GROUP BY 1, 2 HAVING count(*) > 1 ORDER BY 1""",
        "primary_key_columns": ["id"],
        "additional_columns": [{"name": "note", "value": "it's \\ ${top}"}, *framework(live="w_current_record_flag")],
    },
    "whole query": {
        "sql": "WITH big AS (SELECT * FROM orders) -- all\nSELECT customer_id, amount FROM big",
        "source": {"properties": {"filter": "amount < 900"}},
        "primary_key_columns": ["customer_id"],
        "keep_latest_by": ["amount"],
        "truncate_partition_columns": [{"name": "year", "value": "2024", "data_type": "int"}],
    },
    "union": {"sql": "SELECT id FROM blocked UNION SELECT 9 AS id FROM blocked", "primary_key_columns": ["id"]},
}


@pytest.mark.parametrize("case", JOBS)
def test_job_to_workbook_to_job_gives_the_same_table(shop, convert, tmp_path, case):
    name = "a_job_with_a_name_that_is_too_long_for_a_sheet"
    file = shop.processing("merge", name=name, **JOBS[case])
    shop.run(name, top=5)
    expected = shop.types(), shop.rows()
    shop.guzzle.command("export", "excel", str(tmp_path / "m.xlsx"))
    shutil.rmtree(shop.path())
    file.unlink()
    assert convert(tmp_path / "m.xlsx").status == "SUCCESS"
    shop.run(name, top=5)
    assert (shop.types(), shop.rows()) == expected
    labelled = {row[0]: row[1] for row in load_workbook(tmp_path / "m.xlsx").worksheets[0].values}
    assert bool(labelled["From"]) == (case == "clauses") != bool(labelled["SQL"])


def test_a_merge_that_only_inserts_stays_one(home, convert, tmp_path):
    file = home.processing("merge", primary_key_columns=["id"], merge_columns=[])
    home.guzzle.command("export", "excel", str(tmp_path / "m.xlsx"))
    file.unlink()
    convert(tmp_path / "m.xlsx")
    assert yaml.safe_load(file.read_text())["target"]["merge_columns"] == []


def test_text_stays_text_and_secrets_stay_references(home, convert, tmp_path, monkeypatch):
    monkeypatch.setenv("SALT", "pepper")
    file = home.processing("append", sql="SELECT md5('${env:SALT}') AS h FROM t")
    home.job("job", yaml.safe_load(file.read_text()) | {"job": {"type": "processing", "description": "=1+1"}})
    home.guzzle.command("export", "excel", str(tmp_path / "m.xlsx"))
    cells = {cell.value: cell.data_type for row in load_workbook(tmp_path / "m.xlsx")["job"] for cell in row}
    assert cells["=1+1"] == cells["md5('${env:SALT}')"] == "s"


def test_the_template_has_drop_downs_and_converts_once_filled_in(shop, convert, tmp_path):
    words = ("export", "excel", str(path := tmp_path / "t.xlsx"), "--template")
    shop.guzzle.command(*words)
    sheet = (workbook := load_workbook(path))["new_job"]
    assert any("effective_date_merge" in (rule.formula1 or "") for rule in sheet.data_validations.dataValidation)
    rows = {cell.value: cell.row for cell in sheet["A"]}
    filled = {"Source Endpoint": "lake", "Target Endpoint": "lake", "Target Schema.Target Table": "out"}
    for label, value in (filled | {"Loading Strategy": "append", "From": "blocked", "Add Columns": 3}).items():
        sheet.cell(rows[label], 2, value)
    sheet.cell(rows["Source Table"] + 1, 2, "id * 2"), sheet.cell(rows["Source Table"] + 1, 3, "twice")
    workbook.save(path)
    convert(path)
    shop.run("new_job")
    assert shop.rows() == [(6, "Y"), (8, "Y")]
    with pytest.raises(GuzzleError, match="--yes"):
        shop.guzzle.command(*words)
