"""A `KVCache` grows, and is copied, pickled, saved and loaded."""

import copy
import json
import pickle

import foveal
import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, assert_attention, quantized, random_qkv

KINDS = [
    {"dtype": "bfloat16"},
    {"dtype": "int8", "window": 20},
    {"dtype": ("q4_0", "q8_0")},
    {"dtype": ("float8_e4m3fn", "q5_1"), "window": 20},
]
STORED = ROOT / "tests" / "stored" / "kv_cache_version_1.safetensors"


def feed(cache, seed, steps, counts=(9, 2)):
    for step in range(steps):
        _, k, v = random_qkv(lengths=(1, 9), head_dim=96, seed=100 * seed + step)
        cache.append(k + 20, v, new_lengths=counts)


def filled(device="cpu", **kind):
    """The first sequence has wrapped a ring, and the second still moves its centre."""
    cache = foveal.KVCache(2, 2, 31 if "window" in kind else 80, 96, device=device, **kind)
    feed(cache, 0, 5)
    return cache


def assert_alike(twin, cache):
    """Also after more keys, which must not reach the other."""
    q, _, _ = random_qkv(lengths=(9, 1), head_dim=96)
    for seed in (1, 2):
        assert (twin.dtype, twin.lengths.tolist()) == (cache.dtype, cache.lengths.tolist())
        np.testing.assert_array_equal(twin.attend(q, causal=True), cache.attend(q, causal=True))
        feed(twin, seed, 1)
        feed(cache, seed, 1)


def through_a_file(cache, path):
    cache.save(path)
    return foveal.KVCache.load(path, cache.device)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["copy", "deepcopy", "pickle", "file", "grow"])
def test_a_cache_comes_back_as_it_was(kind, way, tmp_path):
    cache = filled(**kind)
    twin = {
        "copy": lambda: copy.copy(cache),
        "deepcopy": lambda: copy.deepcopy(cache),
        "pickle": lambda: pickle.loads(pickle.dumps(cache)),
        "file": lambda: through_a_file(cache, tmp_path / "caché.safetensors"),
        "grow": lambda: filled(**kind),
    }[way]()
    if way == "grow":
        twin.grow(137)
        assert twin.capacity == 137
    assert_alike(twin, cache)


@pytest.mark.parametrize("kind", KINDS[1:3])
def test_a_file_goes_from_one_device_to_another(device, kind, tmp_path):
    cache = filled(**kind)
    cache.save(tmp_path / "there")
    moved = foveal.KVCache.load(tmp_path / "there", device)
    np.testing.assert_equal(moved.copy().read(), cache.read())
    moved.save(tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == (tmp_path / "there").read_bytes()


def test_a_copy_picks_sequences_and_leaves_out_the_first_keys():
    cache = filled(dtype="q5_0")
    q, _, _ = random_qkv(head_dim=96)
    part = cache.copy([1, 0, 0], first_key=7, capacity=38)
    assert part.lengths.tolist() == [3, 38, 38]
    k, v = (rows[:, :, 7:45] for rows in cache.read())
    np.testing.assert_equal(part.read(), (k[[1, 0, 0]], v[[1, 0, 0]]))
    assert_attention(cache.attend(q, first_key=7), q, k, v, kv_lengths=[38, 3])
    for call, message in [
        (lambda: cache.copy([2]), r"entries\[0\] is 2"),
        (lambda: cache.copy(capacity=44), "45 keys, more than the capacity of 44"),
        (lambda: cache.copy(first_key=46), "first_key is 46"),
        (lambda: filled(window=20).copy(first_key=1), "a ring takes none"),
        (lambda: cache.grow(79), "capacity is 79"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_file_has_only_the_filled_slots_in_their_own_format(tmp_path):
    _, k, v = random_qkv(np.float32)
    cache = foveal.KVCache(2, 2, 100_000, 64, dtype=("float32", "int8"), device="cpu")
    cache.append(k, v, new_lengths=[37, 5])
    cache.save(tmp_path / "cache")
    tensors = safetensors.numpy.load_file(tmp_path / "cache")
    k, v = (np.hstack([rows[0], rows[1, :, :5]]) for rows in (k, v))
    np.testing.assert_array_equal(tensors["k"], k)
    np.testing.assert_equal((tensors["v"], tensors["v_scales"]), quantized(v))
    assert (tmp_path / "cache").stat().st_size < tensors["k"].nbytes + tensors["v"].nbytes + 1500


def test_a_file_of_version_1_still_opens():
    loaded, fresh = foveal.KVCache.load(STORED, "cpu"), filled(dtype=("int8", "q4_0"), window=20)
    assert loaded.lengths.tolist() == [45, 10]
    np.testing.assert_allclose(loaded.read(), fresh.read(), atol=0.03)


def rewritten(contents, change):
    size = int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8 : 8 + size])
    change(header)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + contents[8 + size :]


def with_metadata(**changes):
    return lambda contents: rewritten(contents, lambda top: top["__metadata__"].update(changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda contents: contents[:-1], "truncated"),
        (lambda contents: contents[:100], "truncated"),
        (lambda _: b"", "truncated"),
        (lambda contents: contents + b"\0", "inconsistent"),
        (lambda _: b"a text file, and a long one", "no safetensors file"),
        (lambda _: safetensors.numpy.save({"k": np.zeros(3)}), "not of a Foveal KVCache"),
        (with_metadata(version="2"), "a newer release wrote it"),
        (with_metadata(key_format="q2_k"), "does not have"),
        (with_metadata(value_format="q8_0"), 'tensor "v" is U8'),
        (with_metadata(capacity="30"), "a first position"),
        (with_metadata(capacity="many"), "whole number"),
        (with_metadata(capacity=str(2**40)), "capacity is"),
        (with_metadata(rotated_channels="64"), "rotated_channels"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(spoil, message, tmp_path):
    (tmp_path / "bad").write_bytes(spoil(STORED.read_bytes()))
    with pytest.raises(ValueError, match=f"bad: .*{message}"):
        foveal.KVCache.load(tmp_path / "bad", "cpu")


def test_any_changed_byte_gives_a_cache_or_an_error(tmp_path):
    generator, contents, outcomes = np.random.default_rng(0), STORED.read_bytes(), set()
    q, _, _ = random_qkv(lengths=(9, 1), head_dim=96)
    for place in generator.integers(0, int.from_bytes(contents[:8], "little") + 40, 400):
        changed = bytearray(contents)
        changed[place] = generator.choice([*b'0123456789-"', 0, 255])
        (tmp_path / "changed").write_bytes(changed)
        try:
            cache = foveal.KVCache.load(tmp_path / "changed", "cpu")
            feed(cache, 1, 1)
            outcomes.add(cache.attend(q).shape)
        except ValueError:
            outcomes.add("refused")
    assert outcomes == {q.shape, "refused"}


def test_a_save_that_fails_leaves_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    cache, path = filled(dtype="float32"), tmp_path / "cache"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(ValueError, match="cannot be written"):
            cache.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("cache", b"old")]
    with pytest.raises(ValueError, match="cannot be read"):
        foveal.KVCache.load(tmp_path / "missing", "cpu")
