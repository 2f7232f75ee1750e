"""Checkpoints that AWQ has quantized, beside plain ones that hold the values they stand for."""

import json

import numpy as np
import pytest

import treadle
from support.subject import load
from support.tiny import write_model
from support.tiny.weights import Weights, write_safetensors

SIZES = {"hidden_size": 96, "intermediate_size": 160, "head_dim": 16}
TOKENS = [1, 40, 7, 200, 99, 13, 280]


def words_of(nibbles, order=range(8)):
    """Packs each eight along a row, of which the one at order[0] gets the lowest bits."""
    eights = nibbles.reshape(len(nibbles), -1, 8)[..., list(order)].astype(np.uint32)
    return (eights << (4 * np.arange(8, dtype=np.uint32))).sum(-1, np.uint32).view(np.int32)


def quantized(weight, layout, group_size):
    """AWQ's three tensors, and the matrix that they stand for."""
    groups = weight.reshape(len(weight), -1, weight.shape[1] if group_size == -1 else group_size)
    scales = (np.ptp(groups, axis=-1) / 15).astype(np.float16).astype(np.float32)
    zeros = np.round(-groups.min(-1) / scales).clip(0, 15)
    levels = (np.round(groups / scales[..., None]) + zeros[..., None]).clip(0, 15)
    values = ((levels - zeros[..., None]) * scales[..., None]).reshape(weight.shape)
    levels = levels.reshape(weight.shape)
    if layout.lower() == "gemm":
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        tensors = words_of(levels.T, order), words_of(zeros.T, order), scales.T
    else:
        padding = ((0, 0), (0, -zeros.shape[1] % 32))
        tensors = words_of(levels), words_of(np.pad(zeros, padding)), np.pad(scales, padding)
    return dict(zip(("qweight", "qzeros", "scales"), tensors, strict=True)), values


def write_pair(tmp_path, layout="gemm", group_size=32, damage=lambda tensors: None):
    settings = {"quant_method": "awq", "bits": 4, "zero_point": True}
    settings |= {"version": layout, "group_size": group_size}
    weights = Weights(seed=0)
    plain = write_model(tmp_path / "plain", "llama-biases", config=SIZES, weights=weights)
    awq = write_model(
        tmp_path / "awq", "llama-biases", config=SIZES | {"quantization_config": settings}
    )
    packed = dict(weights)
    # One matrix stays as it is, as those among "modules_to_not_convert" do.
    for name in [name for name in weights if name.endswith("_proj.weight")][1:]:
        tensors, weights[name] = quantized(packed.pop(name), layout, group_size)
        packed |= {name.removesuffix("weight") + key: value for key, value in tensors.items()}
    damage(packed)
    write_safetensors(plain / "model.safetensors", weights)
    write_safetensors(awq / "model.safetensors", packed)
    return plain, awq


@pytest.mark.parametrize("group_size", [32, -1])
@pytest.mark.parametrize("layout", ["gemm", "GEMV"])
def test_it_runs_as_the_values_that_it_stands_for(tmp_path, layout, group_size):
    plain, awq = write_pair(tmp_path, layout, group_size)
    np.testing.assert_array_equal(
        load("Generator", awq).logits(TOKENS), load("Generator", plain).logits(TOKENS)
    )


def test_it_can_be_converted(tmp_path):
    plain, awq = write_pair(tmp_path)
    treadle.convert(awq, tmp_path / "converted", compute_type="int8")
    np.testing.assert_array_equal(
        treadle.Generator(tmp_path / "converted").logits(TOKENS),
        load("Generator", plain, "int8").logits(TOKENS),
    )


UP = "model.layers.1.mlp.up_proj."


@pytest.mark.parametrize("layout", ["gemm", "gemv"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t.pop(UP + "qzeros"), "no tensor.*qzeros"),
        (lambda t: t.update({UP + "qzeros": t[UP + "qzeros"][1:]}), "aren't AWQ's"),
        (lambda t: t.update({UP + "scales": t[UP + "scales"][:, :2]}), "aren't AWQ's"),
        (lambda t: t.update({UP + "qweight": t[UP + "scales"]}), "aren't AWQ's"),
        (lambda t: t.update({UP + "qweight": t[UP + "qweight"].ravel()}), "aren't AWQ's"),
        (
            lambda t: t.update(
                {UP + k: t[UP.replace("up_", "down_") + k] for k in ("qweight", "qzeros", "scales")}
            ),
            r"has shape \[96, 160\]",
        ),
    ],
)
def test_tensors_that_do_not_fit_are_named(tmp_path, layout, damage, message):
    _, awq = write_pair(tmp_path, layout, damage=damage)
    with pytest.raises(treadle.FormatError, match=message):
        treadle.Generator(awq)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bits": 3}, '"bits" is 3'),
        ({"zero_point": False}, "zero_point"),
        ({"version": "marlin"}, "marlin"),
        ({"quant_method": "gptq"}, "not by AWQ"),
        ({"group_size": 0}, "groups of 0"),
        ({"group_size": 16}, "groups of 16"),
    ],
)
def test_other_settings_are_refused(tmp_path, change, message):
    _, awq = write_pair(tmp_path)
    config = json.loads((awq / "config.json").read_text())
    config["quantization_config"] |= change
    (awq / "config.json").write_text(json.dumps(config))
    with pytest.raises(treadle.Error, match=message):
        treadle.Generator(awq)
