"""LoRA beside PEFT and PyTorch."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import treadle
from support.adapters import randomize
from support.measures import relative_error
from support.reference import Reference
from support.resources import ROOT, data_path, model_folder, wiki_paragraphs
from support.subject import load

pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out")

TOLERANCE = 1e-4
BATCH = [[5, 77, 9, 120, 33, 5, 64, 18, 250], [8, 3, 200], [90, 14, 6]]


def with_peft(folder, adapter):
    from peft import PeftModel

    return PeftModel.from_pretrained(Reference(Path(folder)).model, adapter, is_trainable=True)


def logits_of(model, tokens):
    import torch

    return model(torch.tensor([tokens])).logits[0]


@pytest.mark.parametrize("targets", [None, "all-linear"])
@pytest.mark.parametrize(
    "name",
    ["gpt2", "llama", "llama-biases", "mamba", "mamba-biases", "gemma2", "qwen3", "gptj", "bloom"],
)
def test_peft_gives_our_adapters_logits_and_gradients(tiny_model, tmp_path, name, targets):
    import torch

    folder = tiny_model(name)
    ours = randomize(treadle.LoraModel(folder, rank=3, alpha=7, targets=targets))
    ours.save(tmp_path)
    theirs = with_peft(folder, tmp_path).eval()
    logits = [logits_of(theirs, tokens) for tokens in BATCH]
    assert relative_error(ours.logits(BATCH), torch.cat(logits).detach()) < TOLERANCE

    following = torch.tensor([token for tokens in BATCH for token in tokens[1:]])
    torch.nn.functional.cross_entropy(
        torch.cat([rows[:-1] for rows in logits]), following
    ).backward()
    ours.loss(BATCH).backward()
    named = theirs.named_parameters()
    expected = {key.replace(".default", ""): leaf.grad for key, leaf in named if leaf.requires_grad}
    assert expected.keys() == ours.state_dict().keys()
    for key, leaf in ours.named_parameters():
        assert relative_error(leaf.grad, expected[key]) < TOLERANCE, key


def saved_by_peft(folder, adapter, **config):
    import torch
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    settings = LoraConfig(r=3, lora_alpha=2, init_lora_weights=False, **config)
    model = get_peft_model(Reference(Path(folder)).model, settings).eval().requires_grad_(False)
    model.save_pretrained(adapter)
    return model


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("gpt2", {}),
        ("gpt2-float16", {"target_modules": "all-linear", "use_rslora": True}),
        ("llama", {"target_modules": "all-linear", "lora_dropout": 0.1}),
        ("llama", {"rank_pattern": {"v_proj": 5}, "alpha_pattern": {"1.self_attn.q_proj": 9}}),
        ("llama", {"layers_to_transform": 0}),
        ("llama", {"target_modules": r".*\.(gate|k)_proj"}),
        ("mamba", {"target_modules": ["in_proj", "x_proj"]}),
    ],
)
def test_pefts_adapters_give_its_logits(tiny_model, tmp_path, name, config):
    folder, tokens = tiny_model(name), BATCH[0]
    expected = logits_of(saved_by_peft(folder, tmp_path / "theirs", **config), tokens)
    merged = load("Generator", folder, adapter=tmp_path / "theirs")
    assert relative_error(merged.logits(tokens), expected) < TOLERANCE
    assert relative_error(load("Generator", folder).logits(tokens), expected) > 100 * TOLERANCE

    resumed = treadle.LoraModel(folder, adapter=tmp_path / "theirs").eval()
    assert relative_error(resumed.logits(tokens), expected) < TOLERANCE
    resumed.save(tmp_path / "ours")
    again = logits_of(with_peft(folder, tmp_path / "ours").eval(), tokens)
    assert np.array_equal(again.detach(), expected)


@pytest.mark.parametrize(("name", "targets"), [("t5", ["q", "v"]), ("bart", ["k_proj", "fc1"])])
def test_pefts_adapters_work_in_translation_too(tiny_model, tmp_path, name, targets):
    import torch

    folder, source, target = tiny_model(name), [9, 14, 30, 1], [0, 7, 22]
    theirs = saved_by_peft(folder, tmp_path, target_modules=targets)
    expected = theirs(torch.tensor([source]), decoder_input_ids=torch.tensor([target])).logits[0]
    actual = load("Translator", folder, adapter=tmp_path).logits(source, target)
    assert relative_error(actual, expected) < TOLERANCE


def test_pefts_dora_is_refused(tiny_model, tmp_path):
    folder = tiny_model("llama")
    saved_by_peft(folder, tmp_path, use_dora=True)
    with pytest.raises(treadle.UnsupportedError, match="use_dora"):
        treadle.Generator(folder, adapter=tmp_path)


def test_the_example_lowers_perplexity_and_peft_agrees_with_its_adapter(tmp_path, full_size):
    folder, text = model_folder("distilgpt2"), data_path("text/wikitext2-valid.txt")
    sizes = [] if full_size else ["--steps", "8", "--batch", "2", "--held-out", "8"]
    command = [sys.executable, ROOT / "examples/lora.py", text, "--output", tmp_path, *sizes]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(output)
    before, after = map(float, re.findall(r"perplexity \w+: (\S+)", output))
    assert after < (0.6 if full_size else 0.8) * before

    tokens = treadle.Tokenizer(folder).encode(wiki_paragraphs(1)[0])
    expected = logits_of(with_peft(folder, tmp_path).eval(), tokens).detach()
    error = relative_error(load("Generator", folder, adapter=tmp_path).logits(tokens), expected)
    print(f"relative error of the logits: {error:.1e}")
    assert error < TOLERANCE
