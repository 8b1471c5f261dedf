"""What a worker needs from a peer."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

from bench.check import RowIndex
from bench.inputs import Inputs
from bench.timing import Method, Replay
from bench.workload import Workload


class UnavailableError(Exception):
    """The peer cannot run here, or cannot run this workload. The message is the reason."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.result = {"skipped": reason, "log": log} if log else {"skipped": reason}


class Attention(Protocol):
    """One workload, with its tensors on the peer's device."""

    inputs: Inputs  # as the device holds them, after any quantization
    cache_count: int

    def record(self, call_count: int) -> Replay: ...

    def read_row(self, row: RowIndex) -> NDArray[Any]:
        """A row of the output of the last replayed call."""


class Peer(Protocol):
    description: str  # the library's version and the device that it opened

    def load(
        self, workload: Workload, inputs: Inputs, method: Method
    ) -> AbstractContextManager[Attention]: ...


class Measurement(NamedTuple):
    microseconds: float
    read_row: Callable[[RowIndex], NDArray[Any]]
    details: dict[str, Any]  # for the report


@runtime_checkable
class SelfTimedPeer(Protocol):
    """A peer that learns its times only after its last call, so it cannot offer replays."""

    description: str

    def measure(self, workload: Workload, inputs: Inputs, method: Method) -> Measurement: ...


def matching_device(names: Sequence[str], foveal_device: str) -> int:
    """The index of the card that Foveal ran on, else 0. The report shows which was taken."""
    return next((index for index, name in enumerate(names) if name in foveal_device), 0)
