"""Caches that the caller holds: `append`, `norm_rotary`, and the kinds that `attention` reads."""

import subprocess
import sys

import foveal
import numpy as np
import pytest
from support import (
    ROOT,
    assert_attention,
    quantized,
    random_qkv,
    rms_normed,
    rotary_tables,
    rotated,
)


@pytest.mark.parametrize("interleaved", [False, True])
def test_norm_rotary_agrees_with_numpy(interleaved):
    x, _, _ = random_qkv(np.float32)
    norm = foveal.RmsNorm(np.linspace(-1, 2, 64), 0.1)
    tables = rotary_tables(900, 12)
    rotary = foveal.Rotary(*tables, interleaved)
    found = foveal.norm_rotary(x, norm=norm, rotary=rotary, kv_lengths=[900, 505])
    positions = np.array([[895], [500]]) + np.arange(5)
    expected = rotated(rms_normed(x, norm), rotary, positions[:, None])
    np.testing.assert_allclose(found, expected, atol=1e-5)

    in_place = foveal.Tensor(x)
    rotary = foveal.Rotary(*tables, interleaved, positions)
    assert foveal.norm_rotary(in_place, norm=norm, rotary=rotary, out=in_place) is in_place
    np.testing.assert_array_equal(in_place.numpy(), found)


def test_append_fills_the_callers_int8_arrays():
    q, k, v = random_qkv(head_dim=128)
    caches = [
        foveal.Int8(np.zeros((2, 2, 40, 128), np.int8), np.full((2, 2, 40, 2), np.nan, np.float16))
        for _ in "kv"
    ]
    foveal.append(k, v, *caches)
    for cache, rows in zip(caches, (k, v), strict=True):
        codes, scales = quantized(rows)
        np.testing.assert_array_equal(cache.codes[:, :, :37], codes)
        np.testing.assert_array_equal(cache.scales[:, :, :37], scales)
        assert np.isnan(cache.scales[:, :, 37:]).all()
    stored = [(c.codes * np.repeat(c.scales.astype(float), 64, 3))[:, :, :37] for c in caches]
    assert_attention(foveal.attention(q, *caches, kv_lengths=[37, 37]), q, *stored)


def test_a_paged_pool_on_the_device():
    q, k, v = random_qkv()
    pools = [foveal.Tensor(np.full((7, 2, 16, 64), np.nan, np.float16)) for _ in "kv"]
    slots = foveal.Paged([[5, 0, 3], [6, 1, -1]])
    foveal.append(k, v, *pools, new_lengths=[37, 20], slots=slots)
    np.testing.assert_array_equal(pools[1].numpy()[0], v[0, :, 16:32])
    found = foveal.attention(q, *pools, slots=slots, kv_lengths=[37, 20], causal=True)
    assert_attention(found, q, k, v, kv_lengths=[37, 20], causal=True)


def test_a_ring_in_host_memory():
    q, k, v = random_qkv()
    rings = np.zeros((2, 2, 2, 14, 64), np.float16)
    for end in range(1, 38):
        step = np.s_[:, :, end - 1 : end]
        foveal.append(k[step], v[step], *rings, kv_lengths=[end, end], slots=foveal.Ring())
    options = {"causal": True, "window": 10, "kv_lengths": [37, 37]}
    assert_attention(
        foveal.attention(q, *rings, slots=foveal.Ring(), **options), q, k, v, **options
    )


def test_a_packed_batch_gives_the_bits_of_a_padded_one():
    q, k, v = random_qkv(batch=3, lengths=(30, 700))
    options = {"causal": True, "kv_lengths": [700, 650, 31], "batch_invariant": True}
    padded = foveal.attention(q, k, v, q_lengths=[1, 30, 2], **options)
    assert_attention(padded, q, k, v, q_lengths=[1, 30, 2], causal=True, kv_lengths=[700, 650, 31])

    def pack(rows):  # With a last token that belongs to no sequence.
        return np.concatenate([rows[0, :, :1], rows[1], rows[2, :, :3]], axis=1).swapaxes(0, 1)

    out, lse = foveal.attention(pack(q), k, v, q_starts=[0, 1, 31, 33], return_lse=True, **options)
    np.testing.assert_array_equal(out, pack(padded))
    assert lse.shape == (34, 4)
    assert np.all(lse[-1] == -np.inf)


Q, K, V = random_qkv(lengths=(4, 16))
PACKED = Q[0].swapaxes(0, 1)
CODES = foveal.Int8(*quantized(K))
RING = {"slots": foveal.Ring(), "causal": True, "kv_lengths": [99, 99]}


