"""The tape and the transforms. Each op's own gradient is checked from the table of op cases."""

import dataclasses
import gc
import math
import threading

import numpy as np
import pytest

import treadle
import treadle.array as xp
import treadle.optim


def leaf(values, dtype=xp.float64):
    x = xp.asarray(values, dtype=dtype)
    x.requires_grad = True
    return x


def test_nested_grad_gives_every_order():
    function = lambda x: xp.exp(3 * x)  # noqa: E731
    for order in range(1, 6):
        function = treadle.grad(function)
        found = function(xp.asarray(0.2, dtype=xp.float64))
        assert float(found) == pytest.approx(3**order * math.exp(0.6))
        assert not found.requires_grad


def test_an_inner_grad_keeps_its_variable_apart_from_the_outer_one():
    def outer(x):
        return x * treadle.grad(lambda y: x + y)(x)

    assert float(treadle.grad(outer)(1.0)) == 1
    assert float(treadle.grad(lambda x: treadle.grad(lambda y: x * x * y)(2.0))(3.0)) == 6


def test_gradients_are_nested_as_their_arguments_are():
    @dataclasses.dataclass(frozen=True)
    class Pair:
        left: object
        right: object

    def function(scale, tree, *, power):
        return scale * xp.sum(tree["pair"].left ** power), {"seen": tree["list"][0], "tag": "x"}

    tree = {"pair": Pair(xp.asarray([1.0, 2.0]), None), "list": [xp.ones(3)]}
    transformed = treadle.value_and_grad(function, (0, -1), has_aux=True)
    (value, extra), (by_scale, by_tree) = transformed(2.0, tree, power=3)
    assert (float(value), float(by_scale), extra["tag"]) == (18, 9, "x")
    assert by_tree["pair"].left.tolist() == [6, 24] and by_tree["pair"].right is None
    assert by_tree["list"][0].tolist() == [0, 0, 0]
    assert not extra["seen"].requires_grad


def test_backward_accumulates_into_leaves_that_own_their_gradients():
    x, y = leaf([1, 2]), leaf([3, 4])
    xp.sum(x + y).backward()
    x.grad[0] = 5
    assert y.grad.tolist() == [1, 1]
    (x * y).backward(xp.asarray([1.0, 10.0]))
    assert x.grad.tolist() == [8, 41]
    x.grad = None
    treadle.backward([xp.sum(x), xp.sum(x * x)])
    assert x.grad.tolist() == [3, 5]


def test_gradients_reach_intermediates_and_leave_grad_alone():
    x = leaf([1, 2])
    middle = x * x
    by_middle, by_x = treadle.gradients(xp.sum(middle**2), [middle, x], create_graph=True)
    assert (by_middle.tolist(), by_x.tolist(), x.grad) == ([2, 8], [4, 32], None)
    assert treadle.gradients(xp.sum(by_x), x).tolist() == [12, 48]


def test_a_loss_scale_saves_small_float16_gradients():
    def gradient(loss_scale):
        x = leaf([1], xp.float32)
        half = xp.astype(x, xp.float16)
        xp.sum(xp.astype(half * 1e-4 * 1e-4, xp.float32)).backward(loss_scale=loss_scale)
        return float(x.grad[0])

    assert gradient(1) == 0
    assert gradient(2**15) == pytest.approx(1e-8, rel=1e-2)


def test_a_second_pass_needs_retain_graph():
    x = leaf(2)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert float(x.grad) == 8
    with pytest.raises(treadle.GradientError, match=r"multiply.*retain_graph"):
        y.backward()


def test_scopes_nest_and_belong_to_their_thread():
    x = leaf(1)
    elsewhere = []
    with treadle.no_grad():
        with treadle.enable_grad():
            assert (x + 1).requires_grad
        assert not (x + 1).requires_grad and not treadle.is_grad_enabled()
        assert float(treadle.grad(lambda v: v * x * 4)(1.0)) == 4
        thread = threading.Thread(target=lambda: elsewhere.append((x + 1).requires_grad))
        thread.start()
        thread.join()
    assert elsewhere == [True]
    with pytest.raises(ZeroDivisionError):
        treadle.no_grad()(lambda: 1 / 0)()
    assert treadle.is_grad_enabled()


def test_a_decorated_generator_runs_in_its_scope_and_its_caller_outside():
    @treadle.no_grad()
    def modes():
        try:
            sent = yield treadle.is_grad_enabled()
            yield sent, treadle.is_grad_enabled()
        except KeyError:
            yield "caught", treadle.is_grad_enabled()

    generator = modes()
    assert next(generator) is False and treadle.is_grad_enabled()
    assert generator.send(7) == (7, False)
    assert generator.throw(KeyError()) == ("caught", False)
    assert list(generator) == [] and treadle.is_grad_enabled()


def test_a_leaf_that_is_frozen_and_thawed_is_still_optimized():
    w = leaf([1])
    optimizer = treadle.optim.SGD([w], lr=0.25)
    xp.sum(w).backward()
    w.requires_grad = False
    assert not (w * 2).requires_grad
    w.requires_grad = True
    xp.sum(w * 2).backward()
    optimizer.step()
    assert w.tolist() == [0.5]


def test_equal_elements_get_finite_gradients():
    assert treadle.grad(xp.std)(xp.ones(3)).tolist() == [0, 0, 0]
    ties = treadle.grad(lambda x: xp.max(x) * 2**15)(xp.ones(2**17, dtype=xp.float16))
    assert xp.all(ties == 0.25)


def test_stop_gradient_makes_a_constant():
    assert float(treadle.grad(lambda x: x * treadle.stop_gradient(x))(3.0)) == 3


