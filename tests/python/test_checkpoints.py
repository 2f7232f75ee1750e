"""Checkpoints whose tensors are tied, missing or damaged, or don't fit their config."""

import json
import math
import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import treadle
from support.checkpoints import edit_checkpoint, named, rename


def spoil(folder, ending, element=-1, value=math.nan):
    def edit(header, data):
        begin, end = header[named(header, ending)]["data_offsets"]
        struct.pack_into("<f", data, range(begin, end, 4)[element], value)

    return edit_checkpoint(folder, edit)


def logits(folder):
    return treadle.Generator(folder, compute_type="float32").logits([5, 6, 7])


def test_a_head_that_differs_stays_apart_though_the_config_ties_it(tiny_model):
    path = Path(tiny_model("llama-untied")) / "config.json"
    expected = logits(path.parent)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tie_word_embeddings": True}))
    assert np.array_equal(logits(path.parent), expected)


def test_a_tied_table_may_be_stored_under_the_heads_name(tiny_model):
    renamed = rename(tiny_model("gpt2"), "wte.weight", "lm_head.weight")
    assert np.array_equal(logits(renamed), logits(tiny_model("gpt2")))


def test_a_missing_bias_is_named(tiny_model):
    with pytest.raises(treadle.Error, match=r'no tensor "h\.1\.mlp\.c_fc\.bias"'):
        logits(rename(tiny_model("gpt2"), "h.1.mlp.c_fc.bias", "other"))


def test_a_cache_that_may_lack_a_models_pooling_gets_a_warning(tiny_model, tmp_path, monkeypatch):
    cached, commit = tmp_path / "models--owner--model", "a" * 40
    shutil.copytree(tiny_model("bert"), cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.warns(treadle.Warning, match=r"no modules\.json for owner/model"):
        treadle.Encoder("owner/model")


def test_a_sentence_models_default_prompt_goes_before_each_text(tiny_model):
    folder = Path(tiny_model("sentence-mean"))
    expected = treadle.Encoder(folder).embed("query: a house")
    settings = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
    assert np.array_equal(treadle.Encoder(folder).embed("a house"), expected)


@pytest.mark.parametrize("compute_type", treadle.info().compute_types)
def test_numbers_that_are_not_finite_are_an_error(tiny_model, compute_type):
    broken = spoil(tiny_model("gpt2"), "h.1.mlp.c_fc.weight")
    model = treadle.Generator(broken, compute_type=compute_type)
    for call in (model.generate, model.score):
        with pytest.raises(treadle.Error, match="not finite"):
            call("the house")
    broken = spoil(tiny_model("bert"), "layer.0.attention.self.key.weight")
    with pytest.raises(treadle.Error, match="not finite"):
        treadle.Encoder(broken, compute_type=compute_type).embed("the house")


def test_a_weight_too_large_for_float16_is_named(tiny_model):
    folder = spoil(tiny_model("gpt2"), "h.1.mlp.c_fc.weight", value=1e5)
    with pytest.raises(treadle.NumericError, match=r'c_fc\.weight": a weight of 100000.* bfloat16'):
        treadle.Generator(folder, compute_type="float16")


@pytest.mark.parametrize("element", [50, -1], ids=["key", "value"])
def test_a_nan_survives_the_cache_on_the_portable_path(tiny_model, program, element):
    broken = spoil(tiny_model("gpt2"), "h.1.attn.c_attn.bias", element)
    command = [program, "generate", "the house", "--model", broken, "--max-new-tokens", "2"]
    environment = os.environ | {"TREADLE_CPU_ISA": "portable"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "not finite" in run.stderr


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("gpt2", {"n_head": 5}, "doesn't divide the width"),
        ("gpt2", {"n_layer": 0}, '"n_layer" must be between 1'),
        ("gpt2", {"n_layer": 16000000}, 'no tensor "h.2'),
        ("gpt2", {"vocab_size": 300}, r"has shape \[295, 39\]"),
        ("gpt2", {"activation_function": "mish"}, "mish"),
        ("llama", {"rope_scaling": {"rope_type": "mrope"}}, "mrope"),
        ("llama", {"rope_scaling": {"type": "yarn", "factor": -1}}, '"factor" must be above 0'),
        ("llama", {"rope_scaling": {"type": "longrope"}}, "5 short and 5 long factors"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("gemma2", {"layer_types": ["full_attention"]}, "an entry for each layer"),
        ("gemma2", {"layer_types": ["chunked_attention"] * 2}, "chunked_attention"),
        ("gemma2", {"sliding_window": 0}, '"sliding_window" must be between 1'),
        ("gemma2", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma2", {"model_type": "gemma4_text", "enable_moe_block": True}, "enable_moe_block"),
        ("gptj", {"rotary_dim": 14}, "at most the size of a head, 13"),
        ("gptj", {"rotary_dim": 5}, "even size"),
        ("gptj", {"model_type": "codegen"}, "multiple of 4"),
        ("bloom", {"apply_residual_connection_post_layernorm": True}, "apply_residual"),
        ("llama", {"quantization_config": {}}, "already quantized"),
    ],
)
def test_a_config_that_does_not_fit_is_named(tiny_model, family, changes, message):
    path = Path(tiny_model(family)) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(treadle.Error, match=message):
        treadle.Generator(path.parent)
