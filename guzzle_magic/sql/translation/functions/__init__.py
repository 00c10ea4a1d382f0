"""The functions that the embedded engine runs. Importing a module registers its rules."""

from guzzle_magic.sql.translation.functions import (  # noqa: F401
    aggregates,
    collections,
    conditionals,
    datetimes,
    numbers,
    strings,
)
from guzzle_magic.sql.translation.functions.registry import FUNCTIONS, Call, rule_for

__all__ = ["FUNCTIONS", "Call", "rule_for"]
