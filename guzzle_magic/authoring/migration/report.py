"""What `migrate` and `state import` return."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from guzzle_magic.display.blocks import Block, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.consent import Proposal
from guzzle_magic.display.results import Result
from guzzle_magic.errors import counted, listing

VERDICTS = ("same", "changed", "unsupported")
TO_SET, REFUSED = "to be set", "refused"


@dataclass(frozen=True)
class FileReport:
    kind: str
    name: str
    file: str
    changes: Sequence[str]
    obstacles: Sequence[str]

    @property
    def verdict(self) -> str:
        return "unsupported" if self.obstacles else "changed" if self.changes else "same"

    @property
    def reasons(self) -> list[str]:
        return [*self.obstacles, *self.changes]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "file": self.file, "verdict": self.verdict, "reasons": self.reasons}


@dataclass(frozen=True, repr=False)
class WatermarkImport(Result):
    records: Sequence[Mapping[str, str]]

    @property
    def failure(self) -> str | None:
        refused = [f"{record['job']}: {record['why']}" for record in self.records if record["outcome"] == REFUSED]
        return "\n".join([f"{counted(len(refused), 'watermark')} not imported.", *refused]) if refused else None

    @property
    def proposal(self) -> Proposal | None:
        planned = sum(record["outcome"] == TO_SET for record in self.records)
        return Proposal(f"Set {counted(planned, 'watermark')}?", [*self.blocks()], self.records) if planned else None

    def to_json(self) -> list[Mapping[str, str]]:
        planned = {"fingerprint": proposal.fingerprint} if (proposal := self.proposal) else {}
        return [{**record, **planned} for record in self.records]

    def blocks(self) -> Iterable[Block]:
        yield (
            Grid.of(self.records, "Watermarks")
            if self.records
            else Paragraph("The file has no watermark for this environment.")
        )


@dataclass(frozen=True, repr=False)
class Migration(Result):
    entries: Sequence[FileReport]
    not_copied: Sequence[str]
    target: str | None
    watermarks: WatermarkImport | None = None

    @property
    def failure(self) -> str | None:
        problem = self.watermarks.failure if self.watermarks else None
        return problem and f"The copy was written. {problem}\nImport them there with `state import`."

    def to_json(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "jobs": [entry.to_json() for entry in self.entries if entry.kind == "job"],
            "other_files": [entry.to_json() for entry in self.entries if entry.kind != "job"],
            "not_copied": list(self.not_copied),
            "watermarks": self.watermarks.to_json() if self.watermarks else [],
        }

    def blocks(self) -> Iterable[Block]:
        jobs = [entry for entry in self.entries if entry.kind == "job"]
        status = "WARNING" if any(entry.obstacles for entry in self.entries) else "SUCCESS"
        place = f"copied to {self.target}" if self.target else "nothing was written: add target=DIR for a copy"
        yield Heading(counted(len(jobs), "job"), status, place)
        totals = Counter(entry.verdict for entry in jobs)
        yield Facts({verdict: totals[verdict] for verdict in VERDICTS})
        for verdict in reversed(VERDICTS):
            yield from _by_reasons(f"Jobs: {verdict}", [(job.name, job) for job in jobs if job.verdict == verdict])
        for verdict in reversed(VERDICTS[1:]):
            files = [(entry.file, entry) for entry in self.entries if entry.kind != "job" and entry.verdict == verdict]
            yield from _by_reasons(f"Other files: {verdict}", files)
        if self.not_copied:
            yield Heading("Not copied")
            yield Paragraph(listing(self.not_copied, most=20))
        yield from self.watermarks.blocks() if self.watermarks else ()


def _by_reasons(title: str, entries: Sequence[tuple[str, FileReport]]) -> Iterable[Block]:
    """Lists the entries, grouping those that have the same reasons."""
    names: dict[tuple[str, ...], list[str]] = {}
    for name, entry in entries:
        names.setdefault(tuple(entry.reasons), []).append(name)
    yield from [Heading(title)] * bool(names)
    for reasons, alike in names.items():
        yield Paragraph("\n".join([", ".join(alike), *(f"  - {reason}" for reason in reasons)]))
