import pytest
import sqlalchemy as sa

from support.stores import SQL_STORES, postgres_server


class Database:
    """Is set up and looked at with SQLAlchemy itself, never through the code under test."""

    def __init__(self, url):
        self.engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)

    def execute(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.execution_options(no_parameters=True).exec_driver_sql(statement)

    def rows(self, sql):
        with self.engine.connect() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(sql)]


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(params=SQL_STORES)
def database(request, home):
    """The endpoint `db`."""
    if request.param == "sqlite":
        home.conf("instance/physical-endpoints/db", {"technology": "database", "url": "sqlite:///shop.db"})
        return Database(f"sqlite:///{home.root}/shop.db")
    url = request.getfixturevalue("postgres").new_database()
    jdbc = f"jdbc:{url.replace('guzzle@', '')}?user=guzzle&currentSchema=public"
    home.conf("instance/physical-endpoints/db", {"technology": "jdbc", "url": jdbc})
    return Database(url)
