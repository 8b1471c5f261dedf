"""Numbers that stand for objects in a PyTorch graph, which can hold only tensors.

A handle is an array of one number, so that torch.compile takes it as an input, and does not compile
again for each object.
"""

import itertools
import os
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt

from ._errors import Error

Handle = npt.NDArray[np.int64]

# A graph that was saved must not find another process's objects under its numbers.
_numbers = itertools.count(int.from_bytes(os.urandom(7), "little"))
_objects: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def refer_weakly(target: object) -> Handle:
    number = next(_numbers)
    _objects[number] = target
    return np.array([number], np.int64)


def look_up(number: int) -> Any:
    try:
        return _objects[number]
    except KeyError:
        raise Error(
            "this graph was traced with a foveal.Tensor or a foveal.Device that no longer exists"
        ) from None
