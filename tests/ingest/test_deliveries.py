"""Ordinary deliveries neither lose nor double a row, and are not stopped for no reason."""

import gzip
import os
import shutil
import sys
import threading

import pytest

from guzzle_magic import Guzzle
from guzzle_magic.ingest import file_content
from support.batches import contexts, failure, group
from support.home import Home
from support.sources import command, copy_job, zipped

ID = {"id": "int"}
DATED = {"additional_columns": [{"name": "day", "value": "${business_date[8..9]}"}]}
ONE_DAY = {"truncate_partition_columns": [{"name": "day", "value": "${business_date[8..9]}"}]}


def on(day):
    return {"business_date": f"2024-03-{day:02}"}


def send(home, name, *ids):
    return home.file(name, "id\n" + "".join(f"{id_}\n" for id_ in ids))


def ids(home, table="out"):
    return [id_ for (id_,) in home.rows("id", table=table)]


def changed(setting, **more):
    return {"source": {"on_changed_file": setting, **more}}


class TestLoadedIsNotArrived:
    @pytest.mark.parametrize("sections", [changed("append") | {"target": DATED}, {"target": ONE_DAY}])
    def test_a_late_file_fails_its_day_and_loads_when_it_comes(self, home, sections):
        home.ingestion(ID, pattern="orders.csv", **sections)
        send(home, "orders.csv", 1)
        home.run(**on(1))
        home.fails("still the file that was loaded for 2024-03-01", "on_missing", **on(2))
        home.run(**on(1))
        send(home, "orders.csv", 2)
        home.run(**on(2))
        home.run(**on(1))  # Its file is gone, and day 2's must not take its place.
        assert home.rows("id", "day") == [(1, "01"), (2, "02")]

    @pytest.mark.slow
    def test_a_job_that_waits_does_so_for_this_dates_file(self, home):
        home.ingestion(ID, pattern="orders.csv", **changed("append", on_missing="wait", wait_minutes=2))
        send(home, "orders.csv", 1)
        home.run(**on(1))

        def deliver(event):
            if "waiting" in getattr(event, "activity", "") and not sent:
                sent.append(send(home, "orders.csv", 2))

        sent = []
        Guzzle(home.root, listener=deliver).run_job("job", **on(2))
        assert ids(home) == [1, 2]

    @pytest.mark.parametrize(
        "target", [{"operation": "overwrite"}, {"operation": "merge", "primary_key_columns": "id"}]
    )
    def test_an_overwrite_or_merge_goes_on_unless_on_missing_is_set(self, home, target):
        home.ingestion(ID, pattern="rates.csv", target=target)
        send(home, "rates.csv", 1)
        home.run(**on(1))
        assert "still the file that was loaded for 2024-03-01" in home.run(**on(2)).message
        home.ingestion(ID, pattern="rates.csv", target=target, source={"on_missing": "fail"})
        home.fails("this date's has not come", **on(3))

    @pytest.mark.parametrize(
        ("setting", "status", "rows"), [(None, "WARNING", 1), ("skip", "SUCCESS", 1), ("load", "SUCCESS", 2)]
    )
    @pytest.mark.parametrize("target", [DATED, ONE_DAY])
    def test_the_same_bytes_written_for_a_new_date_are_a_duplicate(self, home, target, setting, status, rows):
        home.ingestion(ID, pattern="stock.csv", target=target, **changed("append", on_duplicate_file=setting))
        for day in (1, 2):
            send(home, "stock.csv", 1)
            home.run(**on(day))
        assert (home.run(**on(2)).status, len(home.rows())) == (status, rows)

    def test_a_file_that_a_parameter_picked_for_another_value_is_no_duplicate(self, home):
        home.ingestion(ID, pattern="stock_${business_date[8..9]}*.csv")
        for day in (1, 2):
            send(home, f"stock_0{day}.csv", 1)
            assert home.run(**on(day)).inserted == 1
        send(home, "stock_02_again.csv", 1)
        assert home.run(**on(2)).status == "WARNING"

    def test_validate_asks_what_a_fixed_name_means(self, home):
        home.ingestion(ID, pattern="orders.csv")
        assert "source.on_changed_file: The pattern is one file" in repr(command(home, "validate"))
        for sections in (
            {"pattern": "o_${business_date}.csv"},
            {"pattern": "o*.csv"},
            {"pattern": "o.csv", **changed("grow")},
        ):
            home.ingestion(ID, **sections)
            assert "on_changed_file" not in repr(command(home, "validate"))


