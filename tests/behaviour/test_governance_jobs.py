from datetime import date
from decimal import Decimal
from unittest import mock

import pyarrow as pa
import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.errors import Stopped
from guzzle_magic.loading.context import RunContext
from support.governance import constraint_checks, housekeeping, recon, shown

SALES = {"id": pa.int64(), "region": pa.string(), "amount": pa.decimal128(12, 2)}


def sales(*rows):
    return [(id_, region, amount and Decimal(amount)) for id_, region, amount in rows]


def test_recon_names_a_cent_a_missing_group_and_a_null_group(home):
    home.put("a", sales((1, "n", "5.00"), (2, "n", "1.00"), (3, "s", "2.00"), (4, None, "3.00"), (5, "e", "1")), SALES)
    home.put("b", sales((1, "n", "5.01"), (2, "n", "1.00"), (4, None, "4.00"), (5, "e", "1")), SALES)
    recon(home, {"total": {"aggregation": "sum(amount)", "detail_check_enabled": True}}, ["region"], results="lake")
    result = home.fails("3 of 4 comparisons, and 3 keys").result
    assert shown(result, "Summary") == [
        (None, "total", "3.00", "4.00", "1.00", "differs"),
        ("n", "total", "6.00", "6.01", "0.01", "differs"),
        ("s", "total", "2.00", None, None, "missing in target"),
        ("e", "total", "1.00", "1.00", "0.00", "match"),
    ]
    assert home.rows("group_values", "key_values", "outcome", table="recon_detail") == [
        ('{"region":"n"}', '{"id":"1"}', "differs"),
        ('{"region":"s"}', '{"id":"3"}', "missing in target"),
        ("{}", '{"id":"4"}', "differs"),
    ]


def test_constraint_checks_count_null_as_a_violation_and_see_other_rows_and_tables(home):
    home.put("a", sales((1, "n", "5.00"), (2, "n", "-1.00"), (2, "s", None)), SALES)
    home.put("regions", [{"code": "n"}])
    rules = {
        "positive": {"sql": "amount > 0", "constraint_data": "amount", "detail_check_enabled": True},
        "unique": "count(*) OVER (PARTITION BY id) = 1",
        "known": "region IN (SELECT code FROM regions)",
    }
    constraint_checks(home, rules)
    with pytest.raises(GuzzleError, match=r"positive \(2 rows\), unique \(2 rows\), known \(1 row\)") as caught:
        home.run()
    assert shown(caught.value.result, "Detail") == [(2, "positive", None, 1), (2, "positive", "-1.00", 1)]


def test_housekeeping_moves_what_no_strategy_keeps_once_though_it_is_stopped_halfway(home):
    days = {"n": [(1, 30), (1, 31), (2, 27), (3, 8), (3, 9), (3, 11)], "s": [(1, 29), (1, 30), (3, 10)], "w": [(1, 2)]}
    rows = [(date(2024, *day), region) for region, listed in days.items() for day in listed]
    schema = {"day": pa.date32(), "region": pa.string(), "notes": pa.map_(pa.string(), pa.string())}
    home.put("out", [(*row, [("by", "hand")]) for row in [*rows, (None, "n")]], schema, partition_by=["day"])
    strategy = {"retention_strategy": "2d, *m", "strict_retention_grain": ["region"]}
    housekeeping(home, [strategy | {"partitions": [{"region": "n"}, {"region": "s"}]}], "2024-03-10", move=True)
    home.put("archive", [(date(2024, 3, 8), "n")], {"day": pa.date32(), "region": pa.string()})
    progress = RunContext.progress

    def stopping_after_the_copy(context, activity):
        if activity == "deleting":
            raise Stopped("Halfway.")
        progress(context, activity)

    with mock.patch.object(RunContext, "progress", stopping_after_the_copy):
        home.fails("Halfway")
    assert home.run().deleted == 3
    moved = [(date(2024, 1, 29), "s"), (date(2024, 1, 30), "n"), (date(2024, 3, 8), "n")]
    assert home.rows("day", "region", table="archive") == [*moved, moved[-1]]
    assert set(home.rows("day", "region")) == {*rows, (None, "n")} - set(moved)
