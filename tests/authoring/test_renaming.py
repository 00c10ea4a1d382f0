"""`config rename` and `config delete`."""

import sqlite3
from contextlib import closing

import pytest
import yaml

from guzzle_magic import GuzzleError


def rename(home, kind, old, new):
    return home.guzzle.command("config", "rename", kind, old, new, "--yes")


def plan_of(home, *words):
    with pytest.raises(GuzzleError) as caught:
        home.guzzle.command("config", *words)
    return caught.value.result


def conf(home):
    return {str(path.relative_to(home.root / "conf")): path.read_text() for path in home.root.glob("conf/**/*.*")}


def stage_of(home, *groups):
    stages = [{"name": "STG", "job_groups": ", ".join(groups)}]
    home.conf("default/batch-config/common", {"context_stage_mappings": [{"context": {"s": "x"}, "stages": stages}]})


GROUP = """\
jobs:
  - job  # first
  - job_2: {depends_on: [job], job_parameters: {table: job}}
  - "job+"
  - job:
      id: again
"""


@pytest.fixture
def shop(home):
    home.ingestion({"id": "int"})
    home.job("job_2", "import: job\ntarget: {properties: {table: job}}\n")
    home.conf("default/batch-config/job-groups/all", GROUP)
    home.conf("schedules/nightly", "cron: 0 2 * * *\njob: job\n")
    home.conf("default/tests/job", {"tests": {"t": {"expect": {"lake/out": []}}}})
    stage_of(home, "all")
    return home


def test_a_rename_shows_what_refers_to_the_job_and_changes_only_those_words(shop):
    before = conf(shop)
    plan = plan_of(shop, "rename", "job", "job", "orders")
    assert [row["place"].rpartition("/")[2] for row in plan.to_json()["results"]["What refers to it"]] == [
        *("all.yml:2", "all.yml:3", "all.yml:4", "all.yml:5", "job_2.yml:1", "nightly.yml:2")
    ]
    assert conf(shop) == before
    shop.guzzle.command("config", "rename", "job", "job", "orders", f"confirm={plan.fingerprint}")
    after = conf(shop)
    assert after["default/batch-config/job-groups/all.yml"] == (
        "jobs:\n  - orders  # first\n  - job_2: {depends_on: [orders], job_parameters: {table: job}}\n"
        '  - "orders+"\n  - orders:\n      id: again\n'
    )
    assert after["default/jobs/job_2.yml"] == "import: orders\ntarget: {properties: {table: job}}\n"
    assert after["default/tests/orders.yml"] == before["default/tests/job.yml"]
    assert "default/jobs/job.yml" not in after
    shop.guzzle.command("validate")


def test_a_plan_is_refused_once_a_file_has_changed(shop):
    plan = plan_of(shop, "delete", "job", "job_2")
    shop.job("job_2", "import: job\n")
    assert plan_of(shop, "delete", "job", "job_2", f"confirm={plan.fingerprint}").has_changed


@pytest.mark.parametrize("new", ["job_2", "a/b", "a: b", "null", "_x", "x+"])
def test_a_name_that_is_taken_or_would_need_quotes_is_refused(shop, new):
    before = conf(shop)
    with pytest.raises(GuzzleError, match=r"is taken|cannot be the new name"):
        rename(shop, "job", "job", new)
    assert conf(shop) == before


def test_files_and_rejects_are_known_after_renames_of_the_job_and_its_endpoints(home):
    home.ingestion({"id": "int"}, reject={"failure_threshold": 100})
    home.file("a.csv", "id\n1\n2.5\n")
    home.run()
    for kind, old, new in (("job", "job", "b"), ("job", "b", "c"), ("endpoint", "inbox", "drop")):
        rename(home, kind, old, new)
    home.file("b.csv", "id\n3\n")
    second = home.run("c").to_json()["job_instance_id"]
    assert home.rows() == [(1,), (3,)]
    rename(home, "endpoint", "lake", "sea")
    home.guzzle.command("undo", str(second), "--yes")
    assert home.rows() == [(1,)]
    path = home.root / "conf/default/jobs/c.yml"
    path.write_text(path.read_text().replace("data_type: int", "data_type: int\n    transform_sql: left(@, 1)"))
    for _ in range(2):
        home.guzzle.command("rejects", "retry", "c", "--yes")
    assert home.rows() == [(1,), (2,)]


