"""Foveal built for Windows, Arm and macOS, and run under Wine and QEMU."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from outside import ROOT, attempt, run, system_program, variables_for

TURN = int(os.environ.get("FOVEAL_TEST_ROTATION", "0"))
CROSS = ROOT / ".pixi" / "envs" / "cross"
WHOLE = pytest.param(1, marks=pytest.mark.exhaustive)


@functools.cache
def built(target):
    folder = subprocess.check_output([ROOT / "dev", "cross", target], text=True)
    return Path(folder.strip())


def assert_passes(command, device, shares, **variables):
    share = f"{TURN % shares + 1}/{shares}"
    words = ["check", "--device", device, "--kernel", "auto", "--share", share, "--json"]
    result = attempt(*command, *words, timeout=4 * 3600, **variables)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["passed"] > 0


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    program = [system_program("wine"), built("windows") / "foveal.exe"]
    prefix = tmp_path_factory.mktemp("wine")
    yield program, {"WINEPREFIX": prefix, "WINEDEBUG": "-all", "LANG": "C.UTF-8"}
    attempt("wineserver", "--kill", WINEPREFIX=prefix)
    shutil.rmtree(prefix)


# Wine looks for a display only once, so the test that needs one comes first.
@pytest.mark.parametrize("shares", [37, WHOLE])
def test_windows_runs_vulkan(wine, shares, tmp_path):
    program, variables = wine
    display = [system_program("xvfb-run"), "--auto-servernum"]
    assert_passes(
        display + program, "vulkan", shares, **variables, **variables_for("vulkan", tmp_path)
    )


@pytest.mark.parametrize("shares", [5, WHOLE])
def test_windows_runs_on_the_cpu(wine, shares):
    program, variables = wine
    assert_passes(program, "cpu", shares, **variables)


def test_windows_takes_any_name_for_a_file(wine, tmp_path):
    program, variables = wine
    source, result = tmp_path / "entrée 注意.safetensors", tmp_path / "résultat 注意.npy"
    shutil.copy(ROOT / "samples" / "smollm2_layer.safetensors", source)
    run(*program, "run", f"Z:{source}", "--device", "cpu", "-o", f"Z:{result}", **variables)
    assert result.read_bytes().startswith(b"\x93NUMPY")


@pytest.mark.parametrize("shares", [37, WHOLE])
def test_arm_runs_on_the_cpu(shares):
    program = built("arm") / "foveal"
    qemu = [
        CROSS / "bin" / "qemu-execve-aarch64",
        "-L",
        CROSS / "aarch64-conda-linux-gnu" / "sysroot",
    ]
    (unwinder,) = CROSS.glob("lib/gcc/aarch64-*/*/libgcc_s.so.1")
    assert_passes([*qemu, "-E", f"LD_LIBRARY_PATH={unwinder.parent}", program], "cpu", shares)


def test_macos_links():
    mach_o_for_arm = bytes.fromhex("cffaedfe0c000001")
    for name in ["foveal", "libfoveal.dylib"]:
        assert (built("macos") / name).read_bytes().startswith(mach_o_for_arm), name
