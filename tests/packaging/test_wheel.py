"""The Python package in a new virtual environment: from build/, and from nothing but the commit."""

import subprocess
import sys
import sysconfig

import pytest
import tomllib
from outside import (
    BUILD,
    DEVICES,
    ROOT,
    VERSION,
    assert_check_passes,
    assert_licensed,
    assert_self_contained,
    attempt,
    run,
    system_program,
    variables_for,
)

ATTEND = """
import sys, foveal, ml_dtypes, numpy as np
v = np.arange(64).reshape(1, 1, 4, 16).astype(ml_dtypes.bfloat16)
out = foveal.attention(np.zeros_like(v), v, v, causal=True, device=foveal.Device(sys.argv[1]))
print(*out[0, 0, :, 0])
"""


def wheel_of_the_build(folder):
    settings = {
        "cmake.source-dir": "tests/packaging/prebuilt",
        "cmake.define.FINISHED_BUILD": str(BUILD),
    }
    script = f"import scikit_build_core.build as b; b.build_wheel({str(folder)!r}, {settings})"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module", params=["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def venv(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    source = wheel_of_the_build(folder) if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    run(system_program("python3"), "-m", "venv", folder / "venv")
    run(folder / "venv" / "bin" / "pip", "install", "--no-compile", source)
    return folder / "venv"


@pytest.fixture(scope="module")
def package(venv):
    (folder,) = venv.glob("lib/*/site-packages/foveal")
    return folder


def test_it_needs_nothing_of_the_checkout(package):
    assert_self_contained(package)


def test_it_has_the_sources_the_stubs_the_plugin_and_the_licences(package):
    sources = ROOT / "python" / "foveal"
    tracked = run("git", "-C", sources, "ls-files").split()
    assert "py.typed" in tracked
    for name in [*tracked, "_native.pyi", "libfoveal_onnxruntime.so"]:
        assert (package / name).is_file(), name
    assert_licensed(package / "licenses", "nanobind", "robin_map")


def test_its_tag_promises_every_python_on_this_kind_of_machine(package):
    machine = sysconfig.get_platform().replace("-", "_")
    wheel = (package.parent / f"foveal-{VERSION}.dist-info" / "WHEEL").read_text()
    assert f"Tag: cp310-abi3-{machine}\n" in wheel


@pytest.mark.parametrize("device", DEVICES)
def test_it_runs_attention(venv, device, tmp_path):
    variables = variables_for(device, tmp_path)
    assert run(venv / "bin" / "python", "-c", ATTEND, device, **variables) == "0 8 16 24\n"


@pytest.mark.parametrize("device", DEVICES)
def test_the_command_checks_a_device(venv, device, tmp_path):
    assert_check_passes(venv / "bin" / "foveal", device, tmp_path)


def test_the_command_passes_on_its_status(venv):
    assert attempt(venv / "bin" / "foveal", "check", "--device", "abacus").returncode == 2


@pytest.mark.exhaustive
def test_with_its_extra_onnx_runtime_loads_the_plugin(venv):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    run(venv / "bin" / "pip", "install", *project["optional-dependencies"]["onnxruntime"])
    script = "import foveal.onnxruntime as o; print(o.register(device='cpu').has_providers())"
    assert run(venv / "bin" / "python", "-c", script) == "True\n"
