"""Caches and masks, laid out as llama.cpp lays them out for its attention kernel."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.inputs import PooledTensor
from bench.peers.interface import UnavailableError
from bench.workload import Workload

# llama.cpp rounds the cache's length up and masks the excess, which spares its kernel the tails.
KV_LENGTH_MULTIPLE = 256
Q8_BLOCK_CHANNELS = 32


def padded_kv_length(workload: Workload) -> int:
    return math.ceil(workload.kv_length / KV_LENGTH_MULTIPLE) * KV_LENGTH_MULTIPLE


def attention_mask(workload: Workload) -> NDArray[np.float16]:
    """[batch, mask heads, q_length, padded kv_length], added to the scores. Decode has one too."""
    shape = (workload.batch, workload.mask_heads, workload.q_length, padded_kv_length(workload))
    mask = np.full(shape, -np.inf, np.float16)
    for head, token in np.ndindex(shape[1:3]):
        mask[:, head, token, workload.visible_keys(head, token)] = 0
    return mask


def quantize_q8(pool: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Rows in q8_0 (per block, an f16 scale and then its codes), and the values they stand for."""
    if pool.shape[1] % Q8_BLOCK_CHANNELS:
        raise UnavailableError(f"q8_0 needs a head_dim that {Q8_BLOCK_CHANNELS} divides")
    blocks = pool.astype(np.float32).reshape(len(pool), -1, Q8_BLOCK_CHANNELS)
    scales = np.abs(blocks).max(axis=-1, keepdims=True) / 127
    codes = np.rint(blocks / scales).astype(np.int8)
    stored_scales = scales.astype(np.float16)
    packed = np.concatenate([stored_scales.view(np.uint8), codes.view(np.uint8)], axis=-1)
    values: NDArray[np.float32] = codes.astype(np.float32) * stored_scales.astype(np.float32)
    return packed.reshape(len(pool), -1), values.reshape(pool.shape)


def encode_cache(workload: Workload, tensor: PooledTensor) -> tuple[NDArray[Any], PooledTensor]:
    """K or V as [batch, padded kv_length, kv_heads, encoded row], and the tensor it stands for."""
    encoded: NDArray[Any] = tensor.pool
    if workload.dtype == "int8":
        encoded, values = quantize_q8(tensor.pool)
        tensor = PooledTensor(values, tensor.rows)
    padding = padded_kv_length(workload) - workload.kv_length
    rows = np.pad(tensor.rows, ((0, 0), (0, padding), (0, 0)))
    return encoded.take(rows, axis=0), tensor
