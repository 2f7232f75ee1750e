"""The base of modules, and their containers."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, overload

from treadle import _checks
from treadle._compile import record_again
from treadle._dtypes import DType
from treadle._errors import ArgumentTypeError
from treadle._native import layers
from treadle._native.arrays import Array, device_named
from treadle.array import asarray, isdtype


def Parameter(values: Any, requires_grad: bool = True) -> Array:
    """A new leaf over the memory of `values`, for a module to hold."""
    leaf = asarray(values).detach()
    leaf.requires_grad = requires_grad
    return leaf


def _contents(name: str, value: object) -> Iterator[tuple[str, "Array | Module"]]:
    if isinstance(value, Module) or (
        isinstance(value, Array) and (value.is_leaf or not value.requires_grad)
    ):
        yield name, value
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _contents(f"{name}.{key}", item)


class Module:
    """Holds parameters, buffers and other modules as attributes, and computes `forward`.

    A floating-point Array is a parameter, frozen if it needs no gradient, unless it was given to
    `register_buffer`; other Arrays are buffers. Lists, tuples and dicts are looked into. Attributes
    whose names start with an underscore, and results with a history, are left alone.
    """

    training: bool = True
    _buffer_names: frozenset[str] = frozenset()

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.forward(*arguments, **keywords)

    def register_buffer(self, name: str, value: Array | None) -> None:
        """Sets an attribute that is saved and converted, but not trained."""
        self._buffer_names |= {name}
        setattr(self, name, value)

    def _members(self) -> Iterator[tuple[str, "Array | Module"]]:
        for name, value in vars(self).items():
            if not name.startswith("_") or name in self._buffer_names:
                yield from _contents(name, value)

    def _walk(self, path: str = "", within: tuple[int, ...] = ()) -> Iterator[tuple[str, "Module"]]:
        """Each module under each of its names, but for references back to one that holds it."""
        if id(self) not in within:
            yield path, self
            for name, child in self.named_children():
                yield from child._walk(f"{path}{name}.", (*within, id(self)))

    def _arrays(self) -> Iterator[tuple[str, Array, bool]]:
        """Each array under each of its names, and whether it is a parameter."""
        for path, module in self._walk():
            for name, x in module._members():
                if isinstance(x, Array):
                    is_float = x.requires_grad or isdtype(x.dtype, "real floating")
                    yield path + name, x, is_float and name not in module._buffer_names

    def _distinct(self, parameters: bool) -> list[tuple[str, Array]]:
        found: dict[int, tuple[str, Array]] = {}
        for name, x, is_parameter in self._arrays():
            if is_parameter == parameters:
                found.setdefault(id(x), (name, x))
        return list(found.values())

    def named_children(self) -> list[tuple[str, "Module"]]:
        return [(name, member) for name, member in self._members() if isinstance(member, Module)]

    def named_modules(self) -> list[tuple[str, "Module"]]:
        """This module, named "", and all within it."""
        return [(path.removesuffix("."), module) for path, module in self._walk()]

    def named_parameters(self) -> list[tuple[str, Array]]:
        """A shared parameter appears once. Names are paths, such as "hidden.weight"."""
        return self._distinct(parameters=True)

    def named_buffers(self) -> list[tuple[str, Array]]:
        return self._distinct(parameters=False)

    def parameters(self) -> list[Array]:
        return [x for _, x in self.named_parameters()]

    def state_dict(self) -> dict[str, Array]:
        """Parameters and buffers under each of their names: their own memory, with no history."""
        return {name: x.detach() for name, x, _ in self._arrays()}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Copies values in place, converting and moving them. They may be NumPy's or PyTorch's.

        If shapes differ, or with `strict` if names do, it raises an error and writes nothing.
        """
        if not isinstance(state, Mapping):
            raise _checks.wrong_type("load_state_dict: state", "a mapping", state)
        own = self.state_dict()
        values = [asarray(value) for value in state.values()]
        layers.load_state(list(own), list(own.values()), list(state), values, strict)

    def train(self, mode: bool = True) -> Self:
        """Sets `training` here and in the modules within. A new module is training."""
        mode = _checks.flag("train: mode", mode)
        for _, module in self._walk():
            if module.training != mode:
                module.training = mode
                record_again()
        return self

    def eval(self) -> Self:
        return self.train(False)

    def to(self, dtype: DType) -> Self:
        """Converts floating-point parameters and buffers. Call it before making an optimizer."""
        if isinstance(dtype, str) and dtype.startswith(("cpu", "cuda", "hip")):
            raise ArgumentTypeError(f"to takes a dtype; use to_device({dtype!r}) for a device")
        for _, x, _ in self._arrays():
            before = x.dtype
            layers.convert(x, dtype)
            if x.dtype != before:
                record_again()
        return self

    def to_device(self, device: str) -> Self:
        """Moves parameters and buffers. Call it before making an optimizer."""
        device = device_named(device)
        for _, x, _ in self._arrays():
            if x.device != device:
                layers.move(x, device)
                record_again()
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes every parameter, or thaws it."""
        for x in self.parameters():
            if x.requires_grad != requires_grad:
                x.requires_grad = requires_grad
                record_again()
        return self

    def zero_grad(self) -> None:
        for _, x, _ in self._arrays():
            x.grad = None

    def __repr__(self) -> str:
        lines = []
        for path, module in self._walk():
            arrays = [(name, x) for name, x in module._members() if isinstance(x, Array)]
            shapes = ", ".join(f"{name}={list(x.shape)}" for name, x in arrays)
            label = f"{path.removesuffix('.')}: " if path else ""
            lines.append(f"{'  ' * path.count('.')}{label}{type(module).__name__}({shapes})")
        return "\n".join(lines)


class ModuleList(Module):
    """Modules named "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self._modules: list[Module] = []
        for module in modules:
            self.append(module)

    def _checked(self, module: object) -> Module:
        if not isinstance(module, Module):
            raise _checks.wrong_type(f"{type(self).__name__}: an item", "a Module", module)
        return module

    def append(self, module: Module) -> Self:
        self._modules.append(self._checked(module))
        return self

    def _members(self) -> Iterator[tuple[str, Array | Module]]:
        yield from super()._members()
        yield from ((str(index), module) for index, module in enumerate(self._modules))

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._modules[index]
        part = object.__new__(type(self))
        vars(part).update(vars(self), _modules=self._modules[index])
        return part

    def __setitem__(self, index: int, module: Module) -> None:
        self._modules[index] = self._checked(module)


class Sequential(ModuleList):
    """Applies modules in turn."""

    def __init__(self, *modules: Module) -> None:
        super().__init__(modules)

    def forward(self, x: Any) -> Any:
        for module in self._modules:
            x = module(x)
        return x
