"""Calls that are recorded once, and replayed in one submission."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from . import _device, _host, _native
from ._call import Call, calling
from ._capturing import capturing, refuse_in_capture
from ._dispatch import eager_only
from ._errors import Error
from ._tensor import Tensor


class _CapturedCall(Call):
    """Refuses arrays, since a replay would not see what they hold by then."""

    def _check(self, name: str, value: object) -> None:
        if isinstance(value, np.ndarray) or _host.is_torch(value):
            raise ValueError(
                f"{name} is in host memory, but a captured call takes foveal.Tensors, "
                "and lists for constants"
            )

    def read(
        self,
        name: str,
        value: object,
        convert: _host.Conversion | None = None,
        also: np.dtype[Any] | None = None,
    ) -> Tensor | _host.Array:
        self._check(name, value)
        return super().read(name, value, convert, also)

    def numbers(self, name: str, value: object) -> _host.Array:
        self._check(name, value)
        return super().numbers(name, value)

    def table(self, name: str, value: object) -> _native.View:
        self._check(name, value)
        return super().table(name, value)

    def constant(self, value: object) -> object:
        return value.tolist() if isinstance(value, np.ndarray) else value


class Graph:
    """What `capture` has recorded. It keeps the memory of its tensors alive."""

    def __init__(self, device: _device.Device) -> None:
        self.device = device
        self._native = _native.Graph(device._native)
        self._lock = threading.RLock()
        self._is_complete = False

    def _new_call(self, device: _device.Device | str | None) -> Call:
        if device is not None and _device.resolve(device) is not self.device:
            raise ValueError("the call is on another foveal.Device than the capture")
        return _CapturedCall(self.device, self._native)

    @eager_only()
    def replay(self) -> None:
        """Runs the calls on what their tensors hold by now, and waits."""
        refuse_in_capture("a replay")
        if not self._is_complete:
            raise Error("the capture of this graph has not ended, or ended with an exception")
        with calling("replay", self.device), self._lock:
            self._native.replay()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a foveal.Graph cannot be copied or pickled")


@contextmanager
def capture(device: _device.Device | str | None = None) -> Iterator[Graph]:
    """Records this thread's calls on `foveal.Tensor`s, and does not run them.

    Their results are undefined until the first `replay`, and each replay overwrites them.
    """
    refuse_in_capture("another capture")
    graph = Graph(_device.resolve(device))
    capturing.graph = graph
    try:
        yield graph
    finally:
        capturing.graph = None
    graph._is_complete = True
