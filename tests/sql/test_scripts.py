import pytest

from guzzle_magic.sql.parsing import functions_called
from guzzle_magic.sql.scripts import may_reshape


@pytest.mark.parametrize(
    ("script", "reshapes"),
    [
        ("OPTIMIZE t", False),
        ("INSERT INTO log VALUES ('drop table t')", False),
        ("CREATE TABLE IF NOT EXISTS db.T (id int)", True),
        ("ALTER TABLE t ADD COLUMN note string", True),
        ("CREATE OR REPLACE TABLE other AS SELECT * FROM t", False),
        ("INSERT INTO audit SELECT 't', count(*) FROM t", False),
        ("DROP TABLE IF EXISTS tmp, t", True),
        ("ALTER TABLE ONLY t ADD COLUMN v int", True),
        ("UPDATE ONLY t SET v = 1", False),
        ("DO $$ BEGIN EXECUTE 'ALTER TABLE t ADD v int'; END $$", True),
        ("CREATE TEMP TABLE gone AS WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", True),
        ("DELETE FROM t WHERE kind <> 'drop' -- alter", False),
        ("DELETE FROM parent", False),
        ("INSERT OVERWRITE t SELECT 1", False),
        ("UPDATE t SET live = false", False),
        ("CALL clear_all()", False),
        ("SELECT clear_all()", False),
        ("ALTER TABLE t DROP PARTITION (day = 1)", True),
        ("ALTER TABLE empty RENAME TO t", True),
        ('ALTER TABLE db."t" RENAME TO old', True),
        ("DROP SCHEMA db CASCADE", True),
        ("OPTIMIZE t; TRUNCATE TABLE t; CREATE TABLE other (id int)", False),
    ],
)
def test_whether_a_script_may_change_a_tables_columns(script, reshapes):
    assert may_reshape([script], "db.t") == reshapes


def test_a_name_in_a_string_or_a_comment_is_no_function_call():
    assert functions_called("TRY_CAST (a AS int) + length('to_date(') /* from_json( */") == {"try_cast", "length"}
