"""Every test in this folder runs on each engine."""

import pytest

from support.home import Home


@pytest.fixture(params=["embedded"])
def home(request, tmp_path):
    return Home(tmp_path / "home", request.param)
