import pytest

from support.batches import contexts, failure, group


@pytest.fixture
def guzzle(home):
    home.processing("append", sql="SELECT '${region}' AS region")
    group(home, "g", ["job"])
    contexts(home, {"context": {"system": "a"}, "stages": [{"name": "S", "job_groups": "g"}]})
    return home.guzzle


def test_an_option_of_another_tool_is_refused(home, guzzle):
    assert "'select' is no option" in str(failure(guzzle.run_job_group, "g", region="n", select="a"))
    assert "'full_refresh' is no option" in str(failure(guzzle.run_job, "job", region="n", full_refresh="true"))
    assert home.version() is None
    home.processing("append", sql="SELECT '${select}' AS chosen")
    assert guzzle.run_job("job", select="a").message == ""


def test_a_parameter_that_nothing_used_is_named(guzzle):
    given = {"region": "n", "regoin": "s", "business_date": "2024-03-01", "guzzle.ingestion.load_type": "I"}
    guzzle.init_batch(business_date="2024-03-01")
    runs = [guzzle.run_job("job", **given), guzzle.preview_job("job", **given), guzzle.run_job_group("g", **given)]
    for run in [*runs, guzzle.run_stage("S", system="a", **given)]:
        assert run.status == "SUCCESS"
        assert run.message.endswith("Nothing used the parameter regoin.")
        assert run.message.count("Nothing used") == 1


def test_a_parameter_that_a_group_overrides_is_unused_unless_passed_on(home, guzzle):
    group(home, "g", [{"job": {"job_parameters": {"region": "${area}"}}}])
    assert guzzle.run_job_group("g", region="n", area="s").message.endswith("Nothing used the parameter region.")
