"""The forms do what the user saw and agreed to, and no more."""

import pytest

from support.batches import contexts, group
from support.forms import open_ui
from support.workspace import Workspace

CHANGED = "The plan has changed since it was shown"


@pytest.fixture
def shop(home, monkeypatch):
    monkeypatch.chdir(home.root)
    home.ingestion({"id": "int"}, pattern="${business_date[8..9]}.csv", reject={})
    group(home, "g", ["job"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "g"}]})
    return home


def run_day(home, day, content):
    home.file(f"{day:02}.csv", content)
    home.guzzle.init_batch(business_date=f"2024-03-{day:02}")
    home.guzzle.run_stage()


def batches(home):
    return [batch["status"] for batch in home.guzzle.command("batches").to_json()]


def test_a_replay_is_refused_once_a_later_date_has_run(shop):
    run_day(shop, 1, "id\n1\n")
    ui = open_ui(shop, "monitor").click("job").click("Repair").click("Replay from its date…")
    assert "Replay 1 date" in ui.text
    run_day(shop, 2, "id\n2\n")
    version = shop.version()
    assert CHANGED in ui.click("Carry this out").text and "Replay 2 dates" in ui.text
    assert shop.version() == version
    assert "ran 2 dates again" in ui.click("Carry this out").text
    assert shop.rows() == [(1,), (2,)]


def test_a_retry_is_refused_once_its_corrections_have_changed(shop):
    run_day(shop, 1, "id\n1\nbad\n")
    ui = open_ui(shop, "monitor").click("job").click("Repair")
    next(box for box in ui.controls() if getattr(box, "placeholder", "") == "optional").value = "fixes.csv"
    ui.click("Export rejects")
    fixes = shop.root / "fixes.csv"
    exported = fixes.read_text()
    fixes.write_text(exported.replace("bad", "2"))
    assert "Load 1 reject" in ui.click("Retry rejects…").text
    fixes.write_text(exported.replace("bad", "3"))
    assert CHANGED in ui.click("Carry this out").text
    assert shop.rows() == [(1,)]
    ui.click("Carry this out")
    assert shop.rows() == [(1,), (3,)]


def test_an_export_asks_before_it_replaces_corrections(shop):
    run_day(shop, 1, "id\n1\nbad\n")
    (shop.root / "job_rejects.xlsx").write_text("mine")
    ui = open_ui(shop, "monitor").click("job").click("Repair").click("Export rejects")
    assert "Replace job_rejects.xlsx?" in ui.text
    assert "Nothing was done" in ui.click("Cancel").text and not ui.buttons("Carry this out")
    assert (shop.root / "job_rejects.xlsx").read_text() == "mine"


def test_loading_files_again_says_how_many_rows_would_double_and_asks(shop):
    run_day(shop, 1, "id\n1\n2\n")
    ui = open_ui(shop, "run").set("business_date", "2024-03-01").tick("Load files again that are already loaded")
    assert "Add 2 rows again?" in ui.click("Run").text and not ui.buttons("Open in Monitor")
    assert shop.rows() == [(1,), (2,)]
    assert "SUCCESS" in ui.click("Carry this out").text
    assert shop.rows() == [(1,), (1,), (2,), (2,)]


def test_initialising_without_dates_shows_the_count_and_asks(shop):
    shop.guzzle.init_batch(business_date="2024-03-01")
    ui = open_ui(shop, "batches").click("Initialise")
    count = int(ui.text.partition("Make ")[2].split()[0].replace(",", ""))
    assert count > 365 and len(batches(shop)) == 1
    assert f"Made {count:,} batches" in ui.click("Carry this out").text


def test_a_question_is_withdrawn_when_its_subject_is_left(shop):
    shop.guzzle.init_batch(start_date="2024-03-01", increments=2)
    ui = open_ui(shop, "batches").click("OPEN").click("Skip this batch…")
    assert "Skip the batch of system=shop for 2024-03-02?" in ui.text
    assert not ui.click("OPEN", 1).buttons("Carry this out")
    assert batches(shop) == ["OPEN", "OPEN"]


def test_an_imported_sheet_goes_to_the_homes_jobs_and_asks_before_it_replaces_one(home):
    home.put("src", [{"id": 1}])
    path = home.processing("append", sql="SELECT id FROM src")
    home.guzzle.command("export", "excel", home.root / "book.xlsx")
    mine = home.processing("overwrite", sql="SELECT id + 1 AS id FROM src").read_text()
    ui = open_ui(home, "tools").click("Import Excel").set("Workbook", str(home.root / "book.xlsx")).click("Run")
    assert f"Replace {path}?" in ui.text and path.read_text() == mine
    ui.click("Carry this out")
    assert "append" in path.read_text()


