"""Google's clients against a stand-in that keeps to BigQuery's documented guarantees and limits."""

import base64
import json
import os
import re
import shutil
import time

import pytest

from support.google_cloud import PARTITION, Refused
from support.loopback import serving
from support.tailing import lines

pytestmark = pytest.mark.slow
STAGED = {"Transient": {"Dataset": "temp"}}
either_way = pytest.mark.parametrize("way", [{}, STAGED], ids=["straight", "staged"])


def in_place(bq, dest=None, **keys):
    bq.source = "gs://landing/in"
    return bq.rule(dest, When={"Prefix": "/in/"}, **keys)


def failing(*reasons, kind=None):
    left = list(reasons)

    def hook(job_id, configuration):
        if left and (kind is None or kind in configuration):
            raise Refused(400, left.pop(0), "It went wrong.")

    return hook


@either_way
def test_local_files_are_copied_loaded_and_kept(home, bq, cloud, way):
    home.file("a.json", lines((1, "a")))
    home.file("b*.csv", "id,name\n2,b\n")
    bq.rule(way | {"SkipLeadingRows": 1}, OnSuccess=[{"Action": "delete"}])
    report = bq()
    home.file("b*.csv", "id,name\n2,b\n3,c\n")
    assert (report.uploaded, report.rows, bq().rows, bq().loaded) == (2, 2, 1, 0)
    assert cloud.rows("shop.out") == [(1, "a"), (2, "b"), (3, "c")]
    assert (bq.names(), cloud.objects, list(cloud.tables)) == (["a.json", "b*.csv"], {}, ["shop.out"])
    assert all("skipLeadingRows" not in load for load in cloud.done("load") if load["sourceFormat"] != "CSV")


def test_objects_load_in_place_and_only_the_version_that_was_loaded_is_deleted(bq, cloud):
    cloud.put("gs://landing/in/a.json", lines((1, "a")))
    cloud.put("gs://landing/in/b.json", lines((2, "b")))

    def overwrite(url, number):
        return lambda *job: cloud.put(url, lines((number, "new")))

    cloud.before_job = overwrite("gs://landing/in/a.json", 3)
    cloud.after_job = lambda *job: (time.sleep(0.01), overwrite("gs://landing/in/b.json", 4)())
    assert in_place(bq, OnSuccess=[{"Action": "delete"}])().uploaded == 0
    assert list(cloud.objects) == ["gs://landing/in/b.json"]
    cloud.before_job = cloud.after_job = lambda *job: None
    bq()
    assert (cloud.rows("shop.out", "id"), cloud.objects) == ([(2,), (3,), (4,)], {})


def test_the_default_rule_keeps_the_source_and_a_source_outside_the_prefix_is_copied(bq, cloud):
    cloud.put("gs://landing/in/a.json", lines((1, "a")))
    bq.source = "gs://landing/in"
    assert bq("-d", "shop.new", "-a").uploaded == 0
    cloud.put("gs://landing/rule.yaml", "When: {Prefix: /x/}\nDest: {Table: shop.out}\nOnSuccess: [{Action: delete}]")
    bq.rule_file = "gs://landing/rule.yaml"
    assert bq().uploaded == 1
    assert cloud.rows("shop.new") == cloud.rows("shop.out") == [(1, "a")]
    assert sorted(cloud.objects) == ["gs://landing/in/a.json", "gs://landing/rule.yaml"]


@either_way
def test_a_job_whose_answer_is_lost_is_found_again_by_its_id(home, bq, cloud, way):
    home.file("a.json", lines((1, "a")))
    cloud.after_job = failing("accessDenied", kind="copy" if way else "load")
    bq.rule(way).fails("It went wrong")
    home.file("b.json", lines((2, "b")))
    assert bq().loaded == 2
    assert cloud.conflicts and cloud.rows("shop.out", "id") == [(1,), (2,)]


@either_way
def test_a_lost_history_is_refused_and_once_admitted_repeats_no_batch_unless_the_table_is_new(home, bq, cloud, way):
    home.file("a.json", lines((1, "a")))
    bq.rule(way)()
    shutil.rmtree(bq.ops)
    (label,) = re.findall(r"--set_label (\w+):admitted my-project:shop.out", str(bq.fails("another history")))
    cloud.tables["shop.out"]["resource"]["labels"][label] = "admitted"
    assert (bq().loaded, cloud.rows("shop.out")) == (0, [(1, "a")])
    cloud.create("shop.out", id="INTEGER", name="STRING")
    assert "shop.out was dropped or made anew" in str(bq())
    shutil.rmtree(bq.ops)
    assert (bq().loaded, cloud.rows("shop.out")) == (1, [(1, "a")])


