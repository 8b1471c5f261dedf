"""PyTorch's scaled_dot_product_attention on the CPU."""

import torch
from torch.nn.functional import scaled_dot_product_attention

from bench.peers.host import Array, HostPeer, Kernel
from bench.peers.interface import UnavailableError
from bench.workload import Workload


def open_peer(dtype: str, threads: int) -> HostPeer:
    torch.set_num_threads(threads)

    def make_kernel(workload: Workload, *arrays: Array) -> Kernel:
        if workload.blocks:
            raise UnavailableError("takes no block layout")
        q, k, v = map(torch.from_numpy, arrays)
        return lambda: scaled_dot_product_attention(
            q, k, v, is_causal=workload.causal, enable_gqa=True
        ).transpose(1, 2)

    return HostPeer(f"PyTorch {torch.__version__} in {dtype}", make_kernel, dtype)
