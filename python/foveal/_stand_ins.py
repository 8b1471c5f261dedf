"""What a function gets in the place of values when a tracer asks for the shapes of its results."""

import math
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np


@dataclass(frozen=True, eq=False)
class StandIn:
    """A tensor without contents. Its sizes may be symbolic."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    number: int | None = None  # Its one element, if the tracer knows that.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def item(self) -> "int | StandIn":
        return self if self.number is None else self.number

    def reshape(self, *shape: int) -> "StandIn":
        return StandIn(shape, self.dtype)

    def swapaxes(self, first: int, second: int) -> "StandIn":
        shape = list(self.shape)
        shape[first], shape[second] = shape[second], shape[first]
        return self.reshape(*shape)

    def _refuse(self, *_others: object) -> NoReturn:
        raise ValueError(
            "in a traced call, a number that a result's shape depends on must be an int"
        )

    __index__ = __add__ = __radd__ = __mul__ = __rmul__ = __rfloordiv__ = __rmod__ = _refuse


def is_symbolic(value: object) -> bool:
    """Whether a number is known only when the graph runs, which checks it then."""
    if isinstance(value, int | float):
        return False
    return isinstance(value, (StandIn, getattr(sys.modules.get("torch"), "SymInt", ())))
