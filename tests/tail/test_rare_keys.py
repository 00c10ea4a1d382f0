"""The keys that few rules use."""

import os

import pytest

from guzzle_magic import GuzzleError
from support.loopback import serving
from support.tailing import lines

pytestmark = pytest.mark.slow


def action(name, **request):
    return {"Action": name, "Request": request}


@pytest.mark.parametrize(
    ("batch", "loads"), [({}, 3), ({"MultiPath": True}, 1), ({"MultiPath": True, "UsePatternHash": True}, 2)]
)
def test_which_files_share_a_window(home, bq, cloud, batch, loads):
    for number, folder in enumerate(("de/1", "de/2", "fr/1")):
        os.utime(home.file(f"{folder}/a.json", lines((number, "a"))), (1000 + number * 100,) * 2)
    dest = {"Pattern": "/(de|fr)/", "TransientDataset": "temp", "UniqueColumns": ["id"]}
    report = bq.rule(dest, Batch=batch | {"Window": {"Duration": 1000 * 10**9}})()
    assert (report.loads, len(cloud.rows("shop.out"))) == (loads, 3)


def test_an_inner_side_input_and_a_transfer_by_dml(home, bq, cloud):
    cloud.create("shop.wanted", id="INTEGER")
    cloud.tables["shop.wanted"]["rows"] = [{"id": 2}]
    home.file("a.json", lines((1, "a"), (2, "b")))
    side = {"Table": "shop.wanted", "Alias": "w", "On": "w.id = t.id", "Inner": True}
    bq.rule({"Transient": {"Dataset": "temp", "CopyMethod": "DML"}, "SideInputs": [side]})()
    assert cloud.rows("shop.out") == [(2, "b")] and cloud.done("query")[0]["query"].startswith("INSERT")


def test_actions_on_files_that_they_name(home, bq, cloud, monkeypatch):
    home.file("a.json", lines((1, "a")))
    for name in "abcd":
        cloud.put(f"gs://landing/{name}", name)
    actions = [
        action("delete", URLs=["gs://landing/a"], SourceURL="gs://landing/b"),
        action("move", SourceURLs=["gs://landing/c"], DestURL="gs://landing/done"),
        action("move", SourceURL="gs://landing/d", DestURL="gs://landing/renamed", IsDestAbsoluteURL=True),
        action("notify", Channels=["#etl"], From="loader", Filename="facts.json", Body={"table": "$DestTable"}),
    ]
    with serving(lambda request: (200, {"ok": True})) as (url, requests):
        monkeypatch.setenv("SLACK_API_URL", url)
        monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-dummy")
        bq.rule(OnSuccess=actions)()
    assert {url: content for url, (content, _) in cloud.objects.items()} == {
        "gs://landing/done/c": b"c",
        "gs://landing/renamed": b"d",
    }
    text = 'facts.json```{"table": "my-project.shop.out"}```'
    assert requests[0].body == {"channel": "#etl", "username": "loader", "text": text}


def test_load_options_on_delta(home, tail):
    home.file("a.csv", "id,name\n1,'a,b'\n2,-\n")
    dest = {"Autodetect": True, "Quote": "'", "NullMarkers": ["-"], "SchemaUpdateOptions": ["ALLOW_FIELD_ADDITION"]}
    with pytest.raises(GuzzleError, match="does not exist"):
        tail.rule(dest | {"CreateDisposition": "CREATE_NEVER"})()
    tail.rule(dest)()
    home.file("b.csv", "id,name,size\n3,c,9\n")
    tail()
    assert home.rows() == [(1, "a,b", None), (2, None, None), (3, "c", 9)]


def test_the_others_are_named_as_idle_or_refused(tail):
    split = {"ClusterColumns": ["id"], "TimeColumn": "at"}
    dest = {"Schema": {"Split": split}, "AllowQuotedNewlines": False, "PreserveAsciiControlCharacters": True}
    top = {"StalledThresholdInSec": 9, "CounterURL": "x", "OnLoad": "x"}
    tail.rule(dest, Batch={"MaxDelayInSec": 9}, Info={"ProjectURL": "x", "LeadEngineer": "x"}, **top)
    result = tail("-V").to_json()
    assert (result["warnings"], set(result["without_effect"])) == (
        [],
        {*top, *split, *dest, "MaxDelayInSec"} - {"Schema"},
    )
    copy = action("copy", Source="a.b", Dest="a.c", PartitionSQL="x")
    tail.rule(OnSuccess=[copy]).fails("PartitionSQL: This needs MultiPartition", flags=["-V"])
