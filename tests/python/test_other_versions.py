"""Libraries that Foveal meets at run time, in versions that it cannot use."""

import ctypes
import json
import os
import subprocess
import sys

import pytest
from support import ROOT, foveal_command

BUILD = ROOT / "build"


def with_mock(name, version="0"):
    mock = BUILD / f"libmock_{name}.so"
    assert mock.exists()
    return {**os.environ, "LD_PRELOAD": str(mock), "MOCK_WGPU_VERSION": version}


def back_ends(environment):
    listed = foveal_command("devices", "--json", env=environment)
    assert listed.returncode == 0, listed.stderr
    return {found["name"].split(":")[0] for found in json.loads(listed.stdout)["devices"]}


@pytest.mark.parametrize(
    ("version", "words"),
    [
        ("1d000101", "is version 29.0.1.1, but 27 is needed"),
        ("19000202", "is version 25.0.2.2, but 27 is needed"),
        ("0", "28 or later, but 27 is needed"),
    ],
)
def test_another_wgpu_native_is_named(version, words):
    refused = foveal_command("devices", "--device", "webgpu", env=with_mock("wgpu", version))
    assert refused.returncode == 2
    assert words in refused.stderr


def test_the_other_devices_do_without_wgpu_native():
    environment = with_mock("wgpu", "1d000101")
    assert back_ends(environment) == {"cpu", "vulkan"}
    assert foveal_command("plan", env=environment).returncode == 0


ADOPTS = """
import sys
from ctypes import *

foveal, mock = CDLL(sys.argv[1]), CDLL("libwgpu_native.so")
Find = CFUNCTYPE(c_void_p, c_void_p, c_char_p)
find = Find(lambda _, name: cast(getattr(mock, name.decode(), None), c_void_p).value)
foveal.foveal_last_error.restype = c_char_p
for given in (cast(find, c_void_p).value, 0):
    host = (c_uint64 * 5)(40, 1, 1, given, 0)
    status = foveal.foveal_webgpu_adopt_device(host, None, byref(c_void_p()))
    print(status, foveal.foveal_last_error().decode())
"""


def test_an_engines_own_wgpu_native_is_checked_too():
    command = [sys.executable, "-c", ADOPTS, BUILD / "libfoveal.so"]
    printed = subprocess.check_output(command, env=with_mock("wgpu", "1d000101"), text=True)
    refusal = "3 device: wgpu-native is version 29.0.1.1, but 27 is needed"
    assert printed.splitlines() == [refusal, refusal]


def test_an_old_vulkan_loader_is_named():
    environment = with_mock("vulkan")
    refused = foveal_command("devices", "--device", "vulkan", env=environment)
    assert refused.returncode == 2
    assert "loader is version 1.0, but 1.1 or later is needed" in refused.stderr
    assert foveal_command("plan", env=environment).returncode == 0


def test_an_old_onnx_runtime_is_named():
    pointer, messages = ctypes.c_void_p, []
    create_status = ctypes.CFUNCTYPE(pointer, ctypes.c_int, ctypes.c_char_p)(
        lambda _, message: messages.append(message.decode()) or 1
    )
    first_api = (pointer * 1)(ctypes.cast(create_status, pointer))
    version = ctypes.create_string_buffer(b"1.23.2")
    functions = [
        ctypes.CFUNCTYPE(pointer, ctypes.c_uint32)(
            lambda wanted: ctypes.addressof(first_api) if wanted <= 23 else None
        ),
        ctypes.CFUNCTYPE(pointer)(lambda: ctypes.addressof(version)),
    ]
    base = (pointer * 2)(*(ctypes.cast(function, pointer) for function in functions))
    plugin = ctypes.CDLL(BUILD / "python" / "foveal" / "libfoveal_onnxruntime.so")
    assert plugin.CreateEpFactories(b"", base, None, None, ctypes.c_size_t(0), None) == 1
    assert messages == ["Foveal needs ONNX Runtime 1.24 or later, and this is 1.23.2"]
