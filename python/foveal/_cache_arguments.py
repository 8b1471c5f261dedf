"""Arguments of the classes that keep a cache and its lengths."""

import numpy as np

from . import _host, _scalars
from ._tensor import Tensor


def on_host(numbers: object) -> object:
    return numbers.numpy() if isinstance(numbers, Tensor) else numbers


def per_sequence(name: str, numbers: object) -> list[int]:
    array = _host.as_integers(name, _host.as_array(name, numbers))
    if array.dtype != np.int32 or array.ndim != 1:
        raise ValueError(f"{name} must be a list of integers, one for each sequence")
    return [int(number) for number in array]


def truncated_lengths(lengths: object, batch: int) -> list[int]:
    if _host.as_array("lengths", lengths).ndim == 0:
        return [_scalars.integer("lengths", lengths)] * batch
    return per_sequence("lengths", lengths)
