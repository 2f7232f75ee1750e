"""The package's public names. Run as a module, it prints them.

It needs a process of its own, in which PyTorch, Ray and Arrow are stand-ins. Annotations are left
out, and so is all that Python itself adds to a class, which differs between its versions.
"""

import ast
import dataclasses
import enum
import importlib
import inspect
import operator
import pkgutil
import re
import sys
import textwrap
import threading
import typing
from collections.abc import Iterator
from inspect import Parameter
from types import ModuleType
from typing import Any
from unittest import mock

# Only the library calls these constructors, which take its private objects.
_MADE_BY_THE_LIBRARY = re.compile(r"treadle\.(Stream|optim\.Optimizer)|.*(Async.*|StorageView)")
_INCIDENTAL_BASES = (object, BaseException, threading.local, typing.Generic)
_SPECIAL_WITH_PARAMETERS = {"__call__", "__array__", "__array_namespace__", "__dlpack__"}
_OPERATORS = [name for name, value in vars(operator).items() if "__" in name and callable(value)]
_SPECIAL = {
    *_OPERATORS,
    *(f"__r{name[2:]}" for name in _OPERATORS),
    *("__bool__", "__complex__", "__float__", "__int__", "__len__", "__iter__", "__next__"),
    *("__enter__", "__exit__", "__copy__", "__deepcopy__", "__dlpack_device__"),
    *("__array_interface__", "__cuda_array_interface__"),
}


def _stand_in_for_other_packages() -> None:
    torch = mock.MagicMock()
    torch.nn.Module = type("Module", (), {"__module__": "torch.nn"})
    torch.autograd.Function = type("Function", (), {})
    sys.modules["torch"] = torch
    for name in ("ray", "ray.data", "pyarrow"):
        sys.modules[name] = mock.MagicMock()


def _modules(name: str) -> Iterator[ModuleType]:
    module = importlib.import_module(name)
    yield module
    for found in pkgutil.iter_modules(vars(module).get("__path__", [])):
        if not found.name.startswith(("_", "libtreadle")):  # which pkgutil takes for extensions
            yield from _modules(f"{name}.{found.name}")


def _is_hidden(kind: type) -> bool:
    """Whether it is one of Treadle's classes that no public module exports."""
    if kind.__module__.partition(".")[0] != "treadle":
        return False
    return kind.__name__ not in vars(sys.modules[kind.__module__]).get("__all__", ())


def _signature(function: Any) -> inspect.Signature:
    if type(function).__name__ != "nb_method":
        return inspect.signature(function)
    # nanobind writes it in the documentation.
    names = ["self", *re.findall(r"(\w+): ", function.__doc__.splitlines()[0])]
    return inspect.Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names])


def _call_facts(name: str, function: Any, skipped: int = 0) -> Iterator[str]:
    """The positional parameters are one fact, and each keyword is another."""
    signature = _signature(function)
    positional = []
    for given in list(signature.parameters.values())[skipped:]:
        bare = given.replace(annotation=Parameter.empty)
        if given.kind == Parameter.KEYWORD_ONLY:
            yield f"{name}(*, {bare})"
        elif given.kind != Parameter.VAR_KEYWORD:
            positional.append(bare)
        elif typing.get_origin(given.annotation) is typing.Unpack:
            (keys,) = typing.get_args(given.annotation)
            yield from (f"{name}(*, {key}=...)" for key in sorted(keys.__annotations__))
        else:
            yield f"{name}(**)"
    yield f"{name}{inspect.Signature(positional)}"
    result = signature.return_annotation
    if isinstance(result, str):
        result = function.__globals__.get(result)
    yield from _result_facts(f"{name}()", result)


def _result_facts(name: str, kind: object) -> Iterator[str]:
    """A class with no public name still has members that users read."""
    if isinstance(kind, type) and _is_hidden(kind):
        yield from _member_facts(name, kind)


def _fields(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) else []


def _attributes_set_by(constructor: object) -> set[str]:
    if not inspect.isfunction(constructor) or not constructor.__code__.co_filename.endswith(".py"):
        return set()
    return {
        node.attr
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(constructor))))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


def _member_facts(name: str, kind: type) -> Iterator[str]:
    """Those of the class and its hidden bases. A public base lists its own."""
    owners = [kind, *filter(_is_hidden, kind.__mro__[1:])]
    members = {key: value for owner in reversed(owners) for key, value in vars(owner).items()}
    attributes = set(_fields(kind))
    attributes.update(*(_attributes_set_by(vars(owner).get("__init__")) for owner in owners))
    if issubclass(kind, tuple):
        yield f"{name} unpacks as {', '.join(_fields(kind))}"
    for key in sorted({*members, *attributes}):
        member = members.get(key)
        if key.startswith("_") and key not in _SPECIAL_WITH_PARAMETERS:
            yield from [f"{name}.{key}"] if key in _SPECIAL else []
        elif key in attributes or not inspect.isroutine(getattr(kind, key)):
            is_settable = isinstance(member, property) and member.fset is not None
            yield f"{name}.{key}"
            yield from [f"{name}.{key} can be set"] if is_settable else []
            if isinstance(member, property):
                result = inspect.get_annotations(typing.cast(Any, member.fget)).get("return")
                yield from _result_facts(f"{name}.{key}", result)
        else:
            takes_self = not isinstance(member, staticmethod | classmethod)
            yield from _call_facts(f"{name}.{key}", getattr(kind, key), skipped=takes_self)


def _class_facts(name: str, kind: Any) -> Iterator[str]:
    if typing.is_typeddict(kind):
        yield from (f"{name}[{key!r}]" for key in kind.__annotations__)
        return
    yield f"{name} is a class"
    for base in kind.__mro__[1:]:
        if base not in _INCIDENTAL_BASES and not _is_hidden(base):
            yield f"{name} derives from {base.__module__}.{base.__name__}".replace("builtins.", "")
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{key} = {member.value}" for key, member in kind.__members__.items())
        yield from (f"{name}.{key}" for key, at in vars(kind).items() if type(at) is property)
        return
    is_own = inspect.isfunction(kind.__init__) or kind.__init__.__doc__.startswith("__init__(")
    if is_own and not _MADE_BY_THE_LIBRARY.fullmatch(name):
        yield from _call_facts(name, kind.__init__, skipped=1)
    yield from _member_facts(name, kind)


def _module_facts(module: ModuleType) -> Iterator[str]:
    yield f"{module.__name__} is a module"
    shown = [key for key in dir(module) if not key.startswith("_") or key == "__version__"]
    for key in {*vars(module).get("__all__", ()), *shown}:
        name, member = f"{module.__name__}.{key}", getattr(module, key)
        if inspect.ismodule(member):
            yield f"{name} is a module"
        elif inspect.isclass(member):
            yield from _class_facts(name, member)
        elif inspect.isroutine(member):
            yield from _call_facts(name, member)
        else:
            yield name if key.endswith("version__") else f"{name} = {member!r}"


if __name__ == "__main__":
    _stand_in_for_other_packages()
    print(*sorted({fact for each in _modules("treadle") for fact in _module_facts(each)}), sep="\n")
