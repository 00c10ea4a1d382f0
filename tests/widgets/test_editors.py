import json
from datetime import date
from textwrap import dedent

import ipywidgets as w
import pytest
import yaml
from pydantic import Field

from guzzle_magic import Guzzle
from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.frontends.command_line import split_words
from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.registry import DATASTORES, JOB_TYPES
from guzzle_magic.runtime.session import Session
from support.forms import View, open_ui

JOB = """\
    # Nightly.
    job: ingestion
    target: {endpoint: lake, properties: {table: out}}
    source:
      endpoint: inbox  # the drop folder
      properties:
        source_file_pattern: "*.csv"
    schema:
      columns:
        # the key
        - {name: id, data_type: {value: int, discard: false}}
        - name
    """


def saved(home, name):
    return yaml.safe_load((home.root / f"conf/{name}.yml").read_text())


def widget_state():
    return json.dumps(w.Widget.get_manager_state(), default=str)


def test_from_a_csv_file_to_a_loaded_table(home):
    home.file("Orders [1] 2024.csv", "id,Order Day,amount\n1,2024-03-01,1.50\n2,2024-03-02,-1\n")
    ui = open_ui(home, "jobs").set("Look in", "inbox").set("File or table", "Orders [1] 2024.csv")
    assert "amount: double" in ui.text
    ui.click("Use these columns").card("Columns").cell(2, "Valid if").value = "@ >= 0"
    assert "preview: nothing was written" in ui.click("Preview").text
    assert not home.path("orders").exists()
    ui.click("Save").click("Run…").click("Run")
    assert home.rows(table="orders") == [(1, date(2024, 3, 1), 1.5)]
    assert "Rejects of load_orders" in ui.click("Open in Monitor").text


def test_saving_changes_only_what_was_edited_and_its_line_does_the_same(home):
    path = home.job("job", JOB)
    ui = open_ui(home, "jobs")
    ui.card("Columns").cell(0, "Type").value = "bigint"
    ui.card("Columns").cell(1, "May be empty").value = "false"
    ui.set("How", "overwrite").click("Save")
    expected = dedent(JOB).replace("value: int", "value: bigint").replace("- name", "- {name: name, nullable: false}")
    assert path.read_text() == (expected := expected.replace("lake, ", "lake, operation: overwrite, "))
    path.write_text(dedent(JOB))
    line, _, body = ui.lines[0].partition("\n")
    Guzzle(home.root).command(*split_words(line.removeprefix("%%guzzle"), {}), cell=body)
    assert path.read_text() == expected


def test_mistakes_stand_beside_their_fields_and_stop_the_save(home):
    path = home.job("job", JOB)
    ui = open_ui(home, "jobs")
    ui.card("Target").set("Table", "a;b")
    ui.card("Columns").cell(1, "Type").value = "integr"
    assert "Not saved: 2 mistakes" in ui.click("Save").text
    assert "a;b" in ui.card("Target").field("Table").text
    assert "integr" in ui.card("Columns").text
    assert "gz-wrong" in ui.card("Columns").cell(1, "Type")._dom_classes
    assert path.read_text() == dedent(JOB)
    ui.card("Target").set("Table", "t")
    assert "a;b" not in ui.card("Target").text


def test_a_missing_section_marks_its_required_fields(home):
    ui = open_ui(home, "jobs")
    ui.controls(w.Text)[0].value = "new"
    assert "required" in ui.click("Save").card("Target").field("Write to").text


def test_a_change_on_disk_is_never_overwritten(home):
    path = home.job("job", JOB)
    ui = open_ui(home, "jobs").set("Description", "mine")
    path.write_text(theirs := dedent(JOB).replace("out", "theirs"))
    assert "changed on disk" in ui.click("Save").text
    assert path.read_text() == theirs
    assert ui.click("Discard changes").card("Target").field("Table").controls()[0].value == "theirs"


def test_a_file_that_is_not_yaml_is_reported_and_cannot_be_saved_over(home):
    path = home.conf("instance/physical-endpoints/inbox", "path: [")
    ui = open_ui(home, "connections")
    assert "not valid YAML" in ui.text
    assert not ui.buttons("Save")
    ui.click("Delete…").click("Carry this out")
    assert not path.exists()


