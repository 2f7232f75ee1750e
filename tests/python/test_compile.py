"""`compile` and lazy scopes. Each op is also compiled from the table of op cases."""

import gc
import re
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
import treadle.array as xp


def figures(plan):
    """The number of kernels, and the temporaries' bytes with and without reuse."""
    return tuple(map(int, re.findall(r"\d+", plan.splitlines()[0])[1:]))


def leaf(values):
    x = xp.asarray(values, dtype=xp.float32)
    x.requires_grad = True
    return x


def test_a_chain_and_its_reduction_become_one_kernel():
    compiled = treadle.compile(lambda x, y: xp.sum(xp.tanh(x * y + 1) ** 2 - xp.abs(y), axis=1))
    x, y = np.random.default_rng(0).normal(size=(2, 5, 37))
    expected = (np.tanh(x * y[0] + 1) ** 2 - np.abs(y[0])).sum(1)
    np.testing.assert_allclose(compiled(x, y[0]), expected)
    assert figures(compiled.plan(x, y)) == (1, 0, 0)
    assert "sum %" in compiled.plan(x, y)


def test_duplicates_merge_and_dead_code_goes():
    def function(x):
        xp.cos(x) @ x
        return (x @ x) + (x @ x) + xp.sin(x) * xp.sin(x)

    plan = treadle.compile(function).plan(xp.ones((4, 4)))
    assert (plan.count("matmul"), plan.count("sin"), plan.count("cos")) == (1, 1, 0)


def test_equal_results_get_memory_of_their_own():
    first, second = treadle.compile(lambda x: (x + 1, x + 1))(xp.zeros(2))
    first[0] = 9
    assert second.tolist() == [1, 1]


def test_temporaries_share_memory_by_liveness():
    def function(x):
        for _ in range(12):
            x = xp.tanh(x @ x)
        return x

    compiled = treadle.compile(function)
    x = xp.full((16, 16), 0.1)
    assert figures(compiled.plan(x)) == (24, 2 * 1024, 23 * 1024)
    assert compiled(x).tolist() == function(x).tolist()


def test_plans_are_cached_by_structure():
    compiled = treadle.compile(lambda x, factor=1: {"scaled": [x * factor] * len(x), "n": len(x)})
    x = xp.ones((2, 2))
    counts = []
    for arguments in [(x,), (x + 1,), (x.T,), (xp.ones(3),), (x, 2), (x, 2), (x, 2.0), (x,)]:
        result = compiled(*arguments)
        assert result["n"] == len(result["scaled"]) == len(arguments[0])
        counts.append(compiled.recordings)
    assert counts == [1, 1, 2, 3, 4, 4, 5, 5]


def test_only_so_many_plans_are_kept():
    compiled = treadle.compile(lambda x, n=0: x + n)
    for n in [*range(1, 70), 69, 1]:
        assert compiled(xp.zeros(n)).shape == (n,)
        assert float(compiled(xp.zeros(()), n)) == n
    assert compiled.recordings == 2 * 70


def test_captured_arrays_are_read_and_written_at_each_call():
    total, rate = xp.zeros(2), xp.asarray(1.0)

    @treadle.compile
    def add(x):
        fresh = xp.asarray([1.0, 2.0])
        fresh += x
        total[...] = total + rate * fresh
        x *= 2
        return total[1:]

    x = xp.ones(2)
    add.plan(x)
    assert total.tolist() == [0, 0]
    add(x)
    rate[...] = 10
    view = add(x)
    assert (total.tolist(), x.tolist(), add.recordings) == ([32, 43], [4, 4], 1)
    view[0] = 0
    assert total.tolist() == [32, 0]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: xp.asarray(np.asarray(x))])
def test_arguments_that_share_memory_behave_as_they_do_eagerly(wrap):
    def function(x, y):
        x += 1
        return x * y

    compiled = treadle.compile(function)
    assert compiled(xp.ones(2), xp.ones(2)).tolist() == [2, 2]
    x = xp.ones(2)
    assert compiled(x, wrap(x)).tolist() == [4, 4]
    y = wrap(x)
    with treadle.lazy():
        found = function(x, y)
    assert found.tolist() == [9, 9]


def test_gradients_accumulate_and_clear_across_compiled_calls():
    w = leaf([1, 2])
    step = treadle.compile(lambda x: xp.sum(w * w * x).backward())
    for _ in range(2):
        w.grad = None
        for value in (1, 10, 100):
            step(xp.full(2, value, dtype=xp.float32))
        assert w.grad.tolist() == [222, 444]
    assert step.recordings == 2


def test_a_leaf_made_in_a_compiled_function_is_new_at_each_call():
    @treadle.compile
    def slope(x):
        x = x + 1
        x.requires_grad = True
        xp.sum(x * x).backward()
        return x.grad

    assert [float(slope(xp.asarray(value))) for value in (1.0, 2.0, 3.0)] == [4, 6, 8]
    assert slope.recordings == 1


def test_a_write_with_gradients_to_an_outside_array_is_refused_and_leaves_it_whole():
    w, totals = leaf([1, 2]), [xp.ones(())]

    @treadle.compile
    def step():
        loss = xp.sum(w * w)
        loss.backward()
        totals[0] += loss

    with pytest.raises(treadle.GradientError, match="didn't make"):
        step()
    assert float(totals[0]) == 1


def test_a_warning_handler_may_call_another_compiled_function():
    w = leaf([1, 2])
    negate = treadle.compile(xp.negative)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda *details: negate(xp.ones(1))
        assert treadle.compile(lambda x: x * w)(xp.ones(2)).tolist() == [1, 2]
    assert negate.recordings == 1


