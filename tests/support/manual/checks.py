"""What can be wrong with a page, short of running it. Each function yields messages."""

import re
from collections.abc import Iterator

from support.manual.pages import COMPILED, SCRIPTED, SUITES, Block, Page
from support.resources import MODELS, ROOT

_FOLDERS = "apps|benchmarks|cmake|docs|examples|include|python|requirements|scripts|src|tests"
_LOOPBACK = ("127.0.0.1", "localhost")


def _test_exists(name: str) -> bool:
    """`name` is a file, or a file and one of its tests as pytest joins them."""
    file, _, test = name.partition("::")
    return (ROOT / file).is_file() and (not test or f"def {test}(" in (ROOT / file).read_text())


def _is_quoted(text: str, file: str) -> bool:
    """White space doesn't count, so that a quotation needn't keep its indentation."""
    source = (ROOT / file).read_text() if (ROOT / file).is_file() else ""
    return "".join(text.split()) in "".join(source.split())


def _marker_faults(block: Block, later: list[Block]) -> Iterator[str]:
    yield from (f'the marker has the unknown phrase "{each}"' for each in block.unknown_phrases)
    if block.suite not in (None, *SUITES):
        yield f"there is no suite {block.suite}"
    if (model := block.after("uses")) and model not in MODELS.values():
        yield f"{model} is not among the models of tests/support/resources.py"
    if (test := block.after("tested by")) and not _test_exists(test):
        yield f"there is no test {test}"
    if (file := block.after("quoted from")) and not _is_quoted(block.text, file):
        yield f"{file} doesn't have this code"
    if name := block.after("saved as"):
        if not any(name in each.text and each.suite == block.suite for each in later):
            yield f"no later example uses {name}"
    elif block.suite and block.language not in SCRIPTED + COMPILED:
        yield f'a block of "{block.language}" can\'t be run, and has no marker that says so'


def block_faults(page: Page) -> Iterator[str]:
    blocks = page.blocks
    if re.search(r"^ *(<!-- example|```|~~~)", page.prose, re.MULTILINE):
        yield f"{page}: a marker stands before no block, or a block has no end"
    for index, block in enumerate(blocks):
        yield from (f"{block}: {fault}" for fault in _marker_faults(block, blocks[index + 1 :]))
        hosts = re.findall(r"(?:https?://|--host[ =])([^\s:/\"']+)", block.text)
        if block.suite and (others := [host for host in hosts if host not in _LOOPBACK]):
            yield f"{block}: an example that runs may name no host but loopback, not {others[0]}"


def link_faults(page: Page) -> Iterator[str]:
    for link in page.links:
        file, _, anchor = link.partition("#")
        target = page.path.parent / file if file else page.path
        if not target.exists():
            yield f"{page}: {link} leads to no file"
        elif anchor and anchor not in Page(target).anchors:
            yield f"{page}: {link} leads to no heading"


def path_faults(page: Page) -> Iterator[str]:
    """Of the checkout's paths in code spans. One with a capital word in it is a pattern."""
    spans = " ".join(re.findall(r"`([^`]*)`", page.prose))
    for path in re.findall(rf"(?<!\S)(?:{_FOLDERS})/[\w./*:-]+", spans):
        pattern = re.sub(r"\b[A-Z]{2,}\b", "*", path).rstrip("/")
        if not (_test_exists(path) if "::" in path else any(ROOT.glob(pattern))):
            yield f"{page}: there is no {path}"
