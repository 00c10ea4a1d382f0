"""What docs/architecture.md says of the code is true."""

import re
import sys
import threading
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.runtime.session import Session
from support.manual import ROOT


def test_an_append_enters_the_listed_functions_in_order(home):
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    listed = re.findall(r"(?m)^\| \d+ \| `(\S+): (\S+)`", page)
    home.ingestion()
    home.file("a.csv", "id\n1\n")
    entered = {}

    def note(frame, event, argument):
        entered.setdefault((frame.f_code.co_filename, frame.f_code.co_qualname))

    sys.setprofile(note)
    threading.setprofile(note)
    try:
        call(Session(), Line.of(["run", "job", "job", "--home", str(home.root)]))
    finally:
        threading.setprofile(None)
        sys.setprofile(None)
    seen = [(Path(file).as_posix().rpartition("/guzzle_magic/")[2], name) for file, name in entered]
    assert 0 < len(listed) <= 10
    assert [function for function in seen if function in listed] == listed


def test_no_modules_import_each_other_in_a_circle():
    """Lazy imports, and those for type checking, count too."""
    graph = grimp.build_graph("guzzle_magic", "guzzle_connectors", "guzzle_widgets", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
