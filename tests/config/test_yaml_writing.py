import random

import pytest
import yaml

from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.yaml_writer import as_portable_yaml, as_yaml

PIECES = [
    *"aZ_09  \t\n\n:#-?,[]{}&*!|>'\"%@`$/.\\=~é\x00\r\x7f\x85\xa0\u2028\ufeff😀",
    "null",
    "No",
    "<<",
    "---",
    "1e3",
]


def random_value(chance, depth=0):
    def text():
        return "".join(chance.choices(PIECES, k=chance.randint(0, 5)))

    if depth > 2 or (kind := chance.random()) < 0.5:
        return text()
    items = [random_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return items if kind < 0.75 else {text().replace("<<", "k"): item for item in items}


@pytest.mark.parametrize("seed", range(2))
def test_any_text_reads_back(seed):
    chance = random.Random(seed)
    document = {"values": [random_value(chance) for _ in range(200)], "keyed": {}}
    document["keyed"] = {f"k{n}": random_value(chance) for n in range(100)}
    assert yaml.safe_load(as_portable_yaml(document)) == document
    assert parse_document(as_yaml(document), "") == parse_document(as_yaml(document, flow=True), "") == document


def test_only_the_portable_style_tells_text_from_other_types():
    values = {"a": ["007", "NO"], "b": [{"n": "1"}], "sql": "SELECT 1 \n\tFROM t"}
    assert as_yaml(values) == "a: [007, NO]\nb:\n  - {n: 1}\nsql: |-\n  SELECT 1 \n  \tFROM t\n"
    values |= {"others": [1, True, None, [], {}]}
    assert yaml.safe_load(as_portable_yaml(values)) == values
