import subprocess
import sys

import openpyxl
import pytest

from guzzle_magic import GuzzleError
from support.home import framework
from support.loopback import serving


def passes(home, text, *words):
    home.conf("default/tests/job", text)
    result = home.guzzle.command("test", *words).to_json()
    assert result["passed"] and not result["failed"]
    return result


def fails(home, text):
    with pytest.raises(GuzzleError) as caught:
        passes(home, text)
    return str(getattr(caught.value, "result", caught.value))


def test_a_history_over_two_runs_touches_nothing_real(home):
    history = framework(starts="w_eff_start_date_ts", ends="w_eff_end_date_ts")
    home.processing("effective_date_merge", primary_key_columns="id", additional_columns=history)
    home.conf("instance/environments/dev", {"timezone": "Asia/Singapore"})
    home.put("src", [{"id": 9, "city": "Real"}])
    text = """
        tests:
          moves:
            parameters: {business_date: 2024-03-01}
            given: {src: [{id: 1, city: Oslo}]}
            then:
              - parameters: {business_date: 2024-03-02}
                given: {src: [{id: 1, city: Rome}]}
                expect:
                  out:
                    - {city: Rome, starts: 2024-03-02}
                    - {CITY: Oslo, starts: "2024-02-29T16:00:00Z", ends: 2024-03-01 23:59:59.999999}
          fails_without_a_source: {status: failed, message: There is no table shop.src}
    """
    with serving(lambda request: (200, {})) as (url, requests):
        home.conf("guzzle", {"notify": [{"webhook": url}], "openlineage": {"url": url}})
        before = sorted(home.root.glob("data/**/*"))
        assert passes(home, text)["passed"] == 2
    assert sorted(home.root.glob("data/**/*")) == before and not requests and not (home.root / ".guzzle").exists()


def test_the_difference_shows_spaces_at_the_ends(home):
    home.processing("append")
    told = fails(home, 'tests: {t: {given: {src: [{name: "Ann "}]}, expect: {out: [{name: Ann}]}}}')
    assert told.splitlines()[5:7] == ["missing     Ann", "unexpected  'Ann '"]


def test_the_difference_pairs_rows_and_counts_copies(home):
    home.processing("append")
    text = """
        tests:
          wrong:
            given:
              src: [{id: 1, name: "Ann ", price: 1.5}, {id: 2, name: Bo}, {id: 2, name: Bo}, {id: 3, name: Cy}]
            expect:
              out:
                - {id: 1, name: Ann, price: 1.50}
                - {id: 2, name: Bo}
                - {id: 3, name: Cy, price: null}
                - {id: 8, name: Di, price: 4}
    """
    assert fails(home, text).splitlines() == [
        "FAILED  job/wrong  (conf/default/tests/job.yml:3)",
        "",
        "out: 2 of 4 expected rows are there",
        "            id  name                    price",
        "----------  --  ----------------------  -----",
        "differs      1  'Ann ', expected 'Ann'    1.5",
        "missing      8  Di                        4.0",
        "unexpected   2  Bo                       NULL",
        "",
        "FAILED  0 of 1 test passed",
    ]


def test_values_show_their_types_unless_they_are_quoted_or_declared(home):
    names = ["n", "price", "zip", "code", "yes", "day", "moment", "small"]
    home.processing("append", sql=f"SELECT {', '.join(f'typeof({n}) AS {n}' for n in names)}, tags, o FROM src")
    text = """
        tests:
          types:
            given:
              src:
                columns: {small: tinyint, tags: array<int>, o: "struct<a: date, b: map<string, double>>"}
                rows:
                  - {n: -1, price: 1.25, zip: "123", code: 007, yes: true, day: 2024-03-01, moment: 2024-03-01 10:00,
                     tags: [1, null], o: {a: 2024-03-01, b: {x: 0.3, y: 1}}}
            expect:
              out:
                - {n: bigint, price: "decimal(20,2)", zip: string, code: string, yes: boolean, day: date,
                   moment: timestamp, small: tinyint,
                   tags: [1, null], o: {b: {y: 1, x: 0.30000000000000004}, a: 2024-03-01}}
    """
    passes(home, text)


def test_files_and_rejects(home):
    home.ingestion({"id": "int"}, pattern="${day}/*.csv", reject={}, properties={"charset": "latin-1"})
    text = """
        tests:
          bad_id:
            parameters: {day: mon}
            files:
              ${day}/a.csv: |
                id,name
                1,Zoë
                x,Bo
            status: WARNING
            expect: {out: [{id: 1, name: Zoë}], out_rejects: [{id: x, _position: 3}]}
          clean:
            parameters: {day: tue}
            files: {tue/a.csv: "id\\n1\\n"}
            expect: {out_rejects: []}
    """
    assert [test["test"] for test in passes(home, text, "job/b*")["tests"]] == ["bad_id"]
    assert passes(home, text, "job")["passed"] == 2


