"""Adapters that are merged into a model for inference."""

import json
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import treadle
from support.adapters import WEIGHTS, read_floats, write_adapter
from support.measures import relative_error
from support.recordings import siren, sketch
from support.resources import ROOT
from support.subject import load
from support.tiny.weights import write_safetensors

TOKENS = [5, 77, 9, 120, 33, 5, 64]
ATTENTION = {f"transformer.h.{layer}.attn.c_attn": (117, 39, 3) for layer in range(2)}
NAME = "base_model.model.transformer.h.0.attn.c_attn.lora_{}.weight"
SAMPLE = ROOT / "tests/fixtures/adapters/version-1"


@pytest.fixture(scope="module")
def gpt2(tiny_model):
    return tiny_model("gpt2")


@pytest.fixture
def adapter(tmp_path):
    return write_adapter(tmp_path / "adapter", ATTENTION, target_modules=["c_attn"])


def logits(model, compute_type="float32", **options):
    return load("Generator", model, compute_type, **options).logits(TOKENS)


def merged_by_numpy(folder, adapter, scales):
    path = Path(folder) / "model.safetensors"
    weights, pairs = read_floats(path), read_floats(adapter / WEIGHTS)
    for module, scale in scales.items():
        a, b = (pairs[f"base_model.model.{module}.lora_{letter}.weight"] for letter in "AB")
        update = scale * b @ a
        if module.startswith("transformer."):
            module, update = module.removeprefix("transformer."), update.T
        weights[f"{module}.weight"] += update
    write_safetensors(path, weights)
    return folder


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("gpt2", ATTENTION | {"transformer.h.1.attn.c_proj": (39, 39, 3)}),
        ("llama", {"model.layers.0.self_attn.k_proj": (20, 60, 3)}),
        ("llama", {"model.layers.1.mlp.up_proj": (83, 60, 3)}),
        ("mamba", {"backbone.layers.0.mixer.dt_proj": (74, 3, 3)}),
    ],
)
def test_an_adapter_gives_the_logits_of_merged_weights(tiny_model, tmp_path, name, shapes):
    model, adapter = tiny_model(name), write_adapter(tmp_path, shapes)
    expected = logits(merged_by_numpy(tiny_model(name), adapter, dict.fromkeys(shapes, 2)))
    assert relative_error(logits(model, adapter=adapter), expected) < 1e-5
    assert relative_error(logits(model), expected) > 1e-4


def test_a_speech_model_takes_an_adapter_too(tiny_model, tmp_path):
    shapes = {"model.decoder.layers.0.fc1": (53, 42, 3)}
    model, adapter = tiny_model("whisper"), write_adapter(tmp_path, shapes)

    def heard(folder, **options):
        return load("Transcriber", folder, **options).logits(siren(1), TOKENS)

    expected = heard(merged_by_numpy(tiny_model("whisper"), adapter, dict.fromkeys(shapes, 2)))
    assert relative_error(heard(model, adapter=adapter, cache_bytes=1 << 24), expected) < 1e-5
    assert relative_error(heard(model), expected) > 1e-4


def test_patterns_and_rank_stabilization_set_each_modules_scale(gpt2, tiny_model, tmp_path):
    first, second = ATTENTION
    adapter = write_adapter(
        tmp_path,
        {first: (117, 39, 4), second: (117, 39, 9)},
        r=4,
        use_rslora=True,
        rank_pattern={"h.1.attn.c_attn": 9, "^h.0.attn.c_attn": 1, "attn": 1},
        alpha_pattern={r"^transformer\.h\.0\.attn\.c_attn": 10},
    )
    expected = logits(merged_by_numpy(tiny_model("gpt2"), adapter, {first: 10 / 2, second: 6 / 3}))
    assert relative_error(logits(gpt2, adapter=adapter), expected) < 1e-5


def test_the_sample_of_version_1_gives_the_logits_that_peft_gave(gpt2):
    expected = json.loads((SAMPLE / "expected.json").read_text())
    actual = load("Generator", gpt2, adapter=SAMPLE).logits(expected["token_ids"])
    assert relative_error(sketch(actual), expected["sketch"]) < 1e-4


@pytest.mark.parametrize("compute_type", ["float32", "int8"])
def test_converting_merges_the_adapter(gpt2, adapter, tmp_path, compute_type):
    treadle.convert(gpt2, tmp_path / "merged", compute_type=compute_type, adapter=adapter)
    expected = logits(gpt2, compute_type, adapter=adapter)
    assert np.array_equal(logits(tmp_path / "merged", "auto"), expected)
    assert not np.array_equal(logits(gpt2, compute_type), expected)
    with pytest.raises(treadle.ArgumentError, match="convert that together with the adapter"):
        treadle.Generator(tmp_path / "merged", adapter=adapter)


def test_a_pickle_keeps_the_adapter(gpt2, adapter):
    generator = treadle.Generator(gpt2, adapter=adapter)
    assert f"adapter={str(adapter)!r}" in repr(generator)
    again = pickle.loads(pickle.dumps(generator))
    assert np.array_equal(again.logits(TOKENS), generator.logits(TOKENS))


