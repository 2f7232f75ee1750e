"""Gradients of any order."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from treadle._errors import ArgumentError, ArgumentTypeError, GradientError
from treadle._native import transforms
from treadle._trees import Branch, Constant, Structure, flatten, leaves_of, parts_of, rebuild
from treadle.array import Array, asarray

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def require_callable(name: str, function: object) -> None:
    if not callable(function):
        raise ArgumentTypeError(f"{name}: needs a function, not {type(function).__name__}")


class _GradMode(threading.local):
    """A context manager and a decorator. Its state is each thread's own."""

    _enabled: bool

    def __init__(self) -> None:
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(transforms.is_grad_enabled())
        transforms.set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        transforms.set_grad_enabled(self._before.pop())

    def __call__(self, function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def scoped(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            with self:
                return function(*arguments, **keywords)

        @functools.wraps(function)
        def stepped(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Any:
            return (yield from self._steps(function(*arguments, **keywords)))

        return stepped if inspect.isgeneratorfunction(function) else scoped

    def _steps(self, generator: Any) -> Generator[Any, Any, Any]:
        """The generator runs in the scope, and the code between its items doesn't."""
        resume, value = generator.send, None
        while True:
            try:
                with self:
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = generator.send, (yield item)
            except BaseException as error:
                resume, value = generator.throw, error


class no_grad(_GradMode):
    """Inside `with no_grad():`, or a function under `@no_grad()`, results need no gradient."""

    _enabled = False


class enable_grad(_GradMode):
    """Undoes an enclosing `no_grad`."""

    _enabled = True


def _listed(arrays: Any) -> list[Any]:
    if arrays is None:
        return []
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]


def backward(
    outputs: Array | Sequence[Array],
    output_gradients: Array | Sequence[Array | None] | None = None,
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
    loss_scale: float = 1.0,
) -> None:
    """`Array.backward` for several outputs at once."""
    seeds = _listed(output_gradients)
    transforms.gradients(_listed(outputs), None, seeds, create_graph, retain_graph, loss_scale)


def gradients(
    outputs: Array | Sequence[Array],
    inputs: Any,
    output_gradients: Array | Sequence[Array | None] | None = None,
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
    loss_scale: float = 1.0,
) -> Any:
    """The gradients of `inputs`, nested as they are. No `.grad` changes."""
    arrays: list[Array] = []
    structure = _flatten_variables("gradients", inputs, arrays)
    seeds = _listed(output_gradients)
    found = transforms.gradients(
        _listed(outputs), arrays, seeds, create_graph, retain_graph, loss_scale
    )
    return rebuild(structure, iter(found))


def _flatten_variables(name: str, tree: Any, arrays: list[Array]) -> Structure:
    """Floats become arrays, and None stays. Nothing else has a gradient."""
    own: list[Array] = []
    structure = flatten(tree, own)
    given = iter(own)

    def convert(part: Structure) -> Structure:
        if isinstance(part, Branch):
            return part._replace(children=tuple([convert(child) for child in part.children]))
        if part is None:
            arrays.append(next(given))
        elif isinstance(part.value, float | np.floating):
            arrays.append(asarray(part.value))
        elif part.value is None:
            return part
        else:
            kind = type(part.value).__name__
            raise ArgumentTypeError(f"{name}: cannot differentiate by a value of type {kind}")
        return None

    return convert(structure)


def _positions(argnums: Any, count: int) -> list[int]:
    chosen = _listed(argnums)
    if not chosen or not all(type(index) is int and -count <= index < count for index in chosen):
        raise ArgumentError(f"grad: argnums is {argnums!r}, with {count} positional arguments")
    positions = [index % count for index in chosen]
    if len(set(positions)) < len(positions):
        raise ArgumentError(f"grad: argnums {argnums!r} names an argument twice")
    return positions


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns the value of `function`, and its gradient as `grad` gives it."""
    require_callable("grad", function)

    @functools.wraps(function, updated=())
    def differentiated(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        positions = _positions(argnums, len(arguments))
        arrays: list[Array] = []
        variables = _flatten_variables("grad", tuple(arguments[at] for at in positions), arrays)
        returned: Structure = None

        def flat(stand_ins: list[Array]) -> list[Array]:
            nonlocal returned
            replaced = dict(zip(positions, rebuild(variables, iter(stand_ins)), strict=True))
            result = function(*(replaced.get(*pair) for pair in enumerate(arguments)), **keywords)
            is_pair = isinstance(result, tuple | list) and len(result) == 2
            if is_pair != has_aux or type(result[0] if is_pair else result) is not Array:
                wanted = "an array and one more value" if has_aux else "an array"
                raise ArgumentTypeError(
                    f"grad: with has_aux={has_aux} the function must return {wanted}, "
                    f"not {type(result).__name__}"
                )
            values: list[Array] = []
            returned = flatten(result, values)
            return values

        values, found = transforms.value_and_grad(flat, arrays)
        by_position = rebuild(variables, iter(found))
        single = isinstance(argnums, int)
        return rebuild(returned, iter(values)), by_position[0] if single else by_position

    return differentiated


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the gradient of `function`, whose result has one element.

    `argnums` picks the positional argument to differentiate by, or several for a tuple of
    gradients. An argument may nest arrays in lists, tuples, dicts and dataclasses, and its gradient
    is nested alike. With `has_aux`, `function` returns `(value, anything)`, and the new function
    `(gradient, anything)`.
    """
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function, updated=())
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        value, found = both(*arguments, **keywords)
        return (found, value[1]) if has_aux else found

    return gradient


def _match(name: str, structure: Structure, given: Any) -> Iterator[Array | None]:
    """The gradient for each array of `structure`, from a tree in which None stands for zeros."""
    if given is None or isinstance(structure, Constant):
        yield from (None for leaf in leaves_of(structure) if leaf is None)
        return
    if structure is None:
        if type(given) is not Array:
            raise GradientError(f"{name}: its rule gave {type(given).__name__} for an array")
        yield given
        return
    keys, children = parts_of(given) or (None, [given])
    items = list(children)
    if len(items) != len(structure.children) or set(keys or ()) != set(structure.keys or ()):
        raise GradientError(f"{name}: its rule's gradients aren't nested as its arguments are")
    if keys and structure.keys:
        items = [items[keys.index(key)] for key in structure.keys]
    for child, item in zip(structure.children, items, strict=True):
        yield from _match(name, child, item)


def custom_gradient(
    function: Callable[Parameters, Result], gradient: Callable[[Any, Any, Any], Any]
) -> Callable[Parameters, Result]:
    """`function`, run with gradients off, and with `gradient` as its rule.

    `gradient(arguments, result, result_gradient)` gets the tuple of positional arguments, and
    returns a tuple with the gradient of each, or None. Arrays that come as keywords, or that
    `function` finds by itself, get no gradient.
    """
    require_callable("custom_gradient", function)
    require_callable("custom_gradient", gradient)
    name = getattr(function, "__name__", "custom_gradient")

    @functools.wraps(function, updated=())
    def with_rule(*arguments: Any, **keywords: Any) -> Any:
        arrays: list[Array] = []
        given = flatten(arguments, arrays)
        returned: Structure = None

        def forward(inputs: list[Array]) -> list[Array]:
            nonlocal returned
            outputs: list[Array] = []
            returned = flatten(function(*rebuild(given, iter(inputs)), **keywords), outputs)
            return outputs

        def rule(inputs: list[Array], outputs: list[Array], seeds: list[Any]) -> list[Array | None]:
            result, result_gradient = (rebuild(returned, iter(part)) for part in (outputs, seeds))
            found = gradient(rebuild(given, iter(inputs)), result, result_gradient)
            return list(_match(name, given, found))

        outputs = transforms.custom_gradient(forward, rule, name, arrays)
        return rebuild(returned, iter(outputs))

    return with_rule


def check_gradients(
    function: Callable[..., Any],
    *arguments: Any,
    order: int = 1,
    step: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-4,
) -> None:
    """Raises GradientError unless the derivatives up to `order` match central differences.

    Floating-point arrays among the arguments become float64. `function` is called twice for each
    of their elements, so keep them small.
    """
    require_callable("check_gradients", function)
    arrays: list[Array] = []
    given = flatten(arguments, arrays)

    def flat(inputs: list[Array]) -> list[Array]:
        outputs: list[Array] = []
        flatten(function(*rebuild(given, iter(inputs))), outputs)
        return outputs

    transforms.check_gradients(flat, arrays, order, step, atol, rtol)
