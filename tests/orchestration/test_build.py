import pytest
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from guzzle_magic.display.consent import ConsentNeeded
from support.batches import contexts, failure, group, outcomes
from support.home import framework

APPEND = "/*---\ntarget: {operation: append}\n---*/\n"
IN_FULL = "It is rebuilt in full, because {} has not just gained rows, as far as its log shows."
MERGE = "/*---\ntarget: {operation: merge, primary_key_columns: [k], incremental: true}\n---*/\n"


@pytest.fixture
def shop(home):
    home.put("raw", [{"k": 1, "v": 10}, {"k": 2, "v": 20}])
    home.code("clean.sql", "SELECT k, v FROM raw")
    home.code("marts/total.sql", "/*---\ntags: [daily]\n---*/\nSELECT sum(v) AS v FROM clean")
    home.code("marts/keys.sql", "WITH c AS (SELECT * FROM clean) SELECT k, count(*) AS n FROM c GROUP BY k")
    return home


def ran(home, *selectors, **options):
    return sorted(home.guzzle.build(*selectors, **options).ran)


def reasons(result):
    return {name: (job["action"], job["reason"]) for name, job in result.jobs.items()}


def test_only_what_has_changed_runs(shop):
    assert ran(shop) == ["clean", "keys", "total"]
    assert ran(shop) == []
    shop.code("clean.sql", "SELECT k, v * 2 AS v FROM raw")
    assert reasons(shop.guzzle.build()) == {
        "clean": ("run", "Its definition has changed."),
        "keys": ("up to date", "What it reads is unchanged."),
        "total": ("run", f"clean has changed. {IN_FULL.format('clean')}"),
    }
    assert shop.rows(table="total") == [(60,)]
    assert {reason for _, reason in reasons(shop.guzzle.build()).values()} == {"Nothing has changed."}


def test_an_idle_build_loads_neither_a_parser_nor_an_engine(shop):
    shop.guzzle.build()
    done = shop.cli("build", PYTHONPROFILEIMPORTTIME="1")
    assert "3 jobs up to date." in done.stdout
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"sqlglot", "duckdb", "deltalake", "pyarrow"}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("-- Clean.\nselect k,\n  v /* cents */\nfrom raw;\n", []),
        ("SELECT k, v, 1 AS extra FROM raw", ["clean"]),
        ("SELECT k, v AS V FROM raw", ["clean", "total"]),
        ("SELECT k, v FROM raw WHERE k = 1", ["clean", "keys", "total"]),
    ],
)
def test_what_counts_as_a_change(shop, sql, expected):
    shop.guzzle.build()
    shop.code("clean.sql", sql)
    assert ran(shop) == expected


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM clean",
        "SELECT count(*) AS n FROM (SELECT DISTINCT * FROM clean)",
        "SELECT to_json(struct(*)) AS j FROM clean",
    ],
)
def test_a_new_column_is_a_change_to_a_job_that_takes_all(shop, sql):
    shop.code("wide.sql", sql)
    shop.guzzle.build()
    shop.code("clean.sql", "SELECT k, v, 1 AS extra FROM raw")
    assert ran(shop) == ["clean", "wide"]


def test_functions_parameters_and_python_are_part_of_the_definition(shop):
    shop.code("f.sql", "CREATE FUNCTION twice(x bigint) RETURN x * 2", folder="functions")
    shop.code("doubled.sql", "SELECT twice(v) + ${more} AS v FROM total")
    step = '"""---\nreads: [doubled]\n---"""\ndef run(context):\n    return context.table("doubled").to_arrow()'
    shop.code("step.py", step)
    shop.guzzle.build(more=0)
    shop.code("step.py", step + "  # As it is.\n")
    assert ran(shop, more=0, unused=1) == []
    assert shop.guzzle.build(more=1).jobs["doubled"]["reason"] == "The value of more has changed."
    shop.code("f.sql", "CREATE FUNCTION twice(x bigint) RETURN x * 3", folder="functions")
    assert ran(shop, more=1) == ["doubled", "step"]
    assert shop.rows(table="step") == [(91,)]


@pytest.mark.parametrize("value", ["current_date", "current_date()", "now()", "unix_timestamp()"])
def test_a_job_that_reads_the_clock_always_runs(home, value):
    home.code("today.sql", f"SELECT {value} AS at")
    home.guzzle.build()
    assert reasons(home.guzzle.build()) == {"today": ("run", "It reads the clock.")}


