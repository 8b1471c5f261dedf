"""Runs programs as a user would: outside the checkout, and without the environment of ./dev."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
VERSION = re.search(r"foveal VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
DEVICES = ["cpu", "vulkan", "webgpu"]

# What package managers need to reach their registries.
KEPT = re.compile(r"HOME|PIP_.*|SSL_CERT_.*|.*_CA_BUNDLE|.*_PROXY", re.IGNORECASE)
PATH = os.pathsep.join(
    folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(ROOT)
)


def attempt(*command, timeout=1800, **variables):
    kept = {name: value for name, value in os.environ.items() if KEPT.fullmatch(name)}
    return subprocess.run(
        command,
        env={**kept, "PATH": PATH, "FOVEAL_CACHE_DIR": "", **variables},
        cwd="/",
        text=True,
        capture_output=True,
        timeout=timeout,
    )


def run(*command, **variables):
    result = attempt(*command, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def system_program(name):
    return shutil.which(name, path=PATH) or pytest.skip(f"this machine has no {name} of its own")


def variables_for(device, folder):
    """Gives a GPU's back end a Vulkan loader, and lavapipe with the C++ library that it needs."""
    if device == "cpu":
        return {}
    for name in ["libvulkan.so.1", "libstdc++.so.6", "libgcc_s.so.1"]:
        (folder / name).symlink_to(Path(os.environ["CONDA_PREFIX"], "lib", name))
    return {
        "LD_LIBRARY_PATH": folder,
        "VK_ADD_DRIVER_FILES": os.environ["VK_ADD_DRIVER_FILES"],
        "GALLIVM_PERF": "nopt",
        "LP_NATIVE_VECTOR_WIDTH": "256" if device == "vulkan" else "128",
    }


def assert_check_passes(command, device, folder):
    # One kernel, since lavapipe compiles slowly. On Vulkan, one that an old glslang cannot build.
    kernel = "decode_matrix" if device == "vulkan" else "auto"
    words = ["--device", device, "--kernel", kernel, "--filter", "option/softcaps-f16", "--json"]
    report = json.loads(run(command, "check", *words, **variables_for(device, folder)))
    assert (report["passed"], report["failed"]) == (1, 0)


def assert_self_contained(folder):
    """No file names the checkout, and each binary finds its libraries by relative paths."""
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert [path for path, content in files.items() if bytes(ROOT) + b"/" in content] == []
    binaries = [path for path, content in files.items() if content.startswith(b"\x7fELF")]
    assert binaries
    for binary in binaries:
        (rpath,) = re.findall(r"Library r(?:un)?path: \[(.*)\]", run("readelf", "-d", binary))
        assert all(entry.startswith("$ORIGIN") for entry in rpath.split(":")), binary
        for name, place in re.findall(r"(libfoveal\S*) => (\S+)", run("ldd", binary)):
            assert Path(place).is_relative_to(folder), (binary, name)


def assert_licensed(folder, *more):
    owners = {path.relative_to(folder).parts[0] for path in folder.rglob("*") if path.is_file()}
    compiled_in = {"cli11", "fmt", "nlohmann_json", "vulkan-memory-allocator"}
    assert owners >= {"foveal", "libhwy", "wgpu-native", *compiled_in, *more}