class TestAChangedFile:
    @pytest.mark.parametrize("setting", ["grow", "replace"])
    def test_a_cumulative_export(self, home, setting):
        home.ingestion(ID, pattern="orders.csv")
        send(home, "orders.csv", 1)
        home.run(**on(1))
        send(home, "orders.csv", 1, 2)
        home.fails("orders.csv", "on_changed_file", "append", "grow", "replace", **on(2))
        assert command(home, "state show job").to_json()["held_files"][0]["setting"] == "on_changed_file"
        home.ingestion(ID, pattern="orders.csv", **changed(setting))
        home.run(**on(2))
        send(home, "orders.csv", 1, 2, 3)
        home.run(**on(3))
        assert ids(home) == [1, 2, 3]

    def test_cumulative_exports_under_dated_names_may_come_together(self, home):
        home.ingestion(ID, **changed("grow"))
        for day in (1, 2, 3):
            send(home, f"orders_{9 - day}.csv", *range(day))
        home.run()
        assert ids(home) == [0, 1, 2]

    @pytest.mark.parametrize("rotated", [None, "app.1.csv", "app.1.csv.gz"])
    def test_a_log_is_rotated(self, home, rotated):
        home.ingestion(ID, pattern="app*", **changed("grow"))
        send(home, "app.csv", 1, 2)
        home.run()
        if rotated:
            home.file(rotated, (gzip.compress if rotated.endswith("gz") else bytes)(b"id\n1\n2\n3\n"))
        send(home, "app.csv", 4)
        assert [home.run().status for _ in range(2)] == ["SUCCESS"] * 2
        assert ids(home) == ([1, 2, 3, 4] if rotated else [1, 2, 4])

    @pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
    def test_new_lines_keep_their_numbers_and_only_they_are_parsed(self, home, ending):
        home.ingestion(ID | {"name": "string"}, reject={}, **changed("grow"))
        lines = ["Orders", "", "id;name", "1;a", "x;b", '2;"c"', "y;d", "3;e"]
        read = []
        for length in (5, 6, 8):
            home.file("a.csv", ending.join(lines[:length]))
            read.append(home.run().rows_read)
        assert (read, home.rows()) == ([2, 1, 2], [(1, "a"), (2, "c"), (3, "e")])
        assert home.rows("id", "_position", table="out_rejects") == [("x", 5), ("y", 7)]

    @pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells whether a file is open.")
    def test_an_open_log_loads_up_to_its_last_whole_line(self, home):
        home.ingestion(pattern="a.jsonl", **changed("grow"))
        with home.file("a.jsonl", '{"id": 1}\n{"id": 2').open("ab", buffering=0) as writer:
            assert home.run().inserted == 1
            writer.write(b'0}\n{"id": 3}')
            assert home.run().inserted == 1
        home.run()
        assert ids(home) == [1, 3, 20]

    @pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells whether a file is open.")
    def test_an_open_log_is_archived_only_once_it_is_closed(self, home):
        home.ingestion(ID, properties={"processed_file_path": "done"}, **changed("grow"))
        with (log := send(home, "a.csv", 1)).open("ab", buffering=0) as writer:
            home.run()
            writer.write(b"2\n")
        home.run()
        assert (ids(home), log.exists()) == ([1, 2], False)

    def test_a_cumulative_export_may_be_named_for_its_date(self, home):
        home.ingestion(ID, pattern="${shop}_${business_date[8..9]}.csv", **changed("grow"))
        for shop, day, rows in [("a", 1, [1]), ("a", 2, [1, 2]), ("a", 3, [1, 2]), ("b", 3, [1, 2, 3])]:
            send(home, f"{shop}_{day:02}.csv", *rows)
            home.run(shop=shop, **on(day))
        assert ids(home) == [1, 1, 2, 2, 3]

    @pytest.mark.parametrize("rewritten", [(1, 2), (1, 9, 3, 4)])
    def test_an_export_that_has_lost_loaded_records_is_refused(self, home, rewritten):
        home.ingestion(ID, **changed("grow"))
        for rows in ([1], [1, 2, 3]):
            send(home, "a.csv", *rows)
            home.run()
        send(home, "a.csv", *rewritten)
        home.fails("a.csv", "loaded records have been changed or cut off")
        send(home, "a.csv", 1, 2, 3, 4)
        home.run()
        assert ids(home) == [1, 2, 3, 4]

    def test_growth_that_cannot_be_followed_is_refused(self, home):
        home.ingestion(ID, **changed("grow"))
        home.file("a.csv", "id\n1")
        home.run()
        home.file("a.csv", "id\n12\n")
        home.fails("a.csv", "loaded records have been changed or cut off")
        home.ingestion(pattern="*.json", **changed("grow"))
        home.file("a.json", '[{"id": 1}]')
        home.fails("a.json", "one record after another", "replace")

    @pytest.mark.parametrize("corrected", [(1, 9), (8, 9)])
    def test_an_earlier_dates_file_is_corrected(self, home, corrected):
        home.ingestion(ID)
        send(home, "orders_01.csv", 1, 2)
        home.run(**on(1))
        send(home, "orders_01.csv", *corrected)
        send(home, "orders_02.csv", 3)
        home.fails("orders_01.csv", "on_changed_file", **on(2))
        home.ingestion(ID, **changed("replace"))
        home.run(**on(2))
        assert ids(home) == sorted([*corrected, 3])
        send(home, "orders_01.csv", 1, 2)
        home.run(**on(3))
        assert ids(home) == [1, 2, 3]

    def test_replace_asks_where_a_path_has_a_version_for_each_date(self, home):
        home.ingestion(ID, **changed("append"))
        for day in (1, 2):
            send(home, "orders.csv", day)
            run = home.run(**on(day))
        home.ingestion(ID, **changed("replace"))
        send(home, "orders.csv", 3)
        home.fails("keeps this file's versions by date", "append", **on(3))
        home.fails("guzzle.ingestion.replaces=RUN_ID", **on(2))
        home.run(**on(2), **{"guzzle.ingestion.replaces": run.job_instance_id})
        assert ids(home) == [1, 3]

    def test_a_path_whose_file_was_archived_is_new(self, home):
        home.ingestion(ID, properties={"processed_file_path": "done"})
        for id_, status in ((1, "SUCCESS"), (2, "SUCCESS"), (1, "WARNING")):
            file = send(home, "orders.csv", id_)
            assert (home.run(**on(1)).status, file.exists()) == (status, status == "WARNING")
        assert ids(home) == [1, 2]