def test_a_reader_sees_through_a_view(shop):
    shop.code("clean.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT k, v FROM raw")
    shop.guzzle.build()
    assert ran(shop) == []
    shop.put("raw", [{"k": 1, "v": 11}, {"k": 2, "v": 20}])
    assert "total" in ran(shop)
    shop.code("clean.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT k, -v AS v FROM raw")
    shop.guzzle.build()
    assert shop.rows(table="total") == [(-31,)]


def test_selectors(shop):
    def planned(*selectors):
        return sorted(shop.guzzle.build(*selectors, dry_run=True).jobs)

    assert planned("clean") == ["clean"]
    assert planned("clean+") == ["clean", "keys", "total"]
    assert planned("+keys") == ["clean", "keys"]
    assert planned("tag:daily", "keys") == ["keys", "total"]
    with pytest.raises(GuzzleError, match="Did you mean 'clean'"):
        planned("claen+")
    assert shop.version("clean") is None


def test_a_plan_gives_each_reason(shop):
    shop.guzzle.build()
    shop.put("raw", [{"k": 1, "v": 5}])
    plan = shop.guzzle.command("build", "--dry-run")
    assert reasons(plan)["clean"] == ("run", f"raw has changed. {IN_FULL.format('raw')}")
    assert reasons(plan)["total"] == ("maybe", "If clean changes what it reads.")
    assert shop.version("clean") == 0


def test_a_failure_skips_only_its_dependants(shop):
    shop.code("broken.sql", "SELECT nothing FROM clean")
    shop.code("after.sql", "SELECT * FROM broken")
    with pytest.raises(GuzzleError) as caught:
        shop.guzzle.build()
    assert {name: action for name, (action, _) in reasons(caught.value.result).items() if action != "run"} == {
        "broken": "failed",
        "after": "not started",
    }
    shop.code("broken.sql", "SELECT k FROM clean")
    assert ran(shop) == ["after", "broken"]


def test_a_table_that_was_changed_by_hand_is_built_again(shop):
    shop.guzzle.build()
    shop.guzzle.sql("OPTIMIZE clean")
    shop.guzzle.sql("DELETE FROM total")
    assert reasons(shop.guzzle.build())["total"] == ("run", "Its table was changed by something else.")
    assert shop.rows(table="total") == [(30,)]


def test_the_record_follows_an_undo(shop):
    shop.guzzle.build()
    shop.code("clean.sql", "SELECT k, v * 2 AS v FROM raw")
    shop.guzzle.command("undo", shop.guzzle.build().job_instance_id, "--yes")
    assert reasons(shop.guzzle.build(dry_run=True))["clean"][0] == "run"
    shop.code("clean.sql", "SELECT k, v FROM raw")
    assert ran(shop) == []


def test_an_append_is_not_repeated_over_the_same_input(shop):
    shop.code("journal.sql", APPEND + "SELECT * FROM clean")
    shop.guzzle.build()
    shop.code("journal.sql", APPEND + "SELECT k, v + 1 AS v FROM clean")
    assert "--full-refresh would restate it" in shop.guzzle.build().jobs["journal"]["reason"]
    shop.guzzle.sql("DROP TABLE clean")
    assert ran(shop) == ["clean", "keys", "total"]
    shop.put("raw", [{"k": 3, "v": 30}])
    shop.guzzle.build()
    shop.put("raw", [{"k": 1, "v": 10}, {"k": 2, "v": 20}])
    shop.guzzle.build()
    assert shop.rows(table="journal") == [(1, 10), (2, 20), (3, 31)]


def test_an_append_that_ran_outside_a_build_is_not_repeated(shop):
    shop.code("journal.sql", APPEND + "SELECT k, '${day}' AS day FROM raw")
    shop.run("journal", day="a")
    assert ran(shop, "journal", day="a") == []
    assert ran(shop, "journal", day="b") == ["journal"]
    assert len(shop.rows(table="journal")) == 4


def test_post_sql_is_finished_without_appending_again(shop):
    header = "/*---\ntarget: {operation: append, properties: {post_sql: 'DELETE FROM log'}}\n---*/\n"
    shop.code("journal.sql", header + "SELECT * FROM raw")
    with pytest.raises(GuzzleError):
        shop.guzzle.build("journal")
    shop.put("log", [{"n": 1}])
    assert ran(shop, "journal") == ["journal"]
    assert (len(shop.rows(table="journal")), shop.rows(table="log"), ran(shop, "journal")) == (2, [], [])


def test_an_overwrite_and_an_append_cannot_share_a_table(shop):
    shop.processing("append", sql="SELECT * FROM raw", properties={"table": "clean"})
    with pytest.raises(GuzzleError, match="clean would replace the rows that job adds"):
        shop.guzzle.build()


