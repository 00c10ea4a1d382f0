import os

import pytest

from guzzle_magic import secret_masking
from support.home import Home
from support.spark import local_spark
from support.stores import postgres_server
from support.web_service import serve  # noqa: F401


@pytest.fixture(autouse=True, scope="session")
def _no_settings_from_outside():
    for name in [name for name in os.environ if name.startswith("DATABRICKS_") or name == "GUZZLE_HOME"]:
        del os.environ[name]


@pytest.fixture(autouse=True)
def _no_secrets_of_other_tests(monkeypatch):
    """A process masks a secret for the rest of its life, and some tests' secrets are ordinary words."""
    monkeypatch.setattr(secret_masking, "_secrets", ())


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture(scope="session")
def spark():
    return local_spark()


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
