"""Arrays loaded into child tables, against the records that were sent."""

import json
import random

import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.loading import load
from support.home import in_order

CHILD = {"primary_key_columns": ["id"], "child_tables": ["items"]}
ORDER = {"id": 1, "items": [{"id": "a", "n": 1}, {"id": "b", "n": 2}]}


def send(home, name, *records):
    home.file(f"{name}.jsonl", "".join(f"{json.dumps(record)}\n" for record in records))


def children(home):
    return home.rows("_parent_id", "_position", "id", "n", table="out_items")


def elements_of(*records):
    return in_order((r["id"], n, x["id"], x["n"]) for r in records for n, x in enumerate(r.get("items") or ()))


def undo(home, run):
    home.guzzle.command("undo", str(run.job_instance_id), "--yes")


def test_children_follow_appends_corrections_and_undo(home):
    home.ingestion(pattern="*.jsonl", source={"on_changed_file": "replace"}, target=CHILD)
    send(home, "a", ORDER, {"id": 2, "items": []}, {"id": 3})
    home.run()
    send(home, "b", second := {"id": 4, "items": [{"id": "c", "n": 0.5}]})
    assert "Child table shop.out_items: 1 inserted." in home.run().run.message
    assert children(home) == elements_of(ORDER, second)

    send(home, "a", corrected := {"id": 1, "items": [{"id": "z", "n": 9}]})
    correction = home.run().run
    assert children(home) == elements_of(corrected, second)

    version = home.version("out_items")
    home.run()
    assert home.version("out_items") == version

    undo(home, correction)
    assert children(home) == elements_of(ORDER, second)


def test_children_follow_a_feed_of_merges(home):
    feed = {"operation": "merge", "delete_when": "gone", **CHILD}
    home.ingestion(pattern="a.jsonl", target=feed)
    choose, orders = random.Random(3), {}
    for number in range(4):
        records = [
            {
                "id": key,
                "items": [{"id": choose.choice("ab"), "n": n} for n in range(choose.randrange(4))],
                "gone": choose.random() < 0.2,
            }
            for key in choose.sample([None, *range(12)], 9)
        ]
        send(home, "a", *records)
        home.run()
        orders |= {record["id"]: record for record in records}
        assert children(home) == elements_of(*(order for order in orders.values() if not order["gone"])), number

    send(home, "a", ORDER | {"id": 99, "gone": False})
    assert "out_items: 2 inserted." in home.run().run.message


@pytest.mark.parametrize("then", ["nothing", "another file"])
def test_a_run_that_ends_between_the_two_commits_is_completed_and_undone_as_one(home, monkeypatch, then):
    home.ingestion(pattern="*.jsonl", target=CHILD)
    send(home, "a", ORDER)
    home.run()
    send(home, "b", second := ORDER | {"id": 2})
    with monkeypatch.context() as patch:
        patch.setattr(load, "ParentChange", fail)
        with pytest.raises(GuzzleError, match="cut short") as failure:
            home.run()
    assert (len(home.rows()), children(home)) == (2, elements_of(ORDER))

    later = [ORDER | {"id": 3}] * (then == "another file")
    if later:
        send(home, "c", *later)
    run = home.run().run
    assert children(home) == elements_of(ORDER, second, *later)

    undo(home, run)
    assert children(home) == elements_of(ORDER, second)
    if not later:
        undo(home, failure.value.result.run)
        assert (len(home.rows()), children(home)) == (1, elements_of(ORDER))


def fail(*arguments):
    raise GuzzleError("The run was cut short.")


def test_plain_elements_composite_keys_and_changes_by_hand(home):
    sql = "SELECT * FROM VALUES ('a', 1, array('x', NULL)), ('a', 2, array('y')) AS t(shop, id, tags)"
    settings = {"primary_key_columns": ["shop", "id"], "child_tables": [{"column": "tags", "table": "tags"}]}
    home.processing("merge", sql=sql, delete_absent=True, **settings)
    home.run()
    assert home.rows(table="tags") == [("a", 1, 0, "x"), ("a", 1, 1, None), ("a", 2, 0, "y")]

    home.processing("merge", sql=f"{sql} WHERE id = 2", delete_absent=True, **settings)
    home.run()
    home.guzzle.sql("DELETE FROM tags", endpoint="lake")
    home.run()
    assert home.rows(table="tags") == [("a", 2, 0, "y")]


def test_what_cannot_be_a_child_table_is_refused_before_anything_is_written(home):
    home.ingestion(pattern="*.jsonl", target=CHILD)
    for record, message in (
        ({"items": []}, "no elements yet"),
        ({"items": 5}, "is a bigint"),
        ({"item": 5}, "'item'?"),
    ):
        send(home, "a", {"id": 1, **record})
        home.fails(message)
    send(home, "a", ORDER)
    home.put("out_items", [{"mine": 1}])
    home.fails("is no child table")
    home.ingestion(pattern="*.jsonl", target={"child_tables": ["items"]})
    home.fails("needs primary_key_columns")
