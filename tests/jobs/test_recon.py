import duckdb
import pytest

from support.governance import recon, rows_of, shown

DETAILED = {"total": {"aggregation": "sum(amount)", "detail_check_enabled": True}}


def put(home, **tables):
    for table, rows in tables.items():
        home.put(table, [{"id": id_, "region": region, "amount": amount} for id_, region, amount in rows])


def test_equal_sides_succeed_with_their_null_groups_matched(home):
    rows = [(1, "n", 5), (2, None, None), (3, "NULL", 1)]
    put(home, a=rows, b=rows)
    recon(home, {"rows": "count(*)", **DETAILED}, ["REGION"])
    run = home.run()
    assert (run.status, run.rows_read, run.message) == ("SUCCESS", 6, "No mismatch in 6 comparisons.")


def test_a_missing_group_mismatches_even_where_its_metric_is_null(home):
    put(home, a=[(1, "n", 5)], b=[(1, "n", 5), (2, "s", None)])
    recon(home, {"total": "sum(amount)"}, ["region"])
    assert shown(home.fails("1 of 2").result, "Summary")[0] == ("s", "total", None, None, None, "missing in source")


def test_the_detail_finds_differences_that_cancel_out(home):
    put(home, a=[(1, "n", 5), (2, "n", 7)], b=[(1, "n", 6), (2, "n", 6)])
    recon(home, DETAILED)
    result = home.fails("0 of 1 comparison, and 2 keys").result
    assert shown(result, "Detail") == [(1, "total", "5", "6", "1", "differs"), (2, "total", "7", "6", "-1", "differs")]


def test_each_side_may_have_its_own_aggregate_keys_and_filter(home):
    put(home, a=[(1, "n", 5)])
    home.put("b", [{"code": 1, "cents": 500}, {"code": 2, "cents": 1}])
    metric = {"source_aggregation": "sum(a.amount) * 100", "target_aggregation": "sum(cents) -- as stored"}
    target = rows_of("b", primary_keys=["code"]) | {"properties": {"table": "b", "filter": "code < 2"}}
    recon(home, {"total": metric | {"detail_check_enabled": True}}, target=target)
    assert home.run().status == "SUCCESS"


def test_partial_match_warns_unless_everything_differs(home):
    put(home, a=[(1, "n", 5)], b=[(1, "n", 6)])
    recon(home, {"rows": "count(*)", "total": "sum(amount)"}, options={"partial_match": True})
    assert home.run().status == "WARNING"
    recon(home, {"total": "sum(amount)"}, options={"partial_match": True})
    home.fails("1 of 1")


def test_floating_totals_get_a_hint_and_may_have_a_tolerance(home):
    put(home, a=[(1, "n", 0.1), (2, "n", 0.2)], b=[(1, "n", 0.3)])
    recon(home, {"total": "sum(amount)"})
    home.fails("tolerance")
    recon(home, {"total": {"aggregation": "sum(amount)", "tolerance": "0.000001"}})
    assert home.run().status == "SUCCESS"


def test_results_pile_up_in_their_table_but_not_in_a_preview(home):
    put(home, a=[(1, "n", 5)], b=[(1, "n", 5)])
    recon(home, {"rows": "count(*)"}, results="lake")
    home.guzzle.preview_job("job")
    assert home.version("recon_summary") is None
    ids = [int(home.run().job_instance_id) for _ in range(2)]
    assert home.rows("job_instance_id", "outcome", table="recon_summary") == [(id_, "match") for id_ in ids]


def test_mistakes_are_named(home):
    put(home, a=[(1, "n", 5)], b=[(1, "n", 5)])
    recon(home, DETAILED, ["regoin"])
    home.fails("For the source, grouping_columns names 'regoin'", "Did you mean 'region'?")
    recon(home, {"total": {"source_aggregation": "sum(amount)"}})
    home.fails("recon.recon_metrics.total", "Give an `aggregation`")
    recon(home, {"total": "amount"})
    home.fails("recon.recon_metrics.total", "such as sum(amount)")
    recon(home, {"total": "amount + 1"})
    home.fails("GROUP BY")


@pytest.mark.slow
def test_a_cent_a_missing_group_and_a_null_group_in_five_million_rows(home):
    rows = "SELECT range AS id, (range % 50)::VARCHAR AS region, 1.25::DECIMAL(12,2) AS amount FROM range(5000000)"
    changed = f"""SELECT id, if(id = 3, NULL, region) AS region, (amount + if(id = 4000001, 0.01, 0))::DECIMAL(12,2)
        AS amount FROM ({rows}) WHERE region <> '7'"""
    with duckdb.connect() as connection:
        home.put("a", connection.sql(rows).to_arrow_table())
        home.put("b", connection.sql(changed).to_arrow_table())
    recon(home, {"total": "sum(amount)"}, ["region"])
    assert [(row[0], *row[-2:]) for row in shown(home.fails("4 of 51").result, "Summary")[:4]] == [
        (None, None, "missing in source"),
        ("1", "0.01", "differs"),
        ("3", "-1.25", "differs"),
        ("7", None, "missing in target"),
    ]


def test_a_past_run_shows_its_summary_and_detail(home):
    put(home, a=[(1, "n", 5)], b=[(1, "n", 6)])
    recon(home, DETAILED)
    past = home.guzzle.command("runs", home.fails().result.job_instance_id)
    assert shown(past, "Summary") == [("total", "5", "6", "1", "differs")]
    assert shown(past, "Detail") == [(1, "total", "5", "6", "1", "differs")]
