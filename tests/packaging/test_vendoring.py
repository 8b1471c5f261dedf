"""The source archive in an engine's build, with only the machine's compiler and CMake."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from outside import ROOT, VERSION, attempt, run, system_program, variables_for

ENGINE = ROOT / "tests" / "packaging" / "engine"


@pytest.fixture
def source(tmp_path):
    subprocess.run([ROOT / "dev", "dist"], check=True, capture_output=True)
    with tarfile.open(ROOT / "dist" / f"foveal-{VERSION}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / f"foveal-{VERSION}"


def configure(source, build, *options):
    system_program("c++")
    command = [system_program("cmake"), "-S", ENGINE, "-B", build, f"-DFOVEAL_SOURCE={source}"]
    return attempt(*command, *options)


def engine_built_from(source, build, *options):
    configured = configure(source, build, *options)
    assert configured.returncode == 0, configured.stderr
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
    assert "libfoveal" not in run("readelf", "-d", build / "engine")
    run("cmake", "--install", build, "--prefix", build / "prefix")
    assert not (build / "prefix").exists()
    return build / "engine"


def test_each_bundled_library_has_its_licence(source):
    libraries = [path for path in (source / "bundled").iterdir() if path.name != "spirv"]
    assert len(libraries) == 8
    for library in libraries:
        assert any(path.is_file() for path in (library / "licenses").rglob("*")), library


def test_a_subproject_names_what_it_lacks_and_fetches_nothing(source, tmp_path):
    shutil.rmtree(source / "bundled" / "vulkan-memory-allocator")
    options = ["-DFOVEAL_FETCH_DEPENDENCIES=ON", "-DCMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local"]
    configured = configure(source, tmp_path / "build", *options)
    assert configured.returncode != 0
    assert "Vulkan Memory Allocator" in configured.stderr
    assert not list((tmp_path / "build").rglob("fetched"))


def test_a_subproject_takes_the_parents_own_libraries(source, tmp_path):
    owned = {"Vulkan::Headers": "libvulkan-headers", "fmt::fmt": "fmt", "hwy": "libhwy"}
    lines = []
    for target, package in owned.items():
        shutil.copytree(source / "bundled" / package / "include", tmp_path / package)
        lines.append(f"add_library({target} INTERFACE IMPORTED)")
        lines.append(f"target_include_directories({target} INTERFACE {tmp_path / package})")
    (tmp_path / "owned.cmake").write_text("\n".join(lines))
    options = [f"-DCMAKE_PROJECT_engine_INCLUDE={tmp_path / 'owned.cmake'}"]
    configured = configure(
        source, tmp_path / "build", *options, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    )
    assert configured.returncode == 0, configured.stderr
    commands = (tmp_path / "build" / "compile_commands.json").read_text()
    for package in owned.values():
        assert f"{tmp_path / package} " in commands
        assert f"bundled/{package}/" not in commands


@pytest.mark.exhaustive
def test_an_engine_links_vulkan_alone_beside_its_own_vma(source, tmp_path):
    loader = Path(os.environ["CONDA_PREFIX"], "lib", "libvulkan.so.1")
    options = ["-DFOVEAL_BUILD_CPU=OFF", f"-DVULKAN_LOADER={loader}", "-DCMAKE_SKIP_RPATH=ON"]
    engine = engine_built_from(source, tmp_path / "build", *options)
    assert "token 99: 49.5 149.5 249.5 349.5" in run(engine, **variables_for("vulkan", tmp_path))


@pytest.mark.exhaustive
def test_the_cpu_alone_needs_no_file_of_vulkan_or_webgpu(source, tmp_path):
    for name in ["spirv", "libvulkan-headers", "vulkan-memory-allocator", "wgpu-native"]:
        shutil.rmtree(source / "bundled" / name)
    engine = engine_built_from(source, tmp_path / "build", "-DFOVEAL_BUILD_VULKAN=OFF")
    assert "1000 keys: 499.5" in run(engine)
    included = "".join(path.read_text() for path in (tmp_path / "build").rglob("*.o.d"))
    assert "highway.h" in included
    assert "vulkan_core.h" not in included and "webgpu.h" not in included
