"""Keeps a Delta table's comments equal to the descriptions in its job.

The job's last load remembers what the job has set. So it replaces a comment only after its description was edited, and
two jobs that describe one table, or a job and a person, do not take turns at it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from guzzle_magic.errors import GuzzleError, Stopped, listing
from guzzle_magic.loading.context import RunContext, address_of
from guzzle_magic.loading.destination import locking, open_table
from guzzle_magic.loading.ledger import COMMENTS, Ledger
from guzzle_magic.loading.sections import Operation, TargetSection
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.plugins.formats import ColumnFinder
from guzzle_magic.plugins.targets import WHOLE_TABLE, Comments, HasComments, Target, is_view
from guzzle_magic.sql.quoting import name_parts


def update_comments(context: RunContext, section: TargetSection | None, descriptions: Comments) -> range:
    """For after a job's run. Gives the table's versions from before the comments to after them, if any changed."""
    if section is None or context.is_preview or section.properties.path is not None:
        return range(0)
    endpoint, table = section.endpoint, section.properties.table
    if not (datastore := context.datastore(endpoint)).speaks_spark_sql:
        return range(0)
    if section.operation is Operation.VIEW and datastore.require(DeltaCatalog).locate(name_parts(table)).path is None:
        return range(0)  # A view in Spark's catalog is no Delta table.
    last = context.repository.latest_load(context.state_name, address_of(context, endpoint, table))
    if last is None or not (descriptions or last.state.get(COMMENTS)):
        return range(0)
    with locking(context, endpoint, table):
        target = open_table(context, endpoint, table)
        return set_comments(context, target, Ledger(context, target, endpoint, table), descriptions)


def set_comments(context: RunContext, target: Target, ledger: Ledger, descriptions: Comments) -> range:
    """Like `update_comments`, for a caller that holds the table's lock."""
    if context.is_preview or not isinstance(target, HasComments) or not (target.state and (last := ledger.last_load())):
        return range(0)
    wanted, earlier = _by_stored_name(context, target, descriptions), cast("Comments", last.state.get(COMMENTS, {}))
    stored = {WHOLE_TABLE: target.comment} | {column.name: column.comment or "" for column in target.schema}
    changes = {name: "" for name, text in earlier.items() if name not in wanted and stored.get(name) == text}
    changes |= {
        name: text
        for name, text in wanted.items()
        if text != stored[name] and (text != earlier.get(name) or not stored[name])
    }
    before = target.state.version
    try:
        if changes:
            target.set_comments(changes)
    except Stopped:
        raise
    except GuzzleError as error:  # The rows have landed, and the next run tries again.
        context.report.notes.append(f"The descriptions were not all stored as comments: {error}")
        return range(0)
    if wanted != earlier:
        context.repository.close_load(replace(last, state={**last.state, COMMENTS: wanted}))
    return range(before, target.state.version + 1) if changes else range(0)


def _by_stored_name(context: RunContext, target: Target, descriptions: Comments) -> dict[str, str]:
    find, names = ColumnFinder(target.schema), {WHOLE_TABLE: WHOLE_TABLE}
    if not is_view(column.name for column in target.schema):  # A view's table does not have the view's columns.
        names |= {name: column.name for name in descriptions if name and (column := find(name))}
        if unknown := [repr(name) for name in descriptions if name not in names]:
            context.report.notes.append(f"{target.name} has no column {listing(unknown)} to describe.")
    return {names[name]: text for name, text in descriptions.items() if name in names}
