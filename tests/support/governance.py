"""Writes governance jobs into a test's home."""

from guzzle_magic.display.blocks import Code, Grid


def rows_of(table, **more):
    return {"endpoint": "lake", "properties": {"table": table}, "primary_keys": ["id"], **more}


def recon(home, metrics, groups=(), options=None, **sections):
    section = {"recon_metrics": metrics, "grouping_columns": list(groups), **(options or {})}
    home.job("job", {"job": "recon", "source": rows_of("a"), "target": rows_of("b"), "recon": section, **sections})


def constraint_checks(home, rules, groups=(), **sections):
    source = rows_of("a", grouping_columns=list(groups))
    home.job("job", {"job": "constraint_checks", "source": source, "validation_rules": rules, **sections})


def housekeeping(home, strategies, reference, *, move=False, **more):
    is_date = reference not in ("current_time", "max_value")
    section = {
        "endpoint": "lake",
        "housekeeping_column": "day",
        "operation": "move" if move else "delete",
        "reference_point": {"reference_type": "value", "value": reference} if is_date else reference,
        "retention_strategies": strategies,
        "properties": {"table": "out", **({"secondary_table": "archive"} if move else {})},
    }
    home.job("job", {"job": "housekeeping", "housekeeping": section | more})


def external(home, endpoint, **properties):
    home.conf("instance/physical-endpoints/there", endpoint)
    home.job("job", {"job": "external", "config": {"endpoint": "there", "properties": properties}})


def shown(result, caption):
    grids = (block for block in result.blocks() if isinstance(block, Grid) and block.caption.startswith(caption))
    return [tuple(row) for grid in grids for row in grid.rows]


def output(result):
    return "\n".join(block.text for block in result.blocks() if isinstance(block, Code))
