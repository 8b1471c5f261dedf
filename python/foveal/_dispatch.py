"""Decorators that show the public functions to PyTorch, once a program has imported it.

`_torch` does the rest, from a function's signature and body. So an option needs no code there.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from ._import_hook import after_import

Function = TypeVar("Function", bound=Callable[..., Any])
# Of the arguments by name, and of whether a tracer hides the contents of their tensors.
Condition = Callable[[Mapping[str, Any], bool], bool]


class Entry:
    """A public function or method."""

    def __init__(
        self,
        function: Callable[..., Any],
        writes: Sequence[str],
        when: Condition | None = None,
        *,
        is_pure: bool = False,
        reads_self: bool = True,
    ) -> None:
        signature = inspect.signature(function)
        prefix = "onnx." if function.__module__.endswith(".onnx") else ""
        self.function, self.name = function, prefix + function.__qualname__
        self.operator_name = self.name.replace(".", "_")
        self.positional = tuple(
            name
            for name, parameter in signature.parameters.items()
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        )
        self.has_result = signature.return_annotation is not None
        self.writes, self.when = tuple(writes), when
        # A call with no more positional arguments than this gives none of those by position.
        self._unwritten = min(
            (place for place, name in enumerate(self.positional) if name in writes),
            default=len(self.positional),
        )
        self.is_pure, self.reads_self = is_pure, reads_self

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {**dict(zip(self.positional, args, strict=False)), **kwargs}

    def may_write(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        return len(args) > self._unwritten or not kwargs.keys().isdisjoint(self.writes)

    def written(self, arguments: Mapping[str, Any], is_traced: bool = False) -> tuple[str, ...]:
        return self.writes if self.when is None or self.when(arguments, is_traced) else ()


OPERATORS: list[Entry] = []
_bridge: Any = None  # The package `_torch`, once it is loaded.


def _torch_version() -> Any:
    """It compares as a version does. The module may be None, or half imported."""
    return getattr(sys.modules["torch"], "__version__", "")


def bridge() -> Any:
    global _bridge
    # Importing an older release, for some other use, must not fail.
    if _bridge is None and "torch" in sys.modules and _torch_version() >= "2.4":
        from . import _torch

        _bridge = _torch
    return _bridge


def connect_to_torch() -> None:
    """A saved graph needs its operators before any function is called."""
    after_import("torch", bridge)


def wrapping(function: Function, wrapper: Any) -> Function:
    # torch.compile keeps its graphs by code object, and only a few for each.
    wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)
    return cast(Function, functools.wraps(function)(wrapper))


def operator(
    *, writes: Sequence[str] = (), when: Condition | None = None
) -> Callable[[Function], Function]:
    """Makes a function without state an operator of torch.library.

    It changes the arguments in `writes`, always or only `when` they are such. Its body has to reach
    tensors and the native module through `calling`, and return at most three tensors.
    """

    def decorate(function: Function) -> Function:
        entry = Entry(function, writes, when)
        OPERATORS.append(entry)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if (torch_side := bridge()) is None:
                return function(*args, **kwargs)
            return torch_side.call_operator(entry, args, kwargs)

        return wrapping(function, wrapper)

    return decorate


def eager_only(
    *, writes: Sequence[str] = (), is_pure: bool = False, reads_self: bool = True
) -> Callable[[Function], Function]:
    """For what no graph can record: tracers are refused, and torch.compile breaks its graph.

    A function that `is_pure` may run under a tracer, if it is given no tensor.
    """

    def decorate(function: Function) -> Function:
        entry = Entry(function, writes, is_pure=is_pure, reads_self=reads_self)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if (torch_side := bridge()) is None:
                return function(*args, **kwargs)
            return torch_side.call_eagerly(entry, args, kwargs)

        return wrapping(function, wrapper)

    return decorate
