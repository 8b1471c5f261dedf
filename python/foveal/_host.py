"""Arrays in host memory. Everything is handled as a NumPy array that shares the caller's memory."""

import sys
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from . import _native

Array = npt.NDArray[Any]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES: dict[np.dtype[Any], _native.DType] = {
    np.dtype(np.float32): _native.DType.F32,
    np.dtype(np.float16): _native.DType.F16,
    BFLOAT16: _native.DType.BF16,
    np.dtype(np.int32): _native.DType.I32,
    np.dtype(np.bool_): _native.DType.BOOL,
    np.dtype(np.int8): _native.DType.I8,
    np.dtype(np.int64): _native.DType.I64,
}
_MAX_RANK = 4


def is_torch(value: object) -> bool:
    # Whoever has a torch tensor has imported torch; nobody else should wait for that.
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _from_torch(tensor: Any) -> Array:
    if tensor.device.type != "cpu":
        raise ValueError(f"it is on {tensor.device}, but a torch tensor must be on the CPU")
    torch = sys.modules["torch"]
    tensor = tensor.detach().resolve_neg()
    # Through DLPack, some versions of torch give a read-only array, which could not be `out`.
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy()).view(BFLOAT16)
    return np.asarray(tensor.numpy())


def to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_array(name: str, value: object) -> Array:
    try:
        return _from_torch(value) if is_torch(value) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error


# Small arguments come as lists, float64 or int64 unless the caller takes care. These convert them.


def as_floats(name: str, array: Array) -> Array:
    if array.dtype.kind not in "iuf" or (array.dtype.kind == "f" and array.itemsize <= 4):
        return array
    with np.errstate(over="ignore"):
        small = array.astype(np.float32)
    if np.any(np.isinf(small) & np.isfinite(array)):
        raise ValueError(f"{name} holds a number that float32 cannot")
    return small


def as_mask(name: str, array: Array) -> Array:
    if array.dtype.kind in "iu":
        raise ValueError(
            f"{name} is {array.dtype}, but must be bool to keep keys or a float to add"
        )
    if array.dtype == np.float64:  # Its lowest value has to go on hiding a key.
        array = np.asarray(np.maximum(array, np.finfo(np.float32).min))
    return as_floats(name, array)


def as_integers(name: str, array: Array) -> Array:
    if array.dtype.kind not in "iu" and array.size > 0:
        return array
    small = array.astype(np.int32)
    if not np.array_equal(small, array):
        raise ValueError(f"{name} holds a number that int32 cannot")
    return small


def is_addressable(array: Array) -> bool:
    """Whether a view with strides in elements can describe it."""
    return array.dtype.isnative and all(
        stride % max(array.itemsize, 1) == 0 for stride in array.strides
    )


def check_form(name: str, dtype: np.dtype[Any], rank: int) -> None:
    if dtype not in DTYPES:
        names = ", ".join(str(known) for known in DTYPES)
        raise ValueError(f"{name} is {dtype}, but Foveal's dtypes are {names}")
    if rank > _MAX_RANK:
        raise ValueError(f"{name} has {rank} axes, and the limit is {_MAX_RANK}")


def addressable(name: str, array: Array) -> Array:
    """The array itself if it can be, else a copy."""
    if not is_addressable(array):
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    check_form(name, array.dtype, array.ndim)
    return array


def view_of(array: Array) -> _native.View:
    strides = [stride // array.itemsize for stride in array.strides]
    return _native.View(None, array.ctypes.data, DTYPES[array.dtype], array.shape, strides)
