"""Jobs that are `.sql` files, views, and the commands that take them."""

import pytest

from guzzle_magic import GuzzleError
from support.server import Api

ORDERS = [
    {"id": 1, "day": "mon", "cents": 150},
    {"id": 2, "day": "mon", "cents": 50},
    {"id": 3, "day": "tue", "cents": 7},
]
VIEW = "/*---\ntarget: {operation: view}\n---*/\n"
PYTHON = '''"""---
reads: [large]
---"""
def run(context):
    print(f"${len(context.parameters)}")
    return context.table("large")
'''


@pytest.fixture
def home(home):
    home.put("orders", ORDERS)
    return home


@pytest.fixture
def project(home):
    """orders -> staged (SQL with a function) -> large (a view) -> out (Python)."""
    home.code("money.sql", "CREATE FUNCTION taxed(cents BIGINT) RETURN cents * ${rate}", "functions")
    home.code("staging/staged.sql", "SELECT id, taxed(cents) AS gross FROM orders")
    home.code("marts/large.sql", f"{VIEW}SELECT * FROM staged WHERE gross > 20")
    home.code("marts/out.py", PYTHON)
    home.conf("instance/environments/dev", {"custom_parameters": {"rate": "2"}})
    home.conf("default/batch-config/job-groups/all", {"auto_dependency": True, "jobs": ["out", "large", "staged"]})
    return home


def problems(home, *words):
    with pytest.raises(GuzzleError) as caught:
        home.guzzle.command("validate", *words)
    return str(caught.value)


def test_a_header_takes_the_keys_of_a_yaml_job(home):
    home.put("out", [{"day": "sun", "cents": 1}, {"day": "mon", "cents": 1}])
    home.code(
        "revenue.sql",
        """
        /*---
        description: Revenue by day.
        target: {operation: merge, primary_key_columns: [day], incremental: true, properties: {table: out}}
        ---*/
        SELECT day, sum(cents) AS cents FROM orders WHERE cents > ${least} GROUP BY day
        """,
    )
    home.run("revenue", least=10)
    assert home.rows() == [("mon", 200), ("sun", 1)]


def test_a_file_from_windows_with_a_comment_above_its_header(home):
    text = "-- Sales.\n/* Kept. */\n/*---\ntarget:\n  operation: append\n---*/\nSELECT id FROM orders WHERE id = 1;\n"
    home.code("out.sql", "").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    home.run("out")
    home.run("out")
    assert home.rows() == [(1,), (1,)]


def test_a_header_imports_sections_of_a_yaml_job(home):
    home.job("base", {"target": {"operation": "append"}})
    home.code("out.sql", "/*--- import: base ---*/ SELECT 1 AS n")
    home.run("out")
    home.run("out")
    assert home.rows() == [(1,), (1,)]


def test_a_query_writes_a_file(home):
    home.code("out.sql", "/*---\ntarget: {endpoint: inbox, properties: {path: ids.csv}}\n---*/ SELECT 7 AS id")
    home.run("out")
    assert (home.root / "data/inbox/ids.csv").read_text().split() == ["id", "7"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n/*---\ntags: a\ntarget: {operaton: merge}\n---*/ SELECT 1", "out.sql:3: target.operaton: Unknown key"),
        ("/*---\ntags: a\n*/ SELECT 1", "out.sql:1: The header is never closed"),
        ("-- Old.\nCREATE TABLE out AS SELECT 1", "out.sql:1: The file does not start with a query"),
        ("SELECT 1\n/*---\ntarget: {operation: append}\n---*/", "out.sql:2: The header stands below code"),
        ("SELECT * FROM {{ ref('orders') }}", "There is no template language"),
        ("", "out.sql:1: The file does not start with a query"),
        ("/*---\ntags: a\n---*/\n\nSELECT FROM FROM", "out.sql:5: source.properties.sql: Syntax error"),
        ("/*---\ntarget: {primary_key_columns: [id]}\n---*/ SELECT 1", "Write `operation: merge`"),
        ("/*---\ntarget: {operation: view, partition_columns: [a]}\n---*/ SELECT 1", "A view stores a query"),
    ],
)
def test_a_mistake_is_named_with_its_line(home, text, said):
    path = home.code("out.sql", text)
    assert said in problems(home)
    assert said in problems(home, str(path))


def test_two_jobs_of_one_name_are_refused(home):
    home.code("a/out.sql", "SELECT 1 AS n")
    home.code("b/out.sql", "SELECT 2 AS n")
    home.fails("a/out.sql: conf/default/jobs/b/out.sql has the same name", name="out")


