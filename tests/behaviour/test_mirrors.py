import sqlite3
from contextlib import closing

from support.home import counts


def test_a_mirror_follows_its_source_and_leaves_unchanged_tables_alone(home):
    def execute(script):
        with closing(sqlite3.connect(home.root / "shop.db")) as database:
            database.executescript(script)

    tables = ("keyed", "marked", "dated", "keyless")
    for table in tables:
        key = "" if table == "keyless" else "PRIMARY KEY"
        execute(f"CREATE TABLE {table} (id int {key}, at int); INSERT INTO {table} VALUES (1, 1), (2, 2), (3, 3)")
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": "sqlite:///shop.db"})
    entries = ["*", {"name": "marked", "watermark": "at"}, {"name": "dated", "history": True}]
    home.job("job", {"job": "mirror", "source": {"endpoint": "db", "tables": entries}, "target": {"endpoint": "lake"}})
    assert counts(home.run(business_date="2024-05-01")) == (12, 0, 0)

    for table in tables:
        execute(f"DELETE FROM {table} WHERE id = 1; UPDATE {table} SET at = 4 WHERE id = 2")
    home.run(business_date="2024-05-02")
    assert all(home.rows(table=table) == [(2, 4), (3, 3)] for table in ("keyed", "marked", "keyless"))
    assert [row[:2] for row in home.rows("id", "at", "_valid_to", table="dated") if not row[2]] == [(2, 4), (3, 3)]

    for table in tables:  # The same rows in another order, which no checksum can tell.
        execute(f"DELETE FROM {table} WHERE id = 2; INSERT INTO {table} VALUES (2, 4)")
    versions = list(map(home.version, tables))
    assert counts(home.run(business_date="2024-05-03")) == (0, 0, 0)
    assert list(map(home.version, tables)) == versions
