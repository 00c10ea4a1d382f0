import random
from collections import Counter

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from guzzle_magic.loading import row_diff
from support.batches import failure
from support.home import framework

SCHEMA = {"k": pa.int32(), "j": pa.string(), "a": pa.string(), "b": pa.float64()}


def diff(home, *words):
    return home.guzzle.command("diff", *map(str, words))


@pytest.mark.parametrize("seed", range(6))
def test_counts_equal_a_plain_models(home, seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(row_diff, "SMALL_ROWS", 1 if seed % 2 else 1000)

    def table():
        keys = chance.sample([(k, j) for k in (None, 1, 2, 3, 4) for j in (None, "", "x")], 11)
        rows = [(*key, chance.choice([None, "a"]), chance.choice([None, 1.5, 1.5])) for key in keys]
        return rows + [(k, j, "twin", 0.0) for k, j in keys[3:] if seed >= 4]

    before, after = table(), table()
    for rows in (before, after):
        home.put("out", rows, SCHEMA)
    whole, keyed = diff(home, "out"), diff(home, "out", "key=J,k")
    gained, lost = Counter(after) - Counter(before), Counter(before) - Counter(after)
    assert (whole.added, whole.removed, whole.changed) == (gained.total(), lost.total(), 0)
    if seed >= 4:
        assert (keyed.added, keyed.keys, len(keyed.notes)) == (whole.added, (), 1)
        return
    old, new = ({row[:2]: row[2:] for row in rows} for rows in (before, after))
    changed = [(old[key], new[key]) for key in old.keys() & new.keys() if old[key] != new[key]]
    assert (keyed.added, keyed.removed) == (len(new.keys() - old.keys()), len(old.keys() - new.keys()))
    assert (keyed.changed, keyed.unchanged) == (len(changed), len(old.keys() & new.keys()) - len(changed))
    assert keyed.by_column == Counter(name for x, y in changed for name, p, q in zip("ab", x, y, strict=True) if p != q)
    assert {row[0] for row in keyed.examples.rows} == {"added", "removed", "changed"}


def test_runs_stand_for_versions_and_the_job_gives_the_key(home):
    home.processing("merge", primary_key_columns=["id"], incremental=True, properties={"merge_schema": True})
    runs = []
    for rows in ([{"id": 1, "v": "a"}], [{"id": 2, "v": "b"}], [{"id": 1, "v": "c", "tags": ["new"]}]):
        home.put("src", rows)
        runs.append(home.run().job_instance_id)
    DeltaTable(home.path()).optimize.compact()
    assert diff(home, f"run={runs[0]}").added == 1
    last = diff(home, "out", f"run={runs[2]}")
    assert (last.by_column, last.notes) == ({"v": 1, "tags": 1}, ["The column tags was added."])
    assert "'a' → 'c'" in str(last)
    assert diff(home, "out").by_column == last.by_column
    both = diff(home, "out", f"from={runs[0]}", "ignore=tags").to_json()
    assert (both["added"], both["by_column"], both["before"]) == (1, {"v": 1}, "version 0")
    assert "latest version is" in str(failure(diff, home, "out", "from=99"))
    assert "Did you mean 'id'" in str(failure(diff, home, "out", "key=idd"))
    assert "Did you mean 'out'" in str(failure(diff, home, "outt"))


def test_environments_differ_by_their_rows_and_not_by_when_they_ran(home):
    for name in ("dev", "prod"):
        home.conf(f"instance/environments/{name}", {"custom_parameters": {"factor": len(name)}})
    home.put("src", [{"id": 0}, {"id": 1}])
    target = {"primary_key_columns": ["id"], "additional_columns": framework(made="w_created_ts")}
    sql = "SELECT id, id * ${factor} AS v FROM src"
    home.processing("merge", sql=sql, properties={"table": "t_${environment}"}, **target)
    home.run(environment="dev")
    words = "job", "job", "against=prod", "environment=dev"
    assert "shop.t_prod in prod: The table does not exist" in str(failure(diff, home, *words))
    home.run(environment="prod")
    home.processing("append", name="shared", properties={"table": "src"})
    assert "share the table" in str(failure(diff, home, "job", "shared", *words[2:]))
    found = diff(home, *words)
    assert (found.by_column, found.unchanged, found.examples.rows) == ({"v": 1}, 1, [["changed", 1, "4 → 3"]])
