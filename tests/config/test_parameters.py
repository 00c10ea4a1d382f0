"""Parameters stay values, and secrets stay out of sight."""

import sqlite3

import pytest

from guzzle_magic import GuzzleError


def value_of(home, expression, **parameters):
    return home.guzzle.sql(f"SELECT {expression} AS v", **parameters).to_json()[0]["v"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'${business_date}'", "2024-03-09 00:00:00"),
        ("'${business_date[0..3] + business_date[5..6]}'", "202403"),
        ("'${business_date[-2..-1] + \"x\"}'", "00x"),
        ("'${date_format(date_add(business_date, -9), 'yyyyMMdd')}'", "20240229"),
        ("'\\${business_date}'", "${business_date}"),
        ("'${endpoint.lake}'", "shop"),
        ("1 -- ${unset}\n", 1),
    ],
)
def test_expressions(home, expression, expected):
    assert value_of(home, expression, business_date="2024-03-09") == expected


@pytest.mark.parametrize("text", ["it's", 'a"b', "\\", "x' OR '1'='1", "${env:HOME}", "a\nb", "\\'; --"])
def test_a_value_in_quotes_stays_text(home, text):
    assert value_of(home, "concat('${p}', \"${p}\")", p=text) == text * 2


def test_outside_quotes_a_caller_may_give_only_a_number_or_name(home):
    assert value_of(home, "1-${n}", n="-2") == 3
    with pytest.raises(GuzzleError, match="must be a number or a name"):
        value_of(home, "${n}", n="1 OR true")


def test_a_file_may_give_a_fragment_but_cannot_launder_a_callers(home):
    home.conf("instance/environments/dev", {"custom_parameters": {"sum": "1 + 2", "wrapped": "${inner}"}})
    assert value_of(home, "${sum}") == 3
    assert value_of(home, "${sum}", sum=5) == 5
    with pytest.raises(GuzzleError, match="must be a number or a name"):
        value_of(home, "${wrapped}", inner="1 + 2")


@pytest.mark.parametrize("expression", ["__import__('os')", "business_date[0..99]", "business_date.upper()"])
def test_no_code_is_run(home, expression):
    with pytest.raises(GuzzleError, match="cannot be worked out"):
        value_of(home, f"'${{{expression}}}'")


def test_a_missing_parameter_says_where_it_looked(home):
    home.ingestion(pattern="${region}.csv")
    home.fails("job.yml:6", "Parameter 'region' has no value. Looked in: the arguments, environment 'default'")
    home.fails("Did you mean 'guzzle.ingestion.load_type'?", **{"guzzle.ingestion.loadtype": "F"})
    home.fails("2024-03-01", business_date="01/03/2024")


@pytest.mark.parametrize("name", ["../outside", "/etc/hosts", "a/../../outside", "..\\outside"])
def test_a_parameter_cannot_leave_the_endpoint(home, name):
    (home.root / "data/outside.csv").write_text("id\n1\n")
    home.ingestion(pattern="${name}.csv")
    with pytest.raises(GuzzleError, match="out of its folder"):
        home.guzzle.run_job("job", name=name)


def test_a_parameter_cannot_lead_a_table_elsewhere(home):
    home.file("a.csv", "id\n1\n")
    home.ingestion(target={"properties": {"table": "${t}"}})
    home.fails("not a table name", t="../x")
    home.fails("not a table name", t="`../x`")


def test_secrets_reach_neither_output_nor_the_repository(home, monkeypatch):
    monkeypatch.setenv("PEPPER", "hunter's-2")
    monkeypatch.setenv("GUZZLE_SECRET_ETL_SALT", "s3cr3t-salt")
    home.conf("instance/environments/dev", {"custom_parameters": {"salt": "${secret:etl/salt}"}})
    home.processing("append", sql="SELECT length('${salt}${env:PEPPER}') AS n, CAST('${salt}' AS int) AS bad")

    shown = str(home.fails("cannot be cast"))
    home.processing("append", sql="SELECT length('${salt}${env:PEPPER}') AS n")
    preview = home.guzzle.preview_job("job")
    home.run()

    assert home.rows() == [(21,)]
    with sqlite3.connect(home.root / ".guzzle/repository.db") as repository:
        shown += repr(preview) + preview._repr_html_() + "".join(repository.iterdump())
    assert "s3cr3t" not in shown
    assert "hunter" not in shown


def test_a_missing_secret_names_the_cure(home):
    home.processing("append", sql="SELECT '${secret:etl/nothing}' AS a")
    home.fails("GUZZLE_SECRET_ETL_NOTHING")


def test_a_date_outside_quotes_is_not_taken_for_a_subtraction(home):
    with pytest.raises(GuzzleError, match="Put it in quotes"):
        value_of(home, "${business_date[0..9]}")


def test_validate_takes_quotes_inside_a_quoted_reference(home):
    home.processing("append", sql="SELECT '${date_format(business_date, 'yyyyMMdd')}' AS day")
    assert home.guzzle.command("validate").failure is None


def test_a_wish_for_a_dry_run_is_not_taken_for_a_parameter(home):
    home.processing("append", sql="SELECT 1 AS n")
    home.fails("preview job", dry_run="true")
    home.processing("append", sql="SELECT ${dry_run} AS n")
    assert home.run(dry_run="true").inserted == 1
