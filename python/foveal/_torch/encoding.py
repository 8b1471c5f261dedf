"""A call's arguments as an operator takes them: lists of tensors and numbers, and a text.

The text says where each belongs, as in "call(q=r0, k=Int8(codes=r1, scales=r2), window=i0)". The
letters stand for tensors that are read and written, integers and floats. `_written` names the
arguments that the graph expects the call to write.
"""

import ast
import dataclasses
import enum
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from .. import _handles, _host
from .._append import RmsNorm, Rotary
from .._blocks import BlockLayout
from .._cache_kinds import Int8, Paged, Quantized, Ring
from .._device import Device
from .._options import Tuning
from .._stateful import Stateful
from .._tensor import Memory, Tensor

_RECORDS = (BlockLayout, Int8, Paged, Quantized, Ring, RmsNorm, Rotary, Tuning)
_MEMBERS = {kind.__name__: [field.name for field in dataclasses.fields(kind)] for kind in _RECORDS}
_TENSORS = (torch.Tensor, Tensor)
_PLAIN = frozenset([type(None), bool, int, float, str, np.ndarray, Device])


def tensors_in(values: Iterable[object], with_constants: bool = True) -> list[Any]:
    """The torch tensors, and the objects of Foveal's that have memory."""
    found: list[Any] = []
    for value in values:
        if type(value) in _PLAIN:
            continue
        if isinstance(value, _TENSORS):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
        elif isinstance(value, _RECORDS):
            found += tensors_in(vars(value).values())
        elif isinstance(value, Stateful) and hasattr(value, "_memory"):
            found += [value, *tensors_in(value._memory.constants if with_constants else ())]
    return found


class Encoder:
    def __init__(self, arguments: Mapping[str, object], written: Sequence[str]) -> None:
        self.reads: list[torch.Tensor] = []
        self.writes: list[torch.Tensor] = []
        self.integers: list[int] = []
        self.floats: list[float] = []
        # Memory that PyTorch does not know, which the call reads or writes by its handle.
        self.uses_handles = False
        self.written_memory: list[Memory] = []
        self.obstacle = ""  # Why the call cannot be encoded.
        parts = [
            name + "=" + self._encode(name, value, name in written)
            for name, value in arguments.items()
        ]
        parts.append("_written=" + repr(list(written)))
        self.text = "call(" + ", ".join(parts) + ")"

    def _encode(self, name: str, value: Any, is_written: bool) -> str:
        if value is None or isinstance(value, bool | str | bytes):
            return repr(value)
        if isinstance(value, torch.Tensor):
            self._check(name, value)
            return _add(self.writes, "w", value) if is_written else _add(self.reads, "r", value)
        if isinstance(value, enum.Enum):
            return self._encode(name, value.value, False)
        if isinstance(value, np.ndarray):
            return self._encode_array(name, value, is_written)
        if isinstance(value, np.generic):
            return self._encode(name, value.item(), False)
        if isinstance(value, int | torch.SymInt):
            return _add(self.integers, "i", value)
        if isinstance(value, float | torch.SymFloat):
            return _add(self.floats, "f", float(value))
        if isinstance(value, list | tuple | range):
            return "[" + ", ".join([self._encode(name, item, False) for item in value]) + "]"
        if isinstance(value, Device):
            return "Device(" + self._add_handle(value._handle) + ")"
        if isinstance(value, Tensor):
            return self._encode_view(name, value, is_written)
        for kind in _RECORDS:
            if isinstance(value, kind):
                members = [
                    member + "=" + self._encode(name, getattr(value, member), is_written)
                    for member in _MEMBERS[kind.__name__]
                ]
                return kind.__name__ + "(" + ", ".join(members) + ")"
        self.obstacle = f"{name} is a {type(value).__name__}, which a graph cannot hold"
        return "None"

    def _check(self, name: str, tensor: torch.Tensor) -> None:
        known = (torch.Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor)
        if type(tensor) not in known and _host.is_opaque(type(tensor)):
            self.obstacle = f"{name} is a {type(tensor).__name__}, but must be a plain tensor"

    def _add_handle(self, handle: _handles.Handle) -> str:
        return _add(self.reads, "r", torch.from_numpy(handle))

    def _encode_array(self, name: str, array: _host.Array, is_written: bool) -> str:
        if torch.compiler.is_dynamo_compiling():  # It has made the array a tensor already.
            return self._encode(name, torch.from_numpy(array), is_written)
        if is_written:
            self.obstacle = f"{name} is a NumPy array, and the graph would write to a copy of it"
        array = _host.as_array(name, array)
        if (
            not (_host.is_addressable(array) and array.flags.writeable)
            or min(array.strides, default=0) < 0
        ):
            array = np.array(array, array.dtype.newbyteorder("="))
        return self._encode(name, _host.to_torch(array), False)

    def _encode_view(self, name: str, tensor: Tensor, is_written: bool) -> str:
        memory = tensor._memory
        self.uses_handles = True
        if is_written:
            self.written_memory.append(memory)
        if memory.history is not None and torch.compiler.is_dynamo_compiling():
            self.reads.append(memory.history)
        layout = [tensor._shape, tensor._strides, tensor._first_element]
        parts = [self._add_handle(memory.handle), repr(memory.dtype_name)]
        return "Tensor(" + ", ".join(parts + [self._encode(name, x, False) for x in layout]) + ")"


def _add(values: list[Any], letter: str, value: object) -> str:
    values.append(value)
    return letter + str(len(values) - 1)


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def decode(
    text: str, lists: Mapping[str, Sequence[Any]], by_handle: Mapping[str, Callable[..., Any]]
) -> Any:
    """The arguments by name. `by_handle` makes a "Device" and a "Tensor"."""
    makers: dict[str, Callable[..., Any]] = {kind.__name__: kind for kind in _RECORDS}
    makers.update(by_handle, call=dict)

    def evaluate(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return lists[name[0]][int(name[1:])]
            case ast.List(items):
                return [evaluate(item) for item in items]
            case ast.Call(ast.Name(maker), args, keywords):
                members = {str(keyword.arg): evaluate(keyword.value) for keyword in keywords}
                return makers[maker](*map(evaluate, args), **members)
        raise ValueError(f"{text!r} is not a call that Foveal has recorded")

    return evaluate(_parse(text))
