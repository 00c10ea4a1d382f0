import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from guzzle_magic.config.business_dates import date_after, date_at, date_text, exact_text, in_zone
from guzzle_magic.orchestration.schedules.schedule_file import Schedule
from support.batches import contexts, failure, group

CHANGES = {
    "Europe/Paris": ["2024-03-31 01:00", "2024-10-27 01:00"],
    "America/St_Johns": ["2024-03-10 05:30", "2024-11-03 04:30"],
    "America/Santiago": ["2024-04-07 03:00", "2024-09-08 04:00"],
    "Australia/Lord_Howe": ["2024-04-06 15:00", "2024-10-05 15:30"],
    "Pacific/Chatham": ["2024-04-06 14:00"],
    "Antarctica/Troll": ["2024-10-27 01:00"],
}


@pytest.mark.parametrize(("name", "change"), [(name, change) for name in CHANGES for change in CHANGES[name]])
def test_dates_keep_the_order_and_distance_of_their_instants(name, change):
    zone, middle = ZoneInfo(name), datetime.fromisoformat(change).replace(tzinfo=UTC)
    seconds = sorted({-1, 0, 1, 1799, 1800, 3599, 3600, 7199, *random.Random(1).sample(range(-9000, 9000), 100)})
    instants = [middle + timedelta(seconds=second) for second in seconds]
    dates = [date_at(instant, zone) for instant in instants]
    assert dates == sorted(set(dates))
    for instant, date in zip(instants, dates, strict=True):
        written = datetime.fromisoformat(date_text(date))
        assert (written if written.tzinfo else written.replace(tzinfo=zone)).astimezone(UTC) == instant
        assert in_zone(datetime.fromisoformat(exact_text(date, zone)), zone) == date
        assert date_after(date, timedelta(minutes=45), zone) == date_at(instant + timedelta(minutes=45), zone)


def in_paris(home, period, **stage):
    home.conf("instance/environments/dev", {"timezone": "Europe/Paris"})
    group(home, "g", ["a"])
    stages = [{"name": "S", "job_groups": "g"}, {"name": "T", "job_groups": "g", **stage}]
    contexts(home, {"context": {"system": "a"}, "period": period, "stages": stages})
    return home.guzzle


def times(script):
    return [context.parameters.get("business_date")[11:] for context in script.contexts]


def test_batches_that_are_made_one_by_one_run_through_both_passes_in_order(home, script):
    gate = "SELECT 1 FROM batch_control WHERE business_date = '${business_date}' AND s_status = 'SUCCESS'"
    guzzle = in_paris(home, "30m", validate_sql=gate)
    guzzle.init_batch(business_date="2024-10-27 01:30")
    for _ in range(5):
        guzzle.init_batch(increments=1)
    guzzle.run_stage()
    passes = ["02:00:00+02:00", "02:30:00+02:00", "02:00:00+01:00", "02:30:00+01:00"]
    assert times(script) == ["01:30:00", *passes, "03:00:00"] * 2


def test_commands_take_the_date_that_they_show(home, script):
    guzzle, second = in_paris(home, "1h"), "2024-10-27 02:00:00+01:00"
    made = guzzle.init_batch(start_date="2024-10-27 02:00", end_date=second).to_json()["batches"]
    assert [batch["business_date"] for batch in made] == ["2024-10-27 02:00:00", second]
    guzzle.run_stage("S", business_date=second)
    assert times(script) == ["02:00:00+01:00"]
    (run,) = guzzle.command("runs", "name=a", f"business_date={second}").to_json()
    assert run["business_date"] == second
    assert "does not have at that time" in str(failure(guzzle.run_job, "a", business_date="2024-10-27 02:00:00+05:00"))


def test_daily_batches_keep_their_time_of_day(home, script):
    guzzle = in_paris(home, "1d")
    guzzle.init_batch(start_date="2024-10-26 02:30", increments=3)
    guzzle.run_stage("S")
    assert times(script) == ["02:30:00"] * 3


def test_an_hourly_schedule_tells_the_passes_apart():
    schedule = Schedule(cron="0 * * * *", timezone="Europe/Paris", job="a", parameters={"at": "${scheduled_time}"})
    found = [schedule.parameters_at(datetime(2024, 10, 27, hour, tzinfo=UTC))["at"][11:] for hour in range(3)]
    assert found == ["02:00:00+02:00", "02:00:00+01:00", "03:00:00"]
