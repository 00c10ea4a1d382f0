"""The editors show what the task needs, fill in what follows, and offer names to pick."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date

import ipywidgets as w
import pytest
import yaml

from guzzle_magic.authoring.editing.kinds import KINDS
from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.config.model import Model, nested_types
from guzzle_magic.plugins.registry import DATASTORES, FORMATS, JOB_TYPES
from guzzle_magic.runtime.session import Session
from support.forms import View, open_ui, text_of
from support.programs import require


def job_file(home, name="job"):
    return yaml.safe_load((home.root / f"conf/default/jobs/{name}.yml").read_text())


def labels(view):
    return {text_of(label).removesuffix(" *") for label in view.having("label")}


def choices(view):
    return [value for _, value in view.controls(w.Dropdown)[0].options if value]


@pytest.fixture
def database(home):
    home.conf("instance/physical-endpoints/db", {"technology": "jdbc", "url": "sqlite:///shop.db"})
    with closing(sqlite3.connect(home.root / "shop.db")) as connection:
        connection.executescript("CREATE TABLE items (id integer primary key); INSERT INTO items VALUES (1)")


def test_models_ask_only_for_keys_that_they_have():
    pending = [model for plugins in (JOB_TYPES, DATASTORES, FORMATS) for model in plugins.working().values()]
    pending += (kind.base_model for kind in KINDS.values())
    for model in pending:
        assert model.asks.keys() <= {field.alias or name for name, field in model.model_fields.items()}, model
        parts = (part for field in model.model_fields.values() for part in nested_types(field.annotation))
        pending += {part for part in parts if isinstance(part, type) and issubclass(part, Model)} - set(pending)


def test_the_source_decides_which_options_there_are(home, database):
    home.conf("instance/physical-endpoints/api", {"technology": "rest", "url": "http://127.0.0.1:1"})
    source = open_ui(home, "jobs").card("Source")
    assert labels(source) == {"Read from"}
    assert {"Files", "Date format", "Separator"} <= labels(source.set("Read from", "inbox"))
    assert "Sheet name" in labels(source.set("Format", "excel")) and "Separator" not in labels(source)
    assert not {"Table", "Watermark", "Address", "Retries"} & labels(source.unfold())
    assert {"Table", "Or a query", "Watermark"} <= labels(source.set("Read from", "db"))
    assert not {"Files", "Encoding", "Address"} & labels(source)
    assert {"Address", "Pages by"} <= labels(source.set("Read from", "api"))
    assert "Next page is at" in labels(source.set("Pages by", "cursor"))


def test_the_operation_decides_too_and_the_chosen_control_stays_on_the_page(home):
    home.ingestion()
    target = open_ui(home, "jobs").card("Target")
    how = target.field("How").controls()[0]
    assert not {"Key columns", "Delete absent rows", "File or folder"} & labels(target)
    assert {"Key columns", "Delete absent rows"} <= labels(target.set("How", "merge"))
    assert target.field("How").controls()[0] is how


def test_a_databases_login_and_an_uploads_approval_are_up_front(home, database):
    assert {"Username", "Password"} <= labels(open_ui(home, "connections"))
    assert "Needs approval" in labels(open_ui(home, "uploads").click("Templates"))


def test_a_history_brings_its_columns_and_is_previewed_for_a_date(home):
    home.put("src", [{"id": 1, "city": "Hull"}])
    home.processing("append")
    ui = open_ui(home, "jobs").set("How", "effective_date_merge")
    assert "effective_date_merge needs “Key columns”" in ui.field("How").text
    keys = ui.field("Key columns")
    assert choices(keys) == ["id", "city"]
    keys.controls(w.Dropdown)[0].value = "id"
    assert "2031-05-06" in ui.set("business_date", "2031-05-06").click("Preview").text
    ui.click("Save")
    added = [column["name"] for column in job_file(home)["target"]["additional_columns"]]
    assert added == ["valid_from", "valid_to", "is_current"]
    ui.set("How", "merge").click("Save")
    assert "additional_columns" not in job_file(home)["target"]


def test_an_unsaved_job_has_fields_for_its_parameters(home):
    home.file("north_2024-03-01.csv", "id\n707\n")
    ui = open_ui(home, "jobs").pick("inbox", "north_2024-03-01.csv")
    ui.set("Files", "${region}_${business_date[0..9]}.csv").set("region", "north").set("business_date", "2024-03-01")
    assert "707" in ui.click("Preview").text
    assert not list(home.root.glob("conf/default/jobs/*"))


def test_changing_the_type_and_back_keeps_the_draft(home):
    home.file("a.csv", "id\n1\n")
    ui = open_ui(home, "jobs").pick("inbox", "a.csv").set("Type", "processing")
    assert "Files" not in labels(ui)
    ui.set("Type", "external").set("Type", "ingestion").click("Save")
    home.run("load_a")
    assert home.rows(table="a") == [(1,)]
    assert job_file(home, "load_a")["schema"]["columns"] == [{"name": "id", "data_type": "bigint"}]


def test_a_type_that_the_sample_has_corrected_is_used_and_a_chosen_one_stays(home):
    home.file("a.csv", "day,price\n01/02/2024,1.5\n")
    ui = open_ui(home, "jobs").pick("inbox", "a.csv")
    assert ui.cell(0, "Type").value == "string"
    ui.cell(1, "Type").value = "decimal(9,2)"
    ui.set("Date format", "dd/MM/yyyy").click("Take columns from a file or table").pick("inbox", "a.csv")
    assert [ui.cell(row, "Type").value for row in (0, 1)] == ["date", "decimal(9,2)"]


def test_the_picker_asks_for_the_format_of_doubtful_dates(home):
    home.file("a.csv", "day\n01/02/2024\n")
    ui = open_ui(home, "jobs").set("Look in", "inbox").set("File or table", "a.csv")
    assert "To give it a type, set “Date format”" in ui.text
    assert "day: date" in ui.set("Date format", "dd/MM/yyyy").text
    ui.click("Use these columns").click("Save")
    home.run("load_a")
    assert home.rows(table="a") == [(date(2024, 2, 1),)]


def test_a_second_file_takes_the_place_of_the_first(home):
    home.file("orders.csv", "id,amount\n1,2\n")
    home.file("people.json", '{"id": "a", "name": "Ann"}\n')
    ui = open_ui(home, "jobs").pick("inbox", "orders.csv").set("Separator", ",")
    ui.click("Take columns from a file or table").pick("inbox", "people.json").click("Save")
    home.run("load_people")
    assert home.rows(table="people") == [("a", "Ann")]


@pytest.mark.parametrize("start", ["jobs", "connections"])
def test_a_database_offers_to_be_mirrored(home, database, start):
    ui = open_ui(home, start)
    if start == "jobs":
        assert not ui.set("Look in", "inbox").buttons("Mirror all its tables")
        ui.set("Look in", "db").click("Mirror all its tables")
    else:
        assert not ui.choose("lake").buttons("Mirror it…")
        ui.choose("db").click("Mirror it…")
    ui.click("Save")
    home.run("mirror_db")
    assert home.rows(table="items") == [(1,)]


def test_paths_tables_and_dependencies_are_picked(home):
    home.file("in/a.csv", "id\n")
    home.put("sales", [{"id": 1}])
    for name in "abc":
        home.ingestion(name=name)
    home.conf("default/batch-config/job-groups/all", {"jobs": ["a", "b"]})
    jobs = open_ui(home, "jobs")
    assert (choices(jobs.field("Files")), choices(jobs.card("Target").field("Table"))) == (["in/a.csv"], ["sales"])
    assert choices(open_ui(home, "connections").field("Folder")) == [
        *("data", "data/inbox", "data/inbox/in", "data/lake", "data/lake/shop")
    ]
    groups = open_ui(home, "groups")
    groups.cell(1, "Job").value = "c"
    first, second = map(View, groups.having("with-list"))
    assert (choices(first), choices(second)) == (["c"], ["a"])
    second.controls(w.Dropdown)[0].value = "a"
    assert "depends_on: [a]" in groups.click("Save").lines[0]


def test_the_paths_of_tail_bundles_and_tools_are_picked_from_the_working_folder(home, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("work"))
    ui = open_ui(home, "tools").click("Import Excel")
    (folder / "drop").mkdir()
    for name in ("drop/Map.XLSX", "drop/~$Map.xlsx", "tables.csv", "rule.yaml"):
        (folder / name).touch()
    assert choices(ui.click("Import Excel").field("Workbook")) == ["drop/Map.XLSX"]
    assert choices(open_ui(home, "bundles").field("Table list")) == ["tables.csv", "drop/Map.XLSX"]
    tail = open_ui(home, "tail")
    tail.field("Folder or file").controls(w.Dropdown)[0].value = "drop"
    assert "tail -s drop" in tail.lines[0] and choices(tail.click("A rule file").field("Rule file")) == ["rule.yaml"]


def test_a_missing_table_is_marked_at_its_field(home):
    ui = (
        open_ui(home, "jobs")
        .set("Type", "processing")
        .set("Read from", "lake")
        .set("Write to", "lake")
        .click("Preview")
    )
    assert "required" in ui.field("Query").text and "required" in ui.field("Table").text and "properties" not in ui.text


def test_settings_pick_their_endpoint(home):
    assert open_ui(home, "connections").click("Settings").field("Default endpoint").controls(w.Dropdown)


def test_invalid_yaml_opens_as_its_problem_and_not_as_a_blank_job(home):
    path = home.job("job", "job: [")
    ui = open_ui(home, "jobs")
    assert "not valid YAML" in ui.text
    assert not ui.buttons("Save") and "Read from" not in ui.text
    path.write_text("job: ingestion")
    assert "Read from" in ui.click("Read it again").text


@pytest.mark.parametrize("typed", ["my job.yml", "my job.YAML", "my job"])
def test_a_typed_file_ending_is_not_doubled(home, typed):
    home.file("a.csv", "id\n1\n")
    ui = open_ui(home, "jobs").pick("inbox", "a.csv").name(typed).click("Save")
    assert [path.name for path in home.root.glob("conf/default/jobs/*")] == ["my job.yml"]
    assert ui.controls(w.Select)[0].value == "my job"


def test_a_job_is_renamed_and_deleted_after_its_plan_is_shown(home):
    for name in "ab":
        home.ingestion(name=name)
    group = home.conf("default/batch-config/job-groups/all", {"jobs": ["a", "b"]})
    ui = open_ui(home, "jobs").click("Rename…")
    ui.having("heading")[-1].children[0].value = "orders"
    assert "all.yml:2" in ui.click("Rename").text
    assert (ui.lines[0].split()[:6], group.read_text()) == (
        ["%guzzle", "config", "rename", "job", "a", "orders"],
        "jobs:\n- a\n- b\n",
    )
    assert ui.click("Carry this out").controls(w.Select)[0].value == "orders"
    ui.click("Delete…").click("Cancel").click("Delete…").click("Carry this out")
    assert (ui.controls(w.Select)[0].options, group.read_text()) == (("b",), "jobs:\n- b\n")


def test_git_discards_and_restores(home):
    require(shutil.which("git"), "Git", "git")
    ui = open_ui(home, "git").click("Start a repository").set("Message", "First").click("Commit")
    path = home.ingestion()
    open_ui(home, "git").click("Discard…").click("Carry this out")
    assert not path.exists()
    home.ingestion()
    ui = open_ui(home, "git").set("Message", "Second").click("Commit")
    (commits,) = ui.card("History").controls(w.Select)
    commits.value = commits.options[-1][1]
    assert "deleted · conf/default/jobs/job.yml" in str(ui.click("Restore…").click("Carry this out").controls(w.Select))
    assert not path.exists()


def test_a_new_home_is_found_again_and_an_old_one_is_opened(home, tmp_path, monkeypatch):
    def fresh_ui():
        return View(call(Session(), Line(("ui", "jobs"))).app.widget)

    for folder, typed, button in (("a", "guzzle_home", "Start empty"), ("b", str(home.root), "Open")):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        assert fresh_ui().set("Folder", typed).click(button).buttons("New job")
        assert str(tmp_path / folder / typed) in fresh_ui().text


def test_a_groups_graph_follows_its_draft(home):
    home.processing("overwrite", name="a")
    home.processing("overwrite", name="b", sql="SELECT * FROM out", properties={"table": "last"})
    home.conf("default/batch-config/job-groups/all", {"jobs": ["b", "a"]})
    ui = open_ui(home, "groups")
    (view,) = ui.having("graph-view")
    assert ([node["label"] for node in view.graph["nodes"]], view.graph["links"]) == (["b", "a"], [])
    ui.set("Order by tables", True)
    assert view.graph["links"] == [["a", "b"]]
    assert "waits for" in ui.click("Preview").text