@pytest.fixture
def database(home):
    home.conf("instance/physical-endpoints/db", {"technology": "jdbc", "url": "sqlite:///shop.db"})

    def execute(sql):
        with closing(sqlite3.connect(home.root / "shop.db")) as connection:
            connection.executescript(sql)

    execute("CREATE TABLE src (id integer primary key); INSERT INTO src VALUES (1)")
    return execute


def test_a_watermark_outlives_a_rename_and_its_reversal_in_git(home, database):
    source = {"endpoint": "db", "properties": {"table": "src"}, "incremental_load": "id"}
    text = home.ingestion(source=source).read_text()
    home.run()
    rename(home, "job", "job", "orders")
    database("INSERT INTO src VALUES (2)")
    home.run("orders")
    for file in ("guzzle.yml", "default/jobs/orders.yml"):
        (home.root / "conf" / file).unlink()
    home.job("job", text)
    database("INSERT INTO src VALUES (3)")
    home.run()
    assert home.rows() == [(1,), (2,), (3,)]


def test_a_renamed_mirror_still_knows_its_copies(home, database):
    home.job("job", {"job": "mirror", "source": {"endpoint": "db"}, "target": {"endpoint": "lake"}})
    home.run()
    version = home.version("src")
    rename(home, "job", "job", "copy")
    assert home.run("copy").to_json()["status"] == "SUCCESS"
    assert home.version("src") == version
    assert "copy: src" in str(home.guzzle.command("lineage", "shop.src"))


def test_a_deleted_key_stays_deleted_after_a_rename(home):
    home.processing("merge", primary_key_columns=["id"], keep_latest_by=["n"], delete_when="op = 'D'")
    home.put("src", [{"id": 1, "n": 5, "op": "D"}, {"id": 2, "n": 1, "op": "U"}])
    home.run()
    rename(home, "job", "job", "feed")
    home.put("src", [{"id": 1, "n": 4, "op": "U"}])
    home.run("feed")
    assert home.rows("id") == [(2,)]


def test_a_stage_that_is_resumed_after_renames_repeats_no_append(home):
    home.put("src", [{"id": 1}])
    home.processing("append")
    home.processing("overwrite", name="late", sql="SELECT * FROM missing", properties={"table": "late"})
    home.conf("default/batch-config/job-groups/all", {"jobs": ["job", "late"]})
    stage_of(home, "all")
    home.guzzle.command("init", "batch", "s=x", "business_date=2024-03-01")
    with pytest.raises(GuzzleError):
        home.guzzle.command("run", "stage", "s=x", "stage=STG")
    rename(home, "job", "job", "first")
    rename(home, "job_group", "all", "both")
    home.put("missing", [{"id": 2}])
    home.guzzle.command("run", "stage", "s=x", "stage=STG")
    assert (home.rows(), home.rows(table="late")) == ([(1,)], [(2,)])


@pytest.mark.parametrize(
    "text",
    [
        "/*---\ntarget:\n  operation: append\n---*/\nSELECT * FROM src\n",
        "-- Note.\n/*--- target: {operation: append} ---*/\nSELECT * FROM src\n",
        "SELECT * FROM src\n",
    ],
)
def test_a_code_job_keeps_its_table_and_a_build_repeats_nothing(home, text):
    home.put("src", [{"id": 1}])
    home.code("marts/out.sql", text)
    home.guzzle.command("build")
    rename(home, "job", "out", "totals")
    rename(home, "endpoint", "lake", "sea")
    home.guzzle.command("build")
    assert (home.root / "conf/default/jobs/marts/totals.sql").exists()
    assert (home.rows(), home.version("totals")) == ([(1,)], None)


