import foveal
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support import (
    BFLOAT16,
    assert_attention,
    hadamard_rotated,
    quantized,
    random_qkv,
    rms_normed,
    rotary_tables,
    rotated,
)

DTYPES = ["float16", "bfloat16", "float32", "int8"]


def assert_near_keys(found, given):
    """For int8 keys whose centre the test does not follow."""
    errors = np.linalg.norm(found - given, axis=-1)
    assert np.all(errors <= 0.011 * np.linalg.norm(given, axis=-1))


def in_stored_basis(keys, given):
    return hadamard_rotated(keys - np.median(given[:, :, :32], axis=2, keepdims=True))


def as_stored(rows, dtype):
    if dtype != "int8":
        return rows.astype(dtype).astype(np.float32)
    codes, scales = quantized(rows)
    return codes * np.repeat(scales.astype(np.float32), 64, axis=-1)[..., : rows.shape[-1]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_read_gives_what_was_appended_and_zeros_after_it(dtype):
    _, k, v = random_qkv(np.float32, head_dim=80)
    cache = foveal.KVCache(2, 2, 50, 80, dtype=dtype)
    cache.append(k[:, :, :30], v[:, :, :30])
    cache.append(k[:, :, 30:], v[:, :, 30:], new_lengths=[7, 2])
    assert cache.lengths.tolist() == [37, 32]
    for found, rows in zip(cache.read(), (k, v), strict=True):
        expected = np.zeros((2, 2, 50, 80), np.float32)
        expected[:, :, :37] = as_stored(rows, dtype)
        expected[1, :, 32:] = 0
        if dtype == "int8" and rows is k:
            is_held = expected.any(axis=-1)
            assert not found[~is_held].any()
            found = in_stored_basis(found[:, :, :37], k)[is_held[:, :, :37]]
            expected = as_stored(in_stored_basis(k, k), dtype)[is_held[:, :, :37]]
            np.testing.assert_allclose(found, expected, atol=2e-6, rtol=0)
        else:
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("window", [None, 9])
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_steps_agree_with_one_prefill(dtype, window):
    rows_dtype = {"bfloat16": BFLOAT16, "float32": np.float32}.get(dtype, np.float16)
    q, k, v = random_qkv(rows_dtype, lengths=(30, 30))
    norm = foveal.RmsNorm(np.linspace(0.5, 1.5, 64), 1e-5)
    rotary = foveal.Rotary(*rotary_tables(30, 16))

    queries = foveal.norm_rotary(q, norm=norm, rotary=rotary)

    def feed(step, rolls_back):
        """Checks each step against the keys as they are stored by then, and returns the last."""
        capacity = window + step - 1 if window else 30
        cache = foveal.KVCache(2, 2, capacity, 64, dtype=dtype, window=window)
        for begin in range(0, 30, step):
            part, end = np.s_[:, :, begin : begin + step], min(begin + step, 30)
            if rolls_back:
                cache.append(v[part], k[part])
                cache.truncate(begin)
            cache.append(k[part], v[part], norm=norm, rotary=rotary)
            found = cache.attend(q[part], norm=norm, rotary=rotary, causal=True)
            held = [
                x[:, :, np.arange(max(end - capacity, 0), end) % capacity] for x in cache.read()
            ]
            assert_attention(found, queries[part], *held, causal=True, window=window)
        return held

    whole = feed(30, False)
    assert_near_keys(whole[0], rotated(rms_normed(k, norm), rotary, np.arange(30)))
    for held in (feed(1, False), feed(7, False), feed(4, True)):
        np.testing.assert_equal(held, [x[:, :, -held[0].shape[2] :] for x in whole])


def test_attend_takes_its_query_lengths_from_the_last_append():
    q, k, v = random_qkv(lengths=(6, 6))
    cache = foveal.KVCache(2, 2, 16, 64)
    cache.append(k, v, new_lengths=[6, 2])
    lengths = {"kv_lengths": [6, 2], "q_lengths": [6, 2], "causal": True}
    assert_attention(cache.attend(q, causal=True), q, k, v, **lengths)
    cache.truncate(cache.lengths)
    cache.reorder([1, 0])
    assert_attention(cache.attend(q[::-1], causal=True)[::-1], q, k, v, **lengths)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_reorder_moves_heads_that_end_inside_a_word(dtype):
    k, v = np.random.default_rng(0).standard_normal((2, 3, 3, 7, 3)).astype(np.float16)
    cache = foveal.KVCache(3, 3, 7, 3, dtype=dtype)
    cache.append(k, v, new_lengths=[7, 1, 5])
    before = np.stack(cache.read())
    cache.reorder([1, 2, 0])
    np.testing.assert_array_equal(np.stack(cache.read()), before[:, [1, 2, 0]])
    np.testing.assert_allclose(before[0, 0], k[0], atol=0.02)


def test_a_mask_may_cover_the_keys_or_the_capacity():
    q, k, v = random_qkv()
    cache = foveal.KVCache(2, 2, 64, 64)
    cache.append(k, v)
    mask = np.arange(64) % 3 != 0
    for given in (mask, mask[:37]):
        assert_attention(cache.attend(q, mask=given), q, k, v, mask=mask[:37])


def test_packed_steps_and_tensors_on_the_device():
    q, k, v = random_qkv(batch=1, lengths=(21, 21))
    cache = foveal.KVCache(2, 2, 32, 64)
    packed_q, packed_k, packed_v = (foveal.Tensor(x[0].swapaxes(0, 1)) for x in (q, k, v))
    cache.append(packed_k, packed_v, q_starts=[0, 20, 21])
    out = cache.attend(packed_q, q_starts=[0, 20, 21], causal=True).numpy().swapaxes(0, 1)[None]
    assert cache.lengths.tolist() == [20, 1]
    for part in (np.s_[:, :, :20], np.s_[:, :, 20:]):
        assert_attention(out[part], q[part], k[part], v[part], causal=True)


def test_an_empty_cache_gives_zeros():
    q, _, _ = random_qkv()
    out, lse = foveal.KVCache(2, 2, 8, 64, value_dim=24).attend(q, return_lse=True)
    assert out.shape == (2, 4, 5, 24)
    assert not out.any()
    assert np.all(lse == -np.inf)


def test_a_refused_call_changes_nothing():
    q, k, v = random_qkv(lengths=(5, 5))
    cache = foveal.KVCache(2, 2, 8, 64)
    cache.append(k, v, new_lengths=[1, 5])
    before = cache.read()
    short = foveal.Rotary(*rotary_tables(6, 8))
    far = foveal.Rotary(short.cos, short.sin, positions=foveal.Tensor(np.full((2, 5), 6, np.int32)))
    for words, call in {
        "sequence 1 has 5 keys, and 5 more would pass the capacity of 8": lambda: cache.append(
            k, v
        ),
        "sequence 1 reaches position 6": lambda: cache.append(
            k, v, new_lengths=[1, 2], rotary=short
        ),
        "rotary.positions is 6": lambda: cache.append(k, v, new_lengths=[1, 1], rotary=far),
        r"new_lengths\[0\] is 6": lambda: cache.append(k, v, new_lengths=[6, 0]),
        "k has 1 sequences, but the cache has a batch of 2": lambda: cache.append(k[:1], v[:1]),
        "v has the shape": lambda: cache.append(k, v[..., :8], new_lengths=[1, 1]),
        "v is missing": lambda: cache.append(k, None),
        r"lengths\[0\] is 2, outside the range 0 to 1": lambda: cache.truncate([2, 0]),
        "lengths has 3 sequences": lambda: cache.truncate([0, 0, 0]),
        "must be a list of integers": lambda: cache.truncate([0.5, 0]),
        r"entries\[1\] is -1": lambda: cache.reorder([1, -1]),
        "the cache's to fill in": lambda: cache.attend(q, kv_lengths=[1, 1]),
        "q has 1 tokens, but the last append gave a sequence 5": lambda: cache.attend(
            q[:, :, :1], causal=True
        ),
        "rotary needs positions": lambda: cache.attend(q, query_offset=0, rotary=short),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()
        assert cache.lengths.tolist() == [1, 5]
        np.testing.assert_array_equal(cache.read(), before)


def test_a_ring_refuses_to_use_what_it_has_overwritten():
    q, k, v = random_qkv(lengths=(4, 4))
    cache = foveal.KVCache(2, 2, 8, 64, window=5)
    for _ in range(5):
        cache.append(k, v)
    with pytest.raises(ValueError, match="takes 4 tokens at a time, not 5"):
        cache.append(*random_qkv(lengths=(5, 5))[1:])
    before = cache.read()
    positions = foveal.Tensor(np.full((2, 4), 99, np.int32))
    with pytest.raises(ValueError, match="is 99 for token 0"):
        cache.append(k, v, rotary=foveal.Rotary(*rotary_tables(9, 8), positions=positions))
    np.testing.assert_array_equal(cache.read(), before)
    with pytest.raises(ValueError, match="a cache with a window is causal"):
        cache.attend(q, causal=False)
    with pytest.raises(TypeError, match="no option 'windw'"):
        cache.attend(q, windw=3)
    with pytest.raises(ValueError, match="window is 6, but the cache was made for 5"):
        cache.attend(q, window=6)
    with pytest.raises(ValueError, match=r"keys from 11 on, but the ring .* before 12"):
        cache.truncate(15)
    cache.truncate(16)
    with pytest.raises(ValueError, match="has overwritten"):
        cache.attend(q)


@pytest.mark.parametrize(
    ("error", "words", "arguments", "options"),
    [
        (ValueError, "head_dim is 1025", (1, 1, 8, 1025), {}),
        (ValueError, "capacity is 0", (1, 1, 0, 8), {}),
        (ValueError, "window is 9", (1, 1, 8, 8), {"window": 9}),
        (ValueError, "dtype is 'int4'", (1, 1, 8, 8), {"dtype": "int4"}),
        (ValueError, "the limit is 2\\^48", (2**28, 65535, 2**28, 576), {}),
        (MemoryError, "past the device's limit", (2**10, 8, 2**20, 128), {}),
    ],
)
def test_a_cache_that_cannot_be_is_refused(error, words, arguments, options):
    with pytest.raises(error, match=words):
        foveal.KVCache(*arguments, **options)


class CacheAgainstLists(RuleBasedStateMachine):
    """Any run of appends, roll-backs and reorderings, beside plain arrays."""

    @initialize(dtype=st.sampled_from(["float16", "int8"]), window=st.sampled_from([None, 6]))
    def create(self, dtype, window):
        self.dtype, self.window = dtype, window
        self.cache = foveal.KVCache(3, 2, 12 if window else 200, 64, dtype=dtype, window=window)
        self.rows = [np.zeros((2, 2, 0, 64), np.float32)] * 3  # K and V of each sequence
        self.generator = np.random.default_rng(0)

    @rule(counts=st.lists(st.integers(0, 4), min_size=3, max_size=3))
    def step(self, counts):
        q, k, v = self.generator.standard_normal((3, 3, 2, 4, 64)).astype(np.float16)
        self.cache.append(k, v, new_lengths=counts)
        out = self.cache.attend(q, causal=True)
        stored_keys, _ = self.cache.read()
        for sequence, count in enumerate(counts):
            new = np.stack([k[sequence], as_stored(v[sequence], self.dtype)])[:, :, :count]
            self.rows[sequence] = rows = np.concatenate([self.rows[sequence], new], axis=2)
            part = np.s_[sequence : sequence + 1, :, :count]
            if count:
                seen = np.arange(rows.shape[2])[-(self.window or 200) - count + 1 :]
                keys = stored_keys[sequence : sequence + 1, :, seen % self.cache.capacity]
                check = assert_near_keys if self.dtype == "int8" else np.testing.assert_array_equal
                check(keys, rows[:1, :, seen])
                options = {"causal": True, "window": self.window}
                assert_attention(out[part], q[part], keys, rows[1:, :, seen], **options)

    @rule(drops=st.lists(st.sampled_from([0, 1, 5, 99]), min_size=3, max_size=3))
    def truncate(self, drops):
        lengths = np.maximum(self.cache.lengths - drops, 0)
        try:
            self.cache.truncate(lengths)
        except ValueError as error:
            assert self.window
            assert "overwritten" in str(error)
        else:
            self.rows = [rows[:, :, :n] for rows, n in zip(self.rows, lengths, strict=True)]

    @rule(entries=st.lists(st.integers(0, 2), min_size=3, max_size=3))
    def reorder(self, entries):
        self.cache.reorder(entries)
        self.rows = [self.rows[sequence] for sequence in entries]

    @invariant()
    def lengths_agree(self):
        assert self.cache.lengths.tolist() == [rows.shape[2] for rows in self.rows]


TestCacheAgainstLists = CacheAgainstLists.TestCase
TestCacheAgainstLists.settings = settings(
    max_examples=30, stateful_step_count=30, deadline=None, derandomize=True, database=None
)


def padded_cache(device, tokens=8):
    """Row j of V is j, so a query of zeros gets the mean of the positions that it sees."""
    k = np.ones((2, 1, tokens, 64), np.float16)
    cache = foveal.KVCache(2, 1, 16, 64, device=device)
    cache.append(k, k * np.arange(tokens, dtype=np.float16)[:, None], new_lengths=[8, 3])
    return cache


def means_of(cache, queries, **options):
    return cache.attend(np.zeros((2, 1, queries, 64), np.float16), **options)[:, 0, :, 0].tolist()


@pytest.mark.parametrize("queries", [1, 8, 10])
def test_queries_without_positions_are_all_real(device, queries):
    assert means_of(padded_cache(device), queries) == [[3.5] * queries, [1] * queries]


def test_only_the_last_steps_queries_get_its_lengths():
    cache = padded_cache("cpu", tokens=9)
    assert means_of(cache, 9, causal=True)[1] == [0, 0.5, 1, 0, 0, 0, 0, 0, 0]
    assert means_of(cache, 8, causal=True)[1] == [0, 0.5, 1, 0, 0, 0, 0, 0]
    assert means_of(cache, 10, causal=True)[1][-3:] == [0, 0.5, 1]
    cache.truncate([7, 3])
    assert means_of(cache, 1, causal=True) == [[3], [1]]