def test_a_custom_gradient_is_used_and_differentiated_in_turn():
    def rule(arguments, result, gradient):
        x, _ = arguments
        return gradient * (1 - xp.exp(-result)) + 0 * x, None

    softplus = treadle.custom_gradient(lambda x, floor: xp.logaddexp(x, floor), rule)
    treadle.check_gradients(softplus, xp.asarray([-1.0, 2.0]), 0.0, order=3)
    straight = treadle.custom_gradient(xp.round, lambda arguments, result, gradient: gradient)
    assert float(treadle.grad(lambda x: 5 * straight(x))(0.3)) == 5


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda x, y, g: xp.ones(3), r"shape \[3\] for an input of shape \[2\]"),
        (lambda x, y, g: (g, g), "nested"),
        (lambda x, y, g: "text", "str"),
    ],
)
def test_a_misshapen_custom_gradient_is_refused(rule, message):
    with pytest.raises(treadle.GradientError, match=message):
        xp.sum(treadle.custom_gradient(xp.sin, rule)(leaf([1, 2]))).backward()


def test_a_rule_may_not_write_to_a_gradient_that_other_ops_share():
    def rule(arguments, result, gradient):
        gradient *= -1
        return gradient

    x = leaf([1, 2])
    y = xp.sum((xp.exp(x) + treadle.custom_gradient(xp.positive, rule)(x)) * 3)
    with pytest.raises(treadle.GradientError, match="wrote in place"):
        y.backward()


def test_the_checks_find_wrong_rules_of_each_order():
    x = xp.asarray([0.5, 1.5])
    wrong = treadle.custom_gradient(xp.sin, lambda x, y, g: g * xp.cos(x[0]) * 1.001)
    with pytest.raises(treadle.GradientError, match=r"order 1.*element 0 of argument 0"):
        treadle.check_gradients(wrong, x)
    flat = treadle.custom_gradient(xp.sin, lambda x, y, g: g * treadle.stop_gradient(xp.cos(x[0])))
    treadle.check_gradients(flat, x)
    with pytest.raises(treadle.GradientError, match="order 2"):
        treadle.check_gradients(flat, x, order=2)


def test_writes_that_spoil_nothing_have_gradients():
    def function(x):
        table = xp.zeros((3, 2), dtype=x.dtype)
        table[0] = x * x
        table[1:, 0] = xp.sin(x)
        table *= x
        table += 1
        return table

    treadle.check_gradients(function, xp.asarray([0.5, -1.5]), order=2)


def write_to_leaf(x):
    x += 1


def write_to_saved_result(x):
    y = xp.exp(x)
    y += 1


def write_through_view(x):
    base = xp.zeros((2, 2), dtype=x.dtype)
    base[0][:] = x


def write_to_saved_constant(x):
    factor = xp.ones(2, dtype=x.dtype)
    y = xp.sum(x * factor)
    factor[0] = 7
    y.backward()


def write_through_stopped_view(x):
    y = xp.sum(x * x)
    treadle.stop_gradient(x)[0] = 7
    y.backward()


def write_in_a_compiled_function(x):
    @treadle.compile
    @treadle.no_grad()
    def update():
        x[0] += 1

    update()
    y = xp.sum(x * x)
    update()
    y.backward()


@pytest.mark.parametrize(
    "write",
    [
        write_to_leaf,
        write_to_saved_result,
        write_through_view,
        write_to_saved_constant,
        write_through_stopped_view,
        write_in_a_compiled_function,
    ],
)
def test_a_write_that_would_spoil_a_gradient_is_an_error(write):
    with pytest.raises(treadle.GradientError, match=r"float64 \[2\]"):
        write(leaf([1, 2]))


def test_the_tape_keeps_only_what_rules_read():
    x = leaf(np.ones(1 << 16))
    before = treadle.memory_usage().in_use
    y = x
    for _ in range(20):
        y = (y + 1) * 2
    assert treadle.memory_usage().in_use - before < 2 * 8 << 16


def on_a_small_stack(work):
    found = []
    previous = threading.stack_size(256 << 10)
    try:
        thread = threading.Thread(target=lambda: found.append(work()))
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    return found[0]


def test_a_chain_of_a_million_ops_overflows_no_stack():
    def work():
        x = leaf(1)
        y = x
        for _ in range(1_000_000):
            y = y + x
        y.backward()
        del y
        gc.collect()
        return float(x.grad)

    assert on_a_small_stack(work) == 1_000_001


def test_a_chain_of_leaves_through_their_gradients_overflows_no_stack():
    def work():
        last = None
        for _ in range(20_000):
            x = leaf(1)
            x.grad, last = last, x
        return last.grad.grad.is_leaf

    assert on_a_small_stack(work)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: treadle.grad(xp.sin)(xp.ones(2)), ValueError, r"one number.*float32 \[2\]"),
        (lambda: treadle.grad(xp.sum)(xp.asarray([1])), TypeError, r"grad.*int64 \[1\]"),
        (lambda: treadle.grad(xp.sum)(1), TypeError, "type int"),
        (lambda: treadle.grad(xp.sum, 1)(xp.ones(2)), ValueError, "argnums is 1"),
        (lambda: treadle.grad(lambda x: 1.0)(1.0), TypeError, "not float"),
        (lambda: treadle.grad(None), TypeError, "NoneType"),
        (lambda: xp.ones(()).backward(), treadle.GradientError, "depends on nothing"),
        (lambda: (leaf([1, 2]) * 2).backward(), ValueError, r"one element.*\[2\]"),
        (lambda: treadle.gradients(leaf(1), xp.ones(2)), treadle.GradientError, "input 0"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call()
    assert isinstance(caught.value, treadle.Error)
