"""What runs and checks the manual does find a faulty page."""

import socket

import pytest

from support.manual import Page, Runner
from support.manual.checks import block_faults, link_faults, path_faults


def fenced(language, text, marker=""):
    return (f"<!-- example: {marker} -->\n" if marker else "") + f"```{language}\n{text}\n```\n\n"


@pytest.fixture
def page_of(tmp_path):
    def write(*parts):
        (tmp_path / "page.md").write_text("# A page\n\n" + "".join(parts))
        return Page(tmp_path / "page.md")

    return write


@pytest.fixture
def run(page_of, program, tmp_path_factory):
    def run_page(*parts):
        page = page_of(*parts)
        return Runner("plain", program, tmp_path_factory.mktemp("runner"), [page]).run(page)

    return run_page


def test_blocks_run_in_order_and_share_their_folder_and_names(run):
    output = run(
        fenced("json", "20", "saved as first.json"),
        fenced("python", "total = int(open('first.json').read())"),
        "<!--\n" + fenced("sh", "echo 22 > second.txt") + "-->\n\n",
        fenced("python", "raise SystemExit(1)", "needs ray"),
        fenced("sh", "exit 1", "not run, since it would fail"),
        fenced("python", "print('total', total + int(open('second.txt').read()))"),
        fenced("c", "int count = 3;"),
        fenced("c", 'printf("count %d\\n", count);'),
        fenced("c", '#include <stdio.h>\nint main(void) { puts("whole"); }'),
    )
    assert output.endswith("count 3\nwhole\n") and "total 42\n" in output


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (fenced("python", "pass\nassert 1 == 2"), r'page\.md", line 5'),
        (fenced("sh", "false | cat\necho on"), r"page\.md:4 ended with the status 1"),
        (fenced("sh", "cmake --version"), "cmake: command not found"),
        (fenced("sh", "treadle inspect openai/unlisted"), "HF_HUB_OFFLINE"),
        (fenced("sh", "treadle serve --model ./absent"), "started no server"),
        (fenced("python", "address = 'localhost:8000'"), "no block has started one"),
        (fenced("c", "int x = undeclared;"), r"page\.md:4:\d+: error"),
        (fenced("c", "assert(1 == 2);"), "1 == 2"),
    ],
    ids=["python", "pipe", "program", "model", "server", "port", "compiler", "assertion"],
)
def test_a_faulty_example_fails(run, block, message):
    with pytest.raises(AssertionError, match=message):
        run(block)


def test_a_server_answers_later_blocks_and_ends_with_the_page(run, tiny_model):
    output = run(
        fenced("sh", f"./run serve --model tiny={tiny_model('llama')} --port 8000"),
        fenced("sh", "curl localhost:8000/v1/models"),
        fenced("python", "print('\\n127.0.0.1:8000')"),
    )
    assert '"id":"tiny"' in output
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(output.rsplit(":", 1)[1])))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (fenced("cmake", "project(a)"), "can't be run"),
        (fenced("", "treadle info"), "can't be run"),
        (fenced("sh", "true", "skipped"), "unknown phrase"),
        (fenced("sh", "true", "needs luck"), "no suite luck"),
        (fenced("sh", "true", "uses a/b"), "not among the models"),
        (fenced("sh", "true", "tested by tests/conftest.py::test_absent"), "no test"),
        (fenced("cpp", "int absent;", "quoted from src/core/op.h"), "doesn't have this code"),
        (fenced("python", "pass", "saved as unused.py"), "no later example uses"),
        (fenced("sh", "treadle serve --host 0.0.0.0"), "no host but loopback"),
        ("<!-- example: needs gpu -->\nText.\n", "before no block"),
        ("```sh\ntrue\n", "no end"),
        ("[a](absent.md)", "no file"),
        ("[a]: absent.md\n", "no file"),
        ("[a](page.md#a-page) [b](#absent)", "#absent leads to no heading"),
        ("`src/LAYER/op.h`, `src/core/absent.h`", "no src/core/absent.h"),
    ],
)
def test_a_faulty_page_is_found(page_of, text, message):
    page = page_of(text)
    (fault,) = [*block_faults(page), *link_faults(page), *path_faults(page)]
    assert message in fault
