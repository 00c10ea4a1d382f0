"""Helpers for the tests of sources and targets."""

import io
import shlex
import zipfile

from guzzle_magic.commands.calling import Line, call
from guzzle_magic.jobs.session import Session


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
