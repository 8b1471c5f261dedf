"""Runs a function's own body for the shapes of its results, with no device and no values."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from .. import _host, _native
from .._call import Call
from .._stand_ins import StandIn

_TORCH_DTYPES = {dtype: getattr(torch, dtype.name) for dtype in [*_host.DTYPES, _host.BYTES]}
_NUMPY_DTYPES = {theirs: ours for ours, theirs in _TORCH_DTYPES.items()}

BY_HANDLE: dict[str, Callable[..., Any]] = {
    "Device": lambda _handle: None,
    "Tensor": lambda _handle, dtype, shape, *_layout: StandIn(tuple(shape), np.dtype(dtype)),
}


def stand_in(value: Any) -> StandIn:
    if isinstance(value, StandIn):
        return value
    if isinstance(value, torch.Tensor):
        # Others are converted when the graph runs, or refused then.
        return StandIn(tuple(value.shape), _NUMPY_DTYPES.get(value.dtype, np.dtype(np.float32)))
    if isinstance(value, list):
        inner = stand_in(value[0]).shape if value else ()
        return StandIn((len(value), *inner), np.dtype(np.float32))
    return StandIn((), np.dtype(np.float32))


def empty_like(result: Any) -> torch.Tensor:
    form = stand_in(result)
    return torch.empty(form.shape, dtype=_TORCH_DTYPES[form.dtype], device="cpu")


class _Inert(SimpleNamespace):
    """Takes the place of a native object. It keeps what it is given, and its methods do nothing."""

    def __getattr__(self, _name: str) -> Any:
        return lambda *_arguments: None


class ShapeCall(Call):
    def __init__(self) -> None:
        self.target: Any = _Inert()

    def new(self, struct: type[Any]) -> Any:
        return _Inert()

    def numbers(self, name: str, value: object) -> Any:
        form = stand_in(value)
        while isinstance(value, list) and len(value) == 1:
            value = value[0]
        return replace(form, number=value) if isinstance(value, int | torch.SymInt) else form

    def read(self, name: str, value: object, convert: object = None, also: object = None) -> Any:
        return stand_in(value)

    def view(self, tensor: object, dtype: object = None) -> _native.View:
        return _native.View()

    def table(self, name: str, value: object) -> _native.View:
        return _native.View()

    def check_writable(self, name: str, value: object) -> None:
        pass

    def new_output(
        self,
        like: object,
        shape: tuple[int, ...],
        dtype: npt.DTypeLike,
        fill: float | None = None,
        stored_as: object = None,
    ) -> tuple[Any, _native.View]:
        return StandIn(shape, np.dtype(dtype)), _native.View()
