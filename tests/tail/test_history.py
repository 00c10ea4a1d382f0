"""Which files are loaded, and when."""

import base64
import hashlib
import json
import os
import shutil
import sys
import time
from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable

from support.tailing import lines, until

pytestmark = pytest.mark.slow


def test_a_file_loads_once_even_if_it_is_touched_or_the_history_is_lost(home, tail):
    home.file("a.json", lines((1, "a")))
    home.file("b.json", lines((2, "b")))
    assert [tail().loaded, tail().loaded] == [2, 0]
    shutil.rmtree(tail.ops)
    home.file("c.json", lines((3, "c")))
    tail()
    home.file("a.json", lines((1, "a")))
    assert tail().loaded == 0
    assert home.rows("id") == [(1,), (2,), (3,)]
    assert tail("-d", "other").loaded == 3


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_that_grows_gives_its_new_lines(home, tail, ending):
    for text in ("id,name\n1,a\n", "id,name\n1,a\n2,b", "id,name\n1,a\n2,b\n3,c\n"):
        home.file("a.csv", text.replace("\n", ending))
        home.file("a.json", "".join(lines((int(row[0]), row[2])) for row in text.split()[1:]))
        assert tail("-d", "out", "-a").rows == 2
    assert home.rows() == sorted([(1, "a"), (2, "b"), (3, "c")] * 2)


def test_a_rewritten_file_is_left_alone_until_the_rule_says_what_to_do(home, tail):
    home.file("a.json", lines((1, "a")))
    tail()
    home.file("a.json", lines((2, "b")))
    home.file("b.json", lines((3, "c")))
    tail.fails("a.json changed after it was loaded", "OnChangedFile")
    shutil.rmtree(tail.ops)
    tail.fails("a.json changed after it was loaded")
    assert home.rows("id") == [(1,), (3,)]
    assert tail.rule(OnChangedFile="skip")().status == "SUCCESS"
    tail.rule(OnChangedFile="append")()
    assert home.rows("id") == [(1,), (2,), (3,)]


def test_a_dropped_or_restored_table_takes_its_history_with_it(home, tail):
    for number in (1, 2):
        home.file(f"{number}.json", lines(id=number))
        tail()
    DeltaTable(home.path()).restore(0)
    assert tail().loaded == 1
    shutil.rmtree(home.path())
    assert tail().loaded == 2
    assert home.rows() == [(1,), (2,)]


def test_bqtails_history_is_honoured(home, tail, tmp_path):
    done, failed = home.file("a.json", lines(id=1)), home.file("b.json", lines(id=2))
    events = [
        {"URL": f"file://localhost{path}", "Status": status}
        | {"Time": datetime.fromtimestamp(path.stat().st_mtime, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")}
        for path, status in ((done, "ok"), (failed, "error"))
    ]
    record = tmp_path / "old" / f"{base64.b64encode(hashlib.md5(bytes(tail.inbox)).digest()).decode().lstrip('/')}.json"
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"Events": events}))
    tail(f"-h={tmp_path / 'old'}")
    assert home.rows() == [(2,)]


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_a_file_that_a_stalled_writer_holds_open_is_left(home, tail):
    with (tail.inbox / "a.csv").open("w") as writer:
        writer.write("id\n1\n2")
        writer.flush()
        os.utime(writer.name, (1, 1))
        report = tail()
        assert (report.loaded, report.waiting, report.status) == (0, 1, "WARNING")
        writer.write("3\n")
    tail()
    assert home.rows() == [("1",), ("23",)]


def test_a_single_pass_waits_for_new_files_to_settle(home, tail):
    path = home.file("a.json", lines(id=1))
    os.utime(path, (time.time() + 3600,) * 2)  # From a machine whose clock is ahead.
    report = tail("--settle", "0.3")
    assert report.loaded == 1 and report.seconds >= 0.3


