"""Attention in float64 NumPy, written apart from the C++ reference, and ways to compare with it."""

import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).parents[2]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
TOLERANCES = {np.dtype(np.float32): 2e-5, np.dtype(np.float16): 2e-3, BFLOAT16: 1e-2}


def random_qkv(dtype=np.float16, *, batch=2, heads=(4, 2), lengths=(5, 37), head_dim=64, seed=0):
    generator = np.random.default_rng(seed)
    shapes = [(batch, heads[i], lengths[i], head_dim) for i in (0, 1, 1)]
    return [generator.standard_normal(shape).astype(dtype) for shape in shapes]


def reference(
    q,
    k,
    v,
    *,
    scale=None,
    causal=False,
    query_offset=None,
    window=None,
    key_ranges=None,
    softcap=None,
    mask=None,
    mask_factors=None,
    alibi_slopes=None,
    sinks=None,
    gate=None,
    kv_lengths=None,
    q_lengths=None,
):
    """Returns the output, the log-sum-exp, and the norm that each row's error is measured by."""
    q, k, v = (np.asarray(x, np.float64) for x in (q, k, v))
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))

    def per_sequence(values, default):
        return np.reshape(default if values is None else values, (-1, 1, 1, 1))

    def per_head(values):
        return np.asarray(values, np.float64).reshape(-1, 1, 1)

    keys, tokens = np.arange(k.shape[2]), np.arange(q.shape[2])[:, None]
    kv_lengths, q_lengths = (
        per_sequence(kv_lengths, k.shape[2]),
        per_sequence(q_lengths, q.shape[2]),
    )
    distance = per_sequence(query_offset, kv_lengths - q_lengths) + tokens - keys
    scores = q @ k.swapaxes(2, 3) * (q.shape[3] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    if alibi_slopes is not None:
        scores = scores - per_head(alibi_slopes) * np.abs(distance)
    visible = (keys < kv_lengths) & (tokens < q_lengths)
    if causal:
        visible = visible & (distance >= 0)
    if window is not None:
        left, right = window if isinstance(window, tuple) else (window - 1, 0)
        visible = visible & ((distance <= left) | (left < 0)) & ((-distance <= right) | (right < 0))
    if key_ranges is not None:
        begin, end = np.moveaxis(key_ranges, -1, 0)[:, :, None, :, None]
        visible = visible & (keys >= begin) & (keys < end)
    if mask is not None and mask.ndim == 4:
        mask = np.tile(mask, (q.shape[0] // mask.shape[0], q.shape[1] // mask.shape[1], 1, 1))
    if mask_factors is not None:
        mask = mask.astype(np.float64) * per_head(mask_factors)
    if mask is not None and mask.dtype == bool:
        visible = visible & mask
    elif mask is not None:
        scores = scores + mask.astype(np.float64)
    scores = np.where(visible, scores, -np.inf)

    lse = np.logaddexp.reduce(scores, axis=3, keepdims=True)
    if sinks is not None:
        lse = np.logaddexp(lse, np.where(tokens < q_lengths, per_head(sinks), -np.inf))
    weights = np.exp(scores - np.where(np.isfinite(lse), lse, 0))
    out = weights @ v
    noise = np.sqrt(max(v.shape[3], 32) * np.sum(weights**2, axis=3))
    norm = np.maximum(np.linalg.norm(out, axis=3), noise)
    if gate is not None:
        out = out / (1 + np.exp(-gate.astype(np.float64)))
    return out, lse[..., 0], norm


def assert_attention(found, q, k, v, **options):
    expected, _, norm = reference(q, k, v, **options)
    tolerance = max(TOLERANCES.get(x.dtype, 0) for x in (q, k, found))
    assert found.shape == expected.shape
    error = np.linalg.norm(found.astype(np.float64) - expected, axis=3)
    assert np.all(error <= tolerance * (2 if q.shape[3] < 32 else 1) * norm)


def listed_keys(block_mask, block_size, heads, positions, keys):
    """The boolean mask [heads, queries, keys] of a mask of blocks [layouts, rows, columns]."""
    layouts = np.arange(heads) % len(block_mask)
    return block_mask[
        np.ix_(layouts, np.array(positions) // block_size, np.arange(keys) // block_size)
    ]


def mask_of_lists(indices, keys):
    mask = np.zeros((*indices.shape[:-1], keys + 1), bool)
    np.put_along_axis(mask, np.asarray(indices), True, axis=-1)  # -1 goes to the spare key.
    return mask[..., :keys]


def rotary_tables(positions, pairs):
    angles = np.arange(positions)[:, None] * 1e4 ** (-np.arange(pairs) / pairs)
    return np.cos(angles), np.sin(angles)


def hadamard_rotated(rows):
    """As the caches that Foveal owns rotate their keys. It is its own inverse."""
    run = np.gcd(rows.shape[-1], 128)
    signs = (-1.0) ** np.bitwise_count(np.arange(run)[:, None] & np.arange(run))
    return (rows.reshape(-1, run) @ signs / np.sqrt(run)).reshape(rows.shape).astype(rows.dtype)


def rms_normed(x, norm):
    x = x.astype(np.float64)
    return x * norm.weight / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + norm.eps)


def rotated(x, rotary, positions):
    turns = (rotary.cos + 1j * rotary.sin)[positions]
    pairs = np.arange(turns.shape[-1])
    first, second = (
        (2 * pairs, 2 * pairs + 1) if rotary.interleaved else (pairs, pairs + len(pairs))
    )
    result = x.astype(np.float64)
    turned = (result[..., first] + 1j * result[..., second]) * turns
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


def quantized(rows):
    """The codes and scales of an int8 cache."""
    rows = rows.astype(np.float32)
    starts = np.arange(0, rows.shape[-1], 64)
    scales = (np.maximum.reduceat(np.abs(rows), starts, axis=-1) / 127).astype(np.float16)
    each = scales[..., np.arange(rows.shape[-1]) // 64].astype(np.float32)
    return np.clip(np.rint(rows / each), -127, 127).astype(np.int8), scales


def foveal_command(*arguments, **options):
    command = [ROOT / "build" / "foveal", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
