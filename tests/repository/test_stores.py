"""One suite for SQLite, PostgreSQL and Delta. The tests share a repository, since a Delta one is slow to make."""

from dataclasses import replace
from datetime import datetime

import pytest

from guzzle_magic.config.parameters import Layer, Parameters, ParameterValue
from guzzle_magic.config.rendering import render_sql
from guzzle_magic.errors import SqlError, Stopped, UsageError
from guzzle_magic.plugins.targets import Restore
from guzzle_magic.repository.records import (
    Batch,
    Delivery,
    Load,
    LoadStatus,
    Run,
    RunFilter,
    Status,
    TableHistory,
    TableKey,
    new_id,
    utc_now,
)
from guzzle_magic.repository.retention import HistoryRetention
from guzzle_magic.repository.uploads import Upload, UploadStore
from guzzle_magic.runtime.session import Session
from support.batches import contexts, failure, group
from support.home import Home
from support.stores import STORES, keep_repository_on

AWKWARD = 'it\'s \\ "é" 100% :name ${x}\n'
DAY = datetime(2024, 3, 1)


@pytest.fixture(scope="module", params=STORES)
def home(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("guzzle_magic.repository.leases.LEASE_SECONDS", 10**5)  # However slow the machine.
        yield keep_repository_on(request.param, Home(tmp_path_factory.mktemp("home")), request)


@pytest.fixture
def store(home):
    return Session(home.root).repository


def give_up():
    raise Stopped("It is taken.")


def test_a_run_comes_back_as_it_went_in(store):
    run = Run(new_id(), AWKWARD, "job_group", "dev", DAY, utc_now(), started_by="ana", config_modified=True)
    child = replace(run, job_instance_id=new_id(), name="child", status=Status.NOT_STARTED)
    child = replace(child, parent_job_instance_id=run.job_instance_id, root_job_instance_id=run.job_instance_id)
    ended = replace(run, status=Status.FAILED, end_time=utc_now(), inserted=2**40, message="NUL \0")
    with store.running(run, {"colour": ParameterValue(AWKWARD, is_trusted=False)}, {"edges": [AWKWARD]}):
        assert store.run(run.job_instance_id) == run
        store.finish_run(ended, None, [child])
    assert store.runs(RunFilter(name=AWKWARD, environment="dev"), since=run.start_time) == [
        replace(ended, message="NUL \\0")
    ]
    assert store.children(run.job_instance_id) == [child]
    assert store.run_parameters(run.job_instance_id) == {"colour": AWKWARD}
    assert store.run_detail(run.job_instance_id) == {"edges": [AWKWARD]}
    with pytest.raises(UsageError, match="is in use"), store.running(run, {}, is_id_chosen=True):
        pass


def test_a_run_that_nobody_holds_is_dead(store):
    run = Run(new_id(), "dies", "processing", "dev", DAY, utc_now())
    with store.running(run, {}):
        store.request_stop(run.job_instance_id, Status.ABORTED)
        assert store.stop_requests([1, run.job_instance_id]) == {run.job_instance_id: Status.ABORTED}
    assert store.run(run.job_instance_id).status is Status.ABORTED


def test_an_upload_comes_back_as_it_went_in(store):
    upload = Upload(new_id(), "budget", "job", "dev", AWKWARD, 2**33, "sha", {"p": AWKWARD}, "ana", utc_now(), runs=[])
    store.part(UploadStore).save(upload)
    assert store.part(UploadStore).find(sha256="sha") == [upload]


def test_loads_follow_their_table_through_a_restore(store):
    table = TableKey("id", "dev", AWKWARD)
    load = Load(new_id(), 1, "job", "dev", AWKWARD, None, -1, stage_key="s", source_columns=["a"], state={"w": [1]})
    file = Delivery(AWKWARD, 3, 2**62, rows=1, digest="d", head="h", is_archived=True, load_id=load.load_id, job="job")
    store.open_load(load, [file])
    assert (store.open_loads(AWKWARD), store.deliveries(table)) == ([load], [])
    done = replace(load, status=LoadStatus.DONE, table_id="id", version=4)
    store.close_load(done, TableHistory(4))
    assert (store.last_load("job", table, "s"), store.last_load("job", table, "other")) == (done, None)
    assert (store.deliveries(table, {AWKWARD}), store.deliveries(table, set())) == ([file], [])
    assert (store.deliveries(table, heads={"h"}), store.deliveries(table, heads={"other"})) == ([file], [])
    store.open_load(replace(done, load_id=new_id(), stage_key=None), [], removed=[file])
    assert store.deliveries(table) == []
    history = TableHistory(5, [Restore(5, 3)])
    store.rewind(table, history, [range(5, 6), range(4)], 5)
    assert (store.last_load("job", table), store.table_history(table)) == (None, history)
    assert store.was_attempted("job", {AWKWARD})


def test_runs_are_found_by_any_part_of_their_name(store):
    run = Run(new_id(), "Sales_100%!", "ingestion", "searched", DAY, utc_now(), status=Status.SUCCESS)
    store.finish_run(run)
    found = {
        text: len(store.runs(RunFilter(environment="searched"), search=text))
        for text in ("LES_100%!", "s%0", "s_les", AWKWARD)
    }
    assert list(found.values()) == [1, 0, 0, 0]


def test_a_held_batch_is_nobody_elses_and_a_dropped_one_has_failed(store):
    context = {"System": AWKWARD}
    batch = Batch(new_id(), "held", context, DAY, {"STG": Status.SUCCESS, "FND": Status.RUNNING}, Status.RUNNING)
    store.save_batches([replace(batch, status=Status.OPEN)])
    with store.holding_batch(batch.batch_id, give_up):
        store.save_batches([batch])
        with pytest.raises(Stopped), store.holding_batch(batch.batch_id, give_up):
            pass
        assert store.batches("held", [context], statuses=[Status.RUNNING], since=DAY, until=DAY) == [batch]
    assert store.batches("held") == [
        replace(batch, status=Status.FAILED, stages={"STG": Status.SUCCESS, "FND": Status.FAILED})
    ]
    assert store.count_batches("held", [context]) == {"FAILED": 1}
    query = "select stg_status, fnd_status from batch_control where system = '${system}'"
    query = render_sql(query, Parameters([Layer("", {"system": AWKWARD})]), store.dialect)
    assert [tuple(row) for row in store.ask(query, "held", context, batch.stages)] == [("SUCCESS", "FAILED")]
    with pytest.raises(SqlError):
        store.ask("delete from batch_info", "held", [], [])


def test_a_failed_stage_runs_again_without_repeating_its_append(home):
    gate = "select 1 from batch_control where business_date = '${business_date}' and '${who}' like 'it_s%'"
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "A", "job_groups": "g", "validate_sql": gate}]})
    group(home, "g", ["job"])
    home.processing("append", sql="SELECT 1 AS n", properties={"post_sql": "SELECT * FROM later"})
    home.guzzle.init_batch(business_date="2024-03-01")
    assert "The rows were committed" in str(failure(home.guzzle.run_stage, who="it's"))
    home.put("later", [{"n": 1}])
    assert home.guzzle.run_stage(who="it's").status == "SUCCESS"
    assert home.rows() == [(1,)]


def test_old_runs_are_deleted_with_their_parameters_and_details(store):
    old, new = (Run(new_id(), "aged", "processing", "dev", DAY, datetime(year, 1, 1)) for year in (1990, 1999))
    for run in (old, new):
        with store.running(run, {"region": ParameterValue("eu", True)}):
            store.finish_run(replace(run, status=Status.SUCCESS, end_time=run.start_time), {"edges": []})
    history = store.part(HistoryRetention)
    assert history.is_first_of_its_day(old)
    history.delete_runs(history.expired_runs(datetime(1995, 1, 1)))
    ids = [run.job_instance_id for run in (old, new)]
    kept = [(bool(store.run(id_)), store.run_parameters(id_), store.run_detail(id_)) for id_ in ids]
    assert kept == [(False, {}, {}), (True, {"region": "eu"}, {"edges": []})]
