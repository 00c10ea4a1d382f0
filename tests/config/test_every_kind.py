import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.runtime.session import Caller, Role, Session


@pytest.mark.parametrize("name", ["guzzle", "atlas", "databricks-jobs", "instance/spark/big", "default/tests/job"])
def test_validate_finds_a_mistake_in_the_home_and_in_the_file_alone(home, name):
    path = home.conf(name, {"mastr": "local"})
    for words in ([], [str(path)]):
        with pytest.raises(GuzzleError, match=f"conf/{name}.yml:1: mastr: Unknown key"):
            home.guzzle.command("validate", *words)


def test_an_api_caller_cannot_have_a_path_read(home):
    path = home.conf("private", {"salary": "high"})
    session = Session(home.root, caller=Caller("ci", Role.OPERATOR))
    with pytest.raises(GuzzleError, match="no paths"):
        call(session, Line(("validate", str(path))))