class TestKnownBytes:
    def test_touched_and_downloaded_files_are_skipped(self, home):
        home.ingestion(ID | {"at": {"transform_sql": "current_timestamp()"}})
        touched, _ = send(home, "a.csv", 1), send(home, "b.csv", 2)
        home.run(**on(1))
        os.utime(touched)
        send(home, "b.csv", 2), send(home, "c.csv", 3)
        assert (home.run(**on(2)).status, ids(home)) == ("SUCCESS", [1, 2, 3])

    def test_an_idle_run_reads_no_bytes(self, home, monkeypatch):
        home.ingestion(ID, source={"on_duplicate_file": "skip"})
        touched, _ = send(home, "a.csv", 1), send(home, "b.csv", 2)
        home.run()
        os.utime(touched)
        send(home, "c.csv", 2)
        home.run()
        monkeypatch.setattr(file_content, "_opened", lambda file: pytest.fail(f"{file.name} was read."))
        assert "Skipped 3 files" in home.run().message

    def test_other_bytes_of_the_same_size_and_time_are_noticed(self, home):
        home.ingestion(ID)
        os.utime(send(home, "a.csv", 1), (1e9, 1e9))
        home.run()
        os.utime(send(home, "a.csv", 2), (1e9, 1e9))
        home.fails("a.csv", "earlier version")

    def test_a_copied_home_skips_its_files(self, home, tmp_path):
        home.ingestion(ID, target=DATED)
        send(home, "a.csv", 1)
        home.run(**on(1))
        copy = Home(shutil.copytree(home.root, tmp_path / "copy", copy_function=shutil.copy))
        send(copy, "b.csv", 2)
        assert (copy.run(**on(2)).status, copy.rows()) == ("SUCCESS", [(1, "01"), (2, "02")])

    @pytest.mark.parametrize(
        ("first", "second"),
        [
            *(("a.csv", name) for name in ("a - Kopie.csv", "a_resent.csv", "a.csv.gz", "in/b.zip")),
            *(("a.zip", name) for name in ("a.csv", "a (1).zip")),
        ],
    )
    @pytest.mark.parametrize("stays", [True, False])
    def test_a_file_that_is_sent_again_is_held_back(self, home, first, second, stays):
        def put(name):
            return home.file(
                name, {"zip": zipped({"a.csv": "id\n1\n"}), ".gz": gzip.compress(b"id\n1\n")}.get(name[-3:], "id\n1\n")
            )

        home.ingestion(ID, pattern="**/*")
        loaded = put(first)
        home.run()
        if not stays:
            loaded.unlink()
        put(second), send(home, "new.csv", 2)
        for run in (home.run(), home.run()):
            assert run.status == "WARNING" and second in run.message and "on_duplicate_file" in run.message
        (held,) = command(home, "state show job").to_json()["held_files"]
        assert held["file"].startswith(second) and first in held["why"]
        command(home, "state mark-loaded job")
        assert (home.run().status, ids(home)) == ("SUCCESS", [1, 2])

    @pytest.mark.parametrize("operation", ["append", "overwrite"])
    def test_of_twins_that_come_together_the_older_loads(self, home, operation):
        home.ingestion(
            ID, properties={"partial_load": True, "processed_file_path": "done"}, target={"operation": operation}
        )
        original, copy = send(home, "b.csv", 1), send(home, "a (1).csv", 1)
        os.utime(original, (1e9, 1e9))
        assert (home.run().status, ids(home), original.exists(), copy.exists()) == ("WARNING", [1], False, True)

    def test_a_pattern_is_widened_onto_another_jobs_file(self, home):
        home.ingestion(ID, name="north", pattern="n*.csv")
        home.ingestion(ID, pattern="s*.csv")
        send(home, "north.csv", 1), send(home, "south.csv", 2)
        home.run("north"), home.run()
        home.ingestion(ID)
        assert "which north loaded" in home.run().message
        assert ids(home) == [1, 2]

    def test_two_jobs_may_read_different_parts_of_one_file(self, home):
        home.file("all.json", '{"north": [{"id": 1}], "south": [{"id": 2}]}')
        for name in ("north", "south"):
            home.ingestion(name=name, pattern="all.json", properties={"format_properties": {"root_path": name}})
            assert home.run(name).status == "SUCCESS"
        assert ids(home) == [1, 2]

    @pytest.mark.parametrize("setting", [None, "replace"])
    def test_a_parameter_may_pick_each_part_of_one_file(self, home, setting):
        home.file("all.json", '{"north": [{"id": 1}, {"id": "x"}], "south": [{"id": 2}, {"id": "y"}]}')
        part = {"format_properties": {"root_path": "${area}"}}
        home.ingestion(ID, pattern="*.json", properties=part, reject={}, **changed(setting))
        assert [home.run(area=area).inserted for area in ("north", "south", "north")] == [1, 1, 0]
        assert (ids(home), ids(home, "out_rejects")) == ([1, 2], ["x", "y"])
        if setting:
            home.file("all.json", '{"north": [{"id": 3}]}')
            home.run(area="north")
            assert ids(home) == [2, 3]

    def test_a_renamed_job_needs_no_command(self, home):
        job = home.ingestion(ID)
        send(home, "a.csv", 1)
        home.run()
        job.rename(job.with_name("orders.yml"))
        send(home, "b.csv", 2)
        asked = failure(command, home, "state mark-loaded orders")
        assert asked.result.to_json()["results"] == {"plan": [{"file": "b.csv", "it is": "new"}]}
        assert (home.run("orders").status, ids(home)) == ("SUCCESS", [1, 2])

    def test_under_other_partition_folders_the_same_bytes_are_other_rows(self, home):
        home.ingestion(ID, pattern="**/*.csv")
        send(home, "day=1/a.csv", 1), send(home, "day=2/a.csv", 1)
        assert (home.run().status, home.rows("id", "day")) == ("SUCCESS", [(1, 1), (1, 2)])

    def test_files_without_rows_are_no_duplicates(self, home):
        home.ingestion(ID)
        for number, rows in enumerate([(), (), (1,)]):
            send(home, f"{number}.csv", *rows)
        assert (home.run().status, ids(home)) == ("SUCCESS", [1])


