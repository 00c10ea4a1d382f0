import csv
from xml.etree import ElementTree

import pytest
from openpyxl import load_workbook

from guzzle_magic import GuzzleError
from guzzle_magic.display.blocks import Picture


def lineage(home, *words):
    return home.guzzle.command("lineage", *words)


def lines(steps):
    return [str(step).replace("lake.shop.", "") for step in steps]


def effects(result):
    return {impact.job: impact.effect.replace("lake.shop.", "") for impact in result.impacts}


def test_a_table_has_its_whole_ancestry_and_all_that_it_feeds(pipeline):
    result = lineage(pipeline, "Clean")
    assert lines(result.upstream) == ["inbox:*.csv -> [load] -> raw", "raw -> [clean] -> clean"]
    assert effects(result) == {"sum": "writes totals", "check": "a constraint_checks job"}
    assert [step["job"] for step in lineage(pipeline).to_json()["steps"]] == ["load", "clean", "sum", "check"]


def test_a_column_is_followed_through_ctes_stars_unions_and_aliases(pipeline):
    assert lines(lineage(pipeline, "totals.total").upstream) == [
        "inbox:*.csv.amount, inbox:*.csv.rate -> [load] -> raw.amount = `amount` * rate",
        "raw.amount -> [clean] -> clean.net",
        "clean.net, fees.fee -> [sum] -> totals.total = sum(net)",
    ]


def test_what_breaks_is_only_what_uses_the_column(pipeline):
    assert effects(lineage(pipeline, "raw.amount")) == {
        "clean": "fills clean.net",
        "sum": "fills totals.total",
        "check": "names it in its SQL",
    }
    assert effects(lineage(pipeline, "raw.kind")) == {"clean": "decides the rows of clean"}
    assert effects(lineage(pipeline, "raw.note")) == {"clean": "fills clean.note"}


def test_a_star_takes_a_stored_tables_columns(home):
    home.put("src", [{"a": 1, "b": 2}])
    home.processing("append", sql="SELECT * FROM src s JOIN (SELECT x AS c FROM other) o ON true")
    assert lines(lineage(home, "out.b").upstream) == ["src.b -> [job] -> out.b"]
    with pytest.raises(GuzzleError, match=r"has no column 'bb'\. Did you mean 'b'"):
        lineage(home, "out.bb")
    with pytest.raises(GuzzleError, match="Did you mean 'src'"):
        lineage(home, "srcc")


def test_endpoints_that_share_a_table_share_its_lineage(home):
    home.conf("instance/environments/dev", {"endpoint_mapping": {"gold": "lake"}, "custom_parameters": {"t": "out"}})
    home.processing("append")
    home.processing(
        "append", name="next", sql="SELECT * FROM ${t}", source={"endpoint": "gold"}, properties={"table": "${u}"}
    )
    assert effects(lineage(home, "src")) == {"job": "writes out", "next": "writes ${u}"}


def test_cycles_end_and_broken_jobs_are_named(home):
    home.processing("append", sql="SELECT a + 1 AS a FROM out")
    home.processing("marge", name="broken")
    home.processing("append", name="unparsed", sql="SELECT a FROM out WHERE 1 = 1 ${more}", properties={"table": "x"})
    result = lineage(home, "out.a")
    assert lines(result.upstream) == ["out.a -> [job] -> out.a = a + 1"]
    assert set(result.problems) == set(lineage(home).problems) == {"broken", "unparsed"}


def test_the_picture_is_well_formed_whatever_the_names(home):
    home.ingestion(pattern="<script>&*.csv")
    [picture] = [block for block in lineage(home).blocks() if isinstance(block, Picture)]
    texts = [text.text for text in ElementTree.fromstring(picture.svg).findall(".//{*}text")]
    assert texts == ["inbox:<script>&*.csv", "job", "lake.shop.out"]


def test_a_wide_picture_stands_upright_or_gives_way_to_text(home):
    def shown():
        return list(lineage(home).blocks())[1]

    for n in range(8):
        home.processing("append", name=f"job{n}", sql=f"SELECT * FROM t{n}", properties={"table": f"t{n + 1}"})
    picture = ElementTree.fromstring(shown().svg)
    assert int(picture.get("width")) < 300
    tops = [int(text.get("y")) for text in picture.findall(".//{*}text")]
    assert tops == sorted(set(tops))
    home.processing("append", sql=" UNION ".join(f"SELECT * FROM other_table_{n}" for n in range(12)))
    assert not isinstance(shown(), Picture)
    assert "other_table_11" in shown().still.text


