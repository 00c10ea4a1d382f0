"""A backfill gives each date's rows to the later stage, however the staging table is named and emptied."""

import pytest

from support.batches import contexts, failure, group

OVERWRITE = {"operation": "overwrite"}
ROWS = {"for_each": {"endpoint": "lake", "sql": "SELECT 'src_s' AS name"}, "job_parameters": {"t": "#{name}"}}


@pytest.fixture
def backfill(home):
    """Stage A fills src_s from a file a day, and stage B appends it to out."""
    home.conf("instance/environments/dev", {"custom_parameters": {"most": 5, "staging": "src_s"}})
    stages = [{"name": name, "job_groups": [name]} for name in "AB"]
    contexts(home, {"context": {"system": "s"}, "stages": stages})
    home.guzzle.init_batch(start_date="2024-03-01", increments=2)
    for day in ("01", "02"):
        home.file(f"{day}.csv", f"day,region\n{day},north\n")
    home.processing("append", name="add", sql="SELECT day FROM src_s")
    group(home, "A", ["load"])
    group(home, "B", ["add"])

    def run(*stages, table="src_s", target=OVERWRITE, **sections):
        target = {**target, "properties": {"table": table}}
        home.ingestion(name="load", pattern="${business_date[8..9]}.csv", target=target, **sections)
        return home.guzzle.run_stage(*stages, typed="src_s")

    return run


def script(home, name, sql):
    home.job(name, {"job": "external", "config": {"endpoint": "lake", "properties": {"script": sql}}})


@pytest.mark.parametrize(
    ("entry", "keys"),
    [
        ({}, {}),
        ({}, {"table": "src_${system}"}),
        ({}, {"table": "${staging}"}),
        ({}, {"table": "${typed}"}),
        ({"job_parameters": {"t": "src_s"}}, {"table": "${t}"}),
        (ROWS, {"table": "${t}"}),
        ({}, {"reject": {"failure_threshold": "${most}"}}),
        ({}, {"target": OVERWRITE | {"partition_columns": ["region"]}}),
        ({}, {"target": {"truncate_partition_columns": [{"name": "system", "value": "${system}"}]}}),
    ],
    ids=str,
)
def test_a_replaced_table_is_read_before_the_next_date_replaces_it(home, backfill, entry, keys):
    group(home, "A", [{"load": entry}])
    backfill(**keys)
    assert home.rows() == [("01",), ("02",)]


@pytest.mark.parametrize("sql", ["TRUNCATE TABLE ${staging}", "DELETE FROM ${typed} WHERE '${system}' = 's'"])
def test_scripts_empty_and_read_tables_too(home, backfill, sql):
    home.guzzle.sql("CREATE TABLE src_s (day string, region string)")
    home.guzzle.sql("CREATE TABLE out (day string)")
    script(home, "empty", sql)
    script(home, "add", "INSERT INTO out SELECT day FROM src_s")
    group(home, "A", ["empty", "load"])
    backfill(target={"operation": "append"})
    assert home.rows() == [("01",), ("02",)]


@pytest.mark.parametrize(
    "keys",
    [
        {"table": "other_${system}"},
        {"target": {"operation": "append"}},
        {"target": {"truncate_partition_columns": [{"name": "loaded", "value": "${business_date}"}]}},
    ],
    ids=str,
)
def test_a_stage_that_takes_nothing_from_a_later_one_runs_ahead(backfill, keys):
    assert backfill("A", **keys).message == "2 batch stages succeeded. Nothing used the parameter typed."


def test_the_later_stage_of_a_pair_is_undone_alone_only_while_its_input_is_there(home, backfill):
    backfill()
    last, first = (str(run.job_instance_id) for run in home.guzzle.command("runs", "name=add").runs)
    refusal = failure(home.guzzle.command, "undo", first, last, "--yes")
    assert "B 2024-03-01 could not run again, since A has gone on" in str(refusal)
    home.guzzle.command("undo", last, "--yes")
    home.guzzle.run_stage()
    assert home.rows() == [("01",), ("02",)]
    home.guzzle.command("undo", *(str(batch.batch_id) for batch in home.guzzle.command("batches").batches), "--yes")
    assert not home.path().exists()
