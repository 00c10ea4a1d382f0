import os
import random
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

from guzzle_magic.jobs.housekeeping.retention import Retention, parse_terms
from support.governance import housekeeping, shown
from support.home import in_order

SCHEMA = {"day": pa.date32(), "region": pa.string(), "shop": pa.int32()}
ONE_DAY = timedelta(days=1)
FIRST_DAY = date(2022, 11, 1)
ROUNDS = int(os.environ.get("GUZZLE_TEST_ROUNDS", 1))


def period_ends(unit, day_of_week, reference):
    """The plain calendar: walks back a day at a time."""
    day = reference
    while day > FIRST_DAY - timedelta(days=400):
        ends_month = (day + ONE_DAY).day == 1
        if {
            "d": True,
            "w": day.isoweekday() == day_of_week,
            "m": ends_month,
            "q": ends_month and day.month % 3 == 0,
            "y": ends_month and day.month == 12,
        }[unit]:
            yield day
        day -= ONE_DAY


def kept_days(days, strategy, reference):
    kept = {day for day in days if day > reference}
    for term in strategy["retention_strategy"].split(", "):
        ends = list(period_ends(term[-1], strategy["day_of_week"], reference))
        ends = ends if term[0] == "*" else ends[: int(term[:-1])]
        if term[-1] == "d" or strategy["strict_retention_period_end"]:
            kept |= days & set(ends)
        else:
            kept |= {max((day for day in days if day <= end), default=None) for end in (reference, *ends)} - {None}
    return kept


def kept_rows(rows, strategies, reference):
    covered, kept = set(), {row for row in rows if row[0] is None}
    for strategy in strategies:
        regions = [values["region"] for values in strategy["partitions"]]
        own = {row for row in rows if row[0] and (not regions or row[1] in regions)}
        covered |= own
        places = [list(SCHEMA).index(name) for name in strategy["strict_retention_grain"]]
        for grain in {tuple(row[n] for n in places) for row in own}:
            alike = {row for row in own if tuple(row[n] for n in places) == grain}
            days = kept_days({row[0] for row in alike}, strategy, reference)
            kept |= {row for row in alike if row[0] in days}
    return [row for row in rows if row in kept or row not in covered]


def any_strategy(chance):
    units = chance.sample("dwmqy", chance.randint(1, 3))
    return {
        "retention_strategy": ", ".join(f"{chance.choice([1, 2, 3, 9, 20 if u == 'd' else '*'])}{u}" for u in units),
        "day_of_week": chance.randint(1, 7),
        "strict_retention_period_end": chance.random() < 0.3,
        "strict_retention_grain": chance.sample(["region", "shop"], chance.randint(0, 2)),
        "partitions": [{"region": region} for region in chance.sample("ns", chance.randint(0, 2))],
    }


def any_day(chance):
    return FIRST_DAY + timedelta(days=chance.randrange(520))


def test_the_calendar_agrees_with_the_plain_one():
    chance = random.Random(1)
    for _ in range(100 * ROUNDS):
        strategy, reference = any_strategy(chance), any_day(chance)
        days = sorted({any_day(chance) for _ in range(chance.choice([5, 60, 600]))})
        terms = parse_terms(strategy["retention_strategy"], strategy["day_of_week"])
        retention = Retention(terms, strategy["strict_retention_period_end"], reference)
        pairs = zip(days, [*days[1:], date.max], strict=True)
        kept = {day for day, following in pairs if (end := retention.stands_for(day)) and following > end}
        assert kept == kept_days(set(days), strategy, reference), (strategy, reference)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25 * ROUNDS))
def test_a_table_keeps_exactly_what_the_plain_calendar_keeps(home, seed):
    chance = random.Random(seed)
    rows = [(any_day(chance), chance.choice(["n", "s", None]), chance.choice([1, 2, None])) for _ in range(400)]
    rows += [(None, "n", 1), *rows[:20]]
    strategies, reference = [any_strategy(chance) for _ in range(chance.randint(1, 3))], any_day(chance)
    home.put("out", rows, SCHEMA, partition_by=["region"])
    housekeeping(home, strategies, str(reference), move=True)
    home.run()
    assert home.rows(*SCHEMA) == in_order(kept_rows(rows, strategies, reference))
    archived = home.rows(*SCHEMA, table="archive") if home.version("archive") is not None else []
    assert in_order(home.rows(*SCHEMA) + archived) == in_order(rows)
    assert home.run().deleted == 0


