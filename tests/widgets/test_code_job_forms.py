"""The forms list, preview and run `.sql` and `.py` jobs, and leave their files alone."""

import pytest

from support.forms import open_ui

JOBS = {
    "out.sql": "/*---\ndescription: Sevens.\n---*/\nSELECT ${n} AS n -- A comment.\n",
    "out.py": '"""---\ndescription: Sevens.\nparameters: {n: "${n}"}\n---"""\nimport pyarrow\n\n\n'
    'def run(context):\n    return pyarrow.table({"n": [int(context.parameters["n"])]})\n',
}


@pytest.mark.parametrize("file", JOBS)
def test_a_code_job_is_shown_previewed_and_run_but_not_saved_over(home, file):
    path = home.code(f"marts/{file}", JOBS[file])
    ui = open_ui(home, "jobs")
    assert "mistake" not in ui.text
    assert "707" in ui.set("n", "707").click("Preview").text
    assert "This job is code" in ui.set("Description", "Other.").click("Save").text
    assert (path.read_text(), home.version()) == (JOBS[file], None)
    open_ui(home, "run").set("n", "7").click("Run")
    assert home.rows() == [(7,)]


def test_the_default_environment_is_chosen(home):
    for name in ("a_prod", "dev"):
        home.conf(f"instance/environments/{name}", {})
    home.conf("guzzle", {"default_environment": "dev"})
    home.code("out.sql", "SELECT '${environment}' AS place")
    ui = open_ui(home, "run").click("Run")
    assert home.rows() == [("dev",)]
    assert "environment=dev" in ui.lines[0]