@pytest.mark.parametrize("properties", [{}, {"processed_file_path": "done"}])
def test_files_make_their_job_out_of_date(home, properties):
    home.ingestion({"k": "int"}, properties=properties)
    home.file("a.csv", "k\n1\n")
    assert (ran(home), ran(home)) == (["job"], [])
    home.file("b.csv", "k\n2\n")
    assert (ran(home), ran(home), home.rows()) == (["job"], [], [(1,), (2,)])


def test_a_full_refresh_asks_restates_and_can_be_undone(shop):
    dated = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts")
    shop.processing(
        "effective_date_merge", sql="SELECT * FROM raw", primary_key_columns=["k"], additional_columns=dated
    )
    shop.code("journal.sql", APPEND + "SELECT k, v FROM raw")
    shop.code("stock.sql", MERGE + "SELECT k, v FROM raw")
    shop.guzzle.build(business_date="2024-03-01")
    shop.put("raw", [{"k": 1, "v": 11}])
    shop.guzzle.build(business_date="2024-03-02")
    before = {table: shop.rows(table=table) for table in ("out", "journal", "stock")}
    shop.code("journal.sql", APPEND + "SELECT k, 'new' AS note FROM raw")
    shop.code("stock.sql", MERGE + "SELECT k, 'new' AS note FROM raw")
    with pytest.raises(ConsentNeeded, match="Start 3 tables again") as asked:
        shop.guzzle.build(full_refresh=True)
    refresh = shop.guzzle.build(full_refresh=True, confirm=asked.value.result.fingerprint)
    assert shop.rows(table="journal") == shop.rows(table="stock") == [(1, "new")]
    assert (shop.rows("k", "v"), ran(shop)) == ([(1, 11)], [])
    shop.guzzle.command("undo", refresh.job_instance_id, "--yes")
    assert ran(shop) == []
    assert {table: shop.rows(table=table) for table in before} == before


def test_a_full_refresh_of_files_asks_only_if_one_is_gone(home):
    home.ingestion({"k": "int"}, reject={})
    home.file("a.csv", "k\n1\nbad\n")
    gone = home.file("b.csv", "k\n2\n")
    home.guzzle.build()
    home.guzzle.build(full_refresh=True)
    assert (home.rows(), len(home.rows(table="out_rejects"))) == ([(1,), (2,)], 1)
    gone.unlink()
    with pytest.raises(ConsentNeeded) as asked:
        home.guzzle.build(full_refresh=True)
    assert "b.csv" in repr(asked.value.result)


def test_an_append_asks_when_its_last_input_is_gone(shop):
    shop.code("journal.sql", APPEND + "SELECT * FROM raw")
    shop.run("journal")
    shop.put("raw", [{"k": 1, "v": 10}, {"k": 2, "v": 20}])
    DeltaTable(shop.path("raw")).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(GuzzleError, match="whether its input is new cannot be told"):
        shop.guzzle.build("journal")
    assert len(shop.rows(table="journal")) == 2


def test_a_deferring_environment_builds_and_compares_only_what_differs(shop):
    shop.conf("instance/physical-endpoints/dev_lake", {"technology": "delta", "path": "data/lake", "database": "dev"})
    shop.conf("instance/environments/prod", {"endpoint_mapping": {"lake": "lake"}})
    shop.conf("instance/environments/dev", {"defer": "prod", "endpoint_mapping": {"lake": "dev_lake"}})
    shop.guzzle.build(environment="prod")
    assert ran(shop, environment="dev") == []
    shop.code("marts/total.sql", "SELECT sum(v) + 1 AS v FROM clean")
    shop.code("share.sql", "SELECT clean.v / total.v AS part FROM clean, total")
    assert (ran(shop, environment="dev"), ran(shop, environment="dev")) == (["share", "total"], [])
    diff = shop.guzzle.command("diff", "build", "environment=dev")
    assert ({name: one.added for name, one in diff.tables.items()}, diff.only_here) == ({"total": 1}, ["share"])
    assert shop.rows(table="total") == [(30,)]


def test_a_group_lists_a_selector(shop):
    shop.code("after.sql", "SELECT 1 AS n")
    group(shop, "nightly", ["tag:daily", "clean+", {"after": {"depends_on": "clean+"}}])
    shop.guzzle.command("validate")
    assert list(outcomes(shop.guzzle.run_job_group("nightly"))) == ["clean", "total", "keys", "after"]
    group(shop, "nightly", ["tag:dayly"])
    assert "Did you mean 'daily'" in str(failure(shop.guzzle.run_job_group, "nightly"))


