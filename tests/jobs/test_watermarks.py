from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from guzzle_magic.loading.ledger import Ledger
from support.sources import command

NUMBERS = {"id": pa.int64(), "n": pa.int64()}


def job(home, columns="n", *, target=None, properties=None, **options):
    source = {"endpoint": "lake", "properties": {"table": "src", **(properties or {})}}
    source["incremental_load"] = {"watermarking_columns": columns, **options}
    target = {"endpoint": "lake", "properties": {"table": "out"}, **(target or {})}
    home.job("job", {"job": "ingestion", "source": source, "target": target})


def load(home, rows, schema=NUMBERS, **parameters):
    home.put("src", rows, schema)
    return home.run(**parameters)


def watermarks(home):
    return {mark["column"]: mark["value"] for mark in command(home, "state show job").watermarks}


def test_zero_is_a_stored_value_and_an_empty_read_keeps_it(home):
    job(home)
    load(home, [(1, -1), (2, 0)])
    assert load(home, []).inserted == 0
    assert watermarks(home) == {"n": "0"}
    assert load(home, [(1, -1), (2, 0), (3, 1)]).inserted == 1


def test_a_late_row_with_the_stored_value_loads_once(home):
    job(home)
    load(home, [(1, 5)])
    late = [(1, 5), (2, 5), (2, 5)]
    assert [load(home, late).rows_read, home.run().rows_read, load(home, [*late, (2, 5)]).rows_read] == [2, 0, 1]
    assert home.rows() == [*late, (2, 5)]


def test_rows_without_a_value_load_once_and_are_reported(home):
    job(home)
    assert "1 row of the source had no watermark value" in load(home, [(1, None)]).message
    load(home, [(1, None), (2, 7)])
    assert "2 rows" in load(home, [(1, None), (2, 7), (3, None)]).message
    assert home.rows() == [(1, None), (2, 7), (3, None)]


def test_one_of_two_columns_advancing_is_enough(home):
    job(home, ["id", "n"])
    load(home, [(1, 9), (5, 2)])
    load(home, [(1, 9), (5, 2), (6, 1), (2, 10)])
    assert home.run().inserted == 0
    assert home.rows() == [(1, 9), (2, 10), (5, 2), (6, 1)]
    assert watermarks(home) == {"id": "6", "n": "10"}


def test_a_zoned_column_across_the_hour_that_happens_twice(home):
    home.conf("instance/environments/dev", {"timezone": "Europe/Paris"})
    job(home, "at")
    schema = {"id": pa.int64(), "at": pa.timestamp("us", "UTC")}
    # 02:30 summer time, then 02:10 and 02:40 winter time.
    times = [(0, 30), (1, 10), (1, 40)]
    rows = [(n, datetime(2024, 10, 27, *time, 0, 123456, UTC)) for n, time in enumerate(times)]
    assert [load(home, rows[:count], schema).inserted for count in (1, 2, 3, 3)] == [1, 1, 1, 0]


@pytest.mark.parametrize("target", [{}, {"operation": "merge", "primary_key_columns": "id"}], ids=["append", "merge"])
def test_a_crash_between_the_commit_and_the_audit(home, monkeypatch, target):
    job(home, target=target)
    load(home, [(1, 1)])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ledger, "confirm", lambda *_: 1 / 0)
        load(home, [(1, 1), (2, 2)])
    assert load(home, [(1, 1), (2, 2), (3, 3)]).rows_read == 1
    assert home.rows() == [(1, 1), (2, 2), (3, 3)]


def test_a_restored_table_takes_its_watermark_back(home):
    job(home)
    load(home, [(1, 1)])
    load(home, [(1, 1), (2, 2)])
    DeltaTable(home.path()).restore(0)
    home.run()
    assert home.rows() == [(1, 1), (2, 2)]


def test_lookback_finds_a_row_that_committed_late(home):
    job(home, lookback="3")
    home.put("src", [(1, 10)], NUMBERS)
    home.fails("needs a merge")
    job(home, lookback="3", target={"operation": "merge", "primary_key_columns": "id"})
    home.run()
    load(home, [(1, 10), (2, 7), (3, 6)])
    assert home.rows() == [(1, 10), (2, 7)]


