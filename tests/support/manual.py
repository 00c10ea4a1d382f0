"""The code blocks of the README and of docs/."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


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
        """Its YAML documents, each with the path that its first comment gives, or with None."""
        found = []
        for text in re.split(r"(?m)^---(?: |\n)", self.text):
            path = re.match(r"# ([\w./-]+\.\w+)\s", text)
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
