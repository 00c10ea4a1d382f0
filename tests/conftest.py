import os

import pytest

from support.home import Home
from support.spark import local_spark
from support.web_service import serve  # noqa: F401


@pytest.fixture(autouse=True, scope="session")
def _no_settings_from_outside():
    for name in [name for name in os.environ if name.startswith("DATABRICKS_") or name == "GUZZLE_HOME"]:
        del os.environ[name]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture(scope="session")
def spark():
    return local_spark()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
