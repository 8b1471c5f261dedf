"""foveal.capture: calls that are recorded once, and replayed."""

import contextvars
import gc
from concurrent.futures import ThreadPoolExecutor

import foveal
import numpy as np
import pytest
from support import assert_attention, random_qkv


def test_a_decode_loop_follows_what_its_tensors_hold(device):
    q, k, v = random_qkv(lengths=(6, 6))
    step = [foveal.Tensor(x[:, :, :1], device) for x in (q, k, v)]
    cache = [foveal.Tensor(np.zeros((2, 2, 8, 64), np.float16), device) for _ in "kv"]
    lengths = foveal.Tensor(np.int32([1, 1]), device)
    sinks = [0.0, 1.0, 2.0, 3.0]
    with foveal.capture(device) as graph:
        foveal.append(*step[1:], *cache, kv_lengths=lengths)
        out = foveal.attention(step[0], *cache, kv_lengths=lengths, sinks=sinks)
    assert not cache[0].numpy().any()

    for token in range(6):
        for tensor, rows in zip(step, (q, k, v), strict=True):
            tensor.write(rows[:, :, token : token + 1])
        lengths.write(np.int32([token + 1] * 2))
        graph.replay()
        seen = [x[:, :, : token + 1] for x in (k, v)]
        assert_attention(out.numpy(), q[:, :, token : token + 1], *seen, sinks=sinks)


def test_each_call_sees_the_one_before_and_keeps_its_memory(device):
    q, k, v = random_qkv()
    layout = foveal.BlockLayout.local_strided(64, 16, local_blocks=4)

    def layers():
        x, keys, values = (foveal.Tensor(rows, device) for rows in (q, k, v))
        for _ in range(3):
            parts = [
                foveal.attention(x, keys[:, :, some], values[:, :, some], return_lse=True)
                for some in (slice(20), slice(20, None))
            ]
            x, _ = foveal.merge(*zip(*parts, strict=True))
        return foveal.attention(x, keys, values, blocks=layout)

    with foveal.capture(device) as graph:
        out = layers()
    gc.collect()
    expected = layers().numpy()
    graph.replay()
    np.testing.assert_array_equal(out.numpy(), expected)


def test_a_bad_length_fails_that_replay_alone(device):
    q, k, v = random_qkv()
    lengths = foveal.Tensor(np.int32([5, 99]), device)
    with foveal.capture(device) as graph:
        out = foveal.attention(*(foveal.Tensor(x, device) for x in (q, k, v)), kv_lengths=lengths)
    with pytest.raises(ValueError, match="replay: kv_lengths holds a length"):
        graph.replay()
    lengths.write(np.int32([5, 30]))
    graph.replay()
    assert_attention(out.numpy(), q, k, v, kv_lengths=[5, 30])


def test_what_a_replay_could_not_repeat_is_refused():
    q, k, v = random_qkv()
    rows = [foveal.Tensor(x, "cpu") for x in (q, k, v)]
    elsewhere = [foveal.Tensor(q, other) for other in [foveal.Device("cpu")] * 3]
    cache = foveal.KVCache(2, 2, 64, 64, device="cpu")
    shapes = [(1, 1, 16)] * 3 + [(1, 1, 8, 16)] * 2
    with foveal.capture("cpu") as graph:
        for words, call in {
            "k is in host memory": lambda: foveal.attention(rows[0], k, rows[2]),
            "kv_lengths is in host memory": lambda: foveal.attention(
                *rows, kv_lengths=np.int32([1, 1])
            ),
            "query_offset is in host memory": lambda: foveal.attention(
                *rows, causal=True, query_offset=np.array(3)
            ),
            "only for foveal_run": lambda: foveal.onnx.group_query_attention(
                *(foveal.Tensor(np.zeros(shape, np.float32), "cpu") for shape in shapes),
                [8],
                9,
                num_heads=1,
                kv_num_heads=1,
                local_window_size=4,
                sliding_window_cache=1,
            ),
            "out is in host memory": lambda: foveal.attention(*rows, out=q.copy()),
            "another foveal.Device": lambda: foveal.attention(*elsewhere),
            "reading a tensor cannot be captured": rows[0].numpy,
            "writing a tensor": lambda: rows[0].write(q),
            "keeps its lengths on the host": lambda: cache.append(*rows[1:]),
            "a replay cannot be captured": graph.replay,
            "another capture": lambda: foveal.capture("cpu").__enter__(),
        }.items():
            with pytest.raises(ValueError, match=words):
                call()
    graph.replay()
    assert cache.lengths.tolist() == [0, 0]


def test_a_capture_that_failed_is_not_replayed():
    with pytest.raises(KeyError), foveal.capture("cpu") as graph:
        raise KeyError
    with pytest.raises(foveal.Error, match="ended with an exception"):
        graph.replay()
    q, k, v = random_qkv()
    assert_attention(foveal.attention(q, k, v, device="cpu"), q, k, v)


def test_other_threads_are_not_captured():
    q, k, v = random_qkv()
    with foveal.capture("cpu"), ThreadPoolExecutor() as pool:
        out = pool.submit(foveal.attention, q, k, v, device="cpu").result()
    assert_attention(out, q, k, v)


def test_a_task_that_began_in_a_capture_is_not_captured_after_it():
    q, k, v = random_qkv()
    with foveal.capture("cpu"):
        task = contextvars.copy_context()
    assert_attention(task.run(foveal.attention, q, k, v, device="cpu"), q, k, v)
