import pytest

from guzzle_magic import GuzzleError


@pytest.mark.parametrize("name", ["guzzle", "atlas", "databricks-jobs", "instance/spark/big"])
def test_validate_finds_a_mistake_in_the_home_and_in_the_file_alone(home, name):
    path = home.conf(name, {"mastr": "local"})
    for words in ([], [str(path)]):
        with pytest.raises(GuzzleError, match=f"conf/{name}.yml:1: mastr: Unknown key"):
            home.guzzle.command("validate", *words)
