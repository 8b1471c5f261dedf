"""Foveal on the CPU, called from Python on NumPy's arrays, as its peers are."""

from typing import Any

import foveal

from bench.peers.host import Array, HostPeer, Kernel, onnx_node
from bench.workload import Workload


def open_peer(device_name: str, threads: int) -> HostPeer:
    device = foveal.Device(device_name, cpu_threads=threads)

    def make_kernel(workload: Workload, q: Array, k: Array, v: Array) -> Kernel:
        if not workload.blocks:
            causal = workload.causal
            return lambda: foveal.attention(q, k, v, causal=causal, device=device).swapaxes(1, 2)
        inputs, attributes = onnx_node(workload, q, k, v)
        arguments: dict[str, Any] = {**inputs, **attributes}
        return lambda: foveal.onnx.sparse_attention(**arguments, device=device)[0]

    return HostPeer(device.info.driver, make_kernel, "float16")
