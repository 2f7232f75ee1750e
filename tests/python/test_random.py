import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
import treadle.array as xp
from treadle import random

COUNT = 100_000
FLOATS = [xp.float16, xp.bfloat16, xp.float32, xp.float64]


@pytest.fixture(autouse=True)
def seeded():
    random.seed(1)


def values(array):
    return np.asarray(xp.astype(array, xp.float64))


def philox_words(seed, draw, blocks):
    """Philox 4x32-10 from its paper, on Python's integers."""
    for block in range(blocks):
        a, b, c, d = block, 0, draw % 2**32, draw >> 32
        for turn in range(10):
            first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
            keys = seed + turn * 0x9E3779B9, (seed >> 32) + turn * 0xBB67AE85
            mixed = second >> 32 ^ b ^ keys[0], second, first >> 32 ^ d ^ keys[1], first
            a, b, c, d = (word % 2**32 for word in mixed)
        yield from (a, b, c, d)


def assert_distributed(samples, cumulative, rounding=0.0):
    """Kolmogorov and Smirnov's test, at one false alarm in a thousand."""
    probabilities = cumulative(np.sort(samples, axis=None))
    distance = np.abs(probabilities - (np.arange(samples.size) + 0.5) / samples.size).max()
    assert distance < 1.95 / math.sqrt(samples.size) + rounding


def assert_frequencies(samples, probabilities):
    """Each count is within four and a half standard deviations."""
    expected = samples.size * np.asarray(probabilities)
    counts = np.bincount(samples.ravel(), minlength=len(expected))
    assert np.all(np.abs(counts - expected) <= 4.5 * np.sqrt(expected))


