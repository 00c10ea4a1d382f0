"""Every test in this folder runs on each engine."""

import pytest

from support.home import Home
from support.spark import connect_url

ON_SPARK = [pytest.param(name, marks=pytest.mark.spark) for name in ("spark_default", "connect")]


@pytest.fixture(params=["embedded", *ON_SPARK])
def home(request, tmp_path):
    home = Home(tmp_path / "home", request.param)
    if request.param != "embedded":
        request.getfixturevalue("spark")
        home.conf("instance/spark/connect", {"remote": connect_url()})
    return home
