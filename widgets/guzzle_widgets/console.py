"""Where a form's actions show: the `%guzzle` line, then progress, then the result or a plan to agree to."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from guzzle_magic.commands.dispatch import confirming
from guzzle_magic.commands.parser import find_command
from guzzle_magic.display.rendering import as_html
from guzzle_magic.display.results import Result
from guzzle_magic.errors import CommandFailed, GuzzleError
from guzzle_magic.next_steps import NextStep
from guzzle_magic.system.host import is_on_databricks
from guzzle_widgets import background, look
from guzzle_widgets.advice import FieldNames, step_buttons
from guzzle_widgets.desk import Desk
from guzzle_widgets.result_view import ResultView
from guzzle_widgets.run_progress import RunProgress

REFRESH_SECONDS = 0.5
THREAD_NAME = "guzzle-form"
Then = Callable[[Any], object]
Render = Callable[[Any], str]
CarryOut = Callable[[Sequence[str]], object]


def as_blocks(result: Result) -> str:
    return as_html(result.blocks())


def told(error: Exception) -> object:
    """What to show of an error. A callback's traceback would go to a log that nobody has open."""
    if isinstance(error, GuzzleError):
        return error
    return f"Unexpected {type(error).__name__}: {error}\nRun the line in a cell to see the traceback."


