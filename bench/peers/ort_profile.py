"""The time of the attention kernels in a profile of ONNX Runtime's WebGPU provider."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.peers.interface import UnavailableError

# The fused kernels, and the three that ONNX Runtime falls back on.
ATTENTION_KERNEL = re.compile(r"FlashAttention\w*|AttentionProbs|InPlaceSoftmax|VxAttentionScore")


@dataclass(frozen=True)
class KernelTimes:
    """All are in microseconds a call."""

    samples: list[float]  # of the attention kernels together
    summed: dict[str, float]
    left_out: dict[str, float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


def kernel_times(
    events: Sequence[Mapping[str, Any]], warm_up_calls: int, sample_calls: int, sample_count: int
) -> KernelTimes:
    """The profile holds the warm-up, and then `sample_count` times `sample_calls` calls."""
    durations: dict[str, list[float]] = {}
    for event in events:
        if event.get("cat") == "Api":
            # The name is "node&operator&kernel".
            durations.setdefault(event["name"].rpartition("&")[2], []).append(event["dur"])
    if not durations:
        providers = {event.get("args", {}).get("provider") for event in events} - {None}
        raise UnavailableError(
            f"none of the profile's {len(events)} events is a GPU time, so the device may lack "
            f"timestamps; the providers that ran: {', '.join(sorted(providers)) or 'none'}"
        )

    call_count = warm_up_calls + sample_calls * sample_count
    counts = {name: len(times) for name, times in durations.items()}
    if any(count % call_count for count in counts.values()):
        raise UnavailableError(f"{call_count} calls did not all run the same kernels: {counts}")
    if not any(map(ATTENTION_KERNEL.fullmatch, durations)):
        raise UnavailableError(f"no kernel is known to be attention: {', '.join(durations)}")

    # Durations are rounded to microseconds, so a sample is a mean over calls.
    samples: dict[str, list[float]] = {}
    for name, times in durations.items():
        per_call = len(times) // call_count
        step = sample_calls * per_call
        starts = range(warm_up_calls * per_call, len(times), step)
        samples[name] = [sum(times[start : start + step]) / sample_calls for start in starts]
    summed = [name for name in samples if ATTENTION_KERNEL.fullmatch(name)]
    medians = {name: statistics.median(values) for name, values in samples.items()}
    return KernelTimes(
        samples=[sum(parts) for parts in zip(*(samples[name] for name in summed), strict=True)],
        summed={name: medians[name] for name in summed},
        left_out={name: time for name, time in medians.items() if name not in summed},
    )
