"""Tensors that stay on a device."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from . import _device, _handles, _host, _native, _scalars
from ._capturing import refuse_in_capture
from ._dispatch import eager_only

_DTYPE_NAMES = {dtype: dtype.name for dtype in [*_host.DTYPES, _host.BYTES]}


def _dense(array: object) -> _host.Array:
    return np.asarray(
        _host.addressable("array", _host.as_array("array", array), _host.BYTES), order="C"
    )


class Memory:
    """What a tensor shares with its views."""

    def __init__(self, device: _device.Device, dtype: np.dtype[Any], elements: int) -> None:
        self.device, self.dtype, self.elements = device, dtype, elements
        self.dtype_name = _DTYPE_NAMES[dtype]
        size_bytes = _scalars.integer("the size in bytes", elements * dtype.itemsize)
        self.buffer = device._native.create_buffer(size_bytes)
        self.history: Any = None  # Leads autograd to the torch tensors that went into it.
        self.handle = _handles.refer_weakly(self)


class Tensor:
    """A copy of an array on a device. Slicing and `swapaxes` give views of the same memory."""

    @eager_only(writes=["self"], reads_self=False)
    def __init__(self, array: object, device: _device.Device | str | None = None) -> None:
        source = _dense(array)
        self._allocate(source.shape, source.dtype, device)
        self._memory.buffer.write(source.ctypes.data, source.nbytes, 0)

    @classmethod
    @eager_only()
    def empty(
        cls, shape: Sequence[int], dtype: npt.DTypeLike, device: _device.Device | str | None = None
    ) -> "Tensor":
        """A tensor with undefined contents, to be given as `out`."""
        sizes = tuple(_scalars.integer("a size in shape", size, 0) for size in shape)
        return cls._new(sizes, np.dtype(dtype), device)

    @classmethod
    def _new(
        cls, shape: tuple[int, ...], dtype: np.dtype[Any], device: _device.Device | str | None
    ) -> "Tensor":
        """For a call's result, whose shape needs no check and which PyTorch is already shown."""
        tensor = cls.__new__(cls)
        tensor._allocate(shape, dtype, device)
        return tensor

    def _allocate(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], device: _device.Device | str | None
    ) -> None:
        _host.check_form("the tensor", dtype, len(shape), _host.BYTES)
        elements, *strides = reversed([*accumulate(reversed(shape), mul, initial=1)])
        self._memory = Memory(_device.resolve(device), dtype, elements)
        self._shape, self._strides = shape, tuple(strides)
        self._first_element = 0

    @staticmethod
    def _of(memory: Memory, shape: Sequence[int], strides: Sequence[int], first: int) -> "Tensor":
        view = object.__new__(Tensor)
        view._memory, view._first_element = memory, first
        view._shape, view._strides = tuple(shape), tuple(strides)
        return view

    @property
    def device(self) -> _device.Device:
        return self._memory.device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._memory.dtype

    def __repr__(self) -> str:
        return f"<foveal.Tensor {self.dtype} {list(self.shape)} on {self.device.info.name}>"

    def __copy__(self) -> "Tensor":
        """As in NumPy, a copy has memory of its own."""
        twin = Tensor(self.numpy(), self.device)
        twin._memory.history = self._memory.history
        return twin

    def __deepcopy__(self, _memo: dict[int, object]) -> "Tensor":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a foveal.Tensor cannot be pickled; pickle its numpy()")

    def __iter__(self) -> NoReturn:
        raise TypeError("a foveal.Tensor is not iterable; iterate over its numpy()")

    def __getitem__(self, key: slice | tuple[slice, ...]) -> "Tensor":
        slices = key if isinstance(key, tuple) else (key,)
        if len(slices) > len(self.shape) or not all(isinstance(part, slice) for part in slices):
            raise ValueError(
                f"a tensor of {len(self.shape)} axes takes up to as many slices, not {key!r}"
            )
        shape, strides, first = list(self.shape), list(self._strides), self._first_element
        for axis, part in enumerate(slices):
            kept = range(shape[axis])[part]
            first += kept.start * strides[axis] if kept else 0
            shape[axis] = len(kept)
            strides[axis] *= kept.step if len(kept) > 1 else 1
        return Tensor._of(self._memory, shape, strides, first)

    def swapaxes(self, first: int, second: int) -> "Tensor":
        rank = len(self.shape)
        first, second = (
            _scalars.integer("axis", axis, -rank, rank - 1) for axis in (first, second)
        )
        order = list(range(rank))
        order[first], order[second] = order[second], order[first]
        shape, strides = ([axes[axis] for axis in order] for axes in (self.shape, self._strides))
        return Tensor._of(self._memory, shape, strides, self._first_element)

    def _split_last_axis(self, parts: int) -> "Tensor":
        size, stride = self.shape[-1] // parts, self._strides[-1]
        shape = (*self.shape[:-1], parts, size)
        strides = (*self._strides[:-1], size * stride, stride)
        return Tensor._of(self._memory, shape, strides, self._first_element)

    @eager_only(writes=["self"], reads_self=False)
    def write(self, array: object) -> None:
        """Replaces the contents with an array of the same shape and dtype."""
        source = _dense(array)
        if (source.shape, source.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"array is {source.dtype} {list(source.shape)}, "
                f"but the tensor is {self.dtype} {list(self.shape)}"
            )
        size = self.dtype.itemsize
        axes = zip(self.shape, self._strides, strict=True)
        if any(
            n > 1 and step != math.prod(self.shape[i + 1 :]) for i, (n, step) in enumerate(axes)
        ):
            raise ValueError("only a tensor without gaps or swapped axes can be written")
        _device.refuse_after_fork()
        refuse_in_capture("writing a tensor from the host")
        self._memory.buffer.write(source.ctypes.data, source.nbytes, self._first_element * size)
        if source.size == self._memory.elements:
            self._memory.history = None

    @eager_only()
    def numpy(self) -> _host.Array:
        """A copy in host memory."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        _device.refuse_after_fork()
        refuse_in_capture("reading a tensor")
        size = self.dtype.itemsize
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self._strides, strict=True)]
        below = sum(-reach for reach in reaches if reach < 0)
        span = np.empty(sum(map(abs, reaches)) + 1, self.dtype)
        self._memory.buffer.read(
            span.ctypes.data, span.nbytes, (self._first_element - below) * size
        )
        strides = [stride * size for stride in self._strides]
        return np.asarray(
            np.ndarray(self.shape, self.dtype, span, below * size, strides), order="C"
        )

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> _host.Array:
        if copy is False:
            raise ValueError("a foveal.Tensor is on a device, and can only be copied to the host")
        return np.asarray(self.numpy(), dtype)

    def _view(self, dtype: _native.DType | None = None) -> _native.View:
        memory = self._memory
        start = self._first_element * memory.dtype.itemsize
        return _native.View(
            memory.buffer, start, dtype or _host.DTYPES[memory.dtype], self._shape, self._strides
        )
