"""Helpers for the tests of sources and targets."""

import io
import shlex
import zipfile

import pytest

from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.runtime.session import Session


def on(*servers):
    """Runs a test's `database` on these alone."""
    chosen = [pytest.param(name, marks=[] if name == "sqlite" else getattr(pytest.mark, name)) for name in servers]
    return pytest.mark.parametrize("database", chosen, indirect=True)


on_postgres, on_mariadb, on_servers = on("postgres"), on("mariadb"), on("postgres", "mariadb")


def command(home, line):
    return call(Session(home.root, {"guzzle.spark.name": home.compute}), Line.of(shlex.split(line)))


def copy_job(home, source, properties, target="lake", *, written=None, name="job", **sections):
    """An ingestion job between any two endpoints. `written` are the target's properties."""
    job = {
        "job": "ingestion",
        "source": {"endpoint": source, "properties": properties, **sections.pop("source_keys", {})},
        "target": {"endpoint": target, "properties": written or {"table": "out"}, **sections.pop("target_keys", {})},
    }
    home.job(name, job | sections)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()
