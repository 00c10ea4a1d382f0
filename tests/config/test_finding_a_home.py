import pytest

from guzzle_magic import Guzzle, GuzzleError
from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.runtime.session import Session


def command(*words):
    return call(Session(), Line.of(words))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GUZZLE_HOME", raising=False)


def test_an_opened_home_is_found_from_the_folder_and_below_even_after_a_move(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    command("init", "home", "homes/shop")
    with pytest.raises(GuzzleError, match="open home"):
        Guzzle()
    command("open", "home", "homes/shop")
    monkeypatch.chdir(work.rename(tmp_path / "moved") / "homes")
    assert Guzzle().home == (tmp_path / "moved/homes/shop").resolve()


def test_only_a_home_can_be_opened(tmp_path):
    with pytest.raises(GuzzleError, match="not a home"):
        command("open", "home", "nowhere")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", [("init", "home"), ("demo",)])
def test_no_home_is_made_inside_another(tmp_path, words):
    command("init", "home", "shop")
    with pytest.raises(GuzzleError, match="inside the home"):
        command(*words, "shop/data/more")
    assert not (tmp_path / "shop/data/more").exists()
