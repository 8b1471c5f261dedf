"""Masks and their summaries, key ranges, two-sided windows and packed keys."""

import itertools

import foveal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_attention, quantized, random_qkv


def nearly_uniform(generator, shape):
    mask = np.full(shape, generator.random() < 0.5)
    mask.flat[generator.integers(0, mask.size, 3)] ^= True
    return mask


def scattered(generator, shape):
    run = generator.choice([1, 40, 64, 256])
    runs = generator.random((*shape[:3], shape[3] // run + 1)) < 0.3
    return runs.repeat(run, axis=3)[..., : shape[3]]


def wrapped_round(generator, shape):
    """A causal window in a ring."""
    newest = generator.integers(shape[3]) + np.arange(shape[2])[:, None]
    return np.broadcast_to((newest - np.arange(shape[3])) % shape[3] < shape[3] // 3 + 1, shape)


@st.composite
def masked_calls(draw):
    generator = np.random.default_rng(seed := draw(st.integers(0, 2**16)))
    lengths = draw(st.sampled_from([1, 3, 70])), draw(st.sampled_from([1, 63, 1024, 1300]))
    shape = [draw(st.sampled_from(sizes)) for sizes in ([1, 2, 4], [1, 2, 4], [1, lengths[0]])]
    pattern = draw(st.sampled_from([nearly_uniform, scattered, wrapped_round]))
    options = {"mask": pattern(generator, (*shape, lengths[1]))}
    if draw(st.booleans()):
        biases = generator.standard_normal(options["mask"].shape) * draw(st.sampled_from([0, 1]))
        options["mask"] = np.where(options["mask"], biases, -np.inf).astype(np.float16)
        options["mask_factors"] = generator.uniform(0.1, 2, 4)
    return random_qkv(batch=4, lengths=lengths, head_dim=32, seed=seed), options


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(call=masked_calls())
def test_a_summarized_mask_gives_the_reference(device, call):
    qkv, options = call
    summary = foveal.summarize_mask(options["mask"], device=device)
    out = foveal.attention(*qkv, **options, mask_summary=summary, device=device)
    assert_attention(out, *qkv, **options)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    window=st.tuples(st.integers(-1, 90), st.integers(-1, 90)),
    sequences=st.sampled_from([1, 2]),
    seed=st.integers(0, 2**16),
)
def test_ranges_and_windows_are_joined_by_and(device, window, sequences, seed):
    qkv = random_qkv(lengths=(40, 150), seed=seed)
    options = {
        "window": window,
        "key_ranges": np.random.default_rng(seed).integers(-20, 200, (sequences, 40, 2)),
    }
    assert_attention(foveal.attention(*qkv, **options, device=device), *qkv, **options)


def packed(rows):
    return rows[0].swapaxes(0, 1)


def test_packed_keys_belong_to_their_sequences_and_their_results_merge(device):
    q, k, v = random_qkv(batch=1, lengths=(9, 100))
    q_starts, kv_starts = [0, 4, 4, 9], [0, 30, 35, 100]
    ranges = np.tile([[0, 20], [20, 99]], (9, 1, 1))
    parts = [
        foveal.attention(
            *map(packed, (q, k, v)),
            q_starts=q_starts,
            kv_starts=kv_starts,
            key_ranges=ranges[:, part],
            return_lse=True,
            device=device,
        )
        for part in (0, 1)
    ]
    out, lse = foveal.merge(*zip(*parts, strict=True), device=device)
    assert lse.shape == (9, 4)
    for queries, keys in zip(*map(itertools.pairwise, (q_starts, kv_starts)), strict=True):
        found = out[slice(*queries)].swapaxes(0, 1)[None]
        assert_attention(found, q[:, :, slice(*queries)], *(x[:, :, slice(*keys)] for x in (k, v)))


def test_packed_keys_can_be_int8():
    q, k, v = map(packed, random_qkv(batch=1))
    keys, values = foveal.Int8(*quantized(k)), foveal.Int8(*quantized(v))
    starts = {"q_starts": [0, 2, 5], "kv_starts": [0, 7, 37], "device": "cpu"}
    found = foveal.attention(q, keys, values, **starts)
    np.testing.assert_allclose(found, foveal.attention(q, k, v, **starts), atol=0.03)


def test_a_packed_mask_has_a_summary_too():
    q, k, v = random_qkv(batch=1, lengths=(9, 1100))
    mask = np.arange(1100) % 500 < np.arange(1, 37).reshape(9, 4, 1)
    summary = foveal.summarize_mask(foveal.Tensor(mask, "cpu"), packed=True)
    assert (type(summary), summary.shape) == (foveal.Tensor, (1, 4, 3, 2))
    out = foveal.attention(packed(q), k, v, q_starts=[0, 9], mask=mask, mask_summary=summary)
    assert_attention(out.swapaxes(0, 1)[None], q, k, v, mask=mask.swapaxes(0, 1))


def test_a_promise_is_kept_or_an_error(device):
    qkv, mask = random_qkv(lengths=(1, 900)), np.arange(900) % 100 == 7
    out = foveal.attention(*qkv, mask=mask, max_visible_keys=9, device=device)
    assert_attention(out, *qkv, mask=mask)
    with pytest.raises(ValueError, match="more keys than max_visible_keys"):
        foveal.attention(*qkv, mask=mask, max_visible_keys=8, device=device)


@pytest.mark.parametrize("ring", [None, 16])
def test_a_cache_takes_two_sides(ring):
    q, k, v = random_qkv(lengths=(5, 20))
    cache = foveal.KVCache(2, 2, 40, 64, window=ring, device="cpu")
    cache.append(k, v)
    assert_attention(cache.attend(q, window=(9, 2)), q, k, v, window=(9, 2))


MASK = np.ones((5, 37), bool)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": (1, 2, 3)}, r"a number or \(left, right\)"),
        ({"window": (-2, 0)}, "each side must be at least 0, or -1"),
        ({"window": (1.5, 0)}, "must be an integer"),
        ({"key_ranges": np.zeros((5, 2), int)}, "key_ranges has 2 axes"),
        ({"key_ranges": np.zeros((2, 4, 2), int)}, "key_ranges has the shape"),
        ({"key_ranges": np.zeros((2, 5, 2))}, "key_ranges"),
        ({"kv_starts": [0, 5, 9]}, r"k has 4 axes, but must be \[tokens"),
        ({"mask": np.ones((3, 5, 37), bool)}, "does not broadcast"),
        ({"mask": MASK, "mask_factors": [1.0] * 4}, "needs an additive mask"),
        ({"mask": MASK, "mask_summary": np.zeros((1, 1, 1, 1), np.int32)}, "mask_summary has the"),
        ({"mask_summary": np.zeros((1, 1, 2, 1), np.int32)}, "mask is missing"),
        ({"max_visible_keys": 4}, "needs a mask"),
        ({"mask": MASK, "max_visible_keys": 0}, "max_visible_keys is 0"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        foveal.attention(*random_qkv(), **options, device="cpu")


@pytest.mark.parametrize("kv_starts", [[0, 9, 5], [0, 5, 38], [-1, 5, 9], [0, 37]])
def test_bad_starts_are_refused_on_the_host_and_in_a_buffer(device, kv_starts):
    qkv = map(packed, random_qkv(batch=1))
    call = {**dict(zip("qkv", qkv, strict=True)), "q_starts": [0, 2, 5], "device": device}
    for starts in (kv_starts, foveal.Tensor(np.int32(kv_starts), device)):
        with pytest.raises(ValueError, match="kv_starts"):
            foveal.attention(**call, kv_starts=starts)


@pytest.mark.wide
def test_a_mask_of_4096_by_131072_runs():
    generator = np.random.default_rng(0)
    q, k, v = random_qkv(batch=1, heads=(1, 1), lengths=(4096, 131072), head_dim=32)
    keys = np.sort(generator.choice(131072, 6, replace=False))
    mask = np.zeros((4096, 131072), bool)
    mask[:, keys] = shown = generator.random((4096, 6)) < 0.7
    out = foveal.attention(q, k, v, mask=mask, device="cpu")
    assert_attention(out, q, k[:, :, keys], v[:, :, keys], mask=shown)


@pytest.mark.wide
@pytest.mark.parametrize("window", [(3, 5), (0, 0), (-1, 2), (4, -1)])
def test_a_window_is_pytorchs_band(window):
    import torch

    q, k, v = map(torch.from_numpy, random_qkv(np.float32, lengths=(37, 37)))
    left, right = (37 if side < 0 else side for side in window)
    band = torch.ones(37, 37).triu(-left).tril(right).bool()
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, band, enable_gqa=True)
    torch.testing.assert_close(foveal.attention(q, k, v, window=window, device="cpu"), expected)
