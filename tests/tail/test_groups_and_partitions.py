"""Batch.Group, Transient.Balancer, and copies partition by partition."""

import os
import shutil
import time
from datetime import date

import pytest

from guzzle_magic.tail.loader import Loader
from support.google_cloud import PARTITION, Refused
from support.tailing import lines

pytestmark = pytest.mark.slow
PER_GROUP = {"Table": "shop.part_$GroupID"}
BY_DAY = {"timePartitioning": {"type": "DAY"}}


def action(name, **request):
    return {"Action": name, "Request": request}


GATHER = action("copy", Source="shop.part_$GroupID", Dest="shop.out", Append=True)
DROP = action("drop", Table="shop.part_${GroupID}")


def arrive(home, number, seconds):
    os.utime(home.file(f"{number}.json", lines((number, "a"))), (seconds, seconds))


def grouped(*on_done, **group):
    return {"Window": {"DurationInSec": 10}, "Group": {"OnDone": on_done, **group}}


def test_on_done_runs_once_for_each_group_and_a_dropped_table_reloads_nothing(home, tail):
    count = action("insert", Dest="shop.log", SQL="SELECT $GroupID AS id, count(*) AS n FROM $DestTable")
    tail.rule(PER_GROUP, Batch=grouped(GATHER, count, DROP, DurationInSec=30))
    for number, seconds in enumerate([1001, 1015, 1025, 1031]):
        arrive(home, number, seconds)
    assert [tail().loaded, tail().loaded] == [4, 0]
    arrive(home, 4, 1002)
    tail()
    assert home.rows("id") == [(number,) for number in range(5)]
    assert home.rows(table="log") == [(1010, 3), (1040, 1), (1041, 1)]


def test_a_failed_on_done_holds_the_rule_up_and_goes_on_where_it_stopped(home, tail):
    tail.rule(PER_GROUP, Batch=grouped(GATHER, DROP, action("copy", Source="shop.later", Dest="shop.copy")))
    arrive(home, 1, 1001)
    tail.fails("its OnDone failed")
    arrive(home, 2, 1002)
    tail.fails("its OnDone failed")
    assert home.rows("id") == [(1,)]
    home.put("later", [{"id": 1}])
    tail()
    assert home.rows("id") == [(1,), (2,)]


def test_a_stream_keeps_a_group_open_while_a_file_waits(home, tail, monkeypatch):
    tail.rule(PER_GROUP, Batch=grouped(GATHER) | {"Window": {"DurationInSec": 10**9}})
    arrive(home, 1, 1001)
    arrive(home, 2, time.time())
    with monkeypatch.context() as patch:
        patch.setattr(Loader, "run_once", Loader.load_closed_windows)
        assert tail().loaded == 1
    assert home.version() is None
    tail()
    assert (home.rows("id"), home.version()) == ([(1,), (2,)], 0)


def test_a_group_without_a_loaded_file_has_no_actions(home, tail):
    home.file("a.json", "garbage")
    tail.rule(PER_GROUP, Batch=grouped(GATHER))
    assert "OnDone" not in str(tail.fails())
    arrive(home, 1, 1001)
    tail()
    assert home.rows("id") == [(1,)]


def test_a_lost_history_does_not_gather_a_group_again(home, tail):
    arrive(home, 1, 1001)
    tail.rule(PER_GROUP, Batch=grouped(GATHER))()
    shutil.rmtree(tail.ops)
    tail.fails("under another history")
    assert home.rows("id") == [(1,)]


def test_on_bigquery_a_group_ends_only_after_its_failed_batch_has_loaded(home, bq, cloud):
    def fail_second(job_id, configuration):
        if len(cloud.jobs) == 1:
            raise Refused(400, "accessDenied", "No.")

    dest = PER_GROUP | {"Schema": {"Template": "shop.out"}, "Transient": {"Dataset": "temp"}}
    bq.rule(dest, Batch=grouped(GATHER, DROP))
    arrive(home, 1, 1001)
    arrive(home, 2, 1015)
    cloud.before_job = fail_second
    bq.fails("No.")
    assert cloud.rows("shop.out") == []
    assert [bq().loaded, bq().status] == [2, "SUCCESS"]
    assert (cloud.rows("shop.out", "id"), list(cloud.tables)) == ([(1,), (2,)], ["shop.out"])


