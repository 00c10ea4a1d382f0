import pytest

from guzzle_magic.display.consent import ConsentNeeded
from support.lab import browser_page
from support.server import Api

MARKUP = """</template></script><img src=x onerror="document.title='hit'">"""
COLUMN = "<i>a/b#%</i>"


@pytest.fixture
def path(home, tmp_path):
    home.put("src", [{"id": 1, COLUMN: "row-value"}])
    source = {"endpoint": "lake", "properties": {"sql": f"SELECT id, concat(`{COLUMN}`, 'in-sql') AS label FROM src"}}
    target = {
        "endpoint": "lake",
        "properties": {"table": "out"},
        "column_descriptions": {"label": f"Nickname {MARKUP}"},
    }
    home.job("<b>job", {"job": {"type": "processing", "description": MARKUP}, "source": source, "target": target})
    home.run("<b>job")
    home.code("later.sql", "/*---\ndescription: Still to come\n---*/\nSELECT label AS name FROM out")
    assert home.guzzle.command("docs", tmp_path / "catalog.html").tables == 3
    return tmp_path / "catalog.html"


def test_it_holds_no_rows_and_no_sql_and_asks_only_before_replacing_another_file(home, path):
    assert not any(text in path.read_text() for text in ("row-value", "in-sql", "<img", "<i>", "<b>job</b>"))
    home.guzzle.command("docs", path)
    path.write_text("Mine")
    with pytest.raises(ConsentNeeded):
        home.guzzle.command("docs", path)
    assert path.read_text() == "Mine"
    home.guzzle.command("docs", path, "--yes")
    assert "Still to come" in path.read_text()


def test_the_server_gives_the_page_to_a_reader_and_writes_no_file(home, path, monkeypatch):
    api = Api(home)
    monkeypatch.chdir(path.parent)
    path.unlink()
    assert "Still to come" in api.command("docs", by="reader").json()["html"]
    assert api.command("docs", by="admin", file=str(path)).status_code == 400 and not path.exists()
    assert api.command("tables", by="reader", name="out").json()["written_by"] == ["<b>job"]


@pytest.mark.browser
def test_searching_and_following_lineage_in_a_browser(path):
    with browser_page() as (page, errors):
        from playwright.sync_api import expect

        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        found, heading, chosen = page.locator("#list a:visible"), page.locator("h1"), page.locator("main .chosen th")
        for words, names in {
            "NICKNAME": ["out", "label"],
            "to come": ["later"],
            "shop id": ["out", "id", "src", "id"],
        }.items():
            page.get_by_label("Search").fill(words)
            expect(found).to_have_text(names)
        found.first.click()
        expect(page.locator("p.comment")).to_have_text(MARKUP)
        expect(page.locator(".jobs li")).to_have_text(
            ["Written by <b>job from shop.src", "Read by later into shop.later"]
        )
        page.get_by_role("link", name=f"src.{COLUMN}").click()
        expect(chosen).to_have_text(COLUMN)
        page.get_by_role("link", name="out.label").click()
        page.get_by_role("link", name="later.name").click()
        expect(heading).to_contain_text("not built yet")
        page.locator("figure .linked").click()
        expect(heading).to_have_text("shop.out")
        assert (errors, requests, page.title()) == ([], [path.as_uri()], "Catalog of home")
