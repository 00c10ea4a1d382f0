"""Skips what needs a missing program, unless skips are forbidden, as they are in CI."""

import os

import pytest


def require(is_present, suite, program):
    if is_present:
        return
    message = f"the {suite} suite needs {program}"
    if os.environ.get("GUZZLE_FORBID_SKIPS"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)
