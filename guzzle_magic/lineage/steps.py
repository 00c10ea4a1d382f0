"""A step of lineage, as a line of text and in a picture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from guzzle_magic.display.graphs import Arrow, Box, draw_graph
from guzzle_magic.display.results import Paragraph, Picture

ACCENT = "#0969da"


@dataclass(frozen=True)
class Step:
    sources: tuple[str, ...]
    job: str
    targets: tuple[str, ...]
    expression: str = ""

    def __str__(self) -> str:
        parts = (", ".join(self.sources), f"[{self.job}]", ", ".join(self.targets))
        is_copy = not self.expression or any(s.endswith(f".{self.expression.lower()}") for s in self.sources)
        return " -> ".join(filter(None, parts)) + ("" if is_copy else f" = {' '.join(self.expression.split())}")


def draw_steps(steps: Sequence[Step], subject: str, text: str) -> Picture | Paragraph:
    """`steps` come with the feeding ones first. Each has its own box, since one job may fill several columns."""
    names = {name for step in steps for name in (*step.sources, *step.targets)}
    boxes = {name: Box(name) for name in names} | {subject: Box(subject, colour=ACCENT, is_solid=True)}
    ranks: dict[Box, int] = {}
    arrows: list[Arrow] = []
    for step in steps:
        job, sources = Box(step.job, step.expression, ACCENT, is_round=True), [boxes[name] for name in step.sources]
        rank = max((ranks[source] for source in sources if source in ranks), default=0) + 1
        ranks |= {source: rank - 1 for source in sources if source not in ranks} | {job: rank}
        arrows += ((source, job) for source in sources)
        for target in (boxes[name] for name in step.targets if name not in step.sources):
            if not any(start is target for start, _ in arrows):
                ranks[target] = max(ranks.get(target, 0), rank + 1)
            arrows.append((job, target))
    return draw_graph(ranks, arrows, "Lineage", text)
