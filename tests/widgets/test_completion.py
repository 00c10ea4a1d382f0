import shutil
import subprocess
import sys

import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from support.programs import require


@pytest.fixture
def complete(home, monkeypatch, tmp_path):
    home.ingestion(name="load_orders", pattern="${region}.csv")
    home.ingestion(name="load-items")
    home.conf("default/batch-config/job-groups/nightly", {"jobs": ["load_orders"]})
    stages = [{"name": "STG"}, {"name": "FND"}]
    home.conf(
        "default/batch-config/common", {"context_stage_mappings": [{"context": {"system": "shop"}, "stages": stages}]}
    )
    home.conf("instance/environments/dev-endpoints", {})
    home.conf("instance/environments/prod", {})
    home.file("orders.csv", "id\n")
    home.put("sales", [{"id": 1}])
    monkeypatch.chdir(home.root)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    monkeypatch.setattr(shell.Completer, "use_jedi", False)  # Not by config: another file may have made the shell.
    shell.run_line_magic("reload_ext", "guzzle_magic")

    def last_words(line):
        with provisionalcompleter():
            found = list(shell.Completer.completions(line, len(line)))
        return [(line[: each.start] + each.text).split()[-1] for each in found]

    return last_words


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%guzzle ru", {"run", "runs"}),
        ("%guzzle run ", {"job", "job_group", "stage"}),
        ("%guzzle run job", {"job", "job_group"}),
        ("result = %guzzle run job lo", {"load_orders", "load-items"}),
        ("%guzzle run job load-i", {"load-items"}),
        ("x = 1\n%guzzle run job_group ", {"nightly"}),
        ("%guzzle run job load_orders ", {"region=", "environment=", "business_date="}),
        ("%guzzle run job_group nightly business_date={{day}} r", {"region="}),
        ("%guzzle run job load_orders environment=", {"environment=dev", "environment=prod"}),
        ("%guzzle run job load_orders guzzle.ingestion.l", {"guzzle.ingestion.load_type="}),
        ("%guzzle sample inbox ", {"orders.csv"}),
        ("%guzzle sample lake ", {"sales"}),
        ("%guzzle config rename job_group ", {"nightly"}),
        ("%guzzle run stage sy", {"system="}),
        ("%guzzle init batch system=", {"system=shop"}),
        ("%guzzle run stage stage=STG,F", {"stage=STG,FND"}),
        ("%guzzle runs status=W", {"status=WARNING"}),
        ("%guzzle runs --status F", {"FAILED"}),
        ("%guzzle bundle generate sal", {"salesforce"}),
        ("%guzzle bundle generate salesforce --inp", {"--input-config"}),
        ("%%guzzle sql endpoint=l", {"endpoint=lake"}),
        ("%guzzle config show endpoint ", {"inbox", "lake"}),
        ("%guzzle ui mo", {"monitor"}),
        ("%guzzle bundle generate salesforce --input-config con", {"conf/"}),
    ],
)
def test_offers(complete, line, expected):
    found = set(complete(line))
    assert found >= expected if "conf/" in expected else found == expected


def test_other_code_and_broken_lines_are_left_alone(complete):
    assert "print" in complete("prin")
    assert "load_orders" not in complete("%guzzle run job --home /no/such lo")
    assert "load_orders" not in complete('%guzzle run job "lo')


@pytest.mark.slow
def test_loading_imports_nothing_heavy_and_completing_opens_no_engine(home):
    home.ingestion()
    script = """
import sys
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
def heavy(*more): return {"duckdb", "pyarrow", "deltalake", "pyspark", "pandas", "ipywidgets", *more} & set(sys.modules)
shell = InteractiveShell.instance()
for _ in range(2): shell.run_line_magic("reload_ext", "guzzle_magic")
assert not heavy("pydantic", "yaml", "sqlglot", "sqlalchemy") and len(shell.Completer.custom_matchers) == 1
with provisionalcompleter(): found = [each.text for each in shell.Completer.completions("%guzzle run job j", 17)]
assert found == ["job"] and not heavy(), (found, heavy())
"""
    subprocess.run([sys.executable, "-c", script], cwd=home.root, check=True)
    assert not (home.root / ".guzzle").exists()


def test_git_offers_branches_and_changed_files(home, complete):
    require(shutil.which("git"), "Git", "git")
    for words in (["init"], ["commit", "First"], ["branch", "feature", "--create"]):
        home.guzzle.command("git", *words)
    home.ingestion(name="new")
    assert set(complete("%guzzle git branch ")) == {"main", "feature"}
    assert complete("%guzzle git discard ") == ["conf/default/jobs/new.yml"]
