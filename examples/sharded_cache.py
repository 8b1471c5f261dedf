"""Decodes over a cache that is too long for one device, with a shard of it in each process.

    torchrun --standalone --nproc-per-node 2 examples/sharded_cache.py

Each rank attends over its own keys. Only the results and their log-sum-exps travel, which is
the same few kilobytes however long the cache is.
"""

import argparse
import os

import foveal
import torch
import torch.distributed as distributed

Q_HEADS, KV_HEADS, HEAD_DIM = 8, 2, 64
STEPS = 4


def gather(own: torch.Tensor) -> list[torch.Tensor]:
    parts = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, own)
    return parts


def attend_over_all_shards(q: torch.Tensor, shard: foveal.KVCache) -> torch.Tensor:
    own_out, own_lse = shard.attend(q, return_lse=True)
    out, _ = foveal.merge(gather(own_out), gather(own_lse), device=shard.device)
    return out


def decode(prompt_length: int, device: str | None) -> float:
    """Returns the largest difference from PyTorch's attention over the whole cache."""
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    # The seed stands in for a model, which would give every rank the same rows.
    torch.manual_seed(0)
    k, v = torch.randn(2, 1, KV_HEADS, prompt_length + STEPS, HEAD_DIM)

    # Tokens are dealt out in turn, which keeps the shards level as the cache grows.
    capacity = (prompt_length + STEPS) // ranks + 1
    shard = foveal.KVCache(1, KV_HEADS, capacity, HEAD_DIM, dtype="float32", device=device)
    shard.append(k[:, :, rank:prompt_length:ranks], v[:, :, rank:prompt_length:ranks])

    worst = 0.0
    for position in range(prompt_length, prompt_length + STEPS):
        end = position + 1
        if position % ranks == rank:
            shard.append(k[:, :, position:end], v[:, :, position:end])
        q = torch.randn(1, Q_HEADS, 1, HEAD_DIM)
        out = attend_over_all_shards(q, shard)
        whole = torch.nn.functional.scaled_dot_product_attention(
            q, k[:, :, :end], v[:, :, :end], enable_gqa=True
        )
        worst = max(worst, float((out - whole).norm() / whole.norm()))
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description="Shards a cache over the ranks of torchrun.")
    parser.add_argument("--keys", type=int, default=32768)
    parser.add_argument("--device", help="{} stands for the local rank, as in vulkan:{}")
    arguments = parser.parse_args()
    distributed.init_process_group("gloo")
    device = arguments.device and arguments.device.replace("{}", os.environ["LOCAL_RANK"])
    worst = decode(arguments.keys, device)
    if distributed.get_rank() == 0:
        print(f"{distributed.get_world_size()} shards differ from one whole cache by {worst:.1e}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
