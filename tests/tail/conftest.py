import os

import pytest

from support.tailing import Tail


@pytest.fixture(autouse=True)
def _no_google_from_outside(monkeypatch, tmp_path):
    """No test finds real credentials, and none can make a client look for a metadata server."""
    for name in list(os.environ):
        if name.startswith(("GOOGLE_", "GCLOUD_", "GCP_", "CLOUDSDK_", "SLACK_")) or name.endswith("_EMULATOR_HOST"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "gcloud"))
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.fixture
def tail(home):
    return Tail(home, "--endpoint", "lake")


@pytest.fixture
def cloud(monkeypatch):
    from support.google_cloud import serving_cloud

    with serving_cloud() as (cloud, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield cloud


@pytest.fixture
def bq(home, cloud, monkeypatch):
    monkeypatch.setattr("guzzle_magic.tail.bigquery.jobs.FIRST_BACKOFF_SECONDS", 0.001)
    cloud.create("shop.out", id="INTEGER", name="STRING")
    return Tail(home, "-p", "my-project", "-H", home.root / ".guzzle/tail")
