"""A GPU runs a call on host memory in parts by heads, once its output has 16 MiB."""

import foveal
import numpy as np
import pytest
from support import assert_attention, listed_keys, mask_of_lists, quantized, random_qkv, reference

BATCH, HEADS, KV_HEADS, QUERIES, KEYS = 2, 12, 6, 1040, 20


@pytest.fixture(scope="module")
def qkv():
    """Three parts, of two KV heads each."""
    q, k, v = random_qkv(
        np.float32, batch=BATCH, heads=(HEADS, KV_HEADS), lengths=(QUERIES, KEYS), head_dim=256
    )
    assert q.nbytes >= 3 * 8 << 20
    return q, k, v


@pytest.mark.parametrize("mask_heads", [1, KV_HEADS, HEADS])
def test_each_part_gets_the_options_of_its_heads(device, qkv, mask_heads):
    random = np.random.default_rng(mask_heads)
    shapes = {"mask": (1, mask_heads, QUERIES, KEYS), "gate": qkv[0].shape}
    shapes |= dict.fromkeys(["mask_factors", "sinks"], HEADS)
    options = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    options["alibi_slopes"] = random.random(HEADS, np.float32) / QUERIES
    options["kv_lengths"] = [KEYS, 7]
    summary = foveal.summarize_mask(options["mask"], device=device)
    out, lse = foveal.attention(
        *qkv, **options, mask_summary=summary, return_lse=True, device=device
    )
    assert_attention(out, *qkv, **options)
    np.testing.assert_allclose(lse, reference(*qkv, **options)[1], atol=1e-4)


@pytest.mark.parametrize("layouts", [KV_HEADS, HEADS])
def test_each_part_gets_the_layouts_of_its_heads(device, qkv, layouts):
    shown = np.random.default_rng(layouts).random((layouts, QUERIES // 16, QUERIES // 16)) < 0.6
    blocks = foveal.BlockLayout.from_mask(shown, 16)
    out = foveal.attention(*qkv, blocks=blocks, query_offset=0, device=device)
    assert_attention(out, *qkv, mask=listed_keys(shown, 16, HEADS, range(QUERIES), KEYS)[None])


def test_each_part_gets_the_lists_and_scales_of_its_heads(device, qkv):
    q, k, v = qkv
    indices = np.random.default_rng(0).random((BATCH, KV_HEADS, QUERIES, KEYS)).argsort()[..., :3]
    codes, scales = quantized(v)
    out = foveal.attention(q, k, foveal.Int8(codes, scales), indices=indices, device=device)
    stored = codes * scales.astype(np.float32).repeat(64, axis=-1)
    mask = mask_of_lists(indices, KEYS).repeat(HEADS // KV_HEADS, axis=1)
    assert_attention(out, q, k, stored, mask=mask)


def test_an_output_may_cover_the_queries_of_later_parts(device, qkv):
    q, k, v = qkv
    memory = q.copy()
    out = foveal.attention(memory, foveal.Tensor(k, device), v, out=memory[:, ::-1])
    assert_attention(out, *qkv)


def test_packed_tokens_of_no_sequence_keep_what_they_held(device, qkv):
    q, k, v = qkv
    packed = q.swapaxes(1, 2).reshape(-1, HEADS, 256)
    out = np.full_like(packed, 7)
    foveal.attention(packed, k, v, q_starts=[0, QUERIES, 2 * QUERIES - 5], out=out, device=device)
    assert np.all(out[-5:] == 7)
    out[-5:] = 0
    padded = out.reshape(BATCH, QUERIES, HEADS, 256).swapaxes(1, 2)
    assert_attention(padded, *qkv, q_lengths=[QUERIES, QUERIES - 5])


def test_a_bad_length_on_the_device_leaves_the_whole_output_alone(device, qkv):
    out = np.full_like(qkv[0], 7)
    lengths = foveal.Tensor(np.array([KEYS, KEYS + 1], np.int32), device)
    with pytest.raises(ValueError, match="kv_lengths"):
        foveal.attention(*qkv, kv_lengths=lengths, out=out)
    assert np.all(out == 7)
