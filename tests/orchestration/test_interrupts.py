import threading

import pytest

from guzzle_magic import Guzzle
from guzzle_magic.events import Progress
from guzzle_magic.frontends import progress
from support.batches import PATIENCE, contexts, grid, group


def test_ctrl_c_stops_the_job_and_leaves_its_batch_to_run_again(home, script):
    group(home, "g", ["a", "b"], retry=3)
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "A", "job_groups": "g"}]})
    home.guzzle.init_batch(start_date="2024-03-01", increments=2)
    script.actions["a"] = script.pause

    def interrupt(event):
        if isinstance(event, Progress) and event.activity == "pausing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Guzzle(home.root, listener=interrupt).run_stage()
    assert (script.take(), grid(home)) == ("a", [(1, "FAILED", "FAILED"), (2, "OPEN", "OPEN")])
    assert [run.status for run in home.guzzle.command("runs").runs] == ["NOT_STARTED", *["ABORTED"] * 4]


def test_a_terminal_shows_a_line_for_each_silent_job_and_erases_them(home, script, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.delenv("GUZZLE_PROGRESS", raising=False)
    group(home, "g", ["a", "b"], parallel=2)
    shown = threading.Event()
    script.actions = dict.fromkeys("ab", lambda context: shown.wait(PATIENCE))
    with progress.TerminalProgress() as view:

        def listen(event):
            view(event)
            if {"a: running", "b: running"} <= set(capsys.readouterr().err.splitlines()):
                shown.set()

        Guzzle(home.root, listener=listen).run_job_group("g")
    assert shown.is_set() and capsys.readouterr().err.endswith("F\x1b[J")
