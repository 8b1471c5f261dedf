"""Times calls that wait for their result, by the wall clock, beside what bounds each."""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import foveal
import torch

from bench.table import align, title

Call = Callable[[], object]
# What is timed, and what it is compared with.
Pair = tuple[str, Call, str, Call]

ROUNDS = 7
ROOM = 64  # The steps that a cache grows by, around 1,024 keys.
sdpa = torch.nn.functional.scaled_dot_product_attention


def qkv(heads: int, kv_heads: int, queries: int, keys: int, head_dim: int, dtype: Any) -> list[Any]:
    shapes = [(heads, queries), (kv_heads, keys), (kv_heads, keys)]
    return [torch.randn(1, *shape, head_dim).to(dtype) for shape in shapes]


def gpu_pairs(device: foveal.Device) -> Iterator[Pair]:
    q, k, v = (rows.numpy() for rows in qkv(32, 8, 1, 1024, 128, torch.float16))
    tensors = [foveal.Tensor(rows, device) for rows in (q, k, v)]
    with foveal.capture(device) as graph:
        foveal.attention(*tensors)
    yield "decode-1k on Tensors", partial(foveal.attention, *tensors), "a replay", graph.replay

    cache = foveal.KVCache(1, 8, 1024 + ROOM, 128, dtype="float16", device=device)
    cache.append(k, v)
    new_k, new_v = k[:, :, -1:].copy(), v[:, :, -1:].copy()

    steps = itertools.count()

    def step() -> None:
        if next(steps) % ROOM == 0:
            cache.truncate(1024 - ROOM // 2)
        cache.append(new_k, new_v)
        cache.attend(q)

    yield "the same by KVCache, from NumPy", step, "a replay", graph.replay

    if torch.cuda.is_available():
        prompt = qkv(32, 8, 4096, 4096, 128, torch.float16)
        yield (
            "a prompt of 4,096, from and to NumPy",
            partial(
                foveal.attention, *(rows.numpy() for rows in prompt), causal=True, device=device
            ),
            "PyTorch for CUDA",
            lambda: sdpa(*(rows.cuda() for rows in prompt), is_causal=True, enable_gqa=True).cpu(),
        )


def cpu_pairs(device: foveal.Device) -> Iterator[Pair]:
    for name, sizes, causal in [
        ("1 query over 16 keys", (8, 8, 1, 16, 64), False),
        ("f32 prefill of 1,024", (8, 8, 1024, 1024, 128), True),
        ("f32 decode over 4,096", (32, 32, 1, 4096, 128), False),
    ]:
        rows = qkv(*sizes, torch.float32)
        ours = partial(foveal.attention, *rows, causal=causal, device=device)
        yield name, ours, "PyTorch", partial(sdpa, *rows, is_causal=causal)


def microseconds(call: Call, seconds: float) -> float:
    start, count = time.perf_counter(), 0
    while count == 0 or time.perf_counter() - start < seconds:
        call()
        count += 1
    return (time.perf_counter() - start) / count * 1e6


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m bench.waiting_calls", description=__doc__)
    parser.add_argument("--device", help="such as vulkan; by default a GPU, or else the CPU")
    parser.add_argument("--seconds", type=float, default=0.2, help="of each round")
    options = parser.parse_args(arguments)
    device = foveal.Device(options.device)
    table = [["", "Foveal", "beside", "", "ratio"]]
    for name, ours, peer, theirs in (cpu_pairs if device.info.name == "cpu" else gpu_pairs)(device):
        # The two alternate, so that both see the same machine. The first round compiles.
        rounds = [
            [microseconds(call, options.seconds) for call in (ours, theirs)]
            for _ in range(ROUNDS + 1)
        ]
        own, other = map(statistics.median, zip(*rounds[1:], strict=True))
        table.append([name, f"{own:,.1f}", peer, f"{other:,.1f}", f"{own / other:.2f}"])
    print(title(asdict(device.info)))
    print("Microseconds a call.\n")
    print("\n".join(align(table)))


if __name__ == "__main__":
    main()
