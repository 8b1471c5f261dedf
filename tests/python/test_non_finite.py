"""NaN and infinities never give a finite result. The case list has each input on each kernel."""

import foveal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BFLOAT16, random_qkv

NOT_FINITE = [np.nan, np.inf, -np.inf]


def is_finite(array):
    return np.isfinite(array.astype(np.float32))


@pytest.mark.parametrize("value", NOT_FINITE)
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_a_cache_keeps_it(device, dtype, value):
    k, v = np.ones((2, 1, 1, 6, 64), np.float16)
    v[0, 0, 2, 5] = value
    cache = foveal.KVCache(1, 1, 8, 64, dtype=dtype, device=device)
    cache.append(k, v)
    stored = cache.read()[1][0, 0, :6]
    assert not is_finite(stored[2, 5])
    np.testing.assert_allclose(np.delete(stored, 2, axis=0), 1, rtol=1e-2)
    assert not is_finite(cache.attend(np.zeros((1, 1, 1, 64), np.float16))[0, 0, 0, 5])


def test_an_infinite_value_is_not_saturated(device):
    q, k, v = random_qkv()
    v[0, 0, 2, 5] = np.inf
    assert np.all(foveal.attention(q, k, v, device=device)[0, :2, :, 5] == np.inf)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data())
def test_it_shows_in_the_result_whatever_the_options(data):
    dtype = data.draw(st.sampled_from([np.float32, np.float16, BFLOAT16]))
    lengths = data.draw(st.tuples(st.integers(1, 40), st.integers(1, 200)))
    q, k, v = (abs(x) for x in random_qkv(dtype, lengths=lengths, head_dim=24))
    extras = {
        "mask": np.zeros((2, 4, *lengths), dtype),
        "alibi_slopes": np.ones(4, dtype),
        "sinks": np.ones(4, dtype),
        "gate": q.copy(),
    }
    inputs = {"q": q, "k": k, "v": v}
    inputs |= {name: array for name, array in extras.items() if data.draw(st.booleans())}
    name = data.draw(st.sampled_from(list(inputs)))
    value = data.draw(st.sampled_from(NOT_FINITE[: 2 if name in ("mask", "sinks") else 3]))
    inputs[name].flat[data.draw(st.integers(0, inputs[name].size - 1))] = value
    out = foveal.attention(
        **inputs,
        softcap=data.draw(st.sampled_from([None, 5])),
        scale=data.draw(st.sampled_from([None, 0, -1])),
        tuning=foveal.Tuning(key_splits=data.draw(st.integers(0, 3))),
        device="cpu",
    )
    assert not is_finite(out).all()


@pytest.mark.parametrize("value", NOT_FINITE)
def test_a_selection_is_refused(device, value):
    index_q, index_k = np.ones((1, 4, 1, 128), np.float32), np.ones((1, 40, 128), np.float32)
    index_k[0, 7, 3] = value
    assert not is_finite(foveal.score(index_q, index_k, device=device))[0, 0, 7]
    with pytest.raises(ValueError, match="select: a score is not finite"):
        foveal.select(index_q, index_k, budget=4, device=device)


@pytest.mark.parametrize("is_replayed", [False, True])
def test_qwens_layer_refuses_a_spoilt_indexer(is_replayed):
    layer = foveal.QwenSparseLayer(1, 1, 32, 16, index_head_dim=16, budget=4, device="cpu")
    rows = np.ones((1, 1, 8, 16), np.float32)
    inputs = [foveal.Tensor(x, "cpu") for x in (rows, rows, rows, rows, rows[0])]
    step = layer.record(*inputs) if is_replayed else lambda: layer.step(*inputs)
    step()
    inputs[-1].write(rows[0] * np.nan)
    with pytest.raises(ValueError, match="a score is not finite"):
        step()
    inputs[-1].write(rows[0])
    assert np.all(step().numpy() == 1)
    assert layer.lengths.tolist() == [16]