def test_text_that_a_field_cannot_read_is_marked_and_nothing_is_saved(shop):
    path = shop.root / "conf/default/batch-config/job-groups/g.yml"
    before, ui = path.read_text(), open_ui(shop, "groups")
    box = ui.cell(0, "Parameters")
    box.value = "region: north"
    ui.set("Jobs at a time", "3")
    assert "Correct the marked field" in ui.click("Save").text and "Saved" not in ui.text
    assert ui.having("wrong") == [box] and path.read_text() == before
    box.value = "region=north"
    assert "Saved" in ui.click("Save").text and not ui.having("wrong")
    assert "region: north" in path.read_text()


@pytest.fixture
def workspace(home, monkeypatch):
    monkeypatch.chdir(home.root)
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(home.root / "profiles"))
    with Workspace() as workspace:
        for name, value in workspace.environment.items():
            monkeypatch.setenv(name, value)
        yield workspace


def write_list(home, *tables):
    header = "project_name,source_table_name,target_table_name,target_catalog,target_schema,connection_name\n"
    rows = (f"{project},{table},{table},main,sales,sf\n" for project, table in (name.split(".") for name in tables))
    (home.root / "tables.csv").write_text(header + "".join(rows))


def published(home, workspace, *tables):
    write_list(home, *tables)
    ui = open_ui(home, "bundles").set("Connector", "salesforce").set("Table list", "tables.csv")
    ui.card("Targets").controls()[1].value = workspace.host
    return ui.click("Generate").click("Plan").click("Publish")


@pytest.mark.slow
def test_a_ticked_plan_is_refused_once_the_bundle_has_changed(home, workspace):
    ui = published(home, workspace, "crm.a", "crm.b", "crm.c")
    write_list(home, "crm.a", "crm.b")
    ui.click("Generate").click("Plan").tick("I agree to what the plan deletes")
    write_list(home, "crm.a")
    targets = f'{{"dev": {{"workspace_host": "{workspace.host}"}}}}'
    home.guzzle.command("bundle", "generate", "salesforce", "--input-config", "tables.csv", "--targets", targets)
    workspace.calls.clear()
    assert CHANGED in ui.click("Publish").text and "with 2 tables at risk?" in ui.text
    assert workspace.writes == []
    ui.click("Carry this out")
    assert [len(spec["ingestion_definition"]["objects"]) for spec in workspace.pipelines.values()] == [1]


@pytest.mark.slow
def test_every_generated_project_is_published_and_a_removed_one_is_planned(home, workspace):
    ui = published(home, workspace, "crm.a", "erp.b", "hr.c")
    assert len(workspace.pipelines) == 3
    write_list(home, "crm.a", "erp.b")
    assert "main.sales.c" in ui.click("Generate").click("Plan").card("Publish").text
    ui.tick("I agree to what the plan deletes").click("Publish")
    assert len(workspace.pipelines) == 2


@pytest.mark.slow
def test_a_dead_deployments_lock_is_taken_and_tables_are_dropped_by_buttons(home, workspace):
    ui = published(home, workspace, "crm.a", "erp.b")
    write_list(home, "crm.a")
    ui.click("Generate").click("Plan").click("Plan to drop those tables")
    publishing = ui.card("Publish").text
    assert publishing.index("is dropped") < publishing.index("I agree to what the plan deletes")
    for state in [path for path in workspace.files if path.endswith("/guzzle/state.json")]:
        workspace.files[state.replace("guzzle/state.json", "state/deploy.lock")] = b'{"ID": "dead", "User": "ci"}'
    assert "ci has been deploying" in ui.tick("I agree to what the plan deletes").click("Publish").text
    ui.click("Take the lock")
    assert len(workspace.pipelines) == 1 and "--drop-tables" in ui.lines[-1]


def test_a_delta_list_is_read_in_the_headers_environment_and_its_yaml_is_folded(home, monkeypatch):
    monkeypatch.chdir(home.root)
    for name in ("dev", "prod"):
        home.conf(f"instance/environments/{name}", {"endpoint_mapping": {"lake": "lake"}})
    columns = ("project_name", "source_table_name", "target_table_name", "target_catalog", "target_schema")
    home.put("wanted", [dict.fromkeys([*columns, "connection_name"], "a")])
    targets = '{"dev": {"workspace_host": "https://example.invalid"}}'
    words = ["salesforce", "--input-config", "wanted", "--endpoint", "lake", "--targets", targets]
    preview = home.guzzle.command("bundle", "preview", *words, "environment=prod")
    assert preview._repr_html_().count("<details") == len(preview.files)

    ui = open_ui(home, "bundles", "environment=prod").set("Connector", "salesforce").set("Table list", "wanted")
    ui.card("Targets").controls()[1].value = "https://example.invalid"
    for button in [button for button in ui.having("quiet") if "more option" in button.description]:
        ui.click(button.description)
    assert "tables 1" in ui.set("Endpoint", "lake").click("Preview").text and "--environment prod" in ui.lines[0]
