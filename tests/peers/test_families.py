"""Each text family and each switch of its config, on tiny models, beside Transformers."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

import treadle
from support.measures import relative_error
from support.peer_families import FAMILIES, MODELS, write_peer_model
from support.subject import load, search

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

TOLERANCE = 1e-4
NEW_TOKENS = 12
# Some contexts end at 40 tokens: the first text stays within that, the second grows past it, and
# the third starts past it.
TEXTS = [
    "The house is red.",
    "A cat sat on the mat, and then it ran off to the old red barn",
    "The old miller counted seven sacks of grain before the rain came down on his roof",
]


@dataclass
class Case:
    name: str
    task: str
    folder: Path
    peer: Any
    sources: list[list[int]]

    def peer_output(self, ids):
        """The logits or the hidden states, which for a translation follow the first source."""
        if self.task != "Translator":
            return self.peer(torch.tensor([ids]))[0][0].numpy()
        source = torch.tensor([self.sources[0]])
        return self.peer(source, decoder_input_ids=torch.tensor([ids])).logits[0].numpy()

    def output(self, model, ids):
        if self.task == "Encoder":
            return model.hidden_states(ids)
        return model.logits(ids) if self.task == "Generator" else model.logits(self.sources[0], ids)


@pytest.fixture(scope="module", params=MODELS)
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    peer = write_peer_model(folder, request.param)
    sources = [treadle.Tokenizer(folder).encode(text) for text in TEXTS]
    assert [len(ids) for ids in sources] == [14, 34, 59]
    return Case(request.param, MODELS[request.param].task, folder, peer, sources)


def test_the_output_is_transformers_in_both_spellings_of_the_config(case, tmp_path):
    published = shutil.copytree(case.folder, tmp_path / "published")
    (published / "config.json").write_text(json.dumps(MODELS[case.name].config))
    models = [load(case.task, folder) for folder in (case.folder, published)]
    for ids in case.sources:
        expected = case.peer_output(ids)
        for model in models:
            assert relative_error(case.output(model, ids), expected) <= TOLERANCE


def peer_search(case, ids, beams):
    case.peer_output(ids[:2])  # A short input makes a dynamic rotary table forget longer ones.
    inputs = torch.tensor([ids])
    output = case.peer.generate(
        inputs,
        attention_mask=torch.ones_like(inputs),
        num_beams=beams,
        max_new_tokens=NEW_TOKENS,
        use_cache=True,
        return_dict_in_generate=True,
        output_scores=True,
    )
    tokens = output.sequences[0, len(ids) if case.task == "Generator" else 1 :].tolist()
    if beams > 1:
        score = output.sequences_scores[0]
    else:
        score = sum(s[0].log_softmax(-1)[t] for s, t in zip(output.scores, tokens, strict=True))
    return tokens[: tokens.index(2)] if 2 in tokens else tokens, float(score)


@pytest.mark.parametrize("beams", [1, 3])
def test_cached_decoding_finds_transformers_tokens(case, beams, full_size):
    if case.task == "Encoder":
        pytest.skip("it has no decoder")
    if not full_size and beams == 1:
        pytest.skip("left to TREADLE_TEST_SIZE=full")
    chosen = range(len(TEXTS)) if full_size else [1]
    texts = [TEXTS[index] for index in chosen]
    results = search(
        load(case.task, case.folder), texts, beam_size=beams, max_new_tokens=NEW_TOKENS
    )
    for index, result in zip(chosen, results, strict=True):
        tokens, score = peer_search(case, case.sources[index], beams)
        assert result.token_ids == tokens
        assert result.score == pytest.approx(score, rel=1e-3, abs=1e-3)


def test_a_converted_model_gives_what_its_original_gives_in_int8(case, tmp_path, full_size):
    if not full_size:
        pytest.skip("left to TREADLE_TEST_SIZE=full")
    treadle.convert(case.folder, tmp_path / "int8", compute_type="int8")
    original, converted = (load(case.task, f, "int8") for f in (case.folder, tmp_path / "int8"))
    ids = case.sources[1]
    np.testing.assert_array_equal(case.output(converted, ids), case.output(original, ids))
    assert relative_error(case.output(original, ids), case.peer_output(ids)) < 0.2


@pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if f.task == "Generator"])
def test_an_adapter_on_every_matrix_acts_as_in_peft(name, tmp_path, full_size):
    if not full_size and name not in ("codegen", "phi3"):
        pytest.skip("left to TREADLE_TEST_SIZE=full")
    import peft

    model = write_peer_model(tmp_path / "model", name)
    ids = treadle.Tokenizer(tmp_path / "model").encode(TEXTS[1])
    plain = model(torch.tensor([ids])).logits[0].numpy()
    torch.manual_seed(0)
    settings = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(model, settings).requires_grad_(False)
    adapted.save_pretrained(tmp_path / "adapter")
    expected = adapted(torch.tensor([ids])).logits[0].numpy()
    assert relative_error(plain, expected) > 0.1

    merged = load("Generator", tmp_path / "model", adapter=str(tmp_path / "adapter"))
    assert relative_error(merged.logits(ids), expected) <= TOLERANCE
    resumed = treadle.LoraModel(tmp_path / "model", adapter=tmp_path / "adapter").eval()
    assert relative_error(resumed.logits(ids), expected) <= TOLERANCE
    fresh = treadle.LoraModel(tmp_path / "model", targets="all-linear")
    assert fresh.state_dict().keys() == resumed.state_dict().keys()


def test_layers_that_share_their_keys_are_not_trained(tmp_path):
    write_peer_model(tmp_path, "gemma4-small")
    with pytest.raises(treadle.UnsupportedError, match="can't be trained"):
        treadle.LoraModel(tmp_path).loss([5, 6, 7])


@pytest.mark.parametrize("name", ["llama-dynamic", "phi3-longrope"])
def test_a_prompt_that_is_read_in_chunks_is_rotated_by_its_whole_length(name, tmp_path):
    """The first chunk is within the original context, and the whole is past it."""
    sizes = {"max_position_embeddings": 600}
    if name == "phi3-longrope":
        sizes = {"original_max_position_embeddings": 600, "max_position_embeddings": 2400}
    peer = write_peer_model(tmp_path, MODELS[name].configured(**sizes))
    ids = [3 + index * 37 % 290 for index in range(700)]
    expected = peer(torch.tensor([ids])).logits[0].numpy()
    assert relative_error(load("Generator", tmp_path).logits(ids), expected) <= TOLERANCE
