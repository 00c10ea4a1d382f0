"""What can be checked of the translator without Spark. The answers here are Spark 4.2's."""

import hashlib
import re
import subprocess
import sys
from decimal import Decimal

import pytest

from guzzle_magic.engines.embedded.translator.functions import all_functions
from guzzle_magic.engines.embedded.translator.generators import GENERATORS
from guzzle_magic.engines.embedded.translator.translate import refuse_unsupported
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.quoting import literal
from support.differential.answers import Embedded
from support.differential.cases import case_files, read_cases
from support.differential.tables import edge_tables


@pytest.fixture(scope="module")
def embedded():
    return Embedded("America/New_York", edge_tables())


@pytest.mark.parametrize(
    ("expression", "type_", "value"),
    [
        ("cast(2.7 AS int)", "int", 2),
        ("try_cast('1.5' AS int)", "int", None),
        ("try_cast('1_000' AS decimal(9,2))", "decimal(9,2)", None),
        ("cast('1E-2' AS decimal(5,5))", "decimal(5,5)", Decimal("0.01")),
        ("1.00 / 3", "decimal(7,6)", Decimal("0.333333")),
        ("cast(19.99 AS decimal(38,18)) * cast(19.99 AS decimal(38,18))", "decimal(38,6)", Decimal("399.6001")),
        ("cast(1e7 AS string)", "string", b"1.0E7"),
        ("round(1.005D, 2)", "double", 1.01),
        ("regexp_replace('a1', '(a)(1)', '$2$1')", "string", b"1a"),
        ("'ok\\n' RLIKE 'k$'", "boolean", True),
        ("upper('straße')", "string", b"STRASSE"),
        ("string(to_date('05/03/69', 'dd/MM/yy'))", "string", b"2069-03-05"),
        ("unix_seconds(TIMESTAMP '2024-11-03 01:30:00')", "bigint", 1_730_611_800),
        ("try_cast('2024-03-05 10:20:30 PM' AS timestamp)", "timestamp", None),
        ("hash('Spark', array(123), 2)", "int", -1_321_691_492),
        ("xxhash64('Spark', array(123), 2)", "bigint", 5_602_566_077_635_097_486),
        ("false AND 1 / 0 > 1", "boolean", False),
    ],
)
def test_an_answer_that_plain_duckdb_gets_wrong(embedded, expression, type_, value):
    answer = embedded.query(f"SELECT {expression}")
    assert (answer.types, answer.rows) == ([type_], [(value,)])


@pytest.mark.parametrize(
    "text", ["it's", '"', "\\", "\\'", "\\n", "\n", "${x}", "\\%", "\\u0041", "\0", "😀", "''", "--"]
)
def test_a_written_literal_reads_back(embedded, text):
    assert embedded.query(f"SELECT {literal(text)}").rows == [(text.encode(),)]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT nme FROM staff", "no column 'nme'.*'name'"),
        ("SELECT id FROM staff, depts", "'id' is ambiguous"),
        ("SELECT cast(name AS int) FROM staff", "'Ann' cannot be cast to int. Use try_cast"),
        ("SELECT 1 / id FROM staff", "Division by zero"),
        ("SELECT to_date(name, 'dd.MM.yyyy') FROM staff", "'Ann' does not fit the pattern 'dd.MM.yyyy'"),
        ("SELECT tags[5] FROM staff", "no index 5"),
        ("SELECT name, count(*) FROM staff GROUP BY dept", "neither in GROUP BY"),
        ("SELECT get_json_object(\"{'a':1}\", '$.a')", "does not handle JSON that is only nearly valid"),
        ("SELECT levenshtein(name, 'Al', dept) FROM staff", "does not handle levenshtein with a NULL threshold"),
        ("SELECT parse_url(name || ' x', 'HOST') FROM staff", "'Ann x' is not a valid URL. Use try_parse_url"),
    ],
)
def test_a_mistake_is_explained(embedded, query, words):
    with pytest.raises(SqlError, match=words):
        embedded.query(query)


@pytest.mark.parametrize(
    ("statement", "construct"),
    [
        ("SELECT reflect('java.util.UUID', 'randomUUID')", "the function reflect"),
        ("SELECT * FROM t TABLESAMPLE (10 PERCENT)", "TABLESAMPLE"),
        ("SET spark.sql.ansi.enabled = false", "SET statements"),
        ("CREATE VIEW v AS SELECT 1", "CREATE VIEW"),
        ("CREATE TABLE t (a CHAR(3))", "CHAR columns"),
        ("CREATE TABLE t (a INT) USING parquet", "in CREATE TABLE"),
        ("CREATE TABLE t (a INT) LOCATION '/elsewhere'", "LOCATION"),
        ("ALTER TABLE t RENAME COLUMN a.x TO b", "this form of ALTER"),
        ("ALTER TABLE t ADD COLUMN b INT FIRST", "this form of ADD COLUMNS"),
        ("ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')", "delta.columnMapping.mode"),
        ("VACUUM t DRY RUN", "this form of VACUUM"),
    ],
)
def test_the_survey_names_what_needs_spark(statement, construct):
    with pytest.raises(UnsupportedSql, match=construct):
        refuse_unsupported(statement)


@pytest.mark.parametrize("name", case_files())
def test_cases_marked_as_refused_are_refused(embedded, name):
    for table, cases in read_cases(name, refused=True).items():
        for case in cases:
            with pytest.raises(UnsupportedSql):
                embedded.query(case if table == "queries" else f"SELECT {case} FROM {table}")


def test_every_function_has_a_case_that_is_put_to_spark():
    cases = (case for name in case_files() for section in read_cases(name).values() for case in section)
    called = set(re.findall(r"(\w+)\(", " ".join(cases).lower()))
    assert {name for name in (*all_functions(), *GENERATORS) if name.isidentifier()} - called == set()


def test_a_plain_query_loads_few_of_the_functions():
    program = (
        "import sys; from guzzle_magic.engines.embedded.translator.translate import translate_query as t;"
        "t(\"SELECT coalesce(trim('a'), 'b')\", {}, 'UTC'); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "functions.strings" in modules
    assert "functions.hashes" not in modules


def test_no_function_fixes_the_time_zone_when_it_is_loaded():
    # Functions are loaded during some session's translation, and then serve sessions in any zone.
    program = (
        "import importlib, pkgutil; from guzzle_magic.engines.embedded.translator import functions, zones;"
        "zones.IS_UTC = None;"
        "[importlib.import_module(m.name) for m in pkgutil.iter_modules(functions.__path__, functions.__name__ + '.')]"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize("bits", [224, 256, 384, 512])
def test_sha2_is_hashlibs_at_every_length_around_a_block(embedded, bits):
    rows = embedded.query(f"SELECT sha2(repeat('a', id), {bits}) FROM range(260) ORDER BY id").rows
    assert rows == [(hashlib.new(f"sha{bits}", b"a" * n).hexdigest().encode(),) for n in range(260)]
