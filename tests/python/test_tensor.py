import subprocess
import sys

import foveal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BFLOAT16, assert_attention, random_qkv


@settings(deadline=None, derandomize=True, database=None)
@given(st.slices(3), st.slices(5), st.slices(4), st.integers(-3, 2))
def test_views_behave_like_numpys(device, first, second, third, axis):
    array = np.arange(60, dtype=np.int32).reshape(3, 5, 4)
    view = foveal.Tensor(array, device)[first, second].swapaxes(axis, 1)[:, :, third]
    np.testing.assert_array_equal(view.numpy(), array[first, second].swapaxes(axis, 1)[:, :, third])


def test_a_tensor_larger_than_the_staging_area_comes_back_whole(device):
    array = np.arange(5_000_001, dtype=np.int32)
    np.testing.assert_array_equal(foveal.Tensor(array, device).numpy(), array)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_results_stay_on_the_device_of_their_inputs(device, dtype):
    q, k, v = random_qkv(dtype)
    on_device = [foveal.Tensor(x.swapaxes(1, 2), device).swapaxes(1, 2) for x in (q, k, v)]
    out, lse = foveal.merge(*([part] for part in foveal.attention(*on_device, return_lse=True)))
    assert out.device is device
    assert lse.shape == q.shape[:3]
    assert_attention(out.numpy(), q, k, v)


def test_a_host_query_over_part_of_a_resident_cache(device):
    q, k, v = random_qkv()
    out = foveal.attention(q, *(foveal.Tensor(x, device)[:, :, :20] for x in (k, v)))
    assert_attention(out, q, k[:, :, :20], v[:, :, :20])


def test_names_of_one_device_mix_but_two_devices_do_not(device):
    q, k, v = random_qkv()
    name = foveal.devices()[0].name
    assert_attention(foveal.attention(q, foveal.Tensor(k), v, device=name), q, k, v)
    with pytest.raises(ValueError, match="k belongs to another"):
        foveal.attention(q, foveal.Tensor(k), v, device=device)


def stderr_of_python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=True
    ).stderr


def test_a_tensor_that_outlives_python_is_reported_only_in_development_mode():
    program = """if True:
        import ctypes, foveal, numpy
        tensor = foveal.Tensor(numpy.ones((1, 1, 2, 8), numpy.float32))
        foveal.attention(tensor, tensor, tensor)
    """
    never_freed = program + "    ctypes.pythonapi.Py_IncRef(ctypes.py_object(tensor))"
    assert "leaked" not in stderr_of_python("-X", "dev", "-c", program)
    assert "leaked" in stderr_of_python("-X", "dev", "-c", never_freed)
    assert "leaked" not in stderr_of_python("-c", never_freed)
