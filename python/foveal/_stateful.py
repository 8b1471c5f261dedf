"""What the classes that keep a cache share: their calls take turns, and change all or nothing.

The library leaves a cache as it was when a call fails. But Python can raise KeyboardInterrupt
anywhere, also between the library's return and the method's.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import starmap
from typing import Any

from . import _device, _dispatch, _native
from ._capturing import refuse_in_capture
from ._dispatch import Function
from ._errors import Error

_caller = _native.Caller()


class _Change:
    def __init__(self) -> None:
        self.results: list[object] = []  # Empty until the change is made.
        self.undo: Callable[[], None] | None = None


class State:
    def __init__(self, constants: Sequence[object] = ()) -> None:
        # Native calls release the GIL. They also run signal handlers, which may look at the object.
        self.lock = threading.RLock()
        self.is_in_use = False
        self.current = self.latest = _Change()
        self.constants = constants  # Tensors that every call reads.
        self.history: Any = None  # Leads autograd to the torch tensors that went into the cache.

    def looking(self) -> AbstractContextManager[object]:
        _device.refuse_after_fork()  # The thread that held the lock is gone.
        return self.lock

    def check_is_free(self) -> None:
        if self.is_in_use:
            raise Error("a signal handler cannot use the cache whose call it has interrupted")

    def use(self, function: Callable[..., object], *arguments: object) -> Any:
        """Makes a native call that changes nothing."""
        results: list[object] = []
        with self.looking():
            self._run(results, function, arguments)
        return results[0]

    def change(
        self,
        function: Callable[..., object],
        *arguments: object,
        undo: Callable[[], None] | None = None,
    ) -> None:
        """Makes the one native call by which an `all_or_nothing` method changes the object."""
        self.current.undo = undo
        self.latest = self.current
        self._run(self.current.results, function, arguments)

    def _run(
        self, results: list[object], function: Callable[..., object], arguments: Sequence[object]
    ) -> None:
        self.check_is_free()
        refuse_in_capture("a cache that keeps its lengths on the host")
        try:
            self.is_in_use = True
            # In one step of the interpreter, so that no signal comes between the call and its note.
            results.extend(starmap(function, [arguments]))
        finally:
            self.is_in_use = False

    def take_back(self, change: _Change) -> bool:
        with self.lock:
            if change.undo is None or self.latest is not change:  # Another thread has built on it.
                return False
            change.undo()
            return True


class Stateful:
    _memory: State
    _native: Any

    def _roll_back(self) -> Callable[[], None]:
        """The undo of a change that only adds keys."""
        return partial(self._native.truncate, self._native.lengths())

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"a foveal.{type(self).__name__} cannot be copied or pickled")


def all_or_nothing(*, writes: Sequence[str] = ()) -> Callable[[Function], Function]:
    """For a method that calls `State.change`. If it raises after that, the change is undone.

    Without an undo the method returns as usual, and the exception is raised in its caller.
    """

    def decorate(function: Function) -> Function:
        method = _dispatch.eager_only(writes=writes)(function)

        def wrapper(self: Stateful, *args: Any, **kwargs: Any) -> Any:
            torch_side = _dispatch.bridge()
            if torch_side is not None and torch_side.is_compiling():
                return torch_side.break_graph(wrapper, (self, *args), kwargs)
            state, change = self._memory, _Change()
            try:
                with state.looking():
                    state.check_is_free()
                    state.current = change
                    return method(self, *args, **kwargs)
            except BaseException as error:
                if not change.results or state.take_back(change) or change.undo is not None:
                    raise
                if threading.current_thread() is not threading.main_thread():
                    raise
                _caller.pending_error = error
                return None

        return _dispatch.wrapping(function, wrapper)

    return decorate