class TestPreSql:
    @pytest.mark.parametrize("sql", ["TRUNCATE TABLE audit", "UPDATE out SET n = n + 1", "SELECT 1"])
    def test_that_removes_no_row_reloads_nothing(self, home, sql):
        home.guzzle.sql("CREATE TABLE out (id int, n int)"), home.put("audit", [{"line": "first"}])
        home.ingestion(target={"properties": {"pre_sql": sql}})
        for day in (1, 2, 3):
            home.file(f"{day}.csv", f"id,n\n{day},0\n")
            home.run(**on(day))
        assert ids(home) == [1, 2, 3]

    @pytest.mark.parametrize("sql", ["TRUNCATE TABLE out", "DELETE FROM out", "DROP TABLE IF EXISTS out"])
    def test_that_empties_the_table_loads_whatever_is_there(self, home, sql):
        home.guzzle.sql("CREATE TABLE out (id int)")
        home.ingestion(ID, target={"properties": {"pre_sql": sql}})
        for files, expected in [({"a": 1}, [1]), ({}, [1]), ({"a": 2, "b": 1}, [1, 2]), ({"c": 3}, [1, 2, 3])]:
            for name, id_ in files.items():
                send(home, f"{name}.csv", id_)
            assert (home.run().status, ids(home)) == ("SUCCESS", expected)
        send(home, "a.csv", "x")
        home.fails("'x' is not a valid int")

    def test_that_deletes_a_day_reloads_only_its_file(self, home):
        home.guzzle.sql("CREATE TABLE out (id int, day string)")
        deleting = {"pre_sql": "DELETE FROM out WHERE day = '${business_date[8..9]}'"}
        home.ingestion(ID, target=DATED | {"properties": deleting})
        for day in (1, 2):
            send(home, f"{day}.csv", *range(day))
            home.run(**on(day))
        assert home.run(**on(2)).inserted == 2
        assert home.run(**on(1)).inserted == 1
        send(home, "2.csv", 0, 5)
        home.run(**on(2))
        assert home.rows() == [(0, "01"), (0, "02"), (5, "02")]

    def test_that_deletes_some_of_a_files_rows_doubles_none(self, home):
        home.guzzle.sql("CREATE TABLE out (id int)")
        home.ingestion(ID, target={"properties": {"pre_sql": "DELETE FROM out WHERE id = 1"}})
        send(home, "a.csv", 1, 2), send(home, "b.csv", 3)
        home.run()
        assert "lost 1 row that no file brings back" in home.run().message
        assert ids(home) == [2, 3]


