import os
import re
from pathlib import Path
from textwrap import fill

from guzzle_magic.engines.embedded.translator.functions import all_functions
from guzzle_magic.engines.embedded.translator.generators import GENERATORS

PAGE = Path(__file__).parents[3] / "docs/sql.md"


def function_list():
    functions = {name: function for name, function in all_functions().items() if name.isidentifier()}
    kinds = {
        "Of one row": [name for name, function in functions.items() if not function.is_aggregate],
        "Aggregates and windows": [name for name, function in functions.items() if function.is_aggregate],
        "Generators": GENERATORS,
    }
    lists = (f"**{kind}:** {', '.join(f'`{name}`' for name in sorted(names))}" for kind, names in kinds.items())
    return "\n\n".join(fill(text, 110) for text in lists)


def test_the_page_lists_the_functions_that_run_embedded():
    current = re.sub(r"(?s)(?<=<!-- functions -->\n).*(?=<!-- end -->)", f"\n{function_list()}\n\n", PAGE.read_text())
    if os.environ.get("GUZZLE_UPDATE_DOCS"):
        PAGE.write_text(current)
    assert PAGE.read_text() == current, "Run this test with GUZZLE_UPDATE_DOCS=1."
