"""The functions that the embedded engine runs. Importing a family's module registers its rules."""

from importlib import import_module

from guzzle_magic.engines.embedded.translator.functions.registry import FUNCTIONS, Function, SqlCall
from guzzle_magic.errors import UnsupportedSql

__all__ = ["SqlCall", "all_functions", "is_aggregate", "rule_for"]

# Imported in this order until a name is found, so a plain load pays only for the first few.
_FAMILIES = (
    *("conditionals", "strings", "matching", "numbers", "arrays", "aggregates", "date_patterns", "datetimes"),
    *("structures", "lambdas", "json", "hashes", "sha2", "encodings", "number_formats", "statistics"),
    *("sequences", "csv", "schemas", "urls", "variants"),
)


def rule_for(name: str) -> Function:
    for family in _FAMILIES:
        if name in FUNCTIONS:
            break
        import_module(f"{__name__}.{family}")
    if name not in FUNCTIONS:
        raise UnsupportedSql(f"the function {name}")
    return FUNCTIONS[name]


def is_aggregate(name: str) -> bool:
    return rule_for(name).is_aggregate


def all_functions() -> dict[str, Function]:
    for family in _FAMILIES:
        import_module(f"{__name__}.{family}")
    return FUNCTIONS
