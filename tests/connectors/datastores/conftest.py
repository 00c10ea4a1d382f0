import pytest
import sqlalchemy as sa

from support.stores import SQL_STORES, mariadb_server


class Database:
    """Is set up and looked at with SQLAlchemy itself, never through the code under test."""

    def __init__(self, url):
        url = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
        # So that one statement of a test serves all three.
        standard = "SET time_zone = '+00:00', sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'"
        options = {"init_command": standard} if url.startswith("mysql") else {}
        self.engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options)
        self.kind = {"mysql": "mariadb", "postgresql": "postgres"}.get(self.engine.name, self.engine.name)
        self.zoneless = "datetime(6)" if self.kind == "mariadb" else "timestamp"

    def execute(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.execution_options(no_parameters=True).exec_driver_sql(statement)

    def rows(self, sql):
        with self.engine.connect() as connection:
            return [tuple(row) for row in connection.execution_options(no_parameters=True).exec_driver_sql(sql)]


@pytest.fixture(scope="session")
def mariadb():
    # Its own zone is neither UTC nor that of any test's environment.
    with mariadb_server("--default-time-zone=-03:00") as server:
        yield server


@pytest.fixture(params=[*SQL_STORES, pytest.param("mariadb", marks=pytest.mark.mariadb)])
def database(request, home):
    """The endpoint `db`."""
    if request.param == "sqlite":
        home.conf("instance/physical-endpoints/db", {"technology": "database", "url": "sqlite:///shop.db"})
        return Database(f"sqlite:///{home.root}/shop.db")
    url = request.getfixturevalue(request.param).new_database()
    if request.param == "postgres":
        jdbc = f"jdbc:{url.replace('guzzle@', '')}?user=guzzle&currentSchema=public"
    else:
        jdbc = f"jdbc:mariadb://{url.partition('@')[2]}?user=root&useSSL=false"
    home.conf("instance/physical-endpoints/db", {"technology": "jdbc", "url": jdbc})
    return Database(url)
