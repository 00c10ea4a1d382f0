"""Text for the values of a column that has no one type."""

from __future__ import annotations

import json


def as_text(value: object) -> str | None:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, default=as_text, ensure_ascii=False)
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)
