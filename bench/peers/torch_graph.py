"""Many calls on a CUDA device, as a graph to replay."""

from collections.abc import Callable
from typing import Any

import torch

from bench.timing import Replay

# Which of its functions are annotated changes from one release of PyTorch to the next.
cuda: Any = torch.cuda


def capture(call: Callable[[int], torch.Tensor], call_count: int) -> tuple[Replay, torch.Tensor]:
    """`call` gets the number of the call. Also returns the output of the last."""
    # Compiling, planning and refusing a shape must all happen before the capture, and on its
    # stream. That stream does not wait for the uploads by itself.
    stream = cuda.Stream()
    cuda.synchronize()
    with cuda.stream(stream):
        for _ in range(2):
            call(0)
    cuda.synchronize()

    graph = cuda.CUDAGraph()
    with cuda.graph(graph, stream=stream):
        # Dropping each output at once lets the next call write the same memory.
        for number in range(call_count - 1):
            call(number)
        output = call(call_count - 1)

    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)

    def replay() -> float:
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    return replay, output
