import pytest

from benchmarks.suites.forms import kernel_in, write_large_home
from guzzle_magic.plugins.registry import FORMS


@pytest.mark.slow
def test_with_1000_jobs_and_100000_runs_each_tab_sends_under_a_megabyte(tmp_path):
    with kernel_in(write_large_home(tmp_path / "home")) as run:
        sizes = {form: run(f"%guzzle ui {form}")[1] for form in FORMS.entry_points()}
    assert all(10_000 < size < 1_000_000 for size in sizes.values()), sizes
