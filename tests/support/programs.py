"""Skips what needs a missing program, unless skips are forbidden, as they are in CI."""

import os
from collections import Counter

import pytest


def require(is_present, suite, program):
    if is_present:
        return
    message = f"the {suite} suite needs {program}"
    if os.environ.get("GUZZLE_FORBID_SKIPS"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def pytest_terminal_summary(terminalreporter):
    """A line for each reason, where `-rs` gives one for each test."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, tests in sorted(reasons.items()):
        terminalreporter.write_line(f"{reason} ({tests} of the tests)", yellow=True)