class Console:
    def __init__(
        self, desk: Desk, *, fields: Mapping[str, str] | None = None, after_step: Then = lambda result: None
    ) -> None:
        """`fields` are the form's labels, by the argument that each stands for. Messages use them.

        `after_step` gets the result of a next step that is another command than the one which offered it.
        """
        self._desk, self._after_step = desk, after_step
        self._field_names, self._steps = FieldNames(fields or {}), look.row(classes="hidden")
        self._stop: threading.Event | None = None
        self._line, self._progress, self._outcome = look.markup(classes="line"), look.markup(), ResultView()
        self._stop_button = look.button("Stop", self.stop, "danger")
        self._activity = look.row(self._stop_button, self._progress, classes="activity hidden")
        self._confirmation = _Confirmation(self._cancel)
        self.widget = look.column(
            self._line,
            self._activity,
            self._outcome.widget,
            self._steps,
            self._confirmation.widget,
            classes="tight console",
        )

    @property
    def is_busy(self) -> bool:
        return self._stop is not None

    def propose(self, words: Sequence[str], cell: str | None = None) -> None:
        """Shows a command's `%guzzle` line. If the line changes, the previous result is cleared."""
        line = f"<pre>{look.safe(self._desk.line(words, cell))}</pre>"
        if not self.is_busy and line != self._line.value:
            self.clear()
            self._line.value = line

    def clear(self) -> None:
        if not self.is_busy:
            self._line.value = ""
            self._outcome.show_html("")
            self._withdraw_offers()

    def complain(self, problem: object) -> None:
        self._outcome.show_html(look.error_box(self._field_names.in_problem(problem)))
        self._confirmation.withdraw()

    def ask(self, *words: str) -> Any:
        """Looks something up for the form itself. Only a failure shows, and then the answer is None."""
        try:
            return self._desk.ask(*words)
        except GuzzleError as error:
            self.complain(error)
            return None

    def run(
        self,
        words: Sequence[str],
        cell: str | None = None,
        *,
        render: Render = as_blocks,
        carry_out: CarryOut | None = None,
    ) -> Result | None:
        """Runs a quick command. Returns its result, even a failed one, or None if it raised an error."""
        if self._refuses():
            return None
        self.propose(words, cell)
        return self._shown(words, cell, render, carry_out or partial(self.run, cell=cell, render=render))

    def start(
        self,
        words: Sequence[str],
        cell: str | None = None,
        then: Then = lambda result: None,
        *,
        render: Render = as_blocks,
        carry_out: CarryOut | None = None,
    ) -> None:
        """Runs a command on a thread, so that the kernel stays free to hear Stop.

        `then` is called on that thread, with what `run` would return. If the command shows a plan and the user
        agrees, `carry_out` gets the words that confirm it. By default they are started in the same way.
        """
        if self._refuses():
            return
        self.propose(words, cell)
        self._outcome.show_html("")
        self._withdraw_offers()
        carry_out = carry_out or partial(self.start, cell=cell, then=then, render=render)
        stop = self._stop = threading.Event()
        progress = RunProgress(self._progress)
        self._stop_button.disabled = False
        look.show(self._activity)

        def work() -> None:
            try:
                with progress.drawing():
                    result = self._shown(words, cell, render, carry_out, listener=progress, stop=stop)
            finally:
                look.show(self._activity, False)
                self._stop = None
            with look.changing:
                then(result)

        if is_on_databricks():
            work()
        else:
            background.start(work, THREAD_NAME, self.widget, stop.set)

    def launch(self, words: Sequence[str], then: Then = lambda result: None) -> None:
        """Starts a long command. Databricks stops updating widgets after minutes, so there it only shows the line."""
        if is_on_databricks():
            self.propose(words)
            self._outcome.show_html(
                "Copy this line into a cell and run it there, where it can be followed and stopped."
            )
        else:
            self.start(words, then=then)

    def _refuses(self) -> bool:
        if self.is_busy:
            self.complain("This command is still running. Wait for it, or stop it.")
        return self.is_busy

    def stop(self) -> None:
        if stop := self._stop:
            self._stop_button.disabled = True
            stop.set()

    def _cancel(self) -> None:
        self.clear()
        self._outcome.show_html("Cancelled. Nothing was done.")

    def _withdraw_offers(self) -> None:
        self._confirmation.withdraw()
        look.show(self._steps, False)
        look.fill(self._steps, [])

    def _offer(self, steps: Sequence[NextStep], words: Sequence[str], carry_out: CarryOut) -> None:
        def take(step: NextStep) -> None:
            if find_command(step.words)[0] == find_command(words)[0]:
                carry_out(step.words)
            else:
                self.launch(step.words, self._after_step)

        look.fill(self._steps, step_buttons((step.after(words) for step in steps), take, self._desk))
        look.show(self._steps, bool(self._steps.children))

    def _call(self, words: Sequence[str], cell: str | None, carry_out: CarryOut, **options: Any) -> Result:
        """Offers the command's next steps, however it ends."""
        try:
            result = self._desk.call(words, cell, **options)
        except GuzzleError as error:
            self._offer(error.next_steps, words, carry_out)
            raise
        self._offer(result.next_steps, words, carry_out)
        return result

    def _shown(
        self, words: Sequence[str], cell: str | None, render: Render, carry_out: CarryOut, **options: Any
    ) -> Result | None:
        self._withdraw_offers()
        try:
            result = self._call(words, cell, carry_out, **options)
        except CommandFailed as failure:
            result = failure.result
        except Exception as error:
            self.complain(told(error))
            return None
        if proposal := result.proposal:
            self._outcome.show(result, self._field_names.in_block)
            self._confirmation.offer(proposal.asks, partial(carry_out, confirming(words, proposal)))
        elif render is as_blocks:
            self._outcome.show(result, self._field_names.in_block)
        else:
            self._outcome.show_html(render(result))
        return result


class _Confirmation:
    """A plan's question, which can be answered once."""

    def __init__(self, on_cancel: look.Action) -> None:
        self._carry_out: look.Action | None = None
        self._question = look.markup(classes="title")
        answers = look.row(look.button("Cancel", on_cancel), look.button("Carry this out", self._agree, "danger"))
        self.widget = look.column(self._question, answers, classes="tight question hidden")

    def offer(self, question: str, carry_out: look.Action) -> None:
        self._question.value, self._carry_out = look.safe(question), carry_out
        look.show(self.widget)

    def withdraw(self) -> None:
        self._carry_out = None
        look.show(self.widget, False)

    def _agree(self) -> None:
        if carry_out := self._carry_out:
            self.withdraw()
            carry_out()
