"""A decode step does no work for the whole context.

The tests take no times. A number that cannot be used lies where the step has no need to look.
"""

import tracemalloc

import foveal
import numpy as np
import pytest
from onnx_support import grouped_step, sparse_step
from support import random_qkv, rotary_tables

ROWS = 10_000
TABLES = rotary_tables(ROWS, 16)
SEEDS = range(12)


def tables_with_only(rows):
    """And their neighbours, since a short run of rows is converted whole."""
    is_near = (abs(np.arange(ROWS)[:, None] - np.array([0, *rows])) <= 80).any(axis=1)
    return [np.where(is_near[:, None], table, 1e300) for table in TABLES]


def resident_tables(device):
    return [foveal.Tensor(table.astype(np.float32), device) for table in TABLES]


def placed(numbers, device, seed):
    numbers = np.asarray(numbers, np.int32)
    return foveal.Tensor(numbers, device) if seed % 2 else numbers


@pytest.mark.parametrize("seed", SEEDS)
def test_norm_rotary_converts_only_its_rows(device, seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal((3, 2, 4, 64)).astype(np.float32)
    counts, totals = random.integers(0, 5, 3), random.integers(4, ROWS + 1, 3)
    rows = [row for n, total in zip(counts, totals, strict=True) for row in range(total - n, total)]
    positions, numbers = None, {"kv_lengths": totals, "q_lengths": counts}
    if seed % 3 == 1:
        x = x.swapaxes(1, 2).reshape(12, 2, 64)
        numbers = {"kv_lengths": totals, "q_starts": np.cumsum([0, *counts])}
    elif seed % 3 == 2:
        rows = random.integers(0, ROWS, 12)
        positions = placed(rows.reshape(3, 4), device, seed)
    options = {name: placed(values, device, seed) for name, values in numbers.items()}
    found, expected = (
        foveal.norm_rotary(
            x, rotary=foveal.Rotary(*tables, False, positions), **options, device=device
        )
        for tables in (tables_with_only(rows), resident_tables(device))
    )
    np.testing.assert_array_equal(found, expected)


def test_a_cache_converts_only_the_rows_of_its_step(device):
    q, k, v = random_qkv(lengths=(1, 901))

    def last_step(tables):
        cache = foveal.KVCache(2, 2, ROWS, 64, device=device)
        cache.append(k[:, :, 1:], v[:, :, 1:], new_lengths=[900, 5])
        cache.append(k[:, :, :1], v[:, :, :1], rotary=foveal.Rotary(*tables))
        return cache.attend(q, rotary=foveal.Rotary(*tables))

    found = last_step(tables_with_only([5, 900]))
    np.testing.assert_array_equal(found, last_step(resident_tables(device)))


@pytest.mark.parametrize("seed", SEEDS)
def test_pool_converts_only_its_rows(device, seed):
    random = np.random.default_rng(seed)
    k = random.standard_normal((2, ROWS, 64)).astype(np.float32)
    counts, totals = random.integers(0, 12, 2), random.integers(12, ROWS + 1, 2)
    rows = [4 * i for n, t in zip(counts, totals, strict=True) for i in range((t - n) // 4, t // 4)]
    options = {"kv_lengths": placed(totals, device, seed), "new_lengths": counts, "device": device}
    found, expected = (
        foveal.pool(k, 4, rotary=foveal.Rotary(*tables), **options)
        for tables in (tables_with_only(rows), resident_tables(device))
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("make_step", [grouped_step, sparse_step])
def test_onnx_converts_only_its_rows(device, make_step, seed):
    step = make_step(seed, np.float16, "decode", False, "halves")
    rows = step.inputs.get("position_ids", step.lengths - 1).ravel()
    lengths = "seqlens_k" if make_step is grouped_step else "key_total_sequence_lengths"
    step.inputs[lengths] = placed(step.inputs[lengths], device, seed)

    def run(tables):
        step.inputs["cos_cache"], step.inputs["sin_cache"] = tables
        return step.run(device, lambda x: x if isinstance(x, foveal.Tensor) else x.copy())

    np.testing.assert_equal(run(tables_with_only(rows)), run(resident_tables(device)))


def test_a_bad_number_that_the_step_needs_is_still_an_error(device):
    x = np.ones((2, 1, 1, 64), np.float32)
    with pytest.raises(ValueError, match=r"rotary\.cos holds a number that float32 cannot"):
        rotary = foveal.Rotary(*tables_with_only([4]))
        foveal.norm_rotary(x, rotary=rotary, kv_lengths=[5, 900], device=device)
    for lengths in ([5, ROWS + 1], [-7, 900]):
        with pytest.raises(ValueError, match=r"rotary|kv_lengths"):
            options = {"rotary": foveal.Rotary(*TABLES), "kv_lengths": placed(lengths, device, 1)}
            foveal.norm_rotary(x, **options)


def test_only_the_rows_in_use_of_a_large_layout_are_checked(device):
    q, k, v = random_qkv(lengths=(1, 40))
    good = foveal.BlockLayout.local_strided(4096, 16, local_blocks=2, stride=2)
    bad = foveal.BlockLayout(good.row_offsets, good.columns.copy(), 16)
    bad.columns[0, good.row_offsets[0, 100]] = -5
    found, expected = (foveal.attention(q, k, v, blocks=b, device=device) for b in (bad, good))
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="is -5"):
        foveal.attention(q, k, v, blocks=bad, query_offset=1600, device=device)


@pytest.mark.parametrize(
    "options",
    [
        {"mask": np.broadcast_to(np.zeros(2048), (2, 4, 64, 2048))},
        {"blocks": foveal.BlockLayout.local_strided(2**15, 16, local_blocks=2, stride=2)},
    ],
    ids=["a broadcast float64 mask", "int32 arrays"],
)
def test_large_arguments_are_not_copied(options):
    q, k, v = random_qkv(lengths=(64, 2048))
    tracemalloc.start()
    try:
        foveal.attention(q, k, v, **options, device="cpu")
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
