"""The forms make, edit, preview and run `.sql` and `.py` jobs."""

import json

import ipywidgets as w
import pytest

from guzzle_widgets.editor.code_box import CodeMirror
from support.forms import open_ui, wait

JOBS = {
    "out.sql": "/*---\ndescription: Sevens.\n---*/\nSELECT ${n} AS n -- A comment.\n",
    "out.py": '"""---\ndescription: Sevens.\nparameters: {n: "${n}"}\n---"""\nimport pyarrow\n\n\n'
    'def run(context):\n    return pyarrow.table({"n": [int(context.parameters["n"])]})\n',
}


@pytest.mark.parametrize("file", JOBS)
def test_a_code_job_is_previewed_edited_and_run(home, file):
    path = home.code(f"marts/{file}", JOBS[file])
    ui = open_ui(home, "jobs")
    assert "mistake" not in ui.text
    assert "707" in ui.set("n", "707").click("Preview").text
    ui.controls(CodeMirror)[0].value = edited = JOBS[file].replace("Sevens", "Others")
    ui.click("Save")
    assert (path.read_text(), home.version()) == (edited, None)
    open_ui(home, "run").set("n", "7").click("Run")
    assert home.rows() == [(7,)]


def test_a_sql_job_is_made_with_completion_and_ctrl_enter(home):
    home.put("orders", [{"id": 707, "city": "Hull"}])
    home.put("other", [{"n": 1}])
    ui = open_ui(home, "jobs").click("SQL")
    (editor,) = ui.controls(CodeMirror)
    assert editor.tables == {"orders": [], "other": []}
    editor._handle_custom_msg({"value": "SELECT id FROM orders", "submits": True}, [])
    wait()
    assert editor.tables == {"orders": ["id", "city"], "other": []}
    assert "707" in ui.text
    ui.click("Form").click("SQL").name("out").click("Save")
    assert (home.root / "conf/default/jobs/out.sql").read_text() == "SELECT id FROM orders\n"
    ui.set("Query", "-- Wrong.\nSELECT id FROM WHERE")
    assert "out.sql:1" in ui.text and "1 mistake" in ui.text


def test_a_draft_with_a_typing_mistake_is_not_previewed(home, monkeypatch):
    monkeypatch.setenv("GUZZLE_PLAIN_WIDGETS", "1")
    ui = open_ui(home, "jobs").click("SQL").set("Query", "SELECT 1 AS n WHERE").click("Preview")
    assert "Syntax error on line 1" in ui.text and "Correct the marked mistakes" in ui.text and not ui.lines


def test_a_python_job_is_made_in_a_plain_box_where_custom_widgets_cannot_load(home, monkeypatch):
    monkeypatch.setenv("GUZZLE_PLAIN_WIDGETS", "1")
    ui = open_ui(home, "jobs").click("Python")
    (box,) = ui.controls(w.Textarea)
    box.value = box.value.replace("[1]", "[2]")
    ui.name("out.py").click("Save")
    home.run("out")
    assert home.rows() == [(2,)]


def test_a_password_in_code_is_hidden_and_survives_a_save(home):
    path = home.code("out.py", 'URL = "postgresql://me:hunter22@host/db"\n\n\ndef run(context): ...\n')
    ui, before = open_ui(home, "jobs"), path.read_text()
    ui.controls(CodeMirror)[0].value += "# More.\n"
    ui.click("Save")
    assert path.read_text() == f"{before}# More.\n"
    assert "hunter22" not in json.dumps(w.Widget.get_manager_state(), default=str)


def test_the_default_environment_is_chosen(home):
    for name in ("a_prod", "dev"):
        home.conf(f"instance/environments/{name}", {})
    home.conf("guzzle", {"default_environment": "dev"})
    home.code("out.sql", "SELECT '${environment}' AS place")
    ui = open_ui(home, "run").click("Run")
    assert home.rows() == [("dev",)]
    assert "environment=dev" in ui.lines[0]
