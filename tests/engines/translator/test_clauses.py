"""Whatever runs in a select list also runs in HAVING and as a window's key, where DuckDB has rules of its own."""

import pytest

from guzzle_magic.errors import SqlError, UnsupportedSql
from support.differential.answers import Embedded
from support.differential.cases import case_files, read_cases
from support.differential.tables import edge_tables


@pytest.fixture(scope="module")
def embedded():
    return Embedded("UTC", edge_tables())


def failure(embedded, query):
    try:
        embedded.query(query)
    except (SqlError, UnsupportedSql) as error:
        return error
    return None


@pytest.mark.slow
@pytest.mark.parametrize("name", case_files())
def test_every_expression_is_accepted(embedded, name):
    columns = ", ".join(f"`{column}`" for column in edge_tables()["edge"].column_names if column != "m")  # A map.
    grouped = f"FROM (SELECT * FROM edge LIMIT 0) GROUP BY {columns}"
    assert failure(embedded, f"SELECT rank() OVER (ORDER BY 1 + id) {grouped}") is None
    found = {}
    for case in read_cases(name).get("edge", ()):
        test = f"({case}) IS NULL"
        error = failure(embedded, f"SELECT rank() OVER (PARTITION BY {test} ORDER BY 1 + id) {grouped} HAVING {test}")
        if isinstance(error, SqlError) and not failure(embedded, f"SELECT {test} {grouped}"):
            found[case] = str(error)
    assert found == {}


@pytest.mark.parametrize(
    ("key", "words"), [("1 / (id - id)", "^Division by zero.*instead.$"), ("int(name)", "^'Ann' cannot be cast to int")]
)
def test_a_window_key_that_fails_says_why(embedded, key, words):
    with pytest.raises(SqlError, match=words):
        embedded.query(f"SELECT rank() OVER (ORDER BY {key}) FROM staff")


def test_a_random_window_is_left_to_spark(embedded):
    with pytest.raises(UnsupportedSql, match="at random"):
        embedded.query("SELECT row_number() OVER (ORDER BY rand()) FROM staff")
