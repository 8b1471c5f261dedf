"""`cmake --install`, used from another place than it was installed in."""

import shutil

import pytest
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
)

CONSUMER = ROOT / "tests" / "packaging" / "consumer"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(shutil.which("cmake"), "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def lib(prefix):
    (library,) = prefix.rglob("libfoveal.so")
    return library.parent


def configure_consumer(prefix, folder, version):
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWANTED_VERSION={version}"]
    return attempt(system_program("cmake"), "-S", CONSUMER, "-B", folder, *options)


def test_it_needs_nothing_of_the_checkout(prefix):
    assert_self_contained(prefix)


def test_the_library_has_a_soname_and_the_plugin_beside_it(lib):
    soname = "libfoveal.so.0"
    assert f"soname: [{soname}]" in run("readelf", "-d", lib / "libfoveal.so")
    names = {path.name for path in lib.glob("*.so*")}
    assert names == {"libfoveal.so", soname, "libfoveal_onnxruntime.so"}


def test_it_has_the_licences(prefix):
    assert_licensed(prefix / "share" / "foveal" / "licenses")


def test_a_cmake_project_runs_attention(prefix, tmp_path):
    configured = configure_consumer(prefix, tmp_path, VERSION)
    assert configured.returncode == 0, configured.stderr
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "first") == "1.000 2.000 2.340 3.340\n"


def test_cmake_refuses_it_to_a_project_that_needs_a_later_version(prefix, tmp_path):
    configured = configure_consumer(prefix, tmp_path, "99.0")
    assert configured.returncode != 0
    assert f"version: {VERSION}" in configured.stderr


def test_a_pkg_config_build_runs_attention(lib, tmp_path):
    query = [system_program("pkg-config"), "--cflags", "--libs", f"foveal = {VERSION}"]
    flags = run(*query, PKG_CONFIG_PATH=lib / "pkgconfig").split()
    source, program = ROOT / "examples" / "three_steps.c", tmp_path / "three_steps"
    run(system_program("cc"), source, "-o", program, *flags, f"-Wl,-rpath,{lib}")
    assert "10 keys: 4.5\n100 keys: 49.5\n1000 keys: 499.5\n" in run(program)


@pytest.mark.parametrize("device", DEVICES)
def test_the_command_checks_a_device(prefix, device, tmp_path):
    assert_check_passes(prefix / "bin" / "foveal", device, tmp_path)