def test_a_stream_loads_closed_windows_and_stops(home, tail):
    hour = 3600
    start = (time.time() // hour - 3) * hour
    for number, moment in enumerate([start, start + hour - 1, start + hour, start + 5 * hour]):
        os.utime(home.file(f"{number}.json", lines(id=1) * (number + 1)), (moment, moment))
    flags = ("-d", "out", "-w", hour, "-D", "id", "-X", "--background")
    stream = tail(*flags)
    try:
        assert tail(*flags) is stream
        until(lambda: stream.report.loaded == 3 or not stream.is_running)
        late = home.file(".late.json", lines(id=2))
        os.utime(late, (start, start))
        late.rename(tail.inbox / "late.json")
        until(lambda: stream.report.loaded == 4 or not stream.is_running)
    finally:
        report = stream.stop()
    assert (report.status, report.loads, report.waiting, report.batched) == ("SUCCESS", 3, 1, 4)
    assert home.rows() == [(1,), (1,), (2,)]


@pytest.mark.parametrize(
    ("source", "loaded"), [("", [1]), ("shop", [1]), ("shop/orders", [1]), ("shop/orders/a.json", [1]), ("misc", [3])]
)
def test_a_prefix_fits_a_folder_that_mirrors_the_bucket_or_stands_for_the_prefix(home, tail, source, loaded):
    for number, name in enumerate(("shop/orders/a.json", "shop/people/b.json", "misc/c.json"), 1):
        home.file(name, lines(id=number))
    tail.source = tail.inbox / source
    tail.rule(When={"Prefix": "/shop/orders/"})()
    assert home.rows() == [(number,) for number in loaded]


def test_a_file_that_two_rules_match_or_that_names_no_table_holds_up_no_other(home, tail):
    for name in ("ab.json", "b.json", "c;drop.json", "skipped_b.json"):
        home.file(name, lines(id=1))
    rules = [
        {"When": {"Filter": "/a"}, "Dest": {"Table": "first"}, "Disabled": True},
        {"When": {"Suffix": "ab.json"}, "Dest": {"Table": "second"}},
        {"When": {"Exclusion": "skipped"}, "Dest": {"Table": "t_$1", "Pattern": r"/([^/]+)\.json"}},
    ]
    tail.rule_file.write_text(json.dumps(rules))
    tail.fails("ab.json was not loaded: It matches the rules for second, t_$1", "'t_c;drop' is not a table name")
    assert [path.name for path in home.path().parent.iterdir()] == ["t_b"]


def test_an_unfinished_batch_is_left_to_the_command_that_began_it(home, tail):
    home.file("de/a.json", lines(id=1))
    home.file("fr/a.json", lines(id=2))
    tail.source = tail.inbox / "de"
    tail.rule({"Transform": {"country": "nothing"}}).fails("nothing")
    tail.source = tail.inbox / "fr"
    tail.rule({"Transform": {"country": "'fr'"}})()
    tail.source = tail.inbox / "de"
    tail.rule({"Transform": {"country": "'de'"}})()
    assert home.rows() == [(1, "de"), (2, "fr")]


def test_lines_that_a_restore_took_out_are_loaded_again(home, tail):
    for length in (1, 2, 3):
        home.file("a.json", lines(*[(number, "a") for number in range(length)]))
        tail()
    DeltaTable(home.path()).restore(0)
    assert (tail().rows, home.rows("id")) == (2, [(0,), (1,), (2,)])


def test_a_file_that_a_job_has_loaded_is_not_loaded_again(home, tail):
    home.ingestion({"id": "int"})
    home.file("a.csv", "id\n1\n")
    home.run()
    home.file("b.csv", "id\n2\n")
    assert (tail().rows, home.rows()) == (1, [(1,), (2,)])


def test_a_run_that_finds_nothing_new_imports_no_engine(home, tail):
    home.file("a.json", lines((1, "a")))
    words = ["tail", "-s", "data/inbox", "-d", "out", "-a", "--endpoint", "lake", "--settle", "0"]
    first, idle = (home.cli(*words, PYTHONPROFILEIMPORTTIME="1") for _ in range(2))
    assert (first.returncode, idle.returncode, home.rows("id")) == (0, 0, [(1,)])
    for library in ("duckdb", "pyarrow", "sqlglot"):
        assert (library in first.stderr, library in idle.stderr) == (True, False)
    assert "sqlalchemy" not in first.stderr


def test_rows_that_are_there_are_refused_when_the_repository_is_lost_too(home, tail):
    home.put("out", [{"id": 1}])
    loaded = home.file("a.json", lines(id=1))
    home.file("b.json", lines(id=2))
    tail.fails("already has some of these rows")
    loaded.unlink()
    assert (tail().loaded, home.rows()) == (1, [(1,), (2,)])


def test_rows_that_are_there_are_refused_when_the_repository_is_outdated_too(home, tail):
    home.file("a.json", lines(id=1))
    tail()
    go_back = home.copy_repository()
    home.file("b.json", lines(id=2))
    tail()
    go_back()
    shutil.rmtree(home.root / ".guzzle/tail")
    tail.fails("already has some of these rows")
    assert home.rows() == [(1,), (2,)]


def test_a_loaded_file_that_was_renamed_is_left_alone(home, tail):
    loaded = home.file("a.json", lines(id=1))
    tail()
    loaded.rename(loaded.with_name("a.1.json"))
    home.file("b.json", lines(id=2))
    tail.fails("a.json under another name", "OnDuplicateFile")
    assert home.rows() == [(1,), (2,)]
    assert tail.rule(OnDuplicateFile="load")().loaded == 1


@pytest.mark.parametrize("has_grown", [True, False])
@pytest.mark.parametrize("loses_history", [True, False])
def test_a_log_that_is_rotated_gives_each_line_once(home, tail, has_grown, loses_history):
    log = home.file("app.jsonl", lines((1, "a"), (2, "b")))
    tail()
    if loses_history:
        shutil.rmtree(tail.ops)
    home.file("app.jsonl", log.read_text() + lines((3, "c")) * has_grown).rename(log.with_name("app.1.jsonl"))
    home.file("app.jsonl", lines((4, "d")))
    assert [tail().status, tail().loaded] == ["SUCCESS", 0]
    assert home.rows("id") == [(1,), (2,), *[(3,)] * has_grown, (4,)]


def test_only_a_grown_files_new_lines_are_parsed(home, tail):
    home.guzzle.sql("CREATE TABLE out (id int, n int)")
    home.file("a.csv", "id,n\n1,1\n2,x\n")
    tail.rule({"MaxBadRecords": 1})()
    home.file("a.csv", "id,n\n1,1\n2,x\n3,3\n4,y\n")
    tail()
    assert (home.rows("id"), home.rows("_position", table="out_rejects")) == ([(1,), (3,)], [(3,), (5,)])


def test_a_link_to_a_file_that_is_loaded_adds_no_rows(home, tail):
    file = home.file("a.json", lines(id=1))
    file.with_name("latest.json").symlink_to(file)
    tail()
    file.with_name("later.json").symlink_to(file)
    tail()
    assert home.rows() == [(1,)]


def test_a_lost_history_loses_no_rejects(home, tail):
    home.guzzle.sql("CREATE TABLE out (id int, n int)")
    tail.rule({"MaxBadRecords": 1})
    for number, name in enumerate("ab"):
        home.file(f"{name}.csv", f"id,n\n{number},1\n9,bad {name}\n")
        tail()
        shutil.rmtree(tail.ops)
    assert home.rows("n", table="out_rejects") == [("bad a",), ("bad b",)]


def test_a_second_download_is_left_alone(home, tail):
    for name in ("a.json", "a (1).json"):
        home.file(name, lines(id=1))
    tail.fails("a (1).json is the loaded", "under another name")
    home.file("a (1).json", lines(id=2))
    home.file("a (2).json", lines(id=1))
    tail.fails("a (2).json is the loaded")
    assert home.rows() == [(1,), (2,)]
