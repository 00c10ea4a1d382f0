import pytest

from support.bundles import Desk
from support.workspace import Workspace


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)


@pytest.fixture
def workspace(desk, monkeypatch):
    """A loopback workspace, which the desk's targets point at."""
    from guzzle_magic.system.databricks_waits import StoppableClock

    monkeypatch.setattr(StoppableClock, "sleep", lambda clock, seconds: clock.check())
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(desk.folder / "profiles"))
    with Workspace() as workspace:
        for name, value in workspace.environment.items():
            monkeypatch.setenv(name, value)
        desk.point_at(workspace.host)
        yield workspace
