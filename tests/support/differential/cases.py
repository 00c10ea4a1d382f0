"""Where the questions come from: the case files, Spark's function registry and a seeded generator."""

import re
from contextlib import suppress
from itertools import product
from pathlib import Path

from guzzle_magic.engines.embedded.translator.generators import generator_in
from guzzle_magic.errors import SqlError
from guzzle_magic.sql.parsing import parse, text_of

FOLDER = Path(__file__).parents[2] / "engines/translator/cases"


def case_files():
    return sorted(path.stem for path in FOLDER.glob("*.txt"))


def read_cases(name, *, refused=False):
    """The lines of a case file under each `[table]` heading.

    `«a; b»` stands for each of a and b. A line that starts with `refused:` takes one case out again.
    """
    sections, refusals = {}, {}
    for line in (FOLDER / f"{name}.txt").read_text().splitlines():
        if heading := re.fullmatch(r"\[(\w+)]", line):
            table = heading[1]
        elif line.startswith("refused: "):
            sections[table].remove(case := line.removeprefix("refused: "))
            refusals.setdefault(table, []).append(case)
        elif line:
            choices = (piece.split("; ") if n % 2 else [piece] for n, piece in enumerate(re.split("[«»]", line)))
            sections.setdefault(table, []).extend(map("".join, product(*choices)))
    return refusals if refused else sections


def as_expression(query):
    """The one expression that a query selects from no table, if it is such a query."""
    with suppress(SqlError):
        tree = parse(query)
        if {part for part, content in tree.args.items() if content} == {"expressions"} and len(tree.expressions) == 1:
            item = tree.expressions[0]
            # Inside array(...), Spark would take >> for the end of a type.
            return None if generator_in(item) or ">>" in query else text_of(item.unalias())
    return None


def registry_examples(session):
    """(group, query) for each example in the documentation of Spark's functions."""
    registry = session._jsparkSession.sessionState().functionRegistry()
    names, examples = registry.listFunction().iterator(), []
    while names.hasNext():
        function = registry.lookupFunction(names.next()).get()
        queries = re.findall(r"> (SELECT.*?);\s*\n", function.getExamples(), re.DOTALL)
        examples += [((function.getGroup() or "").removesuffix("_funcs"), query) for query in queries]
    return sorted(examples)
