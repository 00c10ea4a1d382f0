import csv
from datetime import date, datetime

import openpyxl
import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.repair import reject_retry
from support.batches import failure, group
from support.home import framework

pytestmark = pytest.mark.slow


def rejects(home, action, *words):
    return home.guzzle.command("rejects", action, "job", *map(str, words))


def correct(home, **values_by_position):
    """Exports to CSV, and lays the values over the rows from those lines."""
    path = home.root / "fix.csv"
    rejects(home, "export", f"file={path}", "--yes")
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | values_by_position.get(f"line{row['_position']}", {}) for row in rows)
    return f"file={path}"


@pytest.fixture
def loaded(home):
    home.ingestion({"id": "int", "n": "int"}, reject={})
    home.file("a.csv", "id,n\n1,1\nx,-2\ny,3\n4,4,4\n")
    return home.run()


def test_show_gives_one_runs_rows_from_the_table_that_its_parameters_name(home):
    home.ingestion({"id": "int"}, target={"properties": {"table": "t_${region}"}}, reject={})
    home.file("a.csv", "id\n1\nx\n")
    first = home.run(region="north")
    home.file("b.csv", "id\n2\ny\n")
    home.run(region="north")
    home.run(region="south")
    assert rejects(home, "show", f"run={first.job_instance_id}").to_json() == [
        {"(file)": "a.csv", "(position)": 3, "(reason)": "id: 'x' is not a valid int", "id": "x"}
    ]
    assert [row["id"] for row in rejects(home, "show", "region=north").to_json()] == ["x", "y"]


def test_repaired_rows_load_once_and_the_rest_stay_open(home, loaded):
    file = correct(home, line3={"id": "2"})
    plan = rejects(home, "retry", file)
    assert (plan.inserted, plan.rows_rejected, home.rows()) == (1, 2, [(1, 1)]) and plan.question
    assert rejects(home, "retry", file, "--yes").status == "WARNING"
    assert "Skipped 1 row of the file (retried)" in rejects(home, "retry", file, "--yes").message
    assert home.rows() == [(1, 1), (2, -2)]
    assert rejects(home, "show").fates == {"open": 2, "retried": 1}
    rejects(home, "retry", correct(home, line4={"id": "3"}, line5={"id": "4", "n": "4"}), "--yes")
    assert home.run().inserted == 0
    assert home.rows() == [(1, 1), (2, -2), (3, 3), (4, 4)]


def test_a_column_of_remarks_is_left_out_and_named(home, loaded):
    file, path = correct(home, line3={"id": "2"}), home.root / "fix.csv"
    path.write_text("".join(f"{line},Remarks\n" for line in path.read_text().splitlines()))
    assert "Not loaded: the file's column Remarks" in rejects(home, "retry", file, "--yes").message
    assert home.rows() == [(1, 1), (2, -2)]


def test_a_workbook_is_the_default_and_keeps_text_as_text(home, monkeypatch):
    home.ingestion({"code": "string", "day": "date"}, reject={})
    home.file("a.csv", "code,day\n1,2024-03-01\n007,soon\n=1+1,never\n")
    home.run()
    monkeypatch.chdir(home.root)
    assert "file=job_rejects.xlsx" in rejects(home, "export").code
    assert "--yes" in str(failure(rejects, home, "export"))
    book = openpyxl.load_workbook("job_rejects.xlsx")
    assert book.active["E3"].data_type == "s"
    book.active["F2"], book.active["F3"] = datetime(2024, 3, 2), "2024-03-03"
    book.save("job_rejects.xlsx")
    rejects(home, "retry", "file=job_rejects.xlsx", "--yes")
    assert home.rows() == [("007", date(2024, 3, 2)), ("1", date(2024, 3, 1)), ("=1+1", date(2024, 3, 3))]


