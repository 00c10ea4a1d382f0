"""Inputs, settings, output and preview."""

import csv
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
import pytest
import yaml
from deltalake import write_deltalake
from openpyxl import Workbook

from guzzle_magic import bundles
from guzzle_magic.bundles import ConfigurationError, ValidationError
from guzzle_magic.display.blocks import Picture
from guzzle_magic.frontends.cli import main
from support.bundles import row, rows


def test_a_database_project_in_full(desk):
    cells = {
        "scd_type": "scd_type_2",
        "tags": '{"team": "ops"}',
        "gateway_worker_type": "W",
        "timezone": "europe/paris",
    }
    cells |= {"slot_name": "slot", "publication_name": "pub", "notify_on_failure": "b@example.com; a@example.com"}
    desk.targets["dev"]["root_path"] = "~/shop"
    desk.generate(
        [row("Invoice", target_table_name="", exclude_columns="x, y", **cells)], connector="PostgreSQL_standard"
    )
    assert desk.read("databricks.yml") == yaml.safe_load("""
        bundle: {name: shop}
        include: ["resources/*.yml"]
        targets:
          dev: {mode: development, workspace: {host: "https://dev.example.com", root_path: ~/shop}, default: true}
    """)
    assert desk.gateways() | desk.pipelines() | desk.jobs() == yaml.safe_load("""
        gateway_shop_01_g01:
          name: shop_01_g01
          gateway_definition:
            {connection_name: link, gateway_storage_catalog: lake, gateway_storage_schema: raw,
             gateway_storage_name: shop_01_g01}
          catalog: lake
          schema: raw
          continuous: true
          tags: {team: ops}
          clusters: [{num_workers: 1, node_type_id: W}]
        pipeline_shop_01_g01_p01:
          name: shop_01_g01_p01
          catalog: lake
          schema: raw
          tags: {team: ops}
          ingestion_definition:
            ingestion_gateway_id: ${resources.pipelines.gateway_shop_01_g01.id}
            objects:
              - table:
                  {source_catalog: erp, source_schema: dbo, source_table: Invoice,
                   destination_catalog: lake, destination_schema: raw, destination_table: Invoice,
                   table_configuration: {scd_type: SCD_TYPE_2, exclude_columns: [x, "y"]}}
            source_configurations:
              - catalog: {source_catalog: erp, postgres: {slot_config: {slot_name: slot, publication_name: pub}}}
        job_shop_01_g01_p01:
          name: shop_01_g01_p01
          schedule: {quartz_cron_expression: "0 */15 * * * ?", timezone_id: Europe/Paris}
          email_notifications: {on_failure: [a@example.com, b@example.com]}
          tags: {team: ops}
          tasks:
            - task_key: run_pipeline
              pipeline_task: {pipeline_id: "${resources.pipelines.pipeline_shop_01_g01_p01.id}"}
    """)


@pytest.mark.parametrize(
    ("connector", "kind", "source"),
    [
        ("salesforce", "table", {"source_schema": "objects", "source_table": "a"}),
        ("servicenow", "table", {"source_schema": "dbo", "source_table": "a"}),
        ("google_analytics", "table", {"source_catalog": "erp", "source_schema": "dbo", "source_table": "a"}),
        ("workday_reports", "report", {"source_url": "https://w/r?a=1&b=2"}),
    ],
)
def test_each_application_names_its_objects(desk, connector, kind, source):
    desk.generate([row("a", source_url="https://w/r?a=1&b=2", primary_keys="id")], connector=connector)
    destination = {"destination_catalog": "lake", "destination_schema": "raw", "destination_table": "a"}
    assert desk.pipelines()["pipeline_shop_01_p01"]["ingestion_definition"] == {
        "connection_name": "link",
        "objects": [{kind: source | destination | {"table_configuration": {"primary_keys": ["id"]}}}],
    }


def test_all_bad_rows_are_reported_together_and_nothing_is_written(desk, capsys):
    desk.generate(rows("ab"))
    before = {path: path.read_bytes() for path in desk.output.rglob("*.yml")}
    records = [
        row("a", subgroup="1"),
        row("b", target_schema="", schedule="0 9 1 * 1"),
        row("c d", include_columns="x", exclude_columns="y"),
        row("e", subgroup="1", connection_name="other", timezone="Paris"),
        row("f", notify_on_failure="ops"),
        row("g", prefix="x", tags=",".join(f"k{n}=v" for n in range(22)), source_table_name="${nope}"),
    ]
    with pytest.raises(ValidationError) as refusal:
        desk.generate(records, output_config="result.csv")
    assert [(problem.line, problem.column) for problem in refusal.value.problems] == [
        *[(3, "schedule"), (3, "target_schema"), (4, "exclude_columns"), (4, "target_table_name")],
        *[(5, "connection_name"), (5, "timezone"), (6, "notify_on_failure"), (6, "subgroup")],
        *[(7, "source_table_name"), (7, "tags")],
    ]
    assert "line 3, column target_schema: The cell is blank" in str(refusal.value)
    assert {path: path.read_bytes() for path in desk.output.rglob("*.yml")} == before
    assert not (desk.folder / "result.csv").exists()


