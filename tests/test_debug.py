"""The debug log, and what an error keeps of its cause."""

import logging
import re
import traceback

import pytest
import yaml

from guzzle_magic import GuzzleError, secret_masking
from guzzle_magic.frontends.cli import main


def logged(home, capsys, *words):
    main([*words, "--home", str(home.root)])
    return capsys.readouterr().err


def test_the_log_has_steps_sql_and_timings_and_ends_with_its_command(home, capsys):
    home.processing("append", sql="SELECT 4711 AS n")
    log = logged(home, capsys, "run", "job", "job", "--debug")
    for line in (
        "command: run job",
        "job: started as run",
        "DuckDB: .*4711",
        r"DuckDB took \d+\.\d ms",
        "job: SUCCESS",
    ):
        assert re.search(line, log), log
    assert logged(home, capsys, "run", "job", "job") == ""


def test_a_failed_run_logs_the_traceback_of_its_cause(home, capsys, monkeypatch):
    home.processing("append", sql="SELECT CAST('x' AS INT) AS n")
    assert "Traceback" not in logged(home, capsys, "run", "job", "job")
    monkeypatch.setenv("GUZZLE_DEBUG", "1")
    assert re.search(r"(?s)Traceback.*duckdb\.\w+\n.*direct cause.*SqlError", logged(home, capsys, "run", "job", "job"))


def test_the_log_reaches_a_programs_own_handlers(home, caplog):
    with caplog.at_level(logging.DEBUG, "guzzle_magic.debug"):
        home.guzzle.sql("SELECT 4711 AS n")
    assert "4711" in caplog.text


def test_an_error_keeps_its_cause_and_prints_only_its_type(home):
    home.conf("instance/physical-endpoints/db", {}).write_text("password: *Qz7xk")
    with pytest.raises(GuzzleError) as caught:
        home.guzzle.command("browse", "db")
    assert isinstance(caught.value.__context__, yaml.YAMLError)
    assert re.search(r"Cause: yaml\.[\w.]+Error\n", "".join(traceback.format_exception(caught.value)))


@pytest.mark.parametrize("spelling", ["a'b/c9 horse", "a''b/c9 horse", "a\\'b/c9 horse", "a%27b%2Fc9%20horse", "horse"])
def test_a_secret_is_masked_in_the_log_however_it_is_spelled(monkeypatch, spelling):
    monkeypatch.setattr(secret_masking, "_secrets", ("a'b/c9 horse",))
    assert secret_masking.redact_any_spelling(f"SELECT '{spelling}'") == "SELECT '***'"
