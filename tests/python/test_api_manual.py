"""The examples in the manual run as they are written."""

import re

from support.resources import ROOT


def test_the_python_examples_run(real_model, monkeypatch, capsys):
    page = (ROOT / "docs/python.md").read_text()
    for name in re.findall(r'treadle\.\w+\("([^"]+)"\)', page):
        real_model(name)
    monkeypatch.chdir(ROOT)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert " --> " in capsys.readouterr().out
