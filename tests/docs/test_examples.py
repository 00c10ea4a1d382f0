"""The manual's examples run where they stand alone, and are checked offline where they need a server or data."""

import re
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from IPython.core.interactiveshell import InteractiveShell

from guzzle_magic.authoring.editing.validation import validate_file
from guzzle_magic.commands.dispatch import Line
from guzzle_magic.commands.parser import find_command, parse_arguments
from guzzle_magic.plugins.registry import COMMANDS
from support.manual import PAGES, ROOT, Reader, examples

# The plugins page needs its example installed, and has tests of its own.
CORE_PAGES = [page for page in PAGES if page.name != "plugins.md"]


def page(name):
    return [ROOT / name]


def command_lines(example):
    lines = re.findall(r"(?m)^(?:\w+ = )?%?guzzle (?!=)(.*)", example.text.replace("\\\n", " "))
    lines = (re.sub(r" \[([^]|]*)[^]]*\]", r" \1", line) for line in lines)  # A synopsis: [key=this|that].
    return [shlex.split(line.replace("RUN_ID", "1"), comments=True) for line in lines]


@pytest.mark.slow
@pytest.mark.parametrize(
    "pages",
    [
        "tutorial",
        "guides/daily-files",
        "guides/star-schema guides/change-logic",
        "guides/bad-load",
        "guides/databricks",
    ],
)
def test_a_guide_prints_what_it_shows(pages, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    reader = Reader(monkeypatch, capsys)
    for name in pages.split():
        reader.follow(f"{name}.md")
    assert reader.compared


def test_the_readmes_jobs_build(home):
    pq.write_table(pa.table({"customer_id": [1, 1, 2], "amount": [5, 7, 9]}), home.file("orders.parquet", ""))
    with closing(sqlite3.connect(home.root / "crm.db")) as crm:
        crm.executescript(
            "CREATE TABLE customers (customer_id int PRIMARY KEY, city text);"
            "INSERT INTO customers VALUES (1, 'York'), (2, 'Hull')"
        )
    home.conf("instance/physical-endpoints/crm_db", {"technology": "database", "url": "sqlite:///crm.db"})
    for example in examples("yaml", "sql", pages=page("README.md")):
        for path, text in example.files:
            home.code(Path(path).name, text)
    home.guzzle.build()
    assert home.rows(table="revenue") == [("Hull", 9), ("York", 12)]


def test_the_readmes_cells_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell = InteractiveShell.instance()
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    for cell in examples("python", pages=page("README.md")):
        outcome = shell.run_cell(cell.text)
        outcome.raise_error()
    assert outcome.result.to_json() == [{"orders": 7}]


def test_the_dataframes_cell_runs(home, monkeypatch):
    monkeypatch.setenv("GUZZLE_HOME", str(home.root))
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    [cell] = examples("python", pages=page("docs/dataframes.md"))
    outcome = InteractiveShell.instance().run_cell(f"%load_ext guzzle_magic\n{cell.text}")
    outcome.raise_error()
    assert sorted(bar.get_height() for bar in outcome.result.patches) == [22, 55]


def test_the_jobs_of_the_job_pages_run(home):
    home.file("customers.csv", "Customer ID,Name,City,Joined\n007,Mill Books, york ,2024-03-01\n")
    for name in ("ingestion", "processing"):
        [(path, job)] = examples("yaml", pages=page(f"docs/{name}.md"))[0].files
        home.job(Path(path).stem, job)
        assert home.run(Path(path).stem).inserted == 1
    assert home.rows("customer_id", "city", table="dim_customer") == [("007", "YORK")]


def test_the_sql_and_python_jobs_of_their_page_run(home):
    days = [("2024-03-01", 100, True), ("2024-03-02", 250, True), ("2024-03-02", 50, True), ("2024-03-02", 9, False)]
    home.put("orders", [{"id": n, "day": d, "cents": c, "is_paid": paid} for n, (d, c, paid) in enumerate(days, 1)])
    for example in examples("sql", "python", pages=page("docs/code-jobs.md")):
        _, _, folder, file = example.text.split()[1].split("/", 3)
        home.code(file, example.text, folder)
    for job in ("paid_orders", "revenue", "order_log", "order_log", "large_orders", "trend"):
        home.run(job, days=2)
    assert home.rows(table="trend") == [("2024-03-01", None), ("2024-03-02", 2.0)]
    assert home.rows("id", table="order_log") == [(1,), (2,), (3,), (4,)]
    assert home.guzzle.sql("SELECT * FROM large_orders").table.to_pylist() == [{"id": 2, "gross": 3}]


@pytest.mark.slow
@pytest.mark.parametrize("example", [e for e in examples(pages=CORE_PAGES) if command_lines(e)], ids=str)
def test_command_lines_parse(example):
    for words in command_lines(example):
        name, given = find_command(Line.of(words).words)
        command = COMMANDS.load(name)
        reads_input = command.arguments.cell and command.arguments.cell not in command.arguments.positional
        parse_arguments(name, command, given, "" if reads_input else None)


@pytest.mark.slow
@pytest.mark.parametrize("example", examples("yaml", pages=CORE_PAGES), ids=str)
def test_whole_files_are_valid(example, tmp_path):
    for path, text in example.files:
        if (path or "").startswith("conf/") or re.search(r"(?m)^(job|technology):", text):
            file = tmp_path / (path or "example.yml")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            assert list(validate_file(file).problems) == []
