import pytest

from guzzle_magic.plugins.registry import JOB_TYPES
from support.batches import Script


@pytest.fixture
def script(home, monkeypatch):
    script, load = Script(home), type(JOB_TYPES).load
    monkeypatch.setattr(
        type(JOB_TYPES), "load", lambda kind, name: script.job_type if name == "scripted" else load(kind, name)
    )
    script.jobs(*"abcde")
    yield script
    script.released.set()
