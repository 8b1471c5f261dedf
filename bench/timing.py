"""How every peer is timed."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from bench.workload import Workload

# Runs a recorded sequence of calls, one after another, and returns the seconds that they took.
Replay = Callable[[], float]

MOST_ROTATED_QUERIES = 64  # More are bound by arithmetic, wherever their cache is.


@dataclass(frozen=True)
class Method:
    warm_up_seconds: float  # an idle GPU lowers its clocks, and needs this long to raise them
    replay_seconds: float  # long enough to hide the cost of a submission
    max_calls: int
    sample_count: int
    rotated_bytes: int  # far more than a GPU's L2 holds

    def cache_count(self, workload: Workload, cache_bytes: int) -> int:
        """How many copies of K and V to take turns on, so that they are read from memory."""
        if workload.q_length > MOST_ROTATED_QUERIES:
            return 1
        return min(math.ceil(self.rotated_bytes / cache_bytes), self.max_calls)


FULL = Method(
    warm_up_seconds=0.7,
    replay_seconds=0.02,
    max_calls=2048,
    sample_count=7,
    rotated_bytes=400 << 20,
)
CPU = Method(
    warm_up_seconds=0.2, replay_seconds=0.1, max_calls=2048, sample_count=5, rotated_bytes=400 << 20
)
# For software devices, where a run shows that everything works and its times mean little.
SMALL = Method(
    warm_up_seconds=0.02, replay_seconds=0.01, max_calls=8, sample_count=3, rotated_bytes=4 << 20
)


def microseconds_per_call(
    record: Callable[[int], Replay], cache_count: int, method: Method
) -> float:
    """The median over replays. `record(n)` records n calls, which take the caches in turn."""
    call_count = cache_count
    while True:
        replay = record(call_count)
        replay()  # The first replay also compiles and allocates.
        growth = min(int(method.replay_seconds / replay()), method.max_calls // call_count)
        if growth < 2:
            break
        call_count *= growth

    busy_seconds = 0.0
    while busy_seconds < method.warm_up_seconds:
        busy_seconds += replay()
    seconds = statistics.median(replay() for _ in range(method.sample_count))
    return seconds / call_count * 1e6
