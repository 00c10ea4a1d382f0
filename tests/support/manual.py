"""The code blocks of the README and of docs/."""

import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from guzzle_magic.frontends.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
_RUN = re.compile(r"\(\d[\d.]* m?s, (?:(\w+), )?run (\d+)\)")


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def files(self):
        """The files that it holds, each with the path that its first comment gives, or with None."""
        found = []
        for text in re.split(r"(?m)^---(?: |\n)", self.text) if self.language == "yaml" else [self.text]:
            path = re.match(r"(?:#|--) ([\w./-]+\.\w+)\s", text)
            found.append((path and path[1], text))
        return found


def examples(*languages, pages=PAGES):
    found = []
    for page in pages:
        text = page.read_text(encoding="utf-8")
        for block in re.finditer(r"(?ms)^```(\w*)\n(.*?)^```$", text):
            if not languages or block[1] in languages:
                found.append(Example(page.name, text.count("\n", 0, block.start()) + 1, block[1], block[2]))
    return found


class Reader:
    """Follows a guide as its reader would: saves its files, types its lines, and compares what it shows."""

    def __init__(self, monkeypatch, capsys, database=None):
        self._monkeypatch, self._capsys, self._database = monkeypatch, capsys, database
        self._printed = self._run_id = ""
        self.compared = 0

    def follow(self, page):
        for example in examples(pages=[ROOT / "docs" / page]):
            if example.files[0][0]:
                for path, text in example.files:
                    Path(path).parent.mkdir(parents=True, exist_ok=True)
                    Path(path).write_text(text.partition("\n")[2])
            elif example.language == "sh":
                self._printed = "".join(map(self._type, example.text.splitlines()))
            elif example.language == "sql":
                self._database.execute(example.text)
            elif example.language == "python":
                exec(example.text, {})
                self._printed = self._capsys.readouterr().out
            elif example.language != "console":  # Those lines need a cloud account.
                assert _RUN.sub(r"\1", example.text.rstrip()) in _RUN.sub(r"\1", self._printed), (
                    f"{example}\n{self._printed}"
                )
                self.compared += 1

    def _type(self, line):
        program, *words = shlex.split(line.replace("RUN_ID", self._run_id), comments=True)
        if program == "cd":
            self._monkeypatch.chdir(words[0])
        elif program == "guzzle":
            assert main(words) == 0, self._capsys.readouterr()
        else:
            subprocess.run([program, *words], check=True)
        printed = self._capsys.readouterr().out
        if words[0] in ("run", "build") and (run := _RUN.search(printed)):
            self._run_id = run[2]
        return printed
