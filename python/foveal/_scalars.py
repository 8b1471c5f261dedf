"""Checks of plain arguments, so that none reaches the native module as something else."""

import math
import operator
from typing import Any, cast

import numpy as np

from ._stand_ins import is_symbolic

_LARGEST = float(np.finfo(np.float32).max)
_SMALLEST = float(np.finfo(np.float32).smallest_normal)


def integer(name: str, value: Any, lowest: int = -(2**63), highest: int = 2**63 - 1) -> int:
    if is_symbolic(value):
        return cast(int, value)
    try:
        number = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} is {value!r}, but must be an integer") from None
    if isinstance(value, bool):
        raise ValueError(f"{name} is {value}, but must be an integer")
    if not lowest <= number <= highest:
        raise ValueError(f"{name} is {number}, outside the range {lowest} to {highest}")
    return number


def _detached(value: Any) -> Any:
    return value.detach() if getattr(value, "requires_grad", False) else value


def nonzero_float32(name: str, value: Any) -> float:
    """Zero means the default in C, so what would round to it becomes the smallest normal number."""
    if is_symbolic(value):
        return cast(float, value)
    try:
        number = math.nan if isinstance(value, str | bytes) else float(_detached(value))
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= _LARGEST:
        raise ValueError(f"{name} is {value!r}, but must be a finite float32 number")
    return math.copysign(max(abs(number), _SMALLEST), number)


def float32_or_off(name: str, value: Any) -> float:
    return 0 if value is None or value == 0 else nonzero_float32(name, value)


def positive(name: str, value: object) -> float:
    if not (isinstance(value, int | float | np.floating) and value > 0):
        raise ValueError(f"{name} is {value!r}, but must be a positive number")
    return float(value)


def flag(name: str, value: object) -> bool:
    if type(value) is bool:
        return value
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise ValueError(f"{name} is {value!r}, but must be True or False")
    return bool(value)
