"""Files that torch.save writes."""

from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

import treadle
import treadle.array as xp

both_layouts = pytest.mark.parametrize("zipped", [True, False])
DTYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]


@both_layouts
@pytest.mark.parametrize("protocol", [2, 4])
def test_every_dtype_and_view_is_read(tmp_path, zipped, protocol):
    state = torch.nn.BatchNorm1d(3).state_dict(keep_vars=True)
    for dtype in [*DTYPES, "uint16", "uint32", "uint64"]:
        values = (torch.arange(60).reshape(3, 4, 5) % 7).to(getattr(torch, dtype))
        views = [values, values[1:], values.permute(2, 0, 1), values[:, ::2, 3], values[2, 1, 1]]
        views += [values[0, :1].expand(3, 5), values[:0]]
        state |= {f"{dtype} {index}": view for index, view in enumerate(views)}
    path = tmp_path / "pytorch_model.bin"
    torch.save(state, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    arrays = treadle.load(tmp_path)
    assert arrays.keys() == state.keys()
    for name, expected in state.items():
        assert arrays[name].dtype == getattr(xp, str(expected.dtype).removeprefix("torch.")), name
        assert np.array_equal(xp.astype(arrays[name], xp.float64), expected.detach().double()), name


@both_layouts
def test_a_model_with_tied_weights_gives_the_same_logits(tiny_model, zipped):
    folder = Path(tiny_model("marian"))
    expected = treadle.Translator(folder, compute_type="float32").logits([5, 6, 7], [1, 8])
    state = AutoModelForSeq2SeqLM.from_pretrained(folder).state_dict()
    (folder / "model.safetensors").unlink()
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    actual = treadle.Translator(folder, compute_type="float32").logits([5, 6, 7], [1, 8])
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@both_layouts
def test_a_whole_module_is_refused(tmp_path, zipped):
    path = tmp_path / "pytorch_model.bin"
    torch.save(torch.nn.Linear(2, 2), path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(treadle.FormatError, match=r"linear\.Linear.*state_dict"):
        treadle.load(tmp_path)
