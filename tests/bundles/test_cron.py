import random
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from croniter import CroniterBadDateError, croniter

from guzzle_magic.bundles import ValidationError, convert_cron_to_quartz
from guzzle_magic.bundles.quartz import Quartz
from guzzle_magic.bundles.schedule_text import in_words

START = datetime(2027, 1, 1, tzinfo=UTC)
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]


@pytest.mark.parametrize(
    ("cron", "quartz"),
    [
        ("*/15 * * * *", "0 */15 * * * ?"),
        ("0 9 * * 1", "0 0 9 ? * 2"),
        ("0 9 * * 1-5", "0 0 9 ? * 2,3,4,5,6"),
        ("0 9 * * 0", "0 0 9 ? * 1"),
        ("0 9 * * 7", "0 0 9 ? * 1"),
        ("0 9 15 * ?", "0 0 9 15 * ?"),
        ("0 9 * * 5-7", "0 0 9 ? * 1,6,7"),
        ("0 9 * * */2", "0 0 9 ? * 1,3,5,7"),
        ("0 9 * * mon-fri", "0 0 9 ? * MON-FRI"),
        ("0 9 * * MON-FRI/2", "0 0 9 ? * 2,4,6"),
        ("0 9 1 JAN-DEC/3 *", "0 0 9 1 1,4,7,10 ?"),
        ("*/60 */24 * * *", "0 0 0 * * ?"),
        ("@hourly", "0 0 * * * ?"),
        ("@daily", "0 0 0 * * ?"),
        ("@weekly", "0 0 0 ? * 1"),
        ("@monthly", "0 0 0 1 * ?"),
        ("@yearly", "0 0 0 1 1 ?"),
        ("0 0 29 2 *", "0 0 0 29 2 ?"),
        ("0 0 9 ? * 1", "0 0 9 ? * 1"),
        ("0 0 9 ? * 6#3 2030", "0 0 9 ? * 6#3 2030"),
    ],
)
def test_conversion(cron, quartz):
    assert convert_cron_to_quartz(cron) == quartz


@pytest.mark.parametrize(
    "text",
    [
        *("0 9 1 * 1", "a b c d e", "0 0 9 * * *", "0 0 9 ? * ?", "* * * *", "", "@reboot", "0 0 9 ? * 0"),
        *("60 * * * *", "0 24 * * *", "0 0 0 * *", "0 0 * 13 *", "0 0 * * 8", "*/90 * * * *", "0 */25 * * *"),
        *("*/0 * * * *", "1,,2 * * * *", "0 0 30 2 *", "0 0 31 4,6 *", "0 0 0 29 2 ? 2027", "0 0 9 ? * MON/2"),
    ],
)
def test_refusal(text):
    with pytest.raises(ValidationError, match="is not a schedule"):
        convert_cron_to_quartz(text)


def random_field(rng, first, last, names=()):
    def part():
        low, high = sorted(rng.sample(range(first, last + 1), 2))
        if names and high - first < len(names) and rng.random() < 0.3:
            low, high = names[low - first], names[high - first]
        return rng.choice([f"{low}", f"{high}", f"{low}-{high}", f"{low}-{high}/{rng.randint(2, 5)}"])

    return rng.choice(["*", f"*/{rng.randint(2, min(last, 12))}", part(), part(), f"{part()},{part()}"])


def test_random_schedules_fire_when_a_cron_library_says():
    rng = random.Random(7)
    for _ in range(250):
        day, weekday = rng.choice([(random_field(rng, 1, 31), "*"), ("*", random_field(rng, 0, 7, DAYS))])
        cron = (
            f"{random_field(rng, 0, 59)} {random_field(rng, 0, 23)} {day} {random_field(rng, 1, 12, MONTHS)} {weekday}"
        )
        start = START.replace(month=rng.randint(1, 12), day=rng.randint(1, 28), hour=23, minute=rng.randint(0, 59))
        library = croniter(cron, start)
        try:
            expected = [library.get_next(datetime) for _ in range(8)]
        except CroniterBadDateError:
            with pytest.raises(ValidationError, match="never occurs"):
                convert_cron_to_quartz(cron)
            continue
        schedule = Quartz(convert_cron_to_quartz(cron))
        assert list(islice(schedule.firings(start), 8)) == expected, cron
        assert in_words(schedule)


# 1 January 2027 is a Friday, 31 January a Sunday, 28 February a Sunday and 1 May a Saturday.
@pytest.mark.parametrize(
    ("quartz", "words", "days"),
    [
        ("0 */15 * * * ?", "Every 15 minutes", ["01-01", "01-01"]),
        ("0 0 */6 * * ?", "Every 6 hours", ["01-01", "01-01"]),
        ("0 30 2 * * ?", "Daily at 02:30", ["01-01", "01-02"]),
        ("0 0 9 ? * 2", "At 09:00 on Monday", ["01-04", "01-11"]),
        ("0 */10 8-17 ? * MON-FRI", "Every 10 minutes from 08:00 to 17:50 on Monday to Friday", ["01-01", "01-01"]),
        ("0 0 9 L * ?", "At 09:00 on the last day of the month", ["01-31", "02-28"]),
        ("0 0 9 LW * ?", "At 09:00 on the weekday nearest the last day of the month", ["01-29", "02-26"]),
        ("0 0 9 1W 5,6 ?", "At 09:00 on the weekday nearest day 1 of the month in May and June", ["05-03", "06-01"]),
        ("0 0 9 ? * 6#3", "At 09:00 on the third Friday of the month", ["01-15", "02-19"]),
        ("0 0 9 ? * 2L", "At 09:00 on the last Monday of the month", ["01-25", "02-22"]),
    ],
)
def test_words_and_next_runs(quartz, words, days):
    schedule = Quartz(quartz)
    assert in_words(schedule) == words
    assert [f"{run:%m-%d}" for run in islice(schedule.firings(START), 2)] == days


def test_a_time_that_the_clocks_skip_is_not_a_run():
    before = datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Paris"))
    assert next(Quartz("0 30 2 * * ?").firings(before)).day == 29
