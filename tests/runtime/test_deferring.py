"""`defer` and `default_environment`. How each engine reads a deferred table is tested with its other behaviour."""

import pytest

from guzzle_magic import GuzzleError


@pytest.fixture
def home(home):
    home.put("src", [{"id": 1}])
    home.conf("instance/physical-endpoints/dev_lake", {"technology": "delta", "path": "data/lake", "database": "dev"})
    home.conf("instance/environments/prod", {"endpoint_mapping": {"lake": "lake"}})
    home.conf("instance/environments/dev", {"defer": "prod", "endpoint_mapping": {"lake": "dev_lake"}})
    home.conf("guzzle", {"default_environment": "dev"})
    return home


def test_the_default_environment_gives_way_to_a_named_one(home):
    home.code("out.sql", "SELECT '${environment}' AS place FROM src")
    home.run("out")
    home.run("out", environment="prod")
    assert (home.rows(table="../dev/out"), home.rows()) == ([("dev",)], [("prod",)])


def test_an_environment_defers_through_another(home):
    home.conf("instance/physical-endpoints/mine", {"technology": "delta", "path": "data/lake", "database": "mine"})
    home.conf("instance/environments/mine", {"defer": "dev", "endpoint_mapping": {"lake": "mine"}})
    assert len(home.guzzle.sql("SELECT * FROM src", environment="mine")) == 1
    with pytest.raises(GuzzleError, match="would be written in 'prod'"):
        home.guzzle.sql("DELETE FROM shop.src", environment="mine")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM shop.src",
        "DROP TABLE IF EXISTS SHOP.src",
        "VACUUM shop.src",
        "SELECT 1; TRUNCATE TABLE `shop`.`src`",
    ],
)
def test_a_statement_that_names_the_other_environments_table_is_refused(home, statement):
    with pytest.raises(GuzzleError, match="would be written in 'prod'"):
        home.guzzle.sql(statement)
    home.processing("overwrite", properties={"pre_sql": statement})
    home.fails("would be written in 'prod'")
    assert home.version("src") == 0


def test_a_table_that_both_environments_share_is_not_loaded(home):
    home.conf("instance/environments/dev", {"defer": "prod"})
    home.conf("instance/environments/prod", {})
    home.processing("append")
    home.fails("out would be written in 'prod'")


def test_housekeeping_leaves_a_shared_table_alone(home):
    home.put("old", [{"day": "2001-01-01"}])
    strategy = {"retention_strategy": "1d"}
    section = {
        "endpoint": "lake",
        "operation": "delete",
        "housekeeping_column": "day",
        "reference_point": "current_time",
    }
    section |= {"properties": {"table": "shop.old"}, "retention_strategies": [strategy]}
    home.job("job", {"job": "housekeeping", "housekeeping": section})
    home.fails("would be written in 'prod'")


def test_files_stay_in_an_inbox_that_both_environments_share(home):
    path = home.file("a.csv", "id\n1\n")
    home.ingestion({"id": "int"}, properties={"processed_file_path": "done"})
    assert "No file was moved" in home.run().message
    assert path.exists() and home.rows(table="../dev/out") == [(1,)]


def test_the_other_environments_secrets_are_needed_only_to_read_from_it(home):
    options = {"aws_secret_access_key": "${env:GUZZLE_TEST_UNSET}"}
    home.conf("instance/physical-endpoints/lake", {"technology": "delta", "path": "data/x", "storage_options": options})
    home.code("out.sql", "SELECT 1 AS n")
    home.run("out")
    home.code("out.sql", "SELECT * FROM src")
    home.fails("GUZZLE_TEST_UNSET", name="out")


def test_a_view_is_compared_by_its_rows(home):
    for environment, number in (("prod", 1), ("dev", 2)):
        home.code("v.sql", f"/*--- target: {{operation: view}} ---*/ SELECT id, {number} AS n FROM src")
        home.run("v", environment=environment)
    told = str(home.guzzle.command("diff", "job", "v", "against=prod", "key=id"))
    assert "changed: 1" in told and "SELECT" not in told


@pytest.mark.parametrize(("other", "said"), [("prd", "Did you mean 'prod'"), ("dev", "defers to itself")])
def test_a_wrong_defer_is_named(home, other, said):
    home.conf("instance/environments/dev", {"defer": other})
    with pytest.raises(GuzzleError, match=f"dev.yml:1: defer: .*{said}"):
        home.guzzle.command("validate")
