import pytest

from guzzle_magic.display.blocks import Network
from guzzle_magic.lineage.graph import Graph
from support.batches import group
from support.stores import STORES, keep_repository_on


@pytest.fixture
def shop(home):
    home.file("a.csv", "id\n1\n2\n")
    home.ingestion({"id": "int"}, name="load", target={"operation": "overwrite", "properties": {"table": "orders"}})
    home.code("marts/totals.sql", "SELECT sum(id) AS total FROM orders")
    home.code("marts/report.sql", "SELECT total FROM totals")
    return home


def overview(home, *words):
    return home.guzzle.command("overview", *words).to_json()


def states(home, *words):
    return {node["label"]: node["state"] for node in overview(home, *words)["nodes"] if node["kind"] == "job"}


def links(home, *words):
    found = overview(home, *words)
    labels = {node["id"]: node["label"] for node in found["nodes"]}
    return {(labels[source], labels[target]) for source, target in found["links"]}


def test_states_follow_builds_edits_and_failures(shop):
    assert set(states(shop).values()) == {"out of date"}
    assert not (shop.root / ".guzzle").exists()
    shop.guzzle.command("build")
    assert set(states(shop).values()) == {"fresh"}
    assert set(states(shop, "--quick").values()) == {"unknown"}
    shop.code("marts/totals.sql", "SELECT sum(nothing) AS total FROM orders")
    assert states(shop) == {"load": "fresh", "totals": "out of date", "report": "out of date"}
    shop.fails("nothing", name="totals")
    assert states(shop) == {"load": "fresh", "totals": "failed", "report": "out of date"}
    shop.code("marts/totals.sql", "SELECT sum(id) AS total FROM orders")
    assert set(states(shop).values()) == {"fresh"}


def test_a_job_that_cannot_be_read_leaves_the_others_their_states(shop):
    shop.job("broken", "job: [")
    shop.code("regional.sql", "SELECT '${region}' AS region FROM orders")
    shop.guzzle.command("build", "load")
    assert states(shop) == {
        **dict.fromkeys(("totals", "report"), "out of date"),
        "load": "fresh",
        "broken": "failed",
        "regional": "unknown",
    }
    assert states(shop, "region=north")["regional"] == "out of date"


def test_a_table_that_several_jobs_write_is_a_node(shop):
    assert links(shop) == {("*.csv", "load"), ("load", "totals"), ("totals", "report")}
    shop.processing("overwrite", name="more", sql="SELECT 3 AS id", properties={"table": "orders"})
    assert links(shop) >= {("load", "orders"), ("more", "orders"), ("orders", "totals")}


def test_a_group_shows_its_jobs_and_what_they_wait_for(shop):
    group(shop, "g", ["load", {"report": {"depends_on": ["load"]}}])
    assert links(shop, "group=g") == {("*.csv", "load"), ("totals", "report"), ("load", "report")}


def test_only_the_jobs_that_changed_are_parsed_again(shop, monkeypatch):
    shop.run("load")
    overview(shop, "--quick")
    parsed, add = [], Graph.add
    monkeypatch.setattr(Graph, "add", lambda graph, name, values: parsed.append(name) or add(graph, name, values))
    shop.code("marts/report.sql", "SELECT id FROM orders")
    assert ("load", "report") in links(shop, "--quick")
    assert parsed == ["report"]


@pytest.mark.parametrize("store", STORES)
def test_the_last_run_is_that_of_the_environment(shop, store, request):
    keep_repository_on(store, shop, request)
    for name in ("dev", "prod"):
        shop.conf(f"instance/environments/{name}", {"custom_parameters": {"tag": name}})
    ids = [shop.run("load", environment=name).job_instance_id for name in ("dev", "dev", "prod")]
    nodes = overview(shop, "environment=dev", "--quick")["nodes"]
    assert {node["label"]: node["last_run"]["job_instance_id"] for node in nodes if node.get("last_run")} == {
        "load": ids[1]
    }
    assert "Add environment=NAME" in overview(shop)["note"]


def test_the_lineage_of_22_jobs_is_a_graph_with_a_still_for_terminals(home):
    for n in range(22):
        home.code(f"t{n + 1}.sql", f"SELECT * FROM t{n}")
    result = home.guzzle.command("lineage", "t3")
    [network] = [block for block in result.blocks() if isinstance(block, Network)]
    assert (len(network.nodes), len(network.links), network.subject) == (45, 44, "lake.shop.t3")
    assert "lake.shop.t21 -> [t22] -> lake.shop.t22" in str(result)
