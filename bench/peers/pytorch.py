"""PyTorch on CUDA: many calls of one kernel, replayed from a CUDA graph."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bench.check import RowIndex
from bench.inputs import Inputs, PooledTensor
from bench.peers.interface import Attention, UnavailableError, matching_device
from bench.peers.torch_graph import capture, cuda
from bench.peers.torch_kernels import SDPA_BACKENDS, compiled_flex, forced_sdpa
from bench.timing import Method, Replay
from bench.workload import Workload


class TorchPeer:
    def __init__(self, kernel_name: str, foveal_device: dict[str, Any]) -> None:
        if not cuda.is_available():
            raise UnavailableError("PyTorch found no CUDA device")
        # A pool of compiler processes takes longer to start than one kernel takes to compile.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        names = [cuda.get_device_name(i) for i in range(cuda.device_count())]
        index = matching_device(names, foveal_device["description"])
        cuda.set_device(index)
        self._device = torch.device("cuda", index)
        self._kernel_name = kernel_name
        self.description = f"PyTorch {torch.__version__} on {names[index]}"

    @contextmanager
    def load(self, workload: Workload, inputs: Inputs, method: Method) -> Iterator[Attention]:
        with torch.no_grad():
            yield TorchAttention(self._kernel_name, self._device, workload, inputs, method)


class TorchAttention:
    def __init__(
        self,
        kernel_name: str,
        device: torch.device,
        workload: Workload,
        inputs: Inputs,
        method: Method,
    ) -> None:
        self.inputs = inputs
        self._q, k, v = (_upload(tensor, device) for tensor in (inputs.q, inputs.k, inputs.v))
        if kernel_name == "efficient":
            # This kernel cannot share a KV head among query heads. The copy is not timed.
            group_size = workload.q_heads // workload.kv_heads
            k, v = k.repeat_interleave(group_size, dim=1), v.repeat_interleave(group_size, dim=1)
        self.cache_count = method.cache_count(workload, k.nbytes + v.nbytes)
        self._caches = [(k.clone(), v.clone()) for _ in range(self.cache_count)]

        if kernel_name == "flex":
            self._kernel = compiled_flex(workload, device)
        else:
            self._kernel = forced_sdpa(SDPA_BACKENDS[kernel_name], workload)

    def record(self, call_count: int) -> Replay:
        def call(number: int) -> torch.Tensor:
            return self._kernel(self._q, *self._caches[number % self.cache_count])

        replay, self._output = capture(call, call_count)
        return replay

    def read_row(self, row: RowIndex) -> NDArray[Any]:
        return np.asarray(self._output[row.batch, row.head, row.token].float().cpu().numpy())


def _upload(tensor: PooledTensor, device: torch.device) -> torch.Tensor:
    """Expands the pool on the device, into contiguous [batch, heads, length, head_dim]."""
    pool = torch.from_numpy(tensor.pool).to(device)
    rows = torch.from_numpy(tensor.rows).to(device).transpose(1, 2)
    # The final view gives an axis of length 1 its usual stride; cuDNN looks at those too.
    return pool.index_select(0, rows.flatten()).view(*rows.shape, -1)
