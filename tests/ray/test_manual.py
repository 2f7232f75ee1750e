"""The manual's examples that need Ray."""

import pytest

from support.manual import Runner, pages_for


@pytest.mark.parametrize("page", pages_for("ray"), ids=str)
def test_the_examples_run(cluster, program, tmp_path, monkeypatch, page):
    monkeypatch.setenv("RAY_ADDRESS", cluster)  # So that an example starts no cluster of its own.
    Runner("ray", program, tmp_path).run(page)
