"""Changes a database at random and mirrors it, with kills. `python -m support.mirrors FOLDER URL SEED`

The source is read with its own driver and the copies with `deltalake`. Each run is a fork, which may be killed.
"""

import json
import random
import sys
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from support.crashes import fork, was_killed
from support.home import Home
from support.repairs import die_after

ROUNDS = 6
KEYS = {"one": ["k"], "two": ["k", "part"], "none": []}
WIDER = {"smallint": "integer", "integer": "bigint", "numeric(8,2)": "numeric(14,4)", "varchar(8)": "varchar(30)"}
TABLES = [
    "*",
    {"name": "*_marked*", "watermark": "changed_at"},
    {"name": "*_dated", "history": True},
]


class Source:
    def __init__(self, url, chance):
        url = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
        self.engine, self.chance = sa.create_engine(url, poolclass=sa.NullPool), chance
        self.is_postgres = self.engine.name == "postgresql"
        self.moment = "timestamp" if self.is_postgres else "datetime(6)"
        self.tables, self.acts, self._numbers = {}, Counter(), count(1)
        for kind in ("one", "two", "none", "two_marked", "one_dated", "one_marked_dated"):
            self.create(kind)

    def change(self):
        rows = [self.insert, self.update, self.delete, self.change_key] * 3
        columns = [self.add_column, self.drop_column, self.rename_column, self.widen_column]
        for table in self.chance.sample(sorted(self.tables), 4):
            for action in self.chance.choices([*rows, *columns, *columns, self.truncate], k=self.chance.randint(1, 3)):
                self.acts[action.__name__] += 1
                action(table)
        if self.chance.random() < 0.3:
            self.acts["replace_table"] += 1
            self._execute(f"DROP TABLE {(table := self.chance.choice(sorted(self.tables)))}")
            del self.tables[table]
            self.create(table.partition("_")[2])

    def create(self, kind):
        name, keys = f"t{next(self._numbers)}_{kind}", KEYS[kind.partition("_")[0]]
        self.tables[name] = {f"c{next(self._numbers)}": self._any_type() for _ in range(3)}
        columns = ["k integer", "part varchar(8)", f"changed_at {self.moment}"]
        columns += [f"{column} {type_}" for column, type_ in self.tables[name].items()]
        self._execute(f"CREATE TABLE {name} ({', '.join(columns + [f'PRIMARY KEY ({comma(keys)})'] * bool(keys))})")
        for _ in range(self.chance.randrange(3)):
            self.insert(name)

    def insert(self, table):
        for _ in range(self.chance.randint(1, 4)):
            row = {"k": next(self._numbers), "changed_at": self._changed_at()}
            row |= {column: self._value(type_) for column, type_ in self.tables[table].items()}
            parts = ["a", "b"] if "_two" in table else ["a", "a"] if "_none" in table else ["a"]
            for part in parts:
                names = [*row, "part"]
                self._execute(f"INSERT INTO {table} ({comma(names)}) VALUES (:{', :'.join(names)})", **row, part=part)

    def update(self, table):
        column, type_ = self.chance.choice(sorted(self.tables[table].items()))
        self._update(table, f"{column} = :value", value=self._value(type_))

    def change_key(self, table):
        self._update(table, f"k = k + {1000 * next(self._numbers)}")

    def delete(self, table):
        self._execute(f"DELETE FROM {table} WHERE {self._some_rows()}")

    def truncate(self, table):
        self._execute(f"TRUNCATE TABLE {table}")

    def add_column(self, table):
        column, type_ = f"c{next(self._numbers)}", self._any_type()
        default = " DEFAULT 7" if type_ in ("smallint", "integer", "numeric(8,2)") else ""
        self._execute(f"ALTER TABLE {table} ADD COLUMN {column} {type_}{default}")
        self.tables[table][column] = type_

    def drop_column(self, table):
        if len(columns := self.tables[table]) > 1:
            self._execute(f"ALTER TABLE {table} DROP COLUMN {(column := self.chance.choice(sorted(columns)))}")
            del columns[column]

    def rename_column(self, table):
        old, new = self.chance.choice(sorted(self.tables[table])), f"c{next(self._numbers)}"
        self._execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
        self.tables[table][new] = self.tables[table].pop(old)

    def widen_column(self, table):
        for column, type_ in [(c, WIDER[t]) for c, t in self.tables[table].items() if t in WIDER][:1]:
            retype = f"ALTER COLUMN {column} TYPE" if self.is_postgres else f"MODIFY {column}"
            self._execute(f"ALTER TABLE {table} {retype} {type_}")
            self.tables[table][column] = type_
            self._update(table, f"{column} = :value", value=self._value(type_))

    def contents(self):
        with self.engine.connect() as connection:
            results = ((table, connection.execute(sa.text(f"SELECT * FROM {table}"))) for table in self.tables)
            return {table: (list(result.keys()), Counter(map(tuple, result))) for table, result in results}

    def _update(self, table, assignment, **values):
        statement = f"UPDATE {table} SET {assignment}, changed_at = :now WHERE {self._some_rows()}"
        self._execute(statement, now=self._changed_at(), **values)

    def _changed_at(self):
        """Always another time, but not always a later one, as with a transaction that commits late."""
        day = self.chance.choice([None, 1, 2, 3, 4, 5, 6])
        return day and datetime(2024, 3, day) + timedelta(seconds=next(self._numbers))

    def _some_rows(self):
        return f"k % 3 = {self.chance.randrange(3)}" + self.chance.choice(["", "", " AND part = 'a'"])

    def _any_type(self):
        return self.chance.choice([*WIDER, "text", "date", "double precision", self.moment])

    def _value(self, type_):
        values = {
            "smallint": [0, -32768, 5],
            "integer": [0, 2**31 - 1, 5],
            "bigint": [2**62, -(2**40)],
            "numeric(8,2)": [Decimal("0.10"), Decimal("-999999.99")],
            "numeric(14,4)": [Decimal("0.0001"), Decimal("1234567890.1234")],
            "varchar(8)": ["", " a ", "007", "é'\\"],
            "varchar(30)": ["longer than it could be"],
            "text": ["", "NULL", "two\nlines", "😀"],
            "date": [date(1582, 10, 5), date(2024, 2, 29)],
            "double precision": [0.1, -1e300],
            self.moment: [datetime(2024, 3, 31, 2, 30), datetime(1969, 12, 31, 23, 59, 59, 999_999)],
        }
        return self.chance.choice([*values[type_], None])

    def _execute(self, statement, **values):
        with self.engine.begin() as connection:
            connection.execute(sa.text(statement), values)