def test_a_start_value_an_own_filter_and_an_excluded_cursor(home):
    job(home, [{"name": "n", "value": 1}], filter="n > @1 + 0", properties={"exclude_columns": "n"})
    load(home, [(1, 1), (2, 2)])
    load(home, [(1, 1), (2, 2), (3, 2), (4, 3)])
    assert home.rows() == [(2,), (4,)]


def test_each_key_has_its_own_watermark(home):
    job(home, watermarking_key_columns="shop", properties={"filter": "id = ${shop}"})
    load(home, [(1, 9), (2, 3)], shop="1")
    assert [home.run(shop=shop).inserted for shop in "221"] == [1, 0, 0]


def test_a_table_with_rows_and_no_state_is_refused_until_told(home):
    job(home)
    home.put("out", [(1, 1)], NUMBERS)
    home.put("src", [(1, 1), (2, 2)], NUMBERS)
    home.fails("state set job", "state mark-loaded job", "state reset job", "state show job")
    with pytest.raises(GuzzleError, match="not a valid bigint"):
        command(home, "state set job n=soon")
    command(home, "state set job n=1")
    assert home.run().inserted == 1

    home.put("src", [(1, 1), (2, 2), (3, 3)], NUMBERS)
    command(home, "state mark-loaded job")
    assert home.run().inserted == 0

    with pytest.raises(GuzzleError, match="--yes"):
        command(home, "state reset job")
    command(home, "state reset job --yes")
    assert home.run().inserted == 3
    assert home.run(yes=True, **{"guzzle.ingestion.load_type": "F"}).inserted == 3


def test_a_column_that_the_job_gains_needs_a_value(home):
    job(home)
    load(home, [(1, 1), (2, 2)])
    job(home, ["n", "id"])
    home.fails("no watermark")
    with pytest.raises(GuzzleError, match="Add id=VALUE"):
        command(home, "state set job n=2")
    command(home, "state set job id=2")
    assert load(home, [(1, 1), (2, 2), (3, 0)]).inserted == 1


def test_a_job_that_gains_a_key_column_does_not_start_from_nothing(home):
    job(home)
    load(home, [(1, 1)])
    job(home, watermarking_key_columns="shop")
    home.fails("no watermark", shop="1")


def test_a_date_in_the_far_future_does_not_become_the_watermark(home):
    job(home, "at")
    schema, rows = {"at": pa.timestamp("us", "UTC")}, [(datetime(2024, 3, 1, tzinfo=UTC),)]
    load(home, rows, schema)
    home.put("src", [*rows, (datetime(2204, 3, 2, tzinfo=UTC),)], schema)
    home.fails("2204-03-02", "keep out all new rows")
    assert load(home, [*rows, (datetime(2024, 3, 2, tzinfo=UTC),)], schema).inserted == 1


@pytest.mark.parametrize(
    "properties",
    [
        {"table": "${region}"},
        {"table": None, "query": "SELECT o.* FROM one JOIN ${region} o"},
        {"table": None, "query": "SELECT id, n FROM regions WHERE region = '${region}'"},
    ],
)
def test_one_sources_watermark_does_not_keep_out_the_rows_of_another(home, properties):
    job(home, properties=properties)
    regions = {"east": [(1, 8), (2, 9)], "west": [(1, 3), (2, 10)]}
    for name, rows in {**regions, "one": [(0, 0)]}.items():
        home.put(name, rows, NUMBERS)
    home.put("regions", [(*row, name) for name in regions for row in regions[name]], NUMBERS | {"region": pa.string()})
    home.run(region="east")
    home.fails("another source table or condition", "watermarking_key_columns", region="west")
    command(home, "state set job n=0 region=west")
    home.run(region="west")
    assert home.rows() == [(1, 3), (1, 8), (2, 9), (2, 10)]


def test_nor_when_the_job_comes_back_to_the_first(home):
    job(home, properties={"table": "${region}"})
    for name, rows in {"east": [(1, 8)], "west": [(2, 20)]}.items():
        home.put(name, rows, NUMBERS)
        home.run(region=name)
    home.put("east", [(1, 8), (3, 15)], NUMBERS)
    home.fails("another source table or condition", region="east")


