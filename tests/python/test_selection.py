"""`top_k`, `score`, `select`, `pool` and index lists, against NumPy."""

import foveal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_attention, mask_of_lists, random_qkv, rms_normed, rotary_tables, rotated


def stable_top_k(scores, k):
    best = np.sort(np.argsort(-scores.astype(np.float64), kind="stable")[:k])  # NaN sorts last.
    return np.pad(best, (0, k - len(best)), constant_values=-1)


SPECIAL = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, -1e-45, 3.4e38, -3.4e38]
DISTRIBUTIONS = {
    "any bits": lambda random, n: random.integers(0, 2**32, n, np.uint32).view(np.float32),
    "last bits": lambda random, n: (0x3F800000 + random.integers(0, 5, n, np.uint32)).view("f4"),
    "one digit": lambda random, n: (0xBF800000 + random.integers(0, 2048, n, np.uint32)).view("f4"),
    "special": lambda random, n: random.choice(SPECIAL, n),
    "mostly zero": lambda random, n: np.maximum(random.standard_normal(n) - 2, 0),
    "rising": lambda random, n: np.arange(n) // 3,
    "falling": lambda random, n: -(np.arange(n) // 3),
    "equal": lambda random, n: np.full(n, random.choice(SPECIAL)),
}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(0, 2**32),
    st.integers(0, 70) | st.integers(8185, 8200) | st.integers(16000, 70000),
    st.integers(0, 40) | st.sampled_from([512, 2048, 9000]),
    st.sampled_from([np.float32, np.float32, np.float16]),
)
def test_top_k_equals_a_stable_sort(device, seed, length, k, dtype):
    random = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        rows = np.array([draw(random, length).astype(dtype) for draw in DISTRIBUTIONS.values()])
        lengths = np.where(random.random(8) < 0.7, length, random.integers(0, length + 1, 8))
        expected = [stable_top_k(row[:n], k) for row, n in zip(rows, lengths, strict=True)]
    found = foveal.top_k(rows, k, lengths=lengths, device=device)
    np.testing.assert_array_equal(found, np.array(expected, np.int32), strict=True)


def whole_numbers(*shape, seed=0):
    """Their scores are exact, so ties are the same in any arithmetic."""
    return np.random.default_rng(seed).integers(-1, 2, shape).astype(np.float32)


