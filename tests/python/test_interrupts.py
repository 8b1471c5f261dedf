"""Ctrl-C, which a timer's signal stands for."""

import itertools
import signal
import sys
import time
from contextlib import contextmanager

import foveal
import numpy as np
import pytest
from support import assert_attention, random_qkv


@contextmanager
def signal_after(seconds, handler=signal.default_int_handler):
    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def ones(*shape):
    return np.broadcast_to(np.ones(shape[-1], np.float16), shape)


@pytest.fixture(scope="module")
def sliced(device):
    return foveal.Device(device.info.name, slice_seconds=0.01)


LONG_CALLS = {
    "attention": lambda n, device: foveal.attention(
        ones(1, 8, n, 64), ones(1, 1, n, 64), ones(1, 1, n, 64), device=device
    ),
    "select": lambda n, device: foveal.select(
        ones(1, 64, n, 64), ones(1, n, 64), budget=16, device=device
    ),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_long_call_ends_soon_and_leaves_the_device_usable(sliced, name):
    expected = LONG_CALLS[name](256, sliced)  # This also compiles the kernels.
    # A software driver takes minutes over this too, and more would pass the limit of dispatches.
    tokens = 2**13 if name == "select" and sliced.info.is_software else 2**16
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt), signal_after(0.2):
        while True:  # A GPU takes milliseconds over what takes two cores minutes.
            LONG_CALLS[name](tokens, sliced)
    assert time.monotonic() - start < 30
    np.testing.assert_array_equal(LONG_CALLS[name](256, sliced), expected)


def test_a_handler_may_use_the_device_but_not_the_interrupted_cache(sliced):
    q, k, v = random_qkv()
    cache = foveal.KVCache(1, 1, 2**15, 64, device=sliced)
    cache.append(*[ones(1, 1, 2**15, 64)] * 2)

    def handler(*_):
        assert_attention(foveal.attention(q, k, v, device=sliced), q, k, v)
        assert cache.lengths.tolist() == [2**15]
        cache.truncate(0)

    with pytest.raises(foveal.Error, match="signal handler"), signal_after(0.2, handler):
        cache.attend(ones(1, 16, 2**16, 64))
    assert cache.lengths.tolist() == [2**15]


@pytest.mark.parametrize("window", [None, 4])
def test_a_long_append_that_raises_has_added_nothing(sliced, window):
    tokens = 2**17
    cache = foveal.KVCache(1, 4, tokens + 3 + 5 * (not window), 64, window=window, device=sliced)
    q, k, v = random_qkv(batch=1, heads=(4, 4), lengths=(1, 8))
    cache.append(k[:, :, :7], v[:, :, :7])
    with pytest.raises(KeyboardInterrupt), signal_after(0.002):
        cache.append(*[ones(1, 4, tokens, 64)] * 2, norm=foveal.RmsNorm(np.ones(64)))
    assert cache.lengths.tolist() == [7]
    kept = cache.read()[0][:, :, :7]
    assert ((kept == k[:, :, :7]) | (kept == 0)).all()  # A ring may have dropped the oldest.
    cache.append(k[:, :, 7:], v[:, :, 7:])
    assert_attention(cache.attend(q), q, k, v, causal=True, window=window)


def raises_at(step, call):
    """Interrupts where Python looks for signals: as a function starts, and after one in C."""
    steps = itertools.count()

    def profile(frame, event, _argument):
        if event in ("call", "c_return") and next(steps) == step:
            raise KeyboardInterrupt

    returned = False
    try:
        sys.setprofile(profile)
        call()
        returned = True
        sys.setprofile(None)
    except KeyboardInterrupt:
        return "later" if returned else "inside"
    return "never"


def changes():
    k = np.ones((2, 1, 1, 64), np.float16)
    cache = foveal.KVCache(2, 1, 4096, 64, device="cpu")
    cache.append(k, k, new_lengths=[1, 0])
    layer = foveal.QwenSparseLayer(2, 1, 4096, 64, index_head_dim=64, budget=4, device="cpu")
    inputs = [k, k, k, k, k[:, 0]]
    return {
        "append": (cache, lambda: cache.append(k, k)),
        "reorder": (cache, lambda: cache.reorder([1, 0])),
        "truncate": (cache, lambda: cache.truncate(0)),
        "step": (layer, lambda: layer.step(*inputs)),
        "replay": (layer, layer.record(*(foveal.Tensor(x, "cpu") for x in inputs))),
    }


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["append", "reorder", "truncate", "step", "replay"])
def test_wherever_a_call_is_interrupted_it_raises_or_takes_effect(name):
    for step in itertools.count():
        owner, call = changes()[name]
        before = owner.lengths.tolist()
        outcome = raises_at(step, call)
        assert (owner.lengths.tolist() == before) == (outcome == "inside"), step
        if outcome == "never":
            break
    assert step > 10
