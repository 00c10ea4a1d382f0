"""The example package is built into a wheel, and found through its entry points alone."""

import gzip
import json
import subprocess
import sys
import zipfile
from importlib.metadata import entry_points

import pyarrow as pa
import pytest
import yaml
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from pyarrow import feather

from guzzle_magic import GuzzleError
from guzzle_magic.plugins import registry
from support.forms import View, open_ui
from support.manual import ROOT, examples

pytestmark = pytest.mark.slow
PACKAGE, PAGE = ROOT / "examples/guzzle-example", [ROOT / "docs/plugins.md"]
READINGS = pa.table({"sensor": ["a", "a", None], "celsius": [20.5, -300.0, 21.0]})


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=PACKAGE, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def install(monkeypatch):
    def add(folder):
        monkeypatch.syspath_prepend(folder)
        registry.look_again()

    yield add
    monkeypatch.undo()
    registry.look_again()


@pytest.fixture
def shell(home, unpacked_wheel, install, monkeypatch):
    install(unpacked_wheel)
    monkeypatch.chdir(home.root)
    feather.write_feather(READINGS, home.root / "data/inbox/readings.feather", chunksize=1)
    for path, text in (file for example in examples("yaml", pages=PAGE) for file in example.files):
        home.conf(path.removeprefix("conf/").removesuffix(".yml"), text)
    shell = InteractiveShell.instance()
    monkeypatch.setattr(shell.Completer, "use_jedi", False)
    shell.run_line_magic("reload_ext", "guzzle_magic")
    return shell


def magic(shell, line):
    return shell.run_line_magic("guzzle", line)


def test_the_core_does_not_know_it():
    assert "feather" not in entry_points(group=registry.FORMATS.group).names


def test_the_page_quotes_the_package():
    sources = "".join(file.read_text() for file in [PACKAGE / "pyproject.toml", *PACKAGE.rglob("*.py")])
    quotes = [example for example in examples("python", "toml", pages=PAGE) if "guzzle_widgets" not in example.text]
    assert len(quotes) >= 4
    assert [str(quote) for quote in quotes if quote.text not in sources] == []


def test_its_format_and_job_type_run_from_the_magic(home, shell):
    own = [(p["name"], p["state"]) for p in magic(shell, "plugins").records if p["package"] == "guzzle-example 0.1.0"]
    assert own == [("feather", "ok"), ("profile", "ok"), ("helpdesk", "ok")]
    assert not magic(shell, "validate").problems
    assert magic(shell, "run job load_readings").status == "WARNING"
    assert home.rows("_position", table="readings_rejects") == [(2,)]
    assert magic(shell, "preview job profile_readings").inserted == 2
    assert home.version("readings_profile") is None
    magic(shell, "run job profile_readings")
    assert home.rows(table="readings_profile") == [("celsius", 0, 2), ("sensor", 1, 1)]
    assert "[profile_readings] -> lake.shop.readings_profile" in repr(magic(shell, "lineage readings"))


def test_its_job_type_gets_checks(home, shell):
    magic(shell, "run job load_readings")
    job = home.root / "conf/default/jobs/profile_readings.yml"
    job.write_text(job.read_text() + "checks: [missing = 0]\n")
    with pytest.raises(GuzzleError, match="missing = 0"):
        magic(shell, "run job profile_readings")
    assert home.version("readings_profile") is None


def test_its_format_is_written_unpacked_and_refuses_other_files(home, shell):
    home.put("src", READINGS)
    source = {"endpoint": "lake", "properties": {"table": "src"}}
    target = {"endpoint": "inbox", "properties": {"path": "copy", "format": "feather"}}
    home.job("job", {"job": "processing", "source": source, "target": target})
    home.run()
    written = home.root / "data/inbox/copy/job.feather"
    assert feather.read_table(written).to_pydict() == READINGS.to_pydict()
    home.file("a.feather.gz", gzip.compress(written.read_bytes()))
    home.ingestion(pattern="a.*", properties={"format": "feather"})
    assert home.run().inserted == 3
    home.file("a.txt", "id\n1\n")
    home.fails("a.txt", "not a Feather file")


def test_its_lakeflow_source_gives_a_bundle(home, shell):
    (home.root / "tables.csv").write_text(
        "project_name,source_table_name,target_catalog,target_schema,connection_name\nsupport,tickets,lake,raw,desk\n"
    )
    targets = json.dumps({"dev": {"workspace_host": "https://dev.example.com"}})
    magic(shell, f"bundle generate helpdesk --input-config tables.csv --targets '{targets}'")
    written = yaml.safe_load((home.root / "dab_deployment/support/resources/pipelines.yml").read_text())
    [pipeline] = written["resources"]["pipelines"].values()
    [table] = (each["table"] for each in pipeline["ingestion_definition"]["objects"])
    names = [table[key] for key in ("source_schema", "source_table", "destination_table")]
    assert names == ["default", "tickets", "helpdesk_tickets"]


@pytest.mark.parametrize(
    ("line", "rest"),
    [
        ("sample inbox a format=fea", "ther"),
        ("export job_metadata job_type=prof", "ile"),
        ("bundle preview hel", "pdesk"),
    ],
)
def test_they_are_completed(shell, line, rest):
    line = f"%guzzle {line}"
    with provisionalcompleter():
        assert [line[: found.start] + found.text for found in shell.Completer.completions(line, len(line))] == [
            line + rest
        ]


def test_they_have_forms(home, shell):
    ui = open_ui(home, "jobs").choose("profile_readings")
    assert "What to profile." in ui.text
    ui.field("Count distinct").controls()[0].value = False
    ui.click("Save").click("New job").set("Look in", "inbox").set("File or table", "readings.feather")
    assert "count_distinct: false" in (home.root / "conf/default/jobs/profile_readings.yml").read_text()
    assert "celsius: double" in ui.text
    assert ui.click("Use these columns").field("Format").controls()[0].value == "feather"
    assert ("profile", "profile") in ui.field("Type").controls()[0].options
    assert "source_table_name" in open_ui(home, "bundles").set("Connector", "helpdesk").click("Which columns?").text


def test_editors_learn_their_keys(home, shell):
    magic(shell, "init editor")
    known = json.loads((home.root / ".schemas/job.json").read_text())["$defs"]
    assert "count_distinct" in known["ProfileJob"]["properties"]
    assert "compression" in known["Feather"]["properties"]


def test_the_pages_own_tab_works(home):
    [example] = (example for example in examples("python", pages=PAGE) if "guzzle_widgets" in example.text)
    home.put("orders", [{"id": number} for number in range(37)])
    exec(example.text, names := {})
    view = View(names["FORM"].page(home.guzzle.command("ui").desk).widget)
    assert "37" in view.click("Count").text


def test_a_plugin_cannot_silently_take_a_name(home, install, tmp_path):
    (info := tmp_path / "site/acme-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[guzzle_magic.formats]\norc = json:JSONDecoder\n")
    install(info.parent)
    with pytest.raises(GuzzleError, match="acme and guzzle-magic each provide"):
        registry.FORMATS.load("orc")
