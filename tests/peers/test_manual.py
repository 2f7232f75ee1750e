"""The manual's examples that need PyTorch or CTranslate2's converter."""

import pytest

from support.manual import Runner, pages_for


@pytest.mark.parametrize("page", pages_for("peers"), ids=str)
def test_the_examples_run(program, tmp_path, page):
    Runner("peers", program, tmp_path).run(page)
