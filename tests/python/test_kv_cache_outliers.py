"""A quantised `KVCache` on keys with outliers, which it stores in a basis of its own."""

import foveal
import numpy as np
import pytest
from support import random_qkv, reference, rotary_tables, rotated


def with_outliers(kind, lengths=(16, 256)):
    q, k, v = random_qkv(np.float32, batch=1, lengths=lengths, head_dim=128)
    if kind == "bias":
        k[..., 5] += 400
    if kind == "spread":
        k[..., 5] *= 30
        q[..., 5] /= 30
    return q, k, v


def median_error(dtype, kind, step, device):
    q, k, v = with_outliers(kind)
    cache = foveal.KVCache(1, 2, 256, 128, dtype=dtype, device=device)
    for begin in range(0, 256, step):
        cache.append(k[:, :, begin : begin + step], v[:, :, begin : begin + step])
    expected, _, _ = reference(q, k, v)
    errors = np.linalg.norm(cache.attend(q) - expected, axis=3) / np.linalg.norm(expected, axis=3)
    return np.median(errors)


@pytest.mark.parametrize("step", [1, 256])
@pytest.mark.parametrize("kind", ["normal", "bias", "spread"])
@pytest.mark.parametrize("dtype", ["int8", "q8_0"])
def test_eight_bits_stay_under_two_percent(dtype, kind, step):
    assert median_error(dtype, kind, step, "cpu") < 0.02


@pytest.mark.parametrize("kind", ["bias", "spread"])
@pytest.mark.parametrize("dtype", ["q5_1", "q5_0", "q4_1", "q4_0", "float8_e4m3fn"])
def test_fewer_bits_stay_within_twice_their_usual_error(dtype, kind):
    assert median_error(dtype, kind, 7, "cpu") < 2 * median_error(dtype, "normal", 7, "cpu")


@pytest.mark.parametrize("options", [{}, {"softcap": 50.0}, {"sinks": np.array([0, 9, -9, 30.0])}])
def test_everything_sees_the_keys_as_they_were_given(device, options):
    q, k, v = with_outliers("bias", lengths=(3, 40))
    cache = foveal.KVCache(1, 2, 40, 128, dtype="q8_0", device=device)
    for part in np.split(np.arange(40), [1, 3, 35]):
        cache.append(k[:, :, part], v[:, :, part])
    stored = cache.read()
    np.testing.assert_allclose(stored[0], k, atol=0.03)
    out, lse = cache.attend(q, return_lse=True, tuning=foveal.Tuning(key_splits=2), **options)
    expected, expected_lse, norm = reference(q, *stored, **options)
    assert np.all(np.linalg.norm(out - expected, axis=3) <= 2e-3 * norm + 1e-30)
    np.testing.assert_allclose(lse, expected_lse, atol=2e-3)


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_centre_is_that_of_the_keys_after_their_rotary(is_packed):
    _, k, v = random_qkv(np.float32, lengths=(1, 50))
    k[..., 31] += 400
    rotary, counts = foveal.Rotary(*rotary_tables(50, 32)), [50, 9]
    cache = foveal.KVCache(2, 2, 50, 64, dtype="int8", device="cpu")
    if is_packed:
        rows = (np.hstack([x[0], x[1, :, :9]]).swapaxes(0, 1) for x in (k, v))
        cache.append(*rows, q_starts=[0, 50, 59], rotary=rotary)
    else:
        cache.append(k, v, new_lengths=counts, rotary=rotary)
    expected = rotated(k, rotary, np.arange(50))
    expected[1, :, 9:] = 0
    np.testing.assert_allclose(cache.read()[0], expected, atol=0.03)


@pytest.mark.parametrize("junk", [3000, np.nan])
def test_a_rejected_draft_leaves_no_trace(junk):
    _, k, v = with_outliers("bias", lengths=(1, 45))
    plain, drafted = (foveal.KVCache(1, 2, 64, 128, dtype="q4_0", device="cpu") for _ in "ab")
    for part in np.split(np.arange(45), [10]):
        for cache in (plain, drafted):
            cache.append(k[:, :, part], v[:, :, part])
        drafted.append(*np.full((2, 1, 2, 64 - part[-1] - 1, 128), junk, np.float32))
        drafted.read()
        drafted.truncate(part[-1] + 1)
        np.testing.assert_equal(drafted.read(), plain.read())


def test_a_step_that_is_partly_rolled_back_before_it_is_read():
    q, k, v = with_outliers("bias", lengths=(1, 10))
    plain, drafted = (foveal.KVCache(1, 2, 64, 128, dtype="q4_0", device="cpu") for _ in "ab")
    plain.append(k[:, :, :4], v[:, :, :4])
    drafted.append(k, v)
    drafted.truncate(4)
    np.testing.assert_array_equal(drafted.attend(q), plain.attend(q))


def test_a_ring_shorter_than_the_samples():
    q, k, v = with_outliers("bias", lengths=(1, 60))
    cache = foveal.KVCache(1, 2, 9, 128, dtype="int8", window=7, device="cpu")
    for end in range(3, 61, 3):
        cache.append(k[:, :, end - 3 : end], v[:, :, end - 3 : end])
        expected, _, _ = reference(q, k[:, :, :end], v[:, :, :end], causal=True, window=7)
        np.testing.assert_allclose(cache.attend(q), expected, atol=0.03)