def test_drafts_outlive_a_look_at_another_file(home):
    ui = open_ui(home, "connections").set("Folder", "elsewhere").choose("lake").choose("inbox")
    assert "unsaved changes" in ui.text
    ui.click("Save")
    assert saved(home, "instance/physical-endpoints/inbox")["path"] == "elsewhere"


def test_format_options_follow_the_format(home):
    home.job("job", JOB)
    ui = open_ui(home, "jobs")
    assert "Separator" not in ui.set("Format", "json").text
    ui.card("Source").unfold()
    assert "Separator" not in ui.text
    ui.set("Multiline", "true").click("Save")
    assert saved(home, "default/jobs/job")["source"]["properties"]["format_properties"] == {"multiline": True}


def test_two_quotes_stand_for_an_empty_value(home):
    home.ingestion(properties={"format_properties": {"quote_delimiter": "|"}})
    ui = open_ui(home, "jobs").set("Quote", "''").click("Save")
    assert saved(home, "default/jobs/job")["source"]["properties"]["format_properties"] == {"quote_delimiter": ""}
    assert ui.field("Quote").controls()[0].value == "''"


@pytest.mark.slow
@pytest.mark.parametrize("job_type", JOB_TYPES.entry_points())
def test_every_key_of_every_job_type_can_be_shown(home, job_type):
    ui = open_ui(home, "jobs").set("Type", job_type)
    ui.unfold()
    for button in [b for b in ui.controls(w.Button) if b.description.startswith("+ Add")]:
        View(button).click(button.description)
    titles = {field.alias or name for name, field in JOB_TYPES.load(job_type).model_fields.items()} - {"version"}
    asks = JOB_TYPES.load(job_type).asks
    assert all((asks[t].label if t in asks else t.replace("_", " ")).lower() in ui.text.lower() for t in titles)
    assert not [box for box in ui.controls(w.Textarea) if box.placeholder == "YAML"]


def test_odd_shapes_and_unknown_keys_are_kept_as_yaml(home):
    job = yaml.safe_load(dedent(JOB)) | {"schema": {"columns": {"id": "int"}}, "rejct": {"failure_threshold": 1}}
    home.job("job", job)
    ui = open_ui(home, "jobs")
    assert "Did you mean 'reject'?" in ui.field("Rejct").text
    ui.set("Rejct", "").set("Columns", "id: int\nday: date").click("Save")
    del job["rejct"]
    assert saved(home, "default/jobs/job") == job | {"schema": {"columns": {"id": "int", "day": "date"}}}


def test_a_wide_job_is_edited_page_by_page(home):
    home.ingestion({f"c{n}": "int" for n in range(45)})
    schema = (ui := open_ui(home, "jobs")).card("Columns")
    schema.click("Next").click("Next").click("↑").click("✕", 4)
    ui.click("Save")
    names = [column["name"] for column in saved(home, "default/jobs/job")["schema"]["columns"]]
    assert names == [f"c{n}" for n in (*range(39), 40, 39, 41, 42, 43)]


class Warehouse(Datastore):
    host: str = Field(description="Where it runs.")
    password: str


def test_a_plugin_gets_a_form_that_never_holds_its_secret(home, monkeypatch):
    plugin = type("EntryPoint", (), {"load": lambda self: Warehouse})()
    monkeypatch.setitem(DATASTORES.entry_points(), "warehouse", plugin)
    path = home.conf("instance/physical-endpoints/dw", "technology: warehouse\nhost: a\npassword: hunter2\n")
    ui = open_ui(home, "connections").set("Host", "b").click("Test").click("Save")
    assert path.read_text() == "technology: warehouse\nhost: b\npassword: hunter2\n"
    assert "Where it runs." in ui.text
    assert "hunter2" not in widget_state()
    monkeypatch.setenv("DW_PASSWORD", "swordfish")
    ui.field("Password").controls()[1].value = "DW_PASSWORD"
    ui.click("Save").click("Test")
    assert path.read_text().endswith("password: ${env:DW_PASSWORD}\n")
    assert "swordfish" not in widget_state()


