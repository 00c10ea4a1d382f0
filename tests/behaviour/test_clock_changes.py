"""The two days a year on which the clocks change. In Paris in 2024, 02:00 to 03:00 was skipped on 31 March and
occurred twice on 27 October."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from support.batches import contexts, group
from support.home import framework
from support.sources import copy_job

ITS_HOUR = "at >= '${business_date}' AND at < TIMESTAMP '${business_date}' + INTERVAL 1 HOUR"


@pytest.fixture
def paris(home):
    home.conf("instance/environments/dev", {"timezone": "Europe/Paris"})
    return home


@pytest.mark.parametrize(
    ("day", "first", "hours"),
    [("2024-03-31", datetime(2024, 3, 31, 0, 30), 2), ("2024-10-27", datetime(2024, 10, 26, 23, 30), 4)],
    ids=["spring", "autumn"],
)
def test_hourly_batches_load_each_hour_once(paris, day, first, hours):
    times = [first + timedelta(hours=n) for n in range(-1, hours + 1)]
    paris.put("src", [{"at": time.replace(tzinfo=UTC)} for time in times])
    paris.processing("append", sql=f"SELECT * FROM src WHERE {ITS_HOUR}")
    group(paris, "g", ["job"])
    contexts(paris, {"context": {"system": "a"}, "period": "1h", "stages": [{"name": "S", "job_groups": "g"}]})
    paris.guzzle.init_batch(start_date=f"{day} 01:00", end_date=f"{day} 03:00")
    paris.guzzle.run_stage()
    assert paris.rows() == [(time,) for time in times[1:-1]]


@pytest.mark.parametrize("held_as", ["timestamp_ntz", "text"])
@pytest.mark.parametrize(
    ("day", "times"),
    [("2024-03-31", ["01:50", "02:30", "03:10"]), ("2024-10-27", ["02:40", "02:10", "02:50", "03:00"])],
    ids=["spring", "autumn"],
)
def test_a_watermark_on_local_times_loads_each_row_once(paris, held_as, day, times):
    texts = [f"{day} {time}:00" for time in times]
    rows = list(enumerate(texts if held_as == "text" else map(datetime.fromisoformat, texts)))
    schema = {"id": pa.int64(), "at": pa.string() if held_as == "text" else pa.timestamp("us")}
    column = {"name": "at", "data_type": "timestamp"}
    copy_job(paris, "lake", {"table": "src"}, source_keys={"incremental_load": {"watermarking_columns": [column]}})
    for count in range(1, len(rows) + 1):
        paris.put("src", rows[:count], schema)
        assert paris.run().inserted == 1
    assert paris.run().inserted == 0
    assert paris.rows("id") == [(number,) for number in range(len(rows))]


def test_history_goes_on_through_the_repeated_hour(paris):
    columns = framework(since="w_eff_start_date_ts", until="w_eff_end_date_ts")
    paris.processing("effective_date_merge", primary_key_columns="id", additional_columns=columns)
    for price, time in enumerate(["02:40:00", "02:10:00+01:00"]):
        paris.put("src", [{"id": 1, "price": price}])
        paris.run(business_date=f"2024-10-27 {time}")
    assert paris.rows("price", "since") == [(0, datetime(2024, 10, 27, 0, 40)), (1, datetime(2024, 10, 27, 1, 10))]