def test_column_metadata_is_filtered_and_stays_text(pipeline, tmp_path, monkeypatch):
    monkeypatch.setenv("SALT", "pepper")
    pipeline.processing("append", name="sign", sql="SELECT -net AS n, '${env:SALT}' AS s FROM clean")
    words = ("export", "column_metadata", "job_type=ingestion,processing", "job_name=load,s*", f"target={tmp_path}")
    pipeline.guzzle.command(*words)
    with open(tmp_path / "column_metadata.csv", encoding="utf-8-sig") as file:
        rows = [[row[k] for k in ("job", "column", "expression", "data_type", "role")] for row in csv.DictReader(file)]
    assert rows == [
        ["load", "id", "id", "int", "primary key"],
        ["load", "amount", "`amount` * rate", "", ""],
        ["load", "kind", "kind", "string", ""],
        ["load", "*", "*", "", ""],
        ["sign", "n", "'-net", "", ""],
        ["sign", "s", "'${env:SALT}'", "", ""],
        ["sum", "id", "id", "", "primary key"],
        ["sum", "total", "sum(net)", "", ""],
    ]


def test_job_metadata_as_excel(pipeline, tmp_path):
    pipeline.guzzle.command("export", "job_metadata", "job_name=sum", "format=xlsx", f"target={tmp_path}")
    _, row = load_workbook(tmp_path / "job_metadata.xlsx").active.values
    assert row == (
        "sum",
        "processing",
        None,
        None,
        "lake.shop.clean, lake.shop.fees",
        "lake.shop.totals",
        "merge",
        "id",
    )
    with pytest.raises(GuzzleError, match="Did you mean 'recon'"):
        pipeline.guzzle.command("export", "job_metadata", "job_type=recons")


def test_renamed_file_columns_are_followed_without_choosing_an_environment(home):
    for name in ("dev", "prod"):
        home.conf(f"instance/environments/{name}", {})
    home.ingestion({"who": "string"}, source={"column_mapping": {"customer": "who"}})
    assert lines(lineage(home, "out.who").upstream) == ["inbox:*.csv.customer -> [job] -> out.who"]


def test_jobs_that_name_a_table_only_in_a_script_or_a_check_break_too(home):
    home.processing("append")
    script = {"table": "a", "post_sql": "DELETE FROM audit; INSERT INTO audit SELECT count(n) FROM out"}
    home.processing("append", name="scripted", sql="SELECT 1 AS n", properties=script)
    check = {"endpoint": "lake", "table": "b", "references": {"columns": ["n"], "table": "out"}}
    work = {"endpoint": "lake", "properties": {"script": "SELECT 1"}}
    home.job("checked", {"job": "external", "checks": [check], "config": work})
    assert effects(lineage(home, "src")).keys() == {"job", "scripted", "checked"}
    assert effects(lineage(home, "out.n")).keys() == {"scripted", "checked"}
    assert effects(lineage(home, "audit")) == {"scripted": "names the table in a script or a check"}


def test_a_parameter_in_a_number_or_a_flag_does_not_hide_a_job(home):
    home.ingestion(reject={"failure_threshold": "${most}"}, target={"properties": {"merge_schema": "${grows}"}})
    assert lines(lineage(home, "out").upstream) == ["inbox:*.csv -> [job] -> out, out_rejects"]


def test_the_list_of_jobs_shows_parameters_or_the_environments_values(home):
    for name in ("dev", "prod"):
        home.conf(f"instance/environments/{name}", {"custom_parameters": {"zone": name}})
    home.processing("append", sql="SELECT * FROM raw_${zone}")
    assert home.guzzle.command("jobs").to_json()[0]["reads"] == "lake:raw_${zone}"
    assert home.guzzle.command("jobs", "environment=prod").to_json()[0]["reads"] == "lake:raw_prod"


@pytest.mark.parametrize("keys", [{}, {"primary_key_columns": ["n"]}])
def test_a_parameter_for_the_operation_does_not_hide_a_job(home, keys):
    home.processing("${how}", sql="SELECT n FROM src", **keys)
    assert lines(lineage(home, "out.n").upstream) == ["src.n -> [job] -> out.n"]
    export = home.guzzle.command("export", "job_metadata", f"target={home.root}")
    assert export.rows[0][export.header.index("operation")] == "${how}"
    assert home.guzzle.command("jobs").to_json()[0]["writes"] == "lake:out"
    assert "'upsert' is not allowed" in lineage(home, "how=upsert").problems["job"]


def test_a_reject_tables_column_comes_from_its_job(home):
    home.ingestion({"n": "int"}, reject={"failure_threshold": 5})
    assert lines(lineage(home, "out_rejects.n").upstream) == ["[job] -> out_rejects.n"]
