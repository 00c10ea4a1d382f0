"""The parts of a Picture. They need no script, and text takes the page's colour, so light and dark themes both work."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from guzzle_magic.secret_masking import redact

GREY = "#8c959f"


def drawing(shapes: Iterable[str], width: float, height: float, title: str) -> str:
    """It shrinks to fit a narrower page."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{_safe(title)}" width="{width:.0f}"'
        f' viewBox="0 0 {width:.0f} {height:.0f}" font-size="12" fill="currentColor"'
        f' style="max-width:100%;height:auto">{"".join(shapes)}</svg>'
    )


def text(x: float, baseline: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{baseline:.0f}" {attributes}>{_safe(content)}</text>'


def rectangle(x: float, y: float, width: float, height: float, attributes: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" {attributes}/>'


def line(path: str, attributes: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{GREY}" {attributes}/>'


def with_hint(hint: str, *shapes: str) -> str:
    return f"<g><title>{_safe(hint)}</title>{''.join(shapes)}</g>"


def shortened(content: str, most: int, *, keeps_end: bool = False) -> str:
    """Secrets are masked first, since a part of one would no longer be recognised."""
    if len(content := redact(content)) <= most:
        return content
    return f"…{content[1 - most :]}" if keeps_end else f"{content[: most - 1]}…"


def _safe(content: str) -> str:
    return escape(redact(content))
