"""Turns the `${...}` in a shell script into environment variables, so that no value is read as shell text."""

from __future__ import annotations

import re

from guzzle_magic.config.parameters import Parameters, ParameterValue
from guzzle_magic.errors import ConfigError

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
    """The script to run, and the variables that it needs."""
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
