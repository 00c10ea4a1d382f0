"""This machine, as a place to run shell scripts and notebooks."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from guzzle_magic.config.model import HomePath
from guzzle_magic.config.parameters import Parameters, ParameterValue
from guzzle_magic.display.blocks import Paragraph
from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.plugins.external import MOST_CHARACTERS_SHOWN, Call, Task, TaskRunner
from guzzle_magic.secret_masking import redact
from guzzle_magic.system.child_processes import child_process

POLL_SECONDS = 0.2
_TERMINAL_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Shell(TaskRunner):
    """Runs shell scripts and Jupyter notebooks on this machine."""

    task_keys: ClassVar[tuple[str, ...]] = ("script", "notebook", "parameters", "kernel", "timeout_seconds")

    path: HomePath | None = Field(None, description="The folder to work in. By default, the home.")
    shell: str = Field("bash", description="A POSIX shell. It stops at the first command that fails.")

    def describe(self, task: Task, parameters: Parameters) -> str:
        script, variables = bind(task.script or "", parameters)
        values = [f"# {name} is {value!r}" for name, value in (task.parameters | variables).items()]
        return "\n".join([*values, script or f"papermill {task.notebook}"])

    def perform(self, call: Call) -> None:
        folder = Path(self.path or call.home)
        if call.task.script is None:
            self._run_notebook(call, folder)
        else:
            script, variables = bind(call.task.script, call.parameters)
            _run(call, "The script", [self.shell, "-e", "-c", script], folder, call.task.parameters | variables)

    def _run_notebook(self, call: Call, folder: Path) -> None:
        task, notebook = call.task, folder / str(call.task.notebook)
        if find_spec("papermill") is None:
            raise ConfigError("Notebooks need papermill.", cure="Run: pip install 'guzzle-magic[governance]'")
        if not notebook.is_file():
            raise ConfigError("There is no such notebook.", where=str(notebook))
        if secret := next((name for name, value in task.parameters.items() if redact(value) != value), None):
            raise ConfigError(
                f"The parameter '{secret}' holds a secret, which papermill would write into the notebook.",
                cure="Read it from the environment in the notebook.",
            )
        kept = call.home / "logs" / f"{call.label}.ipynb"
        with tempfile.TemporaryDirectory() as scratch:
            values, executed = Path(scratch, "parameters.json"), Path(scratch, "executed.ipynb")
            values.write_text(json.dumps(task.parameters, ensure_ascii=False), encoding="utf-8")
            command = [sys.executable, "-m", "papermill", str(notebook), str(executed), "-f", str(values)]
            command += ["--no-progress-bar", "--log-level", "ERROR", *(["-k", task.kernel] if task.kernel else [])]
            try:
                _run(call, "The notebook", command, folder, {"PYTHONUTF8": "1"})
            finally:
                if executed.exists():
                    kept.parent.mkdir(exist_ok=True)
                    kept.write_text(redact(executed.read_text(encoding="utf-8")), encoding="utf-8")
                    call.show(Paragraph(f"The executed notebook is logs/{kept.name}."))


def _run(call: Call, what: str, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
    # A file, since a pipe would stay open for as long as any process that the script detached.
    with tempfile.TemporaryFile() as log, ExitStack() as running:
        options = {"cwd": folder, "env": {**os.environ, **variables}, "stdin": subprocess.DEVNULL}
        try:
            process = running.enter_context(child_process(command, stdout=log, stderr=log, **options))
        except (OSError, ValueError) as error:
            raise GuzzleError(f"{what} cannot be started: {error}.", cure="Check the endpoint's settings.") from error
        try:
            while not _ends_within(process, POLL_SECONDS):
                call.still_waiting("running")
        finally:
            running.close()
            log.seek(max(0, log.seek(0, os.SEEK_END) - 8 * MOST_CHARACTERS_SHOWN))
            output = redact(_TERMINAL_COLOURS.sub("", log.read().decode(errors="replace"))).strip()
            call.show_output(output)
    if process.returncode:
        last_line = f" Its last line: {output.splitlines()[-1][:300]}" if output else ""
        raise GuzzleError(f"{what} ended with status {process.returncode}.{last_line}")


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


_SLOT = re.compile(r"\0(\w+)\0")
_IN_DOUBLE_QUOTES = re.compile(r'\\.|\$\(|"', re.DOTALL)
_IN_CODE = re.compile(
    r"""\\. | ["()] | (?<!\S)\#[^\n]* | '[^']*'
      | (?<!<)<<-?[ \t]*(?P<quoted>['"\\]?)(?P<end>\w+)['"]?(?=[^\n]*(?P<document>\n(?:.*?\n)??\t*(?P=end)$))""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# Where bash expects a number, it runs the commands that it finds in a variable's `name[...]`.
_COMMAND_IN_SUBSCRIPT = re.compile(r"\[.*(\$[({]|`)", re.DOTALL)


def bind(script: str, parameters: Parameters) -> tuple[str, dict[str, str]]:
    """Turns each `${...}` into an environment variable, so that no value is read as shell text."""
    variables: dict[str, str] = {}

    def as_slot(reference: str, value: ParameterValue) -> str:
        if not value.is_trusted and _COMMAND_IN_SUBSCRIPT.search(value.text):
            raise ConfigError(f"Parameter '{reference}' holds a command in square brackets, which bash may run.")
        variables[name := f"GUZZLE_VALUE_{len(variables) + 1}"] = value.text
        return f"\0{name}\0"

    text = parameters.substitute(script, as_slot)
    single_quoted = _single_quoted(text)

    def expansion(slot: re.Match[str]) -> str:
        if any(slot.start() in span for span in single_quoted):
            return f"'\"${slot[1]}\"'"
        return f'${{{slot[1]}+"${slot[1]}"}}'  # One word, inside double quotes or outside.

    return _SLOT.sub(expansion, text), variables


def _single_quoted(text: str) -> list[range]:
    spans: list[range] = []
    opened: list[str] = []
    document, position = range(0), 0
    while token := (_IN_DOUBLE_QUOTES if opened[-1:] == ['"'] else _IN_CODE).search(text, position):
        position = token.end()
        if token.start() in document:
            position = document.stop
        elif token[0].startswith("'"):
            spans.append(range(*token.span()))
        elif token[0].startswith("<<"):
            document = range(*token.span("document"))
            if token["quoted"] and "\0" in token["document"]:
                raise ConfigError(
                    f"A parameter cannot reach the quoted here-document {token['end']}.",
                    cure=f"Write <<{token['end']} without quotes, or read a variable that `parameters` sets.",
                )
        elif token[0] == ")" or (token[0] == '"' and opened[-1:] == ['"']):
            del opened[-1:]
        elif token[0] in ('"', "(", "$("):
            opened.append(token[0])
    return spans
