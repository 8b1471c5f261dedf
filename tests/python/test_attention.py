import foveal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BFLOAT16, assert_attention, random_qkv, reference


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BFLOAT16])
def test_result_has_the_dtype_of_q(device, dtype):
    q, k, v = random_qkv(dtype)
    out = foveal.attention(q, k, v, causal=True, device=device)
    assert out.dtype == dtype
    assert_attention(out, q, k, v, causal=True)


@st.composite
def calls(draw):
    kv_heads, batch = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    q_heads = kv_heads * draw(st.integers(1, 5))
    q_length, kv_length = draw(st.integers(1, 40)), draw(st.integers(1, 300))
    seed = draw(st.integers(0, 2**16))
    generator = np.random.default_rng(seed)
    rows = (batch, q_heads, q_length)
    choices = {
        "scale": st.sampled_from([0.0, 0.05, -0.1]),
        "query_offset": st.integers(-5, kv_length)
        | st.just(generator.integers(0, kv_length, batch)),
        "softcap": st.sampled_from([0.5, 30]),
        "mask": st.sampled_from(
            [
                generator.random((q_length, kv_length)) < 0.7,
                generator.standard_normal((*rows, kv_length)),
            ]
        ),
        "alibi_slopes": st.just(generator.random(q_heads) / 20),
        "sinks": st.just(list(generator.standard_normal(q_heads))),
        "gate": st.just(generator.standard_normal((*rows, 64)).astype(np.float16)),
        "kv_lengths": st.just(generator.integers(0, kv_length + 1, batch)),
        "q_lengths": st.just(generator.integers(0, q_length + 1, batch).tolist()),
    }
    options = draw(st.fixed_dictionaries({"causal": st.booleans()}, optional=choices))
    if options["causal"]:
        options["window"] = draw(st.none() | st.integers(1, 100))
    qkv = random_qkv(
        batch=batch, heads=(q_heads, kv_heads), lengths=(q_length, kv_length), seed=seed
    )
    return qkv, options


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(call=calls())
def test_any_combination_of_options(device, call):
    qkv, options = call
    out, lse = foveal.attention(*qkv, **options, return_lse=True, device=device)
    assert_attention(out, *qkv, **options)
    np.testing.assert_allclose(lse, reference(*qkv, **options)[1], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda x: np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2),
        lambda x: x[::-1, :, ::-1, ::-1],
        lambda x: np.broadcast_to(x[:1], x.shape),
        lambda x: np.broadcast_to(x[0, 0, 0, 0], x.shape),
        lambda x: x.astype(">f2"),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    ],
)
def test_any_strides(device, arrange):
    q, k, v = map(arrange, random_qkv())
    assert_attention(foveal.attention(q, k, v, device=device), q, k, v)


def test_out_sets_the_dtype_and_keeps_its_gaps(device):
    q, k, v = random_qkv()
    wide = np.full((2, 4, 5, 128), 7, np.float32)
    out = wide[..., ::2]
    assert foveal.attention(q, k, v, out=out, device=device) is out
    assert_attention(out, q, k, v)
    assert np.all(wide[..., 1::2] == 7)


def test_out_may_be_q_on_the_host(device):
    q, k, v = random_qkv()
    original = q.copy()
    foveal.attention(q, k, v, out=q, device=device)
    assert_attention(q, original, k, v)


def test_f16_output_saturates(device):
    q, k, v = random_qkv(np.float32)
    out = foveal.attention(
        q, k, np.full_like(v, -1e6), out=np.empty(q.shape, np.float16), device=device
    )
    assert np.all(out == -65504)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_output_rounds_to_nearest_even(device, dtype):
    # One key makes the output a plain conversion of its value.
    exact = np.arange(0x0080, 0x7B80, 3, dtype=np.uint16)[: 160 * 64]
    below, above = (bits.view(dtype).astype(np.float64) for bits in (exact, exact + 1))
    v = (
        np.concatenate([(below + above) / 2, -(0.7 * below + 0.3 * above)])
        .astype(np.float32)
        .reshape(-1, 1, 1, 64)
    )
    out = foveal.attention(
        np.zeros_like(v), np.zeros_like(v), v, out=np.empty(v.shape, dtype), device=device
    )
    np.testing.assert_array_equal(out.view(np.uint16), v.astype(dtype).view(np.uint16))


def test_lowest_float64_in_a_mask_hides(device):
    q, k, v = random_qkv()
    mask = np.full(37, np.finfo(np.float64).min)
    assert not foveal.attention(q, k, v, mask=mask, device=device).any()


@pytest.mark.parametrize(("batch", "lengths"), [(0, (5, 37)), (2, (0, 37)), (2, (5, 0))])
def test_empty_shapes(device, batch, lengths):
    q, k, v = random_qkv(batch=batch, lengths=lengths)
    out, lse = foveal.attention(q, k, v, return_lse=True, device=device)
    assert out.shape == q.shape
    assert not out.any()
    assert np.all(lse == -np.inf)


def test_merge_of_parts_is_the_whole(device):
    q, k, v = random_qkv()
    parts = [
        foveal.attention(q, k[:, :, keys], v[:, :, keys], return_lse=True, device=device)
        for keys in (slice(10), slice(0), slice(10, None))
    ]
    out, lse = foveal.merge(*zip(*parts, strict=True), device=device)
    assert_attention(out, q, k, v)
    np.testing.assert_allclose(lse, reference(q, k, v)[1], atol=1e-3)


def test_plain_numbers_are_converted(device):
    q, k, v = random_qkv()
    options = {"sinks": [0, 1, 2, 3], "alibi_slopes": [1, 0, 0, 0], "scale": BFLOAT16.type(0.25)}
    out = foveal.attention(foveal.Tensor(q, device), k, v, **options)
    assert_attention(np.asarray(out), q, k, v, **options)
    assert foveal.attention(q[:0], k[:0], v[:0], kv_lengths=[], device=device).size == 0