def balanced(bq, **balancer):
    transient = {"Dataset": "temp", "Balancer": {"ProjectIDs": ["one", "two"], **balancer}}
    return bq.rule({"Transient": transient, "UniqueColumns": ["id"]})


def projects(cloud):
    return [job["jobReference"]["projectId"] for job in cloud.jobs.values()]


def test_a_balancer_spreads_batches_over_its_projects(home, bq, cloud):
    for number in range(24):
        arrive(home, number, 1000 + number)
    balanced(bq)()
    assert set(projects(cloud)) == {"one", "two"}
    assert [load["destinationTable"]["projectId"] for load in cloud.done("load")] == projects(cloud)[::2]
    assert len(cloud.rows("shop.out")) == 24


def test_a_batch_falls_back_from_a_busy_project_and_stays_there_when_it_is_tried_again(home, bq, cloud):
    def lose_answer(job_id, configuration):
        if "query" in configuration:
            raise Refused(403, "accessDenied", "Lost.")

    arrive(home, 1, 1001)
    cloud.running_loads["one"], cloud.after_job = 2, lose_answer
    balanced(bq, Strategy="fallback", MaxLoadJobs=2).fails("Lost.")
    cloud.running_loads["one"], cloud.after_job = 1, lambda *job: None
    arrive(home, 2, 1002)
    bq()
    assert projects(cloud) == ["two", "two", "one", "one"]
    assert cloud.rows("shop.out", "id") == [(1,), (2,)]


def test_a_balancer_changes_nothing_on_delta(home, tail):
    arrive(home, 1, 1001)
    assert balanced(tail)().loaded == 1


SPELLED = {"Source": "shop.days${DollarSign}${PartitionID}", "Dest": "shop.all$$PartitionID"}
PICKED = {"PartitionSQL": "SELECT '2024030' || max(id) AS partition_id FROM ${Source.DatasetID}.$Source.TableID"}
COPIES = pytest.mark.parametrize(
    ("keys", "ids"), [({}, [1, 2, 9]), (SPELLED | {"Append": True}, [1, 2, 7, 8, 9]), (PICKED, [2, 7, 9])]
)
DAYS = {"days": [(1, 1), (2, 2)], "all": [(7, 1), (8, 2), (9, 3)]}


def copying(tail, keys):
    tail.home.file("a.json", lines((1, "a")))
    request = {"Source": "shop.days", "Dest": "shop.all", "MultiPartition": True} | keys
    return tail.rule(OnSuccess=[action("copy", **request)])


@COPIES
def test_a_copy_by_partition_on_delta(home, tail, keys, ids):
    for table, rows in DAYS.items():
        home.put(table, [{"id": id_, "day": date(2024, 3, day)} for id_, day in rows], partition_by=["day"])
    copying(tail, keys)()
    assert home.rows("id", table="all") == [(id_,) for id_ in ids]


@COPIES
def test_a_copy_by_partition_on_bigquery_that_fails_halfway(bq, cloud, keys, ids):
    def fail_once(job_id, configuration):
        if job_id.endswith("20240302_1"):
            raise Refused(400, "accessDenied", "No.")

    for table, rows in DAYS.items():
        cloud.create(f"shop.{table}", BY_DAY, id="INTEGER")
        cloud.tables[f"shop.{table}"]["rows"] = [{"id": id_, PARTITION: f"2024030{day}"} for id_, day in rows]
    cloud.before_job = fail_once
    copying(bq, keys).fails("No.")
    bq()
    assert cloud.rows("shop.all") == [(id_,) for id_ in ids]