def test_hidden_folders_and_underscored_names_hold_no_jobs(home):
    for file in ("out.sql", "_old/out.sql", ".ipynb_checkpoints/out.sql", "__init__.py"):
        home.code(file, "SELECT 1 AS n")
    assert [job["name"] for job in home.guzzle.command("jobs").to_json()] == ["out"]


def test_two_delta_endpoints_need_a_default(home):
    home.conf("instance/physical-endpoints/other", {"technology": "delta", "path": "data/other"})
    home.code("out.sql", "SELECT id FROM orders")
    home.fails("out.sql:1", "lake", "other", "default_endpoint", name="out")
    home.conf("guzzle", {"default_endpoint": "lak"})
    assert "conf/guzzle.yml:1: default_endpoint: There is no endpoint 'lak'" in problems(home)
    home.conf("guzzle", {"default_endpoint": "lake"})
    home.run("out")
    assert home.rows() == [(1,), (2,), (3,)]
    assert len(home.guzzle.sql("SELECT * FROM out")) == 3


@pytest.mark.parametrize("operation", ["overwrite", "view"])
def test_checks_hold_a_table_or_a_view_back(home, operation):
    home.code(
        "out.sql", f"/*---\ntarget: {{operation: {operation}}}\nchecks: [unique: day]\n---*/ FROM orders SELECT *"
    )
    home.fails("Checks failed", name="out")


def test_a_view_takes_no_rows_and_reads_no_circle(home):
    home.code("a.sql", f"{VIEW}SELECT id FROM orders")
    home.code("out.sql", f"{VIEW}SELECT id FROM a")
    home.run("a")
    home.run("out")
    home.processing("append", sql="SELECT 1 AS id", on_schema_change="evolve")
    home.fails("This is a view")
    home.code("a.sql", f"{VIEW}SELECT id FROM out")
    home.fails("reads itself", name="a")
    assert len(home.guzzle.sql("SELECT * FROM out")) == 3


def test_a_view_keeps_its_tables_for_a_reader_with_another_database(home):
    home.code("ids.sql", f"{VIEW}SELECT id FROM orders")
    home.run("ids")
    home.conf("instance/physical-endpoints/marts", {"technology": "delta", "path": "data/lake", "database": "marts"})
    home.guzzle.sql("CREATE TABLE orders AS SELECT 9 AS id", endpoint="marts")
    assert len(home.guzzle.sql("SELECT * FROM shop.ids", endpoint="marts")) == 3


def test_a_preview_shows_a_views_rows_and_stores_nothing(home):
    home.code("out.sql", f"{VIEW}SELECT day FROM orders")
    assert "tue" in str(home.guzzle.command("preview", "job", "out"))
    assert home.version() is None


def test_a_group_runs_them_in_order_and_undo_takes_them_back(project):
    run = project.guzzle.command("run", "job_group", "all")
    assert project.rows() == [(1, 300), (2, 100)]
    project.guzzle.command("undo", str(run.job_instance_id), "--yes")
    assert [project.version(table) for table in ("staged", "large", "out")] == [None] * 3


def test_a_batch_runs_them(project):
    stages = [{"name": "model", "job_groups": ["all"]}]
    project.conf(
        "default/batch-config/common", {"context_stage_mappings": [{"context": {"area": "a"}, "stages": stages}]}
    )
    project.guzzle.command("init", "batch", "area=a", "business_date=2024-03-01")
    project.guzzle.command("run", "stage", "stage=model", "area=a")
    assert project.rows() == [(1, 300), (2, 100)]


def test_lineage_sees_through_functions_and_views(project):
    project.guzzle.command("run", "job_group", "all")
    told = str(project.guzzle.command("lineage", "large.gross"))
    assert "orders.cents" in told and "orders.id" not in told
    assert "orders" in str(project.guzzle.command("lineage", "out"))


def test_job_tests_take_them(project):
    rows = [{"id": 1, "gross": 30}, {"id": 2, "gross": 2}]
    cases = {
        "staged": ({"orders": [{"id": 1, "cents": 15}]}, rows[:1]),
        "large": ({"staged": rows}, rows[:1]),
        "out": ({"large": rows}, rows),
    }
    for job, (given, expected) in cases.items():
        project.conf(f"default/tests/{job}", {"tests": {"it": {"given": given, "expect": {job: expected}}}})
    assert "3 " in str(project.guzzle.command("test"))


def test_a_run_form_asks_for_the_parameters_of_functions_and_none_of_python(project):
    def needed(job):
        return [found["name"] for found in project.guzzle.command("config", "parameters", "job", job).to_json()]

    assert (needed("staged"), needed("out")) == (["rate"], [])