def test_pre_sql_in_a_database_reloads_only_the_file_that_it_deleted(home):
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": "sqlite:///shop.db"})
    home.guzzle.sql("CREATE TABLE out (id integer)", endpoint="db")
    home.ingestion(ID, target={"endpoint": "db", "properties": {"pre_sql": "DELETE FROM out WHERE id = ${id}"}})
    send(home, "a.csv", 1), send(home, "b.csv", 2)
    assert [home.run(id=id_).inserted for id_ in (0, 0, 2)] == [2, 0, 1]
    assert home.guzzle.sql("SELECT id FROM out ORDER BY id", endpoint="db").to_json() == [{"id": 1}, {"id": 2}]


def test_a_first_append_asks_about_rows_that_no_load_explains(home):
    home.put("out", [{"id": 1}])
    send(home, "a_old.csv", 1), send(home, "a_new.csv", 2), send(home, "b.csv", 3)
    home.ingestion(pattern="a*"), home.ingestion(name="second", pattern="b*")
    home.fails("no record of which files", "state mark-loaded job", "state reset job")
    assert "a_old.csv" in repr(command(home, "state mark-loaded job a_old.csv"))
    home.run()
    home.fails("no record of which files", name="second")
    command(home, "state reset second --yes")
    home.run("second")
    assert ids(home) == [1, 2, 3]


