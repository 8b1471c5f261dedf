"""The formats of a cache against the `gguf` package and `ml_dtypes`, and `copy_rows`."""

import importlib.util
import itertools

import foveal
import ml_dtypes
import numpy as np
import pytest
from support import assert_attention, random_qkv, rotary_tables

pytestmark = pytest.mark.wide
if importlib.util.find_spec("gguf"):
    import gguf

FP8 = "float8_e4m3fn"
WRITTEN = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1"]
ALL = [*WRITTEN, "iq4_nl", FP8]
HEAD_SCALES = np.array([0.013, 0.5], np.float32)


def ggml_type(name):
    return gguf.GGMLQuantizationType[name.upper()]


def encoded(rows, name):
    if name == FP8:
        quotients = np.clip(rows.astype(np.float32) / HEAD_SCALES[:, None, None], -448, 448)
        return foveal.Quantized(quotients.astype(FP8).view(np.uint8), name, HEAD_SCALES)
    if name != "iq4_nl":
        return foveal.Quantized(gguf.quantize(rows.astype(np.float32), ggml_type(name)), name)
    # gguf does not write it, but any codes will do.
    blocks = np.random.default_rng(0).integers(0, 256, (rows.size // 32, 18), np.uint8)
    blocks[:, :2] = (rows.reshape(-1, 32)[:, :1] / 70).astype(np.float16).view(np.uint8)
    return foveal.Quantized(blocks.reshape(*rows.shape[:-1], -1), name)


def decoded(cached):
    if cached.format == FP8:
        return cached.data.view(FP8).astype(np.float64) * cached.scale[:, None, None]
    return gguf.dequantize(cached.data, ggml_type(cached.format))


def empty_like(cached):
    return foveal.Quantized(np.zeros_like(cached.data), cached.format, cached.scale)


def assert_reads(k_name, v_name, head_dim, device):
    q, k, v = random_qkv(head_dim=head_dim)
    k, v = encoded(k, k_name), encoded(v, v_name)
    found = foveal.attention(q, k, v, causal=True, device=device)
    assert_attention(found, q, decoded(k), decoded(v), causal=True)


@pytest.mark.parametrize(("k_name", "v_name"), list(itertools.pairwise([*ALL, ALL[0]])))
def test_each_format_is_read_as_its_oracle_reads_it(device, k_name, v_name):
    assert_reads(k_name, v_name, 96, device)


@pytest.mark.parametrize("head_dim", [32, 96, 128, 576])
def test_every_pair_of_formats_is_read(head_dim):
    for k_name, v_name in itertools.product(ALL, ALL):
        assert_reads(k_name, v_name, head_dim, "cpu")


@pytest.mark.parametrize(("k_name", "v_name"), [("q8_0", "q4_0"), ("q4_1", "q5_0"), ("q5_1", FP8)])
def test_append_gives_the_oracles_bytes(device, k_name, v_name):
    _, k, v = random_qkv(np.float32, lengths=(1, 300), head_dim=96)
    for rows in (k, v):
        rows *= np.geomspace(1e-3, 1e3, 300, dtype=np.float32)[:, None]
        rows[0] = rows[0].astype(np.float16)  # Fewer digits make more ties.
        rows[1, 0, 100:] = rows[1, 0, 100:].round() + 0.5
    expected = encoded(k, k_name), encoded(v, v_name)
    found = [empty_like(cached) for cached in expected]
    foveal.append(k, v, *found, device=device)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours.data, theirs.data)


def test_every_float16_becomes_the_fp8_of_ml_dtypes(device):
    rows = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, 1, 512, 128)
    found = np.zeros(rows.shape, ml_dtypes.float8_e4m3fn)
    foveal.append(rows, None, found, None, device=device)
    expected = np.where(np.isfinite(rows), np.clip(rows, -448, 448), np.nan).astype(FP8)
    np.testing.assert_array_equal(found.astype(np.float32), expected.astype(np.float32))


def test_blocks_stay_on_the_device_in_a_token_major_pool(device):
    q, k, v = random_qkv(head_dim=96)
    pools = [foveal.Tensor(np.zeros((7, 16, 2, size), np.uint8), device) for size in (102, 54)]
    k_cache = foveal.Quantized(pools[0].swapaxes(1, 2), "q8_0")
    v_cache = foveal.Quantized(pools[1].swapaxes(1, 2), "q4_0")
    slots = foveal.Paged([[5, 0, 3], [6, 1, 2]])
    foveal.append(k, v, k_cache, v_cache, slots=slots)
    found = foveal.attention(q, k_cache, v_cache, slots=slots, kv_lengths=[37, 37])
    assert_attention(found, q, decoded(encoded(k, "q8_0")), decoded(encoded(v, "q4_0")))