def test_a_changed_rule_needs_no_file_and_rows_get_their_own_runs_date(home):
    target = {"additional_columns": [{"name": "day", "value": "${business_date[8..9]}"}]}
    home.ingestion({"id": {"data_type": "int", "validate_sql": "@ < 5"}}, target=target, reject={})
    for day, text in ((1, "id\n1\n6\n6\n"), (2, "id\n2\n7\n")):
        home.file(f"{day}.csv", text)
        home.run(business_date=f"2024-03-0{day}")
    assert rejects(home, "retry").question is None
    home.ingestion({"id": "int"}, target=target, reject={})
    for _ in range(2):
        rejects(home, "retry", "--yes")
    assert home.rows() == [(1, "01"), (2, "02"), (6, "01"), (6, "01"), (7, "02")]


def test_a_groups_reference_is_followed_again_and_a_callers_stays_text(home, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hidden")
    target = {"additional_columns": [{"name": name, "value": f"${{{name}}}"} for name in ("day", "note")]}
    home.ingestion({"id": {"data_type": "int", "validate_sql": "@ < 2"}}, target=target, reject={})
    group(home, "g", [{"job": {"job_parameters": {"day": "${business_date[8..9]}"}}}])
    home.file("a.csv", "id\n1\n2\n")
    home.guzzle.run_job_group("g", business_date="2024-03-07", note="${env:PRIVATE}")
    home.ingestion({"id": "int"}, target=target, reject={})
    rejects(home, "retry", "--yes")
    assert home.rows() == [(1, "07", "${env:PRIVATE}"), (2, "07", "${env:PRIVATE}")]


def test_values_are_read_in_their_files_spelling(home):
    home.ingestion({"id": "int", "n": "decimal(9,3)", "day": "date"}, reject={})
    home.file("a.csv", "id;n;day\n1;1.000,5;13/04/2024\nx;1.234;03/04/2024\n3;2,5;soon\n")
    home.run()
    rejects(home, "retry", correct(home, line3={"id": "2"}, line4={"day": "2024-04-05"}), "--yes")
    assert home.rows()[1:] == [(2, 1234, date(2024, 4, 3)), (3, 2.5, date(2024, 4, 5))]


def test_rows_that_were_loaded_anyway_or_whose_file_failed_are_not_retried(home):
    rule = {"data_type": "int", "validate_sql": {"value": "@ < 5", "discard": False}}
    home.ingestion({"id": rule}, reject={"failure_threshold": 50})
    home.file("a.csv", "id\n1\n6\n")
    home.run()
    home.file("b.csv", "id\n7\n8\n")
    home.fails("threshold")
    assert rejects(home, "show").fates == {"load not in table": 2, "loaded anyway": 1}
    home.ingestion({"id": "int"}, reject={})
    assert "Correct the file, and run the job again" in rejects(home, "retry", "--yes").message
    assert home.rows() == [(1,), (6,)]


def test_a_crash_between_the_two_commits_leaves_the_rows_open(home, loaded, monkeypatch):
    file = correct(home, line3={"id": "2"})
    mark = reject_retry.RejectRetry._mark

    def mark_and_crash(*arguments):
        mark(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(reject_retry.RejectRetry, "_mark", mark_and_crash)
        rejects(home, "retry", file, "--yes")
    assert rejects(home, "show").fates == {"open": 3}
    run = rejects(home, "retry", file, "--yes")
    assert home.rows() == [(1, 1), (2, -2)]
    home.guzzle.command("undo", run.job_instance_id, "--yes")
    assert (home.rows(), rejects(home, "show").fates) == ([(1, 1)], {"open": 3})


def test_a_resent_file_takes_the_place_of_its_retried_rows(home):
    home.ingestion({"id": "int"}, source={"on_changed_file": "replace"}, reject={})
    home.file("a.csv", "id\n1\nx\ny\n")
    home.run()
    rejects(home, "retry", file := correct(home, line3={"id": "2"}), "--yes")
    home.file("a.csv", "id\n1\n2\n3\n")
    home.run()
    assert rejects(home, "retry", file, "--yes").inserted == 0
    assert home.rows("id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("operation", ["overwrite", "merge", "effective_date_merge"])
def test_retried_rows_delete_nothing(home, operation):
    history = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts") * (operation == "effective_date_merge")
    target = {"operation": operation, "primary_key_columns": ["id"], "additional_columns": history}
    home.ingestion({"id": "int"}, target=target, reject={})
    home.file("a.csv", "id\n1\nx\n")
    home.run(business_date="2024-03-01")
    run = rejects(home, "retry", correct(home, line3={"id": "2"}), "--yes")
    assert (run.inserted, run.updated, run.deleted, home.rows("id")) == (1, 0, 0, [(1,), (2,)])
    assert not history or home.rows("start") == [(datetime(2024, 3, 1),)] * 2


def test_an_old_reject_never_overwrites_a_newer_value(home):
    target = {"operation": "merge", "primary_key_columns": ["id"], "incremental": True}
    home.ingestion({"id": "int", "n": "int"}, pattern="${day}.csv", target=target, reject={})
    for day, text in ((1, "id,n\n0,0\n1,x\n2,y\n"), (2, "id,n\n1,20\n")):
        home.file(f"{day}.csv", text)
        home.run(day=day)
    run = rejects(home, "retry", correct(home, line3={"n": "10"}, line4={"n": "10"}), "--yes")
    assert home.rows() == [(0, 0), (1, 20), (2, 10)]
    assert "newer values" in run.results["Still invalid"][0]["reason"]


def test_a_reject_does_not_bring_back_a_key_that_its_own_file_deleted(home):
    target = {"operation": "merge", "primary_key_columns": ["id"], "keep_latest_by": "seq", "delete_when": "op = 'D'"}
    home.ingestion({"id": "int", "n": "int", "seq": "int"}, target=target, reject={})
    home.file("a.csv", "id,n,seq,op\n0,0,1,U\n1,x,1,U\n1,,2,D\n")
    home.run()
    assert rejects(home, "retry", correct(home, line3={"n": "1"}), "--yes").rows_rejected == 1
    assert home.rows("id") == [(0,)]


def test_a_retry_leaves_the_watermark_as_it_is(home):
    def job(**rule):
        source = {"endpoint": "lake", "properties": {"table": "src"}, "incremental_load": "at"}
        target, schema = {"endpoint": "lake", "properties": {"table": "out"}}, {"columns": [{"name": "at", **rule}]}
        home.job("job", {"job": "ingestion", "source": source, "schema": schema, "target": target, "reject": {}})

    home.put("src", [{"at": 1}, {"at": 2}, {"at": 2}, {"at": 3}])
    job(validate_sql="@ <> 2")
    home.run()
    job()
    rejects(home, "retry", "--yes")
    assert (home.run().inserted, home.rows()) == (0, [(1,), (2,), (2,), (3,)])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text + text.splitlines()[1] + "\n", "more than once"),
        (lambda text: text.replace("_reject_id", "key"), "no column _reject_id"),
        (lambda text: text.replace(",n,", ",m,"), "no column 'm'"),
        (lambda text: text.replace("\nr", "\nq", 1), "not among the job's rejects"),
        (lambda text: text + ",,,,5,5,\n", "line 5: The row has no _reject_id"),
    ],
)
def test_a_damaged_file_loads_nothing(home, loaded, edit, message):
    file, path = correct(home, line3={"id": "2"}), home.root / "fix.csv"
    path.write_text(edit(path.read_text()))
    assert message in str(failure(rejects, home, "retry", file, "--yes"))
    assert home.rows() == [(1, 1)]


