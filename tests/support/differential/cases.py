"""Where the questions come from: the case files, Spark's function registry and a seeded generator."""

import re
from itertools import product
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "sql/cases"


def case_files():
    return sorted(path.stem for path in FOLDER.glob("*.txt"))


def read_cases(name):
    """The lines of a case file under each `[table]` heading. `«a; b»` stands for each of a and b."""
    sections = {}
    for line in (FOLDER / f"{name}.txt").read_text().splitlines():
        if heading := re.fullmatch(r"\[(\w+)]", line):
            cases = sections.setdefault(heading[1], [])
        elif line and not line.startswith("--"):
            pieces = re.split("[«»]", line)
            cases += map("".join, product(*(p.split("; ") if n % 2 else [p] for n, p in enumerate(pieces))))
    return sections


def registry_examples(session):
    """(group, query) for each example in the documentation of Spark's functions."""
    registry = session._jsparkSession.sessionState().functionRegistry()
    names, examples = registry.listFunction().iterator(), []
    while names.hasNext():
        function = registry.lookupFunction(names.next()).get()
        queries = re.findall(r"> (SELECT.*?);\s*\n", function.getExamples(), re.DOTALL)
        examples += [((function.getGroup() or "").removesuffix("_funcs"), query) for query in queries]
    return sorted(examples)
