import pytest


@pytest.fixture
def shop(home):
    orders = [(1, 10), (1, 5), (1, -3), (2, 7), (2, 998), (2, 999), (3, 4), (4, 1), (4, -1)]
    home.put("orders", [{"id": n, "customer_id": who, "amount": amount} for n, (who, amount) in enumerate(orders)])
    home.put("customers", [{"id": n, "name": name} for n, name in enumerate(["ann", "bob", "cy", "vip"], 1)])
    home.put("blocked", [{"id": 3}, {"id": 4}])
    home.put("audit", [{"runs": 0}])
    return home


@pytest.fixture
def convert(home):
    """Imports a workbook into the home."""
    jobs = home.root / "conf/default/jobs"
    return lambda path, *words: home.guzzle.command("import", "excel", f"excel={path}", f"output={jobs}", *words)
