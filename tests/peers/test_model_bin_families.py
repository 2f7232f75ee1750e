"""Tiny models of each family, as CTranslate2's converter saves them, beside Transformers."""

import gc
import json
from dataclasses import dataclass
from typing import Any

import ctranslate2
import numpy as np
import pytest
import torch

import treadle
from support.measures import relative_error, token_log_probs
from support.peer_families import MODELS, VARIANTS, write_peer_model
from support.reference import Reference
from support.resources import ROOT
from support.subject import load, search
from support.tiny import RECIPES, vocabularies, write_model

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

TOLERANCE = 1e-4
TEXT = "A cat sat on the mat, and then it ran off to the old red barn"

# The converter fails on these, or makes a file that CTranslate2 can't run.
UNCONVERTIBLE = {
    *("mpt", "mpt-clipped", "phi", "phi-normed", "phi-tied", "gemma4-small", "falcon-40b"),
    *("falcon-11b", "gpt_neox-serial", "gpt_bigcode-many-keys", "opt-bare", "opt-no-final-norm"),
    *(name for name in MODELS if name.startswith(("llama-dynamic", "llama-yarn"))),
}
# What the converter leaves out of these. They are compared with CTranslate2 instead.
LOSSES = {
    **dict.fromkeys(
        ["t5gemma", "t5gemma-unbalanced"], "the queries' scale, and which layers have a window"
    ),
    **dict.fromkeys(["t5gemma2", "t5gemma2-even-window"], "the queries' scale, and the cap"),
    **dict.fromkeys(["qwen2-windows", "phi3-window"], "the windows"),
    "gpt_neox": "the rotary base",
    "gemma3": "the epsilon",
    "gemma4": "the epsilon",
}
# Keys that only the converter reads, and values for those that it assumes.
_USUAL_EPSILON = {"layer_norm_epsilon": 1e-5}
SETTINGS = {
    **dict.fromkeys(["gpt2", "gptj", "gptj-whole-heads", "codegen"], _USUAL_EPSILON),
    **dict.fromkeys(["gpt_bigcode", "falcon", "falcon-rw"], _USUAL_EPSILON),
    **{key: {"rms_norm_eps": 1e-6} for key in ["gemma3_text", "gemma4_text"]},
    **{key: {"vocab_size": 304} for key in ["opt", "opt-350m"]},
    **{key: {"layer_norm_epsilon": 1e-6} for key in ["t5", "flan-t5"]},
    "bart": {"normalize_before": False, "decoder_attention_heads": 3},
    "marian": {"decoder_attention_heads": 3},
    "mbart": {"normalize_before": True, "tokenizer_class": "PreTrainedTokenizerFast"},
    "pegasus": {"normalize_before": True, "normalize_embedding": False},
}
RECIPE_NAMES = ["t5", "flan-t5", "bart", "marian", "gpt2", "llama-llama3-rotary"]
RECIPE_NAMES += ["llama-linear-rotary", "bert", "distilbert", "roberta", "xlm-roberta"]


def convert(original, folder, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gc, "collect", lambda: 0)  # it collects after each layer, which is slow
        ctranslate2.converters.TransformersConverter(str(original)).convert(str(folder), **options)
    return folder


@dataclass
class Case:
    name: str
    task: str
    model: Any
    peer: Any
    folder: Any
    ids: list[int]

    def __post_init__(self):
        self.tokens = json.loads(next(self.folder.glob("*vocabulary.json")).read_text())
        self.config = json.loads((self.folder / "config.json").read_text())
        start = self.config.get("decoder_start_token")
        self.prompt = [self.tokens.index(start)] if self.task == "Translator" else self.ids

    def transformers_output(self, ids):
        if self.task != "Translator":
            return self.peer(torch.tensor([ids]))[0][0].numpy()
        if self.name == "marian":  # its first row is the padding's, which the converter takes out
            ids = [len(self.tokens), *ids[1:]]
        logits = self.peer(torch.tensor([self.ids]), decoder_input_ids=torch.tensor([ids])).logits
        return logits[0, :, : len(self.tokens)].numpy()

    def expected_log_probs(self, ids):
        """Of each token after the first."""
        if self.name not in LOSSES:
            return token_log_probs(self.transformers_output(ids)[:-1], ids[1:])
        peer = getattr(ctranslate2, self.task)(str(self.folder), intra_threads=1)
        lines = [self.ids, ids[1:]] if self.task == "Translator" else [ids]
        scores = peer.score_batch(*([[self.tokens[index] for index in line]] for line in lines))
        return np.array(scores[0].log_probs[: len(ids) - 1])


@pytest.fixture(
    scope="module", params=[*(n for n in MODELS if n not in UNCONVERTIBLE), *RECIPE_NAMES]
)
def case(request, tmp_path_factory, full_size):
    if request.param in VARIANTS and not full_size:
        pytest.skip("left to TREADLE_TEST_SIZE=full")
    name, original = request.param, tmp_path_factory.mktemp(request.param)
    if name in MODELS:
        family = MODELS[name].configured(**SETTINGS.get(name, {}))
        task, peer = family.task, write_peer_model(original, family)
    else:
        write_model(original, name, config=SETTINGS.get(name))
        task, peer = RECIPES[name].task, Reference(original).model
    if name == "marian":  # as in a trained one
        peer.get_input_embeddings().weight[vocabularies.MARIAN_TOKENS["<pad>"]] = 0
    folder = convert(original, original / "converted")
    model = load(task, folder, tokenizer=original)
    return Case(name, task, model, peer, folder, treadle.Tokenizer(original).encode(TEXT))


def test_the_output_agrees(case):
    ids = case.prompt + case.ids[::-1]
    if case.task == "Encoder":
        output = case.model.hidden_states(ids)
    else:
        output = case.model.logits(*([case.ids] if case.task == "Translator" else []), ids)
    if case.name in LOSSES:
        output, expected = token_log_probs(output[:-1], ids[1:]), case.expected_log_probs(ids)
    else:
        expected = case.transformers_output(ids)
    assert relative_error(output, expected) <= TOLERANCE


def test_cached_decoding_agrees(case):
    if case.task == "Encoder":
        pytest.skip("it has no decoder")
    # It stays within the 40 positions past which LongRoPE changes.
    count = 5 if case.name in ("phi3-longrope", "phi4-mini") else 12
    (result,) = search(case.model, [TEXT], beam_size=1, max_new_tokens=count)
    new = result.token_ids + [case.tokens.index(case.config["eos_token"])] * (
        result.finish_reason == "stop"
    )
    expected = case.expected_log_probs(case.prompt + new)[-len(new) :]
    assert result.score == pytest.approx(expected.sum(), rel=1e-3, abs=1e-3)


def test_whisper_says_the_same_at_the_same_times(real_model, tmp_path, full_size):
    if not full_size:
        pytest.skip("left to TREADLE_TEST_SIZE=full")
    original = real_model("whisper-tiny")
    folder = convert(original, tmp_path / "converted", quantization="float16")
    ours, expected = (
        load("Transcriber", each, "int8", tokenizer=original).transcribe(
            ROOT / "samples/talk.mp3", beam_size=1, word_timestamps=True
        )
        for each in (folder, original)
    )
    assert (ours.language, ours.text) == (expected.language, expected.text)
    times = [[w.start for s in each.segments for w in s.words] for each in (ours, expected)]
    np.testing.assert_allclose(*times, atol=0.1)
