"""Plots a query's rows with pandas and matplotlib."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from guzzle_magic.errors import UsageError, listing, nearest


def plot(rows: pa.Table, x: str | None = None, y: str | list[str] | None = None, **options: Any) -> Any:
    """By default the other numbers against the first column: as bars if that is text, and otherwise as lines."""
    if not find_spec("matplotlib"):
        raise UsageError("matplotlib is not installed.", cure="Run: pip install matplotlib")
    # pandas would take decimals for text.
    fields = [field.with_type(pa.float64()) if pa.types.is_decimal(field.type) else field for field in rows.schema]
    frame = rows.cast(pa.schema(fields), safe=False).to_pandas(date_as_object=False)
    x = x or (rows.column_names[0] if rows.num_columns > 1 else None)
    numbers = [name for name in frame.select_dtypes("number") if name != x]
    drawn = [y] if isinstance(y, str) else y or numbers
    for name in {x, *drawn} - {None, *rows.column_names}:
        raise UsageError(f"There is no column '{name}'.", cure=nearest(str(name), rows.column_names))
    if not (drawn and len(frame)):
        raise UsageError(f"There are no numbers to plot in {len(frame):,} rows of {listing(rows.column_names)}.")
    is_text = x is not None and pa.types.is_string(rows[x].type)
    if (kind := options.pop("kind", "bar" if is_text else "line")) == "line" and x and not is_text:
        frame = frame.sort_values(x)
    return frame.plot(x=x, y=drawn if drawn[1:] else drawn[0], kind=kind, **options)
