import pytest

from guzzle_magic import GuzzleError
from support.home import Home


@pytest.fixture
def guzzle(tmp_path):
    home = Home(tmp_path)
    home.put("orders", [{"id": 1, "city": "Oslo"}])
    home.put("cities", [{"city": "Oslo"}])
    return home.guzzle


def test_show_tables_lists_the_folder(guzzle):
    assert [row["tableName"] for row in guzzle.sql("show tables;").to_json()] == ["cities", "orders"]


@pytest.mark.parametrize("query", ["DESCRIBE orders", " desc table `orders` ;\n"])
def test_describe_gives_names_and_types(guzzle, query):
    described = guzzle.sql(query).to_arrow().to_pydict()
    assert described == {"col_name": ["id", "city"], "data_type": ["bigint", "string"], "comment": [None, None]}


def test_describe_suggests_a_table(guzzle):
    with pytest.raises(GuzzleError, match="Did you mean 'orders'"):
        guzzle.sql("DESCRIBE order_s")


def test_describe_history_is_still_the_engines(guzzle):
    assert [row["version"] for row in guzzle.sql("DESCRIBE HISTORY orders").to_json()] == [0]
