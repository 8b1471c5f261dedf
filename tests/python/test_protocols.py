"""Copying, pickling, subclasses and forking."""

import copy
import dataclasses
import enum
import pickle
import subprocess
import sys

import foveal
import numpy as np
import pytest
from support import assert_attention, random_qkv

ARRAY = np.arange(6, dtype=np.float32).reshape(2, 3)
COPIES = [copy.copy, copy.deepcopy]


def pickled(value):
    return pickle.loads(pickle.dumps(value))


VALUES = {
    "BlockLayout": lambda: foveal.BlockLayout.local_strided(64, 16, local_blocks=2),
    "DeviceInfo": lambda: foveal.Device("cpu").info,
    "Feature": lambda: foveal.Feature.MATRICES,
    "Int8": lambda: foveal.Int8(ARRAY, ARRAY),
    "Kernel": lambda: foveal.Kernel.DECODE_TILED,
    "Paged": lambda: foveal.Paged(ARRAY),
    "Quantized": lambda: foveal.Quantized(ARRAY, "q4_0"),
    "Ring": foveal.Ring,
    "RmsNorm": lambda: foveal.RmsNorm(ARRAY, 0.5),
    "Rotary": lambda: foveal.Rotary(ARRAY, ARRAY, True),
    "Tuning": lambda: foveal.Tuning(foveal.Kernel.DECODE_TILED, 2),
}
HOLDERS = {
    "Device": lambda: foveal.Device("cpu"),
    "Tensor": lambda: foveal.Tensor(ARRAY, "cpu"),
    "Graph": lambda: foveal.Graph(foveal.Device("cpu")),
    "KVCache": lambda: foveal.KVCache(1, 1, 8, 64, device="cpu"),
    "QwenSparseLayer": lambda: foveal.QwenSparseLayer(1, 1, 8, 64, device="cpu"),
}
CLASSES = [name for name in foveal.__all__ if isinstance(getattr(foveal, name), type)]


@pytest.mark.parametrize("duplicate", [*COPIES, pickled])
@pytest.mark.parametrize("name", [name for name in CLASSES if name not in HOLDERS])
def test_a_value_comes_back_equal(name, duplicate):
    value = getattr(foveal, name)("text") if name.endswith("Error") else VALUES[name]()
    twin = duplicate(value)
    assert type(twin) is type(value)
    if dataclasses.is_dataclass(value):
        np.testing.assert_equal(vars(twin), vars(value))
    else:
        assert twin is value if isinstance(value, enum.Enum) else twin.args == value.args


@pytest.mark.parametrize("name", [name for name in HOLDERS if name != "KVCache"])
def test_what_lives_on_a_device_refuses_pickling_by_name(name):
    with pytest.raises(TypeError, match=f"foveal.{name} cannot be"):
        pickle.dumps(HOLDERS[name]())


@pytest.mark.parametrize("duplicate", COPIES)
def test_qwens_layer_refuses_a_copy_that_would_share_its_keys(duplicate):
    with pytest.raises(TypeError, match=r"foveal\.QwenSparseLayer cannot be copied"):
        duplicate(HOLDERS["QwenSparseLayer"]())


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_of_a_tensor_has_its_own_memory_on_the_same_device(device, duplicate):
    tensor = foveal.Tensor(ARRAY, device)
    twin = duplicate(tensor.swapaxes(0, 1)[1:])
    tensor.write(-ARRAY)
    np.testing.assert_array_equal(twin.numpy(), ARRAY.T[1:])
    assert twin.device is device is duplicate(device)


def test_a_subclass_of_an_array_is_read_only_if_it_means_its_memory(tmp_path):
    class Scaled(np.ndarray):
        def __array_ufunc__(self, *_arguments, **_keywords):
            return NotImplemented

    q, k, v = random_qkv()
    with pytest.raises(ValueError, match=r"v cannot be read.*masked array"):
        foveal.attention(q, k, np.ma.masked_less(v, 0), device="cpu")
    with pytest.raises(ValueError, match=r"k cannot be read.*Scaled"):
        foveal.attention(q, k.view(Scaled), v, device="cpu")
    np.save(tmp_path / "k.npy", k)
    mapped = np.load(tmp_path / "k.npy", mmap_mode="r")
    assert_attention(foveal.attention(q, mapped, v, device="cpu"), q, k, v)


FORK = """
import os, signal, sys, foveal, numpy as np
device = foveal.Device(sys.argv[1], cpu_threads=4)
rows = foveal.Tensor(np.ones((1, 1, 1, 64), np.float16), device)
cache = foveal.KVCache(1, 1, 8, 64, device=device)
cache.append(rows, rows)
if not (child := os.fork()):
    signal.alarm(20)
    del cache
    sys.exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
cache.append(rows, rows)
assert cache.read()[0].sum() == 128
"""


def test_a_forked_child_exits_and_leaves_the_device_to_its_parent(device):
    subprocess.run([sys.executable, "-c", FORK, device.info.name], timeout=60, check=True)
