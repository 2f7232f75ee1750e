"""Compiles blocks of C++ and C against the public headers and the shared library."""

import itertools
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from support.manual.pages import COMPILED, Block
from support.resources import ROOT, MissingResourceError

_COMPILERS = {
    "cpp": [os.environ.get("CXX", "c++"), "-std=c++20"],
    "c": [os.environ.get("CC", "cc"), "-std=c99"],
}
# A fragment needn't include these.
_HEADERS = {
    "cpp": ["treadle/treadle.h", "atomic", "cassert", "cmath", "cstring", "iostream"],
    "c": ["treadle/c_api.h", "assert.h", "stdio.h", "stdlib.h", "string.h"],
}
_INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)


def _is_whole(block: Block) -> bool:
    return re.search(r"^int main\(", block.text, re.MULTILINE) is not None


def _located(block: Block, text: str) -> str:
    return f'#line {block.line} "{block.page}"\n{text}'


def _joined(fragments: list[Block], language: str) -> str:
    """A program that runs the fragments of the page that its argument names.

    Each is a scope within the one before it, so it may use or hide that one's names.
    """
    lines = [f"#include <{header}>" for header in _HEADERS[language]]
    lines += [line for block in fragments for line in _INCLUDE.findall(block.text)]
    lines.append("int main(int argc, char** argv) {")
    for page, group in itertools.groupby(fragments, lambda block: block.page):
        scopes = ["{\n" + _located(block, _INCLUDE.sub("", block.text)) for block in group]
        lines += [f'if (strcmp(argv[1], "{page}") == 0)', *scopes, "return 0;" + "}" * len(scopes)]
    return "\n".join([*lines, "return 1;", "}"])


def _build(source: str, language: str, program: Path, library: Path) -> None:
    if not library.exists():
        raise MissingResourceError(f"{library} hasn't been built")
    file = program.with_suffix(f".{language}")
    file.write_text(source, "utf-8")
    flags = [f"-I{ROOT}/include", "-Werror=deprecated-declarations", f"-Wl,-rpath,{library.parent}"]
    done = subprocess.run(
        [*_COMPILERS[language], *flags, str(file), str(library), "-o", str(program)],
        capture_output=True,
        text=True,
        env=os.environ | {"LD_PRELOAD": ""},  # The emulator's sanitizer is not for the compiler.
    )
    assert done.returncode == 0, done.stderr


def build_programs(blocks: list[Block], folder: Path, library: Path) -> dict[str, list[list[str]]]:
    """The commands that run each page's blocks. All fragments of a language make one program."""
    commands = defaultdict(list)
    for language in COMPILED:
        own = [block for block in blocks if block.language == language]
        if fragments := [block for block in own if not _is_whole(block)]:
            program = folder / f"fragments_{language}"
            _build(_joined(fragments, language), language, program, library)
            for page in {block.page for block in fragments}:
                commands[page].append([str(program), page])
        for index, block in enumerate(filter(_is_whole, own)):
            program = folder / f"whole_{language}_{index}"
            _build(_located(block, block.text), language, program, library)
            commands[block.page].append([str(program)])
    return commands