def test_a_table_that_a_load_made_is_not_loaded_under_another_history(home, bq, cloud):
    home.file("a.json", lines((1, "a")))
    bq("-d", "shop.made", "-a")
    home.file("b.json", lines((2, "b")))
    bq.fails("another history", flags=["-d", "shop.made", "-a", "-H", home.root / "other"])
    assert cloud.rows("shop.made") == [(1, "a")]


@either_way
def test_bad_files_are_quarantined_missing_ones_dropped_and_the_rest_land_once(bq, cloud, way):
    contents = {"good": lines((1, "a")), "gone": lines((2, "b")), "odd": lines(colour=1)}
    contents |= {f"cut{number}": lines((3, "c")) + '{"id"' for number in range(3)}
    for name, content in contents.items():
        cloud.put(f"gs://landing/in/{name}.json", content)
    cloud.before_job = lambda *job: cloud.objects.pop("gs://landing/in/gone.json", None)
    report = in_place(bq, way, CorruptedFileURL="gs://landing/bad")()
    assert (cloud.rows("shop.out"), report.quarantined, report.status) == ([(1, "a")], 4, "WARNING")
    assert sorted(url for url in cloud.objects if "/bad/" in url) == [
        f"gs://landing/bad/in/cut{n}.json" for n in range(3)
    ]
    assert bq.names("invalid_schema") == ["in/odd.json"]


def test_max_reload_bounds_one_run(home, bq, cloud):
    for number in range(5):
        home.file(f"{number}.json", f"garbage {number}" if number else lines((1, "a")))
    bq.rule(MaxReload=1).fails("too many errors")
    assert cloud.rows("shop.out") == []
    assert bq().quarantined == 4 and cloud.rows("shop.out") == [(1, "a")]


def test_rate_limits_are_waited_out_under_new_ids_but_a_quota_fails(home, bq, cloud):
    home.file("a.json", lines((1, "a")))
    cloud.before_job = failing("rateLimitExceeded", "backendError", "internalError", "quotaExceeded")
    bq.fails("longer Batch.Window")
    assert ([job_id[-1] for job_id in cloud.jobs], cloud.rows("shop.out")) == (list("1234"), [])
    bq()
    assert cloud.rows("shop.out") == [(1, "a")]


def test_more_than_ten_thousand_files_arrive_in_one_change(bq, cloud):
    for number in range(10_003):
        cloud.put(f"gs://landing/in/{number:05}.json", "garbage" if number == 10_001 else lines((number, "a")))
    seen = []
    cloud.before_job = lambda *job: seen.append(len(cloud.tables["shop.out"]["rows"]))
    in_place(bq, Batch={"Window": {"DurationInSec": 10**9}})()
    assert cloud.rows("shop.out", "id") == [(number,) for number in range(10_003) if number != 10_001]
    assert [len(load["sourceUris"]) for load in cloud.done("load")] == [10_000, 2] and set(seen) == {0}
    assert list(cloud.tables) == ["shop.out"]


@either_way
def test_override_replaces_only_its_partition_and_a_failure_replaces_nothing(home, bq, cloud, way):
    cloud.create("shop.model", {"timePartitioning": {"type": "DAY"}}, id="INTEGER", name="STRING")
    dest = {"Table": "shop.days", "Partition": "$Date", "Override": True, "Schema": {"Template": "shop.model"}}
    bq.rule(way | dest | {"Expiry": "3hours"})
    for number, (day, content) in enumerate(
        [(0, lines((1, "a"))), (1, lines((2, "b"))), (1, lines((3, "c"))), (1, "x")]
    ):
        os.utime(home.file(f"{number}.json", content), (day * 86_400 + number,) * 2)
    bq()
    assert cloud.rows("shop.days", "id", PARTITION) == [(1, "19700101"), (3, "19700102")]
    assert int(cloud.tables["shop.days"]["resource"]["expirationTime"]) / 1000 - time.time() == pytest.approx(
        10_800, abs=600
    )


