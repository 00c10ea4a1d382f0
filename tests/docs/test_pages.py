import re
import runpy

import pytest

from support.manual import PAGES, ROOT


@pytest.mark.slow
def test_the_reference_pages_are_current():
    for path, page in runpy.run_path(str(ROOT / "tools/write_reference.py"))["PAGES"].items():
        assert path.read_text(encoding="utf-8") == page(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def exists(file, anchor):
        target = page.parent / file if file else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
        return anchor in (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)

    links = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not exists(*link)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [
        page for page in (ROOT / "docs").rglob("*.md") if f"({page.relative_to(ROOT).as_posix()}" not in readme
    ] == []


def test_the_architecture_names_every_package():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    packages = (path.parent.name for path in (ROOT / "guzzle_magic").glob("*/__init__.py"))
    assert [name for name in packages if f"`{name}/`" not in page] == []
