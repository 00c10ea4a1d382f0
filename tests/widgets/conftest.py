import ipywidgets
import pytest


@pytest.fixture(autouse=True)
def _no_widgets_left_over():
    yield
    if hasattr(ipywidgets.Widget, "close_all"):
        ipywidgets.Widget.close_all()
