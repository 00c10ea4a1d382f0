"""One script of statements, and what it leaves behind after each step."""

from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from guzzle_magic.errors import UnsupportedSql

# The table that each statement concerns, and the statement. Spark takes seconds over each.
SCRIPT = [
    line.split(": ", 1)
    for line in """
t: CREATE TABLE t (id INT NOT NULL, v VARCHAR(3) COMMENT 'x', d DECIMAL(5,2)) USING delta PARTITIONED BY (p STRING)
t: INSERT INTO t VALUES (1, 'a', 1.005, 'x'), (2.7, 'b', 2, 'y'), (3, '4', NULL, NULL)
t: INSERT INTO t VALUES (NULL, 'a', 1, 'x')
t: INSERT INTO t VALUES (4, 'a    ', 1, 'x')
t: INSERT INTO t VALUES (4, 'a', 1000, 'x')
t: INSERT INTO t VALUES (4, 'a', 1, 'x'), (5, 6, 1, 'x')
t: INSERT INTO t VALUES ('4', 'a', '1.5', 'x')
t: INSERT INTO t (p, id) SELECT 'z', max(id) + 10 FROM t
t: INSERT INTO t BY NAME SELECT 'z' AS p, 20 AS id, 3 AS d, 'n' AS v
t: INSERT OVERWRITE TABLE t PARTITION (p = 'x') SELECT 5, 'o', 5
t: INSERT INTO t REPLACE WHERE p = 'z' SELECT 6, 'r', 6, 'z'
t: INSERT INTO t REPLACE WHERE p = 'z' SELECT 7, 'r', 7, 'elsewhere'
t: UPDATE t AS u SET d = u.d / 3, v = upper(v) WHERE p <> 'y'
t: UPDATE t SET v = 'long'
t: DELETE FROM t WHERE d > 1.9 AND p = 'y'
c: CREATE TABLE c COMMENT 'Old' TBLPROPERTIES ('team' = 'a') AS SELECT id, p, d, p AS v FROM t VERSION AS OF 1
c: CREATE TABLE c (id INT) USING delta
c: CREATE TABLE IF NOT EXISTS c (id INT) USING delta
t: MERGE INTO t USING c ON t.id = c.id WHEN MATCHED THEN UPDATE SET d = 9 WHEN NOT MATCHED AND c.id > 1 THEN INSERT *
t: MERGE INTO t USING (SELECT 2 AS k UNION ALL SELECT 2) s ON id = k WHEN MATCHED THEN UPDATE SET d = k
t: MERGE INTO t USING (SELECT 2 AS k) s ON id = k WHEN NOT MATCHED BY SOURCE AND id > 5 THEN DELETE
t: ALTER TABLE t ADD COLUMNS (day DATE COMMENT 'When', tags ARRAY<STRING>)
t: ALTER TABLE t ADD COLUMN ID INT
t: ALTER TABLE t SET TBLPROPERTIES ('team' = 'b', delta.logRetentionDuration = 'interval 60 days')
t: OPTIMIZE t WHERE p = 'x' ZORDER BY (id)
t: INSERT OVERWRITE t PARTITION (p) SELECT 8, 'w', 8, 'x', DATE '2024-03-05', array('a')
t: VACUUM t
t: RESTORE TABLE t TO VERSION AS OF 1
t: RESTORE TABLE t TO VERSION AS OF 99
r: CREATE OR REPLACE TABLE r USING delta AS SELECT 1 AS a
r: CREATE OR REPLACE TABLE r USING delta PARTITIONED BY (odd) AS SELECT id % 2 AS odd, d FROM t
r: TRUNCATE TABLE r
r: DROP TABLE r
""".strip().splitlines()
]


def outcomes(home):
    """For each statement: whether it failed, and its table as deltalake reads it afterwards."""
    for table, statement in SCRIPT:
        try:
            home.guzzle.sql(f"{statement}; SELECT 1", endpoint="lake")
            failure = None
        except UnsupportedSql:
            raise
        except GuzzleError as error:
            failure = str(error)
        yield statement, failure, _contents(home, table)


def _contents(home, name):
    if home.version(name) is None:
        return None
    table = DeltaTable(home.path(name))
    columns = [(f.name, str(f.type), f.nullable, f.metadata.get("comment")) for f in table.schema().fields]
    about = table.metadata()
    return columns, about.partition_columns, about.description, about.configuration, home.rows(table=name)