def test_a_split_that_fails_halfway_is_finished_and_keeps_a_real_row_and_its_rejects(home, bq, cloud):
    cloud.create("shop.model", id="INTEGER", name="STRING", size="INTEGER", label="STRING")
    cloud.create("shop.labels", id="INTEGER", label="STRING")
    cloud.tables["shop.labels"]["rows"] = [{"id": 1, "label": "one"}]
    home.file("a.json", lines(id=1, name="a", size=9) + lines(id=1, name="z", size=1) + lines((2, "b"), (3, "c")))
    routes = [{"When": "t.id = 1", "Then": "shop.one"}, {"When": "t.id = 2", "Then": "shop.two"}]
    bq.rule(
        STAGED
        | {"UniqueColumns": ["id"], "Transform": {"label": "UPPER(s.label)"}}
        | {"SideInputs": [{"From": "SELECT * FROM shop.labels", "Alias": "s", "On": "s.id = t.id"}]}
        | {"Schema": {"Template": "shop.model", "Split": {"Mapping": routes}}}
    )
    fail = failing("accessDenied")
    cloud.before_job = lambda job_id, job: ".two`" in job.get("query", {}).get("query", "") and fail(job_id, job)
    bq.fails("It went wrong")
    assert bq().rejected == 1
    assert cloud.rows("shop.one") in ([(1, "a", 9, "ONE")], [(1, "z", 1, "ONE")])
    assert cloud.rows("shop.two", "id") == [(2,)]
    assert [json.loads(record)["id"] for (record,) in cloud.rows("shop.out_rejects", "_raw_record")] == [3]


@either_way
def test_field_addition_widens_the_table_and_its_template(home, bq, cloud, way):
    cloud.create("shop.model", id="INTEGER", name="STRING")
    home.file("a.json", lines(id=1, colour="red"))
    bq.rule(way | {"AllowFieldAddition": True, "Schema": {"Template": "shop.model"}})()
    assert cloud.rows("shop.out") == [(1, None, "red")] and "colour" in cloud.columns("shop.model")


def test_actions_run_as_jobs_and_see_the_staging_table(home, bq, cloud, monkeypatch):
    home.file("a.json", lines((1, "a")))
    requests = {
        "query": {"SQL": "SELECT count(*) AS n FROM $TempTable", "Dest": "shop.total"},
        "copy": {"Source": "$DestTable", "Dest": "shop.copy"},
        "load": {"Dest": "shop.copy", "Append": True},
        "insert": {"SQL": "SELECT 7 AS n", "Dest": "shop.total"},
        "export": {"Source": "shop.total", "DestURL": "gs://landing/out/total.json"},
        "push": {"Topic": "loads", "Message": "into $DestTable", "Attributes": {"project": "$ProjectID"}},
        "drop": {"Table": "shop.total"},
        "move": {"DestURL": "gs://landing/archive"},
    }
    actions = [{"Action": name, "Request": request} for name, request in requests.items()]
    with serving(lambda request: (200, {})) as (url, published):
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", url.removeprefix("http://"))
        bq.rule(STAGED, When={"Prefix": "/x/"}, OnSuccess=actions)("-i", home.root / "ops")
    assert cloud.rows("shop.copy") == [(1, "a")] * 2 and "shop.total" not in cloud.tables
    assert sorted(cloud.objects) == ["gs://landing/archive/x/a.json", "gs://landing/out/total.json"]
    assert cloud.objects["gs://landing/out/total.json"][0] == b'{"n": 1}\n{"n": 7}\n'
    (message,) = published[0].body["messages"]
    assert published[0].path == "/v1/projects/my-project/topics/loads:publish"
    assert base64.b64decode(message["data"]) == b"into my-project.shop.out"
    assert len(bq.names(home.root / "ops/journal")) == 1


def test_what_is_missing_is_named(home, bq):
    home.file("a.json", lines((1, "a")))
    bq.fails("The table does not exist", "(-a)", flags=["-d", "shop.absent"])
    bq.fails("gs://nowhere", "bucket does not exist", flags=["-b", "nowhere"])
    assert bq().loaded == 1


def test_objects_reach_delta_too(home, tail, cloud):
    cloud.put("gs://landing/in/a.csv", "id\n1\n")
    tail.source = "gs://landing/in"
    assert [tail().loaded, tail().loaded, home.rows()] == [1, 0, [("1",)]]
