"""Clock changes and the ends of versions, where PostgreSQL does the comparing and the rounding."""

import pytest

from support.batches import contexts, group
from support.home import framework
from support.sources import copy_job

pytestmark = pytest.mark.parametrize("database", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True)


@pytest.mark.parametrize(("digits", "fraction"), [(6, ".999999"), (3, ".999"), (0, "")])
def test_a_version_ends_as_late_as_its_column_can_say(home, database, digits, fraction):
    database.execute(f"CREATE TABLE out (id bigint, v bigint, since timestamp({digits}), until timestamp({digits}))")
    dated = framework(since="w_eff_start_date_ts", until="w_eff_end_date_ts")
    home.processing("effective_date_merge", endpoint="db", primary_key_columns="id", additional_columns=dated)
    for day in (1, 2):
        home.put("src", [{"id": 1, "v": day}])
        home.run(business_date=f"2024-03-0{day}")
    assert database.rows("SELECT CAST(until AS text) FROM out WHERE v = 1") == [(f"2024-03-01 23:59:59{fraction}",)]


def test_hourly_batches_read_both_passes_of_the_repeated_hour(home, database):
    home.conf("instance/environments/dev", {"timezone": "Europe/Paris"})
    database.execute(
        "CREATE TABLE t AS SELECT n, timestamptz '2024-10-26 23:30Z' + n * interval '1 hour' AS at"
        " FROM generate_series(0, 3) n"
    )
    its_hour = "at >= '${business_date}' AND at < timestamptz '${business_date}' + interval '1 hour'"
    copy_job(home, "db", {"table": "t", "filter": its_hour})
    group(home, "g", ["job"])
    contexts(home, {"context": {"system": "a"}, "period": "1h", "stages": [{"name": "S", "job_groups": "g"}]})
    home.guzzle.init_batch(start_date="2024-10-27 01:00", increments=4)
    home.guzzle.run_stage()
    assert home.rows("n") == [(0,), (1,), (2,), (3,)]


def test_a_watermark_on_local_times_in_the_repeated_hour(home, database):
    home.conf("instance/environments/dev", {"timezone": "Europe/Paris"})
    database.execute("CREATE TABLE t (id int, at timestamp)")
    copy_job(home, "db", {"table": "t"}, source_keys={"incremental_load": "at"})
    for number, time in enumerate(["02:40", "02:10", "03:05"]):
        database.execute(f"INSERT INTO t VALUES ({number}, '2024-10-27 {time}')")
        assert home.run().inserted == 1