def expected_list(scores, tokens, budget, size, fills):
    order = np.argsort(-scores[: tokens // size], kind="stable")
    tail = np.arange(tokens // size * size, tokens)
    room = budget + (size - 1 - len(tail) if fills else 0)
    chosen = np.sort([*(order[:, None] * size + np.arange(size)).ravel()[:room], *tail])
    return np.pad(chosen, (0, budget + size - 1 - len(chosen)), constant_values=-1)


@pytest.mark.parametrize(("size", "fills"), [(4, False), (4, True), (1, True), (7, True)])
def test_select_on_either_side_of_the_budget(device, size, fills):
    q, k = whole_numbers(1, 4, 50, 128), whole_numbers(1, 64 // size, 128, seed=1)
    weights = whole_numbers(1, 4, 50, seed=2) + 0.5
    options = {"block_size": size, "weights": weights, "kv_lengths": [62], "device": device}
    scores = np.einsum("hs,hsn->sn", weights[0], np.maximum(q[0] @ k[0].T, 0))
    is_seen = np.arange(k.shape[1]) < np.arange(13, 63)[:, None] // size
    np.testing.assert_array_equal(
        foveal.score(q, k, **options)[0], np.where(is_seen, scores, -np.inf)
    )
    found = foveal.select(q, k, budget=28, fill_budget=fills, **options)
    expected = [expected_list(scores[token], 13 + token, 28, size, fills) for token in range(50)]
    np.testing.assert_array_equal(found, [[expected]])


@pytest.mark.wide
def test_select_works_through_more_queries_than_its_scratch_holds(device):
    # Only the first blocks are seen, which keeps it quick. Each sequence is two tiles.
    q, k = whole_numbers(2, 4, 40, 128), whole_numbers(2, 1, 128, seed=1)
    keys = np.broadcast_to(k, (2, 2**20, 128))
    found = foveal.select(q, keys, budget=8, kv_lengths=[60, 45], q_lengths=[40, 33], device=device)
    expected = np.broadcast_to(np.arange(8), found.shape).copy()
    expected[1, :, 33:] = -1
    np.testing.assert_array_equal(found, expected)


def test_pool_writes_only_the_blocks_that_new_tokens_complete(device):
    random = np.random.default_rng(0)
    k = random.standard_normal((2, 23, 32)).astype(np.float16)
    norm, rotary = foveal.RmsNorm(random.standard_normal(32)), foveal.Rotary(*rotary_tables(23, 8))
    means = k[:, :20].astype(np.float64).reshape(2, 5, 4, 32).mean(axis=2)
    expected = rotated(rms_normed(means, norm), rotary, np.arange(0, 20, 4))
    options = {"norm": norm, "rotary": rotary, "device": device}
    np.testing.assert_allclose(foveal.pool(k, 4, **options), expected, atol=1e-5)

    out = np.zeros((2, 5, 32), np.float32)
    foveal.pool(k, 4, kv_lengths=[13, 11], new_lengths=[6, 3], out=out, **options)
    expected[0, [0, 3, 4]] = expected[1] = 0
    np.testing.assert_allclose(out, expected, atol=1e-5)


@pytest.mark.wide
def test_deepseek_shapes_go_through_select_and_attention(device):
    random = np.random.default_rng(0)
    index_q, index_k = whole_numbers(1, 64, 4, 128), whole_numbers(1, 300, 128, seed=1)
    weights = whole_numbers(1, 64, 4, seed=2)
    inputs = [foveal.Tensor(x, device) for x in (index_q, index_k)]
    indices = foveal.select(*inputs, budget=64, weights=weights)
    scores = np.einsum("hs,hsn->sn", weights[0], np.maximum(index_q[0] @ index_k[0].T, 0))
    expected = [stable_top_k(scores[token, : 297 + token], 64) for token in range(4)]
    np.testing.assert_array_equal(indices.numpy()[0, 0], expected)

    q = random.standard_normal((1, 128, 4, 576)).astype(np.float16)
    k = random.standard_normal((1, 1, 300, 576)).astype(np.float16)
    found = foveal.attention(q, k, k[..., :512], scale=0.04, indices=indices)
    assert_attention(found, q, k, k[..., :512], scale=0.04, mask=mask_of_lists(indices, 300))


def test_a_kv_cache_takes_index_lists(device):
    q, k, v = random_qkv()
    cache = foveal.KVCache(2, 2, 64, 64, device=device)
    cache.append(k, v)
    indices = np.broadcast_to([30, -1, 2, 63, 36], (2, 1, 5, 5))
    found = cache.attend(q, indices=indices, causal=True)
    assert_attention(found, q, k, v, causal=True, mask=mask_of_lists(indices, 64)[..., :37])


@pytest.mark.parametrize(
    ("indices", "words"),
    [
        ([[[[1, -2]]]], "indices holds -2 for token 0 of sequence 0"),
        ([[[[3, 1, 3]]]], "indices lists key 3 twice"),
        ([[[[1]] * 2]], r"indices has the shape \[1, 1, 2, 1\]"),
        ([[[[1]]] * 4], r"1 or kv_heads, q_length, keys\] = \[1, 2, 1, 1\]"),
    ],
)
def test_bad_lists_are_refused(device, indices, words):
    with pytest.raises(ValueError, match=words):
        foveal.attention(*random_qkv(batch=1, lengths=(1, 9)), indices=indices, device=device)


def test_bad_numbers_on_the_device_are_errors(device):
    def numbers(values):
        return foveal.Tensor(np.array(values, np.int32), device)

    with pytest.raises(ValueError, match="indices holds a negative number"):
        foveal.attention(*random_qkv(batch=1, lengths=(1, 9)), indices=numbers([[[[1, -2]]]]))
    with pytest.raises(ValueError, match=r"top_k: lengths holds .* past the scores"):
        foveal.top_k(whole_numbers(1, 9), 2, lengths=numbers([10]))


Q, K = whole_numbers(1, 4, 2, 128), whole_numbers(1, 5, 128)
ENDLESS = np.broadcast_to(K[:, :1], (1, 2**25 + 1, 128))
BLOCKS = foveal.BlockLayout([[0, 1]], [[0]], 16)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: foveal.select(Q, K, budget=6, block_size=4), "budget is 6, which is no multiple"),
        (lambda: foveal.select(Q, K, budget=0), "budget is 0"),
        (lambda: foveal.select(Q, K, budget=4, block_size=4, kv_lengths=[24]), "range 0 to 23"),
        (lambda: foveal.select(Q, K[..., :64], budget=4), r"index_k has the shape \[1, 5, 64\]"),
        (lambda: foveal.select(Q, K, budget=4, weights=[1.0]), "weights has 1 axes"),
        (lambda: foveal.select(Q, ENDLESS, budget=4), "blocks in index_k is 33554433"),
        (lambda: foveal.top_k(K, 2), r"scores has 3 axes, but must be \[rows, scores\]"),
        (lambda: foveal.top_k(K[0], -1), "k is -1"),
        (lambda: foveal.top_k(K[0], 2, lengths=[1, 2, 3, 4, 129]), r"lengths\[4\] is 129"),
        (lambda: foveal.pool(K, 2, kv_lengths=[2], new_lengths=[3]), r"new_lengths\[0\] is 3"),
        (lambda: foveal.pool(K, 2, out=np.zeros((1, 1, 128), "f4")), "out has room for 1 blocks"),
        (lambda: foveal.pool(K, 2, rotary=foveal.Rotary(*rotary_tables(2, 4))), "at position 2"),
        (lambda: foveal.attention(Q, Q, Q, indices=[[[[0]] * 2]], blocks=BLOCKS), "both given"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
