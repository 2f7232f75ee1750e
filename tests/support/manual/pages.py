"""A page of Markdown: its fenced blocks with their markers, its links and its anchors."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support.resources import ROOT

SUITES = ("plain", "mpi", "peers", "ray", "gpu")
SCRIPTED = ("python", "sh")
COMPILED = ("cpp", "c")
NOT_CODE = ("text", "json")

_BLOCK = re.compile(
    r"(?:^ *<!-- example: (?P<marker>[^\n]*?)(?: -->)?\n+)?"
    r"^(?P<indent> *)(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)
_PHRASE = re.compile(r"(needs|uses|saved as|quoted from|tested by|not run, since) (.+)")


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # of its first line of code
    language: str
    text: str
    marker: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"

    @property
    def phrases(self) -> list[str]:
        return self.marker.split("; ") if self.marker else []

    @property
    def unknown_phrases(self) -> list[str]:
        return [phrase for phrase in self.phrases if not _PHRASE.fullmatch(phrase)]

    def after(self, words: str) -> str | None:
        """What follows these words in the marker."""
        found = (each for each in self.phrases if each.startswith(f"{words} "))
        return next((each.removeprefix(f"{words} ") for each in found), None)

    @property
    def suite(self) -> str | None:
        """Where it runs, if anywhere."""
        if any(map(self.after, ("quoted from", "tested by", "not run, since"))):
            return None
        if self.language in NOT_CODE and not self.after("saved as"):
            return None
        return self.after("needs") or "plain"

    @property
    def is_compiled(self) -> bool:
        return self.language in COMPILED and not self.after("saved as")


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self) -> str:
        return str(self.path.relative_to(ROOT) if self.path.is_relative_to(ROOT) else self.path)

    @property
    def text(self) -> str:
        return self.path.read_text("utf-8")

    @property
    def blocks(self) -> list[Block]:
        text = self.text
        return [
            Block(
                page=str(self),
                line=text.count("\n", 0, found.start("text")) + 1,
                language=found["language"].strip(),
                text=textwrap.dedent(found["text"]),
                marker=found["marker"] or "",
            )
            for found in _BLOCK.finditer(text)
        ]

    def examples(self, suite: str) -> list[Block]:
        return [block for block in self.blocks if block.suite == suite]

    @property
    def prose(self) -> str:
        return _BLOCK.sub("", self.text)

    @property
    def links(self) -> list[str]:
        """The targets of the relative links and images."""
        text = re.sub(r"`[^`]*`", "", self.prose)
        targets = re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r"(?m)^\[.*\]: (\S+)$", text)
        return [target for target in targets if not re.match(r"[a-z]+:", target)]

    @property
    def anchors(self) -> set[str]:
        """As GitHub makes them of the headings."""
        headings = re.findall(r"^#+ (.*)$", re.sub(r"\]\([^)]*\)", "", self.prose), re.MULTILINE)
        names = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
        repeats = {f"{name}-{index}" for name in names for index in range(1, names[name])}
        return set(names) | repeats


def all_pages() -> list[Page]:
    return [Page(path) for path in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])]
