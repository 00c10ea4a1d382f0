"""`python -m benchmarks [SUITE ...]` prints a Markdown table per suite."""

import importlib
import os
import pkgutil
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import suites

names = sys.argv[1:] or [module.name for module in pkgutil.iter_modules(suites.__path__)]
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in names:
    print(f"\n## {name}\n\n| Work | Ours | Against | Theirs | Ratio | Target | Met |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="guzzle-bench-") as work:
        for comparison in importlib.import_module(f"benchmarks.suites.{name}").compare(Path(work)):
            print(comparison, flush=True)
