"""Optimizers with PyTorch's formulas and defaults, schedules, and clipping.

    optimizer = treadle.optim.AdamW(model.parameters(), 1e-3, schedule=warmup_cosine(100, 5000))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

All state is in arrays, so a function that does this can be compiled. See docs/training.md.
"""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, TypeAlias, TypedDict, Unpack

from treadle import _checks, _configs
from treadle._configs import Config
from treadle._errors import ArgumentError, ArgumentTypeError
from treadle._native import training as _native
from treadle._native.arrays import Array
from treadle._native.training import (
    cosine_decay,
    exponential_decay,
    step_decay,
    warmup,
    warmup_cosine,
    warmup_linear,
)
from treadle._public import publish

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "StepOptions",
    "clip_grad_norm",
    "clip_grad_norm_each",
    "clip_grad_value",
    "cosine_decay",
    "exponential_decay",
    "from_config",
    "step_decay",
    "warmup",
    "warmup_cosine",
    "warmup_linear",
]

# Leaves, or groups of them: {"params": leaves, "lr": 0.1}, with any of the optimizer's own options.
Parameters: TypeAlias = Iterable[Array] | Iterable[Mapping[str, Any]]


class StepOptions(TypedDict, total=False):
    """The keywords that every optimizer takes.

    Attributes:
        schedule: Computes the factor on the learning rates from the number of updates so far, a
            float64 Array of no axes. It is recorded, so it can't read that number's value.
        accumulation_steps: Only every so many steps update, by the mean of their gradients.
        clip_value: Bounds each element of the gradients.
        clip_norm_each: Then bounds each gradient's norm.
        clip_norm: Then bounds their joint norm.
        master_weights: Keeps a float32 copy of each 16-bit parameter. True by default.
    """

    schedule: Callable[[Array], Array] | None
    accumulation_steps: int
    clip_value: float | None
    clip_norm_each: float | None
    clip_norm: float | None
    master_weights: bool


def _listed(name: str, values: object) -> list[Any]:
    if isinstance(values, Array):
        return [values]
    # A set's order differs between runs, and a checkpoint knows parameters by their positions.
    if isinstance(values, Mapping | set | frozenset) or not isinstance(values, Iterable):
        raise _checks.wrong_type(name, "a list of arrays, such as model.parameters()", values)
    return list(values)


def _groups(params: Parameters) -> list[dict[str, Any]]:
    given = _listed("params", params)
    if not given or not all(isinstance(group, Mapping) for group in given):
        return [{"params": given}]
    if not all("params" in group for group in given):
        raise ArgumentError('each parameter group needs the key "params"')
    return [{**group, "params": _listed("a group's params", group["params"])} for group in given]


class Optimizer:
    """Updates leaves in place. It leaves out arrays that require no gradient when it is made.

    Only the classes below and `from_config` make one.
    """

    def __init__(
        self,
        make_group: Callable[..., _native.ParameterGroup],
        params: Parameters,
        around: StepOptions,
        **defaults: object,
    ) -> None:
        groups = []
        arrays: list[Array] = []
        for group in _groups(params):
            self._check_options(group, {"params", *defaults}, "a group")
            groups.append(make_group(**defaults | group))
            arrays += group["params"]
        self._start(groups, arrays, around)

    def _start(
        self, groups: list[_native.ParameterGroup], arrays: list[Array], around: StepOptions
    ) -> None:
        schedule = around.get("schedule")
        if schedule is not None and not callable(schedule):
            raise _checks.wrong_type("schedule", "a function", schedule)
        self._check_options(around, StepOptions.__optional_keys__, "the optimizer")
        self._arrays = arrays
        self._native = _native.optimizer(groups, **around)

    def _check_options(self, given: Iterable[str], known: Container[str], owner: str) -> None:
        for name in given:
            if name not in known:
                raise ArgumentTypeError(f"{type(self).__name__}: {owner} has no option {name!r}")

    def step(self) -> None:
        """Updates each parameter that has a gradient."""
        self._native.step(self._arrays)

    def zero_grad(self) -> None:
        """Removes the gradients."""
        self._native.zero_grad()

    def state_dict(self) -> dict[str, Array]:
        """The optimizer's own arrays, not copies: writing to them restores it."""
        return self._native.state_dict()

    def inference_parameters(self) -> list[Array]:
        """What to evaluate with: the parameters' values, or their averages if it keeps them."""
        return self._native.inference_parameters()

    def set_lr(self, lr: float, group: int | None = None) -> None:
        """Sets the rate before the schedule's factor, of one group or all."""
        self._native.set_lr(lr, group)

    def current_lr(self, group: int = 0) -> float:
        """The rate of the next update, with the schedule's factor."""
        return self._native.current_lr(group)

    def update_count(self) -> int:
        """The updates so far. Steps that only accumulated don't count."""
        return self._native.update_count()


class SGD(Optimizer):
    """Gradient descent, with momentum if asked."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        *,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        **around: Unpack[StepOptions],
    ) -> None:
        own = {"momentum": momentum, "dampening": dampening, "nesterov": nesterov}
        super().__init__(_native.SGD, params, around, lr=lr, weight_decay=weight_decay, **own)


class Adam(Optimizer):
    """Adam, with any weight decay added to the gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        **around: Unpack[StepOptions],
    ) -> None:
        own = {"betas": betas, "eps": eps, "amsgrad": amsgrad}
        super().__init__(_native.Adam, params, around, lr=lr, weight_decay=weight_decay, **own)


class AdamW(Optimizer):
    """Adam that decays the weights themselves."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        **around: Unpack[StepOptions],
    ) -> None:
        own = {"betas": betas, "eps": eps, "amsgrad": amsgrad}
        super().__init__(_native.AdamW, params, around, lr=lr, weight_decay=weight_decay, **own)


class RMSprop(Optimizer):
    """Divides each gradient by the root of its square's moving average."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        *,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        **around: Unpack[StepOptions],
    ) -> None:
        own = {"alpha": alpha, "eps": eps, "momentum": momentum, "centered": centered}
        super().__init__(_native.RMSprop, params, around, lr=lr, weight_decay=weight_decay, **own)


def from_config(
    params: Iterable[Array], config: Config, **around: Unpack[StepOptions]
) -> Optimizer:
    """Any of tiny-cuda-nn's optimizers, such as {"otype": "Shampoo"}; see docs/field-configs.md.

    Each parameter is a group of its own, and one of two axes or more counts as a matrix.
    """
    arrays = _listed("params", params)
    groups = _native.groups_from_config(arrays, _configs.text_of("config", config))
    optimizer = Optimizer.__new__(Optimizer)
    optimizer._start(groups, arrays, around)
    return optimizer


def clip_grad_norm(parameters: Iterable[Array], max_norm: float) -> Array:
    """Scales all gradients alike to a joint norm of at most `max_norm`. Returns the norm before."""
    return _native.clip_grad_norm(_listed("parameters", parameters), max_norm)


def clip_grad_norm_each(parameters: Iterable[Array], max_norm: float) -> None:
    """Scales each gradient to a norm of at most `max_norm`."""
    _native.clip_grad_norm_each(_listed("parameters", parameters), max_norm)


def clip_grad_value(parameters: Iterable[Array], max_value: float) -> None:
    """Keeps each element of the gradients within ±`max_value`."""
    _native.clip_grad_value(_listed("parameters", parameters), max_value)


__dir__ = publish(__name__)