def test_a_former_name_cannot_be_shared_but_can_be_taken_back(home):
    home.ingestion({"id": "int"})
    home.file("a.csv", "id\n1\n")
    home.run()
    rename(home, "job", "job", "orders")
    path = home.ingestion({"id": "int"})
    home.fails("orders was once called job")
    path.unlink()
    rename(home, "job", "orders", "job")
    home.run()
    assert home.rows() == [(1,)]


def test_an_endpoint_is_renamed_wherever_it_is_named(shop):
    shop.conf("default/logical-endpoints/lake", {"technology": "delta"})
    shop.conf("instance/environments/dev", "endpoint_mapping: {lake: lake}\ncustom_parameters: {a: lake}\n")
    shop.conf("guzzle", "default_endpoint: lake  # here\n")
    shop.code("q.sql", "SELECT 'lake' AS a FROM ${endpoint.lake.database}.out")
    shop.code("p.py", '"""---\nreads: [lake/out, lake]\n---"""\ndef run(context): ...\n')
    rename(shop, "endpoint", "lake", "sea")
    after = conf(shop)
    assert after["instance/environments/dev.yml"] == "endpoint_mapping: {sea: sea}\ncustom_parameters: {a: lake}\n"
    assert after["guzzle.yml"].startswith("default_endpoint: sea  # here\n")
    assert after["default/jobs/q.sql"] == "SELECT 'lake' AS a FROM ${endpoint.sea.database}.out"
    assert "[sea/out, lake]" in after["default/jobs/p.py"]
    assert "sea/out" in after["default/tests/job.yml"]
    assert "default/logical-endpoints/sea.yml" in after
    shop.guzzle.command("validate")


def test_a_deleted_job_leaves_its_groups_and_keeps_its_table_and_state(shop):
    shop.file("a.csv", "id\n1\n")
    shop.run()
    rows = plan_of(shop, "delete", "job", "job").to_json()["results"]["What refers to it"]
    assert [row["will be"] for row in rows] == ["removed"] * 4 + ["left for you to mend"] * 2
    assert "schedules/nightly.yml" in str(shop.guzzle.command("config", "delete", "job", "job", "--yes"))
    group = yaml.safe_load(conf(shop)["default/batch-config/job-groups/all.yml"])
    assert group == {"jobs": [{"job_2": {"job_parameters": {"table": "job"}}}]}
    shop.ingestion({"id": "int"})
    shop.run()
    assert shop.rows() == [(1,)]


def test_a_deleted_group_leaves_its_stages(shop):
    shop.conf("default/batch-config/job-groups/other", {"jobs": ["job"]})
    stage_of(shop, "all", "other")
    shop.guzzle.command("config", "delete", "job_group", "all", "--yes")
    assert "all" not in conf(shop)["default/batch-config/common.yml"]
    shop.guzzle.command("validate")


def test_a_file_that_is_not_yaml_can_be_deleted_and_is_named_when_it_may_refer(shop):
    shop.job("broken", "import: [job_2")
    assert "jobs/broken.yml" in " ".join(plan_of(shop, "rename", "job", "job_2", "x").to_json()["notes"])
    shop.guzzle.command("config", "delete", "job", "broken", "--yes")
    assert "default/jobs/broken.yml" not in conf(shop)


def test_a_code_job_is_not_renamed_while_another_would_import_its_table(home):
    home.code("a.sql", "SELECT 1 AS n")
    home.code("b.sql", "/*---\nimport: a\n---*/\nSELECT 2 AS n")
    with pytest.raises(GuzzleError, match="b would import that"):
        rename(home, "job", "a", "c")


def test_a_renamed_job_goes_on_replacing_the_same_file_in_a_folder(home):
    home.put("src", [{"id": 1}])
    home.processing("overwrite", endpoint="inbox", properties={"path": "export", "table": None})
    home.run()
    rename(home, "job", "job", "other")
    home.run("other")
    assert [path.name for path in (home.root / "data/inbox/export").iterdir()] == ["job.csv"]