def test_a_compiled_gradient_matches_its_closed_form():
    second = treadle.compile(
        treadle.grad(lambda x: xp.sum(treadle.grad(lambda v: xp.sum(v**4))(x)))
    )
    assert second(xp.asarray([1.0, 2.0])).tolist() == [12, 48]
    assert figures(second.plan(xp.ones(2)))[0] == 1


def test_a_gradient_flows_through_a_compiled_function_with_a_warning():
    w = leaf([1, 2])
    compiled = treadle.compile(lambda x: xp.sum(w * x * x))
    with pytest.warns(treadle.Warning, match="runs unfused"):
        compiled(xp.asarray([2.0, 3.0])).backward()
    assert w.grad.tolist() == [4, 9]
    assert treadle.grad(compiled)(xp.ones(2)).tolist() == [2, 4]
    with treadle.no_grad():
        assert compiled.plan(xp.ones(2)).startswith("ops recorded")


READERS = [float, bool, np.asarray, lambda x: x.tolist(), lambda x: xp.nonzero(x[None])]


@pytest.mark.parametrize("read", READERS)
def test_reading_a_value_while_recording_is_an_error(read):
    outside = xp.ones(())
    for function in (lambda x: read(x + 1), lambda x: read(outside)):
        with pytest.raises(treadle.RecordingError, match="being compiled"):
            treadle.compile(function)(outside)
    with treadle.lazy():
        read(outside)
        y = outside + 1
        outside += 1
        for unknown in (y, outside):
            with pytest.raises(treadle.RecordingError, match=r"call eval\(\)"):
                read(unknown)
        treadle.eval()
        assert float(y) == float(outside) == 2


def test_an_array_that_escapes_its_recording_is_an_error_to_use():
    escaped = []
    treadle.compile(lambda x: escaped.append(x + 1))(xp.ones(2))
    for use in (xp.exp, xp.sum, np.asarray, treadle.compile(xp.exp), lambda x: x @ x):
        with pytest.raises(treadle.RecordingError, match="return it from its compiled function"):
            use(escaped[0])


def test_a_bad_index_is_found_at_replay_and_leaves_the_plan_usable():
    compiled = treadle.compile(lambda x, at: x[at] * 2)
    x = xp.asarray([1, 2, 3])
    with pytest.raises(IndexError, match="7"):
        compiled(x, xp.asarray([7]))
    assert compiled(x, xp.asarray([2])).tolist() == [6]


def test_threads_share_a_compiled_function():
    compiled = treadle.compile(lambda x: xp.sum((x @ x) + 1))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: float(compiled(xp.full((8, 8), float(n)))), range(100)))
    assert found == [64 * (8 * n * n + 1) for n in range(100)]


def test_an_object_that_holds_its_compiled_method_is_freed():
    class Scaler:
        def __init__(self):
            self.factor = xp.asarray(3.0)
            self.compiled = treadle.compile(self.scale)

        def scale(self, x):
            return x * self.factor

    scaler = Scaler()
    assert float(scaler.compiled(xp.ones(()))) == 3
    reference = weakref.ref(scaler)
    del scaler
    gc.collect()
    assert reference() is None


def test_a_lazy_scope_keeps_the_order_of_writes_and_drops_what_nobody_holds():
    x = xp.asarray([1.0, 2.0])
    with treadle.lazy() as scope:
        before = x * 2
        x[0] = 5
        after = xp.exp(x * 0) + x
        xp.cos(x)
        assert "cos" not in scope.plan()
    assert (before.tolist(), after.tolist()) == ([2, 4], [6, 3])


def test_a_lazy_scope_skips_what_has_not_changed():
    steady, moving = xp.full((3, 3), 2.0), xp.ones((3, 3))
    scope = treadle.lazy()

    def evaluate():
        earlier = scope.statistics
        with scope:
            result = (steady @ steady) @ moving
        return result, scope.statistics.kernels_run - earlier.kernels_run

    result, count = evaluate()
    assert (float(result[0, 0]), count) == (36, 2)
    result[...] = 0
    result, count = evaluate()
    assert (float(result[0, 0]), count) == (36, 0)
    moving += 1
    result, count = evaluate()
    assert (float(result[0, 0]), count) == (72, 1)
    shared = np.asarray(steady)
    evaluate()
    shared[...] = 1
    result, count = evaluate()
    assert (float(result[0, 0]), count, scope.statistics.plans) == (18, 2, 1)


def test_a_lazy_scope_repeats_the_writes_behind_a_changed_kernel():
    steady, moving = xp.ones(3), xp.zeros(3)
    scope = treadle.lazy()
    for step in range(1, 4):
        moving += 1
        with scope:
            x = steady
            for _ in range(5):
                x = xp.flip(x) * 2
                x[0] += 1
            y = x[1:] * moving[1:]
            x[1:] = 0
        assert (x.tolist(), y.tolist()) == ([53, 0, 0], [32 * step, 42 * step])


def test_gradients_work_in_a_lazy_scope():
    w, total = leaf([1, 2]), xp.zeros(())
    with treadle.lazy():
        total += xp.sum(w * w)
        treadle.eval()
        total += xp.sum(xp.exp(w * 0) * w)
        total.backward()
    assert (float(total), w.grad.tolist()) == (8, [3, 5])


def test_misused_scopes_leave_the_thread_eager():
    with treadle.lazy(), pytest.raises(treadle.RecordingError, match="don't nest"), treadle.lazy():
        pass
    with pytest.raises(treadle.RecordingError, match="eval"):
        treadle.compile(treadle.eval)()
    with pytest.raises(IndexError), treadle.lazy():
        lost = xp.ones(2)[xp.asarray([5])]
    with pytest.raises(treadle.RecordingError):
        float(lost[0])
    with pytest.raises(TypeError, match="hashable"):
        treadle.compile(lambda x: x)({1})
    assert float(xp.ones(()) + 1) == 2
