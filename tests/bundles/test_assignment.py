"""Tables keep their places."""

import random

import pytest
import yaml

from guzzle_magic.bundles import ConfigurationError, ValidationError
from support.bundles import row, rows


def as_another_tool_wrote_it(desk):
    for path in desk.output.rglob("*.yml"):
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text())))


@pytest.mark.parametrize("connector", ["salesforce", "sql_server"])
def test_random_edits_never_move_a_table_or_overfill_a_pipeline(desk, connector):
    rng, places = random.Random(5), {}
    everything = [row(f"t{n}", prefix=f"g{n % 2}", target_schema=f"s{n % 3}") for n in range(30)]
    for _ in range(12):
        desk.generate(
            rng.sample(everything, rng.randint(8, 26)), connector=connector, limit=3, max_tables_per_gateway=7
        )
        now = {table: name for name, tables in desk.layout().items() for table in tables}
        assert all(places[table] == now[table] for table in places.keys() & now.keys())
        assert max(map(len, desk.layout().values())) <= 3
        if connector == "sql_server":
            gateways = [name.rpartition("_")[0] for name in now.values()]
            assert max(map(gateways.count, gateways)) <= 7
        places = now


def test_earlier_output_is_understood_however_its_objects_are_written(desk):
    records = [row("a", include_columns="x"), row("008"), row("é'"), row("d")]
    desk.generate(records, limit=1)
    path = desk.output / "shop/resources/pipelines.yml"
    edited = path.read_text("utf-8").replace("destination_table: d", "destination_table: d  # by hand")
    path.write_text(edited, "utf-8", newline="\r\n")
    result = desk.generate(records[::-1], limit=1)
    assert (result.changes, list(desk.layout().values())) == ([], [["a"], ["008"], ["é'"], ["d"]])


def test_numbers_are_not_reused_below_the_highest(desk):
    desk.generate(rows("ab"), limit=1)
    desk.generate(rows("b"), limit=1)
    desk.generate(rows("bc"), limit=1)
    assert desk.layout() == {"shop_01_p02": ["b"], "shop_01_p03": ["c"]}


@pytest.mark.parametrize(
    ("connector", "names"),
    [("salesforce", ["new_p01", "shop_p01", "shop_p02"]), ("sql_server", ["new_g01p01", "shop_g01p01", "shop_g01p02"])],
)
def test_scheme_b_is_recognised_in_anyone_s_output(desk, connector, names):
    desk.generate(rows("a"), connector=connector, key_scheme="b")
    as_another_tool_wrote_it(desk)
    desk.generate([*rows("ba"), row("c", prefix="new")], connector=connector, limit=1)
    assert desk.layout() == dict(zip(names, [["c"], ["a"], ["b"]], strict=True))


def test_scheme_b_has_its_own_default_schedule_and_is_suggested_by_its_columns(desk):
    records = [row("a", pipeline_catalog="ops", pipeline_schema="logs")]
    assert "--key-scheme B" in desk.generate(records, verb="preview").warnings[0]
    desk.generate(records, key_scheme="B")
    assert desk.jobs()["job_shop_p01"]["schedule"]["quartz_cron_expression"] == "0 0 */6 * * ?"
    assert (desk.pipelines()["pipeline_shop_p01"]["catalog"], desk.objects()[0]["destination_catalog"]) == (
        "ops",
        "lake",
    )


def test_a_new_first_row_does_not_relocate_the_pipeline_or_gateway(desk):
    desk.generate(rows("b"), connector="sql_server")
    gateways = desk.gateways()
    desk.generate([row("a", target_schema="other"), row("b")], connector="sql_server")
    assert (desk.gateways(), desk.pipelines()["pipeline_shop_01_g01_p01"]["schema"]) == (gateways, "raw")


def test_letter_case_and_per_target_catalogs_do_not_make_a_table_new(desk):
    desk.generate(rows("ab"), limit=1)
    desk.targets["dev"]["catalogs"] = {"lake": "lake_dev"}
    for records in (rows("BA"), rows("ba")):
        assert desk.generate(records, limit=1).changes == []


def test_moving_needs_a_request(desk):
    desk.generate(rows("ab"))
    records = [row("a"), row("b", prefix="new")]
    assert "--allow-moves" in desk.generate(records).warnings[0]
    assert desk.layout() == {"shop_01_p01": ["a", "b"]}
    with pytest.raises(ValidationError, match="belongs to the project shop"):
        desk.generate([row("a"), row("b", project_name="hr")])
    (change,) = desk.generate(records, "--allow-moves").changes
    assert (change.kind, change.table, change.after) == ("moved", "lake.raw.b", "new_01_p01")


def test_damaged_earlier_output_stops_the_run_until_it_is_set_aside(desk):
    desk.generate(rows("ab"), limit=1)
    (desk.output / "shop/resources/pipelines.yml").write_text("<<<<<<< HEAD\nresources: [")
    with pytest.raises(ConfigurationError, match="--reassign"):
        desk.generate(rows("ba"), limit=1)
    desk.generate(rows("ba"), "--reassign", limit=1)
    assert desk.layout() == {"shop_01_p01": ["b"], "shop_01_p02": ["a"]}


def test_another_connector_s_project_is_kept(desk):
    desk.generate(rows("a"), connector="sql_server")
    assert "also holds shop" in desk.generate(rows("b", project_name="crm")).warnings[0]
    assert desk.layout() == {"shop_01_g01_p01": ["a"]}
