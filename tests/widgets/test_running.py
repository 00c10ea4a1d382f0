import threading

import ipywidgets as w
import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.plugins.registry import FORMS
from support.forms import View, open_ui
from support.workspace import Workspace

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def shop(home):
    home.ingestion({"id": "int"}, name="load", pattern="${business_date[0..9]}.csv", reject={})
    home.processing("overwrite", name="copy", sql="SELECT id, '${tag}' AS tag FROM out", properties={"table": "copy"})
    home.conf("default/batch-config/job-groups/g", {"auto_dependency": True, "jobs": ["copy", "load"]})
    context = {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": ["g"]}, {"name": "OUT"}]}
    home.conf("default/batch-config/common", {"context_stage_mappings": [context]})
    home.file("2024-03-01.csv", f"id\n1\n{MARKUP}\n")
    return home


def statuses(ui):
    return [button.description for button in ui.having("status")]


def test_a_group_runs_with_its_parameters_and_shows_in_the_monitor(shop):
    ui = open_ui(shop, "run").click("Job group").set("business_date", "2024-03-01").set("tag", "a b").click("Run")
    assert ui.lines == [f'%guzzle run job_group g business_date=2024-03-01 "tag=a b" --home {shop.root}']
    assert shop.rows(table="copy") == [(1, "a b")]
    assert "What waits for what" in ui.click("Open in Monitor").text
    assert "copy: SUCCESS" in ui.text
    assert "load: WARNING" in ui.text
    assert "Rows read" in ui.click("List its parts").click("load").click("Trend").text
    assert f"id: '{MARKUP}' is not a valid int" in ui.click("Rejects").text
    assert not [part for part in ui.controls(w.HTML) if "<img" in part.value]
    assert "No runs found" in ui.set("Status", "FAILED").text


def test_batches_fail_and_resume(shop):
    ui = open_ui(shop, "batches").set("From", "2024-03-01").set("To", "2024-03-02").click("Initialise")
    assert statuses(ui) == ["OPEN"] * 4
    assert statuses(ui.set("tag", "t").click("Run stages")) == ["FAILED", "OPEN", "WARNING", "SUCCESS"]
    assert "FAILED load 0 read No file matches" in ui.click("FAILED").text
    shop.file("2024-03-02.csv", "id\n2\n")
    assert statuses(ui.click("Resume")) == ["SUCCESS", "SUCCESS", "WARNING", "SUCCESS"]
    assert shop.rows(table="copy") == [(1, "t"), (2, "t")]


def test_batches_turn_pages_and_skip_only_when_confirmed(shop):
    ui = open_ui(shop, "batches").set("From", "2024-03-01").set("To", "2024-03-11").click("Initialise")
    assert statuses(ui.click("Older").click("OPEN").click("Skip this batch…")) == ["OPEN", "OPEN"]
    assert statuses(ui.click("Carry this out")) == ["SKIPPED", "SKIPPED"]
    assert statuses(ui.click("Newer")) == ["OPEN"] * 20


def test_stop_aborts_a_long_run(home):
    home.ingestion(source={"on_missing": "wait"})
    ui, is_waiting = open_ui(home, "run"), threading.Event()
    progress = ui.having("console")[0].children[1].children[1]
    progress.observe(lambda change: "job" in change["new"] and is_waiting.set(), "value")
    ui.click("Run", waits=False)
    assert is_waiting.wait(120)
    assert "still running" in ui.click("Run", waits=False).text
    assert "ABORTED" in ui.click("Stop").text
    assert not ui.buttons("Stop")
    assert [run["status"] for run in home.guzzle.command("runs").to_json()] == ["ABORTED"]


def test_on_databricks_a_run_is_handed_over(shop, monkeypatch):
    ui = open_ui(shop, "run")
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    assert "Copy this line" in ui.click("Run").text
    assert not (shop.root / ".guzzle").exists()


def test_among_several_environments_none_is_chosen_for_the_user(shop):
    for name in ("a_prod", "dev"):
        shop.conf(f"instance/environments/{name}", {"custom_parameters": {"tag": name}})
    ui = open_ui(shop, "run")
    assert "Use “Environment”" in ui.click("Run").text
    ui.controls(w.Dropdown)[0].value = "dev"
    assert "environment=dev" in ui.lines[0]
    assert ui.field("tag").controls()[0].placeholder == "dev"


def test_a_broken_file_shows_its_mistake_wherever_it_is_met(shop):
    ui = open_ui(shop, "run")
    shop.conf("default/batch-config/common", "context_stage_mapings: []")
    assert "Did you mean 'context_stage_mappings'?" in ui.click("Stages").text
    assert "Did you mean" not in ui.click("Job").text


def test_a_password_written_in_an_environment_stays_out_of_every_tab(shop):
    shop.conf("instance/environments/dev", {"custom_parameters": {"tag": "t", "db_password": "hunter2"}})
    ui = open_ui(shop).tab("Develop").tab("Connections").click("Environments")
    ui.tab("Jobs").tab("Groups").tab("Operate")
    ui.set("Name", "load").set("business_date", "2024-03-01").click("Run").click("Open in Monitor")
    assert "business_date" in ui.click("Summary").text
    assert "hunter2" not in str(w.Widget.get_manager_state())


@pytest.mark.slow
def test_a_destructive_plan_is_published_only_with_consent(home, monkeypatch):
    header = "project_name,source_table_name,target_table_name,target_catalog,target_schema,connection_name\n"
    monkeypatch.chdir(home.root)
    with Workspace() as workspace:
        for name, value in workspace.environment.items():
            monkeypatch.setenv(name, value)
        ui = open_ui(home, "bundles").set("Connector", "salesforce").set("Table list", "tables.csv")
        ui.cell(0, "Workspace host").value = workspace.host
        (home.root / "tables.csv").write_text(header + "crm,A,a,main,s,sf\ncrm,B,b,main,s,sf\n")
        assert ui.click("Generate").buttons("Publish")[0].disabled
        ui.click("Plan").click("Publish")
        (home.root / "tables.csv").write_text(header + "crm,A,a,main,s,sf\n")
        assert ui.click("Generate").click("Plan").buttons("Publish")[0].disabled
        (pipeline,) = workspace.pipelines.values()
        assert len(pipeline["ingestion_definition"]["objects"]) == 2
        ui.tick("I agree to what the plan deletes").click("Publish")
        (pipeline,) = workspace.pipelines.values()
        assert len(pipeline["ingestion_definition"]["objects"]) == 1


def test_any_command_has_a_form(shop):
    shop.run("load", business_date="2024-03-01")
    assert "42" in open_ui(shop, "sql").set("Query", "SELECT id + 41 FROM out").click("Run").text
    ui = open_ui(shop, "export", "job_metadata").set("Job name", "load, copy").set("Target", str(shop.root / "x y"))
    ui.click("Run")
    assert len((shop.root / "x y/job_metadata.csv").read_text().splitlines()) == 3
    with pytest.raises(GuzzleError, match="Did you mean 'monitor'"):
        open_ui(shop, "monitr")


def test_without_a_home_one_is_offered(tmp_path, monkeypatch):
    from guzzle_magic.commands.dispatch import Line, call
    from guzzle_magic.runtime.session import Session

    monkeypatch.chdir(tmp_path)
    ui = View(call(Session(), Line(("ui",))).app.widget).click("Start empty")
    assert "It holds 0 files" in ui.tab("Develop").tab("Connections").click("Test").text
    assert ui.lines == ["%guzzle config try endpoint inbox"]


@pytest.mark.parametrize("form", FORMS.entry_points())
def test_every_tab_opens_in_an_empty_home_and_writes_nothing(home, form):
    before = set(home.root.rglob("*"))
    ui = open_ui(home, form)
    for switch in ui.having("segments")[:1]:
        for button in switch.children:
            assert "app-error" not in str([part.value for part in ui.click(button.description).controls(w.HTML)])
    assert set(home.root.rglob("*")) == before


def test_a_page_without_a_kernel_shows_the_commands(home):
    from IPython.core.formatters import DisplayFormatter

    bundle, _ = DisplayFormatter().format(home.guzzle.command("ui"))
    assert "model_id" in bundle["application/vnd.jupyter.widget-view+json"]
    for kind in ("text/html", "text/plain"):
        assert "run job_group" in bundle[kind]
        assert "Box(" not in bundle[kind]


def test_only_delta_endpoints_are_offered_to_tail(home):
    home.conf("default/logical-endpoints/gold", {"technology": "Delta"})
    home.conf("default/logical-endpoints/drop", {"technology": "file"})
    home.conf("instance/physical-endpoints/broken", "a: [")
    assert set(open_ui(home, "tail").field("Destination").controls()[0].options) == {"gold", "lake", "BigQuery"}
