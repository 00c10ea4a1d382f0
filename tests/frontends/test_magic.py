import subprocess
import sys
import time

import pyarrow as pa
import pytest
from IPython.core.interactiveshell import InteractiveShell
from jupyter_client.manager import start_new_kernel

from guzzle_magic.frontends.magic import split_words


@pytest.fixture
def shell(home, monkeypatch):
    monkeypatch.setenv("GUZZLE_HOME", str(home.root))
    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext guzzle_magic")
    return shell


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('a "b=1 2" c="x y" # why', ["a", "b=1 2", "c=x y"]),
        (r"f=C:\data\x.csv r=\d{4} h=a#b;", [r"f=C:\data\x.csv", r"r=\d{4}", "h=a#b"]),
        ("""sql "select 'a', '${x}'" """, ["sql", "select 'a', '${x}'"]),
        ("day={{day}} {{day}} '{{day}}'", ["day=1 March", "1 March", "{{day}}"]),
    ],
)
def test_words(line, words):
    assert split_words(line, {"day": "1 March"}) == words


def test_ipython_expands_nothing_and_results_can_be_kept(shell):
    shell.run_cell("""env = 'python'\nrows = %guzzle sql "select '${env}' a, '$env {env}' b" env=given""").raise_error()
    assert shell.user_ns["rows"].to_pandas().values.tolist() == [["given", "$env {env}"]]


def test_a_job_from_a_cell_runs_and_shows_values_as_text(home, shell):
    job = home.ingestion({"id": "int"}, name="draft", reject={}).read_text()
    home.file("a.csv", "id\n1\n<img src=x onerror=alert(1)>\n")
    assert not shell.run_cell(f"%%guzzle job orders\n{job.replace('source:', 'sorce:')}").success
    assert not (home.root / "conf/default/jobs/orders.yml").exists()
    shell.run_cell(f"%%guzzle job orders\n{job}").raise_error()

    html = shell.run_cell("%guzzle run job orders").result._repr_html_()
    assert "WARNING" in html
    assert "&lt;img src=x" in html
    assert "<img" not in html
    assert shell.run_cell("%%guzzle sql\nSELECT count(*) AS n\nFROM out").result.to_json() == [{"n": 1}]


def test_a_failure_fails_the_cell_briefly_with_its_result(home, shell, capsys):
    home.ingestion()
    error = shell.run_cell("%guzzle run job job").error_in_exec
    assert error.result.status == "FAILED"
    assert "Traceback" not in capsys.readouterr().out


@pytest.mark.slow
def test_loading_imports_no_engine():
    code = """
import sys
from IPython.core.interactiveshell import InteractiveShell
InteractiveShell.instance().run_line_magic("load_ext", "guzzle_magic")
assert not {"duckdb", "deltalake", "pyarrow", "sqlglot", "pydantic", "pyspark", "ipywidgets"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_interrupting_a_real_kernel_aborts_the_run(home):
    home.put("src", pa.table({"n": range(100_000)}))
    home.processing("append", sql="SELECT count(*) AS n FROM src a, src b, src c WHERE sin(a.n + b.n + c.n) > 0")
    manager, client = start_new_kernel(cwd=str(home.root))
    try:
        client.execute("%load_ext guzzle_magic\n%guzzle run job job")
        while "<progress" not in str(client.get_iopub_msg(timeout=120)["content"].get("data")):
            time.sleep(0.01)
        manager.interrupt_kernel()
        # A slow start leaves replies to the client's repeated greetings.
        while (reply := client.get_shell_msg(timeout=60))["msg_type"] != "execute_reply":
            continue
        assert reply["content"]["ename"] == "Interrupted"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert home.guzzle.command("runs").to_json()[0]["status"] == "ABORTED"
    assert home.version() is None
