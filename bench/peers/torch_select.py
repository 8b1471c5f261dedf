"""PyTorch's product, ReLU, sum and topk for Qwen's indexer, in f32.

`python -m bench.peers.torch_select SHAPES` takes a JSON list of [queries, keys], and prints one of
microseconds. It is spared the causal mask, the sorting and the step from blocks to tokens.
"""

import json
import math
import sys

import torch

from bench import timing
from bench.peers.torch_graph import capture, cuda

HEADS, HEAD_DIM, BLOCK_SIZE, CHOSEN_BLOCKS = 4, 128, 4, 512


def microseconds(q_length: int, kv_length: int) -> float:
    q = torch.randn(HEADS, q_length, HEAD_DIM, device="cuda")
    k = torch.randn(kv_length // BLOCK_SIZE, HEAD_DIM, device="cuda")
    count = math.ceil(timing.FULL.rotated_bytes / k.nbytes) if q_length == 1 else 1
    caches = [k.clone() for _ in range(count)]

    def select(number: int) -> torch.Tensor:
        scores = (q @ caches[number % count].T).relu_().sum(dim=0)
        return scores.topk(CHOSEN_BLOCKS, sorted=False).indices

    return timing.microseconds_per_call(lambda n: capture(select, n)[0], count, timing.FULL)


if __name__ == "__main__":
    if not cuda.is_available():
        sys.exit("PyTorch found no CUDA device")
    print(json.dumps([microseconds(*shape) for shape in json.loads(sys.argv[1])]))
