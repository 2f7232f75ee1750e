"""Converted checkpoints, as the `safetensors` package reads and writes them."""

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import treadle


@pytest.mark.parametrize("compute_type", treadle.info().compute_types)
def test_the_safetensors_package_reads_and_rewrites_the_file(tiny_model, tmp_path, compute_type):
    original, path = tiny_model("gpt2"), tmp_path / "model.safetensors"
    treadle.convert(original, tmp_path, compute_type=compute_type)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    assert (metadata["format_version"], metadata["compute_type"]) == ("1", compute_type)

    before, after = load_file(f"{original}/model.safetensors"), load_file(path)
    assert after.keys() == before.keys()
    for name, tensor in after.items():
        assert (
            tensor.dtype == np.uint8 if name in metadata else np.array_equal(tensor, before[name])
        )

    save_file(after, tmp_path / "rewritten", metadata)
    (tmp_path / "rewritten").replace(path)
    expected = treadle.Generator(original, compute_type=compute_type).logits([5, 6])
    assert np.array_equal(treadle.Generator(tmp_path).logits([5, 6]), expected)
