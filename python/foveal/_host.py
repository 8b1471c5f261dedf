"""Arrays in host memory. Everything is handled as a NumPy array that shares the caller's memory."""

import sys
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from . import _native

Array = npt.NDArray[Any]
Conversion = Callable[[str, Array], Array]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT8 = np.dtype(ml_dtypes.float8_e4m3fn)
BYTES = np.dtype(np.uint8)  # Only for the data of a `Quantized`.
DTYPES: dict[np.dtype[Any], _native.DType] = {
    np.dtype(np.float32): _native.DType.F32,
    np.dtype(np.float16): _native.DType.F16,
    BFLOAT16: _native.DType.BF16,
    np.dtype(np.int32): _native.DType.I32,
    np.dtype(np.bool_): _native.DType.BOOL,
    np.dtype(np.int8): _native.DType.I8,
    np.dtype(np.int64): _native.DType.I64,
    FLOAT8: _native.DType.F8_E4M3,
}
FLOAT64 = np.dtype(np.float64)
_VIEW_DTYPES = {**DTYPES, FLOAT64: _native.DType.F64}
_MAX_RANK = 4


def _torch_tensor() -> Any:
    """Whoever has a torch tensor has imported torch; nobody else should wait for that."""
    return getattr(sys.modules.get("torch"), "Tensor", ())


def is_torch(value: object) -> bool:
    return type(value) is not np.ndarray and isinstance(value, _torch_tensor())


def overrides(kind: type, base: type, *hooks: str) -> bool:
    """Whether a subclass changes what operations on it do, and so may not mean what it stores."""
    return any(
        hook in vars(owner) for owner in kind.__mro__[: kind.__mro__.index(base)] for hook in hooks
    )


def is_opaque(kind: Any) -> bool:
    """Of a subclass of torch.Tensor."""
    torch = sys.modules["torch"]
    hooks = ["__torch_dispatch__"]
    if kind.__torch_function__ is not torch._C._disabled_torch_function_impl:
        hooks.append("__torch_function__")
    return overrides(kind, torch.Tensor, *hooks)


def check_torch_meaning(tensor: Any) -> None:
    torch, kind = sys.modules["torch"], type(tensor)
    if kind is not torch.Tensor and is_opaque(kind):
        remedy = "use causal=True" if kind.__name__ == "CausalBias" else "pass a plain tensor"
        raise ValueError(f"it is a {kind.__name__}, whose memory may not be its value; {remedy}")
    if tensor.is_nested or tensor.layout != torch.strided or tensor.is_quantized:
        raise ValueError("it is nested, sparse or quantized, but a torch tensor must be dense")


def _check_meaning(value: object) -> None:
    if isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):
                _check_meaning(item)
    elif is_torch(value):
        check_torch_meaning(value)
    elif isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        if np.ma.is_masked(value):
            raise ValueError("it is a masked array; fill it, and hide keys with `mask`")
        if overrides(type(value), np.ndarray, "__array_ufunc__", "__array_function__"):
            raise ValueError(
                f"it is a {type(value).__name__}, whose memory may not be its value; "
                "pass a plain array"
            )


def _from_torch(tensor: Any) -> Array:
    if tensor.device.type != "cpu":
        raise ValueError(f"it is on {tensor.device}, but a torch tensor must be on the CPU")
    torch = sys.modules["torch"]
    tensor = tensor.detach().resolve_neg()
    # Through DLPack, some versions of torch give a read-only array, which could not be `out`.
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy()).view(BFLOAT16)
    if tensor.dtype == torch.float8_e4m3fn:
        return np.asarray(tensor.view(torch.int8).numpy()).view(FLOAT8)
    return np.asarray(tensor.numpy())


def to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.type is ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    if array.dtype.type is ml_dtypes.float8_e4m3fn:
        return torch.from_numpy(array.view(np.int8)).view(torch.float8_e4m3fn)
    return torch.from_numpy(array)


def as_array(name: str, value: object) -> Array:
    if type(value) is np.ndarray:
        return value
    if type(value) is _torch_tensor():
        try:
            return value.numpy()  # type: ignore[attr-defined,no-any-return]
        except (TypeError, RuntimeError):
            pass  # Another dtype, gradients, or a mistake.
    try:
        _check_meaning(value)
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


def as_table(name: str, array: Array) -> Array:
    """The library rounds the rows that it uses of a float64 rotary table."""
    return array if array.dtype == FLOAT64 and array.ndim == 2 else as_floats(name, array)


def converted(name: str, array: Array, convert: Conversion) -> Array:
    """What a broadcast repeats is converted once."""
    if 0 not in array.strides or array.size == 0:
        return convert(name, array)
    stored = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return np.broadcast_to(convert(name, stored), array.shape)


def as_mask(name: str, array: Array) -> Array:
    if array.dtype.kind in "iu":
        raise ValueError(
            f"{name} is {array.dtype}, but must be bool to keep keys or a float to add"
        )
    if array.dtype == np.float64:  # Its lowest value has to go on hiding a key.
        array = np.asarray(np.maximum(array, np.finfo(np.float32).min))
    return as_floats(name, array)


def as_integers(name: str, array: Array) -> Array:
    if array.dtype == np.int32 or (array.dtype.kind not in "iu" and array.size > 0):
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


def check_form(
    name: str, dtype: np.dtype[Any], rank: int, also: np.dtype[Any] | None = None
) -> None:
    if dtype not in DTYPES and (also is None or dtype != also):
        names = ", ".join(str(known) for known in DTYPES)
        advice = "; blocks go in a foveal.Quantized" if dtype == BYTES else ""
        raise ValueError(f"{name} is {dtype}, but Foveal's dtypes are {names}{advice}")
    if rank > _MAX_RANK:
        raise ValueError(f"{name} has {rank} axes, and the limit is {_MAX_RANK}")


def addressable(name: str, array: Array, also: np.dtype[Any] | None = None) -> Array:
    """The array itself if it can be, else a copy. `also` is one more dtype that it may have."""
    if array.dtype in DTYPES and array.ndim <= _MAX_RANK and array.flags.aligned:
        return array
    if not is_addressable(array):
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    check_form(name, array.dtype, array.ndim, also)
    return array


def view_of(array: Array, dtype: _native.DType | None = None) -> _native.View:
    return _native.view_of_array(array, dtype or _VIEW_DTYPES[array.dtype])
