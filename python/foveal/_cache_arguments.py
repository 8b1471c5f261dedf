"""Arguments of the classes that keep a cache and its lengths."""

from typing import Any

import numpy as np

from . import _host, _scalars
from ._tensor import Tensor

_DTYPE_NAMES = ("float16", "bfloat16", "float32", "int8")


def cache_dtype(dtype: Any, argument: str = "dtype") -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError):
        name = str(dtype).removeprefix("torch.")
    if name not in _DTYPE_NAMES:
        raise ValueError(f"{argument} is {dtype!r}, but must be one of {', '.join(_DTYPE_NAMES)}")
    return np.dtype(str(name))


def on_host(numbers: object) -> object:
    return numbers.numpy() if isinstance(numbers, Tensor) else numbers


def per_entry(name: str, numbers: object) -> list[int]:
    array = _host.as_integers(name, _host.as_array(name, numbers))
    if array.dtype != np.int32 or array.ndim != 1:
        raise ValueError(f"{name} must be a list of integers, one for each entry")
    return [int(number) for number in array]


def truncated_lengths(lengths: object, batch: int) -> list[int]:
    if _host.as_array("lengths", lengths).ndim == 0:
        return [_scalars.integer("lengths", lengths)] * batch
    return per_entry("lengths", lengths)
