import pytest

from support.governance import constraint_checks, shown


@pytest.fixture(autouse=True)
def _rows(home):
    rows = [(1, "n", 5), (2, "n", -1), (2, "n", -1), (3, None, 200)]
    home.put("a", [{"id": id_, "region": region, "amount": amount} for id_, region, amount in rows])


def test_good_rows_succeed(home):
    constraint_checks(home, {"has_id": "id IS NOT NULL"})
    run = home.run()
    assert (run.status, run.rows_read, shown(run, "Summary")) == ("SUCCESS", 4, [("has_id", 4, 0)])


def test_violations_are_counted_by_group_and_listed_by_key(home):
    rules = {
        "positive": {"sql": "amount > 0", "constraint_data": "amount * 2", "detail_check_enabled": True},
        "it's small": "a.amount < 100",
    }
    constraint_checks(home, rules, ["region"], results="lake")
    result = home.fails("positive (2 rows), it's small (1 row)").result
    assert shown(result, "Summary") == [
        (None, "it's small", 1, 1),
        ("n", "positive", 3, 2),
        (None, "positive", 1, 0),
        ("n", "it's small", 3, 0),
    ]
    stored = home.rows("key_values", "rule", "constraint_data", "violations", table="constraint_check_detail")
    assert stored == [('{"id":"2"}', "positive", "-2", 2)]


def test_a_rule_may_only_warn(home):
    constraint_checks(home, {"positive": {"sql": "amount > 0", "on_violation": "warn"}})
    run = home.run()
    assert (run.status, run.message) == ("WARNING", "Broken: positive (2 rows).")


def test_no_rows_is_a_warning(home):
    constraint_checks(
        home, {"x": "id > 0"}, source={"endpoint": "lake", "properties": {"table": "a", "filter": "false"}}
    )
    assert home.run().message == "There are no rows to check."


def test_tables_in_rules_count_as_read(home):
    constraint_checks(home, {"known": "region IN (SELECT code FROM regions)"})
    assert home.guzzle.command("jobs").to_json()[0]["reads"] == "lake:a, lake:regions"