def test_a_contributor_saves_code_and_an_operator_only_runs_it(home):
    api, path = Api(home), home.root / "conf/default/jobs/out.py"
    text = 'import pyarrow\ndef run(context):\n    return pyarrow.table({"n": [1]})\n'
    assert api.command("job", by="operator", name="out.py", text=text).status_code == 403
    assert api.command("validate", names=[str(path)]).status_code == 400
    assert not path.exists()
    assert api.command("job", by="contributor", name="out.py", text=text).status_code == 200
    api.submit("out")
    api.work()
    assert home.rows() == [(1,)]


def test_saving_never_puts_yaml_into_a_code_file(home):
    path = home.code("marts/out.sql", "SELECT 1 AS n\n")
    yaml = "job: {type: processing}\nsource: {properties: {sql: SELECT 2 AS n}}\n"
    for words in (("job", "out"), ("config", "save", "job", "out"), ("job", "out.py")):
        assert home.cli(*words, stdin=yaml).returncode == 2
    assert (list(path.parents[1].rglob("*.*")), path.read_text()) == ([path], "SELECT 1 AS n\n")
    assert home.cli("job", "out", stdin="SELECT 3 AS n").returncode == 0
    assert path.read_text() == "SELECT 3 AS n\n"


def test_git_shows_code_and_refuses_a_password_in_it(project):
    project.guzzle.command("git", "init")
    project.guzzle.command("git", "commit", "message=First")
    project.code("marts/out.py", f'{PYTHON}URL = "postgresql://ann:hunter2hunter2@db/shop"\n')
    shown = str(project.guzzle.command("git", "diff"))
    assert '+URL = "postgresql://ann:' in shown and "hunter2" not in shown
    with pytest.raises(GuzzleError, match=r"written out in conf/default/jobs/marts/out.py:7"):
        project.guzzle.command("git", "commit", "message=Second")


def test_a_bundle_carries_them(project, tmp_path):
    target = {"workspace_host": "https://example.test", "repository": {"schema": "main.guzzle"}}
    project.conf("databricks-jobs", {"name": "shop", "targets": {"dev": target}})
    project.guzzle.command("bundle", "jobs", f"output_dir={tmp_path / 'bundle'}")
    carried = {path.name for path in (tmp_path / "bundle/shop/homes/dev/conf/default").rglob("*.*")}
    assert carried >= {"money.sql", "staged.sql", "large.sql", "out.py"}


def test_a_dot_in_the_name_gives_the_database(home):
    home.code("marts.ids.sql", "SELECT id FROM orders")
    home.run("marts.ids")
    assert home.rows(table="../marts/ids") == [(1,), (2,), (3,)]


@pytest.mark.spark
def test_in_sparks_catalog_a_view_is_a_real_one_and_reads_deferred_tables(home, spark):
    home.compute = "spark_default"
    for name, more in (("prod", {}), ("dev", {"defer": "prod"})):
        home.conf(f"instance/physical-endpoints/{name}", {"technology": "delta", "database": f"code_jobs_{name}"})
        home.conf(f"instance/environments/{name}", {"endpoint_mapping": {"lake": name}, **more})
    home.code("numbers.sql", "SELECT * FROM range(4)")
    home.code("small.sql", f"{VIEW}SELECT id FROM numbers WHERE id < ${{limit}} -- A comment.")
    home.code("total.sql", "SELECT sum(id) AS total FROM small")
    try:
        home.run("numbers", environment="prod")
        for limit, total in ((3, 3), (4, 6)):
            home.run("small", environment="dev", limit=limit)
            home.run("total", environment="dev")
            assert spark.table("code_jobs_dev.total").first()[0] == total
        assert spark.catalog.getTable("code_jobs_dev.small").tableType == "VIEW"
        assert [table.name for table in spark.catalog.listTables("code_jobs_prod") if not table.isTemporary] == [
            "numbers"
        ]
    finally:
        for name in ("dev", "prod"):
            spark.sql(f"DROP SCHEMA IF EXISTS code_jobs_{name} CASCADE")


def test_a_filter_in_the_header_wraps_a_query_that_ends_in_a_semicolon(home):
    home.code("out.sql", "/*--- source: {properties: {filter: id = 2}} ---*/ SELECT id, ';' FROM orders; -- Done;")
    home.run("out")
    assert home.rows() == [(2, ";")]


def test_sample_shows_a_views_rows(home):
    home.code("days.sql", f"{VIEW}SELECT day FROM orders")
    home.run("days")
    assert "tue" in str(home.guzzle.command("sample", "lake", "days"))
