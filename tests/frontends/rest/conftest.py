import pytest

from support.batches import contexts, group
from support.server import Api


@pytest.fixture
def api(home):
    return Api(home)


@pytest.fixture
def shop(home):
    """A job, a group and two stages, which append the values of their parameters."""
    home.conf("instance/environments/test-endpoints", {"custom_parameters": {"p": "default"}})
    home.processing("append", sql="SELECT '${p}' AS p, '${business_date}' AS day")
    group(home, "G", ["job"])
    stages = [{"name": name, "job_groups": ["G"]} for name in ("STG", "FND")]
    contexts(home, {"context": {"system": "s"}, "stages": stages})
    return home