def test_a_workbook_is_copied_from_beside_the_tests(home):
    home.ingestion({"id": "int"}, pattern="*.xlsx", properties={"format": "excel"})
    book = openpyxl.Workbook()
    book.active.append(["id"]), book.active.append([7])
    book.save(home.conf("default/tests/job", "").with_name("sample.xlsx"))
    passes(home, "tests: {t: {files: {a.xlsx: {copy_of: sample.xlsx}}, expect: {out: [{id: 7}]}}}")


def test_a_database_is_stood_in_for_without_its_secret(home):
    home.conf("instance/physical-endpoints/erp", {"technology": "jdbc", "url": "${env:UNSET_URL}"})
    source = {"endpoint": "erp", "properties": {"table": "out"}, "incremental_load": "id"}
    home.job(
        "job", {"job": "ingestion", "source": source, "target": {"endpoint": "lake", "properties": {"table": "out"}}}
    )
    text = """
        tests:
          only_new_rows:
            given: {out: [{id: 1}]}
            then:
              - given: {erp/out: [{id: 0}, {id: 2}]}
                expect: {out: [{id: 1}, {id: 2}], erp/out: [{id: 0}, {id: 2}]}
    """
    passes(home, text)


def test_no_script_is_run(home):
    home.conf("instance/physical-endpoints/shell", {"technology": "shell"})
    home.job("job", {"job": "external", "config": {"endpoint": "shell", "properties": {"script": "touch ran"}}})
    assert "cannot stand in for an endpoint of technology 'shell'" in fails(home, "tests: {t: {status: FAILED}}")
    assert not (home.root / "ran").exists()


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("expect: {out: [{v: null}]}", "missing     NULL"),
        ("expect: {out: [{v: 1.254}]}", "job.yml:1: tests.t.expect.out: '1.254' does not fit 'v'"),
        ("expect: {out: [{vv: 1}]}", "no column 'vv'. Did you mean 'v'"),
        ("expect: {otu: []}", "no such table after the run. Did you mean 'out'"),
        ("expect: {out: []}", "unexpected"),
        ("status: FAILED", "ended as SUCCESS, not FAILED"),
        ("message: skipped", "message lacks 'skipped'"),
        ("parameters: {}", "checks nothing"),
        ("status: SUCCESS, given: {src: []}", "needs its `columns`"),
        ("status: SUCCESS, given: {src: [{a: [1]}]}", "Give its type under `columns`"),
        ("status: SUCCESS, given: {src: {rows: [{a: 1, b: 2}], partition_columns: c}}", "tests.t.given.src"),
        ("status: SUCCESS, files: {../a.csv: x}", "below the endpoint"),
        ("status: SUCCESS, files: {a.csv: x}", "reads no files"),
        ("expcet: {}", "Did you mean 'expect'"),
    ],
)
def test_what_fails(home, test, message):
    home.processing("append", sql="SELECT 1.25 AS v")
    assert message in fails(home, f"tests: {{t: {{{test}}}}}")


@pytest.mark.slow
def test_sql_that_needs_spark_fails_without_starting_it(home):
    home.processing("append", sql="SELECT java_method('java.lang.Math', 'abs', -1) AS v")
    home.conf("default/tests/job", "tests: {t: {expect: {out: [{v: 1}]}}}")
    code = "import sys; from guzzle_magic.frontends import cli; print(cli._run(['test']), 'pyspark' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=home.root, capture_output=True, text=True)
    assert "guzzle.spark.name=spark_default" in done.stdout + done.stderr and done.stdout.endswith("1 False\n")


def test_on_request_the_job_runs_on_spark(home, spark):
    home.processing("append", sql="SELECT java_method('java.lang.Math', 'abs', id) AS v FROM src")
    passes(home, "tests: {t: {given: {src: [{id: -1}]}, expect: {out: [{v: 1}]}}}", "guzzle.spark.name=spark_default")


def test_tests_are_chosen_by_their_file(home):
    home.processing("append", sql="SELECT 1 AS id")
    home.conf("default/tests/other", "{job: job, tests: {wrong: {expect: {out: [{id: 2}]}}}}")
    passes(home, "tests: {right: {expect: {out: [{id: 1}]}}}", "conf/default/tests/job.yml")


@pytest.mark.slow
def test_plain_fixtures_and_times_need_no_pandas(home):
    home.processing("append")
    rows = "[{id: 1, at: 2024-03-01 06:00:00, amount: 1.50}, {id: null}]"
    home.conf("default/tests/job", f"tests: {{copies: {{given: {{src: {rows}}}, expect: {{out: {rows}}}}}}}")
    done = home.cli("test", PYTHONPROFILEIMPORTTIME="1")
    assert "1 of 1" in done.stdout and "pandas" not in done.stderr


def test_the_end_of_time_west_of_greenwich(home):
    home.conf("instance/environments/dev", {"timezone": "America/New_York"})
    home.processing("append")
    rows = "[{ends: 9999-12-31 23:59:59}]"
    passes(home, f"tests: {{copies: {{given: {{src: {rows}}}, expect: {{out: {rows}}}}}}}")
    assert "9999-12-31 23:59:59" in str(home.guzzle.sql("SELECT TIMESTAMP '9999-12-31 23:59:59' AS ends"))
