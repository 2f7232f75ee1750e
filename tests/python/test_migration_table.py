"""Every Python name that docs/migration.md offers exists."""

import functools
import re

from support.resources import ROOT


def test_each_name_exists():
    page = (ROOT / "docs/migration.md").read_text()
    modules = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], modules)
    paths = []
    for theirs, ours in re.findall(r"^\| (.*?) \| (.*?) \|", page, re.MULTILINE):
        names = re.findall("`(.*?)`", ours)
        assert names or ours in ("Treadle", "None")
        if ours.startswith("The same in"):
            names = [f"{names[0]}.{name}" for name in re.findall("`(.*?)`", theirs)]
        paths += names

    def exists(path):
        first, *rest = path.split(".")
        return functools.reduce(lambda at, name: getattr(at, name, None), rest, modules[first])

    assert len(paths) > 300
    assert [path for path in paths if exists(path) is None] == []
