import pytest

from guzzle_magic.sql.scripts import keeps_rows, may_reshape


@pytest.mark.parametrize(
    ("script", "keeps", "reshapes"),
    [
        ("OPTIMIZE t", True, False),
        ("INSERT INTO log VALUES ('drop table t')", True, False),
        ("CREATE TABLE IF NOT EXISTS db.T (id int)", True, True),
        ("ALTER TABLE t ADD COLUMN note string", True, True),
        ("CREATE OR REPLACE TABLE other AS SELECT * FROM t", True, False),
        ("INSERT INTO audit SELECT 't', count(*) FROM t", True, False),
        ("DROP TABLE IF EXISTS tmp, t", False, True),
        ("ALTER TABLE ONLY t ADD COLUMN v int", True, True),
        ("UPDATE ONLY t SET v = 1", False, False),
        ("DO $$ BEGIN EXECUTE 'ALTER TABLE t ADD v int'; END $$", False, True),
        ("CREATE TEMP TABLE gone AS WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", False, True),
        ("DELETE FROM t WHERE kind <> 'drop' -- alter", False, False),
        ("DELETE FROM parent", False, False),
        ("INSERT OVERWRITE t SELECT 1", False, False),
        ("UPDATE t SET live = false", False, False),
        ("CALL clear_all()", False, False),
        ("SELECT clear_all()", False, False),
        ("ALTER TABLE t DROP PARTITION (day = 1)", False, True),
        ("ALTER TABLE empty RENAME TO t", False, True),
        ('ALTER TABLE db."t" RENAME TO old', False, True),
        ("DROP SCHEMA db CASCADE", False, True),
        ("OPTIMIZE t; TRUNCATE TABLE t; CREATE TABLE other (id int)", False, False),
    ],
)
def test_what_a_script_may_do_to_a_table(script, keeps, reshapes):
    assert (keeps_rows([script], "db.t"), may_reshape([script], "db.t")) == (keeps, reshapes)
