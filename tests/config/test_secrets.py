"""Made-up passwords with every printable character are planted everywhere, and then looked for everywhere."""

import json
import sqlite3
import subprocess
import traceback
import zipfile
from contextlib import closing
from urllib.parse import quote, urlsplit

import ipywidgets
import nbformat
import pytest
import yaml
from nbclient import NotebookClient
from pydantic import Field
from sqlalchemy import make_url

from guzzle_magic import GuzzleError, secret_masking
from guzzle_magic.config.secret_fields import Secret, masked
from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.registry import DATASTORES
from support.batches import group
from support.bundles import write_scheduled_home
from support.forms import open_ui
from support.lab import Forms, notebook

PRINTABLE = [chr(code) for code in range(32, 127)]
# However a password is cut, quoted or encoded on its way, one of its two ends gives it away.
HEAD, TAIL = "Qz7xk", "Wv9jq"
PASSWORDS = [f"{HEAD}{character}{TAIL}" for character in PRINTABLE]
EVERY_CHARACTER = HEAD + "".join(PRINTABLE) + TAIL
ENDPOINTS = "instance/physical-endpoints"
CLOSED = "127.0.0.1:1"


def files_with(password):
    """By kind and name, a file for each place that takes a secret."""
    encoded, braced = quote(password, safe=""), password.replace("}", "}}")
    rest = {"technology": "rest", "url": f"http://{CLOSED}"}
    login = {"username": "etl", "password": password}
    urls = {
        "bare": f"postgresql://etl:{password}@{CLOSED}/shop",
        "encoded": f"postgresql://etl:{encoded}@{CLOSED}/shop",
        "jdbc": f"jdbc:postgresql://{CLOSED}/shop?user=etl&password={encoded}",
        "braced": f"jdbc:sqlserver://{CLOSED};user=etl@server;password={{{braced}}};encrypt=true",
        "odbc": "mssql+pyodbc:///?odbc_connect=" + quote(f"Server=127.0.0.1,1;PWD={{{braced}}}", safe=""),
    }
    endpoints = {name: {"technology": "database", "url": url} for name, url in urls.items()} | {
        "field": {"technology": "database", "url": f"postgresql://{CLOSED}/shop", **login},
        "web_url": rest | {"url": f"http://etl:{password}@{CLOSED}/api"},
        "web_login": rest | {"basic_authentication": login},
        "web_header": rest | {"headers": {"X-Shop": password}},
        "oauth": rest | {"oauth2": {"token_url": rest["url"], "client_id": "etl", "client_secret": password}},
        "bucket": {"technology": "file", "path": "data", "storage_options": {"sas_key": password}},
        "workspace": {"technology": "databricks", "host": rest["url"], "token": password},
    }
    call = {"endpoint": "web_login", "properties": {"uri": "/", "headers": {"X-Shop": password}}}
    return {("endpoint", name): values for name, values in endpoints.items()} | {
        ("environment", "live"): {"custom_parameters": {"db_pass": password, "auth": f"Bearer {password}"}},
        ("compute", "far"): {"remote": f"sc://{CLOSED}/;token={encoded}"},
        ("job", "call"): {"job": {"type": "external"}, "config": call},
        ("atlas", ""): {"atlas": {"url": rest["url"], **login}},
        ("settings", ""): {"notify": [{"webhook": f"http://{CLOSED}/{password}", "names": "nothing"}]},
    }


def plant(home, password):
    """Writes those files, and the endpoints that use the environment's values as secrets."""
    folders = {"endpoint": ENDPOINTS, "environment": "instance/environments", "compute": "instance/spark"}
    folders |= {"job": "default/jobs"}
    by_parameter = {"technology": "database", "url": f"postgresql://etl@{CLOSED}/shop", "password": "${db_pass}"}
    home.conf(f"{ENDPOINTS}/by_parameter", by_parameter)
    by_header = {"technology": "rest", "url": f"http://{CLOSED}", "headers": {"Authorization": "${auth}"}}
    home.conf(f"{ENDPOINTS}/by_header", by_header)
    single = {"atlas": "atlas", "settings": "guzzle"}
    return {
        (kind, name): home.conf(single.get(kind) or f"{folders[kind]}/{name}", values)
        for (kind, name), values in files_with(password).items()
    }


