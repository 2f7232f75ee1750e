"""Recording ops, to run them as a fused plan."""

import functools
import types
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, ParamSpec, Self, TypeVar

from treadle._autograd import require_callable
from treadle._errors import ArgumentTypeError
from treadle._native import transforms
from treadle._trees import Structure, flatten, rebuild
from treadle.array import Array, asarray, broadcast_to

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_generation = 0
_ZERO = asarray(0)


def record_again() -> None:
    """For a change that plans can't see, such as a module's switch from training to evaluation."""
    global _generation
    _generation += 1


class _Variant:
    """The plans for one nesting of arguments, with one set of constants."""

    def __init__(self, given: Structure) -> None:
        self.plans = transforms.Plans()
        self.given = given
        # How the results are nested may differ between plans. So each has one more result, an
        # empty array whose last size is an index into this list.
        self.returned: list[Structure] = []

    def flat(self, function: Callable[..., Any], stand_ins: list[Array]) -> list[Array]:
        arguments, keywords = rebuild(self.given, iter(stand_ins))
        results: list[Array] = []
        structure = flatten(function(*arguments, **keywords), results)
        if structure not in self.returned:
            self.returned.append(structure)
        return [*results, broadcast_to(_ZERO, (0, self.returned.index(structure)))]


class Compiled(Generic[Parameters, Result]):
    """What `compile` returns."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        require_callable("compile", function)
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._variants: dict[Hashable, _Variant] = {}
        self._generation = _generation
        self._forgotten = 0

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        variant, arrays = self._variant_for(arguments, keywords)
        results = variant.plans.call(functools.partial(variant.flat, self._function), arrays)
        result: Result = rebuild(variant.returned[results[-1].shape[1]], iter(results))
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def plan(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> str:
        """The plan for such arguments, as text. It runs nothing."""
        variant, arrays = self._variant_for(arguments, keywords)
        return variant.plans.text(functools.partial(variant.flat, self._function), arrays)

    @property
    def recordings(self) -> int:
        """How often the function has been recorded."""
        return self._forgotten + sum(v.plans.recordings() for v in list(self._variants.values()))

    def _variant_for(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[_Variant, list[Array]]:
        if self._generation != _generation:
            self._forgotten, self._variants, self._generation = self.recordings, {}, _generation
        arrays = [argument for argument in arguments if type(argument) is Array]
        key: Hashable = len(arrays)
        if keywords or len(arrays) < len(arguments):
            arrays = []
            key = flatten((arguments, keywords), arrays)
        try:
            variant = self._variants.get(key)
        except TypeError as error:
            raise ArgumentTypeError(
                f"compile: an argument that isn't an array or a container must be hashable: {error}"
            ) from None
        if variant is None:
            for oldest in list(self._variants)[: 1 - transforms.max_plans]:
                if forgotten := self._variants.pop(oldest, None):
                    self._forgotten += forgotten.plans.recordings()
            variant = self._variants[key] = _Variant(flatten((arguments, keywords), []))
        return variant, arrays


def compile(function: Callable[Parameters, Result]) -> Compiled[Parameters, Result]:
    """Records `function` once for each kind of arguments, and from then on replays a fused plan.

    Arrays may be nested in lists, tuples, dicts and dataclasses. Any other argument is a constant,
    and a new value is recorded anew. Arrays that the function reaches by itself, and their `.grad`,
    are read and written at each call. All else that it does happens only while it is recorded.
    """
    return Compiled(function)


class LazyStatistics(NamedTuple):
    plans: int
    kernels_run: int
    kernels_skipped: int


class lazy:
    """Inside `with lazy():` ops are recorded, and run at `eval()` or at the end of the block.

    One object may be entered many times. It reuses its plans, and skips each kernel whose inputs
    haven't changed since it last ran.
    """

    def __init__(self) -> None:
        self._scope = transforms.Lazy()

    def __enter__(self) -> Self:
        self._scope.begin()
        return self

    def __exit__(self, *exception: object) -> None:
        self._scope.end()

    def plan(self) -> str:
        """What `eval()` would do now, as text."""
        return self._scope.plan()

    @property
    def statistics(self) -> LazyStatistics:
        return LazyStatistics(*self._scope.statistics())
