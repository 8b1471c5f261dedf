"""Tensors that stay on a device."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _device, _host, _native, _scalars


class Tensor:
    """A copy of an array on a device. Slicing and `swapaxes` give views of the same memory."""

    def __init__(self, array: object, device: _device.Device | str | None = None) -> None:
        source = np.asarray(_host.addressable("array", _host.as_array("array", array)), order="C")
        self._allocate(source.shape, source.dtype, device)
        self._buffer.write(source.ctypes.data, source.nbytes, 0)

    @classmethod
    def empty(
        cls, shape: Sequence[int], dtype: npt.DTypeLike, device: _device.Device | str | None = None
    ) -> "Tensor":
        """A tensor with undefined contents, to be given as `out`."""
        tensor = cls.__new__(cls)
        sizes = tuple(_scalars.integer("a size in shape", size, 0) for size in shape)
        tensor._allocate(sizes, np.dtype(dtype), device)
        return tensor

    def _allocate(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], device: _device.Device | str | None
    ) -> None:
        _host.check_form("the tensor", dtype, len(shape))
        self._device = _device.resolve(device)
        self._shape = shape
        self._dtype = dtype
        self._strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        self._first_element = 0
        size_bytes = _scalars.integer("the size in bytes", math.prod(shape) * dtype.itemsize)
        self._buffer = self._device._native.create_buffer(size_bytes)

    @property
    def device(self) -> _device.Device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __repr__(self) -> str:
        return f"<foveal.Tensor {self.dtype} {list(self.shape)} on {self.device.info.name}>"

    def __getitem__(self, key: slice | tuple[slice, ...]) -> "Tensor":
        slices = key if isinstance(key, tuple) else (key,)
        if len(slices) > len(self.shape) or not all(isinstance(part, slice) for part in slices):
            raise ValueError(
                f"a tensor of {len(self.shape)} axes takes up to as many slices, not {key!r}"
            )
        view = copy.copy(self)
        shape, strides = list(self.shape), list(self._strides)
        for axis, part in enumerate(slices):
            kept = range(shape[axis])[part]
            view._first_element += kept.start * strides[axis] if kept else 0
            shape[axis] = len(kept)
            strides[axis] *= kept.step if len(kept) > 1 else 1
        view._shape, view._strides = tuple(shape), tuple(strides)
        return view

    def swapaxes(self, first: int, second: int) -> "Tensor":
        rank = len(self.shape)
        first, second = (
            _scalars.integer("axis", axis, -rank, rank - 1) for axis in (first, second)
        )
        order = list(range(rank))
        order[first], order[second] = order[second], order[first]
        view = copy.copy(self)
        view._shape = tuple(self.shape[axis] for axis in order)
        view._strides = tuple(self._strides[axis] for axis in order)
        return view

    def _split_last_axis(self, parts: int) -> "Tensor":
        view = copy.copy(self)
        size, stride = self.shape[-1] // parts, self._strides[-1]
        view._shape = (*self.shape[:-1], parts, size)
        view._strides = (*self._strides[:-1], size * stride, stride)
        return view

    def write(self, array: object) -> None:
        """Replaces the contents with an array of the same shape and dtype."""
        source = np.asarray(_host.addressable("array", _host.as_array("array", array)), order="C")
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
        self._buffer.write(source.ctypes.data, source.nbytes, self._first_element * size)

    def numpy(self) -> _host.Array:
        """A copy in host memory."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        _device.refuse_after_fork()
        size = self.dtype.itemsize
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self._strides, strict=True)]
        below = sum(-reach for reach in reaches if reach < 0)
        span = np.empty(sum(map(abs, reaches)) + 1, self.dtype)
        self._buffer.read(span.ctypes.data, span.nbytes, (self._first_element - below) * size)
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

    def _view(self) -> _native.View:
        start = self._first_element * self.dtype.itemsize
        return _native.View(
            self._buffer, start, _host.DTYPES[self.dtype], self.shape, self._strides
        )
