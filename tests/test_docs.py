import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
def test_the_reference_pages_are_current():
    for path, page in runpy.run_path(str(ROOT / "tools/write_reference.py"))["PAGES"].items():
        assert path.read_text(encoding="utf-8") == page(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_examples_of_the_job_pages_run(home):
    jobs = {}
    for page in ("../README.md", "ingestion.md", "processing.md"):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        jobs |= dict(
            re.findall(
                r"```(?:yaml\n# conf/default/jobs/|python\n%%guzzle job )(\w+)(?:\.yml)?\n(.*?)```", text, re.DOTALL
            )
        )
    home.file("orders_1.csv", "id,amount\n1,9.50\n")
    home.file("customers.csv", "Customer ID,Name,City,Joined\n007,Mill Books, york ,2024-03-01\n")
    assert list(jobs) == ["load_orders", "load_customers", "dim_customer"]
    for name, job in jobs.items():
        home.job(name, job)
        assert home.run(name).inserted == 1