def test_a_ragged_line_is_a_bad_row(desk):
    path = desk.folder / desk.write(rows("abc"))
    path.write_text(path.read_text().replace(",b,b", ",b,b,surplus"))
    with pytest.raises(ValidationError, match=r"line 3.*Expected 8 fields, found 9"):
        desk.generate(path)


def test_rows_are_compared_by_their_meaning(desk):
    desk.generate([row("a", schedule="@daily", tags="a=1;b=2"), row("b", schedule="0 0 * * *", tags='{"b":2,"a":"1"}')])
    assert len(desk.jobs()) == 1


def test_strongest_first_are_override_cell_default_and_connector(desk):
    (desk.folder / "settings.yml").write_text("""
        default_values:
          "*": {project_name: shop, schedule: null}
          crm_01: {schedule: "@weekly"}
          forced: {schedule: "@weekly"}
          crn: {schedule: "@weekly"}
        override_input_config: {forced: {schedule: "@monthly"}}
    """)
    records = [row("a", prefix="crm"), row("b", prefix="own", schedule="@daily"), row("c", prefix="none")]
    records = [cells | {"project_name": ""} for cells in [*records, row("d", prefix="forced", schedule="@daily")]]
    result = desk.generate(records, settings="settings.yml")
    schedules = {key: job["schedule"]["quartz_cron_expression"] for key, job in desk.jobs().items()}
    assert schedules == {
        "job_crm_01_p01": "0 0 0 ? * 1",
        "job_forced_01_p01": "0 0 0 1 * ?",
        "job_own_01_p01": "0 0 0 * * ?",
    }
    assert result.warnings == ["The selector 'crn' of default_values matches no row. Did you mean 'crm'?"]


def test_columns_and_selectors_cannot_be_mixed(desk):
    with pytest.raises(ConfigurationError, match="mixed"):
        desk.generate(rows("a"), default_values={"schedule": "@daily", "shop": {"tags": "a=b"}})


def test_platform_limits_are_warned_of(desk):
    records = [*rows([f"t{n}" for n in range(250)]), row("T0", source_schema="x", target_schema="x")]
    warnings = desk.generate(records, connector="postgresql", limit=300, max_tables_per_gateway=300).warnings
    assert [w.split(" ", 4)[:4] for w in warnings] == [
        ["Databricks", "documents", "at", "most"],
        ["Databricks", "does", "not", "support"],
        ["No", "slot_name", "and", "publication_name"],
    ]


def test_the_result_table(desk):
    desk.generate(
        [row("a", note="keep")], connector="sql_server", default_values={"tags": "a=b"}, output_config="r.csv"
    )
    with open("r.csv") as file:
        (record,) = csv.DictReader(file)
    assert list(record.items())[8:] == [
        *[("note", "keep"), ("schedule", "*/15 * * * *"), ("gateway_catalog", "lake"), ("gateway_schema", "raw")],
        *[("gateway_worker_type", ""), ("gateway_driver_type", ""), ("tags", "a=b"), ("prefix", "shop")],
        *[("subgroup", "01"), ("gateway", "shop_01_g01"), ("pipeline_group", "shop_01_g01_p01")],
    ]


def test_a_workbook_with_a_cover_sheet_and_a_title(desk):
    workbook = Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Tables")
    records = [row("a", subgroup=2), row(2024, subgroup=2.0), row("c", subgroup="x y")]
    for cells in [
        ["Our tables"],
        [],
        [name.replace("_", " ").title() for name in records[0]],
        *(r.values() for r in records),
    ]:
        sheet.append(list(cells))
    workbook.save("tables.xlsx")
    with pytest.raises(ValidationError, match="row 6, column subgroup"):
        desk.generate("tables.xlsx")
    sheet.delete_rows(6)
    workbook.save("tables.xlsx")
    desk.generate("tables.xlsx")
    assert desk.layout() == {"shop_02_p01": ["a", "2024"]}
    workbook.copy_worksheet(sheet).merge_cells("B4:B5")
    workbook.save("tables.xlsx")
    with pytest.raises(ConfigurationError, match="Rows 4 to 5 are merged"):
        desk.generate("tables.xlsx", sheet="Tables Copy")
    with pytest.raises(ConfigurationError, match="--sheet"):
        desk.generate("tables.xlsx")
    assert desk.generate("tables.xlsx", sheet="Tables").changes == []