@pytest.mark.parametrize(
    ("words", "arguments", "options"),
    [
        ("k is int8, but k_scales is missing", (Q, CODES.codes, CODES.codes), {}),
        ("v is i32, but must be", (Q, CODES, V.astype(np.int32)), {}),
        ("k_scales has the shape", (Q, foveal.Int8(CODES.codes, K), CODES), {}),
        (r"page_table\[1, 0\] is 2", (Q, K, V), {"slots": foveal.Paged([[0], [2]])}),
        ("page_table has 1 rows", (Q, K, V), {"slots": foveal.Paged([[0]])}),
        ("no power of two", (Q, K[:, :, :6], V[:, :, :6]), {"slots": foveal.Paged([[0], [1]])}),
        ("a ring needs a window", (Q, K, V), RING),
        ("window of 14 and 4 queries, which need 17", (Q, K, V), {**RING, "window": 14}),
        ("no query offset", (Q, K, V), {**RING, "window": 2, "query_offset": 0}),
        ("must be a foveal.Paged or a foveal.Ring", (Q, K, V), {"slots": "ring"}),
        (r"q_starts\[2\] is 1, less than", (PACKED, K, V), {"q_starts": [0, 3, 1]}),
        (r"q_starts\[2\] is 5, outside", (PACKED, K, V), {"q_starts": [0, 3, 5]}),
        (r"must be \[tokens, heads, head_dim\]", (Q, K, V), {"q_starts": [0, 1, 2]}),
        ("both given", (PACKED, K, V), {"q_starts": [0, 1, 2], "q_lengths": [1, 1]}),
    ],
)
def test_attention_names_what_is_wrong_with_a_cache(words, arguments, options):
    with pytest.raises(ValueError, match=f"^attention: .*{words}"):
        foveal.attention(*arguments, **options)


def test_two_outputs_may_not_share_host_memory():
    cache = K.copy()
    with pytest.raises(ValueError, match="k_cache overlaps v_cache"):
        foveal.append(K, V, cache, cache)
    np.testing.assert_array_equal(cache, K)


def test_a_bad_length_on_the_device_leaves_rows_in_place_alone():
    x, rotary = foveal.Tensor(Q), foveal.Rotary(*rotary_tables(9, 8))
    for name in ("kv_lengths", "q_lengths"):
        with pytest.raises(ValueError, match=f"{name} holds"):
            foveal.norm_rotary(x, rotary=rotary, out=x, **{name: foveal.Tensor(np.int32([-1, -1]))})
        np.testing.assert_array_equal(x.numpy(), Q)


def test_bad_numbers_on_the_device_are_errors_too():
    def on_device(numbers):
        return foveal.Tensor(np.array(numbers, np.int32))

    with pytest.raises(ValueError, match="a page that is not in the pool"):
        foveal.attention(Q, K, V, slots=foveal.Paged(on_device([[0], [-1]])))
    with pytest.raises(ValueError, match="q_starts falls"):
        foveal.attention(PACKED, K, V, q_starts=on_device([0, 3, 1]))
    assert_attention(foveal.attention(Q, K, V, slots=foveal.Paged(on_device([[0], [1]]))), Q, K, V)


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (r"kv_lengths\[1\] is 17, outside the range 0 to 16", {"kv_lengths": [4, 17]}),
        ("must count the sequence's 4 new rows", {"kv_lengths": [4, 3]}),
        (r"page_table\[1, 0\] is -1", {"slots": foveal.Paged([[0], [-1]])}),
        ("two new rows to slot 0 of page 1", {"slots": foveal.Paged([[1], [1]])}),
        (
            "one for each of 4 tokens",
            {"rotary": foveal.Rotary(*rotary_tables(9, 8), False, [[5], [7]])},
        ),
        (
            "is 9 for token 3",
            {
                "rotary": foveal.Rotary(*rotary_tables(9, 8), False, [0, 1, 2, 9]),
                "kv_lengths": foveal.Tensor(np.array([4, 4], np.int32)),
            },
        ),
        ("rotates 66 channels", {"rotary": foveal.Rotary(*rotary_tables(9, 33))}),
        ("the rotary tables have 3 rows", {"rotary": foveal.Rotary(*rotary_tables(3, 8))}),
        (
            "is -1 for token 2",
            {"rotary": foveal.Rotary(*rotary_tables(9, 8), False, [0, 1, -1, 2])},
        ),
        (r"^append: norm.weight has the shape \[8\]", {"norm": foveal.RmsNorm(np.ones(8))}),
        ("norm.eps is -1", {"norm": foveal.RmsNorm(np.ones(64), -1)}),
        ("must be a foveal.Rotary", {"rotary": rotary_tables(9, 8)}),
    ],
)
def test_a_refused_append_writes_nothing(words, options):
    caches = foveal.Tensor(K), foveal.Tensor(V)
    with pytest.raises(ValueError, match=words):
        foveal.append(Q[:, :2], Q[:, 2:], *caches, **options)
    np.testing.assert_array_equal([cache.numpy() for cache in caches], [K, V])


def test_the_example_of_continuous_batching():
    example = ROOT / "examples" / "continuous_batching.py"
    assert subprocess.check_output([sys.executable, example], text=True).startswith("6 requests")