def march(*days):
    return [(date(2024, 3, day), "n", 1) for day in days]


def test_a_preview_counts_and_changes_nothing(home):
    home.put("out", march(1, 1, 2, 3), SCHEMA)
    housekeeping(home, ["2d"], "2024-03-03 10:00:00", move=True)
    preview = home.guzzle.preview_job("job")
    assert (preview.inserted, preview.deleted, home.version(), home.version("archive")) == (2, 2, 0, None)
    assert [(day.day, *counts) for day, *counts in shown(preview, "Rows by date")] == [(3, 1, 0), (2, 1, 0), (1, 0, 2)]


def test_the_last_rows_of_a_month_survive_until_it_ends(home):
    home.put("out", march(28, 29), SCHEMA)
    housekeeping(home, ["1d, *m"], "${business_date}")
    for today in ("2024-03-30", "2024-03-31", "2024-04-01"):
        home.run(business_date=today)
    assert home.rows(*SCHEMA) == march(29)


def test_a_far_future_date_is_not_the_latest(home):
    home.put("out", [*march(1, 2, 3), (date.max, "n", 1)], SCHEMA)
    housekeeping(home, ["2d"], "max_value")
    assert home.run().deleted == 1


def test_timestamps_fall_on_the_environments_dates(home):
    home.conf("instance/environments/asia", {"timezone": "Asia/Singapore"})
    moments = [(datetime(2024, 3, 1, hour, tzinfo=UTC),) for hour in (15, 17)]
    home.put("out", moments, {"day": pa.timestamp("us", "UTC")})
    housekeeping(home, ["1d"], "2024-03-02")
    home.run()
    assert home.rows() == [(datetime(2024, 3, 1, 17),)]


def test_mistakes_remove_nothing(home):
    home.put("out", march(1, 2), SCHEMA)
    housekeeping(home, ["10 days"], "current_time")
    home.fails("'10 days' is not a retention period")
    housekeeping(home, [{"retention_strategy": "1d", "partitions": [{"region": None}]}], "current_time")
    home.fails("An entry has no value")
    housekeeping(home, ["1d"], "current_time", housekeeping_column="shop")
    home.fails("of type int")
    housekeeping(home, ["1d"], "current_time", move=True, properties={"table": "out", "secondary_table": "shop.OUT"})
    home.fails("the table itself")


KILLED_AT = """
import os, sys
from guzzle_magic import Guzzle
from guzzle_magic.loading.ledger import Ledger
step, calls = getattr(Ledger, sys.argv[2]), []
def dying(*arguments, **options):
    calls.append(1)
    return os._exit(9) if len(calls) == int(sys.argv[3]) else step(*arguments, **options)
setattr(Ledger, sys.argv[2], dying)
Guzzle(sys.argv[1]).run_job("job", business_date="2024-03-03")
"""


@pytest.mark.slow
@pytest.mark.parametrize("step", [("confirm", "1"), ("record_intent", "2"), ("confirm", "2")])
def test_a_move_that_is_killed_loses_and_doubles_nothing(home, step):
    housekeeping(home, ["1d"], "${business_date}", move=True)
    home.put("out", march(1, 3), SCHEMA)
    home.run(business_date="2024-03-03")
    home.put("out", march(1, 1, 2, 3, 4), SCHEMA)  # With late twins of an archived row.
    assert subprocess.run([sys.executable, "-c", KILLED_AT, home.root, *step]).returncode == 9
    assert home.rows(*SCHEMA, table="archive") == march(1, 1, 1, 2)
    home.run(business_date="2024-03-04")
    assert (home.rows(*SCHEMA), home.rows(*SCHEMA, table="archive")) == (march(4), march(1, 1, 1, 2, 3))


def test_a_partition_in_another_letter_case_removes_nothing(home):
    home.put("out", [(date(2020, 1, 1), "Audit", 1)], SCHEMA)
    housekeeping(home, ["3d", {"retention_strategy": "*d", "partitions": [{"region": "audit"}]}], "current_time")
    home.fails("some have 'Audit'")
