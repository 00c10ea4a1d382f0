"""The clock is the test's: each `tick` is one look at the schedules, at a time in UTC."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from guzzle_magic.commands.run_queue import work_on_next
from guzzle_magic.commands.schedules import fire_schedules
from guzzle_magic.repository.schedules import ScheduleStates
from support.batches import failure, grid
from support.server import Server, wait_until
from support.stores import SQL_STORES, keep_repository_on


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def tick(home, *times, works=True):
    for time in times:
        fire_schedules(home.root, at(time))
        while works and work_on_next(home.root):
            pass


def fired(home):
    return sorted(run["business_date"] for run in home.guzzle.command("runs", "limit=100").to_json())


@pytest.fixture
def shop(shop):
    shop.conf("instance/physical-endpoints/here", {"technology": "shell"})
    shop.job("quick", {"job": {"type": "external"}, "config": {"endpoint": "here", "properties": {"script": ":"}}})
    return shop


def test_it_fires_in_its_zone_with_its_parameters(shop):
    parameters = {"p": "${scheduled_time}", "business_date": "${date_add(scheduled_time, -1)[0..9]}"}
    nightly = {"cron": "30 2 * * 1", "timezone": "Asia/Singapore", "job_group": "G", "parameters": parameters}
    shop.conf("schedules/nightly", nightly)
    tick(shop, "2024-03-01 00:00", "2024-03-03 18:29:59", "2024-03-03 18:30:01", "2024-03-04 18:30:01")
    assert shop.rows() == [("2024-03-04 02:30:00", "2024-03-03 00:00:00")]
    assert {run["started_by"] for run in shop.guzzle.command("runs").to_json()} == {"schedule nightly"}
    (listed,) = shop.guzzle.command("schedules").to_json()
    assert listed["status"] == "SUCCESS" and listed["next"].endswith("02:30:00+08:00")


@pytest.mark.parametrize(
    ("day", "expected"), [("2024-03-31", "2024-03-31 01:00:00"), ("2024-10-27", "2024-10-27 00:30:00")]
)
def test_a_time_that_the_clocks_skip_or_repeat_fires_once(shop, day, expected):
    """Paris has no 02:30 on the first day, and two on the second."""
    shop.conf("schedules/s", {"cron": "30 2 * * *", "timezone": "Europe/Paris", "job": "quick"})
    tick(shop, *(str(datetime.fromisoformat(day) + timedelta(minutes=20 * step)) for step in range(10)))
    assert fired(shop) == [expected]


@pytest.mark.parametrize(("missed", "hours"), [("latest", [3, 4]), ("all", [1, 2, 3, 4]), ("skip", [4])])
def test_times_that_were_missed(shop, missed, hours):
    shop.conf("schedules/s", {"cron": "0 * * * *", "job": "quick", "missed": missed})
    tick(shop, "2024-03-01 00:30", *["2024-03-01 03:30"] * 4, "2024-03-01 04:00:59")
    assert fired(shop) == [f"2024-03-01 0{hour}:00:00" for hour in hours]


def test_it_does_not_overlap_itself(shop):
    shop.conf("schedules/s", {"cron": "0 * * * *", "job": "quick"})
    tick(shop, "2024-03-01 00:30", "2024-03-01 01:00", "2024-03-01 02:00", "2024-03-01 03:00", works=False)
    assert fired(shop) == ["2024-03-01 01:00:00"]
    tick(shop, "2024-03-01 03:01", "2024-03-01 03:02")
    assert fired(shop) == ["2024-03-01 01:00:00", "2024-03-01 03:00:00"]


def test_nothing_is_made_up_for_while_it_was_off_or_gone(shop):
    hourly = {"cron": "0 * * * *", "job": "quick", "missed": "all"}
    for hour, enabled in enumerate([True, False, False, True, None, True]):
        path = shop.conf("schedules/s", hourly | {"enabled": enabled})
        if enabled is None:
            path.unlink()
        tick(shop, f"2024-03-01 0{hour}:30", f"2024-03-01 0{hour}:31")
    assert fired(shop) == []


@pytest.mark.slow
def test_stages_get_their_batches(shop):
    parameters = {"system": "s", "business_date": "${date_add(scheduled_time, -1)}"}
    shop.conf("schedules/s", {"cron": "0 2 * * *", "stage": "STG,FND", "init_batch": True, "parameters": parameters})
    tick(shop, "2024-03-02 00:00", "2024-03-02 02:00", "2024-03-04 09:00")
    assert grid(shop) == [(day, "SUCCESS", "SUCCESS", "SUCCESS") for day in (1, 2, 3)]


def test_a_broken_one_is_explained_holds_up_no_other_and_fires_once_mended(shop):
    hourly = {"cron": "0 * * * *", "job": "quick"}
    for name in "ab":
        shop.conf(f"schedules/{name}", hourly)
    tick(shop, "2024-03-01 00:30")
    for change, told in [
        ({"cron": "0 25 * * *"}, "a.yml:1: cron: '0 25 * * *' is not a schedule: bad hour."),
        ({"job": "quik"}, "a.yml:2: job: There is no job 'quik'. Did you mean 'quick'?"),
        ({"job_group": "G"}, "Give one of"),
        ({"parameters": {"p": "${env:HOME}"}}, "Put secrets in the environment"),
        ({"parameters": {"password": "written"}}, "Put secrets in the environment"),
        ({"parameters": {"p": "${today}"}}, "Only scheduled_time"),
    ]:
        shop.conf("schedules/a", hourly | change)
        tick(shop, "2024-03-01 01:00")
        assert told in shop.guzzle.command("schedules").to_json()[0]["problem"]
        assert told in str(failure(shop.guzzle.command, "validate"))
    assert len(fired(shop)) == 1
    shop.conf("schedules/a", hourly)
    tick(shop, "2024-03-01 01:30")
    assert fired(shop) == ["2024-03-01 01:00:00"] * 2


@pytest.mark.parametrize("store", SQL_STORES)
def test_one_firing_with_several_clocks_and_with_a_crash_before_it_is_noted(shop, store, request, monkeypatch):
    keep_repository_on(store, shop, request).conf("schedules/s", {"cron": "0 * * * *", "job": "quick"})
    tick(shop, "2024-03-01 00:30")
    with monkeypatch.context() as patch:
        patch.setattr(ScheduleStates, "save", lambda *_: None)
        tick(shop, "2024-03-01 01:00")
    with ThreadPoolExecutor(4) as clocks:
        for time in ("2024-03-01 01:00:01", "2024-03-01 02:00"):
            list(clocks.map(lambda _, time=time: tick(shop, time), range(4)))
    assert fired(shop) == ["2024-03-01 01:00:00", "2024-03-01 02:00:00"]


@pytest.mark.slow
def test_two_real_servers_fire_each_time_once(shop):
    shop.conf("schedules/s", {"cron": "* * * * * *", "job": "quick", "missed": "all"})
    with Server(shop.root, "--workers=1"), Server(shop.root, "--workers=1"):
        wait_until(lambda: len(fired(shop)) >= 5, pause=0.5)
    times = list(map(at, fired(shop)))
    assert times == [times[0] + timedelta(seconds=step) for step in range(len(times))]
