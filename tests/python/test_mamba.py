"""What is particular to a recurrent model. test_recorded_answers.py has Transformers' answers."""

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.measures import relative_error
from support.subject import load
from treadle.nn import functional


@pytest.mark.parametrize("compute_type", treadle.info().compute_types)
def test_the_state_carries_a_prompt_across_chunks_that_differ(tiny_model, compute_type):
    generator = load("Generator", tiny_model("mamba"), compute_type)
    long = "the old miller counted seven sacks of grain " * 70
    alone = generator.score(long)
    assert len(alone.token_ids) > 1100, "it fits in two chunks"
    # A shorter text before it moves the edges of its chunks.
    assert generator.score(["seven sacks of grain", long])[1] == alone


def test_generating_token_by_token_gives_the_scores_of_the_whole_text(tiny_model):
    folder = tiny_model("mamba", generation={"eos_token_id": []})
    generator, prompt = load("Generator", folder), "the old miller"
    result = generator.generate(prompt, beam_size=3, max_new_tokens=30, length_penalty=0)
    ids = treadle.Tokenizer(folder).encode(prompt) + result.token_ids
    weights = [0] * (len(ids) - 30) + [1] * 30
    assert result.score == pytest.approx(
        -30 * treadle.LoraModel(folder).loss(ids, weights).item(), 1e-4
    )


def test_with_no_limit_it_stops_after_2048_tokens_and_says_so(tiny_model):
    generator = treadle.Generator(tiny_model("mamba", generation={"eos_token_id": []}))
    with pytest.warns(treadle.Warning, match="cut short after 2048 tokens.*max_new_tokens"):
        assert generator.generate("the old").finish_reason == "length"
    assert len(generator.generate("the old", max_new_tokens=2100).token_ids) == 2100


def test_the_public_ops_go_on_from_their_states_to_the_bit():
    draw = np.random.default_rng(0).standard_normal
    x, delta, b, c, a, weight = (
        xp.asarray(draw(shape, np.float32))
        for shape in [(2, 9, 21), (2, 9, 21), (2, 9, 4), (2, 9, 4), (21, 4), (21, 4)]
    )

    def run(part, states):
        y, window = functional.causal_conv1d(x[:, part], weight, state=states[0])
        selected = (delta[:, part], -abs(a), b[:, part], c[:, part])
        y, h = functional.selective_scan(y, *selected, delta_softplus=True, state=states[1])
        return np.asarray(y), (window, h)

    whole, _ = run(slice(None), (None, None))
    start, states = run(slice(2), (None, None))
    assert np.array_equal(np.hstack([start, run(slice(2, None), states)[0]]), whole)
    assert relative_error(run(slice(2, None), (states[0], None))[0], whole[:, 2:]) > 0.01


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"delta": xp.ones((5, 2))}, r"delta must have shape \[5, 3\]"),
        ({"a": xp.ones(3)}, "a must be a matrix"),
        ({"c": xp.ones((5, 3))}, r"c must have shape \[5, 4\]"),
        ({"state": xp.ones((2, 3, 4))}, r"the state must have shape \[1, 3, 4\]"),
        ({"lengths": [2, 2]}, "add up to 4, but there are 5 rows"),
        ({"lengths": [-1, 6]}, "a length is -1"),
        ({"x": xp.ones(5)}, r"x must be \[rows, channels\]"),
    ],
)
def test_wrong_arguments_of_the_scan_are_named(change, message):
    shapes = {"x": (5, 3), "delta": (5, 3), "a": (3, 4), "b": (5, 4), "c": (5, 4)}
    arguments = {name: xp.ones(shape) for name, shape in shapes.items()}
    with pytest.raises(treadle.ArgumentError, match=f"selective_scan: .*{message}"):
        functional.selective_scan(**arguments | change)
