"""Results are bit-identical whatever shares their batch, and however many threads run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
from support.recordings import siren
from support.subject import load, search

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

SENTENCE = "the old miller counted seven sacks of grain before the rain came down on his roof"
# From one word to 90, so that rows cross the edges of tiles, cache pages and attention blocks.
TEXTS = [
    " ".join((SENTENCE.split() * 7)[start : start + length])
    for start, length in enumerate([1, 90, 2, 13, 3, 34, 5, 21, 8, 55, 4, 6, 7])
]
# Wide enough that products are split between threads, and a row has several quantized blocks.
BART_SIZES = {"d_model": 222, "encoder_ffn_dim": 531, "decoder_ffn_dim": 499}
SIZES = {
    "gpt2": {"n_embd": 213, "n_positions": 512},
    "llama": {"hidden_size": 228, "intermediate_size": 531, "max_position_embeddings": 512},
    "gemma2": {"hidden_size": 228, "max_position_embeddings": 512, "sliding_window": 70},
    "gemma4": {"hidden_size": 228, "max_position_embeddings": 512},
    "qwen3": {"hidden_size": 228, "max_position_embeddings": 512},
    "gptj": {"n_embd": 213, "n_positions": 512},
    "bloom": {"hidden_size": 213},
    "mamba": {"hidden_size": 147, "state_size": 16},
    "flan-t5": {"d_model": 211, "d_kv": 64, "d_ff": 531},
    "marian": BART_SIZES | {"max_position_embeddings": 512},
    "whisper": {"d_model": 78},
    "bert": {"hidden_size": 213, "intermediate_size": 531, "max_position_embeddings": 512},
}
SEARCHES = {
    "greedy": {"beam_size": 1},
    "beam": {"beam_size": 4},
    "sampling": {"beam_size": 1, "temperature": 0.9, "top_p": 0.95, "seed": 7},
}
DECODERS = [
    ("Generator", "gpt2"),
    ("Generator", "llama"),
    ("Generator", "gemma2"),
    ("Generator", "mamba"),
    ("Translator", "flan-t5"),
    ("Translator", "marian"),
]

every_type = pytest.mark.parametrize("compute_type", treadle.info().compute_types)


def assert_invariant(make_model, run, inputs):
    """`run(model, inputs)` gives a comparable value for each input."""
    model = make_model(threads=1)
    alone = [run(model, [item])[0] for item in inputs]
    assert len({repr(value) for value in alone}) > 1, "the model ignores its input"
    assert run(model, inputs) == alone
    assert run(make_model(threads=2), inputs[::-1]) == alone[::-1]
    model = make_model(threads=3)
    with ThreadPoolExecutor(3) as callers:
        thirds = list(callers.map(lambda first: run(model, inputs[first::3]), range(3)))
    assert thirds == [alone[first::3] for first in range(3)]


@pytest.fixture
def maker(tiny_model, compute_type):
    def make_maker(task, name):
        folder = tiny_model(name, config=SIZES[name])
        return lambda threads: load(task, folder, compute_type, threads=threads)

    return make_maker


@every_type
@pytest.mark.parametrize("method", SEARCHES)
@pytest.mark.parametrize(("task", "name"), DECODERS)
def test_tokens_and_scores_are_invariant(maker, task, name, method):
    def run(model, texts):
        results = search(model, texts, max_new_tokens=20, **SEARCHES[method])
        return [(result.token_ids, result.score) for result in results]

    assert_invariant(maker(task, name), run, TEXTS)


@every_type
@pytest.mark.parametrize(("task", "name"), DECODERS)
def test_log_probabilities_are_invariant(maker, task, name):
    def run(model, texts):
        scores = model.score(texts, texts) if task == "Translator" else model.score(texts)
        return [list(score.log_probs) for score in scores]

    assert_invariant(maker(task, name), run, TEXTS)


@every_type
@pytest.mark.parametrize(
    "name", ["gpt2", "llama", "mamba", "gemma2", "gemma4", "qwen3", "gptj", "bloom"]
)
def test_logits_do_not_depend_on_how_many_tokens_follow(maker, name):
    generator = maker("Generator", name)(threads=2)
    token_ids = [index * 37 % 290 for index in range(300)]
    whole = generator.logits(token_ids)
    for count in (1, 2, 7, 17, 64, 65, 257):
        np.testing.assert_array_equal(generator.logits(token_ids[:count]), whole[:count])


@pytest.mark.parametrize("kind", ["dynamic", "longrope"])
def test_a_rotary_scaling_goes_by_each_sequences_own_length(tiny_model, kind):
    scaling = {"type": kind, "factor": 16.0, "short_factor": [1] * 5, "long_factor": [3] * 5}
    config = {"rope_scaling": scaling, "original_max_position_embeddings": 32}
    config["max_position_embeddings"] = 32 if kind == "dynamic" else 512
    folder = tiny_model("llama", config=config)

    # Short and long prompts take turns to be the first with this static prompt.
    def run(model, texts):
        results = search(model, texts, max_new_tokens=12, beam_size=2, static_prompt="the old")
        return [(result.token_ids, result.score) for result in results]

    assert_invariant(lambda threads: load("Generator", folder, threads=threads), run, TEXTS[:6])


@every_type
def test_embeddings_are_invariant(maker):
    assert_invariant(maker("Encoder", "bert"), lambda model, t: model.embed(t).tolist(), TEXTS)


def test_a_list_long_enough_for_threads_to_take_whole_batches_is_invariant(tiny_model):
    folder = tiny_model("bert", config=SIZES["bert"])
    expected = np.tile(load("Encoder", folder, "int8", threads=1).embed(TEXTS), (150, 1))
    encoder, reports = load("Encoder", folder, "int8", threads=3), []
    actual = encoder.embed(TEXTS * 150, progress=lambda done, _: reports.append(done))
    np.testing.assert_array_equal(actual, expected)
    assert reports == sorted(reports)
    assert reports[-1] == len(expected)


@every_type
@pytest.mark.parametrize("method", SEARCHES)
def test_transcripts_are_invariant(maker, method):
    def run(model, clips):
        segments = search(model, clips, max_new_tokens=12, **SEARCHES[method])
        return [(segment.token_ids, segment.average_log_prob) for segment in segments]

    assert_invariant(maker("Transcriber", "whisper"), run, [siren(1), siren(7), siren(3)])


@every_type
def test_a_real_models_translations_are_invariant(real_model, compute_type):
    def run(model, texts):
        results = model.translate(texts, target_language="de", beam_size=2, max_new_tokens=8)
        return [(result.token_ids, result.score) for result in results]

    def make_model(threads):
        return load("Translator", real_model("t5-small"), compute_type, threads=threads)

    assert_invariant(make_model, run, TEXTS[2:6])