def test_a_run_that_failed_on_a_mistyped_parameter_does_not_hide_the_rejects(home):
    home.ingestion({"id": "int"}, pattern="${region}.csv", target={"properties": {"table": "t_${region}"}}, reject={})
    home.file("north.csv", "id\n1\nx\n")
    home.run(region="north")
    failure(home.run, region="nroth")
    assert rejects(home, "show").fates == {"open": 1}


def test_a_column_whose_heading_looks_like_a_formula_is_read_back(home):
    home.ingestion({"@id": "int"}, reject={})
    home.file("a.csv", "@id\n1\nx\n")
    home.run()
    rejects(home, "retry", correct(home, line3={"'@id": "2"}), "--yes")
    assert home.rows() == [(1,), (2,)]


@pytest.mark.parametrize("later", [[], ["3,1"]])
def test_of_a_keys_rejects_in_several_runs_the_newest_stands(home, later):
    def configure(rule):
        target = {"operation": "merge", "primary_key_columns": ["id"], "incremental": True}
        columns = {"id": "int", "v": {"data_type": "int", "validate_sql": rule}}
        home.ingestion(columns, pattern="${n}.csv", target=target, reject={})

    configure("@ < 5")
    for number, rows in enumerate(["1,1\n2,7", "1,1\n2,8", *later]):
        home.file(f"{number}.csv", f"id,v\n{rows}\n")
        home.run(n=number)
    configure("@ < 9")
    rejects(home, "retry", "--yes")
    assert home.rows()[1] == (2, 8)