def test_a_delta_table_is_read_without_spark_by_path_or_endpoint(desk, home, monkeypatch):
    monkeypatch.setattr("guzzle_magic.engines.spark.sessions.active_session", lambda: None)
    table = pa.Table.from_pylist(rows("ab", primary_keys=["id", "day"]))
    table = table.append_column("tags", pa.array([[("team", "ops")], None], pa.map_(pa.string(), pa.string())))
    write_deltalake(home.path("list"), table)
    desk.generate(home.path("list"))
    assert desk.objects()[1]["table_configuration"] == {"primary_keys": ["id", "day"]}
    assert desk.pipelines()["pipeline_shop_01_p01"]["tags"] == {"team": "ops"}
    assert desk.generate("list", "--home", home.root, endpoint="lake").changes == []
    with pytest.raises(ConfigurationError, match="needs a Spark session"):
        desk.generate("main.config.tables")


def test_spark_reads_frames_names_and_paths(desk, spark):
    frame = spark.createDataFrame([row("a", primary_keys=["id"], tags={"team": "ops"})])
    frame.createOrReplaceTempView("bundle_tables")
    frame.write.format("delta").save(str(desk.folder / "list"))
    for source in (frame, "bundle_tables", desk.folder / "list"):
        result = bundles.run_pipeline_generation("salesforce", source, desk.output, desk.targets)
        assert result[["primary_keys", "tags"]].to_numpy().tolist() == [["id", '{"team": "ops"}']]
    with pytest.raises(FileNotFoundError, match="no_such_table"):
        bundles.run_pipeline_generation("salesforce", "no_such_table", desk.output, desk.targets, spark_session=spark)


def test_tapworks_python_interface(desk):
    frame, override = pd.DataFrame(rows("ab")), {"pause_status": "PAUSED"}
    connector = bundles.get_connector("Salesforce")
    results = [
        bundles.run_pipeline_generation("salesforce", frame, "out", desk.targets, None, override),
        bundles.run_pipeline_generation("salesforce", frame, "out", desk.targets, override_input_config=override),
        connector.run_complete_pipeline_generation(
            frame, "out", desk.targets, None, None, override, max_tables_per_pipeline=5
        ),
    ]
    assert [list(result.pause_status) for result in results] == [["PAUSED"] * 2] * 3
    assert "project_name" in bundles.get_connector_info("sql_server")["required_columns"]
    for error, name, source in [
        (ValueError, "oracle", frame),
        (FileNotFoundError, "salesforce", "missing.csv"),
        (ConfigurationError, "salesforce", [1]),
        (ConfigurationError, "salesforce", frame[:0]),
        (ConfigurationError, "salesforce", frame.drop(columns="target_schema")),
        (ConfigurationError, "salesforce", frame.assign(project_name="")),
    ]:
        with pytest.raises(error):
            bundles.run_pipeline_generation(name, source, "out", desk.targets)


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("-l", 0, "google_analytics\npostgresql\nsalesforce\nservicenow\nsql_server\nworkday_reports"),
        ("workday_reports -i", 0, "source_url"),
        ("--help", 0, "--max-tables-per-gateway"),
        ("salesforce --input-config t.csv", 1, "There are no targets"),
        ("salesforce --input-config t.csv --targets {", 1, "not valid JSON"),
        ('salesforce --input-config t.csv --targets {"dev":{}}', 1, "targets.dev.workspace_host"),
        ("salesforce --max-tables-per-pipeline many", 2, "invalid int value"),
        ("salesforce --nope", 2, "--nope"),
    ],
)
def test_flags_and_exit_status(desk, capsys, words, status, text):
    assert main(["bundle", "generate", *words.split()]) == status
    assert text in "".join(capsys.readouterr())


def test_a_preview_writes_nothing_and_shows_the_difference(desk):
    desk.generate(rows("ab"))
    before = {path: path.read_bytes() for path in desk.output.rglob("*.yml")}
    preview = desk.generate(rows("ac", schedule="0 9 * * 1"), verb="preview", output_config="r.csv")
    assert {path: path.read_bytes() for path in desk.output.rglob("*.yml")} == before
    assert not (desk.folder / "r.csv").exists()
    assert [(change.kind, change.table) for change in preview.changes] == [
        ("removed", "lake.raw.b"),
        ("added", "lake.raw.c"),
    ]
    assert "-              source_table: b\n+              source_table: c" in preview.diff
    (pipeline,) = preview.pipelines
    assert pipeline["schedule"] == "At 09:00 on Monday (UTC)"
    assert [f"{run:%a %H:%M}" for run in pipeline["next_runs"]] == ["Mon 09:00"] * 3
    desk.generate("tables.csv")
    assert preview.files == {name: (desk.output / name).read_text() for name in preview.files}


def test_a_preview_keeps_users_text_as_text_and_stays_small(desk):
    records = rows([f"<b>t{n}" for n in range(2000)], connection_name="<img src=x>")
    preview = desk.generate(records, verb="preview", connector="sql_server", limit=10)
    html = preview._repr_html_()
    assert ("<img" in html, "<b>t1" in html, len(html) < 200_000) == (False, False, True)
    (picture,) = (block for block in preview.blocks() if isinstance(block, Picture))
    assert "<img src=x>" in "".join(ElementTree.fromstring(picture.svg).itertext())
