import pytest

from guzzle_magic.sql.column_origins import Tracer

TABLES = {"t": ["id", "a", "b"], "u": ["id", "c"]}

# Each column as name=origins. Only t and u are known.
CASES = {
    "SELECT a + b AS s, 1 AS one FROM t": "s=t.a,t.b one=",
    "SELECT x.A AS b, x.b AS a FROM t x": "b=t.a a=t.b",
    "SELECT a, c FROM t JOIN u ON t.id = u.id": "a=t.a c=u.c",
    "SELECT * FROM t JOIN u USING (id)": "id=t.id,u.id a=t.a b=t.b c=u.c",
    "SELECT u.*, a FROM t, u": "id=u.id c=u.c a=t.a",
    "SELECT * EXCEPT (a) FROM t LEFT ANTI JOIN u ON t.id = u.id": "id=t.id b=t.b",
    "WITH p AS (SELECT a AS x FROM t), q(y) AS (SELECT x * 2 FROM p) SELECT * FROM q": "y=t.a",
    "WITH t AS (SELECT b AS a FROM t) SELECT a FROM t": "a=t.b",
    "SELECT a FROM t UNION ALL SELECT c FROM u UNION SELECT b FROM t": "a=t.a,t.b,u.c",
    "SELECT * FROM (SELECT a, b FROM t UNION ALL SELECT * FROM u) v": "a=t.a,u.id b=t.b,u.c",
    "(SELECT a FROM t) EXCEPT (SELECT c FROM u)": "a=t.a",
    "SELECT a * 2 AS d, d + b AS e FROM t": "d=t.a e=t.a,t.b",
    "SELECT a AS b, b AS z FROM t": "b=t.a z=t.b",
    "SELECT (SELECT max(c) + a FROM u WHERE u.id = t.id) AS m FROM t": "m=t.a,u.c",
    "SELECT sum(a) OVER (PARTITION BY b) AS w, count(*) AS n FROM t": "w=t.a,t.b n=",
    "SELECT e FROM t LATERAL VIEW explode(a) x AS e": "e=t.a",
    "SELECT a.street AS s, transform(b, v -> v + id) AS l, dateadd(day, 1, a) AS d FROM t": "s=t.a l=t.b,t.id d=t.a",
    "SELECT n FROM VALUES (1) v(n)": "n=",
    "SELECT a FROM (t JOIN u ON t.id = u.id)": "a=t.a",
    "WITH RECURSIVE r AS (SELECT a FROM t UNION ALL SELECT a + c FROM r, u) SELECT a FROM r": "a=t.a,u.c",
    "SELECT * FROM t PIVOT (sum(a) FOR b IN (1, 'x' AS y))": "id=t.id 1=t.a,t.b y=t.a,t.b",
    "SELECT p.x_n, c FROM t JOIN u USING (id) PIVOT (sum(a) s, count(*) n FOR b IN ('x')) p": "x_n=t.b c=u.c",
    "SELECT z FROM t PIVOT (sum(a) FOR b IN (1e3)) p": "z=t.a,t.b",
    "SELECT * FROM t UNPIVOT (v FOR k IN (a, b))": "id=t.id k= v=t.a,t.b",
    "SELECT x.* FROM t, LATERAL (SELECT c + a AS m, c FROM u WHERE u.id = t.id) x": "m=t.a,u.c c=u.c",
    "SELECT parse_json(a):b.c::int AS n FROM t SORT BY n": "n=t.a",
    "WITH p AS (SELECT * FROM db.other) SELECT z, a FROM p JOIN t ON true": "z=db.other.z a=t.a",
    "SELECT a FROM t UNION SELECT * FROM other": "a=other.*,t.a",
    "SELECT * FROM other UNION SELECT a FROM t": "",
}


def named(origins):
    return ",".join(sorted(map(".".join, origins)))


@pytest.mark.parametrize("sql", CASES)
def test_columns_lead_back_to_their_tables(sql):
    tracer = Tracer(TABLES.get, checks_names=True)
    assert " ".join(f"{column.name}={named(column.origins)}" for column in tracer.query(sql).columns) == CASES[sql]
    assert not tracer.unknown


def test_joins_filters_and_grouping_steer():
    tracer = Tracer(TABLES.get)
    tracer.query("SELECT a AS x, max(b) FROM t WHERE EXISTS (SELECT 1 FROM u WHERE c = t.id) GROUP BY 1 ORDER BY x")
    assert named(tracer.steering) == "t.a,t.id,u.c"


def test_a_union_with_unknown_columns_may_put_any_in_any_place():
    output = Tracer(TABLES.get).query("SELECT * FROM other UNION SELECT a FROM t")
    assert named(frozenset().union(*output.guessed("z"))) == "other.z,t.a"