def output(home, *words, **options):
    """All that a command shows, as text, HTML and JSON, and the traceback that Python prints if it fails."""
    try:
        result, told = home.guzzle.command(*map(str, words), **options), ""
    except GuzzleError as error:
        result, told = getattr(error, "result", None), "".join(traceback.format_exception(error))
    return told if result is None else f"{told}{result}{result._repr_html_()}{result.to_json()}"


def assert_clean(text, where=""):
    for mark in (HEAD, TAIL):
        place = text.lower().find(mark.lower())
        assert place < 0, f"{where}: {text[max(place - 150, 0) : place + 50]}"


def assert_clean_files(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    for path in files:
        assert_clean(path.read_bytes().decode("latin-1"), path)
        if path.suffix == ".xlsx":
            with zipfile.ZipFile(path) as book:
                assert_clean("".join(book.read(name).decode("latin-1") for name in book.namelist()), path)


def widget_state():
    return json.dumps(ipywidgets.Widget.get_manager_state(), default=str)


def git(home, *words):
    command = ["git", "-c", "user.name=Tester", "-c", "user.email=", *words]
    return subprocess.run(command, cwd=home.root, check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def _nothing_is_masked_yet(monkeypatch):
    """Otherwise what an earlier test has resolved would hide a leak."""
    monkeypatch.setattr(secret_masking, "_secrets", ())
    ipywidgets.Widget.close_all()


@pytest.mark.parametrize(
    "shape", ["postgresql://etl:{}@db/shop?sslmode=require", "mysql+pymysql://etl@server:{}@db:3306/shop"]
)
def test_what_the_database_driver_takes_for_the_password_is_masked(shape):
    for password in PASSWORDS:
        assert HEAD in make_url(shape.format(password)).password
        assert masked(shape.format(password)) == shape.format("***")


@pytest.mark.parametrize(
    "shape",
    ["https://etl:{}@api/v1?page=2", "jdbc:mysql://etl:{}@db/shop", "jdbc:oracle:thin:scott/{}@db:1521/shop"],
)
def test_a_password_is_masked_even_where_its_characters_break_the_url(shape):
    assert [masked(shape.format(password)) for password in PASSWORDS] == [shape.format("***")] * len(PASSWORDS)


@pytest.mark.parametrize(
    "url",
    [
        "https://api:8443/users/ann@example.com",
        "sc://host:443/;user_id=ann@example.com",
        "abfss://raw@lake.dfs.core.windows.net/orders",
        "jdbc:sqlserver://db:1433;user=etl@server;databaseName=shop",
        "jdbc:postgresql://db:5432/shop?user=etl@server",
        "jdbc:oracle:thin:@//db:1521/shop",
    ],
)
def test_an_at_sign_alone_is_no_password(url):
    assert urlsplit(url).password is None and masked(url) == url


@pytest.mark.parametrize(
    "passwords", [[EVERY_CHARACTER, f"{HEAD}/{TAIL}"], pytest.param(PASSWORDS, marks=pytest.mark.slow)], ids=len
)
def test_no_file_with_a_written_secret_is_shown_or_committed(home, passwords):
    home.guzzle.command("git", "init")
    for password in passwords:
        files = plant(home, password)
        for (kind, name), path in files.items():
            assert_clean(output(home, "config", "show", kind, *filter(None, [name])), path)
            if len(passwords) < 10:
                assert "written out in" in output(
                    home, "git", "commit", "Start", path.relative_to(home.root).as_posix()
                ), path
        assert_clean(output(home, "git", "diff"), password)
    assert_clean(output(home, "git", "commit", "Start"))
    assert git(home, "count-objects").startswith("0 objects")


def test_what_someone_committed_with_git_itself_is_hidden_in_diffs(home):
    home.guzzle.command("git", "init")
    plant(home, EVERY_CHARACTER)
    git(home, "add", "conf")
    git(home, "commit", "-m", "Start")
    plant(home, f"{HEAD}'\"\\{TAIL}")
    shown = output(home, "git", "diff") + output(home, "git", "diff", "commit=HEAD")
    assert_clean(shown)
    assert "+password: ***" in shown


@pytest.mark.parametrize(
    "text",
    [
        f"technology: database\nurl: sqlite://\npassword: {HEAD}: {TAIL}",
        f"technology: database\nurl: sqlite://\npassword: [{HEAD}]",
        f"technology: database\nurl: postgresql://etl:{HEAD}:{TAIL}/shop",
    ],
)
def test_the_cause_of_an_error_shows_no_secret_that_was_never_read(home, capsys, text):
    home.conf(f"{ENDPOINTS}/a", {}).write_text(text)
    shown = output(home, "browse", "a", "--debug") + capsys.readouterr().err
    assert "Traceback" in shown
    assert_clean(shown)


def test_a_secret_in_translated_sql_is_not_logged(home, capsys):
    home.conf("instance/environments/live", {"custom_parameters": {"db_password": f"{HEAD}'{TAIL}"}})
    home.processing("append", sql="SELECT length('${db_password}') AS n")
    assert_clean(output(home, "run", "job", "job", "--debug"))
    log = capsys.readouterr().err
    assert "'***'" in log
    assert_clean(log)


def test_a_hidden_secret_survives_a_save(home):
    for (kind, name), path in plant(home, EVERY_CHARACTER).items():
        before, words = yaml.safe_load(path.read_text()), (kind, *filter(None, [name]))
        shown = home.guzzle.command("config", "show", *words).values
        home.guzzle.command("config", "save", *words, cell=yaml.safe_dump(shown | {"version": 1}))
        assert yaml.safe_load(path.read_text()) == before | {"version": 1}


def test_a_value_can_be_declared_no_secret(home, serve):
    url, calls = serve(lambda query: (200, {}, {}))
    endpoint = {"technology": "rest", "url": url, "headers": {"X-Shop": "north", "Accept": "text/csv"}}
    home.guzzle.command("git", "init")
    home.conf(f"{ENDPOINTS}/api", endpoint)
    assert "api.yml:4. Write ${env:NAME} in its place. If the value is no" in output(home, "git", "commit", "Start")
    home.conf(f"{ENDPOINTS}/api", endpoint | {"headers": {"X-Shop": "${'north'}", "Accept": "text/csv"}})
    home.job("job", {"job": {"type": "external"}, "config": {"endpoint": "api", "properties": {"uri": "/"}}})
    home.guzzle.command("git", "commit", "Start")
    home.run()
    assert calls[0].headers["X-Shop"] == "north"


class Vault(Datastore):
    combination: Secret = Field(description="Opens it.")


def test_a_plugin_declares_its_secrets_by_their_type(home, monkeypatch):
    monkeypatch.setitem(DATASTORES.entry_points(), "vault", type("EntryPoint", (), {"load": lambda self: Vault})())
    home.conf(f"{ENDPOINTS}/a", {"technology": "vault", "combination": EVERY_CHARACTER})
    assert home.guzzle.command("config", "show", "endpoint", "a").values["combination"] == "<hidden-1>"
    assert len(open_ui(home, "connections").field("Combination").controls()) == 2
    assert_clean(widget_state())


def test_an_environments_values_are_not_copied_into_the_history(home):
    home.put("out", [{"n": 0}])
    home.conf("instance/environments/live", {"custom_parameters": {"db_pass": HEAD, "auth": f"Bearer {TAIL}"}})
    home.processing("append", sql="SELECT length('${db_pass}') AS n")
    run_id = str(home.run(region="north").run.job_instance_id)
    assert home.guzzle.command("runs", run_id).parameters["region"] == "north"
    assert_clean(output(home, "runs", run_id))
    assert_clean_files(home.root / ".guzzle")
    home.guzzle.command("undo", run_id, "--yes")
    assert home.rows() == [(0,)]


def test_nor_are_they_by_a_group_that_hands_them_on(home):
    home.conf("instance/environments/live", {"custom_parameters": {"db_pass": HEAD}})
    home.processing("append", sql="SELECT length('${word}') AS n")
    group(home, "G", [{"job": {"job_parameters": {"word": "${db_pass}", "n": n}}} for n in "12"])
    assert_clean(output(home, "run", "job_group", "G"))
    assert home.rows() == [(5,), (5,)]
    assert_clean_files(home.root / ".guzzle")


def test_undo_touches_no_other_table_when_the_environment_has_changed(home):
    home.conf(f"{ENDPOINTS}/lake", {"technology": "delta", "path": "data/lake", "database": "${db}"})
    home.processing("append", sql="SELECT 1 AS n")
    runs = []
    for database in ("other", "shop"):
        home.conf("instance/environments/live", {"custom_parameters": {"db": database}})
        runs += [home.run().run.job_instance_id for _ in range(2)]
    with pytest.raises(GuzzleError, match="now leads to data/lake/shop/out"):
        home.guzzle.command("undo", str(runs[1]), "--yes")
    assert home.rows() == [(1,), (1,)]


@pytest.mark.slow
@pytest.mark.parametrize("password", [EVERY_CHARACTER, *(f"{HEAD}{sign}{TAIL}" for sign in "/@?#:% '\\")])
def test_no_command_shows_logs_stores_or_exports_a_secret(home, tmp_path, password, capsys):
    pytest.importorskip("psycopg")
    files, exports = plant(home, password), tmp_path / "exports"
    exports.mkdir()
    home.processing("append", name="plain", sql="SELECT 1 AS n")
    databases = ["bare", "encoded", "jdbc", "braced", "odbc", "field", "by_parameter"]
    for name in databases:
        source = {"endpoint": name, "properties": {"table": "orders"}}
        target = {"endpoint": "lake", "properties": {"table": name}}
        home.job(name, {"job": {"type": "ingestion"}, "source": source, "target": target})
    services = ["web_url", "web_login", "web_header", "by_header"]
    for name in services:
        home.job(name, {"job": {"type": "external"}, "config": {"endpoint": name, "properties": {"uri": "/"}}})
    commands = [
        *(("run", "job", name) for name in (*databases, *services, "call", "plain")),
        *(("preview", "job", name) for name in services),
        ("run", "job", "by_parameter", f"db_pass={password}!"),
        *(("config", "try", "endpoint", name) for name in databases),
        *(("config", "parameters", "job", name) for name in ("by_parameter", "by_header")),
        *(("validate",), ("jobs",), ("runs",), ("lineage", "bare"), ("browse", "bare")),
        *(("tables",), ("tables", "out"), ("docs", exports / "catalog.html")),
        ("export", "excel", exports / "jobs.xlsx"),
        ("export", "job_metadata", "--target", exports),
        ("export", "column_metadata", "--target", exports),
    ]
    for words in commands:
        secret_masking._secrets = ()  # Each command may be the first of its process.
        assert_clean(output(home, *words, "--debug") + capsys.readouterr().err, words)
    secret_masking._secrets = ()
    runs = home.guzzle.command("runs").to_json()
    assert len(runs) > len(databases)
    for run in runs:
        assert_clean(output(home, "runs", run["job_instance_id"]), run)
    with closing(sqlite3.connect(home.root / ".guzzle/repository.db")) as database:
        assert_clean("".join(database.iterdump()))
    assert len(list(exports.iterdir())) == 4
    for folder in (home.root / ".guzzle", exports):
        assert_clean_files(folder)
    assert all(HEAD in path.read_text() for path in files.values())


@pytest.mark.slow
def test_no_bundle_holds_a_secret(home, tmp_path, monkeypatch):
    write_scheduled_home(home, "https://workspace.example.com")
    files, words = plant(home, EVERY_CHARACTER), ("bundle", "jobs", "--output-dir", str(tmp_path / "bundle"))
    texts = {path: path.read_text() for path in files.values()}
    plant(home, "${env:PLANTED}")
    for name in ("encoded", "jdbc", "odbc", "braced"):  # A reference cannot be percent-encoded.
        files["endpoint", name].unlink()
    files["compute", "far"].unlink()
    for path, text in texts.items():
        harmless = path.read_text() if path.exists() else "{}"
        path.write_text(text)
        told = output(home, *words)
        assert f"written out in {path.relative_to(home.root).as_posix()}" in told
        assert_clean(told)
        path.write_text(harmless)
    assert not (tmp_path / "bundle").exists()
    monkeypatch.setenv("PLANTED", EVERY_CHARACTER)
    home.guzzle.command(*words)
    assert_clean_files(tmp_path / "bundle")


def test_a_migrated_home_holds_no_secret(home, tmp_path):
    plant(home, EVERY_CHARACTER)
    assert_clean(output(home, "migrate", home.root, "--target", tmp_path / "new"))
    assert_clean_files(tmp_path / "new")


@pytest.fixture
def database_form(home):
    path = home.conf(f"{ENDPOINTS}/a", {"technology": "database", "url": "sqlite:///a.db", "password": "${env:OLD}"})
    return path, open_ui(home, "connections")


@pytest.mark.parametrize("source", ["env", "secret"])
def test_a_password_typed_into_the_password_box_is_refused_and_not_echoed(database_form, source):
    path, ui = database_form
    ui.field("Password").controls()[0].value = source
    for password in PASSWORDS:
        box = ui.field("Password").controls()[1]
        box.value = password
        assert box.value == "" and "the secret itself" in ui.field("Password").text
        assert_clean(ui.text)
    assert "Nothing was done" in ui.click("Save").text
    assert_clean(widget_state() + path.read_text())


def test_a_variable_that_is_set_only_elsewhere_is_taken_once_confirmed(database_form):
    path, ui = database_form
    ui.field("Password").controls()[1].value = "ONLY_IN_PRODUCTION"
    ui.click("It is a name: use it").click("Save")
    assert yaml.safe_load(path.read_text())["password"] == "${env:ONLY_IN_PRODUCTION}"


def test_a_password_typed_into_a_url_reaches_neither_the_file_nor_the_page(database_form):
    path, ui = database_form
    for password in PASSWORDS:
        ui.set("URL", f"postgresql://etl:{password}@{CLOSED}/shop")
        assert ui.field("URL").controls()[0].value == f"postgresql://etl:${{env:PASSWORD}}@{CLOSED}/shop"
    ui.click("Save")
    assert "${env:PASSWORD}" in path.read_text()
    assert_clean(widget_state() + path.read_text())


def test_a_password_in_place_of_a_variables_name_counts_as_written_out(home):
    home.guzzle.command("git", "init")
    home.conf(f"{ENDPOINTS}/a", {"technology": "database", "url": "sqlite://", "password": f"${{env:{HEAD} {TAIL}}}"})
    assert "written out in" in output(home, "git", "commit", "Start")
    assert_clean(output(home, "config", "show", "endpoint", "a") + output(home, "browse", "a"))


@pytest.mark.slow
def test_a_saved_notebook_holds_no_secret(home):
    files = plant(home, EVERY_CHARACTER)
    home.guzzle.command("git", "init")
    opening = """
        from guzzle_magic import Guzzle
        from guzzle_magic.authoring.editing.kinds import KINDS
        from guzzle_widgets.editor.files import FilePage
        from guzzle_widgets.desk import Desk
        from guzzle_magic.runtime.session import Session
        for kind, name in {}:
            page = FilePage(Desk(Session()), kind)
            page.enter(name=name)
            display(page.widget)
    """
    cells = [
        "%load_ext guzzle_magic",
        *(f"%guzzle ui {form}" for form in ("connections", "jobs", "run", "git")),
        *(f"%guzzle config show {kind} {name}" for kind, name in files),
        *("%guzzle git diff", "%guzzle validate", "%guzzle run job call", "%guzzle browse bare", "%guzzle runs"),
        opening.format(list(files)).replace("\n        ", "\n"),
    ]
    saved = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(saved, allow_errors=True, resources={"metadata": {"path": home.root}}).execute()
    assert [part.output_type for part in saved.cells[-1].outputs] == ["display_data"] * len(files)
    assert "<hidden-1>" in json.dumps(saved.metadata.widgets)
    assert_clean(nbformat.writes(saved))


@pytest.mark.browser
def test_passwords_typed_in_jupyterlab_are_not_saved_with_the_notebook(home):
    path = home.conf(f"{ENDPOINTS}/a", {"technology": "database", "url": "sqlite:///a.db", "password": "${env:OLD}"})
    with notebook(home.root, "%load_ext guzzle_magic\n%guzzle ui connections") as (page, _):
        forms = Forms(page)
        forms.type(forms.field("URL"), f"postgresql://etl:{EVERY_CHARACTER}@{CLOSED}/shop")
        forms.click("Save")
        forms.sees("Saved")
        name_of_the_secret = forms.field("Password").locator("xpath=../..").locator("input")
        for password, told in ((EVERY_CHARACTER, "That was not taken"), (HEAD + TAIL, "Nothing of that name")):
            forms.type(name_of_the_secret, password)
            forms.sees(told)
        with page.expect_response(lambda answer: answer.request.method == "PUT" and "forms.ipynb" in answer.url):
            page.keyboard.press("Control+s")
    saved = (home.root / "forms.ipynb").read_text()
    assert "${env:PASSWORD}" in saved
    assert_clean(saved + path.read_text())