def test_a_date_or_a_runs_stamp_in_the_query_makes_no_row_new(home):
    stamps = "${job_instance_id} AS run, now() AS loaded, date_add('${business_date}', int(id)) AS due"
    query = f"SELECT *, {stamps} FROM src WHERE DATE '2000-01-01' < '${{business_date}}'"
    job(home, properties={"table": None, "query": query})
    load(home, [(1, 1), (2, 2)], business_date="2024-03-01")
    run = load(home, [(1, 1), (2, 2), (3, 3)], business_date="2024-03-02 06:30:00")
    assert (run.inserted, run.message) == (1, "")


@pytest.mark.parametrize("properties", [{"table": "day_${day}"}, {"filter": "id = ${day}"}])
def test_a_date_that_picks_the_table_or_the_day_does_make_another_source(home, properties):
    job(home, properties=properties)
    days = {20240302: [(20240302, 5)], 20240301: [(20240301, 1)]}
    for name, rows in {"src": [*days[20240301], *days[20240302]], **{f"day_{d}": days[d] for d in days}}.items():
        home.put(name, rows, NUMBERS)
    home.run(day=20240302)
    home.fails("another source table or condition", day=20240301)


@pytest.mark.parametrize("later", [[(3, 10)], [(1, 8), (2, 9), (3, 10)], [(1, 8), (3, 10)]])
def test_a_watermark_goes_on_in_a_table_that_continues_the_first(home, later):
    job(home, properties={"table": "${part}"})
    for name, rows in {"first": [(1, 8), (2, 9)], "second": later}.items():
        home.put(name, rows, NUMBERS)
        home.run(part=name)
    assert home.rows() == [(1, 8), (2, 9), (3, 10)]


def test_ids_that_started_again_are_pointed_out(home):
    job(home)
    load(home, [(1, 9)])
    assert "no longer has a row at the watermark" in load(home, [(2, 1)]).message


def test_adding_a_lookback_raises_no_alarm(home):
    merge = {"operation": "merge", "primary_key_columns": "id"}
    job(home, target=merge)
    load(home, [(1, 5)])
    job(home, target=merge, lookback="3")
    assert [home.run().message, load(home, [(1, 5), (2, 4)]).message] == ["", ""]
    assert home.rows() == [(1, 5), (2, 4)]


def at(time, day="2024-10-27"):
    return datetime.fromisoformat(f"{day} {time}")


@pytest.fixture
def local_times(home):
    home.conf("instance/environments/dev", {"timezone": "Europe/Paris"})
    return {"id": pa.int64(), "at": pa.timestamp("us")}


def test_a_lookback_counts_time_that_passed_though_the_clocks_skipped_an_hour(home, local_times):
    job(home, "at", target={"operation": "merge", "primary_key_columns": "id"}, lookback="30m")
    first, late = (1, at("03:10", "2024-03-31")), (2, at("01:50", "2024-03-31"))
    load(home, [first], local_times)
    assert load(home, [first, late], local_times).inserted == 1


def test_rows_below_a_value_that_was_set_in_the_repeated_hour_stay_out(home, local_times):
    job(home, "at")
    rows = [(1, at("02:05")), (2, at("02:20")), (3, at("02:50")), (4, at("02:30"))]
    load(home, rows[:2], local_times)
    command(home, "state set job 'at=2024-10-27 02:20:00'")
    assert [load(home, rows[:count], local_times).inserted for count in (3, 4, 4)] == [1, 1, 0]


def test_a_busy_repeated_hour_of_instants_is_not_too_much_to_remember(home, local_times, monkeypatch):
    monkeypatch.setattr("guzzle_magic.jobs.ingestion.watermarks.MOST_FINGERPRINTS", 2)
    job(home, "at")
    schema = {"id": pa.int64(), "at": pa.timestamp("us", "UTC")}
    rows = [(n, datetime(2024, 10, 27, 0, n, tzinfo=UTC)) for n in range(5)]
    assert [load(home, rows[:count], schema).inserted for count in (4, 5, 5)] == [4, 1, 0]