def test_an_ambiguous_correction_is_not_blamed_on_the_source_file(home):
    home.ingestion({"day": "date"}, reject={})
    home.file("a.csv", "day\n2024-03-01\nsoon\n")
    home.run()
    home.guzzle.command("rejects", "export", "job", f"file={(fixes := home.root / 'fixes.csv')}")
    fixes.write_bytes(fixes.read_bytes().replace(b",soon", b",02.03.2024"))
    with pytest.raises(GuzzleError, match=r"The corrections: .* Write dates as 2024-03-01"):
        home.guzzle.command("rejects", "retry", "job", f"file={fixes}", "--yes")


@pytest.mark.parametrize("has_earlier_load", [False, True])
def test_a_reject_does_not_replace_a_valid_row_of_its_own_file(home, has_earlier_load):
    target = {"operation": "merge", "primary_key_columns": ["id"], "incremental": True}
    home.ingestion({"id": "int", "n": "int"}, pattern="${day}.csv", target=target, reject={})
    for day, text in ((1, "id,n\n1,0\n2,0\n"), (2, "id,n\n1,5\n1,x\n2,y\n"))[not has_earlier_load :]:
        home.file(f"{day}.csv", text)
        home.run(day=day)
    run = rejects(home, "retry", correct(home, line3={"n": "10"}, line4={"n": "20"}), "--yes")
    assert home.rows() == [(1, 5), (2, 20)]
    assert "another row with this key" in run.results["Still invalid"][0]["reason"]


@pytest.mark.parametrize("kind", ["unchanged", "update_only", "sqlite"])
def test_a_reject_stays_open_beside_a_valid_row_that_left_no_trace(home, kind):
    target = {"operation": "update_only" if kind == "update_only" else "merge", "primary_key_columns": ["id"]}
    target |= {"incremental": True, "endpoint": "db" if kind == "sqlite" else "lake"}
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": f"sqlite:///{home.root}/t.db"})
    rule = {"id": "int", "n": {"data_type": "int", "validate_sql": "@ > 0"}}
    home.file("a.csv", "id,n\n1,10\n2,20\n")
    home.ingestion(rule, target=target | {"operation": "merge"})
    home.run()
    home.file("a.csv", "id,n\n1,-5\n1,10\n2,-7\n")
    home.ingestion(rule, target=target, reject={"endpoint": "lake"})
    home.run()
    home.ingestion({"id": "int", "n": "int"}, target=target, reject={"endpoint": "lake"})
    run = rejects(home, "retry", "--yes")
    stored = home.guzzle.sql("SELECT id, n FROM out ORDER BY id", endpoint=target["endpoint"]).to_json()
    assert stored == [{"id": 1, "n": 10}, {"id": 2, "n": -7}]
    assert "another row with this key" in run.results["Still invalid"][0]["reason"]


def test_bytes_that_are_no_text_survive_as_rejects(home):
    home.put("src", [{"id": "1", "image": b"a", "code": b"a"}, {"id": "x", "image": b"\x89PNG", "code": b"b"}])
    home.ingestion(
        {"id": "int", "code": "string"}, source={"endpoint": "lake", "properties": {"table": "src"}}, reject={}
    )
    home.run()
    assert home.rows("image", table="out_rejects") == [("\\x89504E47",)]
    rejects(home, "retry", correct(home, line={"id": "2"}), "--yes")
    assert home.rows() == [(1, b"a", "a"), (2, b"\x89PNG", "b")]
