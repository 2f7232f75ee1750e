"""The manual's examples that need a GPU. A packed folder has no manual, and so none of these."""

import pytest

from support.manual import Runner, pages_for


@pytest.mark.parametrize("page", pages_for("gpu"), ids=str)
def test_the_examples_run(device, program, tmp_path, page):
    if not device.startswith("cuda"):
        pytest.skip("the examples name the device cuda")
    Runner("gpu", program, tmp_path).run(page)
