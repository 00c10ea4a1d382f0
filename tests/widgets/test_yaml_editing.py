import random
from copy import deepcopy

import pytest
import yaml

from guzzle_magic import GuzzleError
from guzzle_magic.authoring.editing.yaml_text import rewritten
from guzzle_magic.config.yaml_writer import as_yaml

JOB = """\
# Loads the orders.
target:   # first, on purpose
    endpoint: 'lake'
    operation: append  # for now

    # the table
    properties: {table: orders}
reject:
source:
    query: |
        SELECT 1
        # not a comment

    # when missing
    on_missing: skip
columns:
- name: id      # the key
  data_type: bigint
# money
- {name: amount, code: 007}  # in euros
- country
# The end.
"""


def read(text):
    return {key: value for key, value in yaml.load(text, yaml.BaseLoader).items() if value != ""}


def changed(change, text=JOB):
    values = read(text)
    change(values)
    return rewritten(text, values, "job.yml")


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (lambda v: None, "", ""),
        (lambda v: v["target"].update(operation="merge"), "append  # for now", "merge  # for now"),
        (lambda v: v["target"].pop("operation"), "    operation: append  # for now\n", ""),
        (lambda v: v["target"]["properties"].update(table="NO"), "{table: orders}", "{table: NO}"),
        (lambda v: v["target"].update(keys=["a", "b"]), "{table: orders}\n", "{table: orders}\n    keys: [a, b]\n"),
        (lambda v: v.update(reject={}), "reject:\n", "reject: {}\n"),
        (lambda v: v["source"].update(query="SELECT 2"), "|\n        SELECT 1\n        # not a comment", "SELECT 2"),
        (lambda v: v["columns"][0].update(name="key"), "name: id ", "name: key "),
        (lambda v: v["columns"][0].pop("name"), "name: id      # the key\n  ", ""),
        (lambda v: v["columns"][1].update(rule="@ > 0"), "007}", "007, rule: '@ > 0'}"),
        (lambda v: v["columns"].append({"name": "null"}), "- country\n", "- country\n- {name: 'null'}\n"),
        (lambda v: v["columns"].pop(1), "# money\n- {name: amount, code: 007}  # in euros\n", ""),
    ],
)
def test_only_the_changed_lines_change(change, old, new):
    assert old in JOB
    assert changed(change) == JOB.replace(old, new)


def test_a_moved_entry_takes_its_comments_along():
    text = changed(lambda values: values["columns"].reverse())
    assert "- country\n# money\n- {name: amount, code: 007}  # in euros\n- name: id      # the key\n" in text


def test_a_file_on_one_line_stays_so():
    text = "# The inbox.\n{technology: file, path: a}  # local"
    assert changed(lambda v: v.update(path="b"), text) == "# The inbox.\n{technology: file, path: b}  # local\n"


def test_an_alias_can_be_replaced_but_a_shared_value_is_not_changed_behind_the_users_back():
    text = "a: &same\n  x: 1\nb: *same\n"
    assert rewritten(text, {"a": {"x": "1"}, "b": {"x": "2"}}, "f") == "a: &same\n  x: 1\nb:\n  x: 2\n"
    with pytest.raises(GuzzleError, match="anchor"):
        rewritten(text, {"a": {"x": "2"}, "b": {"x": "1"}}, "f")


TEXTS = [
    "a",
    "007",
    "null",
    "~",
    "x: y",
    "# no",
    "@ > 0",
    "${p[0..3]}",
    "a\nb\n",
    "a\n\n b",
    " é ",
    "it's",
    "-",
    "a\n\n",
]


def random_value(chance, depth=0):
    kind = chance.random()
    if depth > 1 or kind < 0.6:
        return chance.choice(TEXTS)
    items = [random_value(chance, depth + 1) for _ in range(chance.randrange(3))]
    return items if kind < 0.8 else {f"k{n}": item for n, item in enumerate(items)}


def mutate(chance, node):
    place = chance.choice(list(node) if isinstance(node, dict) else range(len(node))) if node else None
    action = chance.random()
    if place is not None and isinstance(node[place], dict | list) and action < 0.6:
        mutate(chance, node[place])
    elif place is None or action < 0.75:
        value = random_value(chance)
        node.update({f"n{chance.randrange(9)}": value}) if isinstance(node, dict) else node.insert(place or 0, value)
    elif action < 0.85:
        del node[place]
    else:
        node[place] = random_value(chance)


@pytest.mark.parametrize("seed", range(4))
def test_any_series_of_edits_reads_back_and_keeps_the_outer_comments(seed):
    chance = random.Random(seed)
    for _ in range(12):
        text, values = JOB, read(JOB)
        for _ in range(6):
            mutate(chance, values := deepcopy(values))
            text = rewritten(text, values, "job.yml")
            assert read(text) == values == read(as_yaml(values))
            assert text.startswith("# Loads the orders.\n")
            assert "\n# The end.\n" in text
