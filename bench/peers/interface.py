"""What a worker needs from a peer."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import NDArray

from bench.check import RowIndex
from bench.inputs import Inputs
from bench.timing import Method, Replay
from bench.workload import Workload


class UnavailableError(Exception):
    """The peer cannot run here, or cannot run this workload. The message is the reason."""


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


def matching_device(names: Sequence[str], foveal_device: str) -> int:
    """The index of the card that Foveal ran on, else 0. The report shows which was taken."""
    return next((index for index, name in enumerate(names) if name in foveal_device), 0)
