"""The examples in the manual run as they are written."""

import re

import pytest

from support.resources import ROOT


def test_the_python_examples_run(real_model, monkeypatch, capsys):
    page = (ROOT / "docs/python.md").read_text()
    for name in re.findall(r'treadle\.\w+\("([^"]+)"\)', page):
        real_model(name)
    monkeypatch.chdir(ROOT)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert " --> " in capsys.readouterr().out


@pytest.mark.parametrize("topic", ["decoding", "scheduling"])
def test_the_examples_of_decoding_run(real_model, topic):
    page = (ROOT / f"docs/{topic}.md").read_text()
    for name in re.findall(r'treadle\.\w+\("([^"]+)"\)', page):
        real_model(name)
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert any("assert " in example for example in examples)
    exec("\n".join(examples), {})


def test_the_example_of_classifying_runs(real_model):
    page = (ROOT / "docs/classifying.md").read_text()
    for name in re.findall(r'treadle\.\w+\("([^"]+)"\)', page):
        real_model(name)
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})


@pytest.mark.parametrize(
    "name", ["arrays", "autograd", "compile", "fields", "linalg", "transducer"]
)
def test_the_examples_of_transforms_run(name):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{name}.md").read_text(), re.DOTALL)
    assert any("assert " in example for example in examples)
    exec("\n".join(examples), {})
