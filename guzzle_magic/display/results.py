"""What a command returns: `to_json` for programs, and `blocks` for people."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any, Protocol

from guzzle_magic.display.blocks import Block, Code, Grid, Paragraph
from guzzle_magic.next_steps import NextStep, as_json_field


class AwaitsConsent(Protocol):
    """What front ends need of a `consent.Proposal`."""

    @property
    def asks(self) -> str: ...
    @property
    def advice(self) -> str: ...
    @property
    def fingerprint(self) -> str: ...


class Result:
    def blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def to_json(self) -> Any:
        return asdict(self) if is_dataclass(self) else None

    @property
    def failure(self) -> str | None:
        """Why the command counts as failed, if it does."""
        return None

    @property
    def proposal(self) -> AwaitsConsent | None:
        """Set where the result only shows a plan, which waits for consent."""
        return None

    @property
    def next_steps(self) -> Sequence[NextStep]:
        """The commands that the user is likely to need now."""
        return ()

    @property
    def question(self) -> str | None:
        return self.proposal.asks if self.proposal else None

    @property
    def exit_status(self) -> int:
        return 1 if self.failure else 0

    def __repr__(self) -> str:
        from guzzle_magic.display.rendering import as_text

        return as_text(self._blocks_and_advice())

    def _repr_html_(self) -> str:
        from guzzle_magic.display.rendering import as_html

        return as_html(self._blocks_and_advice())

    def _blocks_and_advice(self) -> Iterable[Block]:
        yield from self.blocks()
        for step in self.next_steps:
            if step.is_addition:
                yield Paragraph(str(step))
            else:
                yield Paragraph(step.lead_in)
                yield Code(step.instruction)
        if proposal := self.proposal:
            yield Paragraph(f"\n{proposal.asks} {proposal.advice}")


class LiveResult(Result):
    """The result of work that goes on in the background. Its blocks show the latest state."""

    @property
    def is_running(self) -> bool:
        raise NotImplementedError

    def ask_to_stop(self) -> None:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Message(Result):
    message: str
    code: str = ""

    def blocks(self) -> Iterable[Block]:
        return [Paragraph(self.message), *([Code(self.code)] if self.code else [])]


@dataclass(frozen=True, repr=False)
class Advice(Result):
    """A message with what to do next."""

    message: str
    steps: Sequence[NextStep]

    @property
    def next_steps(self) -> Sequence[NextStep]:
        return self.steps

    def blocks(self) -> Iterable[Block]:
        return [Paragraph(self.message)]

    @property
    def code(self) -> str:
        return "\n".join(step.instruction for step in self.steps)

    def to_json(self) -> Any:
        return {"message": self.message, "code": self.code} | as_json_field(self.steps)


@dataclass(frozen=True, repr=False)
class Listing(Result):
    records: Sequence[Mapping[str, object]] = field(default_factory=list)
    when_empty: str = "Nothing to show."

    def blocks(self) -> Iterable[Block]:
        return [Grid.of(self.records) if self.records else Paragraph(self.when_empty)]

    def to_json(self) -> Any:
        return list(self.records)

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.records)