def comma(names):
    return ", ".join(names)


def play(folder, url, seed):
    chance, home = random.Random(seed), Home(Path(folder, str(seed)))
    source, before = Source(url, chance), {}
    home.conf("instance/physical-endpoints/db", {"technology": "database", "url": url})
    home.job("job", {"job": "mirror", "source": {"endpoint": "db", "tables": TABLES}, "target": {"endpoint": "lake"}})
    home.guzzle.command("validate")  # Builds the models once, for all forks.
    for day in range(1, ROUNDS + 1):
        run = partial(home.run, business_date=f"2024-04-{day:02}")
        if is_disturbed := chance.random() < 0.6:
            source.acts["kill"] += was_killed(fork(partial(_run_until, run, chance.randrange(60))))
            if chance.random() < 0.5:
                source.change()
        now = source.contents()
        unchanged = [] if is_disturbed else [table for table in now if now[table] == before.get(table)]
        source.acts["unchanged"] += len(unchanged)
        assert not was_killed(fork(partial(_run_and_compare, home, run, now, unchanged)))
        before = now
        source.change()
    return source.acts


def _run_until(run, steps):
    die_after(steps)
    run()


def _run_and_compare(home, run, contents, unchanged):
    versions = {table: (home.version(table), home.types(table)) for table in unchanged}
    run()
    for table, (names, rows) in contents.items():
        if table.endswith("_dated"):
            copy = [row[:-1] for row in home.rows(*names, "_valid_to", table=table) if row[-1] is None]
        else:
            copy = home.rows(*names, table=table)
        assert Counter(copy) == rows, (table, names, Counter(copy) - rows, rows - Counter(copy))
    for table, (version, types) in versions.items():
        assert home.version(table) == version or home.types(table) != types, f"{table} got a commit"


if __name__ == "__main__":
    import adbc_driver_postgresql.dbapi  # noqa: F401

    import guzzle_magic.jobs.mirror.run  # noqa: F401

    print(json.dumps(play(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
