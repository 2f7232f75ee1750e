"""The program's commands, arguments and flags, as --help lists them."""

import re
from collections.abc import Iterator

from support.processes import run


def _sections(program: str, command: list[str]) -> dict[str, list[str]]:
    """The first column of each section's entries, by its heading."""
    sections: dict[str, list[str]] = {}
    entries: list[str] = []
    # This also lists the flags that are there for ct2-translator's users.
    everything = ["--tokenized"] if command else []
    for line in run(program, *command, *everything, "--help").lines:
        if line.startswith("Usage: "):
            sections["Usage"] = line.split()[2 + len(command) :]
        elif re.fullmatch(r"\S.*:", line):
            entries = sections.setdefault(line[:-1], [])
        elif re.match(r"  \S", line):
            entries.append(re.split(r"  +", line.strip())[0])
    return sections


def command_facts(program: str, *command: str) -> Iterator[str]:
    """The placeholders' own words are left out, since users never type them."""
    name = " ".join(["treadle", *command])
    sections = _sections(program, list(command))
    arguments = [word for word in sections.pop("Usage") if word != "[OPTIONS]"]
    yield " ".join([name, *(re.sub(r"\w+", "ARGUMENT", word) for word in arguments)])
    sections.pop("Examples", None)
    for subcommand in sections.pop("Commands", []):
        yield from command_facts(program, *command, subcommand)
    for entry in (entry for entries in sections.values() for entry in entries):
        spellings, _, value = entry.partition(" ")
        if not spellings.startswith("-"):
            continue
        *others, flag = spellings.split(",")
        yield f"{name} {flag}{' VALUE' * bool(value)}{'...' * value.endswith('...')}"
        yield from (f"{name} {other} means {flag}" for other in others)