def test_a_password_typed_into_a_url_is_taken_out(home):
    ui = open_ui(home, "connections").click("Computes").set("Remote", "sc://127.0.0.1:1/;token=hunter2")
    assert ui.field("Remote").controls()[0].value == "sc://127.0.0.1:1/;token=${env:PASSWORD}"
    assert "hunter2" not in widget_state()
    url = "sc://${env:USER}:${env:WORD}@127.0.0.1:1/a@b"
    assert ui.set("Remote", url).field("Remote").controls()[0].value == url


def test_groups_and_contexts(home):
    home.ingestion(name="a")
    home.ingestion(name="b")
    ui = open_ui(home, "groups")
    ui.controls()[0].value = "nightly"
    ui.set("Jobs at a time", "2").click("+ Add to jobs").click("+ Add to jobs").click("+ Add to jobs")
    ui.cell(0, "Job").value, ui.cell(1, "Job").value = "b", "a"
    ui.cell(0, "Parameters").value, ui.cell(0, "Depends on").value = "table=x, n=1", "a"
    ui.click("↑", 1).click("Save")
    assert saved(home, "default/batch-config/job-groups/nightly") == {
        "parallel": 2,
        "jobs": ["a", {"b": {"job_parameters": {"table": "x", "n": 1}, "depends_on": ["a"]}}],
    }
    ui.click("Contexts and stages").cell(0, "Job groups", grid=2).value = "nighty"
    assert "Did you mean 'nightly'?" in ui.click("Save").card("Context").text
    ui.cell(0, "Job groups", grid=2).value = "nightly"
    ui.click("Save")
    assert saved(home, "default/batch-config/common")["context_stage_mappings"] == [
        {"context": {"batch": "daily"}, "stages": [{"name": "STG", "job_groups": ["nightly"]}]}
    ]


def test_replaced_widgets_are_freed(home):
    home.job("a", JOB)
    home.job("b", JOB)
    ui = open_ui(home, "jobs")
    before = len(w.Widget.get_manager_state()["state"])
    ui.choose("b").choose("a")
    assert len(w.Widget.get_manager_state()["state"]) == before


def test_a_row_shows_what_it_has_no_column_for(home):
    strategies = ["1d", {"retention_strategy": "*d", "partitions": [{"city": "Hull"}], "day_of_week": 1}]
    section = {"endpoint": "lake", "housekeeping_column": "day", "retention_strategies": strategies}
    home.job("job", {"job": "housekeeping", "housekeeping": section | {"properties": {"table": "sales"}}})
    assert open_ui(home, "jobs").text.count("Also partitions: [{city: Hull}]") == 1


def test_a_commands_form_offers_the_homes_names_and_needs_no_home(home, tmp_path, monkeypatch):
    assert list(dict(open_ui(home, "sql").field("Endpoint").controls()[0].options)) == ["", "inbox", "lake"]
    formats = open_ui(home, "export", "job_metadata").field("Format").controls()[0]
    assert list(dict(formats.options)) == ["csv", "xlsx", "excel"]
    monkeypatch.chdir(tmp_path)
    assert "Environment" in View(call(Session(), Line(("ui", "import", "excel"))).app.widget).unfold().text


@pytest.mark.slow
def test_every_tool_has_a_form_and_a_schedule_can_be_saved(home):
    tools = open_ui(home, "tools")
    for button in tools.having("segments")[0].children:
        assert tools.click(button.description).lines
    home.ingestion()
    ui = open_ui(home, "groups").click("Schedules").set("When (cron)", "30 2 * * *")
    ui.unfold()
    ui.set("Job", "job").having("heading")[0].children[1].value = "nightly"
    ui.click("Save")
    assert saved(home, "schedules/nightly") == {"cron": "30 2 * * *", "job": "job"}


def test_a_source_shows_the_keys_and_the_format_that_go_with_it(home):
    target = {"endpoint": "lake", "properties": {"table": "out"}}
    home.conf("instance/physical-endpoints/web", {"technology": "rest", "url": "http://127.0.0.1:1"})
    for name, endpoint, key in (("api", "web", "uri"), ("copy", "lake", "table")):
        source = {"endpoint": endpoint, "properties": {key: "orders"}}
        home.job(name, {"job": "ingestion", "source": source, "target": target})
    ui = open_ui(home, "jobs")
    assert ui.card("Source").field("Format").controls()[0].value == "json"
    ui.card("Source").unfold()
    assert "Root path" in ui.card("Source").text
    assert "Format" not in ui.choose("copy").card("Source").text
