"""Random inputs that cost almost nothing to make, even for a cache of hundreds of megabytes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workload import Workload

# Distinct primes: keys and values repeat with different periods, so their pairs do not, and a
# kernel that skips part of a long cache still fails the check.
Q_POOL_ROWS, K_POOL_ROWS, V_POOL_ROWS = 4091, 4093, 4099


@dataclass(frozen=True)
class PooledTensor:
    """The tensor `pool[rows]`, of shape [batch, length, heads, head_dim]."""

    pool: NDArray[np.floating[Any]]  # [pool rows, head_dim]
    rows: NDArray[np.int64]  # [batch, length, heads]


@dataclass(frozen=True)
class Inputs:
    q: PooledTensor
    k: PooledTensor
    v: PooledTensor


def random_inputs(workload: Workload) -> Inputs:
    """Standard normal values in float16, the same for every peer."""
    generator = np.random.default_rng(0)

    def random_tensor(pool_rows: int, length: int, heads: int, channels: int) -> PooledTensor:
        pool = generator.standard_normal((pool_rows, channels), dtype=np.float32)
        rows = np.arange(workload.batch * length * heads, dtype=np.int64) % pool_rows
        return PooledTensor(pool.astype(np.float16), rows.reshape(workload.batch, length, heads))

    cache = workload.kv_length, workload.kv_heads
    q = random_tensor(Q_POOL_ROWS, workload.q_length, workload.q_heads, workload.head_dim)
    k = random_tensor(K_POOL_ROWS, *cache, workload.head_dim)
    if workload.values_in_keys:
        return Inputs(q, k, PooledTensor(k.pool[:, : workload.value_channels].copy(), k.rows))
    return Inputs(q, k, random_tensor(V_POOL_ROWS, *cache, workload.value_channels))