def test_the_program_takes_an_adapter(program, gpt2, adapter):
    def score(*flags):
        command = [program, "score", "--model", gpt2, *flags]
        return subprocess.run(command, input="the old mill\n", capture_output=True, text=True)

    expected = treadle.Generator(gpt2, adapter=adapter).score("the old mill").log_probs
    assert json.loads(score("--adapter", adapter).stdout)["log_probs"] == pytest.approx(expected)
    assert json.loads(score().stdout)["log_probs"] != pytest.approx(expected)
    missing = score("--adapter", gpt2)
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "isn't a PEFT adapter" in missing.stderr


def test_names_are_found_in_the_hubs_cache(gpt2, tmp_path, monkeypatch):
    made = write_adapter(tmp_path / "made", ATTENTION, base_model_name_or_path="owner/other")
    for name, source in (("tuned", made), ("base", gpt2)):
        entry = tmp_path / f"hub/models--owner--{name}"
        shutil.copytree(source, entry / "snapshots" / ("a" * 40))
        (entry / "refs").mkdir()
        (entry / "refs/main").write_text("a" * 40)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.warns(treadle.Warning, match="was made for owner/other, not owner/base"):
        actual = logits("owner/base", adapter="owner/tuned")
    assert np.array_equal(actual, logits(gpt2, adapter=made))
    treadle.LoraModel("owner/base@main").save(tmp_path / "new")
    config = json.loads((tmp_path / "new/adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("owner/base", "main")
    with pytest.raises(treadle.DownloadError, match=r"adapter_config\.json"):
        logits(gpt2, adapter="owner/absent")


@pytest.mark.parametrize(
    ("config", "error", "message"),
    [
        ({"use_dora": True}, treadle.UnsupportedError, '"use_dora" is true'),
        ({"modules_to_save": ["lm_head"]}, treadle.UnsupportedError, "modules_to_save"),
        ({"bias": "all"}, treadle.UnsupportedError, '"bias" is "all"'),
        ({"peft_type": "IA3"}, treadle.UnsupportedError, "IA3"),
        ({"init_lora_weights": "pissa"}, treadle.UnsupportedError, "pissa"),
        ({"use_next_years_variant": 1}, treadle.UnsupportedError, "next_years_variant"),
        ({"rank_pattern": {"(c|q)_attn": 3}}, treadle.UnsupportedError, "plain name"),
        ({"rank_pattern": dict.fromkeys(range(5000), 3)}, treadle.FormatError, "4096 patterns"),
        ({"target_modules": ["c_attn"] * 65537}, treadle.FormatError, "65536 names"),
        ({"r": 4}, treadle.FormatError, r"\[3, 39\].*rank 4"),
        ({"r": 0}, treadle.FormatError, '"r" must be at least 1'),
        ({"lora_alpha": "big"}, treadle.FormatError, "lora_alpha"),
        ({"target_modules": ["c_attn", "c_fc"]}, treadle.ArgumentError, r"no tensors for .*c_fc"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(gpt2, tmp_path, config, error, message):
    with pytest.raises(error, match=message):
        treadle.Generator(gpt2, adapter=write_adapter(tmp_path, ATTENTION, **config))


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda t: t.pop(NAME.format("B")), treadle.FormatError, "no tensor .*lora_B"),
        (lambda t: t.clear(), treadle.FormatError, "has no tensors"),
        (lambda t: t.update({NAME.format("A"): np.ones(3)}), treadle.FormatError, "matrix"),
        (lambda t: t.update({"wte.lora_embedding_A": np.ones(3)}), treadle.UnsupportedError, "wte"),
    ],
)
def test_tensors_that_are_not_whole_pairs_are_refused(gpt2, adapter, edit, error, message):
    tensors = read_floats(adapter / WEIGHTS)
    edit(tensors)
    write_safetensors(adapter / WEIGHTS, tensors)
    with pytest.raises(error, match=message):
        treadle.Generator(gpt2, adapter=adapter)


@pytest.mark.parametrize("kind", [treadle.Generator, treadle.LoraModel])
@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("gpt2", {"n_embd": 42}, "has 117 outputs and 39 inputs, and the model's has 126 and 42"),
        ("gpt2", {"n_layer": 3}, r"no tensors for transformer\.h\.2"),
        ("gpt2", {"n_layer": 1}, r"h\.1\.attn\.c_attn\" is not a linear module"),
        ("llama", {}, "is not a linear module"),
    ],
)
def test_another_models_adapter_is_refused(tiny_model, adapter, kind, name, config, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        kind(tiny_model(name, config=config), adapter=adapter)


def test_damaged_and_newer_files_are_refused(gpt2, tmp_path):
    path = Path(shutil.copytree(SAMPLE, tmp_path / "adapter")) / WEIGHTS
    data = path.read_bytes()
    path.write_bytes(data.replace(b'_version":"1"', b'_version":"2"'))
    with pytest.raises(treadle.UnsupportedError, match="format version is 2"):
        treadle.Generator(gpt2, adapter=path.parent)
    path.write_bytes(data[:-4])
    with pytest.raises(treadle.FormatError, match="may be incomplete"):
        treadle.Generator(gpt2, adapter=path.parent)
    path.rename(path.with_suffix(".bin"))
    with pytest.raises(treadle.UnsupportedError, match="only safetensors"):
        treadle.Generator(gpt2, adapter=path.parent)
    with pytest.raises(treadle.ArgumentError, match="adapter is empty"):
        treadle.Generator(gpt2, adapter="")