@pytest.mark.parametrize(
    ("k", "message"),
    [
        (foveal.Quantized(np.zeros((2, 2, 37, 35), np.uint8), "q8_0"), "rows of 35 bytes"),
        (foveal.Quantized(np.zeros((2, 2, 37, 34), np.uint8), "q8_0"), "head size of 32"),
        (foveal.Quantized(np.zeros((2, 2, 37, 136), np.uint8)[..., ::2], "q8_0"), "adjacent"),
        (foveal.Quantized(np.zeros((2, 2, 37, 68), np.float16), "q8_0"), "must be uint8"),
        (foveal.Quantized(np.zeros((2, 2, 37, 68), np.uint8), "q8_0", 2), "scales in its blocks"),
        (foveal.Quantized(np.zeros((2, 2, 37, 64), np.uint8), "int8"), "foveal.Int8"),
        (foveal.Quantized(np.zeros((2, 2, 37, 64), np.uint8), "q3_k"), "must be one of"),
        (foveal.Quantized(np.zeros((2, 2, 37, 64), np.uint8), FP8, [1, 2, 3]), "k_scales"),
        (np.zeros((2, 2, 37, 68), np.uint8), "foveal.Quantized"),
    ],
)
def test_a_wrong_cache_is_named(k, message):
    q, _, v = random_qkv()
    with pytest.raises(ValueError, match=message):
        foveal.attention(q, k, v, device="cpu")


def test_iq4_nl_is_not_written():
    _, k, _ = random_qkv()
    with pytest.raises(ValueError, match="reads but does not write"):
        foveal.append(k, None, encoded(k, "iq4_nl"), None, device="cpu")
    with pytest.raises(ValueError, match="reads but does not write"):
        foveal.KVCache(1, 1, 8, 64, dtype="iq4_nl", device="cpu")
    with pytest.raises(ValueError, match="head size is 80, but q4_0 has blocks of 32"):
        foveal.KVCache(1, 1, 8, 80, dtype="q4_0", device="cpu")


@pytest.mark.parametrize("seed", range(5))
def test_copy_rows_is_numpys_assignment(device, seed):
    generator = np.random.default_rng(seed)
    _, k, v = random_qkv(lengths=(1, 40), head_dim=96, seed=seed)
    caches = encoded(k, "q5_0"), encoded(v, FP8)
    sources = generator.integers(0, [2, 40], (30, 2))
    targets = np.stack(np.divmod(generator.permutation(80)[:30], 40), axis=1)
    expected = [cached.data.copy() for cached in caches]
    for rows in expected:
        rows[targets[:, 0], :, targets[:, 1]] = rows[sources[:, 0], :, sources[:, 1]]
    foveal.copy_rows(*caches, np.hstack([sources, targets]), device=device)
    np.testing.assert_equal([cached.data for cached in caches], expected)


def test_copy_rows_goes_from_pages_to_another_cache():
    _, pool, _ = random_qkv(batch=5, lengths=(1, 4))
    out, table = np.zeros((1, 2, 9, 64), np.float16), foveal.Paged([[4, 0, 2]])
    foveal.copy_rows(pool, None, [[0, 3, 0, 1]], rows=7, slots=table, k_out=out, device="cpu")
    np.testing.assert_array_equal(out[0, :, 1:8], np.hstack(pool[[4, 0, 2]])[:, 3:10])
    assert not out[0, :, [0, 8]].any()
    for moves, message in [
        ([[0, 6, 0, 0]], "move 0 has 7 rows at position 6 of sequence 0, but k_cache"),
        ([[0, 0, 0, 0], [0, 0, 0, 1]], "two rows to slot 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            foveal.copy_rows(pool, None, moves, rows=7, slots=table, k_out=out, device="cpu")


@pytest.mark.parametrize("take_turns", [False, True])
def test_each_pair_turns_by_the_position_of_its_section(take_turns):
    x, _, _ = random_qkv(np.float32, head_dim=16)
    tables = rotary_tables(50, 8)
    positions = np.random.default_rng(0).integers(0, 50, (3, 2, 5))
    rotary = foveal.Rotary(*tables, False, positions, (3, 3, 2), take_turns)
    axes = [0, 1, 2, 0, 1, 2, 0, 1] if take_turns else [0, 0, 0, 1, 1, 1, 2, 2]
    turns = (tables[0] + 1j * tables[1])[np.moveaxis(positions[axes], 0, -1), np.arange(8)]
    expected = (x[..., :8] + 1j * x[..., 8:]) * turns[:, None]
    found = foveal.norm_rotary(x, rotary=rotary, device="cpu")
    np.testing.assert_allclose(found[..., :8] + 1j * found[..., 8:], expected, atol=1e-5)
    with pytest.raises(ValueError, match="sections has 9 pairs, but the tables have 8"):
        foveal.norm_rotary(x, rotary=foveal.Rotary(*tables, sections=(3, 3, 3)), device="cpu")
