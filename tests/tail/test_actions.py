"""Actions, with Delta as the destination."""

import pyarrow as pa
import pytest

from support.loopback import serving
from support.tailing import lines

pytestmark = pytest.mark.slow


def action(name, **request):
    return {"Action": name, "Request": request}


def test_delete_takes_loaded_and_quarantined_files_and_a_name_may_come_again(home, tail):
    tail.rule(When={"Prefix": "/in/"}, OnSuccess=[{"Action": "delete"}])
    for number in (1, 2):
        home.file("a.json", lines(id=number))
        home.file("bad.json", f"garbage {number}")
        tail()
    assert (home.rows(), tail.names()) == ([(1,), (2,)], [])
    assert sorted((tail.ops / "corrupted" / name).read_text() for name in tail.names("corrupted")) == [
        "garbage 1",
        "garbage 2",
    ]


def test_move_keeps_the_path_and_what_it_moved_is_no_arrival(home, tail):
    home.file("x/a.json", lines(id=1))
    tail.rule(When={"Prefix": "/in/"}, OnSuccess=[action("move", DestURL=f"{tail.inbox}/done")])
    assert [tail().loaded, tail().loaded] == [1, 0]
    assert tail.names() == ["done/in/x/a.json"]


def test_actions_on_tables_nest_and_may_be_conditional(home, tail):
    home.put("model", [], {"event": pa.string(), "files": pa.int32()})
    home.put("old", [{"id": 1}])
    home.file("a.json", lines((1, "a"), (2, "b")))
    (home.root / "count.sql").write_text("SELECT count(*) AS n, '$URLs' AS urls FROM $DestTable")
    tail.rule(
        OnSuccess=[
            action("query", SQLURL="count.sql", Dest="shop.total")
            | {"OnSuccess": [action("copy", Source="shop.total", Dest="shop.copy")]},
            action("insert", Dest="shop.log", Template="shop.model", Data={"event": "$EventID", "files": 1}),
            action("query", SQL="DELETE FROM $DestTable WHERE id = 2"),
            action("drop", Table="shop.out") | {"When": {"Exists": "shop.absent"}},
            action("tableExists", Table="shop.old", OnSuccess=[action("drop", Table="shop.old")]),
        ]
    )()
    assert home.rows(table="copy") == [(2, str(tail.inbox / "a.json"))]
    assert (home.rows("files", table="log"), home.rows(), home.version("old")) == ([(1,)], [(1, "a")], None)


def test_a_failed_action_is_taken_up_again_without_repeating_what_came_before(home, tail):
    home.file('a "b".json', lines(id=1))
    statuses = [200, 503, 200, 200]
    with serving(lambda request: (statuses.pop(0), {"n": 7})) as (url, requests):
        second = action("call", URL=f"{url}/second") | {"OnFailure": [action("call", URL=f"{url}/why?e=$Error")]}
        first = action("call", URL=f"{url}/first", Body='{"files": "$URLs"}')
        tail.rule(OnSuccess=[first, second, {"Action": "delete"}]).fails("was loaded, but", "503")
        assert tail.names() and len(tail.names("errors")) == 1
        tail()
    assert [request.path for request in requests] == ["/first", "/second", "/why", "/second"]
    assert requests[0].body == {"files": str(tail.inbox / 'a "b".json')} and "503" in requests[2].query["e"]
    assert (home.rows(), tail.names()) == ([(1,)], [])


def test_slack_hears_of_quarantined_files_and_its_refusal_counts(home, tail, monkeypatch):
    home.file("<!channel>.json", "garbage")
    answers = [{"ok": False, "error": "channel_not_found"}, {"ok": True}]
    with serving(lambda request: (200, answers.pop(0))) as (url, requests):
        monkeypatch.setenv("SLACK_API_URL", url)
        monkeypatch.setenv("TEAM_TOKEN", "xoxb-dummy")
        notify = action(
            "notify", Channels=["#etl"], Title="Bad", Message="$Error", Credentials={"Token": "${env:TEAM_TOKEN}"}
        )
        tail.rule(OnFailure=[notify]).fails("channel_not_found")
        tail.fails("Every new file was quarantined")
    assert (requests[1].path, requests[1].headers["Authorization"]) == ("/chat.postMessage", "Bearer xoxb-dummy")
    assert "&lt;!channel&gt;.json: No record is a JSON object" in requests[1].body["text"]


def test_a_table_that_the_rule_drops_does_not_bring_its_files_back(home, tail):
    home.put("final", [{"id": 0}])
    home.file("a.json", lines(id=1))
    tail.rule(OnSuccess=[action("query", SQL="INSERT INTO final SELECT * FROM out"), action("drop", Table="out")])
    assert [tail().loaded, tail().loaded, home.rows(table="final")] == [1, 0, [(0,), (1,)]]


def test_a_password_in_a_calls_address_is_neither_shown_nor_stored(home, tail):
    home.file("a.json", lines(id=1))
    with serving(lambda request: (500, {})) as (url, _):
        tail.rule(OnSuccess=[action("call", URL=f"{url.replace('//', '//me:hunter22@')}/hook")])
        shown = str(tail.fails("/hook"))
    (record,) = tail.names("errors")
    assert "hunter22" not in shown + (tail.ops / "errors" / record).read_text()