def test_fractions_are_philox_words_under_the_seed_and_the_number_of_the_call():
    seed = 2**63 + 12345
    state = random.State(seed)
    for draw in range(2):
        expected = [(word >> 8) / 2**24 for word in philox_words(seed, draw, 150)]
        assert values(random.uniform(599, state=state)).tolist() == expected[:599]
    assert np.asarray(state.get_state()).tolist() == [seed, 2]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_numbers_fill_a_half_open_interval(dtype):
    drawn = random.uniform((COUNT,), -1, 3, dtype=dtype)
    assert drawn.dtype == dtype
    assert values(drawn).min() >= -1
    assert values(drawn).max() < 3
    assert_distributed(values(drawn), lambda x: (x + 1) / 4, xp.finfo(dtype).eps)
    high = 1 + 2 * xp.finfo(dtype).eps
    assert values(random.uniform(1000, 1, high, dtype=dtype)).max() < high


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_normal_numbers_are_normal_and_independent(dtype):
    drawn = random.normal((COUNT + 1,), 1, 2, dtype=dtype)
    assert (drawn.shape, drawn.dtype) == ((COUNT + 1,), dtype)
    scores = (values(drawn) - 1) / 2
    erf = np.vectorize(math.erf)
    assert_distributed(scores, lambda x: (1 + erf(x / math.sqrt(2))) / 2, xp.finfo(dtype).eps)
    for lag in (1, COUNT // 2 + 1):  # the latter pairs the two coordinates of each point
        for power in (1, 2):
            assert abs(np.corrcoef(scores[lag:] ** power, scores[:-lag] ** power)[0, 1]) < 0.02


def test_integers_are_uniform_over_small_and_huge_ranges():
    small = random.randint((COUNT,), -128, 128, dtype=xp.int8)
    assert small.dtype == xp.int8
    assert_frequencies(np.asarray(small).astype(int) + 128, [1 / 256] * 256)
    # A 64-bit fraction would give every third number of this range twice as often.
    huge = np.asarray(random.randint((COUNT,), -(2**63), 2**62))
    assert_frequencies(huge % 3, [1 / 3] * 3)
    assert_distributed(huge / 2**62, lambda x: (x + 2) / 3)


@pytest.mark.parametrize("p", [0, 0.01, 0.5, 0.9, 1])
def test_bernoulli_is_true_with_its_probability(p):
    for chance in (p, xp.full((1,), p, dtype=xp.float32)):
        drawn = random.bernoulli((COUNT,), chance)
        assert drawn.dtype == xp.bool
        assert_frequencies(np.asarray(drawn).astype(int), [1 - p, p])


def test_every_permutation_is_as_likely():
    orders = np.array([np.asarray(random.permutation(3)) for _ in range(3000)])
    kinds, which = np.unique(orders, axis=0, return_inverse=True)
    assert (np.sort(kinds) == [0, 1, 2]).all()
    assert_frequencies(which, [1 / 6] * 6)


def test_an_array_is_shuffled_along_one_axis():
    x = np.arange(200).reshape(2, 100)
    order = np.asarray(random.permutation(100, state=random.State(3)))
    shuffled = random.permutation(xp.asarray(x), axis=1, state=random.State(3))
    np.testing.assert_array_equal(shuffled, x[:, order])


def test_categories_follow_the_softmax():
    logits = xp.asarray([[math.log(0.1)], [-math.inf], [math.log(0.6)], [math.log(0.3)]]) + 5
    drawn = random.categorical(xp.broadcast_to(logits, (4, COUNT)), axis=0)
    assert_frequencies(np.asarray(drawn), [0.1, 0, 0.6, 0.3])


@pytest.mark.parametrize(
    ("function", "options", "variance"),
    [
        (random.kaiming_uniform, {}, 2 / 450),
        (random.kaiming_normal, {"fan": "out", "gain": 1}, 1 / 1800),
        (random.xavier_uniform, {"gain": 3}, 18 / 2250),
        (random.xavier_normal, {}, 2 / 2250),
    ],
)
def test_initial_weights_have_the_promised_variance(function, options, variance):
    weights = values(function((200, 50, 3, 3), **options))
    assert np.mean(weights**2) == pytest.approx(variance, rel=0.02)


def test_empty_and_zero_dimensional_shapes_are_drawn():
    for function in (random.uniform, random.normal, random.bernoulli):
        assert function(()).shape == ()
        assert function((2, 0)).shape == (2, 0)
    assert random.permutation(0).shape == (0,)


def test_a_restored_state_repeats_its_draws_and_other_states_leave_it_alone():
    saved = random.get_state()
    first, second = values(random.normal(5)), values(random.normal(5))
    assert (first != second).all()
    random.set_state(saved)
    random.normal(5, state=random.State(1))
    np.testing.assert_array_equal(values(random.normal(5)), first)


def test_threads_never_get_the_same_draw():
    with ThreadPoolExecutor(4) as pool:
        firsts = pool.map(lambda _: random.uniform(2**16, dtype=xp.float64)[0].item(), range(40))
        assert len(set(firsts)) == 40


def test_compiled_and_lazy_code_draws_what_eager_code_does():
    def noisy(x):
        kept = random.bernoulli(x.shape, 0.7)
        random.uniform(3)  # unused, but it counts
        return xp.where(kept, x + random.normal(x.shape), random.normal(x.shape))

    def lazily(x):
        with treadle.lazy():
            return noisy(x)

    def three_calls(function):
        random.seed(4)
        return np.array([values(function(xp.ones(9))) for _ in range(3)])

    eager = three_calls(noisy)
    compiled = treadle.compile(noisy)
    for function in (compiled, compiled, lazily):
        np.testing.assert_array_equal(three_calls(function), eager)


def test_the_default_state_may_first_be_used_while_compiling():
    script = (
        "import treadle; draw = treadle.compile(lambda: treadle.random.randint((), 0, 2**60));"
        "print(draw().item(), draw().item())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    random.seed(0)
    assert printed.split() == [str(random.randint((), 0, 2**60).item()) for _ in range(2)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random.seed(-1), "seed is an integer.*-1"),
        (lambda: random.State(0.5), "seed is an integer.*0.5"),
        (lambda: random.set_state(xp.zeros(2)), r"uint64 \[2\], not float32 \[2\]"),
        (lambda: random.uniform(3, 2, 1), "uniform: .* from 2 up to 1"),
        (lambda: random.uniform(3, 0, math.inf), "uniform: .* up to inf"),
        (lambda: random.uniform(3, dtype=xp.int32), "uniform: .* not int32"),
        (lambda: random.uniform((2, -1)), r"\[2, -1\]"),
        (lambda: random.normal(3, std=-1), "normal: .* -1"),
        (lambda: random.randint(3, 5, 5), "randint: .* from 5 up to 5"),
        (lambda: random.randint(3, 0, 257, dtype=xp.uint8), "randint: .*uint8 from 0 up to 257"),
        (lambda: random.randint(3, -1, 2, dtype=xp.uint64), "randint: .*uint64 from -1"),
        (lambda: random.bernoulli(3, 1.5), "bernoulli: .* 1.5"),
        (lambda: random.bernoulli(3, xp.ones((2, 3))), r"bernoulli: .*\[2, 3\]"),
        (lambda: random.permutation(-2), "permutation: .* -2"),
        (lambda: random.categorical(xp.ones((2, 0))), r"categorical: .*\[2, 0\]"),
        (lambda: random.kaiming_normal((3,)), r"kaiming_normal: .*\[3\]"),
        (lambda: random.kaiming_normal((3, 3), fan="up"), '"up"'),
    ],
)
def test_a_bad_argument_is_named_and_draws_nothing(call, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        call()
    assert np.asarray(random.get_state()).tolist() == [1, 0]
