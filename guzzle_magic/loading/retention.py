"""Applies `retention.table_days` to a table that has been loaded, or says when that setting would free much space."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from guzzle_magic.config.settings import FEWEST_RETAINED_DAYS
from guzzle_magic.errors import GuzzleError, in_bytes
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.repository.records import Load, day_of, utc_now
from guzzle_magic.sql.quoting import name_parts

MUCH_BYTES = 100 * 10**6


def cutoff_for(days: int | None) -> datetime:
    """Without a setting, it is that of the shortest one."""
    return datetime.now(UTC) - timedelta(days or FEWEST_RETAINED_DAYS)


def apply_retention(destination: Destination, previous: Load | None) -> None:
    """Acts only on the job's first load of a day, since it lists all the table's files."""
    context, section = destination.context, destination.section
    is_due = previous is not None and day_of(previous.load_id) < utc_now().date()
    if not is_due or context.is_preview or not destination.is_delta or section.properties.path is not None:
        return
    from guzzle_magic.engines.embedded.old_files import old_files

    days, name, notes = context.home.settings.retention.table_days, destination.target.name, context.report.notes
    location = context.datastore(section.endpoint).require(DeltaCatalog).locate(name_parts(section.properties.table))
    try:
        old = old_files(location, cutoff_for(days))
        if old and old.sizes and days:
            old.delete()
            notes.append(f"Deleted {in_bytes(old.old_bytes)} of old versions of {name}.")
            notes.append(f"`undo` reaches back to {old.kept_since:%Y-%m-%d}.")
        elif old and old.old_bytes >= max(MUCH_BYTES, old.live_bytes):
            notes.append(
                f"{name} has {in_bytes(old.live_bytes)} of live data, and {in_bytes(old.old_bytes)} of versions older"
                f" than {FEWEST_RETAINED_DAYS} days. To delete those, set retention.table_days in conf/guzzle.yml."
            )
    except GuzzleError as error:  # The load has landed, and tomorrow's tries again.
        notes += [f"Old versions of {name} were not deleted: {error}"] * bool(days)
