"""A plain CMake build, on a machine that lacks what it needs."""

import os
import shutil
from pathlib import Path

import pytest
from outside import ROOT, assert_check_passes, assert_self_contained, attempt, run, system_program

FORBID = "-DFOVEAL_FETCH_DEPENDENCIES=OFF"
TOOLS = Path(os.environ["CONDA_PREFIX"])


def configure(folder, *options, **variables):
    system_program("c++")
    return attempt(system_program("cmake"), "-S", ROOT, "-B", folder, *options, **variables)


def test_it_fetches_nothing_if_all_is_there(tmp_path):
    result = configure(tmp_path, f"-DCMAKE_PREFIX_PATH={TOOLS}")
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / "fetched").exists()


def test_forbidden_to_fetch_it_names_what_is_too_old_and_missing(tmp_path):
    # An environment whose glslang fails at matrices, and which has no Highway.
    tools = tmp_path / "tools"
    (tools / "bin").mkdir(parents=True)
    (tools / "bin" / "glslang").symlink_to(shutil.which("false"))
    (tools / "include").mkdir()
    for headers in set((TOOLS / "include").iterdir()) - {TOOLS / "include" / "hwy"}:
        (tools / "include" / headers.name).symlink_to(headers)
    only_there = [f"-DCMAKE_PREFIX_PATH={tools}", "-DCMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local"]

    result = configure(tmp_path / "build", FORBID, *only_there)
    assert result.returncode != 0
    assert "glslang with cooperative matrices" in result.stderr
    assert "hwy 1.4" in result.stderr
    assert "fmt" not in result.stderr
    assert not (tmp_path / "build" / "fetched").exists()


def test_forbidden_to_fetch_it_names_the_compiler(tmp_path):
    result = configure(tmp_path, FORBID, CXX="false")
    assert result.returncode != 0
    assert "a C++20 compiler" in result.stderr


def test_a_fetch_that_fails_names_what_was_wanted(tmp_path):
    (tmp_path / "pixi").symlink_to(shutil.which("false"))
    path = f"{tmp_path}{os.pathsep}{os.defpath}"
    result = configure(tmp_path / "build", CXX="false", PATH=path)
    assert result.returncode != 0
    assert "a C++20 compiler" in result.stderr
    assert "Fetching them failed" in result.stderr


@pytest.mark.exhaustive
def test_without_a_compiler_it_fetches_one_and_builds(tmp_path):
    build, prefix = tmp_path / "build", tmp_path / "prefix"
    result = configure(build, CXX="false")
    assert result.returncode == 0, result.stderr
    assert "Fetching the build's dependencies from conda-forge" in result.stderr
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
    run("cmake", "--install", build, "--prefix", prefix)
    shutil.rmtree(build)
    assert_self_contained(prefix)
    assert_check_passes(prefix / "bin" / "foveal", "vulkan", tmp_path)