def test_jobs_with_files_of_their_own_share_a_created_table_and_even_a_row(home):
    send(home, "a.csv", 1), send(home, "b.csv", 1, 2)
    home.guzzle.sql("CREATE TABLE out (id int)")
    for name in "ab":
        home.ingestion(name=name, pattern=f"{name}*.csv")
        home.run(name)
    send(home, "a_3.csv", 2, 3)
    assert (home.run("a").status, ids(home)) == ("SUCCESS", [1, 1, 2, 2, 3])


def test_a_file_of_no_bytes_is_named_and_the_others_load(home):
    home.ingestion(ID)
    home.file("a.csv", ""), send(home, "b.csv", 2)
    assert "Left out 1 file of no bytes: a.csv" in home.run().message
    send(home, "a.csv", 1)
    assert (home.run().status, ids(home)) == ("SUCCESS", [1, 2])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells whether a file is open.")
def test_a_file_that_is_still_open_is_refused_or_waited_for(home):
    home.ingestion(ID)
    with home.file("a.csv", "id\n2").open("ab", buffering=0) as writer:
        home.fails("a.csv", "still open for writing")
        home.ingestion(ID, source={"on_missing": "wait"})
        finishing = threading.Timer(0.2, lambda: (writer.write(b"00\n"), writer.close()))
        finishing.start()
        home.run()
        finishing.join()
    assert ids(home) == [200]


def test_an_older_repository_does_not_repeat_a_stages_append(home):
    home.processing("append", sql="SELECT day(timestamp'${business_date}') AS id")
    group(home, "g", ["job"])
    contexts(home, *({"context": {"system": name}, "stages": [{"name": "A", "job_groups": ["g"]}]} for name in "st"))
    for system in "st":
        home.guzzle.init_batch(start_date="2024-03-01", increments=3, system=system)
        home.guzzle.run_stage(system=system, **on(1))
    go_back = home.copy_repository()
    for system in "st":
        home.guzzle.run_stage(system=system, **on(2))
    go_back()
    for system in "st":
        home.guzzle.run_stage(system=system)
    assert ids(home) == [1, 1, 2, 2, 3, 3]


def test_an_append_never_replaces_a_file(home):
    home.put("src", [{"id": 1}])
    job = {"job": "ingestion", "source": {"endpoint": "lake", "properties": {"table": "src"}}}
    target = {"endpoint": "inbox", "properties": {"path": "out.csv"}}
    home.job("job", job | {"target": target | {"operation": "append"}})
    home.run()
    home.fails("out.csv", "cannot be appended", "operation: overwrite")
    copy_job(home, "lake", {"table": "src"}, "inbox", written={"path": "out.csv"})
    assert home.run().inserted == 1


def test_replay_takes_a_corrected_file_under_a_new_name(home):
    home.ingestion(ID, pattern="orders_${business_date[8..9]}*.csv")
    group(home, "g", ["job"])
    contexts(home, {"context": {"system": "s"}, "stages": [{"name": "A", "job_groups": ["g"]}]})
    home.guzzle.init_batch(start_date="2024-03-01", increments=2)
    wrong, _ = send(home, "orders_01.csv", 9), send(home, "orders_02.csv", 2)
    home.guzzle.run_stage()
    wrong.unlink()
    assert "no longer there" in str(failure(command, home, "replay from=2024-03-01 --yes"))
    send(home, "orders_01_v2.csv", 1)
    command(home, "replay from=2024-03-01 --yes")
    assert ids(home) == [1, 2]
