"""A full disk, a read-only target and a repository out of reach each give a clear error and lose nothing."""

import subprocess
import sys

import pytest

from guzzle_magic.loading.ledger import Ledger
from support.batches import contexts, failure, grid, group
from support.loopback import reserved_port
from support.stores import keep_repository_on

ROWS = 40_000
OBEY_PERMISSIONS = "os.geteuid() == 0 and ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)"
"""Root gives up its right to override them: PR_CAPBSET_DROP of CAP_DAC_OVERRIDE."""


@pytest.fixture
def prepare(home):
    """Day 1 is loaded, and day 2 is open."""

    def prepare():
        home.ingestion(pattern="${business_date[9]}.csv")
        home.file("1.csv", "id\nfirst\n")
        home.file("2.csv", "id\n" + "".join(f"{hash((n, 1))}{hash((n, 2))}\n" for n in range(ROWS)))
        group(home, "g", ["job"])
        contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "A", "job_groups": "g"}]})
        home.guzzle.init_batch(start_date="2024-03-01", increments=2)
        home.guzzle.run_stage(business_date="2024-03-01")

    return prepare


def fails_clearly(home, restrict, *fragments):
    # Not by preexec_fn: once Spark Connect's gRPC is loaded, a forked copy of this process can abort.
    restricting = f"import ctypes, os, resource, sys; {restrict}; os.execv(sys.executable, sys.argv[1:])"
    command = [sys.executable, "-c", restricting, sys.executable, "-B", "-m", "guzzle_magic", "run", "stage"]
    done = subprocess.run(command, cwd=home.root, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr and "Unexpected" not in done.stderr
    assert all(fragment in done.stderr for fragment in fragments), done.stderr
    assert home.rows() == [("first",)]


def recovers(home):
    home.guzzle.run_stage()
    assert len(home.arrow()) == ROWS + 1
    assert [row[1] for row in grid(home)] == ["SUCCESS"] * 2


def set_modes(folder, write):
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o222 | write)


@pytest.mark.slow
@pytest.mark.parametrize(("room", "told"), [(1_200_000, "out"), (1000, "The repository cannot be used")])
def test_a_disk_with_no_room(home, prepare, room, told):
    prepare()
    fails_clearly(home, f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))", told, "free space")
    recovers(home)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["data/lake", "data/lake/shop/out/_delta_log", ".guzzle"])
def test_a_read_only_folder(home, prepare, folder):
    prepare()
    set_modes(home.root / folder, 0)
    fails_clearly(home, OBEY_PERMISSIONS, "repository" if folder == ".guzzle" else "Permission denied")
    set_modes(home.root / folder, 0o200)
    recovers(home)


@pytest.mark.postgres
def test_a_server_that_is_not_there(home):
    pytest.importorskip("psycopg")
    home.conf("guzzle", {"repository": {"url": f"postgresql://etl:hunter2@127.0.0.1:{reserved_port()}/guzzle"}})
    home.processing("append", sql="SELECT 1 AS n")
    error = home.fails("postgresql://etl@127.0.0.1", "The repository cannot be used", "reachable")
    assert "hunter2" not in str(error)


@pytest.mark.postgres
@pytest.mark.parametrize("moment", ["record_intent", "confirm"])
@pytest.mark.parametrize("outage", ["stops", "restarts"])
def test_a_server_that_goes_away_around_the_commit(home, prepare, postgres, request, monkeypatch, moment, outage):
    keep_repository_on("postgres", home, request)
    prepare()
    original = getattr(Ledger, moment)

    def interrupted(*arguments):
        postgres.stop()
        if outage == "restarts":
            postgres.start()
        original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, moment, interrupted)
        try:
            error = failure(home.guzzle.run_stage)
        finally:
            if outage == "stops":
                postgres.start()
    assert "The repository cannot be used" in str(error)
    assert len(home.arrow()) == (1 if moment == "record_intent" else ROWS + 1)
    recovers(home)