@pytest.mark.parametrize("operation", ["append", "overwrite"])
def test_a_replay_of_one_stage(home, operation):
    day = "'${business_date[0..9]}'"
    home.code("staged.sql", f"/*---\ntags: stg\ntarget: {{operation: {operation}}}\n---*/\nSELECT {day} AS day")
    home.code("journal.sql", APPEND + f"SELECT day, 1 AS n FROM staged WHERE day = {day}")
    group(home, "stg", ["tag:stg"])
    group(home, "fnd", ["journal"])
    stages = [{"name": name.upper(), "job_groups": [name]} for name in ("stg", "fnd")]
    contexts(home, {"context": {"system": "shop"}, "stages": stages})
    home.guzzle.init_batch(start_date="2024-03-01", end_date="2024-03-02")
    home.guzzle.run_stage()
    home.code("journal.sql", APPEND + f"SELECT day, 2 AS n FROM staged WHERE day = {day}")
    words = ("replay", "from=2024-03-01", "stage=fnd", "--yes")
    if operation == "overwrite":
        assert "STG has gone on to later dates" in str(failure(home.guzzle.command, *words))
    else:
        home.guzzle.command(*words)
    n = 2 if operation == "append" else 1
    assert (home.rows(table="journal"), home.version("staged")) == ([("2024-03-01", n), ("2024-03-02", n)], 1)


def test_a_renamed_append_is_not_repeated(shop):
    job = shop.processing("append", sql="SELECT * FROM raw")
    shop.guzzle.build("job")
    job.rename(job.with_stem("renamed"))
    assert (ran(shop, "renamed"), len(shop.rows())) == ([], 2)


def test_a_deferred_view_is_built_once_a_table_below_it_is(shop):
    shop.conf("instance/physical-endpoints/dev_lake", {"technology": "delta", "path": "data/lake", "database": "dev"})
    shop.conf("instance/environments/prod", {"endpoint_mapping": {"lake": "lake"}})
    shop.conf("instance/environments/dev", {"defer": "prod", "endpoint_mapping": {"lake": "dev_lake"}})
    shop.code("shown.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT v FROM total")
    shop.code("report.sql", "SELECT v FROM shown")
    shop.guzzle.build(environment="prod")
    assert ran(shop, environment="dev") == []
    shop.code("marts/total.sql", "SELECT sum(v) + 1 AS v FROM clean")
    shop.guzzle.build(environment="dev")
    assert shop.rows(table="../dev/report") == [(31,)]


def test_a_full_refresh_restates_child_tables(shop):
    header = "/*---\ntarget: {operation: append, primary_key_columns: [k], child_tables: [items]}\n---*/\n"
    shop.code("carts.sql", header + "SELECT k, array(v) AS items FROM raw")
    shop.guzzle.build("carts")
    shop.guzzle.build("carts", full_refresh=True, yes=True)
    assert shop.rows("value", table="carts_items") == [(10,), (20,)]


def test_an_append_follows_the_tables_below_its_view(shop):
    shop.code("shown.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT k FROM raw")
    shop.code("journal.sql", APPEND + "SELECT k FROM shown")
    shop.guzzle.build("+journal")
    shop.code("shown.sql", "/*---\ntarget: {operation: view}\n---*/\nSELECT k FROM raw WHERE k > 0")
    assert ran(shop, "+journal") == ["shown"]
    shop.put("raw", [{"k": 3, "v": 30}])
    shop.guzzle.build("+journal")
    assert shop.rows(table="journal") == [(1,), (2,), (3,)]


def test_an_append_of_an_old_version_is_not_repeated_for_a_new_one(home):
    home.put("raw", [{"k": 1}])
    home.code("out.sql", "/*---\ntarget: {operation: append}\n---*/\nSELECT k FROM raw VERSION AS OF 0")
    home.guzzle.build()
    home.put("raw", [{"k": 2}])
    assert (home.guzzle.build().ran, home.rows()) == ([], [(1,)])


def test_a_job_depends_on_the_tables_behind_its_temporary_view(home):
    home.code("raw.sql", "SELECT 1 AS k")
    home.code("picked.sql", "SELECT k FROM out")
    view = {"pre_sql": ["CREATE TEMP VIEW picked AS SELECT k FROM raw"]}
    home.processing("append", sql="SELECT k FROM picked", source={"properties": view})
    assert home.guzzle.build().ran == ["raw", "job", "picked"]
    assert home.guzzle.build().ran == []
    home.code("raw.sql", "SELECT 2 AS k")
    home.guzzle.build()
    assert home.rows() == [(1,), (2,)]
