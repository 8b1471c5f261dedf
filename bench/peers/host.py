"""What the libraries that run on the CPU have in common: arrays in, and a wall clock."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.check import RowIndex
from bench.inputs import Inputs, PooledTensor
from bench.peers.interface import Attention
from bench.timing import Method, Replay
from bench.workload import Workload

Array = NDArray[Any]
# Runs one attention, and returns its output with the axes in the order batch, token, head, channel.
Kernel = Callable[[], Any]
# Takes q, k and v, each as [batch, heads, length, head_dim].
MakeKernel = Callable[[Workload, Array, Array, Array], Kernel]


class HostAttention:
    def __init__(
        self,
        make_kernel: MakeKernel,
        dtype: str,
        workload: Workload,
        inputs: Inputs,
        method: Method,
    ) -> None:
        self.inputs = inputs
        q, k, v = (expanded(tensor, dtype) for tensor in (inputs.q, inputs.k, inputs.v))
        self.cache_count = method.cache_count(workload, k.nbytes + v.nbytes)
        self._kernels = [
            make_kernel(workload, q, k.copy(), v.copy()) for _ in range(self.cache_count)
        ]

    def record(self, call_count: int) -> Replay:
        def replay() -> float:
            start = time.perf_counter()
            for number in range(call_count):
                self._output = self._kernels[number % self.cache_count]()
            return time.perf_counter() - start

        return replay

    def read_row(self, row: RowIndex) -> Array:
        rows = np.asarray(self._output).reshape(*self.inputs.q.rows.shape, -1)
        return np.asarray(rows[row])


class HostPeer:
    def __init__(self, description: str, make_kernel: MakeKernel, dtype: str) -> None:
        self.description, self._make_kernel, self._dtype = description, make_kernel, dtype

    @contextmanager
    def load(self, workload: Workload, inputs: Inputs, method: Method) -> Iterator[Attention]:
        yield HostAttention(self._make_kernel, self._dtype, workload, inputs, method)


def expanded(tensor: PooledTensor, dtype: str) -> Array:
    return tensor.pool.astype(dtype).take(tensor.rows.swapaxes(1, 2), axis=0)


def onnx_node(
    workload: Workload, q: Array, k: Array, v: Array
) -> tuple[dict[str, Array], dict[str, int]]:
    """The inputs and attributes of GroupQueryAttention or, with blocks, of SparseAttention.

    Either appends the last keys again, which leaves the cache as it is.
    """

    def new_rows(rows: Array) -> Array:
        last = rows[:, :, -workload.q_length :].swapaxes(1, 2)
        return np.ascontiguousarray(last).reshape(workload.batch, workload.q_length, -1)

    lengths = np.full(workload.batch, workload.kv_length, np.int32)
    inputs = {"query": new_rows(q), "key": new_rows(k), "value": new_rows(v)}
    inputs.update(past_key=k, past_value=v, total_sequence_length=lengths[:1])
    attributes = {"num_heads": workload.q_heads, "kv_num_heads": workload.kv_heads}
    if not workload.blocks:
        return {**inputs, "seqlens_k": lengths - 1}, attributes
    row_offsets, columns = workload.blocks.compressed_rows(workload.kv_length)
    inputs.update(
        block_row_indices=row_offsets, block_col_indices=columns, key_total_sequence_lengths=lengths
    )
    return inputs, {**attributes, "sparse_block_size": workload.blocks.block_size}
