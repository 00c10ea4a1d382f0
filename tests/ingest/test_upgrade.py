"""A home of format 1, which knew files by path, size and time, carries on with nothing reloaded and nothing missed."""

import os
import shutil
import tarfile

import pytest
from deltalake import DeltaTable

from support.format_1_files import ARCHIVE, ROOT, move_history
from support.home import Home
from support.tailing import Tail, lines

DAY_2, DAY_3 = {"business_date": "2024-03-02"}, {"business_date": "2024-03-03"}


@pytest.fixture
def home(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    move_history(tmp_path, ROOT, tmp_path)
    return Home(tmp_path)


def ids(home, table):
    return [id_ for (id_,) in home.rows("id", table=table)]


def configure(home, name, setting):
    source, target = {"on_changed_file": setting}, {"properties": {"table": name}}
    home.ingestion({"id": "int"}, name=name, pattern=f"{name}.csv", source=source, target=target)


@pytest.mark.parametrize(("name", "asked"), [("daily", "Set source.on_changed_file"), ("by_date", "versions by date")])
def test_a_daily_file_of_a_fixed_name_asks_once(home, name, asked):
    assert home.run(name, **DAY_2).inserted == 0
    home.fails("has not come", name=name, **DAY_3)
    home.file(f"{name}.csv", "id\n3\n")
    home.fails(asked, name=name, **DAY_3)
    configure(home, name, "append")
    home.run(name, **DAY_3)
    assert ids(home, name) == [1, 2, 3]


def test_the_first_run_learns_the_loaded_files_content(home):
    assert home.run("dated").inserted == 0
    inbox = home.root / "data/inbox"
    os.utime(inbox / "dated_1.csv")
    shutil.copy(inbox / "dated_2.csv", inbox / "dated_2_again.csv")
    assert "Held back 1 duplicate" in home.run("dated").message
    home.file("dated_1.csv", "id\n9\n")
    home.run("dated")
    assert ids(home, "dated") == [2, 9]


def test_a_file_can_grow_once_its_content_is_known(home):
    configure(home, "daily", "grow")
    home.run("daily")
    home.file("daily.csv", "id\n2\n3\n")
    home.run("daily")
    assert ids(home, "daily") == [1, 2, 3]


def test_what_was_reset_stays_forgotten(home):
    assert [home.run("forgotten").inserted for _ in range(2)] == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("is_rotated", [False, True])
def test_tail_finishes_its_batch_and_goes_on_where_it_was(home, is_rotated):
    tail = Tail(home, "--endpoint", "lake")
    tail.source = logs = tail.inbox / "logs"
    log = home.file("logs/app.json", lines((1, "a"), (2, "a"), (3, "a")))
    if is_rotated:
        log.rename(logs / "app.1.json")
        home.file("logs/app.json", lines((4, "a")))
    os.utime(logs / "part1.json")
    expected = [1, 2, 3, *[4] * is_rotated, 11, 12, 20]
    assert (tail().status, ids(home, "out")) == ("SUCCESS", expected)
    DeltaTable(home.path()).restore(0)
    tail()
    assert ids(home, "out") == expected
