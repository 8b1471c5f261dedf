import os
import subprocess
import sys

import foveal
import numpy as np
import pytest
from support import assert_attention, random_qkv

Q, K, V = random_qkv()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"k": K[:, :1].repeat(3, 1)}, "k has 3 heads, which does not divide the 4 heads of q"),
        ({"q": Q[0]}, "q has 3 axes"),
        ({"q": None}, "q is object"),
        ({"q": Q.astype(np.float64)}, "q is float64"),
        ({"q": Q.astype(np.int32)}, "q is i32"),
        ({"k": [[1], [1, 2]]}, "k cannot be read as an array"),
        ({"window": 0, "causal": True}, "window is 0"),
        ({"window": 2.5, "causal": True}, "window is 2.5"),
        ({"window": 4}, "a window needs causal"),
        ({"causal": "no"}, "causal is 'no'"),
        ({"scale": float("nan")}, "scale is nan"),
        ({"scale": 1e39}, "scale is 1e.39"),
        ({"softcap": -1}, "softcap is -1"),
        ({"query_offset": 2**70}, "query_offset is"),
        ({"query_offset": [0, 2**30]}, r"query_offsets\[1\] is 1073741824"),
        ({"kv_lengths": [1, 38]}, r"kv_lengths\[1\] is 38, outside the range 0 to 37"),
        ({"kv_lengths": [1, 2**32 + 1]}, "kv_lengths holds a number that int32 cannot"),
        ({"kv_lengths": [1.5, 2]}, "kv_lengths is float64"),
        ({"q_lengths": [-1, 1]}, r"q_lengths\[0\] is -1"),
        ({"mask": np.ones((5, 37), np.uint8)}, "mask is uint8"),
        ({"sinks": [0, 0, 0, 1e300]}, "sinks holds a number that float32 cannot"),
        ({"mask": np.ones((1,) * 5, bool)}, "mask has 5 axes"),
        ({"sinks": [1.0]}, r"sinks has the shape \[1\]"),
        ({"out": np.broadcast_to(Q, Q.shape)}, "out must be writable"),
        ({"out": Q.tolist()}, "out is a list"),
        ({"tuning": foveal.Tuning(key_splits=5000)}, "tuning.key_splits is 5000"),
        ({"tuning": foveal.Tuning(tunables={"teams": 4})}, "tuning.tunables is {'teams': 4}"),
        ({"tuning": foveal.Tuning(tunables="teams=4\0")}, "tuning.tunables is 'teams=4"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(device, change, words):
    out = np.full_like(Q, 7)
    with pytest.raises(ValueError, match=f"^attention: {words}"):
        foveal.attention(**{"q": Q, "k": K, "v": V, "out": out, **change}, device=device)
    assert np.all(out == 7)


def test_a_bad_length_on_the_device_is_an_error_and_the_next_call_is_right(device):
    out = np.full_like(Q, 7)
    with pytest.raises(ValueError, match="kv_lengths holds a length that is negative or past"):
        foveal.attention(Q, K, V, kv_lengths=foveal.Tensor(np.int32([3, 38]), device), out=out)
    assert np.all(out == 7)
    foveal.attention(Q, K, V, kv_lengths=foveal.Tensor(np.int32([3, 37]), device), out=out)
    assert_attention(out, Q, K, V, kv_lengths=[3, 37])


def test_merge_names_the_bad_part(device):
    lse = np.zeros(Q.shape[:3], np.float32)
    with pytest.raises(ValueError, match="2 outputs and 1 lses"):
        foveal.merge([Q, Q], [lse], device=device)
    with pytest.raises(ValueError, match=r"merge: outputs\[1\] has the shape"):
        foveal.merge([Q, K], [lse, lse], device=device)
    with pytest.raises(ValueError, match="there are 129 parts"):
        foveal.merge([Q] * 129, [lse] * 129, device=device)


def test_devices_and_kernels_never_fall_back():
    with pytest.raises(foveal.NoDeviceError, match="there is no vulkan:99"):
        foveal.attention(Q, K, V, device="vulkan:99")
    with pytest.raises(ValueError, match="there is no device 'cuda'"):
        foveal.attention(Q, K, V, device="cuda")
    plain = foveal.Device("vulkan", without=[foveal.Feature.MATRICES])
    with pytest.raises(foveal.UnsupportedError, match="no usable f16 matrices"):
        foveal.attention(Q, K, V, tuning=foveal.Tuning(foveal.Kernel.PREFILL_MATRIX), device=plain)


def test_tunables_reach_the_planner():
    with pytest.raises(ValueError, match="there is no tunable 'speed'"):
        foveal.attention(Q, K, V, tuning=foveal.Tuning(tunables="speed=11"), device="vulkan")
    out = foveal.attention(Q, K, V, tuning=foveal.Tuning(tunables="teams=2"), device="vulkan")
    assert_attention(out, Q, K, V)


def test_too_much_memory_is_refused(device):
    with pytest.raises(MemoryError, match="past the device's limit"):
        foveal.Tensor.empty((2**20, 2**20), np.float32, device)


def test_an_output_may_interleave_with_an_input_but_not_overlap_it(device):
    rows = foveal.Tensor(Q.repeat(2, axis=2), device)
    foveal.attention(rows[:, :, ::2], K, V, out=rows[:, :, 1::2])
    assert_attention(rows.numpy()[:, :, 1::2], Q, K, V)
    with pytest.raises(ValueError, match="out overlaps q"):
        foveal.attention(rows[:, :, :5], K, V, out=rows[:, :, 4:9])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_an_error_instead_of_hanging(device):
    child = os.fork()
    if child == 0:
        try:
            foveal.attention(Q, K, V, device=device)
        except foveal.Error as error:
            os._exit(0 if "spawn" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_the_first_error_of_a_process_is_an_exception():
    """It is the first time that anything unwinds the stack."""
    script = "import foveal; foveal.Device('cpu', cpu_threads=1025)"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, "ValueError" in ended.stderr) == (1, True)
